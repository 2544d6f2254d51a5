package tide

import (
	"hash/fnv"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// Shape is a hash of all that the scheduler's filters read from a pod. It lets a plan treat a
// thousand replicas as one question.
type Shape uint64

func shapeOf(pod *corev1.Pod, requests corev1.ResourceList) Shape {
	essence := corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Labels: sharedLabels(pod)},
		Spec: corev1.PodSpec{
			SchedulerName:             pod.Spec.SchedulerName,
			Priority:                  pod.Spec.Priority,
			NodeSelector:              pod.Spec.NodeSelector,
			Affinity:                  pod.Spec.Affinity,
			Tolerations:               pod.Spec.Tolerations,
			TopologySpreadConstraints: pod.Spec.TopologySpreadConstraints,
			ResourceClaims:            pod.Spec.ResourceClaims,
			Overhead:                  requests,
		},
	}
	// Claims from one template are alike whatever their names, once they have been made.
	essence.Status.ResourceClaimStatuses = make([]corev1.PodResourceClaimStatus, len(pod.Status.ResourceClaimStatuses))
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			essence.Spec.Containers = append(essence.Spec.Containers, corev1.Container{Ports: containers[i].Ports})
		}
	}
	for _, v := range pod.Spec.Volumes {
		if v.Ephemeral != nil {
			essence.Name = pod.Name // its claim is named after the pod
		}
		if BearsOnPlacement(v) {
			essence.Spec.Volumes = append(essence.Spec.Volumes, v)
		}
	}
	raw, err := essence.Marshal()
	utilruntime.Must(err)
	h := fnv.New64a()
	_, _ = h.Write(raw) // a hash never fails
	return Shape(h.Sum64())
}

// ordinalLabels are those by which a StatefulSet or an Indexed Job tells its pods apart. They are no part of a shape.
var ordinalLabels = []string{appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel, batchv1.JobCompletionIndexAnnotation}

// sharedLabels leaves out the ordinal labels, unless the pod's own rules read them.
func sharedLabels(pod *corev1.Pod) map[string]string {
	labelled := func(key string) bool { return pod.Labels[key] != "" }
	if !slices.ContainsFunc(ordinalLabels, labelled) || readsOrdinals(pod) {
		return pod.Labels
	}
	shared := maps.Clone(pod.Labels)
	for _, key := range ordinalLabels {
		delete(shared, key)
	}
	return shared
}

func readsOrdinals(pod *corev1.Pod) bool {
	return slices.ContainsFunc(RequiredAffinityTerms(pod), func(term corev1.PodAffinityTerm) bool {
		return SelectsOrdinals(term.LabelSelector)
	}) || slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return SelectsOrdinals(c.LabelSelector) || slices.ContainsFunc(c.MatchLabelKeys, IsOrdinalLabel)
	})
}

// IsOrdinalLabel reports whether pods of one shape may differ in a label.
func IsOrdinalLabel(key string) bool { return slices.Contains(ordinalLabels, key) }

// SelectsOrdinals reports whether a selector may tell apart pods of one shape.
func SelectsOrdinals(selector *metav1.LabelSelector) bool {
	if selector == nil {
		return false
	}
	for key := range selector.MatchLabels {
		if IsOrdinalLabel(key) {
			return true
		}
	}
	return slices.ContainsFunc(selector.MatchExpressions,
		func(r metav1.LabelSelectorRequirement) bool { return IsOrdinalLabel(r.Key) })
}

// BearsOnPlacement reports whether a volume bears on where its pod can run.
func BearsOnPlacement(v corev1.Volume) bool {
	return v.Projected == nil && v.ConfigMap == nil && v.Secret == nil && v.DownwardAPI == nil && v.EmptyDir == nil
}

// TopologyKeys lists the keys of a pod's hard affinity, anti-affinity and spread rules.
func TopologyKeys(pod *corev1.Pod) []string {
	var keys []string
	for _, c := range pod.Spec.TopologySpreadConstraints {
		if c.WhenUnsatisfiable == corev1.DoNotSchedule {
			keys = append(keys, c.TopologyKey)
		}
	}
	for _, term := range RequiredAffinityTerms(pod) {
		keys = append(keys, term.TopologyKey)
	}
	return keys
}

// RequiredAffinityTerms lists a pod's hard terms of affinity and anti-affinity to other pods.
func RequiredAffinityTerms(pod *corev1.Pod) []corev1.PodAffinityTerm {
	var affinity, antiAffinity []corev1.PodAffinityTerm
	if a := pod.Spec.Affinity; a != nil && a.PodAffinity != nil {
		affinity = a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	if a := pod.Spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		antiAffinity = a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return slices.Concat(affinity, antiAffinity)
}

// Alone returns the pod without the rules that couple it to others. Those are the dear ones to
// check, and a node that refuses the pod alone refuses it anyway.
func (p *Pod) Alone() *Pod {
	if !p.Coupled {
		return p
	}
	pod, alone := *p.Pod, *p
	pod.Spec.TopologySpreadConstraints = nil
	if pod.Spec.Affinity != nil {
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: pod.Spec.Affinity.NodeAffinity}
	}
	alone.Pod, alone.Coupled, alone.Shape = &pod, false, ^p.Shape
	return &alone
}
