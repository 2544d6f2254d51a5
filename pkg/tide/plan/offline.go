package plan

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
)

// unguidedStay is how long an offline pod that nothing steers to lent nodes may run on an online
// one. Its replacement will land there too, and this keeps the loop slow.
const unguidedStay = 30 * time.Second

// longestQueue is how long past its grace a reclaim may be thought to wait behind others.
const longestQueue = 2 * time.Minute

// backfill picks offline pods that may use the node's spare room.
func (h *host) backfill(pod *tide.Pod) bool {
	return pod.Side == tide.OfflineSide && h.pool.Backfills(pod.Pod)
}

// inherited picks offline pods that were on the node when it joined.
func (h *host) inherited(pod *tide.Pod) bool {
	return isWorking(pod) && !pod.Bound.After(h.next.Joined) && !h.backfill(pod)
}

// stray picks offline pods that have no right to be on an online node.
func (h *host) stray(pod *tide.Pod) bool {
	return isOffline(pod) && !h.backfill(pod) && !h.inherited(pod)
}

// late reports whether the pod was bound after the node's state began. Bind times are whole
// seconds, so a pod that had run for less than one may count as late too.
func late(pod *tide.Pod, r tide.Record) bool { return !pod.Bound.Before(r.Since.Truncate(time.Second)) }

// holds reports whether the pod keeps a node in handover from changing side.
func holds(pod *tide.Pod, r tide.Record) bool {
	if r.State == tide.Lending {
		return isOnline(pod)
	}
	return isOffline(pod) && (pod.DeletionTimestamp == nil || !late(pod, r))
}

// overdue reports whether a reclaim has missed its deadline, so that nobody should count on it.
func (p *planner) overdue(h *host, pl *pool) bool {
	if h.next.State != tide.Reclaiming {
		return false
	}
	stuck := func(pod *tide.Pod) bool { return isOffline(pod) && pod.DeletionTimestamp != nil && !p.leaving(pod) }
	return slices.ContainsFunc(h.Pods, stuck) ||
		slices.ContainsFunc(h.Pods, isOffline) && p.passed(h.next.Since.Add(pl.ReclaimGrace+tide.StopMargin))
}

// queued reports whether other reclaims keep ending. One that is late then waits behind them for a
// busy API server, and taking more nodes would only lengthen that queue.
func (p *planner) queued(h *host) bool {
	return h.next.State == tide.Reclaiming && !p.passed(h.pool.lastReturn.Add(tide.StopMargin)) &&
		!p.passed(h.next.Since.Add(h.pool.ReclaimGrace+longestQueue))
}

// expected reports whether the node is being reclaimed and can be counted on.
func (p *planner) expected(h *host) bool {
	return h.next.State == tide.Reclaiming && (!p.overdue(h, h.pool) || p.queued(h))
}

// clearOffline evicts offline pods from where they may not be, and ends reclaims.
func (p *planner) clearOffline(pl *pool) {
	for _, h := range slices.Concat(pl.members, pl.parting) {
		switch h.next.State {
		case tide.Reclaiming:
			p.continueReclaim(h)
		case tide.Online, tide.Lending:
			for _, pod := range pick(h.Pods, h.stray) {
				// A pod that lands on a Lending node will be in the right place in a moment.
				if h.next.State == tide.Online && p.strayIsDue(h, pod) {
					p.stop(h, pod, later(pod.Bound, h.next.Since), ReasonWrongSide, "it is an offline pod on an online node")
				}
			}
		case tide.Offline:
		}
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (p *planner) strayIsDue(h *host, pod *tide.Pod) bool {
	_, selects := pod.Spec.NodeSelector[h.pool.OfflineLabel.Key]
	guided := selects || pod.Spec.SchedulerName == v1alpha1.SchedulerName
	needed := h.next.Joined.IsZero() && !late(pod, h.next)
	return guided || needed || pod.Workload == "" || p.passed(pod.Bound.Add(unguidedStay))
}

func (p *planner) continueReclaim(h *host) {
	h.next.Joined = time.Time{}
	for _, pod := range pick(h.Pods, isOffline) {
		p.stop(h, pod, h.next.Since, ReasonReclaim, "its node is being reclaimed: "+h.next.Cause)
	}
	// The taint must be on the node before it is judged empty, so a reclaim takes two plans.
	if h.Record.State == tide.Reclaiming && !slices.ContainsFunc(h.Pods, func(pod *tide.Pod) bool { return holds(pod, h.next) }) {
		p.enter(h, tide.Online, "it was reclaimed: "+h.next.Cause)
	}
}

// stop makes an offline pod go within reclaimGrace of since.
func (p *planner) stop(h *host, pod *tide.Pod, since time.Time, reason Reason, why string) {
	deadline := since.Add(h.pool.ReclaimGrace)
	grace := graceSeconds(pod, deadline.Sub(p.now))
	if h.next.State == tide.Reclaiming && late(pod, h.next) {
		grace = 1
	}
	if pod.DeletionTimestamp != nil {
		// Somebody else may have deleted it with a longer grace period than we allow.
		if !pod.DeletionTimestamp.After(p.now.Add(time.Duration(grace+2)*time.Second)) || ptr.Deref(pod.DeletionGracePeriodSeconds, 0) <= grace {
			return
		}
	}
	h.evictions = append(h.evictions, Eviction{
		Pod: pod, Reason: reason, GraceSeconds: grace, Deadline: deadline, Force: p.passed(deadline),
		Message: fmt.Sprintf("Evicted from %s because %s", h.Name, why),
	})
}

// graceSeconds is never 0, which would remove the object while its processes still run.
func graceSeconds(pod *tide.Pod, left time.Duration) int64 {
	own := ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	return max(1, min(own, int64(left.Seconds())))
}

func (h *host) evicts(pod *tide.Pod) bool {
	return slices.ContainsFunc(h.evictions, func(e Eviction) bool { return e.Pod == pod })
}
