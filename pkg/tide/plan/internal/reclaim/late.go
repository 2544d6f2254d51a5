package reclaim

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// FindLatePods returns, by pool, the decisions about online pods that still wait when a reclaim should have ended.
// It also returns when the next ones will be late.
func FindLatePods(
	c *state.Cluster, decisions []plan.Decision,
) (late map[*state.Pool][]plan.Decision, deadlines []time.Time) {
	late = map[*state.Pool][]plan.Decision{}
	byShape := map[tide.Shape]*state.Pool{}
	for _, d := range decisions {
		if d.Pod == nil || d.Pod.Side != tide.OnlineSide || !d.Pod.Unschedulable {
			continue
		}
		p, known := byShape[d.Pod.Shape]
		if d.Node != nil {
			p = c.NodeNamed(d.Node.Name).Pool
		} else if !known {
			p = poolMeantFor(c, d.Pod)
			byShape[d.Pod.Shape] = p
		}
		if p == nil || p.DryRun {
			continue
		}
		deadline := tide.PendingSince(d.Pod.Pod).Add(p.ReclaimTime)
		if !c.Reached(deadline) {
			deadlines = append(deadlines, deadline)
			continue
		}
		if d.Reason == plan.ReasonRoomOnline {
			said := tide.Condition(d.Pod.Pod, corev1.PodScheduled).Message
			d.Cause = plan.Because(d.Reason, "%s, but %s says: %.300s", d.Message, d.Pod.Spec.SchedulerName, said)
		}
		late[p] = append(late[p], d)
	}
	return late, deadlines
}

// poolMeantFor returns the first pool with a node that the pod selects and tolerates, or nil.
func poolMeantFor(c *state.Cluster, pod *tide.Pod) *state.Pool {
	for _, p := range c.Pools {
		selects := p.SelectedBy(pod.Pod)
		if slices.ContainsFunc(p.Members, func(n *state.Node) bool { return selects(c.Emptied(n, tide.OnlineSide).Node) }) {
			return p
		}
	}
	return nil
}
