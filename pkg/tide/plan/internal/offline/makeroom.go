package offline

import (
	"cmp"
	"slices"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// This file makes batch work give way to the pods that can run on no other node: a DaemonSet's pod that waits, and a
// pod whose resize in place has been deferred.

// Recall takes back the lent nodes that no service needs, and that still may not stay lent.
func Recall(c *state.Cluster, p *state.Pool) []plan.Decision {
	var decisions []plan.Decision
	for _, n := range p.Members {
		lent := n.State() == tide.Offline || n.State() == tide.Lending
		if !lent || !c.MayHandOver(n) || n.Next().Notice.Given() {
			continue
		}
		cause := WhyAwaitsDaemon(c, n)
		if p.WindingDown {
			cause = plan.Because(plan.ReasonDryRun, "the pool is to begin a dry run")
		}
		// Only the evict-offline taint would keep the batch queue from taking the room again.
		if pod, victims := findWhoMakesRoom(c, n); cause.None() && len(victims) > 0 && !toleratesClosing(n, pod) {
			cause = plan.BecausePod(pod, plan.ReasonDaemonPodMissing,
				"has no room, and does not tolerate %s", p.EvictOffline.Key)
		}
		if !cause.None() {
			d := TakeBackAfterNotice(c, n, cause)
			if d.Enters != "" && d.Reason == plan.ReasonDaemonPodMissing &&
				slices.ContainsFunc(refusedDaemonPods(c, n), isOperators) {
				c.NoteRecall(n)
			}
			decisions = append(decisions, d)
		}
	}
	return decisions
}

func toleratesClosing(n *state.Node, pod *tide.Pod) bool {
	return pod.HasNode() || n.State() != tide.Offline ||
		tide.ToleratesAsNoSchedule(pod.Spec.Tolerations, n.Pool.EvictOffline)
}

// MakeRoom evicts the offline pods that are in the way, and keeps others off the node for as long as the pod waits.
func MakeRoom(c *state.Cluster, p *state.Pool) []plan.Decision {
	var decisions []plan.Decision
	for _, n := range p.Members {
		if !n.Usable || n.State() == tide.Reclaiming {
			continue
		}
		pod, victims := findWhoMakesRoom(c, n)
		if pod == nil || !toleratesClosing(n, pod) {
			continue
		}
		c.SetMakingRoom(n, cmp.Or(n.Record.MakingRoom, c.Now))
		cause := plan.BecausePod(pod, plan.ReasonMakeRoom, "needs its room, and can run on no other node")
		for _, victim := range victims {
			if !n.Evicts(victim) {
				decisions = append(decisions, stopOffline(c, n, victim, tide.Later(n.Next().MakingRoom, victim.Bound), cause)...)
			}
		}
	}
	return decisions
}

// findWhoMakesRoom returns the first such pod of the node that batch work is keeping out, or could keep out if it took
// the room that is free. It also returns the offline pods that must go for it.
func findWhoMakesRoom(c *state.Cluster, n *state.Node) (*tide.Pod, []*tide.Pod) {
	for _, pod := range slices.Concat(refusedDaemonPods(c, n), n.ResizingPods) {
		candidates := tide.Filter(n.Pods, func(other *tide.Pod) bool {
			// Another scheduler would let its replacement preempt the pod, again and again.
			preempts := other.Spec.SchedulerName != v1alpha1.SchedulerName && tide.CouldPreempt(other.Pod, pod.Priority)
			return state.IsOffline(other) && (!preempts || other.DeletionTimestamp != nil)
		})
		enough := func(gone []*tide.Pod) bool {
			view := n.Without(func(other *tide.Pod) bool {
				return other == pod || slices.Contains(gone, other) || !state.IsOffline(other) && other.Leaving(c.Now)
			})
			if pod.HasNode() {
				return view.Free.Covers(pod.Requests)
			}
			c.Fork()
			defer c.Revert()
			c.SetViewAndPods(n, view, nil)
			return c.Fits(pod, n)
		}
		if enough(candidates) && (len(candidates) > 0 || !n.Record.MakingRoom.IsZero()) {
			return pod, fewestVictims(c, n, candidates, enough)
		}
	}
	return nil, nil
}

// fewestVictims spares as many of the candidates as it can, the dearest first, as the scheduler's preemption does.
func fewestVictims(
	c *state.Cluster, n *state.Node, candidates []*tide.Pod, enough func(gone []*tide.Pod) bool,
) []*tide.Pod {
	groups := c.PodGroups()
	atStake := groups.BrokenBy(n)
	loss := func(pod *tide.Pod) state.Loss {
		if g := groups.MemberOf(pod); pod.Essential && slices.Contains(atStake, g) {
			return g.Loss
		}
		return state.LossOfPod(c, pod)
	}
	slices.SortStableFunc(candidates, func(a, b *tide.Pod) int {
		return cmp.Or(tide.TrueFirst(a.DeletionTimestamp == nil, b.DeletionTimestamp == nil), loss(b).Compare(loss(a)))
	})
	var victims []*tide.Pod
	for i, candidate := range candidates {
		if !enough(slices.Concat(victims, candidates[i+1:])) {
			victims = append(victims, candidate)
		}
	}
	return victims
}
