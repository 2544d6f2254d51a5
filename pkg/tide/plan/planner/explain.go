package planner

import (
	"time"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/move"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// This file answers questions about a snapshot with the rules that a plan uses.

// SuitableNodes returns the usable nodes of a pool that the pod would fit if they were empty and on its
// side. With none, it returns what the filters say instead, in brackets. The trial is left as it was.
func SuitableNodes(
	s *plan.Snapshot, pod *tide.Pod, poolName string, trial plan.Trial, now time.Time,
) ([]*tide.Node, string) {
	c := state.NewCluster(s, trial, now)
	// The question is the same in a dry run, whose nodes a plan takes as they are.
	p := c.PoolNamed(poolName)
	p.Pool = Eager(p.Pool)
	usable := tide.Filter(p.Members, func(n *state.Node) bool { return n.Usable })
	var nodes []*tide.Node
	for _, n := range usable {
		if c.Suits(pod, n) {
			nodes = append(nodes, n.Node)
		}
	}
	if len(nodes) > 0 {
		return nodes, ""
	}
	return nil, state.FilterMessages(c, pod, usable, func(n *state.Node) *tide.Node { return c.Emptied(n, pod.Side) })
}

// Obstacles returns, for each online pod of a member that could not be moved now, a decision that says
// why. It does not ask whether the node is surplus or the pod has a place to go, and so needs no filters.
// A node's lasting obstacles come first.
func Obstacles(s *plan.Snapshot, now time.Time) []plan.Decision {
	c := state.NewCluster(s, nil, now)
	var decisions []plan.Decision
	for _, n := range c.Nodes {
		if n.Pool == nil {
			continue
		}
		var passing []plan.Decision
		for _, pod := range n.PodsToMove() {
			if lasting := move.WhyImmovable(c, pod, n.Pool); !lasting.None() {
				decisions = append(decisions, plan.Decision{Node: n.Node, Pod: pod, Cause: lasting})
				continue
			}
			_, cause := move.ChooseMethod(c, pod, n, false)
			if move.BlocksDrain(cause) && !pod.Moving {
				passing = append(passing, plan.Decision{Node: n.Node, Pod: pod, Cause: cause})
			}
		}
		decisions = append(decisions, passing...)
	}
	return decisions
}
