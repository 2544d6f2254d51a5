// Package scalein decides the pod deletion costs that make a ReplicaSet's scale-in empty the top of its pool's order. Like
// the planner it has no client and no clock. It is apart from the plans, since no reclaim may wait for it.
package scalein

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/workload"
)

const (
	// leastReplicas is the size from which a service with no autoscaler is expected to scale.
	leastReplicas = 3
	// longestDelay is well within the five minutes for which an HPA waits before it scales in.
	longestDelay = time.Minute
)

// Plan is what to write now.
type Plan struct {
	// Updates holds lists. Each is written in order, and no further than its first failure: the pods
	// with no cost come last, so that they bring the next plan back to a list that was cut short.
	Updates []Costs
	// Yielded names, for each pool that steers, its services whose costs somebody else sets.
	Yielded map[string][]string
	// Wake is when to decide again if nothing happens first. Zero is never.
	Wake time.Time
}

// Costs are kept apart from the updates that write them. Those copy their pods, and a new pool has a cost for most pods.
type Costs []Cost

// Cost is what a pod is to have. A Value of 0 takes ours away.
type Cost struct {
	Pod   *tide.Pod
	Value int
}

// PodUpdates returns the writes, in the same order.
func (costs Costs) PodUpdates() []plan.PodUpdate {
	updates := make([]plan.PodUpdate, len(costs))
	for i, cost := range costs {
		if updates[i].Pod = cost.Pod; cost.Value == 0 {
			updates[i].Update = tide.Unsteer(cost.Pod.Pod)
		} else {
			updates[i].Update = tide.Steer(cost.Pod.Pod, cost.Value)
		}
	}
	return updates
}

// replica is a running pod and where it stands.
type replica struct {
	*tide.Pod
	node *tide.Node
	// height is its node's place in the order. It is 0 on a node that is never lent.
	height float64
}

// replicaSet is the online pods of one controller, or one pod that has none.
type replicaSet struct {
	owner    *workload.Owner
	replicas []replica
	pending  int
	// pools steer, and have one of the pods.
	pools tide.Pools
}

// Decide makes the plan.
func Decide(s *plan.Snapshot, now time.Time) Plan {
	owners := workload.NewIndex(s.Workloads)
	all := replicaSetsOf(s, owners)
	yielded, moving := sets.New[string](), sets.New[string]()
	for _, rs := range all {
		for _, r := range rs.replicas {
			switch {
			case rs.owner == nil:
			case tide.HasOwnCost(r.Pod.Pod):
				yielded.Insert(rs.owner.Service)
			case r.Moving || r.DeletedFirst || r.node.Record.State == tide.Lending:
				moving.Insert(rs.owner.Service)
			}
		}
	}

	p, reclaiming := Plan{Yielded: map[string][]string{}}, reclaimingUntil(s, now)
	for _, rs := range all {
		switch {
		case rs.owner == nil || len(rs.pools) == 0:
			p.remove(rs)
		case yielded.Has(rs.owner.Service):
			p.remove(rs)
			for _, pool := range rs.pools {
				p.Yielded[pool.Name] = append(p.Yielded[pool.Name], rs.owner.Service)
			}
		case !reclaiming.IsZero() || moving.Has(rs.owner.Service):
		case rs.scales(owners) && !rs.owner.Missing && !owners.Releasing(rs.owner):
			p.steer(rs, now)
		}
	}
	for pool, services := range p.Yielded {
		p.Yielded[pool] = sets.List(sets.New(services...))
	}
	if !reclaiming.IsZero() {
		p.Updates, p.Wake = nil, reclaiming
	}
	return p
}

// Leftovers returns the removal of each cost that no pool wants any more.
func Leftovers(s *plan.Snapshot) (costs Costs) {
	for _, rs := range replicaSetsOf(s, workload.NewIndex(s.Workloads)) {
		if len(rs.pools) == 0 {
			costs = append(costs, rs.unsteer()...)
		}
	}
	return costs
}

// remove gives each pod a list of its own, since the order does not matter.
func (p *Plan) remove(rs *replicaSet) {
	p.Updates = slices.AppendSeq(p.Updates, slices.Chunk(rs.unsteer(), 1))
}

func (p *Plan) steer(rs *replicaSet, now time.Time) {
	switch due, wanted := rs.due(); {
	case !wanted:
	case !slices.ContainsFunc(rs.pools, (*tide.Pool).Lends):
		p.remove(rs) // its new pods would always go first, whatever that did to its spread
	case now.Before(due):
		p.Wake = tide.Earliest(p.Wake, due)
	default:
		p.Updates = append(p.Updates, rs.steer())
	}
}

// reclaimingUntil is the deadline of the last reclaim that is under way, or zero. Each write wakes every watcher of pods,
// the schedulers among them. One that is past its deadline may be stuck for good.
func reclaimingUntil(s *plan.Snapshot, now time.Time) (until time.Time) {
	for _, n := range s.Nodes {
		if pool := s.Pools.Named(n.Record.Pool); pool != nil && n.Record.State == tide.Reclaiming {
			if deadline := pool.Deadline(n.Record).Add(tide.StopMargin); deadline.After(now) {
				until = tide.Later(until, deadline)
			}
		}
	}
	return until
}

func replicaSetsOf(s *plan.Snapshot, owners *workload.Index) []*replicaSet {
	var all []*replicaSet
	byController, heights := map[types.UID]*replicaSet{}, heightsOf(s)
	for _, n := range s.Nodes {
		pool := s.Pools.Named(n.Record.Pool)
		for _, pod := range slices.Concat(n.OnlinePods, n.OfflinePods) {
			if pod.Side != tide.OnlineSide && !tide.WasSteered(pod.Pod) {
				continue
			}
			key := cmp.Or(pod.Workload, pod.UID)
			rs := byController[key]
			if rs == nil {
				rs = &replicaSet{owner: owners.OwnerOf(pod)}
				byController[key], all = rs, append(all, rs)
			}
			rs.replicas = append(rs.replicas, replica{pod, n, heights[n.Name]})
			if pool != nil && pool.SteersScaleIn() && pod.Side == tide.OnlineSide && !slices.Contains(rs.pools, pool) {
				rs.pools = append(rs.pools, pool)
			}
		}
	}
	for _, pod := range s.Pending {
		if rs := byController[pod.Workload]; rs != nil && pod.DeletionTimestamp == nil {
			rs.pending++
		}
	}
	return all
}

func heightsOf(s *plan.Snapshot) map[string]float64 {
	members, heights := map[string][]*tide.Node{}, map[string]float64{}
	for _, n := range s.Nodes {
		members[n.Record.Pool] = append(members[n.Record.Pool], n)
	}
	for _, pool := range s.Pools {
		if pool.SteersScaleIn() {
			maps.Copy(heights, tide.Heights(pool.Order(members[pool.Name])))
		}
	}
	return heights
}

// scales reports whether a cost could empty a node. A StatefulSet scales in by ordinal.
func (rs *replicaSet) scales(owners *workload.Index) bool {
	size := len(rs.replicas)
	return rs.owner.ReplicaSet != nil && (size >= leastReplicas || size > 1 && len(owners.AutoscalersOf(rs.owner)) > 0) &&
		slices.ContainsFunc(rs.replicas, func(r replica) bool { return r.height > 0 })
}

// due says whether it has a pod with no cost, and when to write. Pods that come together are thus placed together. A
// scale-in leaves the rest of the order as it was, and needs no write.
func (rs *replicaSet) due() (at time.Time, wanted bool) {
	var first, last time.Time
	for _, r := range rs.replicas {
		if !tide.Steered(r.Pod.Pod) {
			first, last, wanted = tide.Earliest(first, r.Bound), tide.Later(last, r.Bound), true
		}
	}
	if len(rs.replicas)+rs.pending != rs.owner.Replicas {
		return first.Add(longestDelay), wanted // each pod that is still to come would change the others' places
	}
	delay := longestDelay
	for _, pool := range rs.pools {
		delay = min(delay, pool.LendAfter/2)
	}
	return tide.Earliest(last.Add(delay), first.Add(4*delay)), wanted
}

func (rs *replicaSet) steer() Costs {
	order := deletionOrder(rs.replicas, len(rs.replicas))
	old := make([]int, len(order))
	for i, r := range order {
		old[i] = tide.SteeredCost(r.Pod.Pod)
	}
	// A pod with no cost goes before any that has one, so the last to go is written first.
	var rewritten, fresh Costs
	for i, cost := range slices.Backward(renumber(old)) {
		if cost == old[i] {
			continue
		}
		if old[i] == 0 {
			fresh = append(fresh, Cost{order[i].Pod, cost})
		} else {
			rewritten = append(rewritten, Cost{order[i].Pod, cost})
		}
	}
	return append(rewritten, fresh...)
}

func (rs *replicaSet) unsteer() (costs Costs) {
	for _, r := range rs.replicas {
		if tide.WasSteered(r.Pod.Pod) {
			costs = append(costs, Cost{Pod: r.Pod})
		}
	}
	return costs
}
