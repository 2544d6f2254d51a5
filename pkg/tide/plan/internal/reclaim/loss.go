package reclaim

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/batch"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// LossOf prices a node when about need nodes are wanted.
func LossOf(c *state.Cluster, n *state.Node, need int) state.Loss {
	total := state.NoLoss
	if n.State() == tide.Lending || len(n.OfflinePods) == 0 {
		return total
	}
	groups := c.PodGroups()
	breaks := groups.BrokenBy(n)
	for _, g := range breaks {
		total = total.Plus(g.Loss)
		if g.Name.Name != "" {
			total.Groups += 1 / float64(min(len(g.Nodes), need))
		}
	}
	for _, pod := range n.OfflinePods {
		if own := groups.MemberOf(pod); own == nil || !own.Broken && !slices.Contains(breaks, own) {
			total = total.Plus(state.LossOfPod(c, pod))
		}
	}
	total.Unwarned = total != state.NoLoss && !n.Record.Notice.Given()
	return total
}

// RankByLoss orders the candidates, least loss first. Among those that lose about the same, breakTie decides.
func RankByLoss(c *state.Cluster, candidates []*Candidate, need int, breakTie func(a, b *Candidate) int) {
	for _, cand := range candidates {
		if !cand.chosen {
			cand.loss = LossOf(c, cand.Node, need)
		}
	}
	slices.SortStableFunc(candidates, func(a, b *Candidate) int {
		return cmp.Or(a.loss.Compare(b.loss), tide.TrueFirst(!a.Pressured, !b.Pressured))
	})
	batch.BreakTies(candidates, func(first, other *Candidate) bool { return first.loss.AboutTheSameAs(other.loss) },
		breakTie)
}

// ExpectedSooner keeps to what was announced, since long jobs have been steered by that.
func ExpectedSooner(a, b *Candidate) int {
	aUntil, bUntil := a.Pool.LentUntil(a.Node.Node.Node), b.Pool.LentUntil(b.Node.Node.Node)
	return cmp.Or(tide.TrueFirst(!aUntil.IsZero(), !bUntil.IsZero()), aUntil.Compare(bUntil))
}

// servesSooner prefers the node whose batch work stops soonest, and then one that holds the waiting pods' images.
func servesSooner(candidates []*Candidate, waiting []*state.PodSet) func(a, b *Candidate) int {
	images := sets.New[string]()
	for _, ps := range waiting {
		images.Insert(tide.ImagesOf(ps.Sample.Pod)...)
	}
	for _, cand := range candidates {
		cand.images = tide.CountImages(cand.Node.Node.Node, images)
	}
	stop := func(cand *Candidate) int64 { return min(cand.StopSeconds, int64(cand.Pool.ReclaimGrace.Seconds())) }
	return func(a, b *Candidate) int {
		return cmp.Or(cmp.Compare(stop(a), stop(b)), cmp.Compare(b.images, a.images))
	}
}
