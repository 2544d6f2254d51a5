package workload

import (
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/utils/ptr"

	"tidegate.dev/tidegate/pkg/tide"
)

// Template is what the owner makes its next pod from, or nil if that is not known.
func (o *Owner) Template() *corev1.PodTemplateSpec {
	switch {
	case o.ReplicaSet != nil:
		return &o.ReplicaSet.Spec.Template
	case o.StatefulSet != nil:
		return &o.StatefulSet.Spec.Template
	}
	return nil
}

// Replacement is the pod that the owner will make in this one's place, or the pod itself if the two are alike.
//
// It starts from the pod, which shows what admission adds, such as sidecars and default requests. It takes
// from the template what has changed in either since the pod was made.
func Replacement(pod *corev1.Pod, o *Owner) *corev1.Pod {
	out, changed := *pod, false
	// These claims go with the pod, and the replacement's are new.
	ephemeral := func(v corev1.Volume) bool { return v.Ephemeral != nil }
	if slices.ContainsFunc(pod.Spec.Volumes, ephemeral) {
		out.Spec.Volumes, changed = slices.DeleteFunc(slices.Clone(pod.Spec.Volumes), ephemeral), true
	}
	if template := o.Template(); template != nil {
		if containers, larger := withLargerRequests(pod.Spec.Containers, template.Spec.Containers); larger {
			out.Spec.Containers, changed = containers, true
		}
		if containers, larger := withLargerRequests(pod.Spec.InitContainers, template.Spec.InitContainers); larger {
			out.Spec.InitContainers, changed = containers, true
		}
		if mayBeOutdated(pod, o) {
			takeSchedulingRules(&out.Spec, &template.Spec)
			changed = true
		}
	}
	if !changed {
		return pod
	}
	return &out
}

// withLargerRequests undoes a resize that shrank the pod, and adds containers that only the template has.
func withLargerRequests(own, template []corev1.Container) (containers []corev1.Container, larger bool) {
	containers = own
	for _, want := range template {
		want.Resources.Requests = tide.DefaultedRequests(want.Resources)
		i := slices.IndexFunc(own, func(c corev1.Container) bool { return c.Name == want.Name })
		if i < 0 {
			containers, larger = append(slices.Clip(containers), want), true
			continue
		}
		for name, quantity := range want.Resources.Requests {
			if quantity.Cmp(own[i].Resources.Requests[name]) > 0 {
				containers, larger = slices.Clone(containers), true
				containers[i].Resources.Requests = quota.Max(own[i].Resources.Requests, want.Resources.Requests)
				break
			}
		}
	}
	return containers, larger
}

// mayBeOutdated is false under a Deployment, which never edits a ReplicaSet's template.
func mayBeOutdated(pod *corev1.Pod, o *Owner) bool {
	if sts := o.StatefulSet; sts != nil {
		return pod.Labels[appsv1.ControllerRevisionHashLabelKey] != sts.Status.UpdateRevision && !belowPartition(pod, sts)
	}
	return o.Deployment == nil
}

// belowPartition reports whether the StatefulSet makes the pod again from its current revision, and not its template.
func belowPartition(pod *corev1.Pod, sts *appsv1.StatefulSet) bool {
	rolling := sts.Spec.UpdateStrategy.RollingUpdate
	ordinal, err := strconv.Atoi(pod.Labels[appsv1.PodIndexLabel])
	if rolling == nil || err != nil {
		return false
	}
	start := ptr.Deref(sts.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start
	return ordinal < int(start+ptr.Deref(rolling.Partition, 0))
}

// takeSchedulingRules keeps the pod's own rules where the template has none, since admission may add them again.
func takeSchedulingRules(spec, template *corev1.PodSpec) {
	spec.NodeSelector = labels.Merge(spec.NodeSelector, template.NodeSelector)
	if template.Affinity != nil {
		spec.Affinity = template.Affinity
	}
	if len(template.TopologySpreadConstraints) > 0 {
		spec.TopologySpreadConstraints = template.TopologySpreadConstraints
	}
	spec.Tolerations = slices.Concat(spec.Tolerations, template.Tolerations)
}
