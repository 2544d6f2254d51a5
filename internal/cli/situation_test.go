package cli

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/tidetest"
)

func TestWhoCountsAsWaiting(t *testing.T) {
	pool, nodes := tide.Resolve(tidetest.Pool("main", "0", "0")), tidetest.Nodes("main", 1, 4)
	ownPod, intolerant := tidetest.OnlinePod("web", "1"), tidetest.OfflinePod("batch", "1")
	ownPod.Annotations[v1alpha1.AnnotationDaemonSetPod], intolerant.Spec.Tolerations = "true", nil
	s, pools := &situation{}, tide.Pools{pool}
	for _, template := range []corev1.PodTemplateSpec{
		tidetest.OnlinePod("web", "1"), ownPod, tidetest.OfflinePod("batch", "1"), intolerant,
	} {
		s.pending = append(s.pending, pools.NewPod(&corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}))
	}
	if got := s.servicesWaiting(pool, nodes).Pods; got != 1 {
		t.Errorf("%d services wait, want 1", got)
	}
	if got := s.batchWaiting(pool, nodes).Pods; got != 1 {
		t.Errorf("%d batch pods wait, want 1", got)
	}
}
