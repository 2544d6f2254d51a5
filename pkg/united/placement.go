package united

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/united/adapter"
)

// Placement stands for all that a subset adds to its pods.
func Placement(s *v1alpha1.Subset) string {
	return Hash(s.NodeSelectorTerm, append([]corev1.Toleration{}, s.Tolerations...), s.Patch)
}

// NodeSelector matches a subset's nodes. With no requirement it is nil, and all nodes match.
func NodeSelector(s *v1alpha1.Subset) (*nodeaffinity.NodeSelector, error) {
	if len(s.NodeSelectorTerm.MatchExpressions)+len(s.NodeSelectorTerm.MatchFields) == 0 {
		return nil, nil //nolint:nilnil // see above
	}
	return nodeaffinity.NewNodeSelector(
		&corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{s.NodeSelectorTerm}})
}

// maxInPlaceName leaves room for the hash that a StatefulSet or a CloneSet adds to its name in a label of its pods.
const maxInPlaceName = validation.DNS1123LabelMaxLength - len("-0123456789")

// ChildName is derived, so that a stale cache makes no duplicate.
func ChildName(ud *v1alpha1.UnitedDeployment, s *v1alpha1.Subset, rev *Revision) string {
	name := ud.Name + "-" + s.Name
	switch {
	case !rev.Kind.InPlace():
		return name + "-" + Hash(rev.PodRevision(s.Name), Placement(rev.subset(s)))
	case s.ChildName != "":
		return s.ChildName
	case len(name) > maxInPlaceName:
		hash := "-" + Hash(ud.Name, s.Name)
		return strings.TrimRight(name[:maxInPlaceName-len(hash)], "-.") + hash
	}
	return name
}

// Render returns the child that runs a revision in a subset.
func Render(
	ud *v1alpha1.UnitedDeployment, s *v1alpha1.Subset, rev *Revision, settings adapter.Settings,
) (*unstructured.Unstructured, error) {
	child, s := rev.Template.DeepCopy(), rev.subset(s)
	own := labels.Set{
		v1alpha1.LabelUnitedDeployment: ud.Name, v1alpha1.LabelSubset: s.Name,
		v1alpha1.LabelRevision: rev.PodRevision(s.Name), v1alpha1.LabelPlacement: Placement(s),
	}
	child.SetNamespace(ud.Namespace)
	child.SetName(ChildName(ud, s, rev))
	child.SetLabels(labels.Merge(labels.Merge(child.GetLabels(), ud.Spec.Selector.MatchLabels), own))
	child.SetOwnerReferences(
		[]metav1.OwnerReference{*metav1.NewControllerRef(ud, v1alpha1.GroupVersion.WithKind("UnitedDeployment"))})

	if err := place(child, s); err != nil {
		return nil, fmt.Errorf("subset %s: %w", s.Name, err)
	}
	if s.Patch != nil {
		child.SetAnnotations(
			labels.Merge(child.GetAnnotations(), labels.Set{v1alpha1.AnnotationSubsetPatch: string(s.Patch.Raw)}))
		if err := patch(child, s.Patch.Raw); err != nil {
			return nil, fmt.Errorf("the patch of subset %s: %w", s.Name, err)
		}
	}

	selector := ud.Spec.Selector.DeepCopy()
	selector.MatchLabels = labels.Merge(selector.MatchLabels, labels.Set{v1alpha1.LabelSubset: s.Name})
	if !rev.Kind.InPlace() {
		selector.MatchLabels = labels.Merge(selector.MatchLabels, own)
	}
	if err := Select(child, selector, own); err != nil {
		return nil, fmt.Errorf("subset %s: %w", s.Name, err)
	}
	return child, rev.Kind.Configure(child, settings)
}

// Select adds labels to a workload's pods, and gives it a selector, which must then match them.
func Select(workload *unstructured.Unstructured, selector *metav1.LabelSelector, extra labels.Set) error {
	var metadata metav1.ObjectMeta
	if err := adapter.Decode(workload, &metadata, "spec", "template", "metadata"); err != nil {
		return fmt.Errorf("the pod template's metadata: %w", err)
	}
	podLabels := labels.Merge(metadata.Labels, extra)
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return fmt.Errorf("spec.selector: %w", err)
	}
	if !parsed.Matches(podLabels) {
		return errors.New("spec.selector does not match the pod template's labels")
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(selector)
	return errors.Join(err, unstructured.SetNestedField(workload.Object, content, "spec", "selector"),
		unstructured.SetNestedStringMap(workload.Object, podLabels, "spec", "template", "metadata", "labels"))
}

// place adds the subset's node requirements and tolerations. Only those two fields pass through
// typed values, so that fields which this build does not know are kept.
func place(child *unstructured.Unstructured, s *v1alpha1.Subset) error {
	var spec corev1.PodSpec
	if err := adapter.Decode(child, &spec, "spec", "template", "spec"); err != nil {
		return fmt.Errorf("the pod template: %w", err)
	}
	selector, err := NodeSelector(s)
	if err != nil {
		return fmt.Errorf("nodeSelectorTerm: %w", err)
	}
	placed := podPlacement{Tolerations: append(spec.Tolerations, s.Tolerations...)}
	if selector != nil {
		terms := []corev1.NodeSelectorTerm{{}}
		if a := spec.Affinity; a != nil && a.NodeAffinity != nil &&
			a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.Size() > 0 {
			terms = a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
		}
		for i := range terms {
			terms[i].MatchExpressions = append(terms[i].MatchExpressions, s.NodeSelectorTerm.MatchExpressions...)
			terms[i].MatchFields = append(terms[i].MatchFields, s.NodeSelectorTerm.MatchFields...)
		}
		placed.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: terms},
		}}
	}
	raw, err := json.Marshal(map[string]podPlacement{"spec": placed})
	if err != nil {
		return err
	}
	return patch(child, raw)
}

type podPlacement struct {
	Affinity    *corev1.Affinity    `json:"affinity,omitempty"`
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
}

// patch strategic-merges JSON into the pod template.
func patch(child *unstructured.Unstructured, raw []byte) error {
	var changes map[string]any
	if err := kjson.Unmarshal(raw, &changes); err != nil {
		return err
	}
	for field := range changes {
		if field != "metadata" && field != "spec" {
			return fmt.Errorf("a pod template has metadata and spec, but no %q", field)
		}
	}
	template, _, err := unstructured.NestedMap(child.Object, "spec", "template")
	if err != nil || template == nil {
		return errors.New("spec.template must hold a pod template")
	}
	merged, err := strategicpatch.StrategicMergeMapPatch(template, changes, corev1.PodTemplateSpec{})
	if err != nil {
		return err
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(merged, &corev1.PodTemplateSpec{}); err != nil {
		return err
	}
	return unstructured.SetNestedMap(child.Object, merged, "spec", "template")
}
