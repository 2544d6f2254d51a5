package store

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	quota "k8s.io/apiserver/pkg/quota/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/batch"
)

// Strip drops the bulk of a pod, a pod's owner or a node, which no decision reads. It leaves other objects as they are.
func Strip(obj runtime.Object) {
	switch o := obj.(type) {
	case *corev1.Node:
		StripNode(o)
	case *appsv1.ReplicaSet:
		stripOwner(&o.ObjectMeta, &o.Spec.Template)
	case *appsv1.StatefulSet:
		stripOwner(&o.ObjectMeta, &o.Spec.Template)
	case *appsv1.DaemonSet:
		stripOwner(&o.ObjectMeta, &o.Spec.Template)
	case *appsv1.Deployment:
		o.ManagedFields, o.Annotations, o.Spec.Template = nil, nil, corev1.PodTemplateSpec{}
	case *batchv1.Job:
		stripBatchMeta(&o.ObjectMeta)
		o.Spec = batchv1.JobSpec{
			PodFailurePolicy:      o.Spec.PodFailurePolicy,
			ActiveDeadlineSeconds: o.Spec.ActiveDeadlineSeconds,
		}
		o.Status = batchv1.JobStatus{Conditions: o.Status.Conditions}
	case *batchv1.CronJob:
		stripBatchMeta(&o.ObjectMeta)
		o.Spec, o.Status = batchv1.CronJobSpec{}, batchv1.CronJobStatus{}
	case *corev1.Pod:
		stripPod(o)
	}
}

// StripNode drops the bulk of a node. Its images count only while it is lent.
func StripNode(o *corev1.Node) {
	o.ManagedFields, o.Status.VolumesAttached, o.Status.VolumesInUse = nil, nil, nil
	if tide.RecordedState(o) != tide.Offline {
		o.Status.Images = nil
	}
}

func stripBatchMeta(meta *metav1.ObjectMeta) {
	var kept map[string]string
	for _, key := range append([]string{v1alpha1.AnnotationRunTime}, batch.HistoryKeys...) {
		if value, ok := meta.Annotations[key]; ok {
			kept = labels.Merge(kept, labels.Set{key: value})
		}
	}
	meta.ManagedFields, meta.Labels, meta.Annotations = nil, nil, kept
}

func stripOwner(meta *metav1.ObjectMeta, template *corev1.PodTemplateSpec) {
	pod := corev1.Pod{Spec: template.Spec}
	stripPod(&pod)
	meta.ManagedFields, meta.Annotations, template.Spec = nil, nil, pod.Spec
}

// stripPod never writes into a slice or a map: an informer may pass a pod twice, and by then they are shared.
func stripPod(o *corev1.Pod) {
	if _, ok := o.Annotations[corev1.LastAppliedConfigAnnotation]; ok {
		o.Annotations = maps.Clone(o.Annotations)
		delete(o.Annotations, corev1.LastAppliedConfigAnnotation)
	}
	o.ManagedFields, o.Spec.EphemeralContainers, o.Spec.ImagePullSecrets = nil, nil, nil
	o.Status.PodIP, o.Status.PodIPs, o.Status.HostIP, o.Status.HostIPs = "", nil, "", nil
	o.Spec.Volumes = tide.Filter(o.Spec.Volumes,
		func(v corev1.Volume) bool { return tide.BearsOnPlacement(v) || tide.HoldsData(v) && tide.IsStateful(o) })
	o.Spec.InitContainers, o.Spec.Containers = stripContainers(o.Spec.InitContainers), stripContainers(o.Spec.Containers)
	o.Status.InitContainerStatuses = unlikeSpec(o, o.Spec.InitContainers, o.Status.InitContainerStatuses)
	o.Status.ContainerStatuses = unlikeSpec(o, o.Spec.Containers, o.Status.ContainerStatuses)
	o.Status.Conditions = tide.Filter(o.Status.Conditions, func(c corev1.PodCondition) bool {
		// Most pods are bound in the second of their creation, which tide.Pod.Bound then stands for.
		boundAtOnce := c.Type == corev1.PodScheduled && o.Spec.NodeName != "" &&
			!o.CreationTimestamp.Before(&c.LastTransitionTime)
		return !boundAtOnce && c.Type != corev1.PodInitialized && c.Type != corev1.ContainersReady &&
			c.Type != corev1.PodReadyToStartContainers
	})
}

func stripContainers(containers []corev1.Container) []corev1.Container {
	out := slices.Clone(containers)
	for i, c := range out {
		out[i] = corev1.Container{
			Name:               c.Name,
			Image:              c.Image,
			Ports:              c.Ports,
			Resources:          c.Resources,
			RestartPolicy:      c.RestartPolicy,
			RestartPolicyRules: c.RestartPolicyRules,
		}
	}
	return out
}

// unlikeSpec keeps the resources that the containers have, unless those are what their spec says anyway.
func unlikeSpec(pod *corev1.Pod, spec []corev1.Container, all []corev1.ContainerStatus) []corev1.ContainerStatus {
	var kept []corev1.ContainerStatus
	for _, s := range all {
		s = corev1.ContainerStatus{Name: s.Name, Resources: s.Resources, AllocatedResources: s.AllocatedResources}
		asInSpec := slices.ContainsFunc(spec, func(c corev1.Container) bool {
			return c.Name == s.Name && s.Resources != nil && quota.Equals(s.AllocatedResources, c.Resources.Requests) &&
				quota.Equals(s.Resources.Requests, c.Resources.Requests) && quota.Equals(s.Resources.Limits, c.Resources.Limits)
		})
		// A container with no status counts for nothing while a resize is infeasible.
		if !asInSpec || resourcehelper.IsPodResizeInfeasible(pod) {
			kept = append(kept, s)
		}
	}
	return kept
}
