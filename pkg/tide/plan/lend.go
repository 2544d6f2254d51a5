package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
)

const (
	maxPassedOver = 20
	// maxEffort bounds the pods that filters read to try drains in one plan, since each coupled pod
	// that is moved reads them all. Surplus beyond it is found by later plans.
	maxEffort = 5_000_000
)

// lender is the state of one pool's search for surplus.
type lender struct {
	*planner
	pool *pool
	// slots is how many more drains may start.
	slots int
	// starts are the nodes to lend, with the cause.
	starts map[*host]string
}

// lend finds the nodes that the services can do without, and starts to lend those whose time has come.
func (p *planner) lend(pl *pool) {
	l := &lender{planner: p, pool: pl, starts: map[*host]string{}}
	l.slots = max(1, tide.Scale(&pl.MaxDraining, len(pl.reserve(tide.NoSide)), false))
	for _, h := range pl.members {
		if h.next.State == tide.Lending {
			pl.Lendable = append(pl.Lendable, h.Node)
			if slices.ContainsFunc(h.Pods, isOnline) {
				l.slots--
			}
		}
	}
	memory := p.Surplus[pl.Name]
	if !pl.grew {
		candidates := l.candidates()
		l.lendPinned(candidates)
		candidates = pick(candidates, func(h *host) bool { return h.Pin == tide.NoSide })
		l.fillOfflineReserve(candidates)
		l.findSurplus(candidates, memory.Floor(pl.LendAfter, p.now))
	}
	if len(l.starts) > 0 && p.roomForReplacements(pl) {
		for h, cause := range l.starts {
			p.enter(h, tide.Lending, cause)
		}
	}
	for h := range l.starts {
		if h.next.State != tide.Lending {
			h.next.Reserve = tide.NoSide
		}
	}
	pl.Wanted = pl.need.nodes
	pl.Surplus = memory.Observe(pl.Wanted, pl.LendAfter, p.now)
	for _, step := range pl.Surplus {
		p.wakeAt(step.Since.Add(pl.LendAfter))
	}
}

// candidates returns the online tide nodes, cheapest to drain first. Among equals the last name
// goes first, which leaves the front of the list to the online reserve and to packing.
func (l *lender) candidates() []*host {
	hosts := pick(l.pool.members, func(h *host) bool {
		return l.movable(h) && h.Record.State == tide.Online && h.next.State == tide.Online && h.next.Reserve == tide.NoSide && !h.pressured
	})
	type cost struct {
		pods     int
		fullness float64
	}
	costs := make(map[*host]cost, len(hosts))
	for _, h := range hosts {
		costs[h] = cost{len(pick(h.Pods, isOnline)), h.fullness()}
	}
	slices.SortFunc(hosts, func(a, b *host) int {
		return cmp.Or(trueFirst(costs[a].pods == 0, costs[b].pods == 0), cmp.Compare(costs[a].fullness, costs[b].fullness),
			cmp.Compare(costs[a].pods, costs[b].pods), cmp.Compare(b.Name, a.Name))
	})
	return hosts
}

// lendPinned does without a surplus, but not without a place for every pod.
func (l *lender) lendPinned(candidates []*host) {
	for _, h := range candidates {
		if h.Pin == tide.OfflineSide && len(h.placed) == 0 && l.mayStart(h) && l.release(h) {
			l.start(h, "it is pinned offline")
		}
	}
}

func (l *lender) fillOfflineReserve(candidates []*host) {
	_, want := l.pool.Reserves(len(l.pool.members))
	l.pool.fillReserve(tide.OfflineSide, want, candidates, func(h *host) bool {
		if len(h.placed) > 0 || !l.mayStart(h) || !l.release(h) {
			return false
		}
		l.start(h, "it joins the offline reserve")
		return true
	})
}

// findSurplus releases candidates in the trial for as long as the rest are enough. Those that can
// start go first, so that a node which must wait never takes the room that another drain needs.
func (l *lender) findSurplus(candidates []*host, floor int) {
	n := &l.pool.need
	surplus := func(h *host) bool {
		return !h.closed && len(h.placed) == 0 && n.spares(l.pool.worth(h)) && l.effort < maxEffort
	}
	refused := map[*host]bool{}
	for _, h := range candidates {
		if n.nodes <= floor || !surplus(h) || !l.passed(h.next.Since.Add(l.pool.LendAfter)) || !l.worthLending(h) || !l.mayStart(h) {
			continue
		}
		if refused[h] = !l.release(h); !refused[h] {
			l.start(h, "the services do not need it")
		}
	}
	for _, h := range candidates {
		if !refused[h] && surplus(h) && l.resting(h) == "" {
			l.release(h)
		}
	}
}

// resting says why a node with online pods is not to be drained for a while, or returns "".
func (l *lender) resting(h *host) string {
	if slices.ContainsFunc(h.Pods, isOnline) && !l.passed(h.next.RetryAfter) {
		return fmt.Sprintf("it is not tried again before %s because %s", h.next.RetryAfter.UTC().Format(time.RFC3339), h.next.Cause)
	}
	return ""
}

// mayStart checks what holds a lend for the moment, but does not make the node any less surplus.
func (l *lender) mayStart(h *host) bool {
	if !l.pool.Lends() {
		return false
	}
	if why := cmp.Or(l.resting(h), l.pinnedOn(h)); why != "" {
		l.passOver(h, why)
		return false
	}
	if slices.ContainsFunc(h.Pods, isOnline) && l.slots <= 0 || l.wanted(h) {
		return false
	}
	why := obstacle(h, l.held)
	if why != "" {
		l.passOver(h, why)
	}
	return why == ""
}

// release takes the node from the services in the trial, if its pods can go elsewhere.
func (l *lender) release(h *host) bool {
	why := l.pinnedOn(h)
	if why == "" {
		_, why = l.vacate(h, true)
	}
	if why != "" {
		l.passOver(h, why)
		return false
	}
	l.pool.need.capacity -= l.pool.worth(h)
	l.pool.need.nodes--
	l.pool.Lendable = append(l.pool.Lendable, h.Node)
	return true
}

func (l *lender) start(h *host, cause string) {
	l.starts[h] = cause
	if slices.ContainsFunc(h.Pods, isOnline) {
		l.slots--
	}
	if l.batchDone {
		l.absorb(h, l.batchFor(h))
	}
}

func (l *lender) passOver(h *host, why string) {
	listed := slices.ContainsFunc(l.pool.PassedOver, func(o v1alpha1.PassedOver) bool { return o.Node == h.Name })
	if !listed && len(l.pool.PassedOver) < maxPassedOver {
		l.pool.PassedOver = append(l.pool.PassedOver, v1alpha1.PassedOver{Node: h.Name, Message: why})
	}
}

// worthLending applies drainWhen. An empty node costs nothing to lend.
func (l *lender) worthLending(h *host) bool {
	if l.pool.DrainWhen == v1alpha1.DrainAlways || !slices.ContainsFunc(h.Pods, isServing) {
		return true
	}
	if l.slots <= 0 {
		return false
	}
	l.findBatch()
	batch := l.batchFor(h)
	if len(batch) == 0 {
		return false
	}
	lent := h.as(tide.Offline, func(pod *tide.Pod) bool { return pod.Side == tide.OnlineSide })
	return slices.ContainsFunc(batch, func(g *group) bool { return l.wouldFit(g.sample, h, lent) })
}

func (l *lender) batchFor(h *host) []*group {
	return pick(l.batch, func(g *group) bool { return len(g.pods) > 0 && h.pool.Admits(g.sample.Pod) })
}

// findBatch works out which waiting offline pods have no room on nodes that are lent or about to be.
func (l *lender) findBatch() {
	if l.batchDone {
		return
	}
	l.batchDone = true
	l.batch = groupByShape(pick(l.Pending, func(pod *tide.Pod) bool { return pod.Side == tide.OfflineSide && pod.Unschedulable }), l.unit())
	for _, h := range l.hosts {
		_, starting := l.starts[h]
		if len(l.batch) > 0 && h.pool != nil && h.Usable && !h.pressured && (starting || h.next.State == tide.Offline || h.next.State == tide.Lending) {
			l.absorb(h, l.batchFor(h))
		}
	}
}
