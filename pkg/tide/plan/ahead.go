package plan

import (
	"iter"
	"math"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/forecast"
)

const (
	horizon = 24 * time.Hour
	// HorizonStep is how finely the coming day is searched.
	HorizonStep = 15 * time.Minute
)

// Ahead is what foretells a pool's demand in the coming day.
type Ahead struct {
	Pool     *tide.Pool
	Members  int
	Forecast Forecast
	Peaks    Peaks
}

// Foretells reports whether the coming day may differ from now.
func (a Ahead) Foretells() bool {
	return len(a.Pool.Windows) > 0 || a.Forecast.State == v1alpha1.ForecastActive ||
		slices.ContainsFunc(a.Peaks.Hourly, func(peak int32) bool { return peak != a.Peaks.Nodes })
}

// wanted yields the start of each span of the coming day, and the online nodes that it is expected to want. The first span
// has the windows alone, since its demand is known.
func (a Ahead) wanted(now time.Time) iter.Seq2[time.Time, int] {
	return func(yield func(time.Time, int) bool) {
		for from, spans := now, 0; from.Before(now.Add(horizon)); spans++ {
			to := from.Truncate(HorizonStep).Add(HorizonStep)
			nodes, change := a.Pool.WindowNodes(a.Members, from)
			if change.After(from) && change.Before(to) && spans < 4*int(horizon/HorizonStep) {
				to = change
			}
			switch peak, _ := a.Peaks.DayBefore(from); {
			case spans == 0:
			case a.Forecast.State == v1alpha1.ForecastActive:
				nodes = max(nodes, int(math.Ceil(a.Forecast.Peak(from, to))))
			default:
				nodes = max(nodes, peak)
			}
			if !yield(from.Truncate(time.Second), nodes) {
				return
			}
			from = to
		}
	}
}

// Reclaims lists when the lent nodes will be wanted back. It names none of them.
func (a Ahead) Reclaims(online, lent int, now time.Time) (reclaims []v1alpha1.ExpectedReclaim) {
	if lent == 0 || !a.Foretells() {
		return nil
	}
	var taken int
	for at, wanted := range a.wanted(now) {
		if due := min(wanted-online, lent); due > taken {
			taken = due
			reclaims = append(reclaims, v1alpha1.ExpectedReclaim{Time: metav1.NewTime(at), Nodes: int32(due)})
		}
		if taken == lent || len(reclaims) == int(horizon/HorizonStep) {
			break
		}
	}
	return reclaims
}

// NextLoan is when fewer nodes are expected to be wanted than are online, or zero if nothing says so.
func (a Ahead) NextLoan(online int, now time.Time) time.Time {
	held, _ := a.Pool.WindowNodes(a.Members, now)
	for at, wanted := range a.wanted(now) {
		if _, known := a.Peaks.DayBefore(at); at.After(now) && wanted < online && (known || held >= online) {
			return at
		}
	}
	return time.Time{}
}

// Forecast is a pool's forecast as it stands.
type Forecast struct {
	forecast.Outlook
	// Peak is the load to be ready for in a span of the coming day. It is set while the outlook is active.
	Peak func(from, to time.Time) float64
}
