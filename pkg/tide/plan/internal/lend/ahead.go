package lend

import (
	"cmp"
	"maps"
	"slices"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// Ahead gathers what foretells the pool's demand.
func Ahead(c *state.Cluster, p *state.Pool) plan.Ahead {
	return plan.Ahead{
		Pool: p.Pool, Members: len(p.Members), Forecast: c.Forecasts[p.Name], Peaks: plan.Peaks(p.Object.Status.Peaks),
	}
}

// NextReclaims lists when which of the lent nodes are expected back.
func NextReclaims(c *state.Cluster, p *state.Pool) []v1alpha1.ExpectedReclaim {
	lent := tide.Filter(p.Members, func(n *state.Node) bool { return n.Usable && n.Reclaimable() })
	reclaims := Ahead(c, p).Reclaims(len(tide.Filter(p.Members, c.CountsAsOnline)), len(lent), c.Now)
	if len(reclaims) == 0 {
		return nil
	}
	zones := spreadOverZones(lent)
	var taken int32
	last := map[string]string{}
	for i := range reclaims {
		r := &reclaims[i]
		for ; taken < r.Nodes; taken++ {
			r.LastNode, last[lent[taken].Zone] = lent[taken].Name, lent[taken].Name
		}
		if zones > 1 {
			r.LastNodeByZone = maps.Clone(last)
		}
	}
	return reclaims
}

// spreadOverZones sorts nodes so that each zone's are evenly spread and keep their order. It counts the zones.
func spreadOverZones(nodes []*state.Node) int {
	sizes, places := map[string]float64{}, map[*state.Node]float64{}
	for _, n := range nodes {
		places[n] = sizes[n.Zone] + 0.5
		sizes[n.Zone]++
	}
	slices.SortStableFunc(nodes, func(a, b *state.Node) int {
		return cmp.Compare(places[a]/sizes[a.Zone], places[b]/sizes[b.Zone])
	})
	return len(sizes)
}
