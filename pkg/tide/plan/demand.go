package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"tidegate.dev/tidegate/pkg/tide"
)

// schedulerPatience is how long a pod that no scheduler has tried holds up lending. Past it, the
// pod most likely names a scheduler that does not run.
const schedulerPatience = time.Minute

// placeDemand finds room for every online pod that needs a node, from the cheapest source up.
func (p *planner) placeDemand() {
	for _, pl := range p.pools {
		pl.unit = averageSize(pl.members)
	}
	refused, untried := p.waitingPods()
	p.waiting = groupByShape(slices.Concat(refused, untried), p.unit())
	demand := groupByShape(append(refused, p.displacedPods()...), p.unit())
	p.targets = p.firstFit(p.onlineHosts())

	// 1. Room that is online now, and drains that can be called off for free.
	demand = p.targets.pack(demand)
	demand = p.reclaim(demand, p.candidates(func(h *host) bool { return h.next.State == tide.Lending }))
	// 2. Room that is on its way.
	demand = p.packOnComingRoom(demand)
	// 3. Room that batch work must give up.
	p.reclaim(demand, p.candidates(func(h *host) bool {
		return h.reclaimable() ||
			h.next.State == tide.Online && slices.ContainsFunc(h.Pods, h.inherited)
	}))

	for _, h := range p.targets.hosts {
		p.clearBackfill(h)
	}
	p.crowded = slices.ContainsFunc(p.targets.pack(groupByShape(untried, p.unit())), func(g *group) bool {
		return slices.ContainsFunc(p.targets.hosts, func(h *host) bool { return h.pool != nil && p.couldUse(g.sample, h) })
	})
}

// unit is the size against which pods of any pool are ranked.
func (p *planner) unit() tide.Resources {
	if len(p.pools) == 0 {
		return tide.Resources{}
	}
	return p.pools[0].unit
}

// waitingPods splits the pending online pods into those that a scheduler has refused and the rest.
// A pod just like a refused one counts as refused, so a surge need not wait for the scheduler to
// try each of its pods.
func (p *planner) waitingPods() (refused, untried []*tide.Pod) {
	pending := pick(p.Pending, func(pod *tide.Pod) bool { return isServing(pod) && len(pod.Spec.SchedulingGates) == 0 })
	shapes := sets.New[tide.Shape]()
	for _, pod := range pending {
		if pod.Unschedulable {
			shapes.Insert(pod.Shape)
		}
	}
	for _, pod := range pending {
		if shapes.Has(pod.Shape) {
			refused = append(refused, pod)
		} else if !p.passed(pod.CreationTimestamp.Add(schedulerPatience)) {
			untried = append(untried, pod)
		}
	}
	return refused, untried
}

// displacedPods are the online pods of members that are failing or being removed. Their
// replacements will need room, and need not wait for a reclaim then.
func (p *planner) displacedPods() []*tide.Pod {
	var displaced []*tide.Pod
	replaced := func(pod *tide.Pod) bool { return isServing(pod) && pod.Workload != "" }
	for _, h := range p.hosts {
		if h.pool != nil && !h.Usable && slices.ContainsFunc(h.Pods, replaced) {
			displaced = append(displaced, pick(h.Pods, replaced)...)
			p.show(h, h.With(h.Node.Node, slices.DeleteFunc(slices.Clone(h.Pods), replaced)))
		}
	}
	return displaced
}

// onlineHosts returns the nodes that offer room now: first those that stay online whatever the
// load, then the fullest, as the scheduler prefers them.
func (p *planner) onlineHosts() []*host {
	hosts := pick(p.hosts, func(h *host) bool {
		return h.Usable && (h.pool == nil || h.next.State == tide.Online && !h.pressured)
	})
	fullness := make([]float64, len(p.hosts))
	for _, h := range hosts {
		fullness[h.index] = h.fullness()
		if h.pool == nil || h.next.Reserve == tide.OnlineSide {
			fullness[h.index] += 2
		}
		if h.pool != nil && (h.Record.State != tide.Online || slices.ContainsFunc(h.Pods, h.backfill)) {
			p.show(h, h.as(tide.Online, h.backfill))
		}
	}
	slices.SortStableFunc(hosts, func(a, b *host) int { return cmp.Compare(fullness[b.index], fullness[a.index]) })
	return hosts
}

// packOnComingRoom counts on pods that are stopping, and on nodes that are being reclaimed.
func (p *planner) packOnComingRoom(demand []*group) []*group {
	if len(demand) == 0 {
		return nil
	}
	var coming []*host
	for _, h := range p.hosts {
		soon := func(pod *tide.Pod) bool { return p.leavingSoon(h, pod) }
		switch {
		case !h.Usable:
		case h.pool == nil:
			if slices.ContainsFunc(h.Pods, soon) {
				defer p.show(h, h.view)
				p.show(h, h.With(h.Node.Node, slices.DeleteFunc(slices.Clone(h.Pods), soon)))
				coming = append(coming, h)
			}
		case p.expected(h):
			p.show(h, p.reclaimed(h))
			coming = append(coming, h)
		case h.next.State == tide.Online && !h.pressured:
			going := func(pod *tide.Pod) bool {
				return soon(pod) || h.stray(pod) && (pod.DeletionTimestamp == nil || p.leaving(pod))
			}
			if slices.ContainsFunc(h.Pods, going) {
				// Drains must not count on this room, so it is shown for this step alone.
				defer p.show(h, h.view)
				p.show(h, h.as(tide.Online, func(pod *tide.Pod) bool { return going(pod) || h.backfill(pod) }))
				coming = append(coming, h)
			}
		}
	}
	if slices.ContainsFunc(demand, func(g *group) bool { return g.sample.Coupled }) {
		coming = append(coming, p.targets.hosts...) // a spread may need both by turns
	}
	return p.firstFit(coming).pack(demand)
}

// leaving is Pod.Leaving, with a new plan for when that stops being true.
func (p *planner) leaving(pod *tide.Pod) bool {
	if pod.DeletionTimestamp == nil {
		return false
	}
	p.wakeAt(pod.DeletionTimestamp.Add(tide.StopMargin))
	return pod.Leaving(p.now)
}

// leavingSoon leaves out pods whose grace period has longer to run than a reclaim, or the default, would.
func (p *planner) leavingSoon(h *host, pod *tide.Pod) bool {
	horizon := corev1.DefaultTerminationGracePeriodSeconds * time.Second
	if h.pool != nil {
		horizon = max(horizon, h.pool.ReclaimGrace)
	}
	return p.leaving(pod) && !pod.DeletionTimestamp.After(p.now.Add(horizon+tide.StopMargin))
}

// reclaimed is the node as it will be once taken back. A pod that is stuck keeps its room.
func (p *planner) reclaimed(h *host) *tide.Node {
	return h.as(tide.Online, func(pod *tide.Pod) bool {
		return p.leaving(pod) || pod.Side == tide.OfflineSide && pod.DeletionTimestamp == nil || isOffline(pod) && p.queued(h)
	})
}

// couldUse reports whether the online pod would fit the member if that were online and empty.
func (p *planner) couldUse(pod *tide.Pod, h *host) bool {
	if !h.Size.Covers(pod.Requests) {
		return false
	}
	defer p.trialOnly(h, h.as(tide.Online, func(o *tide.Pod) bool { return o.Side != tide.NoSide }))()
	return p.trial.Fits(pod.Alone(), h.index) && p.trial.Fits(pod, h.index)
}

// trialOnly shows a view without the pods that the plan has placed, until the result is called.
func (p *planner) trialOnly(h *host, view *tide.Node) (restore func()) {
	p.trial.Swap(h.index, view)
	return func() { p.show(h, h.view) }
}

// wanted reports whether an online pod waits that could use the node.
func (p *planner) wanted(h *host) bool {
	return slices.ContainsFunc(p.waiting, func(g *group) bool { return p.couldUse(g.sample, h) })
}

// clearBackfill evicts backfill for pods that count on its room but are not able to preempt it.
func (p *planner) clearBackfill(h *host) {
	if h.pool == nil {
		return
	}
	free := h.Free
	for _, pod := range h.placed {
		blocked := func(o *tide.Pod) bool {
			return h.backfill(o) && (ptr.Deref(pod.Spec.PreemptionPolicy, "") == corev1.PreemptNever || priority(pod) <= priority(o))
		}
		if !pod.Unschedulable {
			continue
		}
		for _, victim := range pick(h.Pods, blocked) {
			if !free.Covers(pod.Requests) && !h.evicts(victim) {
				free = free.Plus(victim.Requests)
				p.stop(h, victim, p.now, ReasonReclaim, fmt.Sprintf("online pod %s needs its room", pod.Key()))
			}
		}
		free = free.Minus(pod.Requests)
	}
}

func priority(pod *tide.Pod) int32 { return ptr.Deref(pod.Spec.Priority, 0) }
