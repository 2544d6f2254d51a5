package plan_test

import (
	"github.com/google/go-cmp/cmp"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/plantest"
)

func pin(w *world, node string, side tide.Side) {
	w.EditNode(node, func(n *corev1.Node) { n.Annotations[v1alpha1.AnnotationPin] = string(side) })
}

func TestPinsWindowsAndDryRuns(t *testing.T) {
	check(t, func(w *world) {
		w.AddNodes(tide.Offline, 4, "a")
		w.AddPods(offline("batch", "4"), "a")
	}, map[string]claim{
		"a node pinned online is reclaimed, and never lent": {func(w *world) {
			w.AddNodes(tide.Online, 4, "b")
			pin(w, "a", tide.OnlineSide)
			pin(w, "b", tide.OnlineSide)
		}, []string{"a Reclaiming", "a evicts batch"}},
		"a node pinned offline is not reclaimed for demand": {func(w *world) {
			pin(w, "a", tide.OfflineSide)
			w.AddPods(online("web", "1"), "")
		}, nil},
		"a pin lends without waiting for lendAfter": {func(w *world) {
			tideSpec(w).LendAfter.Duration = 2 * time.Hour
			w.AddNodes(tide.Online, 4, "b", "c")
			pin(w, "b", tide.OfflineSide)
		}, []string{"b Lending"}},
		"but not without a place for every pod": {func(w *world) {
			w.AddNodes(tide.Online, 4, "b", "c")
			w.AddPods(online("web", "3"), "b", "c")
			pin(w, "b", tide.OfflineSide)
		}, nil},
		"a window reclaims with no demand": {func(w *world) {
			tideSpec(w).Windows = []v1alpha1.Window{{Schedule: "0 12 * * *", Duration: metav1.Duration{Duration: time.Hour}, MinOnline: intstr.FromInt32(1)}}
			w.Now = w.Now.Add(-30 * time.Second)
		}, []string{"a Reclaiming", "a evicts batch"}},
		"a dry run changes nothing": {func(w *world) {
			tideSpec(w).DryRun = true
			w.AddNodes(tide.Online, 1, "b")
			w.AddPods(online("web", "4"), "")
		}, nil},
	})
}

func TestALaterWindowIsAnnounced(t *testing.T) {
	w := plantest.New()
	w.AddNodes(tide.Offline, 4, "a", "b", "c")
	tideSpec(w).Windows = []v1alpha1.Window{{Schedule: "0 15 * * *", Duration: metav1.Duration{Duration: time.Hour}, MinOnline: intstr.FromInt32(2)}}
	s := w.Snapshot()
	got := plan.Decide(s, plantest.Filters(t).Start(t.Context(), s.Nodes), w.Now).Outlooks["main"].NextReclaims
	want := []v1alpha1.ExpectedReclaim{{Time: metav1.NewTime(w.Now.Add(3*time.Hour - s.Pools[0].ReclaimTime)), Nodes: 2, LastNode: "b"}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}
