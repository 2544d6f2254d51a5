package move

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
	"tidegate.dev/tidegate/pkg/tide/workload"
)

// evictionPatience is how long an old pod that could go may be refused its eviction before its move is undone.
const evictionPatience = 15 * time.Second

// fate is what becomes of a pod that is being replaced first.
type fate int

const (
	// waits leaves both pods running.
	waits fate = iota
	// finished evicts the old pod.
	finished
	// undone hands it back to its ReplicaSet, which deletes the replacement, or whichever pod it has too many.
	undone
	// deleted is for an old pod that can be neither evicted nor handed back. The release that deleted its ReplicaSet
	// would have deleted it too.
	deleted
)

// moveFacts is all that decides the fate of a move.
type moveFacts struct {
	// orphaned is true if the pod's ReplicaSet has gone.
	orphaned bool
	// objection says why the move could not begin now: a release, a scale to zero, or an opt-out.
	objection plan.Cause
	// miss says how the replacement has missed its expected outcome.
	miss    plan.Cause
	overdue bool

	// lost is true if the old pod does not serve, and its replacement is all that its service has in its place.
	lost bool
	// available is true if the Deployment is as available without the old pod as it was with it.
	available bool
	// refusal says what keeps the old pod from being evicted. refusedForLong is true once that has outlasted
	// evictionPatience.
	refusal        plan.Cause
	refusedForLong bool
	// wanted is true while the old pod should leave its node: that is being drained, or is not usable.
	wanted bool
}

// fate is the one decision on a move. The first row that holds decides. No row waits once the move is overdue.
func (f *moveFacts) fate() fate {
	mayGo := f.refusal.None()
	switch {
	case f.orphaned && (f.overdue || f.refusedForLong):
		return deleted
	case f.orphaned && (f.available || f.lost) && mayGo && f.objection.None():
		return finished
	case f.orphaned:
		return waits

	case !f.objection.None() || f.overdue || f.refusedForLong:
		return undone
	case f.lost && mayGo:
		return finished
	case f.lost:
		return waits
	case !f.miss.None():
		return undone
	case f.available && mayGo:
		return finished
	case f.available || f.wanted:
		return waits
	default:
		return undone
	}
}

// ongoingMove is a moving pod with the facts of its move.
type ongoingMove struct {
	moveFacts
	pod        *tide.Pod
	from       *state.Node
	deployment *state.Deployment
	// source is the ReplicaSet that it was taken from, or nil.
	source *appsv1.ReplicaSet
	// changes is when time alone next changes the facts.
	changes time.Time
}

// drainDeadline is when the move's drain times out, but not before its replacement had to be made.
func drainDeadline(m *state.Move) time.Time {
	return tide.Later(m.CreatedBy, m.From.Pool.Deadline(m.From.Next()))
}

// moveDeadline leaves a replacement that is available when the drain times out the time for its pod's eviction.
func moveDeadline(m *state.Move) time.Time {
	return drainDeadline(m).Add(evictionPatience + time.Second).Truncate(time.Second)
}

// observeMove takes a pod for which IsMoving holds.
func observeMove(c *state.Cluster, pod *tide.Pod) *ongoingMove {
	d, n := c.DeploymentOf(pod), c.NodeNamed(pod.Spec.NodeName)
	o := &ongoingMove{pod: pod, from: n, deployment: d}
	o.source = c.Services().ReplicaSetOf(d.Deployment, tide.MovingFrom(pod.Pod))
	o.orphaned, o.objection = o.source == nil, whyNotMoveNow(c, o)

	stored, deadline := d.Service.MoveOf(pod), tide.MoveDeadline(pod.Pod)
	if stored != nil && stored.From.Pool != nil && deadline.IsZero() {
		deadline = stored.CreatedBy.Add(stored.From.Pool.DrainTimeout)
	}
	o.overdue = c.Reached(deadline)
	if stored != nil && stored.Undo {
		o.miss = plan.Because(plan.Reason(d.Service.Rest.Reason), "%s", d.Service.Rest.Cause)
		o.miss.Reason = cmp.Or(o.miss.Reason, plan.ReasonMoveUndone)
	}

	created, _ := d.Progress(pod)
	_, bound := d.Replacements()
	placed, unusable := bound > evicted(c, d), unusableReplacements(c, d)
	// A replacement whose node is only cordoned is still better than a pod whose node is down.
	down := slices.ContainsFunc(unusable, func(other *tide.Pod) bool { return c.NodeNamed(other.Spec.NodeName).Down })
	o.lost = n.Down && created && !down || !pod.Ready && placed && len(unusable) == 0
	others := tide.Filter(serving(c, d.Own, d.Moving),
		func(other *tide.Pod) bool { return other != pod && !slices.Contains(unusable, other) })
	available, nextAvailable := countAvailable(c, others)
	o.available = placed && available >= wantAvailable(d) && d.Status.ObservedGeneration >= d.Generation

	var patienceEnds time.Time
	o.refusal = state.WhyBudgetRefuses(c, pod)
	if _, refused := c.Refusals[pod.UID]; o.available && (refused || !o.refusal.None()) {
		// The wait also covers a budget whose status lags, or that another move has just spent.
		patienceEnds = availableSince(c, d, stored).Add(evictionPatience)
		o.refusedForLong = c.Reached(patienceEnds) && evicted(c, d) == 0
	}

	lends := n.Managed() && n.Pool.Lends()
	o.wanted = lends && (n.State() == tide.Lending || !n.Usable)
	o.changes = tide.Earliest(deadline, nextAvailable, patienceEnds)
	return o
}

// whyNotMoveNow checks again what was checked of the pod and its owner before the move began.
func whyNotMoveNow(c *state.Cluster, o *ongoingMove) plan.Cause {
	if p := o.from.Pool; p != nil && needsHostPath(o.pod, p) {
		return becauseHostPath(o.pod)
	}
	if cause := whyOptedOut(c, o.pod); !cause.None() || o.source == nil {
		return cause
	}
	owner := *c.OwnerOf(o.pod)
	owner.ReplicaSet = o.source
	switch {
	case c.Services().HasOtherRevision(o.source) || ptr.Deref(o.source.Spec.Replicas, 1) == 0:
		return plan.BecausePod(o.pod, plan.ReasonReleasing,
			"belongs to %s, which is replacing or removing its pods", owner.Service)
	case !c.Services().MayRunTwice(o.pod.Pod, &owner):
		return plan.BecausePod(o.pod, plan.ReasonReleasing,
			"belongs to %s, which may no longer run an extra pod", owner.Service)
	}
	return plan.Cause{}
}

// newReplacements returns the newest pods, as many as have been made for the moving ones.
func newReplacements(d *state.Deployment) []*tide.Pod {
	created, _ := d.Replacements()
	first := cmp.Or(d.Service.MoveOf(d.Moving[0]), &state.Move{}).Since.Truncate(time.Second)
	return tide.Filter(d.Own[:min(created, len(d.Own))],
		func(pod *tide.Pod) bool { return !pod.CreationTimestamp.Time.Before(first) })
}

func unusableReplacements(c *state.Cluster, d *state.Deployment) []*tide.Pod {
	return tide.Filter(newReplacements(d),
		func(pod *tide.Pod) bool { return pod.HasNode() && !c.NodeNamed(pod.Spec.NodeName).Usable })
}

// availableSince is when the last of its own pods became available, or the move began. It takes nil for no record.
func availableSince(c *state.Cluster, d *state.Deployment, m *state.Move) time.Time {
	since := cmp.Or(m, &state.Move{}).Since
	for _, own := range serving(c, d.Own) {
		since = tide.Later(since,
			tide.Later(availableAt(c, own), tide.Condition(own.Pod, corev1.PodReady).LastTransitionTime.Time))
	}
	return since
}

// checkReplacement compares a stored move with its expected outcome. It returns a miss, or else when to look again.
// What its owner or its own node does to a move is no miss.
func checkReplacement(c *state.Cluster, m *state.Move) (miss plan.Cause, until time.Time) {
	o := observeMove(c, m.Old)
	d := o.deployment
	created, bound := d.Progress(m.Old)
	switch {
	case o.orphaned || !o.objection.None() || o.lost:
	case !created && workload.ReplicaFailure(o.source) != nil:
		miss = becauseReplacement(m, plan.ReasonReplacementRefused,
			"was refused: %.300s", workload.ReplicaFailure(o.source).Message)
	case !created && c.Reached(m.CreatedBy):
		miss = becauseReplacement(m, plan.ReasonReplacementRefused, "was not made")
	case !bound && c.Reached(m.CreatedBy):
		miss = becauseReplacement(m, plan.ReasonReplacementNotReady, "was given no node")
	case !bound:
		until = m.CreatedBy
	case len(unusableReplacements(c, d)) > 0:
		miss = becauseReplacement(m, plan.ReasonReplacementMisplaced, "is on a node that is no longer usable")
	case cameBack(c, m):
		miss = becauseReplacement(m, plan.ReasonReplacementMisplaced, "came back to the same node")
	case len(d.PendingReplacements()) == 0 && !keepsSpread(c, d.Service, m):
		miss = becauseReplacement(m, plan.ReasonReplacementMisplaced, "would leave its service on one node or in one zone")
	case breaksConstraints(c, d, m):
		miss = becauseReplacement(m, plan.ReasonReplacementMisplaced,
			"would break its topology spread once the old pod is gone")
	case o.refusedForLong:
		miss = plan.BecausePod(m.Old, plan.ReasonEvictionRefused, "has a ready replacement, but its eviction is refused")
	case !o.available && (o.overdue || m.From.State() == tide.Lending && c.Reached(drainDeadline(m))):
		miss = becauseReplacement(m, plan.ReasonReplacementNotReady, "did not become ready in time")
	}
	return miss, until
}
