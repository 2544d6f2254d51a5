package planner

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// markSharedBudgets sets SharesBudget on the evictions that would collide.
func markSharedBudgets(c *state.Cluster, decisions []plan.Decision) {
	byBudget := map[*state.Budget][]*plan.Eviction{}
	for _, d := range decisions {
		if d.Eviction == nil || d.Eviction.ForceAt.IsZero() || !d.Pod.Ready {
			continue
		}
		if budgets := c.Budgets.Of(d.Pod); len(budgets) == 1 && budgets[0].OfflineOnly {
			byBudget[budgets[0]] = append(byBudget[budgets[0]], d.Eviction)
		}
	}
	for _, evictions := range byBudget {
		for _, e := range evictions {
			e.SharesBudget = len(evictions) > 1
		}
	}
}

// stepsOf turns the nodes' next records, and the decisions about their pods, into one step for each node.
func stepsOf(c *state.Cluster, decisions []plan.Decision) []plan.Step {
	byNode := map[*tide.Node]plan.Step{}
	for _, d := range decisions {
		if d.Eviction == nil && d.PodUpdate == nil {
			continue
		}
		step := byNode[d.Node]
		if d.Eviction != nil {
			step.Evictions = append(step.Evictions, *d.Eviction)
		} else {
			step.PodUpdates = append(step.PodUpdates, *d.PodUpdate)
		}
		byNode[d.Node] = step
	}
	var steps []plan.Step
	for _, n := range c.Nodes {
		step := byNode[n.Node]
		step.Node, step.Pool, step.Record = n.Node, cmp.Or(n.Next().Pool, n.Record.Pool), n.Next()
		if p := c.PoolNamed(step.Pool); p != nil && p.DryRun {
			if len(n.MovingPods)+len(n.DeletedFirstPods) == 0 {
				continue
			}
			// A move from before the dry run still ends, or its extra pod would stay.
			step.Record, step.Evictions = n.Record, tide.Filter(step.Evictions,
				func(e plan.Eviction) bool { return e.Pod.Moving })
		} else {
			step.Update = updateOf(c, n)
		}
		if step.Update != nil || len(step.Evictions) > 0 || len(step.PodUpdates) > 0 {
			steps = append(steps, step)
		}
	}
	return steps
}

// updateOf returns the node with the marks of its next record, or nil if it has them already.
func updateOf(c *state.Cluster, n *state.Node) *corev1.Node {
	var update *corev1.Node
	switch next := n.Next(); {
	case next.Pool != "" && n.KeepsItsRecord() && n.Pool.IsMarked(n.Node, n.Pressured):
	case next.Pool != "":
		update = n.Pool.Mark(n.Node, next, n.Pressured)
	case n.Record.Pool != "" || n.Labels[v1alpha1.LabelPool] != "":
		update = tide.Unmarked(n.Node.Node, c.Snapshot.Pools.Of(n.Node.Node))
	}
	if update == nil || tide.SameMarks(update, n.Node.Node) {
		return nil
	}
	return update
}
