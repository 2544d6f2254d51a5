package plan

import (
	"math"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide/forecast"
)

const (
	horizon     = 24 * time.Hour
	horizonStep = 15 * time.Minute
)

// Forecast is a pool's forecast as it stands.
type Forecast struct {
	forecast.Outlook
	// Peak is the load to be ready for in a span of the coming day. It is set while the outlook is active.
	Peak func(from, to time.Time) float64
}

// lookAhead lists when the windows and the forecast will want the lent nodes back.
func (p *planner) lookAhead(pl *pool) {
	ahead := p.Forecasts[pl.Name]
	if len(pl.Windows) == 0 && !ahead.Active() {
		return
	}
	lent := pick(pl.members, func(h *host) bool { return h.Usable && h.reclaimable() })
	online := len(pick(pl.members, p.countsAsOnline))

	var taken int
	for from := p.now; from.Before(p.now.Add(horizon)) && taken < len(lent); {
		to := from.Truncate(horizonStep).Add(horizonStep)
		wanted, change := pl.WindowNodes(len(pl.members), from)
		if !change.IsZero() && change.Before(to) && len(pl.NextReclaims) < int(horizon/horizonStep) {
			to = later(change, from.Add(time.Second))
		}
		if ahead.Active() && from.After(p.now) {
			wanted = max(wanted, int(math.Ceil(ahead.Peak(from, to))))
		}
		if due := min(wanted-online, len(lent)); due > taken {
			taken = due
			pl.NextReclaims = append(pl.NextReclaims, v1alpha1.ExpectedReclaim{
				Time: metav1.NewTime(from.Truncate(time.Second)), Nodes: int32(due), LastNode: lent[due-1].Name,
			})
		}
		from = to
	}
	p.wakeAt(p.now.Truncate(horizonStep).Add(horizonStep))
}
