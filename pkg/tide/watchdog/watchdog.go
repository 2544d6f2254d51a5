// Package watchdog undoes what the controller has left on a pod for too long, as when it has died. It runs in the
// scheduler, which watches every pod already. Each of its writes is safe beside a controller that does work.
package watchdog

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/act"
)

const (
	tick = time.Second
	// untrackedPatience is how long the controller has to stop a Job's pod, or to track it again.
	untrackedPatience = 30 * time.Second
	parallelWrites    = 16
	// index files the pods on which something is left under its own name.
	index = "tidegate.dev/unsettled"
)

// Start watches an informer's pods until the context ends. It does nothing if it has been started on them before.
func Start(
	ctx context.Context, clientset kubernetes.Interface, pods coreinformers.PodIndexInformer, pools func() tide.Pools,
) error {
	if pods.GetIndexer().GetIndexers()[index] != nil {
		return nil
	}
	err := pods.AddTypedIndexers(coreinformers.PodIndexers{index: func(pod *corev1.Pod) ([]string, error) {
		if pod.DeletionTimestamp == nil && (tide.Gated(pod) || tide.Untracked(pod) || tide.MovingFrom(pod) != "") {
			return []string{index}, nil
		}
		return nil, nil
	}})
	if err != nil {
		return fmt.Errorf("indexing pods for the watchdog: %w", err)
	}
	api := act.Client{Clientset: clientset}
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		unsettled, _ := pods.GetTypedIndexer().ByTypedIndex(index, index) // the index exists
		workqueue.ParallelizeUntil(ctx, parallelWrites, len(unsettled), func(i int) {
			pod := unsettled[i]
			err := Settle(ctx, api, pod, pools(), time.Now())
			if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
				klog.FromContext(ctx).Error(err, "Settling a pod in the controller's place", "pod", klog.KObj(pod))
			}
		})
	}, tick)
	return nil
}

// Settle undoes what is overdue on one pod.
func Settle(ctx context.Context, api act.API, pod *corev1.Pod, pools tide.Pools, now time.Time) (err error) {
	ctx, cancel := context.WithTimeout(ctx, act.CallTimeout)
	defer cancel()
	switch {
	case tide.Gated(pod) && now.After(pools.GateDeadline(pod).Add(tide.StopMargin)):
		_, err = api.PatchPod(ctx, pod, tide.Ungate(pod))
	case tide.Untracked(pod) && now.Sub(tide.UntrackedSince(pod)).Abs() > untrackedPatience:
		_, err = act.Retrack(ctx, api, pod)
	case !tide.MoveDeadline(pod).IsZero() && now.After(tide.MoveDeadline(pod).Add(tide.StopMargin)):
		err = undoMove(ctx, api, pod)
	}
	return err
}

// undoMove hands a pod back to its ReplicaSet. If a release has deleted that, it would have deleted the pod too.
func undoMove(ctx context.Context, api act.API, pod *corev1.Pod) error {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || owner.Kind != "Deployment" {
		_, err := api.PatchPod(ctx, pod, tide.WithoutMove(pod))
		return err
	}
	rs, err := api.GetReplicaSet(ctx, pod.Namespace, tide.MovingFrom(pod))
	if apierrors.IsNotFound(err) {
		unchanged := metav1.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion}
		return api.DeletePod(ctx, pod, metav1.DeleteOptions{Preconditions: &unchanged})
	}
	if err == nil && rs.DeletionTimestamp == nil &&
		ptr.Deref(metav1.GetControllerOfNoCopy(rs), metav1.OwnerReference{}).UID == owner.UID {
		_, err = api.PatchPod(ctx, pod, tide.UndoMove(pod, rs))
	}
	return err
}
