package fit

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"tidegate.dev/tidegate/pkg/tide"
)

// podInfo is a pod as the plugins see it.
type podInfo struct {
	*shapeInfo
	pod *corev1.Pod
}

// shapeInfo is what the pods of one shape share: their requests added up, their affinity parsed, and their labels.
type shapeInfo struct {
	*framework.PodInfo
	labels map[string]string
}

func newShapeInfo(pod *corev1.Pod) *shapeInfo {
	// A pod whose affinity cannot be parsed still takes its room, as it does in the scheduler.
	info, _ := framework.NewPodInfo(pod)
	info.CalculateResource()
	info.Pod = nil // its siblings may outlive it
	return &shapeInfo{info, pod.Labels}
}

func (p *podInfo) GetPod() *corev1.Pod { return p.pod }

// label spares an index of all pods the reading of each one's own labels.
func (p *podInfo) label(key string) (string, bool) {
	labels := p.labels
	if tide.IsOrdinalLabel(key) {
		labels = p.pod.Labels
	}
	value, ok := labels[key]
	return value, ok
}
