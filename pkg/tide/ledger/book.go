package ledger

import (
	"time"

	"tidegate.dev/tidegate/pkg/tide"
)

// Rates are what a pool's nodes do at one moment.
type Rates struct {
	Idle, Lent Amounts
	// Used is by namespace.
	Used map[string]Amounts
}

// Measure finds the rates of a pool's members.
func Measure(members []*tide.Node) Rates {
	var idle, lent tide.Resources
	for _, n := range members {
		if !n.Usable {
			continue
		}
		idle = idle.Plus(n.Size.Minus(n.OnlineRequests))
		if n.Record.State == tide.Offline {
			lent = lent.Plus(n.Size)
		}
	}
	rates := Rates{Idle: AmountsOf(idle), Lent: AmountsOf(lent), Used: map[string]Amounts{}}
	for namespace, requests := range Holders(members) {
		rates.Used[namespace] = AmountsOf(requests)
	}
	return rates
}

// Holders sums the requests of the running offline pods by namespace.
func Holders(members []*tide.Node) map[string]tide.Resources {
	holders := map[string]tide.Resources{}
	for _, n := range members {
		for _, pod := range n.OfflinePods {
			holders[pod.Namespace] = holders[pod.Namespace].Plus(pod.Requests)
		}
	}
	return holders
}

// Book holds the days of one pool that are being counted.
type Book struct {
	Pool string
	// Days are by their start.
	Days map[time.Time]*Day
}

// NewBook returns an empty book.
func NewBook(pool string) *Book { return &Book{Pool: pool, Days: map[time.Time]*Day{}} }

// Day returns the day that holds a time.
func (b *Book) Day(t time.Time) *Day {
	start := t.UTC().Truncate(dayLength)
	if b.Days[start] == nil {
		b.Days[start] = NewDay(b.Pool, start)
		b.Days[start].Through = start
	}
	return b.Days[start]
}

// Count adds a span in which the rates held.
func (b *Book) Count(rates Rates, from, to time.Time) {
	for from.Before(to) {
		end := tide.Earliest(from.Truncate(time.Hour).Add(time.Hour), to)
		d, hours := b.Day(from), end.Sub(from).Hours()
		hour := &d.Hours[from.UTC().Hour()]
		hour.Idle.Add(rates.Idle, hours)
		hour.Lent.Add(rates.Lent, hours)
		for namespace, used := range rates.Used {
			hour.Used.Add(used, hours)
			d.namespace(namespace).Used.Add(used, hours)
		}
		if !end.Before(d.Through) {
			d.Through, d.IdleRate = end, rates.Idle
		}
		from = end
	}
}

// CountUnseen adds a span that nobody watched, from what the members show at its end. A pod counts from when it was
// bound, and a node as lent from when it turned. What began and ended within the span is missed.
func (b *Book) CountUnseen(members []*tide.Node, from, to time.Time) {
	for _, n := range members {
		if n.Usable && n.Record.State == tide.Offline {
			b.Count(Rates{Lent: AmountsOf(n.Size)}, tide.Later(n.Record.Since, from), to)
		}
		for _, pod := range n.OfflinePods {
			b.Count(Rates{Used: map[string]Amounts{pod.Namespace: AmountsOf(pod.Requests)}}, tide.Later(pod.Bound, from), to)
		}
	}
	b.Count(Rates{Idle: Measure(members).Idle}, from, to)
}

// SaveInterval is that for which Usage.Savable is worked out.
const SaveInterval = 30 * time.Minute

// Success is what comes of the work of a pod that succeeds now.
func Success(pod *tide.Pod, now time.Time) Usage {
	return Usage{Finished: AmountsOf(pod.Requests).Times(max(now.Sub(pod.Bound), 0).Hours())}
}

// Stop is what comes of the work of a pod that is stopped now.
func Stop(pod *tide.Pod, now time.Time) Usage {
	size, lost := AmountsOf(pod.Requests), pod.Unsaved(now)
	return Usage{
		Finished: size.Times(max(now.Sub(pod.Bound)-lost, 0).Hours()), Lost: size.Times(lost.Hours()),
		// A pod that saves that often already has nothing to gain.
		Savable: size.Times(max(lost-1, 0).Truncate(SaveInterval).Hours()),
	}
}

// End adds what came of a namespace's work at a time.
func (b *Book) End(namespace string, outcome Usage, at time.Time) {
	d := b.Day(at)
	d.Hours[at.UTC().Hour()].Usage.Add(outcome)
	d.namespace(namespace).Add(outcome)
}
