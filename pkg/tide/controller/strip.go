package controller

import (
	corev1 "k8s.io/api/core/v1"

	"tidegate.dev/tidegate/pkg/tide"
)

// Strip is an informer transform that drops the bulk of pods and nodes, which no decision reads.
func Strip(obj any) (any, error) {
	switch o := obj.(type) {
	case *corev1.Node:
		stripNode(o)
	case *corev1.Pod:
		o.ManagedFields = nil
		delete(o.Annotations, corev1.LastAppliedConfigAnnotation)
		o.Spec.EphemeralContainers, o.Spec.ImagePullSecrets = nil, nil
		var volumes []corev1.Volume
		for _, v := range o.Spec.Volumes {
			if tide.Schedules(v) {
				volumes = append(volumes, v)
			}
		}
		o.Spec.Volumes = volumes
		for _, containers := range [][]corev1.Container{o.Spec.InitContainers, o.Spec.Containers} {
			for i, c := range containers {
				containers[i] = corev1.Container{Name: c.Name, Ports: c.Ports, Resources: c.Resources, RestartPolicy: c.RestartPolicy, RestartPolicyRules: c.RestartPolicyRules}
			}
		}
		for _, statuses := range [][]corev1.ContainerStatus{o.Status.InitContainerStatuses, o.Status.ContainerStatuses} {
			for i, s := range statuses {
				statuses[i] = corev1.ContainerStatus{Name: s.Name, Resources: s.Resources, AllocatedResources: s.AllocatedResources}
			}
		}
	}
	return obj, nil
}

func stripNode(o *corev1.Node) {
	o.ManagedFields, o.Status.Images, o.Status.VolumesAttached, o.Status.VolumesInUse = nil, nil, nil, nil
}
