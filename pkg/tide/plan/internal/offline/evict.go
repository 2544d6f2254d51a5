package offline

import (
	"fmt"
	"math"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// unsteeredStay is how long an offline pod that nothing steers to lent nodes may run on an online
// one. Its replacement will land there too, and this keeps the loop slow.
const unsteeredStay = 30 * time.Second

// Clear evicts offline pods from where they may not be, and ends reclaims.
func Clear(c *state.Cluster, p *state.Pool) []plan.Decision {
	var decisions []plan.Decision
	for _, n := range slices.Concat(p.Members, p.Leavers) {
		switch n.State() {
		case tide.Reclaiming:
			decisions = append(decisions, continueReclaim(c, n)...)
		case tide.Online:
			decisions = append(decisions, evictStrays(c, n)...)
		case tide.Offline:
			decisions = append(decisions, evictForeigners(c, n)...)
		case tide.Lending:
			// A pod that lands on a Lending node will be in the right place in a moment.
		}
	}
	return decisions
}

func evictStrays(c *state.Cluster, n *state.Node) []plan.Decision {
	var decisions []plan.Decision
	for _, pod := range tide.Filter(slices.Concat(n.OfflinePods, n.TerminatingPods), n.IsStray) {
		roomNeeded := n.Next().Joined.IsZero() && !tide.BoundLate(pod, n.Next())
		mayStayUntil := pod.Bound.Add(unsteeredStay)
		if !roomNeeded && pod.Workload != "" && !n.Pool.KeepsOffOnlineNodes(pod.Pod) && !c.Reached(mayStayUntil) {
			cause := plan.Because(plan.ReasonUnsteered, "nothing steers it to lent nodes, so it is evicted at most every %s",
				unsteeredStay)
			decisions = append(decisions, plan.Decision{Node: n.Node, Pod: pod, Cause: cause.Lasting(mayStayUntil)})
			continue
		}
		cause := plan.Because(plan.ReasonWrongSide, "it is an offline pod on an online node")
		decisions = append(decisions, stopOffline(c, n, pod, tide.Later(pod.Bound, n.Next().Since), cause)...)
	}
	return decisions
}

// evictForeigners clears a lent node of offline pods that only other pools admit. Their scheduler may well put
// their replacements back, so it does so at most every unsteeredStay.
func evictForeigners(c *state.Cluster, n *state.Node) []plan.Decision {
	if len(c.Pools) < 2 || n.Pool.Problem != nil {
		return nil
	}
	pods := tide.Filter(n.Pods,
		func(pod *tide.Pod) bool {
			return state.IsOffline(pod) && !n.Pool.Admits(pod.Pod) && !n.IsInherited(pod)
		})
	swept := func(pod *tide.Pod) bool {
		return pod.DeletionTimestamp != nil || pod.Bound.Before(n.Next().Swept.Truncate(time.Second)) ||
			n.Next().Swept.Equal(c.Now)
	}
	nextSweep := n.Next().Swept.Add(unsteeredStay)
	if c.Reached(nextSweep) && slices.ContainsFunc(pods, func(pod *tide.Pod) bool { return !swept(pod) }) {
		c.NoteSweep(n)
	}
	var decisions []plan.Decision
	for _, pod := range pods {
		cause := plan.Because(plan.ReasonWrongSide, "pool %s does not admit it", n.Pool.Name)
		if swept(pod) {
			since := tide.Later(n.Next().Swept, tide.TerminatingSince(pod.Pod, time.Time{}))
			decisions = append(decisions, stopOffline(c, n, pod, since, cause)...)
			continue
		}
		cause = plan.Because(plan.ReasonUnsteered,
			"%s, and such pods are evicted at most every %s", cause.Message, unsteeredStay)
		decisions = append(decisions, plan.Decision{Node: n.Node, Pod: pod, Cause: cause.Lasting(nextSweep)})
	}
	return decisions
}

func continueReclaim(c *state.Cluster, n *state.Node) []plan.Decision {
	c.ForgetJoining(n)
	var decisions []plan.Decision
	cause := plan.Because(plan.ReasonReclaim, "its node is being reclaimed: %s", n.Next().Cause)
	for _, pod := range tide.Filter(n.Pods, state.IsOffline) {
		decisions = append(decisions, stopOffline(c, n, pod, n.Next().Since, cause)...)
	}
	// The taint must be on the node before it is judged empty, so a reclaim takes two plans.
	blocked := slices.ContainsFunc(n.Pods, func(pod *tide.Pod) bool { return tide.BlocksHandover(pod, n.Next()) })
	if n.Record.State == tide.Reclaiming && !blocked {
		decisions = append(decisions,
			c.Enter(n, tide.Online, plan.Because(plan.ReasonReclaimed, "it was reclaimed: %s", n.Next().Cause)))
	}
	if stuck := state.WhyStuck(c, n, n.Pool); !stuck.None() {
		decisions = append(decisions, plan.Decision{Node: n.Node, Cause: stuck})
	}
	return decisions
}

// forceTime is until when a budget or a policy holds an offline pod. The pod has the rest of reclaimGrace to stop.
func forceTime(p *state.Pool, since time.Time) time.Time { return since.Add(p.ReclaimGrace / 2) }

// stopOffline makes an offline pod go within reclaimGrace of since.
func stopOffline(c *state.Cluster, n *state.Node, pod *tide.Pod, since time.Time, cause plan.Cause) []plan.Decision {
	e := plan.Eviction{
		Pod: pod, Reason: cause.Reason, Message: fmt.Sprintf("Evicted from %s because %s", n.Name, cause.Message),
		Deadline: since.Add(n.Pool.ReclaimGrace), ForceAt: forceTime(n.Pool, since),
	}
	if n.State() == tide.Reclaiming && tide.BoundLate(pod, n.Next()) {
		e.Deadline = tide.Earliest(e.Deadline, c.Now)
	}
	e.Force, e.GraceSeconds = c.Reached(e.ForceAt), graceSeconds(pod, e.Deadline.Sub(c.Now))
	if pod.DeletionTimestamp != nil {
		return shortenGrace(c, n, e)
	}
	if wait := whyAwaitsRequeue(n, e); !wait.None() {
		return []plan.Decision{{Node: n.Node, Pod: pod, Cause: wait}}
	}
	if wait := state.WhyBudgetRefuses(c, pod); !wait.None() && !e.Force {
		return []plan.Decision{{Node: n.Node, Pod: pod, Cause: wait.Lasting(e.ForceAt)}}
	}
	state.SpendBudget(c, pod)
	return []plan.Decision{c.Evict(n, e)}
}

// shortenGrace makes a terminating pod stop by the deadline, if somebody else deleted it with a longer grace period.
func shortenGrace(c *state.Cluster, n *state.Node, e plan.Eviction) []plan.Decision {
	pod, tolerance := e.Pod, 2*time.Second
	late := pod.DeletionTimestamp.After(tide.Later(e.Deadline, c.Now).Add(tolerance))
	long := state.GraceExceeds(pod, n.Pool.ReclaimGrace)
	switch {
	case c.Reached(e.Deadline) && (late || long):
		// A kubelet starts a shortened grace period anew, so this one is cut once more.
		e.GraceSeconds = 1
	case late:
		// The API server counts it from the first deletion.
		e.GraceSeconds = max(1, int64(math.Ceil(e.Deadline.Sub(tide.TerminatingSince(pod.Pod, c.Now)).Seconds())))
	case long:
		cause := plan.BecausePod(pod, plan.ReasonStopping, "has until %s to stop", plan.Timestamp(e.Deadline))
		return []plan.Decision{{Node: n.Node, Pod: pod, Cause: cause.Lasting(e.Deadline)}}
	default:
		return nil
	}
	if ptr.Deref(pod.DeletionGracePeriodSeconds, 0) <= e.GraceSeconds {
		return nil
	}
	e.Force = true // no budget protects a terminating pod
	return []plan.Decision{c.Evict(n, e)}
}

// graceSeconds is never 0, which would remove the object while its processes still run.
func graceSeconds(pod *tide.Pod, left time.Duration) int64 {
	return max(1, min(tide.GracePeriodSeconds(pod.Pod), int64(left.Seconds())))
}

// whyAwaitsRequeue leaves a pod to Kueue for as long as a budget could hold it, so that its Workload stops whole.
func whyAwaitsRequeue(n *state.Node, e plan.Eviction) plan.Cause {
	if e.Reason != plan.ReasonReclaim || e.Pod.Group.System != tide.SystemWorkload || n.Pool.Cohort == "" || e.Force {
		return plan.Cause{}
	}
	return plan.BecausePod(e.Pod, plan.ReasonAwaitsRequeue, "is about to be stopped by Kueue").Lasting(e.ForceAt)
}
