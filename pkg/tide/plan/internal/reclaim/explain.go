package reclaim

import (
	"slices"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// whyNoNode says why no node is taken back for an online pod that has no room.
func whyNoNode(c *state.Cluster, pod *tide.Pod) plan.Cause {
	lent := tide.Filter(c.Nodes, func(n *state.Node) bool {
		return n.Pool != nil && n.Usable && n.State().Side() == tide.OfflineSide
	})
	for _, n := range lent {
		if kept := whyKept(c, n); !kept.None() && c.Suits(pod, n) {
			return plan.Because(kept.Reason, "no lent node that suits it can be taken back: %s", kept.Message)
		}
	}
	emptied := func(n *state.Node) *tide.Node { return c.Emptied(n, tide.OnlineSide) }
	members := tide.Filter(c.Nodes, func(n *state.Node) bool { return n.Managed() && n.Usable })
	suited := suitsAnEmptyMember(c, pod)
	tooLarge := !slices.ContainsFunc(members, func(n *state.Node) bool { return n.Size.Covers(pod.Requests) })

	message := "no lent node is left to take back"
	if open := tide.Filter(lent, (*state.Node).Reclaimable); len(open) > 0 {
		message = "no lent node could hold it" + state.FilterMessages(c, pod, open, c.Reclaimed)
	} else if !suited && len(members) > 0 {
		message += ", and it would not fit an empty one" + state.FilterMessages(c, pod, members, emptied)
	}
	// A pod that is refused for its selector or its volumes would be refused by another node too.
	if suited || tooLarge {
		message += ". The cluster needs another node"
	}
	return plan.Cause{Reason: plan.ReasonNoSuitableNode, Message: message}
}

// suitsAnEmptyMember asks the filters about the first of the members that the pod selects and is small enough for.
func suitsAnEmptyMember(c *state.Cluster, pod *tide.Pod) bool {
	for _, p := range c.Pools {
		selects, asked := p.SelectedBy(pod.Pod), 0
		for _, n := range p.Members {
			if !n.Managed() || !n.Usable || !n.Size.Covers(pod.Requests) || !selects(c.Emptied(n, tide.OnlineSide).Node) {
				continue
			}
			if c.Suits(pod, n) {
				return true
			}
			asked++
			if asked == state.MaxAskedNodes {
				break
			}
		}
	}
	return false
}

// whyKept says what keeps a lent node from being counted on.
func whyKept(c *state.Cluster, n *state.Node) plan.Cause {
	switch stuck := state.WhyStuck(c, n, n.Pool); {
	case !stuck.None() || n.State() == tide.Reclaiming:
		return stuck
	case n.Reserve() == tide.OfflineSide:
		return plan.Because(plan.ReasonNodesKept, "%s is in the offline reserve", n.Name)
	case n.Pin == tide.OfflineSide:
		return plan.Because(plan.ReasonNodesKept, "%s is pinned offline", n.Name)
	case c.Unwritable.Has(n.Name):
		return plan.Because(plan.ReasonNodesKept,
			"%s has just refused a write: %.300s", n.Name, c.NodeRefusals[n.Name].Message)
	}
	return plan.Cause{}
}
