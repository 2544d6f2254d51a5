package replay

import (
	"math"
	"slices"
	"sort"
	"time"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/forecast"
	"tidegate.dev/tidegate/pkg/tide/plan"
)

// simulator is a trace, measured in a pool's nodes. Its times are in minutes.
type simulator struct {
	pool  tide.Pool
	start time.Time
	loads []float64
	// windows is how many nodes the pool's windows want in each minute. They are read once, however many pools are played.
	windows              []int
	nodes, delay, warmUp int
}

func newSimulator(trace Trace, o Options) (*simulator, error) {
	if o.Peak == 0 {
		o.Peak = slices.Max(trace.Values)
	}
	if err := o.check(trace); err != nil {
		return nil, err
	}
	s := &simulator{
		pool: *o.Pool, start: trace.Start, loads: make([]float64, len(trace.Values)),
		nodes: o.Nodes, delay: int(math.Ceil(o.ReclaimDelay.Minutes())), warmUp: int(math.Ceil(o.WarmUp.Minutes())),
	}
	s.pool.ReclaimTime, s.pool.Notice = time.Duration(s.delay)*time.Minute, 0
	var wanted int
	var until time.Time
	for t, value := range trace.Values {
		s.loads[t] = value / o.Peak * float64(o.Nodes)
		if now := s.timeOf(t); t == 0 || !until.IsZero() && !until.After(now) {
			wanted, until = s.pool.WindowNodes(o.Nodes, now)
		}
		s.windows = append(s.windows, wanted)
	}
	s.pool.Windows = nil
	return s, nil
}

func (s *simulator) timeOf(minute int) time.Time {
	return s.start.Add(time.Duration(minute) * time.Minute)
}

// forecast returns each minute's outlook at each of some confidences.
func (s *simulator) forecast(confidences ...float64) [][]forecast.Outlook {
	model, outlooks := forecast.New(s.pool.Lead(), s.pool.ForecastZone), make([][]forecast.Outlook, len(confidences))
	for t, load := range s.loads {
		model.Observe(s.timeOf(t), load)
		for i, confidence := range confidences {
			outlooks[i] = append(outlooks[i], model.Outlook(confidence))
		}
	}
	return outlooks
}

// play asks the planner's own rules what to reclaim and to lend. Outlooks are nil for a pool with no forecast.
func (s *simulator) play(pool *tide.Pool, outlooks []forecast.Outlook) []Row {
	_, offlineReserve := pool.Reserves(s.nodes)
	most := s.nodes - offlineReserve
	rows, online, reclaiming := make([]Row, len(s.loads)), most, 0
	// returned counts the nodes that have come back before each minute.
	returned := make([]int, len(s.loads)+1)
	var surplus plan.Surplus
	for t, load := range s.loads {
		row := &rows[t]
		row.Time, row.Needed = s.timeOf(t), plan.Size{Capacity: load}.Count()
		var ahead forecast.Outlook
		if outlooks != nil {
			ahead = outlooks[t]
		}
		size := plan.SizeFor(pool, s.nodes, load, ahead, row.Time)
		size.Nodes = max(size.Nodes, s.windows[t])

		row.Wanted = min(size.Count(), most)
		row.Asked = max(0, row.Wanted-online-reclaiming)
		reclaiming += row.Asked
		var arriving int
		if t >= s.delay {
			arriving = rows[t-s.delay].Asked
		}
		online, reclaiming, returned[t+1] = online+arriving, reclaiming-arriving, returned[t]+arriving

		kept := online + reclaiming
		// A node is spare only if its pods have room on those that are online now.
		spare := countWhile(online-row.Needed, func(gone int) bool {
			return size.Spares(kept-gone, float64(kept-gone-1))
		})
		if pool.Lends() {
			online -= countWhile(spare, func(gone int) bool {
				return surplus.Lasted(kept-gone, s.onlineSince(returned[:t+2], online-gone), pool.LendAfter, row.Time)
			})
		}
		surplus = surplus.Observe(kept-spare, pool.LendAfter, row.Time)
		row.Online, row.Reclaiming, row.Lent = online, reclaiming, s.nodes-online-reclaiming
		row.Waiting = row.Needed > row.Online
	}
	return rows
}

// onlineSince is when the oldest of so many newest online nodes came back, or zero if it has always been online. The oldest
// are lent first.
func (s *simulator) onlineSince(returned []int, newest int) time.Time {
	if minutes, _ := slices.BinarySearch(returned, returned[len(returned)-1]-newest+1); minutes > 0 {
		return s.timeOf(minutes - 1)
	}
	return time.Time{}
}

// countWhile returns how many of the numbers from 0 up to most hold, given that none does after one that does not.
func countWhile(most int, holds func(int) bool) int {
	if most <= 0 || !holds(0) {
		return 0
	}
	return sort.Search(most, func(i int) bool { return !holds(i) })
}
