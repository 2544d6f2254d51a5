package act

import (
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
)

// updatePod returns false if it found that the cluster had moved on.
func (x *Executor) updatePod(ctx context.Context, step *plan.Step, u *plan.PodUpdate) (current bool) {
	return !x.backoff.mayUpdate(u.Pod.UID) || !outdated(x.patchPod(ctx, step, u))
}

// UpdateInOrder makes the updates until one does not go through, or a service waits for a plan. It reports whether it has
// made them all.
func (x *Executor) UpdateInOrder(ctx context.Context, updates []plan.PodUpdate) bool {
	for i, u := range updates {
		if x.Interrupted != nil && x.Interrupted() || !x.backoff.mayUpdate(u.Pod.UID) ||
			x.patchPod(ctx, nil, &updates[i]) != nil {
			return false
		}
	}
	return true
}

func (x *Executor) patchPod(ctx context.Context, step *plan.Step, u *plan.PodUpdate) error {
	pod, err := withTimeout(ctx, func(ctx context.Context) (*corev1.Pod, error) {
		if err := x.confirmReplicaSet(ctx, u.ReplicaSet); err != nil {
			return nil, err
		}
		pod, err := x.API.PatchPod(ctx, u.Pod.Pod, u.Update)
		if key := v1alpha1.AnnotationDeletionCost; err == nil && u.Pod.Annotations[key] != u.Update.Annotations[key] &&
			(pod.Annotations[key] != u.Update.Annotations[key] || tide.Steered(pod) != tide.Steered(u.Update)) {
			return nil, errors.New("the pod's deletion cost was changed on admission")
		}
		return pod, err
	})
	switch {
	case outdated(err):
	case err != nil:
		x.backoff.updateRefused(u.Pod.UID, x.Clock.Now())
	case x.Store != nil:
		x.Store.WrotePod(pod)
	}
	x.report(ctx, Result{Step: step, PodUpdate: u, Err: err})
	return err
}

// confirmReplicaSet keeps a pod from being given to an owner that has gone, with which it would be collected.
func (x *Executor) confirmReplicaSet(ctx context.Context, seen *appsv1.ReplicaSet) error {
	if seen == nil {
		return nil
	}
	rs, err := x.API.GetReplicaSet(ctx, seen.Namespace, seen.Name)
	if err != nil {
		return err
	}
	if rs.UID != seen.UID || rs.Generation != seen.Generation || rs.DeletionTimestamp != nil ||
		!equality.Semantic.DeepEqual(rs.OwnerReferences, seen.OwnerReferences) {
		return fmt.Errorf("%w: ReplicaSet %s has changed", errStale, seen.Name)
	}
	return nil
}
