package controller

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/act"
	"tidegate.dev/tidegate/pkg/tide/plan"
)

// cutNote cuts an event's note to what the API server accepts.
const cutNote = "%.900s"

// recordResult tells of one write, as it happens, in an event, the log and the metrics.
func (r *reconciler) recordResult(ctx context.Context, result act.Result) {
	step, logger := result.Step, log.FromContext(ctx)
	if step != nil {
		logger = logger.WithValues("pool", step.Pool, "node", step.Node.Name)
	}
	switch {
	case result.Eviction != nil:
		r.recordEviction(logger.WithValues("pod", klog.KObj(result.Eviction.Pod), "reason", result.Eviction.Reason), result)
	case result.PodUpdate != nil && !result.Expected():
		r.recordPodUpdate(logger.WithValues("pod", klog.KObj(result.PodUpdate.Pod)), result)
	case result.Err == nil:
		r.recordRests(step)
		r.recordTransition(logger, step)
	case result.Expected():
		logger.V(2).Info("The cluster has moved on, planning again", "cause", result.Err)
	default:
		logger.Error(result.Err, "Step failed")
		r.recorder.Eventf(step.Node.Node, nil, corev1.EventTypeWarning, "UpdateFailed", "Update", cutNote, result.Err.Error())
	}
}

func (r *reconciler) recordPodUpdate(logger klog.Logger, result act.Result) {
	switch u := result.PodUpdate; {
	case result.Err != nil:
		logger.Error(result.Err, "Updating the pod failed")
		r.recorder.Eventf(u.Pod.Pod, nil, corev1.EventTypeWarning, "UpdateFailed", "Update", cutNote, result.Err.Error())
	case u.Reason != "":
		logger.V(2).Info(u.Message)
		r.recorder.Eventf(u.Pod.Pod, nil, corev1.EventTypeNormal, string(u.Reason), "Update", cutNote, u.Message)
	}
}

func (r *reconciler) recordEviction(logger klog.Logger, result act.Result) {
	e, node := result.Eviction, result.Step.Node.Node
	switch {
	case result.Expected():
		logger.V(2).Info("Eviction refused", "cause", result.Err)
	case result.Err != nil:
		logger.Error(result.Err, "Eviction failed")
		r.recorder.Eventf(e.Pod.Pod, node, corev1.EventTypeWarning, "EvictionFailed", "Evict", cutNote, result.Err.Error())
	case e.Pod.DeletionTimestamp == nil:
		logger.V(2).Info(e.Message)
		countEviction(result.Step.Pool, e, r.clock.Now())
		if e.Pod.Side == tide.OfflineSide {
			r.recordStop(result.Step.Pool, e.Pod, e.Reason, e.Message)
			return
		}
		r.harms.add(harm{pod: e.Pod.Pod, kind: harmMoved})
		r.recorder.Eventf(e.Pod.Pod, node, corev1.EventTypeNormal, "EvictedFor"+string(e.Reason), "Evict", cutNote, e.Message)
	}
}

func (r *reconciler) recordTransition(logger klog.Logger, step *plan.Step) {
	from, to := step.Node.Record, step.Record
	kind, reason, message := corev1.EventTypeNormal, string(to.State), fmt.Sprintf("%s because %s", to.State, to.Cause)
	switch {
	case to.Pool == "":
		reason, message = "Released", "Left pool "+from.Pool
	case from.Pool == "":
		reason, message = "Joined", fmt.Sprintf("Joined pool %s as %s", to.Pool, to.State)
	case from.State == to.State:
		return
	case from.State == tide.Lending && to.State == tide.Online:
		reason, message = "LendRolledBack", "Online again because "+to.Cause
		if to.FailedDrains > from.FailedDrains {
			kind = corev1.EventTypeWarning
		}
	case step.Turns():
		if from.State == tide.Lending && !from.Drain.Evicted {
			r.ledger.Emptied(to.Pool)
		}
		handoverSeconds.WithLabelValues(to.Pool, string(from.State)).Observe(to.Since.Sub(from.Since).Seconds())
	}
	transitions.WithLabelValues(step.Pool, reason).Inc()
	logger.Info(message, "reason", to.Reason)
	if from.State == tide.Reclaiming || to.State == tide.Reclaiming {
		r.putOff.reclaims.Note(r.clock.Now())
	}
	r.putOff.send(func() { r.recorder.Eventf(step.Node.Node, nil, kind, reason, "Handover", cutNote, message) })
}

// recordRests tells of each missed outcome that the step has stored.
func (r *reconciler) recordRests(step *plan.Step) {
	for _, rest := range step.Record.Rests {
		if !slices.ContainsFunc(step.Node.Record.Rests, func(old tide.Rest) bool { return old.Until.Equal(rest.Until) }) {
			missedOutcomes.WithLabelValues(step.Pool, rest.Reason).Inc()
			message := fmt.Sprintf("Not tried again before %s because %s", plan.Timestamp(rest.Until), rest.Cause)
			r.recorder.Eventf(step.Node.Node, nil, corev1.EventTypeWarning, rest.Reason, "Check", cutNote, message)
		}
	}
}

// maxLateEvents bounds the events of one plan. A pod that is left out gets its event from a later one.
const maxLateEvents = 20

// recordLatePods tells each pod why it waits past its deadline, once for each reason. It reports whether
// it has left any out.
func (r *reconciler) recordLatePods(memory *poolMemory, pool *tide.Pool, late []plan.Decision) (more bool) {
	told, sent := map[types.UID]plan.Reason{}, 0
	for _, d := range late {
		if memory.late[d.Pod.UID] != d.Reason {
			if sent == maxLateEvents {
				more = true
				continue
			}
			sent++
			message := fmt.Sprintf("Has waited for more than %s: %s", pool.ReclaimTime, d.Message)
			r.recorder.Eventf(d.Pod.Pod, pool.Object, corev1.EventTypeWarning, "WaitsPastDeadline", string(d.Reason), cutNote,
				message)
		}
		told[d.Pod.UID] = d.Reason
	}
	memory.late = told
	return more
}
