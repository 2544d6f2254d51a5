package lend

import (
	"cmp"
	"math"
	"slices"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/offline"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/reclaim"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// KeepHeadroom takes nodes back until the pool has the size that it must.
func KeepHeadroom(c *state.Cluster, p *state.Pool) (Need, []plan.Decision) {
	nd := measureNeed(c, p)
	if nd.met() {
		return nd, nil
	}
	candidates := reclaim.FindCandidates(c, func(n *state.Node) bool {
		draining := n.State() == tide.Lending && n.Pin != tide.OfflineSide
		return n.Pool == p && n.Reserve() == tide.NoSide && (draining || n.Reclaimable()) && nd.helps(n)
	})
	short := max(1, int(math.Ceil(nd.shortfall(nd.targets[0]))), nd.Nodes-nd.nodes)
	rank := func() { reclaim.RankByLoss(c, candidates, short, reclaim.ExpectedSooner) }
	rank()
	// A stuck node that was taken in place of another counts as capacity, so that no third is taken.
	withFallbacks, stuck := nd, len(reclaim.StuckNodes(c, p.Members, false))
	for _, n := range reclaim.StuckNodes(c, p.Members, true) {
		withFallbacks.add(n)
	}
	zones := reclaim.BalanceZones(c, p)
	var decisions []plan.Decision
	for i := withFallbacks.next(candidates, zones); i >= 0; i = withFallbacks.next(candidates, zones) {
		n := candidates[i].Node
		candidates = slices.Delete(candidates, i, i+1)
		if state.BreakPodGroups(c, n) {
			rank()
		}
		decisions = append(decisions, offline.TakeBackAfterNotice(c, n, whyShort(c, &nd)))
		c.SetFallback(n, n.State() == tide.Reclaiming && len(decisions) <= stuck)
		nd.add(n)
		zones.Add(n)
		withFallbacks.add(n)
	}
	return nd, decisions
}

func whyShort(c *state.Cluster, nd *Need) plan.Cause {
	switch ahead := c.Forecasts[nd.pool.Name]; {
	case nd.nodes < nd.Nodes && len(nd.pool.Windows) > 0:
		return plan.Because(plan.ReasonWindow, "a window wants %d nodes online", nd.Nodes)
	case !ahead.Active() || nd.inNodes(nd.capacity, nd.targets[0].resource) >= ahead.Need:
	case ahead.State == v1alpha1.ForecastActive:
		return plan.Because(plan.ReasonForecast, "the forecast expects the load to rise")
	default:
		return plan.Because(plan.ReasonForecast, "the forecast keeps a margin for the rises that it has seen")
	}
	return plan.Because(plan.ReasonHeadroom, "the pool needs more free online capacity")
}

// ProtectFromAutoscalers marks the nodes that an autoscaler must not remove: handovers, lent nodes with batch work, reserves,
// and online nodes while the pool keeps more of them than its load fills. A node that Karpenter wants to replace is not kept
// for the last two, which would be for ever.
func ProtectFromAutoscalers(c *state.Cluster, p *state.Pool, nd Need, wanted int) {
	for _, n := range slices.Concat(p.Members, p.Leavers) {
		busy := n.State().InHandover() || n.State() == tide.Offline && len(n.OfflinePods) > 0
		c.SetKeep(n, busy || n.Reserve() != tide.NoSide && !c.Drifted.Has(n.Name))
	}
	onlineReserve, _ := p.Reserves(len(p.Members))
	if max(nd.Capacity, nd.Soon) <= nd.Load+plan.Epsilon && nd.Nodes <= onlineReserve {
		return
	}
	nodes := tide.Filter(p.Members, c.CountsAsOnline)
	slices.SortStableFunc(nodes, func(a, b *state.Node) int {
		return cmp.Or(
			tide.TrueFirst(a.Next().Keep, b.Next().Keep),
			tide.TrueFirst(len(a.OnlinePods) > 0, len(b.OnlinePods) > 0),
			tide.TrueFirst(a.Record.Keep, b.Record.Keep))
	})
	for _, n := range nodes[:min(len(nodes), wanted)] {
		c.SetKeep(n, n.Next().Keep || !c.Drifted.Has(n.Name))
	}
}
