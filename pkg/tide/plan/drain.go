package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"tidegate.dev/tidegate/pkg/tide"
)

// A node whose drain failed rests for firstRetry, and twice as long after each further failure.
const (
	firstRetry = 5 * time.Minute
	lastRetry  = 4 * time.Hour
)

// move is a place for an online pod.
type move struct {
	pod *tide.Pod
	to  *host
}

// abandonDrain rolls a lend back and lets the node rest.
func (p *planner) abandonDrain(h *host, cause string) {
	p.takeBack(h, cause)
	h.next.RetryAfter = p.now.Add(min(firstRetry<<min(h.next.FailedDrains, 10), lastRetry))
	h.next.FailedDrains++
}

// obstacle names the first online pod on the node for which check gives a reason.
func obstacle(h *host, check func(*tide.Pod) string) string {
	for _, pod := range h.Pods {
		if !isServing(pod) {
			continue
		}
		if why := check(pod); why != "" {
			return fmt.Sprintf("pod %s %s", pod.Key(), why)
		}
	}
	return ""
}

func (p *planner) pinnedOn(h *host) string {
	return obstacle(h, func(pod *tide.Pod) string { return p.pinned(pod, h.pool) })
}

// vacate moves every online pod off the node in the trial and shows it as lent. If one has no
// place, it changes nothing and says why. With keepSpan, workloads must still span two nodes, and
// two zones where they did.
func (p *planner) vacate(h *host, keepSpan bool) (moves []move, why string) {
	pods := pick(h.Pods, isServing)
	slices.SortStableFunc(pods, func(a, b *tide.Pod) int {
		return cmp.Compare(b.Requests.Share(h.pool.unit), a.Requests.Share(h.pool.unit))
	})
	view, wasClosed := h.view, h.closed
	h.closed = true
	p.show(h, h.as(tide.Offline, func(pod *tide.Pod) bool { return pod.Side == tide.OnlineSide }))

	zoned := map[*workload]bool{}
	for _, pod := range pods {
		w := p.workloadOf(pod)
		zoned[w] = zoned[w] || len(w.zones) > 1
		w.move(h, nil)
	}
	for _, pod := range pods {
		w := p.workloadOf(pod)
		to := p.targets.find(pod, func(to *host) bool {
			return !keepSpan || (len(w.hosts) != 1 || w.hosts[to] == 0) && (!zoned[w] || len(w.zones) != 1 || w.zones[to.Zone] == 0)
		})
		if to == nil {
			why = fmt.Sprintf("pod %s has no other place", pod.Key())
			if p.targets.find(pod, nil) != nil {
				why = fmt.Sprintf("the service of pod %s would be left on one node or in one zone", pod.Key())
			}
			break
		}
		p.put(pod, to)
		w.move(nil, to)
		moves = append(moves, move{pod, to})
	}
	if why == "" {
		return moves, ""
	}

	for _, m := range moves {
		p.unput(m.to)
		p.workloadOf(m.pod).move(m.to, nil)
	}
	for _, pod := range pods {
		p.workloadOf(pod).move(nil, h)
	}
	h.closed = wasClosed
	p.show(h, view)
	p.targets.forget()
	return nil, why
}

// continueDrains evicts what the budgets allow from Lending nodes, and turns those that are empty.
func (p *planner) continueDrains(pl *pool) {
	lending := pick(pl.members, func(h *host) bool { return h.next.State == tide.Lending })
	moves := map[*host][]move{}
	for _, h := range lending {
		why := obstacle(h, func(pod *tide.Pod) string {
			why := p.pinned(pod, pl)
			if why == onlyReplica && p.workloadOf(pod).draining > 0 {
				return "" // it is alone only until its sibling is replaced
			}
			return why
		})
		if why == "" {
			moves[h], why = p.vacate(h, false)
		}
		if why != "" {
			p.abandonDrain(h, why)
		}
	}
	if p.crowded || !p.roomForReplacements(pl) {
		return
	}
	for _, h := range lending {
		if h.next.State != tide.Lending {
			continue
		}
		for _, m := range moves[h] {
			if p.held(m.pod) == "" && p.pinned(m.pod, pl) == "" {
				h.evictions = append(h.evictions, Eviction{
					Pod: m.pod, Reason: ReasonLend, Place: m.to.Node, Witness: p.spend(m.pod),
					Message: fmt.Sprintf("Evicted from %s, which is being lent to batch work; %s has room for its replacement", h.Name, m.to.Name),
				})
			}
		}
		switch {
		case h.Record.State != tide.Lending || slices.ContainsFunc(h.Pods, isOnline):
		case !p.wanted(h):
			p.enter(h, tide.Offline, h.next.Cause)
			h.next.FailedDrains, h.next.RetryAfter, h.next.Joined = 0, time.Time{}, time.Time{}
		case p.passed(h.next.Since.Add(pl.DrainTimeout)):
			p.abandonDrain(h, "an online pod that could use it still waits")
		}
	}
}

// roomForReplacements reports whether the pods that are stopping on Lending nodes have a place too.
// A StatefulSet replaces a pod only once it is gone. A ReplicaSet does so at once, and its pod is
// then counted twice, so a shortage here is a reason to wait but not to give up.
func (p *planner) roomForReplacements(pl *pool) bool {
	var stopping []*tide.Pod
	for _, h := range pl.members {
		if h.Record.State == tide.Lending && h.next.State == tide.Lending {
			stopping = append(stopping, pick(h.Pods, func(pod *tide.Pod) bool { return isOnline(pod) && p.leaving(pod) })...)
		}
	}
	places := p.targets.placeEach(stopping)
	p.targets.unplace(places)
	return len(places) == len(stopping)
}

// Obstacle names a pod or a budget that keeps a member of the snapshot from being drained now, or
// returns "". It does not ask whether the pods have a place to go, and so needs no filters.
func (s *Snapshot) Obstacle(node string, now time.Time) string {
	p := newPlanner(*s, nil, now)
	h := p.hosts[s.indexOf(node)]
	if h.pool == nil {
		return ""
	}
	return cmp.Or(p.pinnedOn(h), obstacle(h, p.held))
}
