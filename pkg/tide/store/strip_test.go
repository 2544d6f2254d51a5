package store

import (
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/tidetest"
)

// cached passes a pod of a workload through the transform twice, as an informer may.
func cached(t *testing.T, strip func(any) (any, error), workload, cpu string, edit func(*corev1.Pod)) *corev1.Pod {
	t.Helper()
	template := tidetest.OnlinePod(workload, cpu)
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.OwnerReferences = []metav1.OwnerReference{{UID: types.UID(workload), Controller: new(true)}}
	pod.CreationTimestamp, pod.Spec.NodeName = metav1.Unix(100, 0), "a"
	pod.Status.Conditions = []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: pod.CreationTimestamp},
		{Type: corev1.PodInitialized},
		{Type: corev1.PodReady, Status: corev1.ConditionTrue},
	}
	container := pod.Spec.Containers[0].DeepCopy()
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{
		{Name: container.Name, Resources: &container.Resources, AllocatedResources: container.Resources.Requests.DeepCopy()},
	}
	edit(pod)
	whole := pod.DeepCopy()
	for range 2 {
		if _, err := strip(pod); err != nil {
			t.Fatal(err)
		}
	}
	want, got := tide.Pools{}.NewPod(whole), tide.Pools{}.NewPod(pod)
	got.Pod, want.Pod = nil, nil
	options := resourcehelper.PodResourcesOptions{UseStatusResources: true}
	if diff := cmp.Diff(want, got) + cmp.Diff(whole.ObjectMeta, pod.ObjectMeta) +
		cmp.Diff(resourcehelper.PodLimits(whole, options), resourcehelper.PodLimits(pod, options)); diff != "" {
		t.Errorf("stripping changed what a plan reads (-want +got):\n%s", diff)
	}
	return pod
}

func asItIs(*corev1.Pod) {}

func TestStrippingKeepsWhatAPlanReads(t *testing.T) {
	cpu := func(amount string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
	}
	for name, edit := range map[string]func(*corev1.Pod){
		"bound long after its creation": func(p *corev1.Pod) { p.Status.Conditions[0].LastTransitionTime = metav1.Unix(200, 0) },
		"refused in the second of its creation": func(p *corev1.Pod) {
			p.Spec.NodeName = ""
			p.Status.Conditions[0].Status, p.Status.Conditions[0].Reason = corev1.ConditionFalse, corev1.PodReasonUnschedulable
		},
		"shrinking, and still allocated more": func(p *corev1.Pod) { p.Status.ContainerStatuses[0].AllocatedResources = cpu("2") },
		"shrinking, and still running with more": func(p *corev1.Pod) {
			p.Status.ContainerStatuses[0].Resources.Requests = cpu("2")
		},
		"losing a limit": func(p *corev1.Pod) { p.Status.ContainerStatuses[0].Resources.Limits = cpu("2") },
		"refused a resize of another container": func(p *corev1.Pod) {
			p.Status.Conditions = append(p.Status.Conditions,
				corev1.PodCondition{Type: corev1.PodResizePending, Status: corev1.ConditionTrue, Reason: corev1.PodReasonInfeasible})
		},
		"with other labels and annotations than its sibling": func(p *corev1.Pod) {
			p.Labels, p.Annotations = map[string]string{"app": "other", "own": ""}, map[string]string{"cost": "2"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			strip := NewStripper()
			cached(t, strip, "web", "1", func(p *corev1.Pod) { p.Annotations = map[string]string{"cost": "1", "more": "1"} })
			cached(t, strip, "web", "1", edit)
		})
	}
}

func TestPodsShareOnlyWhatIsEqual(t *testing.T) {
	strip := NewStripper()
	first, second := cached(t, strip, "web", "1", asItIs), cached(t, strip, "web", "1", asItIs)
	resized, stranger := cached(t, strip, "web", "2", asItIs), cached(t, strip, "api", "1", asItIs)
	requests := func(pod *corev1.Pod) uintptr {
		return reflect.ValueOf(pod.Spec.Containers[0].Resources.Requests).Pointer()
	}
	if requests(first) != requests(second) || requests(first) != requests(stranger) {
		t.Error("equal requests are not shared")
	}
	if &first.OwnerReferences[0] != &second.OwnerReferences[0] {
		t.Error("equal owners are not shared")
	}
	if requests(second) == requests(resized) {
		t.Error("a resized pod shares its siblings' requests")
	}
	if len(first.Status.ContainerStatuses) > 0 || len(first.Status.Conditions) > 1 {
		t.Errorf("a status that says nothing new is kept: %v", first.Status)
	}
}
