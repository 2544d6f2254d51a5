package offline

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// StopBrokenGroups stops what is left of the groups that reclaims have broken, so that their pods save their work
// together and hold no room idle.
func StopBrokenGroups(c *state.Cluster) []plan.Decision {
	var decisions []plan.Decision
	seen := sets.New[*tide.Pod]()
	for _, n := range c.Nodes {
		broke := n.Next().Broke
		if broke.Since.IsZero() {
			continue
		}
		left := tide.Filter(state.PodsOfGroups(c, broke.Groups), func(p state.Placement) bool {
			return p.Node.State() != tide.Reclaiming && !p.Pod.Bound.After(broke.Since)
		})
		if len(left) == 0 {
			c.ForgetBrokenGroups(n)
		}
		for _, p := range left {
			if !seen.Has(p.Pod) && !p.Node.Evicts(p.Pod) {
				cause := plan.Because(plan.ReasonReclaim, "its group, %s, cannot run without node %s", p.Pod.Group, n.Name)
				decisions = append(decisions, stopOffline(c, p.Node, p.Pod, broke.Since, cause)...)
			}
			seen.Insert(p.Pod)
		}
	}
	return decisions
}
