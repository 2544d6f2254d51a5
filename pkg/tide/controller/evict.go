package controller

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"tidegate.dev/tidegate/pkg/tide"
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

	options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(e.Pod.UID))}
	grace := ptr.Deref(e.Pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	if e.GraceSeconds > 0 {
		grace, options.GracePeriodSeconds = e.GraceSeconds, &e.GraceSeconds
	}
	// Without MaxRetries, the client would wait out a budget's Retry-After ten times.
	err := r.clientset.CoreV1().RESTClient().Post().Namespace(e.Pod.Namespace).Resource("pods").Name(e.Pod.Name).SubResource("eviction").
		MaxRetries(0).Body(&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: e.Pod.Namespace, Name: e.Pod.Name}, DeleteOptions: &options}).
		Do(ctx).Error()
	// A budget refuses with 429, and two budgets on one pod with 500.
	if e.Force && (apierrors.IsTooManyRequests(err) || apierrors.IsInternalError(err)) {
		e.Message += ", past its disruption budget"
		err = r.remove(ctx, e, options)
	}
	switch {
	case err == nil:
		r.store.evicted(e.Pod.Pod, max(grace, 1))
		if e.Pod.DeletionTimestamp == nil {
			logger.V(2).Info(e.Message)
			countEviction(step, e)
			r.recorder.Eventf(e.Pod.Pod, step.Node.Node, corev1.EventTypeNormal, "EvictedFor"+string(e.Reason), "Evict", "%.900s", e.Message)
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

// remove deletes an offline pod that its budget still protects at the deadline. It sets the
// condition that an eviction would, so that a Job's failure policy can tell this from a crash.
func (r *reconciler) remove(ctx context.Context, e plan.Eviction, options metav1.DeleteOptions) error {
	if e.Pod.Side != tide.OfflineSide {
		return fmt.Errorf("pod %s is not offline, and is never moved past its budget", e.Pod.Key())
	}
	patch, err := json.Marshal(corev1apply.Pod(e.Pod.Name, e.Pod.Namespace).WithUID(e.Pod.UID).WithStatus(corev1apply.PodStatus().WithConditions(
		corev1apply.PodCondition().WithType(corev1.DisruptionTarget).WithStatus(corev1.ConditionTrue).
			WithReason("DeletionByTidegate").WithMessage(e.Message).WithLastTransitionTime(metav1.Now()))))
	if err != nil {
		return fmt.Errorf("encoding the DisruptionTarget condition: %w", err)
	}
	pods := r.clientset.CoreV1().Pods(e.Pod.Namespace)
	if _, err := pods.Patch(ctx, e.Pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status"); err != nil {
		return fmt.Errorf("setting the DisruptionTarget condition: %w", err)
	}
	return pods.Delete(ctx, e.Pod.Name, options)
}
