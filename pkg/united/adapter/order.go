package adapter

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"tidegate.dev/tidegate/pkg/tide"
)

// Ordinals is how a workload lines up its pods. The zero value is not at all.
type Ordinals struct {
	// Positional is true if the partition is a position among the pods. Otherwise it is only their count.
	Positional bool
	// Ordered is true if it makes and removes a pod only while those before it are ready.
	Ordered bool
	// OnDelete is true if it updates no pod by itself.
	OnDelete bool

	start int
}

// OrdinalsOf reads how an object lines up its pods.
func OrdinalsOf(kind Adapter, obj *unstructured.Unstructured) Ordinals {
	if kind.Kind().Kind != "StatefulSet" {
		return Ordinals{}
	}
	policy, _, _ := unstructured.NestedString(obj.Object, "spec", "podManagementPolicy")
	// These two are OpenKruise's.
	reserved, _, _ := unstructured.NestedSlice(obj.Object, "spec", "reserveOrdinals")
	_, unordered, _ := unstructured.NestedFieldNoCopy(obj.Object, "spec", "updateStrategy", "rollingUpdate",
		"unorderedUpdate")
	return Ordinals{
		Positional: len(reserved) == 0 && !unordered, Ordered: policy != string(appsv1.ParallelPodManagement),
		OnDelete: onDelete(obj), start: number(obj, "spec", "ordinals", "start"),
	}
}

// Position counts from 0. Where the order is not positional, it is -1, which is below every partition.
func (o Ordinals) Position(pod *corev1.Pod) int {
	if !o.Positional {
		return -1
	}
	return ordinalOf(pod) - o.start
}

// ordinalOf also reads the name, since OpenKruise need not set the pod-index label. It is -1 for a pod that has none.
func ordinalOf(pod *corev1.Pod) int {
	ordinal, err := strconv.Atoi(cmp.Or(pod.Labels[appsv1.PodIndexLabel], pod.Name[strings.LastIndex(pod.Name, "-")+1:]))
	if err != nil {
		return -1
	}
	return ordinal
}

// ToUnblock returns the pods to delete, out of all of a workload's own: a StatefulSet waits for ever for an outdated pod
// that is not ready, even once its template is mended. While a new pod is not ready, it spares those that the workload
// has run on: they may recover, and would come back on a revision that may not work.
func ToUnblock(
	kind Adapter, obj *unstructured.Unstructured, own []*corev1.Pod, updated func(*corev1.Pod) bool,
) []*corev1.Pod {
	if kind.Kind().Kind != "StatefulSet" || onDelete(obj) {
		return nil
	}
	first := number(obj, "spec", "ordinals", "start") + number(obj, ordinalPartition...)
	blocking := slices.DeleteFunc(slices.Clone(own),
		func(pod *corev1.Pod) bool { return updated(pod) || ordinalOf(pod) < first || tide.Ready(pod) })
	unproven := func(pod *corev1.Pod) bool { return updated(pod) && !tide.Ready(pod) }
	if len(blocking) == 0 || !slices.ContainsFunc(own, unproven) {
		return blocking
	}
	status := kind.Observe(obj)
	return slices.DeleteFunc(blocking, func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName != "" && pod.Labels[appsv1.ControllerRevisionHashLabelKey] == status.CurrentRevision
	})
}
