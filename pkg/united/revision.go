package united

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/utils/ptr"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/united/adapter"
)

// Revision is one version of spec.template and of the subsets' patches.
type Revision struct {
	Name string
	Kind adapter.Adapter
	// Template is an object of that kind, with no name.
	Template *unstructured.Unstructured
	// subsets is nil for a revision that follows the spec's patches.
	subsets map[string]SubsetRevision
}

// SubsetRevision is what a revision runs in one subset.
type SubsetRevision struct {
	Patch *runtime.RawExtension `json:"patch,omitempty"`
	// PodRevision is the revision label of its pods. It names an earlier revision if that ran the same pods, so that
	// none is replaced for an edit that does not concern it.
	PodRevision string `json:"podRevision"`
}

// PodRevision is the revision label of the revision's pods in a subset.
func (r *Revision) PodRevision(subset string) string {
	return cmp.Or(r.subsets[subset].PodRevision, r.Name)
}

// Runs reports whether the pod is one of the revision's.
func (r *Revision) Runs(pod *corev1.Pod) bool {
	return pod.Labels[v1alpha1.LabelRevision] == r.PodRevision(pod.Labels[v1alpha1.LabelSubset])
}

// SamePods reports whether going from one revision to the other replaces no pod of a subset.
func (r *Revision) SamePods(other *Revision, subset string) bool {
	return r.PodRevision(subset) == other.PodRevision(subset)
}

// Knows is false for a subset that came later, with a patch that the revision has never run.
func (r *Revision) Knows(subset string) bool {
	_, ok := r.subsets[subset]
	return ok || r.subsets == nil
}

// subset returns the subset with the patch that it has in this revision.
func (r *Revision) subset(s *v1alpha1.Subset) *v1alpha1.Subset {
	stored, ok := r.subsets[s.Name]
	if !ok {
		return s
	}
	patched := *s
	patched.Patch = stored.Patch
	return &patched
}

// RevisionData is what the ControllerRevision of a UnitedDeployment holds.
type RevisionData struct {
	Spec RevisionSpec `json:"spec"`
}

// RevisionSpec is the part of a spec that has revisions.
type RevisionSpec struct {
	Template v1alpha1.SubsetTemplate `json:"template"`
}

// NewRevision parses a template.
func NewRevision(name string, template *v1alpha1.SubsetTemplate) (*Revision, error) {
	for _, kind := range adapter.All() {
		t := kind.Template(template)
		if t == nil {
			continue
		}
		var spec map[string]any
		if err := kjson.Unmarshal(t.Spec.Raw, &spec); err != nil {
			return nil, fmt.Errorf("spec.template: %w", err)
		}
		obj := adapter.New(kind)
		obj.SetLabels(maps.Clone(t.Metadata.Labels))
		obj.SetAnnotations(maps.Clone(t.Metadata.Annotations))
		obj.Object["spec"] = spec
		if err := kind.Check(obj); err != nil {
			return nil, fmt.Errorf("spec.template: %w", err)
		}
		return &Revision{Name: name, Kind: kind, Template: obj}, nil
	}
	return nil, errors.New("spec.template holds no template")
}

// RevisionName names the first revision of the template as it is now. Those that differ from it in a patch alone have
// other names: see NewestRevision.
func RevisionName(ud *v1alpha1.UnitedDeployment) string {
	return ud.Name + "-" + Hash(ud.Spec.Template, ptr.Deref(ud.Status.CollisionCount, 0))
}

// Hash is ten characters that stand for the JSON of some values. It is stored in names and labels:
// a release that changed it would replace every pod.
func Hash(values ...any) string {
	raw, err := json.Marshal(values)
	utilruntime.Must(err)
	// A second round puts the keys of embedded JSON in order.
	var canonical any
	utilruntime.Must(kjson.Unmarshal(raw, &canonical))
	raw, err = json.Marshal(canonical)
	utilruntime.Must(err)
	digest := sha256.Sum256(raw)
	return hex.EncodeToString(digest[:5])
}

// ParseRevision reads a stored revision.
func ParseRevision(stored *appsv1.ControllerRevision) (*Revision, error) {
	var data RevisionData
	if err := json.Unmarshal(stored.Data.Raw, &data); err != nil {
		return nil, err
	}
	rev, err := NewRevision(stored.Name, &data.Spec.Template)
	if err != nil {
		return nil, err
	}
	rev.subsets, err = SubsetsOf(stored)
	return rev, err
}
