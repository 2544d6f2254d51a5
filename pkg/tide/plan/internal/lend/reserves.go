package lend

import (
	"cmp"
	"slices"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/reclaim"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// AssignReserves keeps the reserves that stand, and changes only as many as the spec asks. Offline
// reserves that need a drain are left to Start.
func AssignReserves(c *state.Cluster, p *state.Pool) []plan.Decision {
	for _, n := range p.Members {
		if !n.Usable || n.Pin != tide.NoSide && n.Pin != n.Reserve() {
			c.SetReserve(n, tide.NoSide)
		}
	}
	wantOnline, wantOffline := p.Reserves(len(p.Members))
	trimReserve(c, p, tide.OnlineSide, wantOnline)
	trimReserve(c, p, tide.OfflineSide, wantOffline)

	decisions := fillOnlineReserve(c, p, wantOnline)
	lent := tide.Filter(reserve(p, tide.NoSide), func(n *state.Node) bool {
		return c.MayHandOver(n) && n.State() == tide.Offline && n.Pin != tide.OnlineSide && !n.RunsServices()
	})
	fillReserve(c, p, tide.OfflineSide, wantOffline, lent, func(*state.Node) bool { return true })
	return decisions
}

func fillOnlineReserve(c *state.Cluster, p *state.Pool, want int) []plan.Decision {
	if len(reserve(p, tide.OnlineSide)) >= want {
		return nil
	}
	// Prefer nodes that need no handover, and then those that would be dearest to drain.
	tideNodes := tide.Filter(reserve(p, tide.NoSide), c.MayHandOver)
	forGood := map[*state.Node]bool{}
	for _, n := range tideNodes {
		forGood[n] = reclaim.LossOf(c, n, 1).ForGood
	}
	slices.SortStableFunc(tideNodes, func(a, b *state.Node) int {
		return cmp.Or(
			tide.TrueFirst(a.State() == tide.Online, b.State() == tide.Online),
			tide.TrueFirst(a.State() != tide.Offline, b.State() != tide.Offline),
			tide.TrueFirst(!a.Runs(tide.OfflineSide), !b.Runs(tide.OfflineSide)),
			tide.TrueFirst(!forGood[a], !forGood[b]),
			cmp.Compare(b.Fullness(), a.Fullness()))
	})
	var decisions []plan.Decision
	join := func(n *state.Node) bool {
		if n.State() == tide.Offline || n.State() == tide.Lending {
			decisions = append(decisions, c.TakeBack(n, plan.Because(plan.ReasonOnlineReserve, "it joins the online reserve")))
		}
		return true
	}
	// The online reserve outranks a pin and the offline reserve, but only if no other node is left.
	for _, candidates := range [][]*state.Node{
		tide.Filter(tideNodes, func(n *state.Node) bool { return n.Pin != tide.OfflineSide }),
		tide.Filter(tideNodes, func(n *state.Node) bool { return n.Pin == tide.OfflineSide }),
		tide.Filter(reserve(p, tide.OfflineSide), c.MayHandOver),
	} {
		fillReserve(c, p, tide.OnlineSide, want, candidates, join)
	}
	return decisions
}

// reserve returns the members in a side's reserve, or for NoSide, the tide nodes.
func reserve(p *state.Pool, side tide.Side) []*state.Node {
	return tide.Filter(p.Members, func(n *state.Node) bool { return n.Reserve() == side })
}

func countZones(nodes []*state.Node) map[string]int {
	zones := map[string]int{}
	for _, n := range nodes {
		zones[n.Zone]++
	}
	return zones
}

// trimReserve frees nodes of the most crowded zones until want are left.
func trimReserve(c *state.Cluster, p *state.Pool, side tide.Side, want int) {
	reserve := reserve(p, side)
	zones := countZones(reserve)
	for len(reserve) > want {
		freed := slices.MaxFunc(reserve, func(a, b *state.Node) int {
			return cmp.Or(cmp.Compare(zones[a.Zone], zones[b.Zone]), cmp.Compare(b.Fullness(), a.Fullness()))
		})
		c.SetReserve(freed, tide.NoSide)
		zones[freed.Zone]--
		reserve = slices.DeleteFunc(reserve, func(n *state.Node) bool { return n == freed })
	}
}

// fillReserve takes the first candidate of the thinnest zone until there are want. One that
// accept refuses is passed over.
func fillReserve(
	c *state.Cluster, p *state.Pool, side tide.Side, want int, candidates []*state.Node, accept func(*state.Node) bool,
) {
	reserve := reserve(p, side)
	zones := countZones(reserve)
	candidates = slices.Clone(candidates)
	for have := len(reserve); have < want && len(candidates) > 0; {
		chosen := slices.MinFunc(candidates, func(a, b *state.Node) int { return cmp.Compare(zones[a.Zone], zones[b.Zone]) })
		candidates = slices.DeleteFunc(candidates, func(n *state.Node) bool { return n == chosen })
		if accept(chosen) {
			c.SetReserve(chosen, side)
			zones[chosen.Zone]++
			have++
		}
	}
}
