package planner

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/move"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// This file repeats plans on a copy of the cluster until nothing changes. Dry runs and kubectl tide assess both do so,
// and a backtest plays such rounds over time.

// maxRounds ends plans that do not converge. Those that do take about four.
const maxRounds = 12

// Settled is a cluster in its steady state.
type Settled struct {
	plan.Snapshot
	// Plan is the last, and says why each node stays as it is.
	Plan plan.Plan
	// Stopped are the pods that were moved or evicted on the way, where they first ran.
	Stopped []*tide.Pod
}

// Eager returns the pool without what only paces it, which would hide where it is heading.
func Eager(pool *tide.Pool) *tide.Pool {
	eager := *pool
	eager.DryRun, eager.WindingDown, eager.LendAfter, eager.Notice = false, false, 0, 0
	eager.MaxDraining, eager.DrainWhen = intstr.FromString("100%"), v1alpha1.DrainAlways
	return &eager
}

// Settle plans again and again, as if each handover ended at once and each pod went where the plan has room for
// it. Time stands still. The snapshot is left as it was.
func Settle(s plan.Snapshot, start func([]*tide.Node) plan.Trial, now time.Time) Settled {
	s.Nodes = slices.Clone(s.Nodes)
	reclassify(&s)
	settled, stopped := Settled{Snapshot: s}, sets.New[types.UID]()
	for range maxRounds {
		r := PlayRound(settled.Snapshot, start(settled.Nodes), now)
		if settled.Plan = r.Plan; !r.Changed {
			break
		}
		settled.Nodes, settled.Pending = r.Nodes, r.Pending
		for _, pod := range r.Stopped {
			if !stopped.Has(pod.UID) {
				stopped.Insert(pod.UID)
				settled.Stopped = append(settled.Stopped, pod)
			}
		}
	}
	return settled
}

// Round is a plan, and the cluster after it.
type Round struct {
	Plan  plan.Plan
	Nodes []*tide.Node
	// Stopped are the pods that were moved or evicted, where they ran.
	Pending, Stopped []*tide.Pod
	Changed          bool
}

// PlayRound makes one plan, and carries it out as Settle does. A pod keeps its UID wherever it goes.
func PlayRound(s plan.Snapshot, trial plan.Trial, now time.Time) Round {
	c := state.NewCluster(&s, trial, now)
	c.Settling = true
	p := decide(c)
	r := carryOut(c)
	r.Plan = p
	return r
}

func carryOut(c *state.Cluster) Round {
	// A pod that the plan has placed stands for its own replacement.
	gone := sets.New[types.UID]()
	for _, n := range c.Nodes {
		for _, pod := range slices.Concat(n.Placed, n.Evicted) {
			gone.Insert(pod.UID)
		}
	}
	for replacement := range move.PendingReplacements(c) {
		gone.Insert(replacement.UID)
	}
	r := Round{Pending: tide.Filter(c.Pending, func(pod *tide.Pod) bool { return !gone.Has(pod.UID) })}
	for _, n := range c.Nodes {
		record := afterHandover(n.Next())
		leaves := func(pod *tide.Pod) bool {
			cleared := n.State().InHandover() && pod.Side != tide.NoSide && pod.Side != record.State.Side()
			return gone.Has(pod.UID) || cleared || pod.DeletionTimestamp != nil
		}
		r.Stopped = append(r.Stopped, tide.Filter(slices.Concat(n.OnlinePods, n.OfflinePods), leaves)...)
		next := n.Node
		if record.Pool != n.Record.Pool || record.State != n.Record.State || record.Reserve != n.Record.Reserve ||
			len(n.Placed) > 0 || slices.ContainsFunc(n.Pods, leaves) {
			next, r.Changed = nodeAfter(c, n, record, leaves), true
		}
		r.Nodes = append(r.Nodes, next)
	}
	return r
}

func afterHandover(record tide.Record) tide.Record {
	switch record.State {
	case tide.Lending:
		record.State = tide.Offline
	case tide.Reclaiming:
		record.State = tide.Online
	default:
	}
	record.Moves, record.Drain, record.Avoid = nil, tide.Drain{}, false
	return record
}

// nodeAfter is the node with a record, without the pods that leave, and with those that the plan has placed.
func nodeAfter(c *state.Cluster, n *state.Node, record tide.Record, leaves func(*tide.Pod) bool) *tide.Node {
	pods := slices.DeleteFunc(slices.Clone(n.Pods), leaves)
	start := func(pod *tide.Pod) *tide.Pod {
		running, obj := *pod, *pod.Pod
		obj.Spec.NodeName, obj.Spec.SchedulingGates = n.Name, nil
		running.Pod, running.Bound, running.Ready, running.Unschedulable = &obj, c.Now, pod.Ready || !pod.HasNode(), false
		return &running
	}
	for _, pod := range n.Placed {
		pods = append(pods, start(pod))
	}
	marked := n.Node.Node
	switch {
	case record.Pool != "":
		marked = n.Pool.Mark(n.Node, record, n.Pressured)
		pods = c.WithDaemons(n, marked, pods)
		for i, pod := range pods {
			if !pod.HasNode() {
				pods[i] = start(pod)
			}
		}
	case n.Record.Pool != "":
		marked = tide.Unmarked(marked, c.Snapshot.Pools.Of(marked))
	}
	return tide.NewNode(marked, pods, n.Devices.Other...)
}

// reclassify gives the pods the sides that the snapshot's pools now say.
func reclassify(s *plan.Snapshot) {
	digest := func(pods []*tide.Pod) []*tide.Pod {
		pods = slices.Clone(pods)
		for i, pod := range pods {
			if side := s.Pools.SideOf(pod.Pod); side != pod.Side {
				pods[i] = new(*pod)
				pods[i].Side = side
			}
		}
		return pods
	}
	s.Pending = digest(s.Pending)
	for i, node := range s.Nodes {
		if pods := digest(node.Pods); !slices.Equal(pods, node.Pods) {
			s.Nodes[i] = node.With(node.Node, pods)
		}
	}
}
