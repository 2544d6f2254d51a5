package lend

import (
	"time"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// aboveWaterlineFor covers a day, and a next night that begins late.
const aboveWaterlineFor = 30 * time.Hour

// MarkWaterline marks the online nodes that were lent last night, and returns when those marks lapse. A mark comes and
// goes with a handover's own write, so only one that lapses costs another.
func MarkWaterline(c *state.Cluster, p *state.Pool) (lapses []time.Time) {
	for _, n := range p.Members {
		lapse := n.Next().Since.Add(aboveWaterlineFor)
		wasLent := n.Record.AboveWaterline || n.Record.State == tide.Reclaiming
		above := wasLent && p.SteersScaleIn() && n.Reserve() == tide.NoSide && n.State().Side() == tide.OnlineSide &&
			!c.Reached(lapse)
		c.SetAboveWaterline(n, above)
		if above {
			lapses = append(lapses, lapse)
		}
	}
	return lapses
}
