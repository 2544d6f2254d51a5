package tide

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"tidegate.dev/tidegate/api/v1alpha1"
)

// MovingFrom names the ReplicaSet that a pod was taken from so that it is replaced first, or returns "".
func MovingFrom(pod *corev1.Pod) string { return pod.Annotations[v1alpha1.AnnotationMovingFrom] }

// MoveDeadline is when a moving pod's move is undone. It is zero if the pod does not say.
func MoveDeadline(pod *corev1.Pod) time.Time {
	deadline, _ := time.Parse(time.RFC3339, pod.Annotations[v1alpha1.AnnotationMoveDeadline])
	return deadline
}

// StartMove returns the pod under its Deployment instead of its ReplicaSet, which then makes a replacement.
// The pod stays in its Services and its budget, and is still deleted with the Deployment.
func StartMove(pod *corev1.Pod, from *appsv1.ReplicaSet, to *appsv1.Deployment, deadline time.Time) *corev1.Pod {
	owner := metav1.NewControllerRef(to, appsv1.SchemeGroupVersion.WithKind("Deployment"))
	owner.BlockOwnerDeletion = nil // it would need a right to the Deployment's finalizers
	pod = WithAnnotation(pod, v1alpha1.AnnotationMoveDeadline, deadline.UTC().Format(time.RFC3339))
	return withController(WithAnnotation(pod, v1alpha1.AnnotationMovingFrom, from.Name), owner)
}

// UndoMove returns the pod under its ReplicaSet again, which then deletes one pod.
func UndoMove(pod *corev1.Pod, to *appsv1.ReplicaSet) *corev1.Pod {
	owner := metav1.NewControllerRef(to, appsv1.SchemeGroupVersion.WithKind("ReplicaSet"))
	return withController(WithoutMove(pod), owner)
}

// WithoutMove returns the pod without the annotations of a move.
func WithoutMove(pod *corev1.Pod) *corev1.Pod {
	return WithAnnotation(WithAnnotation(pod, v1alpha1.AnnotationMovingFrom, ""), v1alpha1.AnnotationMoveDeadline, "")
}

// deleteFirstCost is near the least that a pod may cost. Nobody else would choose it, so it is known to be ours.
const deleteFirstCost = "-2147483617"

// DeleteFirst returns the pod as the one of its ReplicaSet's ready pods that goes when a move is undone.
func DeleteFirst(pod *corev1.Pod) *corev1.Pod {
	return WithAnnotation(pod, corev1.PodDeletionCost, deleteFirstCost)
}

// DeletedFirst reports whether the pod still has the cost that DeleteFirst gave it.
func DeletedFirst(pod *corev1.Pod) bool {
	return pod.Annotations[corev1.PodDeletionCost] == deleteFirstCost
}

func withController(pod *corev1.Pod, owner *metav1.OwnerReference) *corev1.Pod {
	pod.OwnerReferences = append(withoutController(pod.OwnerReferences), *owner)
	return pod
}

func withoutController(owners []metav1.OwnerReference) []metav1.OwnerReference {
	return slices.DeleteFunc(slices.Clone(owners),
		func(ref metav1.OwnerReference) bool { return ptr.Deref(ref.Controller, false) })
}

// WithoutExtras returns the pods as if no move were under way. Each pod that is being replaced first and its
// replacement count as one: the old pod until the new one is ready, and then the new one.
func WithoutExtras(pods []*corev1.Pod) []*corev1.Pod {
	moving := Filter(pods, func(pod *corev1.Pod) bool { return MovingFrom(pod) != "" })
	if len(moving) == 0 {
		return pods
	}
	pods = slices.Clone(pods)
	for _, old := range moving {
		extra := slices.IndexFunc(pods, func(pod *corev1.Pod) bool {
			owner := metav1.GetControllerOfNoCopy(pod)
			return owner != nil && owner.Kind == "ReplicaSet" && owner.Name == MovingFrom(old) &&
				pod.DeletionTimestamp == nil && !Finished(pod) && !Ready(pod)
		})
		if extra < 0 || !Ready(old) {
			extra = slices.Index(pods, old)
		}
		pods = slices.Delete(pods, extra, extra+1)
	}
	return pods
}
