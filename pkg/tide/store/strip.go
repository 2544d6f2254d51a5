package store

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/lru"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/batch"
)

// sharedWorkloads is how many workloads keep a pod for their next ones to share parts with.
const sharedWorkloads = 10_000

// NewStripper returns an informer transform that drops the bulk of pods, their owners and nodes, which no decision
// reads. What is left of a pod is mostly the same in its siblings, so they share one copy.
func NewStripper() cache.TransformFunc {
	siblings := lru.New(sharedWorkloads)
	return func(obj any) (any, error) {
		if o, ok := obj.(runtime.Object); ok {
			Strip(o)
		}
		if pod, ok := obj.(*corev1.Pod); ok {
			if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
				last, _ := siblings.Get(owner.UID)
				if sibling, ok := last.(*corev1.Pod); ok {
					shareParts(pod, sibling)
				}
				siblings.Add(owner.UID, pod)
			}
		}
		return obj, nil
	}
}

// Strip drops the bulk of a pod, a pod's owner or a node, and leaves other objects as they are.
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
	o.ManagedFields, o.Spec.EphemeralContainers, o.Spec.ImagePullSecrets, o.Status.PodIPs, o.Status.HostIPs = nil, nil, nil, nil, nil
	o.Spec.Volumes = only(o.Spec.Volumes,
		func(v corev1.Volume) bool { return tide.BearsOnPlacement(v) || tide.HoldsData(v) && tide.IsStateful(o) })
	o.Spec.InitContainers, o.Spec.Containers = stripContainers(o.Spec.InitContainers), stripContainers(o.Spec.Containers)
	o.Status.InitContainerStatuses = stripStatuses(o.Status.InitContainerStatuses)
	o.Status.ContainerStatuses = stripStatuses(o.Status.ContainerStatuses)
	o.Status.Conditions = only(o.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type != corev1.PodInitialized && c.Type != corev1.ContainersReady &&
			c.Type != corev1.PodReadyToStartContainers
	})
}

// only copies, so that the room of what it drops is freed.
func only[T any](all []T, keep func(T) bool) (kept []T) {
	for _, v := range all {
		if keep(v) {
			kept = append(kept, v)
		}
	}
	return kept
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

func stripStatuses(statuses []corev1.ContainerStatus) []corev1.ContainerStatus {
	out := slices.Clone(statuses)
	for i, s := range out {
		out[i] = corev1.ContainerStatus{Name: s.Name, Resources: s.Resources, AllocatedResources: s.AllocatedResources}
	}
	return out
}

func shareParts(pod, sibling *corev1.Pod) {
	share(&pod.Labels, sibling.Labels)
	share(&pod.Annotations, sibling.Annotations)
	share(&pod.OwnerReferences, sibling.OwnerReferences)
	share(&pod.Finalizers, sibling.Finalizers)
	share(&pod.Spec.InitContainers, sibling.Spec.InitContainers)
	share(&pod.Spec.Containers, sibling.Spec.Containers)
	share(&pod.Spec.NodeSelector, sibling.Spec.NodeSelector)
	share(&pod.Spec.Affinity, sibling.Spec.Affinity)
	share(&pod.Spec.Tolerations, sibling.Spec.Tolerations)
	share(&pod.Spec.TopologySpreadConstraints, sibling.Spec.TopologySpreadConstraints)
	share(&pod.Spec.SecurityContext, sibling.Spec.SecurityContext)
	share(&pod.Status.InitContainerStatuses, sibling.Status.InitContainerStatuses)
	share(&pod.Status.ContainerStatuses, sibling.Status.ContainerStatuses)
	share(&pod.Status.Resources, sibling.Status.Resources)
	share(&pod.Status.AllocatedResources, sibling.Status.AllocatedResources)
}

func share[T any](own *T, other T) {
	if equality.Semantic.DeepEqual(*own, other) {
		*own = other
	}
}
