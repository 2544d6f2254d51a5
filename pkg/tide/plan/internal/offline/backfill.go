package offline

import (
	"slices"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// ClearBackfill makes the backfill that is in the way of waiting pods go within reclaimGrace. A pod that can
// preempt it has half of that time to do so itself.
func ClearBackfill(c *state.Cluster, n *state.Node) []plan.Decision {
	waiting := tide.Filter(n.Placed, func(pod *tide.Pod) bool { return pod.Unschedulable })
	if n.Pool == nil || !n.Pool.Backfill || len(waiting) == 0 {
		return nil
	}
	victims := backfillInTheWay(c, n, waiting)
	// The taint keeps the victims' replacements out of the room for as long as the pods wait.
	if len(victims) > 0 || n.Record.Avoid {
		c.Avoid(n)
	}
	first := slices.MinFunc(waiting, tide.LongestPending)
	cause := plan.Because(plan.ReasonReclaim, "online pod %s needs its room", first.Key())
	var decisions []plan.Decision
	for _, victim := range victims {
		since := tide.Later(tide.PendingSince(first.Pod), victim.Bound)
		preemptible := !slices.ContainsFunc(waiting, func(pod *tide.Pod) bool {
			// tide-scheduler holds back the preemption of a native PodGroup while a reclaim could serve it.
			return !tide.CouldPreempt(pod.Pod, victim.Priority) || pod.Spec.SchedulingGroup != nil
		})
		until := forceTime(n.Pool, since)
		if preemptible && victim.DeletionTimestamp == nil && !c.Reached(until) {
			wait := plan.Because(plan.ReasonAwaitsPreemption, "online pod %s is about to preempt it", first.Key())
			decisions = append(decisions, plan.Decision{Node: n.Node, Pod: victim, Cause: wait.Lasting(until)})
			continue
		}
		decisions = append(decisions, stopOffline(c, n, victim, since, cause)...)
	}
	return decisions
}

func backfillInTheWay(c *state.Cluster, n *state.Node, waiting []*tide.Pod) []*tide.Pod {
	candidates := tide.Filter(n.Pods, func(pod *tide.Pod) bool { return n.IsBackfill(pod) && !pod.Stopped() })
	return fewestVictims(c, n, candidates, func(gone []*tide.Pod) bool {
		c.Fork()
		defer c.Revert()
		c.SetViewAndPods(n, c.Preview(n, tide.Online, func(pod *tide.Pod) bool {
			return slices.Contains(gone, pod) || !n.IsBackfill(pod) && c.GoneSoon(n, pod)
		}), nil)
		return state.NewFirstFit([]*state.Node{n}).PlaceInOrder(c, waiting) == nil
	})
}
