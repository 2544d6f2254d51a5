package lend

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/move"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/reclaim"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// lender is one pool's search for nodes that the services can do without.
type lender struct {
	*state.Cluster
	pool   *state.Pool
	demand state.Demand

	// These are cluster state, and a revert takes them back.
	batch batchDemand
	// slots is how many more drains may start.
	slots int
	// starts are the lends to begin.
	starts []plan.Decision

	// These are what the search has found out. They outlast the forks in which it did so.
	effort int
	// surplus are the nodes that could be lent. need and zones are the pool's without them.
	surplus []*tide.Node
	need    Need
	zones   *reclaim.ZoneBalance
	// notLent says why the other candidates stay online.
	notLent map[*state.Node][]plan.Cause
}

func newLender(c *state.Cluster, p *state.Pool, nd Need, d state.Demand) *lender {
	d.Room = nd.RoomForDrains(d.Room)
	return &lender{
		Cluster: c,
		pool:    p,
		demand:  d,
		need:    nd,
		zones:   reclaim.BalanceZones(c, p),
		notLent: map[*state.Node][]plan.Cause{},
	}
}

// Start finds the surplus nodes, and starts to lend those whose time has come. It gives every other Online
// member a decision that says why it stays.
func Start(c *state.Cluster, p *state.Pool, nd Need, d state.Demand) (*plan.PoolSummary, []plan.Decision) {
	l := newLender(c, p, nd, d)
	l.slots = max(1, tide.Scale(&p.MaxDraining, len(reserve(p, tide.NoSide)), false))
	for _, n := range p.Members {
		if n.State() == tide.Lending {
			l.surplus = append(l.surplus, n.Node)
			l.effort += move.EffortToVacate(c, n) // move.ContinueDrains has spent it
			if n.Runs(tide.OnlineSide) {
				l.slots--
			}
		}
	}

	candidates := l.candidates()
	lasting := math.MaxInt
	if !slices.ContainsFunc(p.Members, (*state.Node).BlocksLending) {
		lasting = l.wantedWithoutBriefPods()
		l.search(candidates)
	}

	l.steerAwayFromSurplus()
	l.deferFruitless(candidates)

	summary := &plan.PoolSummary{Wanted: l.need.nodes, Lendable: l.surplus}
	summary.Surplus = c.Surplus[p.Name].Observe(min(lasting, summary.Wanted), longestPatience(p), c.Now)
	return summary, append(l.decisions(candidates, summary), l.batch.blockedGangs...)
}

// RoomForDrains packs the pods of the pool's drains as a scheduler would, both when they start and as they go on. First
// fit alone would fill nodes to the brim, and send a later pod that has few to choose from to a surplus node. Which nodes
// are surplus would then change from plan to plan.
func (nd *Need) RoomForDrains(room *state.FirstFit) *state.FirstFit {
	staying := len(room.Nodes) - (nd.nodes - nd.Count())
	free := max(0, 1-nd.Load/float64(max(nd.Count(), 1)))
	return room.PreferringRoomy(min(max(staying, 0), len(room.Nodes)), tide.Resources{
		MilliCPU: int64(free * float64(nd.pool.Unit.MilliCPU)),
		Memory:   int64(free * float64(nd.pool.Unit.Memory)),
	})
}

// search leaves in the cluster only the drains that start. Those that it merely counts are reverted,
// so that they take no room from another pool's.
func (l *lender) search(candidates []*state.Node) {
	unpinned := tide.Filter(candidates, func(n *state.Node) bool { return n.Pin == tide.NoSide })
	l.Fork()
	for _, n := range candidates {
		if n.Pin == tide.OfflineSide {
			l.tryStart(n, plan.Because(plan.ReasonPinnedOffline, "it is pinned offline"))
		}
	}
	_, offlineReserve := l.pool.Reserves(len(l.pool.Members))
	fillReserve(l.Cluster, l.pool, tide.OfflineSide, offlineReserve, unpinned, func(n *state.Node) bool {
		return l.tryStart(n, plan.Because(plan.ReasonOfflineReserve, "it joins the offline reserve"))
	})
	l.startSurplus(unpinned)

	var wait plan.Cause
	if len(l.starts) > 0 {
		wait = move.WhyNoRoomForReplacements(l.Cluster, l.demand.Room)
	}
	l.Fork()
	l.countSurplus(unpinned)
	l.Revert()

	l.CommitIf(wait.None())
	if wait.None() {
		return
	}
	// No drain starts after all, so none has used up maxDraining or the waiting batch work.
	for _, surplus := range l.surplus {
		n := l.NodeNamed(surplus.Name)
		l.notLent[n] = append(tide.Filter(l.notLent[n], passesOver), wait)
	}
}

// startSurplus starts the lends that can start. They go first, so that a node which must wait never takes the room that they
// need. One that waits only for time keeps its turn, or a fuller node below it would be drained in its place.
func (l *lender) startSurplus(candidates []*state.Node) {
	var early []*state.Node
	var held int
	for _, n := range candidates {
		if n.Vacated {
			continue
		}
		for ; held < len(early) && len(n.OnlinePods) > 0; held++ {
			l.need.remove(early[held])
			l.zones.Remove(early[held])
		}
		cause := firstOf(n, l.whyNeeded, l.whyTooEarly)
		if !cause.None() {
			l.note(n, cause)
		} else if l.tryStart(n, plan.Because(plan.ReasonSurplus, "the services do not need it")) {
			continue
		}
		if l.waitsOnlyForTime(n, cause) {
			early = append(early, n)
		}
	}
	for _, n := range early[:held] {
		l.need.add(n)
		l.zones.Add(n)
	}
}

// steerAwayFromSurplus keeps replacements off the nodes that are next to be drained, so that each pod moves once.
func (l *lender) steerAwayFromSurplus() {
	draining := slices.ContainsFunc(l.pool.Members, func(n *state.Node) bool {
		return n.State() == tide.Lending && (n.Runs(tide.OnlineSide) || len(n.Next().Moves) > 0)
	})
	for _, surplus := range l.surplus {
		n := l.NodeNamed(surplus.Name)
		if draining && n.State() == tide.Online {
			l.Avoid(n)
		}
	}
}

// countSurplus vacates the candidates that do not start now, for as long as the rest are enough.
func (l *lender) countSurplus(candidates []*state.Node) {
	for _, n := range candidates {
		if n.Vacated {
			continue
		}
		// What only paces a lend is worth saying only of a node that could be lent.
		pacing := tide.Filter(l.notLent[n], func(cause plan.Cause) bool { return !passesOver(cause) })
		l.notLent[n] = tide.Filter(l.notLent[n], passesOver)
		if l.foundNoPlace(n) {
			continue
		}
		cause := firstOf(n, l.whyNeeded, l.whyResting, l.whyPodsNeverMove)
		if cause.None() {
			cause = l.takeFromServices(n)
		}
		if cause.None() {
			l.notLent[n] = append(l.notLent[n], pacing...)
		} else {
			l.note(n, cause)
		}
	}
}

// foundNoPlace reports whether the search has tried to vacate the node, and failed.
func (l *lender) foundNoPlace(n *state.Node) bool {
	return slices.ContainsFunc(l.notLent[n], func(cause plan.Cause) bool {
		return cause.Reason == plan.ReasonNoPlace || cause.Reason == plan.ReasonLosesSpread
	})
}

// deferFruitless sends the nodes that have used up the effort in vain to the end of later searches. Each would
// otherwise stop at the same node. They stay there until they turn out to be surplus.
func (l *lender) deferFruitless(candidates []*state.Node) {
	surplus := sets.New(l.surplus...)
	for _, n := range candidates {
		if l.Deferred.Has(n.Name) && !surplus.Has(n.Node) || l.effort >= move.MaxEffort && l.foundNoPlace(n) {
			l.NextDeferred.Insert(n.Name)
		}
	}
}

// candidates returns the members that might be lent: the empty ones, and then from the top of the order. Those with
// StatefulSets go last, and after them the deferred ones.
func (l *lender) candidates() []*state.Node {
	nodes := tide.Filter(l.pool.Members,
		func(n *state.Node) bool { return n.State() == tide.Online && l.whyNoCandidate(n).None() })
	type cost struct {
		deferred, stateful bool
		pods               int
	}
	costs := make([]cost, len(l.Nodes))
	for _, n := range nodes {
		pods := len(n.OnlinePods) + len(tide.Filter(n.TerminatingPods, state.IsOnline))
		stateful := slices.ContainsFunc(n.OnlinePods, func(pod *tide.Pod) bool { return pod.Stateful })
		costs[n.Index] = cost{l.Deferred.Has(n.Name) && pods > 0, stateful, pods}
	}
	slices.SortFunc(nodes, func(a, b *state.Node) int {
		x, y := costs[a.Index], costs[b.Index]
		return cmp.Or(
			tide.TrueFirst(!x.deferred, !y.deferred),
			tide.TrueFirst(x.pods == 0, y.pods == 0),
			tide.TrueFirst(!x.stateful, !y.stateful),
			l.LowerFirst(b, a))
	})
	empty := len(tide.Filter(nodes, func(n *state.Node) bool { return costs[n.Index].pods == 0 }))
	l.zones.TakeTurns(nodes[:empty], l.need.Kept())
	return nodes
}

// tryStart begins a node's lend if nothing is in its way. It needs no surplus, but a place for every pod.
func (l *lender) tryStart(n *state.Node, cause plan.Cause) bool {
	if !l.pool.Lends() {
		return false
	}
	obstacle := firstOf(n, whyPromised, l.whyResting, l.whyPodsNeverMove, l.whyNoSlot, l.whyWanted, l.whyPodsWait)
	if obstacle.None() {
		obstacle = l.takeFromServices(n)
	}
	if !obstacle.None() {
		l.note(n, obstacle)
		return false
	}
	state.Set(l.Cluster, &l.starts, append(l.starts, l.Enter(n, tide.Lending, cause)))
	l.SetOneZoneServices(n, move.OneZoneServices(l.Cluster, n))
	if n.Runs(tide.OnlineSide) {
		state.Set(l.Cluster, &l.slots, l.slots-1)
	}
	l.batch.offer(l.Cluster, n)
	return true
}

// takeFromServices vacates the node and counts it as surplus, or says why its pods cannot go elsewhere.
func (l *lender) takeFromServices(n *state.Node) plan.Cause {
	l.effort += move.EffortToVacate(l.Cluster, n)
	_, cause := move.Vacate(l.Cluster, n, l.demand.Room)
	if cause.None() {
		l.need.remove(n)
		l.zones.Remove(n)
		l.surplus = append(l.surplus, n.Node)
	}
	return cause
}

// note keeps a cause for not lending the node: one of each reason, and one at most that passes it over.
func (l *lender) note(n *state.Node, cause plan.Cause) {
	repeats := func(old plan.Cause) bool { return old.Reason == cause.Reason || passesOver(old) && passesOver(cause) }
	if !slices.ContainsFunc(l.notLent[n], repeats) {
		l.notLent[n] = append(l.notLent[n], cause)
	}
}

// decisions returns the starts, and then for each other Online member why it stays so.
func (l *lender) decisions(candidates []*state.Node, summary *plan.PoolSummary) []plan.Decision {
	decisions := slices.Clone(l.starts)
	notLending := whyNotLending(l.pool)
	needed := plan.Because(plan.ReasonNeeded, "demand, headroom and reserves call for %d online nodes", summary.Wanted)
	if scarcest := l.need.targets[0].resource; scarcest != corev1.ResourceCPU {
		needed.Message += ", going by " + string(scarcest)
	}
	growing := plan.Because(plan.ReasonPoolGrowing, "the pool is taking nodes back")
	for _, n := range candidates {
		if n.State() != tide.Online {
			continue
		}
		if !notLending.None() || len(l.notLent[n]) == 0 {
			decisions = append(decisions, plan.Decision{Node: n.Node, Cause: cmp.Or(notLending, growing)})
		}
		for _, cause := range l.notLent[n] {
			if cause.Reason == plan.ReasonNeeded {
				cause = needed // the count is known only now
			}
			decisions = append(decisions, plan.Decision{Node: n.Node, Cause: cause, PassedOver: passesOver(cause)})
		}
	}
	for _, n := range l.pool.Members {
		if n.State() != tide.Online {
			continue
		}
		if cause := l.whyNoCandidate(n); !cause.None() {
			decisions = append(decisions, plan.Decision{Node: n.Node, Cause: cause})
		}
	}
	return decisions
}
