package rollout_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/rollout"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/united"
)

// updatedTo is a UnitedDeployment with a ready pod of each revision. Its current revision is v1.
func updatedTo(target string, running ...string) *rollout.United {
	u := &rollout.United{
		UnitedDeployment: &v1alpha1.UnitedDeployment{}, Rollout: &v1alpha1.Rollout{}, Now: time.Unix(1e9, 0),
		Revisions: map[string]*united.Revision{"v1": {Name: "v1"}, target: {Name: target}},
	}
	u.Rollout.Spec.TargetRevisionName, u.Status.CurrentRevision = target, "v1"
	u.Spec.Replicas, u.Spec.Topology.Subsets = new(int32(2)), []v1alpha1.Subset{{Name: "a"}}
	u.Status.Conditions = []metav1.Condition{{Type: v1alpha1.UnitedValid, Status: metav1.ConditionTrue}}
	for _, revision := range running {
		pod := &corev1.Pod{}
		pod.Labels = map[string]string{v1alpha1.LabelSubset: "a", v1alpha1.LabelRevision: revision}
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		u.Pods = append(u.Pods, pod)
	}
	return u
}

func TestAnOldPodThatNeverStopsIsWaitedForOnlyUntilItIsOverdue(t *testing.T) {
	u, order := updatedTo("v2", "v1", "v2"), &rollout.Order{Target: "v2", Source: "v1"}
	u.Pods[0].DeletionTimestamp = &metav1.Time{Time: u.Now}
	view, err := u.View(order)
	if err != nil || view.Old != 1 || !view.Until.Equal(u.Now.Add(tide.StopMargin)) {
		t.Errorf("while it may still stop: %+v, %v", view, err)
	}
	u.Now = view.Until
	if view, err := u.View(order); err != nil || view.Old != 0 {
		t.Errorf("once it is overdue: %+v, %v", view, err)
	}
}

func TestAFirstRunLeavesOnlyARevisionThatHasPods(t *testing.T) {
	for want, u := range map[string]*rollout.United{"v1": updatedTo("v2", "v1", "v2"), "v2": updatedTo("v2", "v2")} {
		if view, err := u.View(nil); err != nil || view.Running != want {
			t.Errorf("the run would leave %s, want %s: %v", view.Running, want, err)
		}
	}
}
