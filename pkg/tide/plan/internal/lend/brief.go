package lend

import (
	"slices"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/move"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// wantedWithoutBriefPods counts the online nodes that the pool would want if its brief pods ran wherever there is room. A
// cron job's pods pin a few nodes at every run, and no surplus would ever last for lendAfter if that counted.
func (l *lender) wantedWithoutBriefPods() int {
	isBrief := func(pod *tide.Pod) bool { return state.IsOnline(pod) && l.pool.IsBrief(pod, l.pool.Unit, l.Now) }
	var all, counted []*tide.Pod
	for _, n := range l.pool.Members {
		if n.Usable && n.State() == tide.Online {
			brief := append(tide.Filter(n.OnlinePods, isBrief), tide.Filter(n.Placed, isBrief)...)
			all, counted = append(all, brief...), append(counted, n.WithoutHelpers(brief)...)
		}
	}
	if len(all) == 0 {
		return l.need.nodes
	}
	l.Fork()
	defer l.Revert()
	probe := newLender(l.Cluster, l.pool, l.need, l.demand)
	probe.need = l.need.without(l.Cluster, counted)
	for _, n := range probe.candidates() {
		if !probe.need.canSpare(n) || !probe.zones.CanSpare(n, probe.need.Kept()) || probe.effort >= move.MaxEffort {
			continue
		}
		probe.effort += move.EffortToVacate(l.Cluster, n)
		if probe.vacateAsIfBriefPodsMoved(n, isBrief) {
			probe.need.remove(n)
			probe.zones.Remove(n)
		}
	}
	return probe.need.nodes
}

// vacateAsIfBriefPodsMoved gives each pod of the node a place elsewhere, or changes nothing.
func (l *lender) vacateAsIfBriefPodsMoved(n *state.Node, isBrief func(*tide.Pod) bool) (vacated bool) {
	stays := func(pod *tide.Pod) bool { return !isBrief(pod) && !move.WhyImmovable(l.Cluster, pod, l.pool).None() }
	if slices.ContainsFunc(n.OnlinePods, stays) {
		return false
	}
	l.Fork()
	defer func() { l.CommitIf(vacated) }()
	state.Set(l.Cluster, &n.Vacated, true)
	pods := slices.Clone(n.Placed)
	for _, pod := range n.OnlinePods {
		next := *pod.Pod
		next.Spec.NodeName = ""
		pods = append(pods, l.Snapshot.Pools.NewPod(&next))
	}
	return l.demand.Room.PlaceInOrder(l.Cluster, pods) == nil
}
