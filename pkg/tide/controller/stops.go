package controller

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/workload"
)

// maxListedBytes leaves room in an event's note for the cause, beside the names of its pods.
const maxListedBytes = 450

// stoppedPod is an offline pod that has been stopped.
type stoppedPod struct {
	*tide.Pod
	reason  plan.Reason
	message string
	lost    time.Duration
}

// tellOwners sends each owner one event for its pods that have just been stopped, and notes on Jobs how long they ran.
func (r *reconciler) tellOwners(workloads *workload.Objects) {
	// Both Kueue and an eviction may stop a pod.
	untold := slices.DeleteFunc(r.stops.take(), func(pod stoppedPod) bool {
		_, told := r.told.Get(pod.UID)
		r.told.Set(pod.UID, nil, time.Hour)
		return told
	})
	if len(untold) == 0 {
		return
	}
	type subject struct {
		owner  corev1.ObjectReference
		reason plan.Reason
	}
	slices.SortFunc(untold, func(a, b stoppedPod) int {
		return cmp.Or(cmp.Compare(a.Spec.NodeName, b.Spec.NodeName), cmp.Compare(a.Name, b.Name))
	})
	owners := sync.OnceValue(func() *workload.Index { return workload.NewIndex(workloads) })
	bySubject := map[subject][]stoppedPod{}
	for _, pod := range untold {
		r.runs.stopped(pod.Pod)
		s := subject{topOwner(pod.Pod, owners), pod.reason}
		bySubject[s] = append(bySubject[s], pod)
	}
	for s, pods := range bySubject {
		for len(pods) > 0 {
			message, listed := describeStops(pods)
			// Events that differ only in their note would be merged, so each names a pod of its own as related.
			related, reason := pods[0].Pod.Pod, "EvictedFor"+string(s.reason)
			r.putOff.send(func() {
				r.recorder.Eventf(&s.owner, related, corev1.EventTypeNormal, reason, "Evict", "%s", message)
			})
			pods = pods[listed:]
		}
	}
}

// topOwner is the object that the pod's author looks at. A Job is that even if something has made it.
func topOwner(pod *tide.Pod, owners func() *workload.Index) corev1.ObjectReference {
	top := tide.JobOf(pod.Pod)
	switch {
	case pod.Workload == "":
		top = &metav1.OwnerReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}
	case top == nil:
		top = owners().OwnerOf(pod).Top
	}
	return referenceTo(top, pod.Namespace)
}

func referenceTo(owner *metav1.OwnerReference, namespace string) corev1.ObjectReference {
	return corev1.ObjectReference{
		APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: namespace, Name: owner.Name, UID: owner.UID,
	}
}

// describeStops tells of as many of the pods as one event holds, and returns how many those are. The pods are in the
// order of their nodes.
func describeStops(pods []stoppedPod) (message string, listed int) {
	var list strings.Builder
	var lost time.Duration
	for ; listed < len(pods) && (listed == 0 || list.Len()+len(pods[listed].Name) < maxListedBytes); listed++ {
		pod := pods[listed]
		if listed == 0 || pod.Spec.NodeName != pods[listed-1].Spec.NodeName {
			fmt.Fprintf(&list, " On %.63s:", pod.Spec.NodeName)
		}
		list.WriteString(" " + pod.Name)
		lost += pod.lost
	}
	return fmt.Sprintf("%.400s. Running time lost: %s.%s", pods[0].message, lost.Round(time.Second), &list), listed
}

// recordStop accounts for an offline pod that has been stopped.
func (r *reconciler) recordStop(pool string, pod *tide.Pod, reason plan.Reason, message string) {
	r.ledger.Stopped(pool, pod)
	r.stops.add(stoppedPod{pod, reason, message, pod.Unsaved(r.clock.Now())})
}

// recordRequeues accounts for the pods that Kueue is about to stop.
func (r *reconciler) recordRequeues(s plan.Snapshot, p plan.Plan) {
	requeued := map[tide.Group]plan.Cause{}
	for _, outlook := range p.Pools {
		for _, v := range outlook.Verdicts {
			if v.Next == plan.JobQueued && v.Job.State == plan.JobAdmitted {
				requeued[v.Job.Group] = v.Cause
			}
		}
	}
	if len(requeued) == 0 {
		return
	}
	for _, node := range s.Nodes {
		for _, pod := range node.OfflinePods {
			if cause, ok := requeued[pod.Group]; ok {
				r.recordStop(node.Record.Pool, pod, cause.Reason, "Stopped by Kueue because "+cause.Message)
			}
		}
	}
}

// recordPreemption accounts for a pod that a scheduler has just preempted on a pool's node.
func (r *reconciler) recordPreemption(pod *corev1.Pod) {
	pools, pool := r.poolUnder(pod)
	if pool != nil && pools.SideOf(pod) == tide.OfflineSide {
		message := fmt.Sprintf("Preempted on %s, where a pod of a higher priority needs its room", pod.Spec.NodeName)
		r.recordStop(pool.Name, pools.NewPod(pod), plan.ReasonPreemption, message)
	}
}
