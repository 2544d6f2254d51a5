package reclaim

import (
	"slices"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// This file bounds what a stuck reclaim costs: one more node is taken, and no third.

// StuckNodes returns the stuck reclaims that stood in for another, or those that did not.
func StuckNodes(c *state.Cluster, nodes []*state.Node, fallback bool) []*state.Node {
	return tide.Filter(nodes, func(n *state.Node) bool {
		return n.Pool != nil && n.Usable && n.State() == tide.Reclaiming && n.Next().Fallback == fallback && !c.ComingBack(n)
	})
}

// waitedFor reports whether the pod was there when the node's reclaim began, so that this may have been for it.
func waitedFor(pod *tide.Pod, n *state.Node) bool {
	return !pod.CreationTimestamp.After(n.Next().Since)
}

// giveUpOnStuckFallbacks takes out of the demand the pods whose second node is stuck as well.
func giveUpOnStuckFallbacks(c *state.Cluster, waiting []*state.PodSet) []plan.Decision {
	var decisions []plan.Decision
	for _, n := range StuckNodes(c, c.Nodes, true) {
		older := state.PodSetsOf(tide.Filter(state.PodsOf(waiting), func(pod *tide.Pod) bool { return waitedFor(pod, n) }),
			c.Unit)
		c.Fork()
		c.SetView(n, c.Reclaimed(n))
		fitting := c.Fill(n, older)
		c.Revert()
		c.Withdraw(waiting, fitting)
		cause := plan.Because(plan.ReasonReclaimStuck, "two nodes were taken for it and no third is: %s",
			state.WhyStuck(c, n, n.Pool).Message)
		for _, pod := range fitting {
			decisions = append(decisions, plan.Decision{Node: n.Node, Pod: pod, Cause: cause})
		}
	}
	return decisions
}

// replacesStuckNode reports whether one of the pods has had a node taken for it that is stuck.
func replacesStuckNode(c *state.Cluster, pods []*tide.Pod, stuck []*state.Node) bool {
	return slices.ContainsFunc(stuck, func(n *state.Node) bool {
		return slices.ContainsFunc(pods, func(pod *tide.Pod) bool { return waitedFor(pod, n) && c.Suits(pod, n) })
	})
}
