package watermark

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
)

func TestAStrippedPodKeepsItsSide(t *testing.T) {
	spec := &v1alpha1.TideNodePool{}
	spec.Name, spec.Spec.Tide.Kueue = "main", &v1alpha1.Kueue{Cohort: "tide"}
	pools := tide.Pools{tide.Resolve(spec)}
	flavor := map[string]string{v1alpha1.LabelPool: "main", v1alpha1.LabelNodeType: "offline"}
	var term corev1.NodeSelectorTerm
	for key, value := range flavor {
		term.MatchExpressions = append(term.MatchExpressions,
			corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}})
	}
	required := &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}}

	var plain, labelled, selecting, requiring, static, operators corev1.Pod
	labelled.Labels = map[string]string{v1alpha1.LabelPodType: "offline"}
	selecting.Spec.NodeSelector = flavor
	requiring.Spec.Affinity = &corev1.Affinity{
		NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required},
	}
	static.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "hash"}
	operators.Annotations = map[string]string{v1alpha1.AnnotationDaemonSetPod: "true"}
	for pod, want := range map[*corev1.Pod]tide.Side{
		&plain: tide.OnlineSide, &static: tide.NoSide, &operators: tide.NoSide,
		&labelled: tide.OfflineSide, &selecting: tide.OfflineSide, &requiring: tide.OfflineSide,
	} {
		obj, err := stripPod(pod)
		if stripped, ok := obj.(*corev1.Pod); err != nil || !ok || pools.SideOf(stripped) != want {
			t.Errorf("%v is not %q once stripped: %v", pod, want, err)
		}
	}
}
