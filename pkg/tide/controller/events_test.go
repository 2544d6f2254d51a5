package controller

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
)

func TestPlansAreAskedForUntilEveryLatePodIsTold(t *testing.T) {
	late := make([]plan.Decision, 2*maxLateEvents+1)
	for i := range late {
		late[i].Reason = plan.ReasonNoSuitableNode
		late[i].Pod = &tide.Pod{Pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: types.UID(fmt.Sprint(i))}}}
	}
	recorder := events.NewFakeRecorder(2 * len(late))
	r, memory, pool := &reconciler{recorder: recorder}, &poolMemory{}, &tide.Pool{Object: &v1alpha1.TideNodePool{}}
	for i, want := range []bool{true, true, false, false} {
		if more := r.recordLatePods(memory, pool, late); more != want {
			t.Errorf("plan %d asks for another: %t", i, more)
		}
	}
	if len(recorder.Events) != len(late) {
		t.Errorf("%d events for %d pods", len(recorder.Events), len(late))
	}
}
