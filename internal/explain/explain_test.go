package explain_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tidegate.dev/tidegate/internal/explain"
	"tidegate.dev/tidegate/internal/sandbox"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan/plantest"
)

type world = plantest.World

func TestNode(t *testing.T) {
	web := sandbox.OnlinePod("web", "1")
	for want, given := range map[string]func(*world){
		"is held by PodDisruptionBudget web": func(w *world) { w.AddPods(web, "a", "a"); w.MinAvailable["web"] = 2 },
		"is its service's only replica":      func(w *world) { w.AddPods(web, "a") },
		"no offline pod waits":               func(w *world) { w.AddPods(web, "a", "a") },
		"the pool is paused":                 func(w *world) { w.Spec.Spec.Tide.Paused = true },
		"must last for lendAfter":            func(w *world) { w.Spec.Spec.Tide.LendAfter.Duration = 2 * time.Hour },
		"call for 1 online nodes":            func(w *world) { w.Spec.Status.Cluster.Scaling.DesiredCapacity = 1 },
		"No TideNodePool selects it":         func(w *world) { w.PutNode(sandbox.Node("a", "other", 4)) },
		"waits for 1 offline pods": func(w *world) {
			w.AddNodes(tide.Reclaiming, 4, "a")
			w.AddPods(sandbox.OfflinePod("batch", "1"), "a")
		},
	} {
		w := plantest.New()
		w.AddNodes(tide.Online, 4, "a")
		w.Spec.Status.Counts.Online = 1
		given(w)
		s := w.Snapshot()
		if got := strings.Join(explain.Node(&s, s.Node("a"), w.Now), " "); !strings.Contains(got, want) {
			t.Errorf("%q does not contain %q", got, want)
		}
	}
}

func TestPendingPod(t *testing.T) {
	intolerant := sandbox.OfflinePod("batch", "1")
	intolerant.Spec.Tolerations = nil
	for _, tc := range []struct {
		node tide.State
		pod  corev1.PodTemplateSpec
		want string
	}{
		{tide.Reclaiming, sandbox.OnlinePod("web", "1"), "1 nodes that suit it are being reclaimed"},
		{tide.Offline, sandbox.OnlinePod("web", "5"), "The cluster needs another node"},
		{tide.Offline, intolerant, "It does not tolerate tidegate.dev/evict-online"},
		{tide.Online, sandbox.OfflinePod("batch", "1"), "Node a is not lent"},
	} {
		w := plantest.New()
		w.AddNodes(tc.node, 4, "a")
		w.AddPods(tc.pod, "")
		s := w.Snapshot()
		if got := strings.Join(explain.Pod(&s, s.Pending[0], w.Now), " "); !strings.Contains(got, tc.want) {
			t.Errorf("%q does not contain %q", got, tc.want)
		}
	}
}
