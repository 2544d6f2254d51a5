package controller

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"tidegate.dev/tidegate/pkg/tide/act"
	"tidegate.dev/tidegate/pkg/tide/plan"
)

func (r *reconciler) evict(ctx context.Context, step *plan.Step, e plan.Eviction) {
	ticket, ok := r.setbacks.mayEvict(e)
	if !ok {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	logger := log.FromContext(ctx).WithValues("pod", klog.KObj(e.Pod), "reason", e.Reason)

	forced, err := act.Evict(ctx, r.clientset, e)
	if forced {
		e.Message += ", past its disruption budget"
	}
	switch {
	case err == nil:
		r.store.evicted(e.Pod.Pod, max(cmp.Or(e.GraceSeconds, ptr.Deref(e.Pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)), 1))
		if e.Pod.DeletionTimestamp == nil {
			logger.V(2).Info(e.Message)
			countEviction(step, e)
			r.herald.tell(notice{regarding: e.Pod.Pod, related: step.Node.Node, kind: corev1.EventTypeNormal, reason: "EvictedFor" + string(e.Reason), action: "Evict", note: e.Message})
		}
		return
	case apierrors.IsNotFound(err), apierrors.IsConflict(err), apierrors.IsTooManyRequests(err):
		logger.V(2).Info("Eviction refused", "cause", err)
	default:
		logger.Error(err, "Eviction failed")
		r.recorder.Eventf(e.Pod.Pod, step.Node.Node, corev1.EventTypeWarning, "EvictionFailed", "Evict", "%.900s", err.Error())
	}
	r.setbacks.evictionRefused(e, ticket)
}
