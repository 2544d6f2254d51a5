package reclaim

import (
	"cmp"
	"slices"
	"time"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// nominationPatience is how long tide-scheduler has to preempt on a node that has been closed for it.
const nominationPatience = 10 * time.Second

// HoldNominations closes the nodes on which a pod of tide-scheduler preempts another scheduler's. A scheduler honours
// only its own nominations, so the other would give the room to the victims' replacements.
func HoldNominations(c *state.Cluster) {
	for _, pod := range c.Pending {
		if pod.Status.NominatedNodeName == "" || !pod.Unschedulable || pod.Side != tide.OnlineSide ||
			pod.Spec.SchedulerName != v1alpha1.SchedulerName {
			continue
		}
		n := c.NodeNamed(pod.Status.NominatedNodeName)
		if n == nil || !n.Managed() {
			continue
		}
		isVictim := func(other *tide.Pod) bool {
			return other.Side != tide.OfflineSide && tide.MayPreemptAcross(pod.Pod, other.Pod)
		}
		until := cmp.Or(n.Next().Nomination.Until, n.Record.Nomination.Until)
		if until.IsZero() && slices.ContainsFunc(n.Pods, isVictim) {
			until = c.Now.Add(nominationPatience)
		}
		for _, victim := range tide.Filter(n.TerminatingPods, isVictim) {
			if tide.Preempted(victim.Pod) {
				until = tide.Later(until, victim.DeletionTimestamp.Add(nominationPatience))
			}
		}
		if !until.IsZero() {
			c.SetNomination(n, tide.Nomination{Until: until, Lapsed: c.Reached(until)})
		}
	}
}
