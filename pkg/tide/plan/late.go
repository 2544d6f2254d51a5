package plan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tidegate.dev/tidegate/pkg/tide"
)

// findLatePods returns, by pool, the decisions about online pods that still wait when a reclaim should have ended.
// It also returns when the next ones will be late.
func findLatePods(c *cluster, decisions []Decision) (late map[*pool][]Decision, deadlines []time.Time) {
	if len(c.pools) == 0 {
		return nil, nil
	}
	late = map[*pool][]Decision{}
	byShape := map[tide.Shape]*pool{}
	for _, d := range decisions {
		if d.Pod == nil || d.Pod.Side != tide.OnlineSide || !d.Pod.Unschedulable {
			continue
		}
		p, known := byShape[d.Pod.Shape]
		if d.Node != nil {
			p = c.node(d.Node.Name).pool
		} else if !known {
			p = poolMeantFor(c, d.Pod)
			byShape[d.Pod.Shape] = p
		}
		if p == nil || p.DryRun {
			continue
		}
		deadline := tide.PendingSince(d.Pod.Pod).Add(p.ReclaimTime)
		if !c.reached(deadline) {
			deadlines = append(deadlines, deadline)
			continue
		}
		if d.Reason == ReasonRoomOnline {
			said := tide.Condition(d.Pod.Pod, corev1.PodScheduled).Message
			d.Cause = because(d.Reason, "%s, but %s says: %.300s", d.Message, d.Pod.Spec.SchedulerName, said)
		}
		late[p] = append(late[p], d)
	}
	return late, deadlines
}

// poolMeantFor returns the first pool with a node that the pod selects and tolerates, or nil.
func poolMeantFor(c *cluster, pod *tide.Pod) *pool {
	for _, p := range c.pools {
		selects := p.SelectedBy(pod.Pod)
		if slices.ContainsFunc(p.members, func(n *node) bool { return selects(c.emptied(n, tide.OnlineSide).Node) }) {
			return p
		}
	}
	return nil
}
