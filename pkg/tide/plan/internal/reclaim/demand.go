package reclaim

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/move"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/offline"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// schedulerPatience is how long a pod that no scheduler has tried holds up lending. Past it, the
// pod most likely names a scheduler that does not run.
const schedulerPatience = time.Minute

// UntriedUntil is when a pod that no scheduler has tried stops counting.
func UntriedUntil(c *state.Cluster, pod *tide.Pod) time.Time {
	if tide.Condition(pod.Pod, corev1.PodScheduled).Reason == corev1.PodReasonSchedulingGated {
		return c.Snapshot.Pools.GateDeadline(pod.Pod).Add(schedulerPatience)
	}
	return pod.CreationTimestamp.Add(schedulerPatience)
}

// PlaceDemand finds room for every online pod that needs a node.
func PlaceDemand(c *state.Cluster) (state.Demand, []plan.Decision) {
	pending := pendingOnlinePods(c)
	d := state.Demand{Room: state.NewFirstFit(openOnlineNodes(c))}
	allRoom := func() []*state.Node { return allRoomForServices(c, d.Room.Nodes) }
	blocked := FindBlockedGangs(c, WaitingGangs(c, slices.Concat(pending.unschedulable, pending.gated)), allRoom)
	unschedulable, decisions := SplitByGang(pending.unschedulable, blocked)
	untried, _ := SplitByGang(pending.untried, blocked)
	for _, ps := range state.PodSetsOf(slices.Concat(unschedulable, untried, pending.gated), c.Unit) {
		d.Pending = append(d.Pending, ps.Sample)
	}
	for _, decision := range decisions {
		if !decision.Until.IsZero() {
			d.Pending = append(d.Pending, decision.Pod) // it is about to count
		}
	}

	decisions = append(decisions, findRoom(c, state.PodSetsOf(unschedulable, c.Unit), d.Room)...)
	expected := state.PodSetsOf(untried, c.Unit)
	if len(pending.gated) > 0 {
		d.Room.Pack(c, expected) // among them are the pods whose gates have just been lifted
		decisions = append(decisions, placeGated(c, pending.gated, blocked, withCalledOffDrains(c, d.Room))...)
	}
	// These come second: a scheduler counts them where they are when it spreads the pods that wait now.
	displaced := state.PodSetsOf(displacePods(c), c.Unit)
	decisions = append(decisions, findRoom(c, displaced, withCalledOffDrains(c, d.Room))...)
	for _, ps := range state.Unplaced(displaced) {
		d.Pending = append(d.Pending, ps.Sample)
	}
	for _, n := range d.Room.Nodes {
		decisions = append(decisions, offline.ClearBackfill(c, n)...)
	}

	d.Room.Pack(c, expected)
	for _, ps := range state.Unplaced(expected) {
		if slices.ContainsFunc(d.Room.Nodes, func(n *state.Node) bool { return n.Pool != nil && c.Suits(ps.Sample, n) }) {
			d.WithoutRoom = ps.Pods[0]
			break
		}
	}
	return d, decisions
}

// withCalledOffDrains adds the nodes whose drains the plan has called off for waiting pods.
func withCalledOffDrains(c *state.Cluster, room *state.FirstFit) *state.FirstFit {
	return state.NewFirstFit(slices.Concat(room.Nodes, tide.Filter(c.Nodes, func(n *state.Node) bool {
		return n.Record.State == tide.Lending && len(n.Placed) > 0 && !slices.Contains(room.Nodes, n)
	})))
}

// findRoom places the waiting pods, from the cheapest source of room up, and says why it could not place the rest.
func findRoom(c *state.Cluster, waiting []*state.PodSet, room *state.FirstFit) []plan.Decision {
	if len(waiting) == 0 {
		return nil
	}
	// 1. Room that is online now, and drains that can be called off for free.
	placements := append(placeNominated(c, waiting, room), room.Pack(c, waiting)...)
	decisions := describe(placements, plan.ReasonRoomOnline, roomOnline)
	decisions = append(decisions, placeAfterDrainedPods(c, waiting, room)...)
	draining := func(n *state.Node) bool { return n.State() == tide.Lending }
	decisions = append(decisions, reclaimFor(c, waiting, room.Nodes, draining)...)
	// 2. Room that is on its way.
	decisions = append(decisions, placeOnComingRoom(c, waiting, room)...)
	// 3. Room that batch work must give up, unless that has been tried in vain.
	decisions = append(decisions, giveUpOnStuckFallbacks(c, waiting)...)
	decisions = append(decisions, checkReclaims(c, waiting)...)
	open := slices.Concat(room.Nodes, tide.Filter(c.Nodes, c.BringsRoomBack))
	decisions = append(decisions, reclaimFor(c, waiting, open, (*state.Node).MayBeReclaimedForDemand)...)
	for _, ps := range state.Unplaced(waiting) {
		cause := whyNoNode(c, ps.Sample)
		for _, pod := range ps.Pods {
			decisions = append(decisions, plan.Decision{Pod: pod, Cause: cause})
		}
	}
	return decisions
}

// placeNominated gives each pod that has preempted for a node its room there.
func placeNominated(c *state.Cluster, waiting []*state.PodSet, room *state.FirstFit) []state.Placement {
	var placements []state.Placement
	var placed []*tide.Pod
	for _, pod := range state.PodsOf(waiting) {
		if pod.Status.NominatedNodeName == "" || pod.HasNode() {
			continue
		}
		if n := c.NodeNamed(pod.Status.NominatedNodeName); slices.Contains(room.Nodes, n) && c.Fits(pod, n) {
			c.Place(pod, n)
			placements, placed = append(placements, state.Placement{Pod: pod, Node: n}), append(placed, pod)
		}
	}
	c.Withdraw(waiting, placed)
	return placements
}

// describe makes a decision of each placement. The format takes the node's name.
func describe(placements []state.Placement, reason plan.Reason, format string) []plan.Decision {
	decisions := make([]plan.Decision, len(placements))
	for i, p := range placements {
		decisions[i] = plan.Decision{Node: p.Node.Node, Pod: p.Pod, Cause: plan.Because(reason, format, p.Node.Name)}
	}
	return decisions
}

// pendingPods are the online pods that want a node.
type pendingPods struct {
	// unschedulable have been refused by a scheduler, or are just like one that has. A surge then need not wait for the
	// scheduler to try each of its pods.
	unschedulable []*tide.Pod
	untried       []*tide.Pod
	// gated wait for Tidegate alone. Only these include the replacements of pods that still serve.
	gated []*tide.Pod
}

func pendingOnlinePods(c *state.Cluster) (p pendingPods) {
	replacements := move.PendingReplacements(c)
	pending := tide.Filter(c.Pending, func(pod *tide.Pod) bool {
		return pod.Side == tide.OnlineSide && pod.DeletionTimestamp == nil && !tide.GatedByOthers(pod.Pod) &&
			!comesAsGuest(c, pod)
	})
	unschedulableShapes := sets.New[tide.Shape]()
	for _, pod := range pending {
		if pod.Unschedulable && !replacements.Has(pod) {
			unschedulableShapes.Insert(pod.Shape)
		}
	}
	for _, pod := range pending {
		switch {
		case tide.Gated(pod.Pod):
			p.gated = append(p.gated, pod)
		case replacements.Has(pod):
		case unschedulableShapes.Has(pod.Shape):
			p.unschedulable = append(p.unschedulable, pod)
		case !c.Reached(UntriedUntil(c, pod)):
			p.untried = append(p.untried, pod)
		}
	}
	return p
}

// comesAsGuest reports whether a pending helper can be bound to its one node while that is lent. It is then no demand,
// and its gate is lifted. tide-scheduler binds no online pod there.
func comesAsGuest(c *state.Cluster, pod *tide.Pod) bool {
	if !pod.IsHelper() || pod.Spec.SchedulerName == v1alpha1.SchedulerName {
		return false
	}
	n := c.PinnedNode(pod)
	lent := n != nil && n.Managed() && (n.State() == tide.Offline || n.State() == tide.Lending)
	if !lent || !n.Pool.RunsAnywhere(pod.Pod) {
		return false
	}
	// The preview has no evict-offline taint. That passes, and is not worth the node's batch work.
	return c.Fits(pod, n) || tide.ToleratesAsMarked(pod.Spec.Tolerations, n.Pool.EvictOnline) &&
		c.WouldFit(pod, n, c.Preview(n, n.State(), (*tide.Pod).Stopped))
}

// displacePods takes the online pods off members that are failing or being removed, and returns them.
// Their replacements will need room, and need not wait for a reclaim then.
func displacePods(c *state.Cluster) []*tide.Pod {
	var displaced []*tide.Pod
	for _, n := range c.Nodes {
		if n.Pool == nil || n.Usable {
			continue
		}
		pods := tide.Filter(n.OnlinePods, func(pod *tide.Pod) bool { return pod.Workload != "" && !c.HasReplacement(pod) })
		if len(pods) > 0 {
			displaced = append(displaced, pods...)
			c.SetView(n, n.Without(func(pod *tide.Pod) bool { return slices.Contains(pods, pod) }))
		}
	}
	return displaced
}
