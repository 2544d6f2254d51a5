package reclaim

import (
	"cmp"
	"slices"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// This file finds the room that online pods can have without a further reclaim.

// openOnlineNodes returns the nodes that offer room now, with backfill out of the way: first those that
// stay online whatever the load, then from the bottom of the order, as tide-scheduler prefers them.
func openOnlineNodes(c *state.Cluster) []*state.Node {
	nodes := tide.Filter(c.Nodes, func(n *state.Node) bool {
		return n.Usable && (n.Pool == nil || n.State() == tide.Online && !n.Pressured)
	})
	for _, n := range nodes {
		if n.Pool != nil &&
			(n.Record.State != tide.Online || n.HasBackfill() || c.JustReclaimed(n) || n.Record.Nomination.Holds()) {
			c.SetView(n, c.Preview(n, tide.Online, c.EvictableBackfill(n)))
		}
	}
	stays := func(n *state.Node) bool { return n.Pool == nil || n.Reserve() == tide.OnlineSide }
	slices.SortStableFunc(nodes, func(a, b *state.Node) int {
		return cmp.Or(tide.TrueFirst(stays(a), stays(b)), c.LowerFirst(a, b))
	})
	return nodes
}

// placeOnComingRoom counts on nodes that are being reclaimed, and on pods that are terminating.
func placeOnComingRoom(c *state.Cluster, waiting []*state.PodSet, room *state.FirstFit) []plan.Decision {
	waiting = state.Unplaced(waiting)
	if len(waiting) == 0 {
		return nil
	}
	for _, n := range tide.Filter(c.Nodes, c.BringsRoomBack) {
		c.SetView(n, c.Reclaimed(n))
	}

	// Drains must not count on the room of terminating pods, so only the placements outlive this fork.
	c.Fork()
	var coming []*state.Node
	for _, n := range c.Nodes {
		if c.BringsRoomBack(n) {
			coming = append(coming, n)
		} else if view := afterTerminations(c, n); view != nil {
			c.SetView(n, view)
			coming = append(coming, n)
		}
	}
	if state.AnyCoupled(waiting) {
		coming = append(coming, room.Nodes...) // a spread may need both by turns
	}
	placements := state.NewFirstFit(coming).Pack(c, waiting)
	c.Revert()
	replay(c, placements, waiting)

	decisions := describe(placements, plan.ReasonRoomOnItsWay, roomOnceOthersAreBack)
	for i, p := range placements {
		switch {
		case p.Node.State() == tide.Reclaiming:
			decisions[i].Cause = plan.Because(plan.ReasonRoomOnItsWay,
				"node %s is being reclaimed, and will have room for it", p.Node.Name)
		case len(p.Node.TerminatingPods) > 0 || p.Node.Pool != nil && slices.ContainsFunc(p.Node.OfflinePods, p.Node.IsStray):
			decisions[i].Cause = plan.Because(plan.ReasonRoomOnItsWay,
				"terminating pods are making room for it on node %s", p.Node.Name)
		}
	}
	return decisions
}

// placeAfterDrainedPods places the pods that only an anti-affinity to a drain's stopping pods keeps out. To call off
// the drain would get them no node sooner.
func placeAfterDrainedPods(c *state.Cluster, waiting []*state.PodSet, room *state.FirstFit) []plan.Decision {
	waiting = state.Unplaced(waiting)
	stopping := tide.Filter(c.Nodes, func(n *state.Node) bool {
		return n.State() == tide.Lending &&
			slices.ContainsFunc(n.TerminatingPods, func(pod *tide.Pod) bool { return pod.Coupled })
	})
	if len(waiting) == 0 || len(stopping) == 0 {
		return nil
	}
	c.Fork()
	for _, n := range stopping {
		c.SetView(n, n.Without(func(pod *tide.Pod) bool { return c.GoneSoon(n, pod) }))
	}
	placements := state.NewFirstFit(room.Nodes).Pack(c, waiting)
	c.Revert()
	replay(c, placements, waiting)
	return describe(placements, plan.ReasonRoomOnItsWay,
		"node %s has room for it, once the pod that it replaces has stopped")
}

// roomOnline describes a pod that has room as things stand.
const roomOnline = "node %s has room for it"

// roomOnceOthersAreBack describes a coupled pod that its rules keep off a node with room for now.
const roomOnceOthersAreBack = "node %s has room for it, once the pods on which its rules depend have theirs"

// replay makes again the placements that a reverted fork found.
func replay(c *state.Cluster, placements []state.Placement, podSets []*state.PodSet) {
	pods := make([]*tide.Pod, len(placements))
	for i, p := range placements {
		c.Place(p.Pod, p.Node)
		pods[i] = p.Pod
	}
	c.Withdraw(podSets, pods)
}

// afterTerminations is an open node without the pods that will soon have gone, or nil if it has none.
func afterTerminations(c *state.Cluster, n *state.Node) *tide.Node {
	soon := func(pod *tide.Pod) bool { return c.GoneSoon(n, pod) }
	switch {
	case !n.Usable:
	case n.Pool == nil:
		if slices.ContainsFunc(n.TerminatingPods, soon) {
			return n.Without(soon)
		}
	case n.State() == tide.Online && !n.Pressured:
		going := func(pod *tide.Pod) bool { return soon(pod) || n.IsStray(pod) && !c.Unstoppable(pod) }
		if slices.ContainsFunc(n.TerminatingPods, going) || slices.ContainsFunc(n.OfflinePods, going) {
			return c.Preview(n, tide.Online, func(pod *tide.Pod) bool { return going(pod) || c.EvictableBackfill(n)(pod) })
		}
	}
	return nil
}
