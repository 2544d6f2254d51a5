package lend

import (
	"slices"
	"time"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// A scale-in takes pods from the top of every zone, so a node is surplus well before it is empty. To drain it then would
// move pods that are about to go, and put others on the node that is drained next.

// Patience is in multiples of lendAfter: services count as shrinking for so long after demand last fell, and a surplus node
// waits for them for so long at most.
const shrinkingFor, patientFor = 3, 12

// firstRest covers the rest after one failure, and not those of a node or a service that keeps failing.
const firstRest = 6 * time.Minute

// longestPatience is also how far back the pool's demand is remembered.
func longestPatience(p *state.Pool) time.Duration {
	if p.SteersScaleIn() {
		return patientFor * p.LendAfter
	}
	return p.LendAfter
}

// whyStillShrinking holds back the drain of a node that has pods which a scale-in would remove first.
func (l *lender) whyStillShrinking(n *state.Node) plan.Cause {
	history, patience := l.Surplus[l.pool.Name], longestPatience(l.pool)
	if len(history) < 2 || history.Lasted(l.need.nodes, n.Next().Since, patience, l.Now) ||
		!slices.ContainsFunc(n.OnlinePods, func(pod *tide.Pod) bool { return tide.Steered(pod.Pod) }) {
		return plan.Cause{}
	}
	steady := history[len(history)-1].Since.Add(shrinkingFor * l.pool.LendAfter)
	if l.Reached(steady) {
		return plan.Cause{}
	}
	overdue, _ := history.LendableAt(l.need.nodes, patience)
	return plan.Because(plan.ReasonStillShrinking,
		"the services are still shrinking, and their scale-in may empty it within %s", patience).
		Lasting(tide.Earliest(steady, tide.Later(overdue, n.Next().Since.Add(patience))))
}

// waitsOnlyForTime reports whether a surplus node that is not lent for a cause, or for its pods, can be lent soon.
func (l *lender) waitsOnlyForTime(n *state.Node, cause plan.Cause) bool {
	if !cause.None() && cause.Reason != plan.ReasonLendAfter && cause.Reason != plan.ReasonStillShrinking {
		return false
	}
	obstacle := firstOf(n, l.whyPodsNeverMove, l.whyResting)
	if obstacle.None() {
		return !cause.None()
	}
	return n.Next().FailedDrains <= 1 && !obstacle.Until.IsZero() &&
		obstacle.Until.Before(l.Now.Add(min(longestPatience(l.pool), firstRest)))
}

// PatienceDeadlines are when time alone may end a node's wait, and with it the turn that the node keeps from others.
func PatienceDeadlines(p *state.Pool, history plan.Surplus) (times []time.Time) {
	if len(history) < 2 {
		return nil
	}
	for _, step := range history {
		times = append(times, step.Since.Add(shrinkingFor*p.LendAfter), step.Since.Add(longestPatience(p)))
	}
	for _, n := range p.Members {
		times = append(times, n.Next().Since.Add(longestPatience(p)))
	}
	return times
}
