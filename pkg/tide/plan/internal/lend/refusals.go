package lend

import (
	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/move"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/offline"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// This file holds the reasons not to lend an Online node.

// firstOf asks the questions in order, and none after the first that has an answer.
func firstOf(n *state.Node, questions ...func(*state.Node) plan.Cause) plan.Cause {
	for _, why := range questions {
		if cause := why(n); !cause.None() {
			return cause
		}
	}
	return plan.Cause{}
}

// passesOver reports whether a candidate's cause lies in its own pods, and not in the pool's size or pace.
func passesOver(c plan.Cause) bool {
	switch c.Reason {
	case plan.ReasonNeeded, plan.ReasonZoneShare, plan.ReasonRoomPromised, plan.ReasonSearchLimit, plan.ReasonLendAfter,
		plan.ReasonStillShrinking, plan.ReasonNoBatchWaiting, plan.ReasonMaxDraining, plan.ReasonOnlinePodWaiting:
		return false
	default:
		return true
	}
}

func (l *lender) whyPodsNeverMove(n *state.Node) plan.Cause { return move.FirstImmovable(l.Cluster, n) }

func (l *lender) whyPodsWait(n *state.Node) plan.Cause {
	return move.FirstBlocked(l.Cluster, n, l.demand.Room)
}

func (l *lender) whyWanted(n *state.Node) plan.Cause { return l.demand.Wants(l.Cluster, n) }

func whyNotLending(p *state.Pool) plan.Cause {
	switch {
	case p.Problem != nil:
		return plan.Because(plan.ReasonNotLending, "the pool's spec is not valid: %.500v", p.Problem)
	case p.FinalizerError != nil:
		return plan.Because(plan.ReasonNotLending, "the pool has no finalizer: %.500v", p.FinalizerError)
	case p.Deleting():
		return plan.Because(plan.ReasonNotLending, "the pool is being deleted")
	case p.WindingDown:
		return plan.Because(plan.ReasonNotLending, "the pool is about to begin a dry run")
	case p.Paused:
		return plan.Because(plan.ReasonNotLending, "the pool is paused")
	}
	return plan.Cause{}
}

func (l *lender) whyNoCandidate(n *state.Node) plan.Cause {
	switch {
	case n.Reserve() == tide.OnlineSide:
		return plan.Cause{Reason: plan.ReasonOnlineReserve, Message: "it is in the online reserve"}
	case n.Pin == tide.OnlineSide:
		return plan.Because(plan.ReasonPinnedOnline, "it is pinned online, until kubectl tide release %s", n.Name)
	case !n.Usable:
		return state.CauseUnusable
	case !n.Managed():
		return plan.Cause{Reason: plan.ReasonNotLending, Message: "the pool is in a dry run"}
	case l.Unwritable.Has(n.Name):
		return plan.Cause{Reason: plan.ReasonNodeUnwritable, Message: "it has just refused a write"}
	case n.Pressured:
		return plan.Cause{Reason: plan.ReasonUnderPressure, Message: "it is under pressure"}
	case n.Record.State != tide.Online:
		return plan.Cause{Reason: plan.ReasonPoolGrowing, Message: "it has only just come online"}
	}
	return offline.WhyAwaitsDaemon(l.Cluster, n)
}

// whyPromised refuses a node on which the plan has found room for a pod.
func whyPromised(n *state.Node) plan.Cause {
	if len(n.Placed) > 0 || n.ExpectsReplacement {
		return plan.Cause{
			Reason:  plan.ReasonRoomPromised,
			Message: "a pod that waits or moves is expected to take room on it",
		}
	}
	return plan.Cause{}
}

// whyNeeded says why the node is not surplus. Its message waits for the count of nodes wanted.
func (l *lender) whyNeeded(n *state.Node) plan.Cause {
	switch {
	case !l.need.canSpare(n):
		return plan.Cause{Reason: plan.ReasonNeeded}
	case !l.zones.CanSpare(n, l.need.Kept()):
		return plan.Because(plan.ReasonZoneShare, "zone %q needs it for its share of the online nodes", n.Zone)
	case l.effort >= move.MaxEffort && !l.Settling, l.Trial.Cancelled():
		return plan.Cause{
			Reason:  plan.ReasonSearchLimit,
			Message: "the search for surplus has reached its limit for one plan",
		}
	}
	return whyPromised(n)
}

// whyTooEarly applies lendAfter and drainWhen to a surplus node.
func (l *lender) whyTooEarly(n *state.Node) plan.Cause {
	history, lendAfter := l.Surplus[l.pool.Name], l.pool.LendAfter
	if history.Lasted(l.need.nodes, n.Next().Since, lendAfter, l.Now) {
		return firstOf(n, l.whyStillShrinking, l.whyNoBatch)
	}
	lendable, known := history.LendableAt(l.need.nodes, lendAfter)
	if !known {
		lendable = l.Now.Add(lendAfter) // the surplus begins with this plan
	}
	// The message names no time, or the status would change with each plan of a pool that never gets there.
	cause := plan.Because(plan.ReasonLendAfter, "the surplus must last for lendAfter, %s", lendAfter)
	return cause.Lasting(tide.Later(n.Next().Since.Add(lendAfter), lendable))
}

// whyNoBatch applies drainWhen. An empty node costs nothing to lend.
func (l *lender) whyNoBatch(n *state.Node) plan.Cause {
	if l.pool.DrainWhen == v1alpha1.DrainAlways || len(n.OnlinePods) == 0 {
		return plan.Cause{}
	}
	if noSlot := l.whyNoSlot(n); !noSlot.None() {
		return noSlot
	}
	return l.whyUnwanted(n)
}

func (l *lender) whyNoSlot(n *state.Node) plan.Cause {
	if l.slots <= 0 && n.Runs(tide.OnlineSide) {
		return plan.Cause{Reason: plan.ReasonMaxDraining, Message: "as many nodes are being drained as maxDraining allows"}
	}
	return plan.Cause{}
}

// whyResting holds back a node with online pods whose last drain failed.
func (l *lender) whyResting(n *state.Node) plan.Cause {
	if !n.Runs(tide.OnlineSide) || l.Reached(n.Next().RetryAfter) {
		return plan.Cause{}
	}
	cause := plan.Because(plan.ReasonResting,
		"it is not tried again before %s because %s", plan.Timestamp(n.Next().RetryAfter), n.Next().Cause)
	return cause.Lasting(n.Next().RetryAfter)
}
