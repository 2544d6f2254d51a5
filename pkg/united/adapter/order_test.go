package adapter

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

func TestAnOldPodThatMayRecoverIsNotMovedToABrokenRevision(t *testing.T) {
	obj := New(statefulSet{})
	obj.Object["status"] = map[string]any{"currentRevision": "old", "updateRevision": "new"}
	pod := func(name, revision, node string, ready corev1.ConditionStatus) *corev1.Pod {
		p := &corev1.Pod{Spec: corev1.PodSpec{NodeName: node}}
		p.Name, p.Labels = name, map[string]string{appsv1.ControllerRevisionHashLabelKey: revision}
		p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}
		return p
	}
	updated := func(p *corev1.Pod) bool { return p.Labels[appsv1.ControllerRevisionHashLabelKey] == "new" }
	lapsed, broken := pod("db-0", "old", "a", "False"), pod("db-1", "new", "a", "False")
	for name, tc := range map[string]struct {
		own     []*corev1.Pod
		deleted int
	}{
		"beside a new pod that is not ready": {[]*corev1.Pod{lapsed, broken}, 0},
		"beside one that is":                 {[]*corev1.Pod{lapsed, pod("db-1", "new", "a", "True")}, 1},
		"before any is made":                 {[]*corev1.Pod{lapsed}, 1},
		"with no node":                       {[]*corev1.Pod{pod("db-0", "old", "", "False"), broken}, 1},
		"of a release that was given up":     {[]*corev1.Pod{pod("db-0", "aborted", "a", "False"), broken}, 1},
	} {
		if got := ToUnblock(statefulSet{}, obj, tc.own, updated); len(got) != tc.deleted {
			t.Errorf("%s: %d pods are deleted, want %d", name, len(got), tc.deleted)
		}
	}
}
