package watermark

import (
	"math"
	"time"

	"tidegate.dev/tidegate/pkg/tide"
)

// staleAfter is how long a signal stands without being read.
const staleAfter = 10 * time.Second

// Gauge compares load with a pool's marks over time. Its zero value is a calm node.
type Gauge struct {
	since   time.Time
	needles map[tide.Signal]*needle
}

type needle struct {
	Level
	read time.Time
	// overSince and underSince are when the signal last crossed a mark, while it stays past it.
	overSince, underSince time.Time
	pressed               bool
}

// Resume takes up a report that an earlier agent left, so that a restart lifts no taint early.
func (g *Gauge) Resume(report *tide.Report, now time.Time) {
	if !report.Live(now) {
		return
	}
	g.since, g.needles = report.Since, map[tide.Signal]*needle{}
	for _, r := range report.Readings {
		g.needles[r.Signal] = &needle{Level: Level{Percent: float64(r.Percent)}, read: now, pressed: true}
	}
}

// Observe takes a sample and returns the report that stands, or nil for none. CPU counts only on a
// node that is serving.
func (g *Gauge) Observe(pool *tide.Pool, load Load, serving bool, now time.Time) *tide.Report {
	if g.needles == nil {
		g.needles = map[tide.Signal]*needle{}
	}
	var readings []tide.Reading
	for _, signal := range tide.Signals {
		marks, marked := pool.Watermarks[signal]
		level, read := load[signal]
		n := g.needles[signal]
		if !marked || signal.IsCPU() && !serving || !read && (n == nil || now.Sub(n.read) > staleAfter) {
			delete(g.needles, signal)
			continue
		}
		if n == nil {
			n = &needle{}
			g.needles[signal] = n
		}
		if read {
			n.move(level, marks, now)
		}
		over := read && lasted(n.overSince, pool.Sustain, now)
		n.pressed = over || n.pressed && !lasted(n.underSince, pool.Cooldown, now)
		if n.pressed {
			readings = append(readings, tide.Reading{
				Signal: signal, Percent: int32(math.Round(n.Percent)), Over: over,
				Excess: int64(max(n.Percent-float64(marks.Low), 0) / 100 * float64(n.Whole)),
			})
		}
	}
	if len(readings) == 0 {
		g.since = time.Time{}
		return nil
	}
	if g.since.IsZero() {
		g.since = now
	}
	return &tide.Report{Since: g.since, Time: now, Readings: readings}
}

func (n *needle) move(level Level, marks tide.Watermarks, now time.Time) {
	n.Level, n.read = level, now
	high := float64(marks.High)
	switch {
	case level.Percent <= high:
		n.overSince = time.Time{}
	case n.overSince.IsZero():
		// An average this high proves that the load was over the mark for part of the window.
		n.overSince = now.Add(-time.Duration(float64(level.Window) * (level.Percent - high) / max(100-high, 1)))
	}
	switch {
	case level.Percent >= float64(marks.Low):
		n.underSince = time.Time{}
	case n.underSince.IsZero():
		n.underSince = now
	}
}

func lasted(since time.Time, d time.Duration, now time.Time) bool {
	return !since.IsZero() && now.Sub(since) >= d
}

// Hot reports whether any signal is over its high mark, or has yet to fall under its low one since.
func (g *Gauge) Hot() bool {
	for _, n := range g.needles {
		if !n.overSince.IsZero() || n.pressed && n.underSince.IsZero() {
			return true
		}
	}
	return false
}

// Due is how soon pressure begins if the load stays as it is, or limit if that is sooner.
func (g *Gauge) Due(sustain, limit time.Duration, now time.Time) time.Duration {
	for _, n := range g.needles {
		if left := n.overSince.Add(sustain).Sub(now); !n.overSince.IsZero() && left > 0 {
			limit = min(limit, left)
		}
	}
	return limit
}
