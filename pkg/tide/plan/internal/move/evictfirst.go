package move

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
	"tidegate.dev/tidegate/pkg/tide/workload"
)

// This file moves the pods whose replacement cannot run beside them: one goes, and the next only once its
// replacement is ready elsewhere. After that proof, a service loses as many at once as its budget allows, or
// with no budget, a quarter.

// whyNotEvict says why a pod may not be evicted ahead of its replacement at this moment.
func whyNotEvict(c *state.Cluster, pod *tide.Pod, n *state.Node) plan.Cause {
	s := c.ServiceOf(pod)
	if len(c.Budgets.Of(pod)) == 0 && isLone(c, pod) {
		return plan.BecausePod(pod, plan.ReasonLoneReplica, "is its service's only replica, and cannot be replaced first")
	}
	if movesAsGroup(c, pod) {
		return cmp.Or(whyGroupWaits(s, pod), state.WhyBudgetRefuses(c, pod))
	}
	return cmp.Or(whyAwaitsProof(s, pod, n), whyOrderForbids(c, s, pod), whyOverLimit(c, s, pod))
}

// whyNotEvictYet waits for what is about to change the pod's service or its place.
func whyNotEvictYet(c *state.Cluster, pod *tide.Pod, to *state.Node) plan.Cause {
	for _, m := range c.ServiceOf(pod).Moves {
		if m.ReplaceFirst && m.Old != nil && (m.Old == pod || m.From.Evicts(m.Old)) {
			return plan.BecausePod(pod, plan.ReasonAwaitsItsTurn, "waits for pod %s, which is being replaced first", m.Pod)
		}
	}
	stopping := func(other *tide.Pod) bool { return c.EvictableBackfill(to)(other) && !other.Stopped() }
	if to != nil && to.Pool != nil && slices.ContainsFunc(to.TerminatingPods, stopping) {
		return plan.BecausePod(pod, plan.ReasonAwaitsItsTurn, "waits for backfill to leave %s", to.Name)
	}
	return plan.Cause{}
}

func whyAwaitsProof(s *state.Service, pod *tide.Pod, n *state.Node) plan.Cause {
	if !pod.Ready || slices.Contains(n.Next().Drain.Proven, s.Name) {
		return plan.Cause{}
	}
	for _, m := range s.Moves {
		if !m.ReplaceFirst && m.Available > 0 && m.UID != pod.UID {
			return plan.BecausePod(pod, plan.ReasonAwaitsItsTurn, "waits for the replacement of pod %s to be ready", m.Pod)
		}
	}
	if len(s.Hosts) < s.Size {
		return plan.BecausePod(pod, plan.ReasonTooFewReady,
			"belongs to %s, which runs %d of its %d pods", s.Name, len(s.Hosts), s.Size)
	}
	return plan.Cause{}
}

// whyOrderForbids keeps an ordered StatefulSet whole: it would not make the pod again while another is not ready.
func whyOrderForbids(c *state.Cluster, s *state.Service, pod *tide.Pod) plan.Cause {
	owner := c.OwnerOf(pod)
	if !owner.Ordered {
		return plan.Cause{}
	}
	sibling := func(other *tide.Pod) bool { return other != pod && other.Workload == pod.Workload }
	available, next := countAvailable(c, tide.Filter(s.Ready, sibling))
	if available >= max(owner.Replicas-1, len(tide.Filter(s.Pods, sibling))) {
		return plan.Cause{}
	}
	reason := plan.ReasonTooFewReady
	if len(s.Moves) > 0 {
		reason = plan.ReasonAwaitsItsTurn
	}
	return plan.BecausePod(pod, reason, "would not be made again while another pod of its StatefulSet is not ready").
		Lasting(next)
}

func whyOverLimit(c *state.Cluster, s *state.Service, pod *tide.Pod) plan.Cause {
	if len(c.Budgets.Of(pod)) > 0 {
		return state.WhyBudgetRefuses(c, pod)
	}
	lastOfComponent := c.OwnerOf(pod).Component && !slices.ContainsFunc(s.Ready, func(other *tide.Pod) bool {
		return other != pod && other.Workload == pod.Workload
	})
	if len(s.Ready) == 0 || pod.Ready && (len(s.Ready) <= floor(s) || lastOfComponent) {
		return plan.BecausePod(pod, plan.ReasonTooFewReady,
			"has no PodDisruptionBudget, and too few of its replicas are ready")
	}
	return plan.Cause{}
}

// whyGroupWaits lets one group be down at a time. The loss of any pod takes its whole group down, so the
// group's other pods may then go with it.
func whyGroupWaits(s *state.Service, pod *tide.Pod) plan.Cause {
	for _, m := range s.Moves {
		if m.Group != pod.Group.String() {
			return plan.BecausePod(pod, plan.ReasonAwaitsItsTurn, "waits for the group of pod %s to be ready again", m.Pod)
		}
	}
	outside := func(other *tide.Pod) bool { return other.Group != pod.Group }
	own := max(len(s.Groups[pod.Group]), s.PodsPerReplica())
	if len(tide.Filter(s.Ready, outside)) < max(len(tide.Filter(s.Pods, outside)), s.Size-own) {
		return plan.BecausePod(pod, plan.ReasonTooFewReady, "is in a group, and another group of its service is not ready")
	}
	return plan.Cause{}
}

// evictBeforeReplacement evicts the pod, and stores the outcome that checkEviction expects.
func evictBeforeReplacement(c *state.Cluster, pod *tide.Pod, from, to *state.Node) plan.Decision {
	s := c.ServiceOf(pod)
	m := newMove(c, pod, from)
	// A StatefulSet makes the replacement only after the pod's grace period.
	grace := time.Duration(tide.GracePeriodSeconds(pod.Pod)) * time.Second
	m.CreatedBy = m.CreatedBy.Add(grace)
	m.Place, m.Scheduled = to.Name, len(s.Hosts)
	if pod.Ready || movesAsGroup(c, pod) {
		m.Available, _ = countAvailable(c, s.Ready)
	}
	for _, other := range s.Moves {
		// Moves that overlap end at the same counts.
		if !other.ReplaceFirst && other.UID != pod.UID {
			m.Scheduled = max(m.Scheduled, other.Scheduled)
			if m.Available > 0 {
				m.Available = max(m.Available, other.Available)
			}
		}
	}
	if pod.Ready {
		m.Available = max(m.Available, 1)
	}
	addMove(c, m)

	lose(c, s, pod)
	state.SpendBudget(c, pod)
	c.NoteEviction(from)
	e := plan.Eviction{Pod: pod, Reason: plan.ReasonLend, Place: to.Node}
	e.Message = fmt.Sprintf("Evicted from %s, which is being lent to batch work; %s has room for its replacement",
		from.Name, to.Name)
	alone := movesAsGroup(c, pod) || c.OwnerOf(pod).Ordered || !slices.Contains(from.Next().Drain.Proven, s.Name)
	switch {
	case alone && (pod.Ready || movesAsGroup(c, pod)):
		requireReady(c, s, &e, len(s.Pods))
	case len(c.Budgets.Of(pod)) == 0:
		requireReady(c, s, &e, floor(s))
	}
	return c.Evict(from, e)
}

// outstanding returns the service's moves whose pod was evicted first and has gone or is going.
func outstanding(s *state.Service) []*state.Move {
	return tide.Filter(s.Moves, func(m *state.Move) bool { return !m.ReplaceFirst && m.Old == nil })
}

// progress says how far an evicted pod's replacement has come. Replacements are not told apart, so the
// oldest move is credited first.
func progress(c *state.Cluster, s *state.Service, m *state.Move) (created, bound, available bool) {
	outstanding := outstanding(s)
	newer := outstanding[slices.Index(outstanding, m)+1:]
	wantBound := min(m.Scheduled, s.Size) - len(newer)
	later := tide.Filter(newer, func(o *state.Move) bool { return o.Available > 0 })
	wantAvailable := min(m.Available, s.Size) - len(later)
	count, _ := countAvailable(c, s.Ready)
	// An older pod that has become ready again would make up the count too.
	proven := replaced(c, s, m) || m.Available == 0 || count >= s.Size-len(newer)
	return len(s.Pods) >= wantBound, len(s.Hosts) >= wantBound, count >= wantAvailable && proven
}

// replaced reports whether a pod that was made since the move began is available.
func replaced(c *state.Cluster, s *state.Service, m *state.Move) bool {
	since := m.Since.Truncate(time.Second)
	count, _ := countAvailable(c,
		tide.Filter(s.Ready, func(pod *tide.Pod) bool { return !pod.CreationTimestamp.Time.Before(since) }))
	return count > 0
}

// checkEviction compares an evicted pod's move with its expected outcome. It returns whether that is met, and
// otherwise a miss or what the move waits for.
func checkEviction(c *state.Cluster, s *state.Service, m *state.Move) (met bool, miss, wait plan.Cause) {
	created, bound, available := progress(c, s, m)
	readyBy := tide.Later(m.CreatedBy, m.Since.Add(m.From.Pool.DrainTimeout))
	_, nextAvailable := countAvailable(c, s.Ready)
	switch {
	case cameBack(c, m):
		return false, becauseReplacement(m, plan.ReasonReplacementMisplaced, "came back to the same node"), plan.Cause{}
	case bound && len(outstanding(s)) == 1 && !keepsSpread(c, s, m):
		return false, becauseReplacement(m, plan.ReasonReplacementMisplaced,
			"left its service on one node or in one zone"), plan.Cause{}
	case bound && available:
		return true, plan.Cause{}, plan.Cause{}
	case !created && c.Reached(m.CreatedBy):
		refused := becauseReplacement(m, plan.ReasonReplacementRefused, "was not made%s", creationFailure(c, s))
		return false, refused, plan.Cause{}
	case c.Reached(readyBy):
		return false, becauseReplacement(m, plan.ReasonReplacementNotReady, "did not become ready in time"), plan.Cause{}
	case !created:
		return false, plan.Cause{}, becauseReplacement(m, plan.ReasonAwaitsReplacement, "has yet to be made%s",
			creationFailure(c, s)).Lasting(m.CreatedBy)
	}
	wait = becauseReplacement(m, plan.ReasonAwaitsReplacement, "is not ready yet")
	return false, plan.Cause{}, wait.Lasting(tide.Earliest(readyBy, nextAvailable))
}

// creationFailure is what a ReplicaSet of the service says of the pod that it cannot make, after a colon, or "".
// It does not end the wait, since a quota counts the evicted pod until that has gone.
func creationFailure(c *state.Cluster, s *state.Service) string {
	for _, pod := range s.Pods {
		if rs := c.OwnerOf(pod).ReplicaSet; rs != nil && workload.ReplicaFailure(rs) != nil {
			return fmt.Sprintf(": %.300s", workload.ReplicaFailure(rs).Message)
		}
	}
	return ""
}

// prove lets the drains under way evict several of the service's pods at once.
func prove(c *state.Cluster, s *state.Service) {
	for _, pod := range s.Pods {
		n := c.NodeNamed(pod.Spec.NodeName)
		if n != nil && n.State() == tide.Lending && !slices.Contains(n.Next().Drain.Proven, s.Name) {
			c.MarkProven(n, s.Name)
		}
	}
}
