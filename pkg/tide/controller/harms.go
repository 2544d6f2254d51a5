package controller

import (
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/ledger"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/workload"
)

// This file counts, by workload, what befalls the pods of a pool that are not batch work.

type harmKind int

const (
	harmPreempted harmKind = iota
	// harmRefused is that of a DaemonSet's pod.
	harmRefused
	harmMoved
	harmWaited
)

// harm has just befallen a pod.
type harm struct {
	pod  *corev1.Pod
	kind harmKind
	at   time.Time
	// seconds is how long it waited.
	seconds int64
}

// chosenAsVictim is true before the pod is deleted, so it shows even if that takes no time.
func chosenAsVictim(pod *corev1.Pod) bool {
	const byKubelet = "Preempting" // it makes room for a critical pod
	c := tide.Condition(pod, corev1.DisruptionTarget)
	return c.Status == corev1.ConditionTrue && c.Reason == corev1.PodReasonPreemptionByScheduler ||
		pod.Status.Reason == byKubelet
}

// noteHarm does nothing on a standby.
func (r *reconciler) noteHarm(old, pod *corev1.Pod) {
	switch {
	case r.planned.Load() == nil:
	case chosenAsVictim(pod) && !chosenAsVictim(old):
		r.harms.add(harm{pod: pod, kind: harmPreempted, at: r.clock.Now()})
	case tide.Unschedulable(pod) && !tide.Unschedulable(old) && tide.BelongsToNode(pod):
		r.harms.add(harm{pod: pod, kind: harmRefused})
	}
}

func (r *reconciler) countHarms(s plan.Snapshot) {
	owners := sync.OnceValue(func() *workload.Index { return workload.NewIndex(s.Workloads) })
	for _, h := range r.harms.take() {
		pod, node := s.Pools.NewPod(h.pod), s.Node(workload.TargetNode(h.pod))
		if node == nil || pod.Side == tide.OfflineSide || r.pools[node.Record.Pool] == nil {
			continue
		}
		switch pool, name := node.Record.Pool, workloadName(pod, owners); h.kind {
		case harmMoved:
			r.ledger.Moved(pool, pod.Namespace, name)
		case harmWaited:
			r.ledger.Waited(pool, name, h.seconds)
		case harmRefused:
			r.ledger.DaemonPodWaited(pool, name)
		case harmPreempted:
			memory, where := r.pools[pool], v1alpha1.PodOnNode{Pod: pod.Key(), Node: node.Name, Time: metav1.NewTime(h.at)}
			memory.preempted = append(memory.preempted, where)
			preemptedPods.WithLabelValues(pool, memory.workloads.LabelFor(name)).Inc()
			r.ledger.Preempted(pool, name)
		}
	}
}

func workloadName(pod *tide.Pod, owners func() *workload.Index) string {
	top := topOwner(pod, owners)
	return workload.ServiceName(top.Kind, top.Namespace, top.Name)
}

func (m *poolMemory) setWaitingDaemonPods(pool string, pods []*tide.Pod) {
	counts := map[string]float64{ledger.Other: 0}
	for _, pod := range pods {
		counts[m.workloads.LabelFor(workloadName(pod, func() *workload.Index { return workload.NewIndex(&workload.Objects{}) }))]++
	}
	for name := range m.workloads {
		if counts[name] == 0 {
			waitingDaemonPods.DeleteLabelValues(pool, name)
		}
	}
	for name, count := range counts {
		waitingDaemonPods.WithLabelValues(pool, name).Set(count)
	}
}
