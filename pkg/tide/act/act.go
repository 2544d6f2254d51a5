// Package act makes the two writes that a plan asks for. The controller uses it, and so does the
// plugin when it runs a handover without one.
package act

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
	"k8s.io/client-go/kubernetes"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
)

// Mark writes a step's update to its node. It conflicts if the node has changed since the plan.
func Mark(ctx context.Context, clientset kubernetes.Interface, step *plan.Step) (*corev1.Node, error) {
	patch, err := tide.MarksPatch(step.Node.Node, step.Update)
	if err != nil {
		return nil, err
	}
	node, err := clientset.CoreV1().Nodes().Patch(ctx, step.Node.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	if err != nil {
		return nil, fmt.Errorf("updating the node: %w", err)
	}
	return node, nil
}

// Evict asks once, and reports whether the pod had to be deleted past its budget.
func Evict(ctx context.Context, clientset kubernetes.Interface, e plan.Eviction) (forced bool, err error) {
	options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(e.Pod.UID))}
	if e.GraceSeconds > 0 {
		options.GracePeriodSeconds = &e.GraceSeconds
	}
	// Without MaxRetries, the client would wait out a budget's Retry-After ten times.
	err = clientset.CoreV1().RESTClient().Post().Namespace(e.Pod.Namespace).Resource("pods").Name(e.Pod.Name).SubResource("eviction").
		MaxRetries(0).Body(&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: e.Pod.Namespace, Name: e.Pod.Name}, DeleteOptions: &options}).
		Do(ctx).Error()
	// A budget refuses with 429, and two budgets on one pod with 500.
	if e.Force && (apierrors.IsTooManyRequests(err) || apierrors.IsInternalError(err)) {
		return true, remove(ctx, clientset, e, options)
	}
	return false, err
}

// remove deletes an offline pod that its budget still protects at the deadline. It sets the
// condition that an eviction would, so that a Job's failure policy can tell this from a crash.
func remove(ctx context.Context, clientset kubernetes.Interface, e plan.Eviction, options metav1.DeleteOptions) error {
	if e.Pod.Side != tide.OfflineSide {
		return fmt.Errorf("pod %s is not offline, and is never moved past its budget", e.Pod.Key())
	}
	patch, err := json.Marshal(corev1apply.Pod(e.Pod.Name, e.Pod.Namespace).WithUID(e.Pod.UID).WithStatus(corev1apply.PodStatus().WithConditions(
		corev1apply.PodCondition().WithType(corev1.DisruptionTarget).WithStatus(corev1.ConditionTrue).
			WithReason("DeletionByTidegate").WithMessage(e.Message + ", past its disruption budget").WithLastTransitionTime(metav1.Now()))))
	if err != nil {
		return fmt.Errorf("encoding the DisruptionTarget condition: %w", err)
	}
	pods := clientset.CoreV1().Pods(e.Pod.Namespace)
	if _, err := pods.Patch(ctx, e.Pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status"); err != nil {
		return fmt.Errorf("setting the DisruptionTarget condition: %w", err)
	}
	return pods.Delete(ctx, e.Pod.Name, options)
}
