package plan

import (
	"cmp"
	"fmt"
	"slices"

	"tidegate.dev/tidegate/pkg/tide"
)

// assignPool decides which pool, if any, plans for the node.
func (p *planner) assignPool(h *host, byName map[string]*pool) {
	owner, holder := p.Pools.Owner(h.Node.Node), byName[h.Record.Pool]
	switch {
	case holder != nil && holder.Pool == owner:
		h.pool = holder
		holder.members = append(holder.members, h)
		if h.Record.State == tide.Online {
			holder.lastReturn = later(holder.lastReturn, h.Record.Since)
		}
	case holder != nil && h.Usable && slices.ContainsFunc(h.Pods, isOffline) && h.Record.State.Side() == tide.OfflineSide && !p.overdue(h, holder):
		// Nobody could take the room back once the node is out of the pool, so do that first.
		h.pool, h.next.Reserve = holder, tide.NoSide
		holder.parting = append(holder.parting, h)
		if h.next.State == tide.Offline {
			p.enter(h, tide.Reclaiming, "it is leaving the pool")
		}
	case h.Record.Pool != "" || owner == nil:
		// A node that changes pool is released first, and joins in the next plan.
		h.next = tide.Record{}
	default:
		h.pool = byName[owner.Name]
		h.pool.members = append(h.pool.members, h)
		h.next = tide.Record{Pool: owner.Name, Joined: p.now}
		p.enter(h, owner.StateOf(h.Node.Node), "it joined the pool")
	}
	for _, other := range p.pools {
		if other.Pool != owner && other.Selects(h.Node.Node) {
			other.Overlaps = append(other.Overlaps, h.Name)
		}
	}
}

// assignReserves keeps the reserves that stand, and changes only as many as the spec asks. Offline
// reserves that need a drain are left to lend.
func (p *planner) assignReserves(pl *pool) {
	for _, h := range pl.members {
		if !h.Usable || h.Pin != tide.NoSide && h.Pin != h.next.Reserve {
			h.next.Reserve = tide.NoSide
		}
	}
	online, offline := pl.Reserves(len(pl.members))
	p.trimReserve(pl, tide.OnlineSide, online)
	p.trimReserve(pl, tide.OfflineSide, offline)

	spare := pick(pl.members, func(h *host) bool { return p.movable(h) && h.next.Reserve == tide.NoSide })
	if len(pl.reserve(tide.OnlineSide)) < online {
		// Prefer nodes that need no handover, and then those that would be dearest to drain.
		slices.SortStableFunc(spare, func(a, b *host) int {
			return cmp.Or(trueFirst(a.next.State == tide.Online, b.next.State == tide.Online),
				trueFirst(a.next.State != tide.Offline, b.next.State != tide.Offline),
				trueFirst(!slices.ContainsFunc(a.Pods, isOffline), !slices.ContainsFunc(b.Pods, isOffline)),
				cmp.Compare(b.fullness(), a.fullness()))
		})
		join := func(h *host) bool {
			if h.next.State == tide.Offline || h.next.State == tide.Lending {
				p.takeBack(h, "it joins the online reserve")
			}
			return true
		}
		// The online reserve outranks a pin and the offline reserve, but only if no other node is left.
		pl.fillReserve(tide.OnlineSide, online, pick(spare, func(h *host) bool { return h.Pin != tide.OfflineSide }), join)
		pl.fillReserve(tide.OnlineSide, online, pick(spare, func(h *host) bool { return h.Pin == tide.OfflineSide }), join)
		pl.fillReserve(tide.OnlineSide, online, pick(pl.reserve(tide.OfflineSide), p.movable), join)
	}
	lent := pick(spare, func(h *host) bool {
		return h.next.Reserve == tide.NoSide && h.next.State == tide.Offline && h.Pin != tide.OnlineSide && !slices.ContainsFunc(h.Pods, isServing)
	})
	pl.fillReserve(tide.OfflineSide, offline, lent, func(*host) bool { return true })
}

func (pl *pool) reserve(side tide.Side) []*host {
	return pick(pl.members, func(h *host) bool { return h.next.Reserve == side })
}

func countZones(hosts []*host) map[string]int {
	zones := map[string]int{}
	for _, h := range hosts {
		zones[h.Zone]++
	}
	return zones
}

// trimReserve frees nodes of the most crowded zones until want are left.
func (p *planner) trimReserve(pl *pool, side tide.Side, want int) {
	held := pl.reserve(side)
	zones := countZones(held)
	for len(held) > want {
		h := slices.MaxFunc(held, func(a, b *host) int {
			return cmp.Or(cmp.Compare(zones[a.Zone], zones[b.Zone]), cmp.Compare(b.fullness(), a.fullness()))
		})
		h.next.Reserve = tide.NoSide
		zones[h.Zone]--
		held = slices.DeleteFunc(held, func(o *host) bool { return o == h })
	}
}

// fillReserve takes the first candidate of the thinnest zone until there are want. One that
// accept refuses is passed over.
func (pl *pool) fillReserve(side tide.Side, want int, candidates []*host, accept func(*host) bool) {
	held := pl.reserve(side)
	zones := countZones(held)
	candidates = slices.Clone(candidates)
	for have := len(held); have < want && len(candidates) > 0; {
		h := slices.MinFunc(candidates, func(a, b *host) int { return cmp.Compare(zones[a.Zone], zones[b.Zone]) })
		candidates = slices.DeleteFunc(candidates, func(o *host) bool { return o == h })
		if accept(h) {
			h.next.Reserve = side
			zones[h.Zone]++
			have++
		}
	}
}

// fullness is the share of the node that online pods have asked for.
func (h *host) fullness() float64 { return requested(h.Pods, isServing).Share(h.Size) }

func requested(pods []*tide.Pod, counts func(*tide.Pod) bool) tide.Resources {
	var sum tide.Resources
	for _, pod := range pods {
		if counts(pod) {
			sum = sum.Plus(pod.Requests)
		}
	}
	return sum
}

// repair takes back nodes that should not be, or stay, on their way to batch work.
func (p *planner) repair(pl *pool) {
	for _, h := range pl.members {
		if h.Pin == tide.OnlineSide && (h.next.State == tide.Offline || h.next.State == tide.Lending) {
			p.takeBack(h, "it is pinned online")
		}
		switch h.next.State {
		case tide.Offline:
			if i := slices.IndexFunc(h.Pods, isServing); i >= 0 {
				p.takeBack(h, fmt.Sprintf("online pod %s turned up on it", h.Pods[i].Key()))
			}
		case tide.Lending:
			switch {
			case !pl.Lends():
				p.takeBack(h, "the pool has stopped lending")
			case !h.Usable:
				p.takeBack(h, "it is not ready, is cordoned or is being removed")
			case slices.ContainsFunc(h.Pods, isOnline) && p.passed(h.next.Since.Add(pl.DrainTimeout)):
				p.abandonDrain(h, fmt.Sprintf("its drain did not end within %s", pl.DrainTimeout))
			}
		case tide.Online, tide.Reclaiming:
		}
	}
}
