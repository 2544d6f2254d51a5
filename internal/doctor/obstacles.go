package doctor

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/internal/assess"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/planner"
)

// heldNodes has a finding for each lasting reason for which the plan passes surplus nodes over.
func (e *exam) heldNodes() []Finding {
	nodes, example := map[plan.Reason]sets.Set[string]{}, map[plan.Reason]string{}
	for _, d := range e.Plan.Decisions {
		if !d.PassedOver || d.Node.Record.Pool != e.pool.Name {
			continue
		}
		if nodes[d.Reason] == nil {
			nodes[d.Reason], example[d.Reason] = sets.New[string](), d.Message
		}
		nodes[d.Reason].Insert(d.Node.Name)
	}
	if len(nodes) == 0 {
		return nil
	}
	var findings []Finding
	obstacles := planner.Obstacles(&e.Snapshot, e.Now)
	for _, reason := range slices.Sorted(maps.Keys(nodes)) {
		pods := tide.Filter(obstacles, func(d plan.Decision) bool {
			return d.Reason == reason && nodes[reason].Has(d.Node.Name)
		})
		for _, advice := range assess.Advise(&e.Snapshot, pods) {
			findings = append(findings, Finding{
				Check: string(reason), Objects: sets.List(nodes[reason]), Fix: advice.Text, PoolLines: advice.PoolLines,
				Problem: fmt.Sprintf("Pods of %s keep %d surplus nodes of pool %s from being lent. For example, %s.",
					tide.Some(advice.Owners), len(nodes[reason]), e.pool.Name, example[reason]),
			})
		}
	}
	return findings
}
