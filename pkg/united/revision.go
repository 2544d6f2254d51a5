package united

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/utils/ptr"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/united/adapter"
)

// Revision is one version of spec.template.
type Revision struct {
	Name string
	Kind adapter.Adapter
	// Template is an object of that kind, with no name.
	Template *unstructured.Unstructured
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

// RevisionName names the revision of the template as it is now.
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
	return NewRevision(stored.Name, &data.Spec.Template)
}
