package reclaim

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/move"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
	"tidegate.dev/tidegate/pkg/tide/workload"
)

// This file decides when a gated pod goes to its scheduler. That preempts at once if it finds no room, so the pod goes
// only when the scheduler will find the room that the plan has, or when no reclaim can make any.

const (
	// maxRivals is about how many pods a scheduler binds between a plan and the lifting of a gate.
	maxRivals = 32
	// rivalPatience is how long a pod with little room waits for a moment at which no other is being scheduled.
	rivalPatience = 5 * time.Second
)

// placeGated finds room for the gated pods that are demand. The others are only asked whether they fit as things stand.
func placeGated(
	c *state.Cluster, gated []*tide.Pod, blocked map[tide.Group]plan.Cause, room *state.FirstFit,
) []plan.Decision {
	var decisions []plan.Decision
	var demand []*tide.Pod
	replacements := move.PendingReplacements(c)
	for _, pod := range gated {
		cause := blocked[pod.Group]
		if replacements.Has(pod) {
			cause = plan.Because(plan.ReasonAwaitsReplacement, "it has no room, and the pod that it is to replace still serves")
		}
		if cause.None() {
			demand = append(demand, pod)
		} else if n := room.Find(c, pod, nil); n != nil {
			cause = plan.Because(plan.ReasonRoomOnline, roomOnline, n.Name)
			decisions = append(decisions, plan.Decision{Node: n.Node, Pod: pod, Cause: cause})
		} else {
			decisions = append(decisions, plan.Decision{Pod: pod, Cause: cause})
		}
	}
	// Pods with a hard spread come first. The others could fill a zone that has no node left to reclaim.
	isSpread := func(pod *tide.Pod) bool { return len(spreadKeys(pod)) > 0 }
	spread := state.PodSetsOf(tide.Filter(demand, isSpread), c.Unit)
	decisions = append(decisions, findRoom(c, spread, room)...)
	decisions = append(decisions, findRoom(c, state.PodSetsOf(slices.DeleteFunc(demand, isSpread), c.Unit), room)...)
	for _, ps := range spread {
		if spreadIsShifting(c, ps.Sample) {
			decisions = awaitRoomInEachDomain(c, ps.Sample, decisions, room)
		}
	}
	return decisions
}

// spreadIsShifting reports whether the pod has a hard spread, and a release is deleting the pods which that counts. No
// plan can then tell in which zone the pod will have to run.
func spreadIsShifting(c *state.Cluster, pod *tide.Pod) bool {
	return len(spreadKeys(pod)) > 0 && pod.Workload != "" && c.Services().HasOtherRevision(c.OwnerOf(pod).ReplicaSet)
}

func spreadKeys(pod *tide.Pod) (keys []string) {
	for _, spread := range pod.Spec.TopologySpreadConstraints {
		if spread.WhenUnsatisfiable == corev1.DoNotSchedule && spread.TopologyKey != corev1.LabelHostname {
			keys = append(keys, spread.TopologyKey)
		}
	}
	return keys
}

// awaitRoomInEachDomain finds room for one more such pod in each domain where a node is not Online. It returns the
// decisions with the pods of that shape waiting for the room that is still to come.
func awaitRoomInEachDomain(
	c *state.Cluster, pod *tide.Pod, decisions []plan.Decision, room *state.FirstFit,
) []plan.Decision {
	var probes []*tide.Pod
	for _, key := range spreadKeys(pod) {
		domains := sets.New[string]()
		for _, n := range tide.Filter(c.Nodes, func(n *state.Node) bool { return n.Pool != nil && !c.IsOpen(n) }) {
			domains.Insert(n.Labels[key])
		}
		for _, domain := range sets.List(domains) {
			probe := *pod.Alone().Pod
			probe.UID, probe.Labels = probe.UID+types.UID(key+domain), nil
			probe.Spec.NodeSelector = labels.Merge(labels.Set{key: domain}, probe.Spec.NodeSelector)
			probes = append(probes, c.Snapshot.Pools.NewPod(&probe))
		}
	}
	var coming *plan.Decision
	for _, d := range findRoom(c, state.PodSetsOf(probes, c.Unit), room) {
		switch {
		case !slices.Contains(probes, d.Pod):
			decisions = append(decisions, d)
		case d.Reason == plan.ReasonRoomOnItsWay || d.Reason == plan.ReasonRoomOnline && !c.IsOpen(c.NodeNamed(d.Node.Name)):
			coming = &d
		}
	}
	for i, d := range decisions {
		if coming != nil && d.Reason == plan.ReasonRoomOnline && d.Pod.Shape == pod.Shape {
			decisions[i].Node = coming.Node
			decisions[i].Cause = plan.Because(plan.ReasonRoomOnItsWay, "its release may come to need node %s", coming.Node.Name)
		}
	}
	return decisions
}

// LiftGates takes the decisions about where the waiting pods will go. It also returns when to look again.
func LiftGates(
	c *state.Cluster, decisions []plan.Decision, room *state.FirstFit,
) (updates []plan.PodUpdate, deadlines []time.Time) {
	held := sets.New[*tide.Pod]()
	gated := tide.Filter(decisions, func(d plan.Decision) bool { return d.Pod != nil && tide.Gated(d.Pod.Pod) })
	if len(gated) > 0 {
		g := newGatekeeper(c, decisions, room)
		for _, d := range gated {
			if deadline := c.Snapshot.Pools.GateDeadline(d.Pod.Pod); !c.Reached(deadline) && g.holds(d) {
				held.Insert(d.Pod)
				deadlines = append(deadlines, deadline, g.patienceEnds(d.Pod))
			}
		}
		for _, n := range g.coming {
			deadlines = append(deadlines, n.Record.Since.Add(state.SettleTime))
		}
	}
	for _, pod := range c.Pending {
		if tide.Gated(pod.Pod) && !held.Has(pod) {
			updates = append(updates, plan.PodUpdate{Pod: pod, Update: tide.Ungate(pod.Pod)})
		}
	}
	return updates, deadlines
}

// gatekeeper is asked about the gated pods in turn: those with a hard spread first, and then by size.
type gatekeeper struct {
	*state.Cluster
	room *state.FirstFit
	// coming are the members that are on their way back, as a scheduler sees it.
	coming []*state.Node
	// inFlight counts by shape the pods that a scheduler is about to bind, and lifted those that this plan lets go.
	inFlight, lifted map[tide.Shape]int
	// toCome counts the pods that are about to be made. Most will have no gate, and be bound at once.
	toCome map[*appsv1.Deployment]int
	// withRoom counts the gated pods that have room online.
	withRoom map[tide.Shape]int
	// tight is set once a shape has been found to have little room. Smaller ones then wait for it.
	tight bool
	// held remembers the answers that are the same for all pods of a shape.
	held map[shapeAndReason]bool
}

type shapeAndReason struct {
	shape  tide.Shape
	reason plan.Reason
}

func newGatekeeper(c *state.Cluster, decisions []plan.Decision, room *state.FirstFit) *gatekeeper {
	g := &gatekeeper{
		Cluster: c, room: room, held: map[shapeAndReason]bool{},
		inFlight: map[tide.Shape]int{}, lifted: map[tide.Shape]int{}, withRoom: map[tide.Shape]int{},
		toCome: c.Services().PodsToCome(c.Snapshot.Pools, c.Now.Add(-rivalPatience)),
	}
	g.coming = tide.Filter(c.Nodes, func(n *state.Node) bool {
		return c.BringsRoomBack(n) || n.Pool != nil && n.Usable && n.State() == tide.Online && !c.IsOpen(n)
	})
	for _, pod := range pendingOnlinePods(c).untried {
		g.inFlight[pod.Shape]++
	}
	for _, d := range decisions {
		if d.Reason == plan.ReasonRoomOnline && tide.Gated(d.Pod.Pod) {
			g.withRoom[d.Pod.Shape]++
		} else if d.Reason == plan.ReasonRoomOnline && !d.Pod.HasNode() {
			g.inFlight[d.Pod.Shape]++
		}
	}
	return g
}

func (g *gatekeeper) holds(d plan.Decision) bool {
	switch pod := d.Pod; d.Reason {
	case plan.ReasonRoomOnItsWay, plan.ReasonGangIncomplete, plan.ReasonAwaitsReplacement:
		return true
	case plan.ReasonRoomOnline:
		waitsForSibling := g.inFlight[pod.Shape]+g.lifted[pod.Shape] > 0 && spreadIsShifting(g.Cluster, pod)
		if !g.IsOpen(g.NodeNamed(d.Node.Name)) || waitsForSibling || g.once(d, g.mayLoseItsRoom) {
			return true
		}
		g.lifted[pod.Shape]++
		return false
	default:
		if spreadIsShifting(g.Cluster, pod) && !g.Reached(g.patienceEnds(pod)) {
			return true // the pods that its release deletes may yet make room
		}
		// If it preempted now, the victims' replacements would take the room that is coming for other gated pods.
		return g.once(d, func(pod *tide.Pod) bool {
			return slices.ContainsFunc(g.coming, func(n *state.Node) bool { return g.Suits(pod, n) }) ||
				d.Reason == plan.ReasonNoSuitableNode && g.awaitsClaims(pod)
		})
	}
}

// awaitsClaims reports whether a reclaim could serve the pod once its claims have been made and bound. Until then it
// fits no node, and if it were let go, it would preempt the moment that they are.
func (g *gatekeeper) awaitsClaims(pod *tide.Pod) bool {
	bare := g.Services().WithoutUnboundClaims(pod.Pod)
	bare.Spec.ResourceClaims = tide.Filter(pod.Spec.ResourceClaims, func(claim corev1.PodResourceClaim) bool {
		_, _, err := resourceclaim.Name(pod.Pod, &claim)
		return err == nil
	})
	if len(bare.Spec.Volumes) == len(pod.Spec.Volumes) && len(bare.Spec.ResourceClaims) == len(pod.Spec.ResourceClaims) {
		return false
	}
	// A claim that waits for its first consumer refuses only some nodes, and will go on doing so.
	if !suitsAnEmptyMember(g.Cluster, pod) {
		pod = g.Snapshot.Pools.NewPod(bare)
	}
	return slices.ContainsFunc(g.Nodes, func(n *state.Node) bool {
		return (g.MayHandOver(n) && n.Reclaimable() || slices.Contains(g.coming, n)) && g.Suits(pod, n)
	})
}

func (g *gatekeeper) once(d plan.Decision, holds func(*tide.Pod) bool) bool {
	key := shapeAndReason{d.Pod.Shape, d.Reason}
	if _, known := g.held[key]; !known {
		g.held[key] = holds(d.Pod)
	}
	return g.held[key]
}

// mayLoseItsRoom reports whether other pods could leave this one no room, since a scheduler does not pack them as the
// plan does. With room to spare, all go at once. With little, one shape goes at a time.
func (g *gatekeeper) mayLoseItsRoom(pod *tide.Pod) bool {
	others := func(counts map[tide.Shape]int) (sum int) {
		for shape, count := range counts {
			if shape != pod.Shape {
				sum += count
			}
		}
		return sum
	}
	if g.tight {
		return true
	}
	unheld, owner := others(g.inFlight), g.OwnerOf(pod)
	for d, count := range g.toCome {
		if owner == nil || owner.Deployment != d {
			unheld += count
		}
	}
	g.Fork()
	defer g.Revert()
	rivals := min(unheld+others(g.withRoom), maxRivals)
	g.tight = g.room.PlaceInOrder(g.Cluster, slices.Repeat([]*tide.Pod{pod}, rivals)) != nil
	return g.tight && (others(g.lifted) > 0 || unheld > 0 && !g.Reached(g.patienceEnds(pod)))
}

func (g *gatekeeper) patienceEnds(pod *tide.Pod) time.Time {
	since := pod.CreationTimestamp.Time
	for _, p := range g.Pools {
		since = tide.Later(since, p.LastReturn)
	}
	if spreadIsShifting(g.Cluster, pod) && g.OwnerOf(pod).Deployment != nil {
		since = tide.Later(since, workload.LastProgress(g.OwnerOf(pod).Deployment))
	}
	return since.Add(rivalPatience)
}
