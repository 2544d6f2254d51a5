package tide

import (
	"encoding/json"
	"fmt"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"tidegate.dev/tidegate/api/v1alpha1"
)

// MarksPatch returns the merge patch between two nodes' marks. Taints are one atomic list, so the
// patch carries the resourceVersion and fails if anyone else has written since.
func MarksPatch(from, to *corev1.Node) ([]byte, error) {
	marks := func(node *corev1.Node, resourceVersion string) ([]byte, error) {
		return json.Marshal(corev1.Node{
			ObjectMeta: metav1.ObjectMeta{ResourceVersion: resourceVersion, Labels: node.Labels, Annotations: node.Annotations},
			Spec:       corev1.NodeSpec{Taints: node.Spec.Taints},
		})
	}
	before, err := marks(from, "")
	if err != nil {
		return nil, fmt.Errorf("encoding node %s: %w", from.Name, err)
	}
	after, err := marks(to, from.ResourceVersion)
	if err != nil {
		return nil, fmt.Errorf("encoding node %s: %w", to.Name, err)
	}
	return jsonpatch.CreateMergePatch(before, after)
}

// WithAnnotation returns a copy of the pod with an annotation set, or for "", removed. The copy shares all
// but its annotations with the original.
func WithAnnotation(pod *corev1.Pod, key, value string) *corev1.Pod {
	out := *pod
	out.Annotations = labels.Merge(pod.Annotations, labels.Set{key: value})
	if value == "" {
		delete(out.Annotations, key)
	}
	return &out
}

// PodPatch returns the merge patch between two pods' annotations, owners, finalizers and scheduling gates. One that
// ChangesWhatOthersWrite fails if anyone else has written since. Any patch fails if the pod has been made anew.
func PodPatch(from, to *corev1.Pod) ([]byte, error) {
	// An empty map would be dropped whole, and with it the annotations that a cache does not keep.
	type metadata struct {
		UID             types.UID                `json:"uid,omitempty"`
		ResourceVersion string                   `json:"resourceVersion,omitempty"`
		Annotations     map[string]*string       `json:"annotations"`
		OwnerReferences *[]metav1.OwnerReference `json:"ownerReferences,omitempty"`
		Finalizers      *[]string                `json:"finalizers,omitempty"`
	}
	patch := metadata{UID: from.UID, Annotations: map[string]*string{}}
	for key := range labels.Merge(from.Annotations, to.Annotations) {
		if value, kept := to.Annotations[key]; !kept {
			patch.Annotations[key] = nil
		} else if value != from.Annotations[key] {
			patch.Annotations[key] = &value
		}
	}
	if !equality.Semantic.DeepEqual(from.OwnerReferences, to.OwnerReferences) {
		patch.OwnerReferences = &to.OwnerReferences
	}
	if !slices.Equal(from.Finalizers, to.Finalizers) {
		patch.Finalizers = &to.Finalizers
	}
	type spec struct {
		SchedulingGates []corev1.PodSchedulingGate `json:"schedulingGates"`
	}
	var gates *spec
	if !slices.Equal(from.Spec.SchedulingGates, to.Spec.SchedulingGates) {
		gates = &spec{to.Spec.SchedulingGates} // the API server refuses a list that would bring a gate back
	}
	if ChangesWhatOthersWrite(from, to) {
		patch.ResourceVersion = from.ResourceVersion
	}
	return json.Marshal(struct {
		Metadata metadata `json:"metadata"`
		Spec     *spec    `json:"spec,omitempty"`
	}{patch, gates})
}

// ChangesWhatOthersWrite reports whether an update could overwrite another writer's: it changes a list, which is written
// whole, or steers the deletion cost. Nothing that is added to a terminating pod matters.
func ChangesWhatOthersWrite(from, to *corev1.Pod) bool {
	return from.DeletionTimestamp == nil && (!slices.Equal(from.Finalizers, to.Finalizers) ||
		!equality.Semantic.DeepEqual(from.OwnerReferences, to.OwnerReferences) ||
		Steered(to) && !Steered(from) ||
		from.Annotations[v1alpha1.AnnotationDeletionCost] != to.Annotations[v1alpha1.AnnotationDeletionCost])
}

// OlderVersion compares two resource versions of one object. It is false if either cannot be read.
func OlderVersion(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0
}
