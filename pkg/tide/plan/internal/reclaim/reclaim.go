package reclaim

import (
	"math"
	"slices"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// Candidate is a node that could be taken back. It lives for one search.
type Candidate struct {
	*state.Node
	loss state.Loss
	// rank is its place among the candidates, least loss first.
	rank   int
	chosen bool
	// images is how many of the waiting pods' images it holds.
	images int
	// earlier are the pods that the plan had placed on it before the search.
	earlier []*tide.Pod
	// reclaimedView caches Cluster.Reclaimed.
	reclaimedView *tide.Node
}

// FindCandidates returns the eligible members that may be taken back, and are not stuck.
func FindCandidates(c *state.Cluster, eligible func(*state.Node) bool) []*Candidate {
	var candidates []*Candidate
	for _, p := range c.Pools {
		for _, n := range p.Members {
			if c.MayHandOver(n) && eligible(n) && state.WhyStuck(c, n, p).None() {
				candidates = append(candidates, &Candidate{Node: n, earlier: n.Placed})
			}
		}
	}
	return candidates
}

func (cand *Candidate) reclaimed(c *state.Cluster) *tide.Node {
	if cand.reclaimedView == nil {
		cand.reclaimedView = c.Reclaimed(cand.Node)
	}
	return cand.reclaimedView
}

// added are the pods that the search has placed on the candidate.
func (cand *Candidate) added() []*tide.Pod { return cand.Placed[len(cand.earlier):] }

// reclaimFor takes back the fewest of the eligible nodes that hold the waiting pods, and places those. The open nodes
// have room that a spread may come to use once another zone has a node.
func reclaimFor(
	c *state.Cluster, waiting []*state.PodSet, open []*state.Node, eligible func(*state.Node) bool,
) []plan.Decision {
	waiting = state.Unplaced(waiting)
	if len(waiting) == 0 {
		return nil
	}
	candidates := FindCandidates(c, eligible)
	if len(candidates) == 0 {
		return nil
	}

	// The search tries nodes that it then gives up, so only its result is kept.
	c.Fork()
	chosen, elsewhere := chooseNodes(c, waiting, candidates, open)
	var placements []state.Placement
	chosen = pruneNodes(c, chosen)
	served := make([][]*tide.Pod, len(chosen))
	for i, cand := range chosen {
		served[i] = slices.Clone(cand.added())
		for _, pod := range cand.added() {
			placements = append(placements, state.Placement{Pod: pod, Node: cand.Node})
		}
	}
	c.Revert()

	var decisions []plan.Decision
	stuck := StuckNodes(c, c.Nodes, false)
	for i, cand := range chosen {
		c.SetView(cand.Node, cand.reclaimed(c))
		state.BreakPodGroups(c, cand.Node)
		if cand.State() == tide.Online {
			c.ForgetJoining(cand.Node) // the offline pods that it came with may no longer stay
		}
		decisions = append(decisions, c.TakeBack(cand.Node, neededBy(served[i])))
		if cand.State() == tide.Reclaiming {
			expectToServe(c, cand.Node, served[i])
			c.SetFallback(cand.Node, replacesStuckNode(c, served[i], stuck))
		}
	}
	replay(c, slices.Concat(elsewhere, placements), waiting)
	return slices.Concat(decisions,
		describe(elsewhere, plan.ReasonRoomOnItsWay, roomOnceOthersAreBack),
		describe(placements, plan.ReasonRoomOnItsWay, "node %s is taken back for it"))
}

func neededBy(pods []*tide.Pod) plan.Cause {
	if len(pods) > 1 {
		return plan.Because(plan.ReasonDemand, "%d online pods need it, among them %s", len(pods), pods[0].Key())
	}
	return plan.Because(plan.ReasonDemand, "online pod %s needs it", pods[0].Key())
}

// chooseNodes fills candidates until no waiting pod fits another. In each round, the largest pod that is left picks
// one. It also returns the coupled pods that came to fit an open node.
func chooseNodes(
	c *state.Cluster, waiting []*state.PodSet, candidates []*Candidate, open []*state.Node,
) (chosen []*Candidate, elsewhere []state.Placement) {
	choice := newNodeChoice(c, candidates, waiting)
	open = slices.Clone(open)

	// A coupled pod that fits nowhere may fit once others are placed, so go round until none does.
	for again := true; again; {
		before := len(chosen)
		for _, ps := range waiting {
			for len(ps.Pods) > 0 {
				if ps.Sample.Coupled {
					elsewhere = append(elsewhere, state.NewFirstFit(open).Pack(c, []*state.PodSet{ps})...)
				}
				best := choice.best(ps, state.Unplaced(waiting))
				if best == nil {
					break
				}
				choice.take(best)
				c.SetView(best.Node, best.reclaimed(c))
				c.Fill(best.Node, waiting)
				chosen, open = append(chosen, best), append(open, best.Node)
				if state.BreakPodGroups(c, best.Node) {
					choice.rank()
				}
			}
		}
		again = len(chosen) > before && state.AnyCoupled(state.Unplaced(waiting))
	}
	return chosen, tide.Filter(elsewhere, func(p state.Placement) bool {
		return !slices.ContainsFunc(chosen, func(cand *Candidate) bool { return slices.Contains(cand.added(), p.Pod) })
	})
}

func nodesFor(waiting []*state.PodSet, unit tide.Resources) int {
	var nodes float64
	for _, ps := range waiting {
		nodes += float64(len(ps.Pods)) * ps.Sample.Requests.Share(unit)
	}
	return max(1, int(math.Ceil(nodes)))
}

// pruneNodes gives up, dearest first, the chosen nodes whose pods fit on the others after all.
func pruneNodes(c *state.Cluster, chosen []*Candidate) []*Candidate {
	kept := slices.Clone(chosen)
	slices.SortStableFunc(chosen, func(a, b *Candidate) int { return b.loss.Compare(a.loss) })
	var free tide.Resources
	for _, cand := range chosen {
		free = free.Plus(cand.Unclaimed)
	}
	for _, cand := range chosen {
		pods := cand.added()
		freeElsewhere, requests := free.Minus(cand.Unclaimed), state.SumRequests(pods)
		if !freeElsewhere.Covers(requests) {
			continue
		}
		remaining := tide.Filter(kept, func(other *Candidate) bool { return other != cand })
		others := make([]*state.Node, len(remaining))
		for i, other := range remaining {
			others[i] = other.Node
		}
		c.Fork()
		c.SetViewAndPods(cand.Node, cand.Node.Node, cand.earlier)
		unneeded := state.NewFirstFit(others).PlaceInOrder(c, pods) == nil
		c.CommitIf(unneeded)
		if unneeded {
			kept, free = remaining, freeElsewhere.Minus(requests)
		}
	}
	return kept
}
