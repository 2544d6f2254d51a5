package planner

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
)

const maxPassedOver = 20

// summarizeLending fills in what the pool's status says of the nodes that are not lent.
func summarizeLending(o *plan.PoolSummary, decisions []plan.Decision) {
	index := map[plan.Reason]int{}
	counted := sets.New[*tide.Node]()
	for _, d := range decisions {
		if d.PassedOver && len(o.PassedOver) < maxPassedOver {
			passed := v1alpha1.PassedOver{Node: d.Node.Name, Reason: string(d.Reason), Message: d.Message}
			o.PassedOver = append(o.PassedOver, passed)
		}
		// A node counts under its first decision.
		if d.Enters != "" || d.Pod != nil || counted.Has(d.Node) {
			continue
		}
		counted.Insert(d.Node)
		if _, seen := index[d.Reason]; !seen {
			index[d.Reason] = len(o.NotLent)
			o.NotLent = append(o.NotLent,
				v1alpha1.NodesByReason{Reason: string(d.Reason), Node: d.Node.Name, Message: d.Message})
		}
		o.NotLent[index[d.Reason]].Count++
	}
}
