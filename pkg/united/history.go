package united

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
)

// A ControllerRevision's data is the template, and never changes. What it runs in each subset is an annotation, which
// gains an entry when a subset is added.

// History is a UnitedDeployment's ControllerRevisions, newest first.
type History []*appsv1.ControllerRevision

// HistoryOf puts revisions in order.
func HistoryOf(revisions []appsv1.ControllerRevision) History {
	h := tide.Pointers(revisions)
	slices.SortFunc(h, func(a, b *appsv1.ControllerRevision) int {
		return cmp.Or(cmp.Compare(b.Revision, a.Revision), cmp.Compare(a.Name, b.Name))
	})
	return h
}

// SubsetsOf returns nil for a revision that was stored without them.
func SubsetsOf(stored *appsv1.ControllerRevision) (subsets map[string]SubsetRevision, err error) {
	if raw, ok := stored.Annotations[v1alpha1.AnnotationSubsets]; ok {
		if err := json.Unmarshal([]byte(raw), &subsets); err != nil {
			return nil, fmt.Errorf("annotation %s cannot be read: %w", v1alpha1.AnnotationSubsets, err)
		}
	}
	return subsets, nil
}

func setSubsets(stored *appsv1.ControllerRevision, subsets map[string]SubsetRevision) error {
	raw, err := json.Marshal(subsets)
	metav1.SetMetaDataAnnotation(&stored.ObjectMeta, v1alpha1.AnnotationSubsets, string(raw))
	return err
}

func samePatch(a, b *runtime.RawExtension) bool { return a == b || Hash(a) == Hash(b) }

// Learn gives the revisions an entry for each subset that they lack, and returns those that it has replaced by
// a changed copy. Under a Rollout, a revision learns of no subset whose patch it has never run, since that is a release.
func (h History) Learn(in Input) (changed History, err error) {
	governed := in.Rollout != "" || in.Annotations[v1alpha1.AnnotationGrant] != ""
	for i, stored := range slices.Backward(h) {
		subsets, err := SubsetsOf(stored)
		if err != nil {
			continue // that matters only if the revision is in use
		}
		known := len(subsets)
		if subsets == nil {
			subsets = runningSubsets(in, stored.Name)
		}
		for _, s := range in.Spec.Topology.Subsets {
			if _, ok := subsets[s.Name]; !ok && (!governed || s.Patch == nil || hasPatch(subsets, s.Patch)) {
				subsets[s.Name] = SubsetRevision{s.Patch, h.podRevisionFor(in, stored, &s)}
			}
		}
		if len(subsets) == known {
			continue
		}
		h[i] = stored.DeepCopy()
		if err := setSubsets(h[i], subsets); err != nil {
			return nil, err
		}
		changed = append(changed, h[i])
	}
	return changed, nil
}

func hasPatch(subsets map[string]SubsetRevision, patch *runtime.RawExtension) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(subsets)),
		func(s SubsetRevision) bool { return samePatch(s.Patch, patch) })
}

// runningSubsets is the migration of a revision that was stored without subsets. Each patch then went to all revisions
// at once, so a subset's newest child shows it.
func runningSubsets(in Input, revision string) map[string]SubsetRevision {
	subsets := map[string]SubsetRevision{}
	for _, s := range in.Spec.Topology.Subsets {
		subsets[s.Name] = SubsetRevision{s.Patch, revision}
	}
	for _, child := range in.Children {
		running := SubsetRevision{PodRevision: revision}
		if raw := []byte(child.Object.GetAnnotations()[v1alpha1.AnnotationSubsetPatch]); json.Valid(raw) {
			running.Patch = &runtime.RawExtension{Raw: raw}
		}
		if child.Placement != "" { // one that was adopted has yet to be written
			subsets[child.Subset] = running
		}
	}
	return subsets
}

// podRevisionFor returns the label of another revision that runs the same pods in the subset, or else the stored one's
// own name. One that a child has now is preferred.
func (h History) podRevisionFor(in Input, stored *appsv1.ControllerRevision, s *v1alpha1.Subset) string {
	own, err := ParseRevision(stored)
	if err != nil {
		return stored.Name
	}
	var labels []string
	want := own.podsHash(s.Patch)
	for _, other := range h {
		rev, err := ParseRevision(other)
		if err != nil {
			continue
		}
		entry, ok := rev.subsets[s.Name]
		if ok && samePatch(entry.Patch, s.Patch) && rev.podsHash(s.Patch) == want {
			labels = append(labels, entry.PodRevision)
		}
	}
	for _, child := range in.Children {
		if child.Subset == s.Name && slices.Contains(labels, child.Revision) {
			return child.Revision
		}
	}
	return append(labels, stored.Name)[0]
}

// podsHash stands for the parts of the template that its pods are made from.
func (r *Revision) podsHash(with *runtime.RawExtension) string {
	workload := r.Template.DeepCopy()
	if with != nil && patch(workload, with.Raw) != nil {
		return r.Name // Render says what is wrong with it
	}
	parts := []string{r.Kind.Kind().String()}
	for _, field := range []string{"template", "volumeClaimTemplates", "serviceName"} {
		value, _, _ := unstructured.NestedFieldNoCopy(workload.Object, "spec", field)
		parts = append(parts, Hash(value))
	}
	return Hash(parts)
}

// NewestRevision returns the revision of the spec as it is now. If that is not stored, it is a new object.
func (h History) NewestRevision(in Input) (*appsv1.ControllerRevision, error) {
	data := RevisionData{Spec: RevisionSpec{Template: in.Spec.Template}}
	template, plainName := Hash(data), RevisionName(in.UnitedDeployment)
	var plainNameTaken bool
	for _, stored := range h {
		subsets, _ := SubsetsOf(stored)
		differs := func(s v1alpha1.Subset) bool {
			entry, ok := subsets[s.Name]
			return !ok || !samePatch(entry.Patch, s.Patch)
		}
		if Hash(stored.Data) == template && !slices.ContainsFunc(in.Spec.Topology.Subsets, differs) {
			return stored, nil
		}
		plainNameTaken = plainNameTaken || stored.Name == plainName
		for _, entry := range subsets {
			plainNameTaken = plainNameTaken || entry.PodRevision == plainName
		}
	}

	stored := &appsv1.ControllerRevision{ObjectMeta: metav1.ObjectMeta{
		Namespace: in.Namespace, Name: plainName, Labels: map[string]string{v1alpha1.LabelUnitedDeployment: in.Name},
	}}
	subsets := map[string]SubsetRevision{}
	for _, s := range in.Spec.Topology.Subsets {
		subsets[s.Name] = SubsetRevision{Patch: s.Patch}
	}
	if plainNameTaken {
		stored.Name = in.Name + "-" + Hash(in.Spec.Template, subsets, ptr.Deref(in.Status.CollisionCount, 0))
	}
	var err error
	stored.Data.Raw, err = json.Marshal(data)
	if err != nil {
		return nil, err
	}
	for _, s := range in.Spec.Topology.Subsets {
		subsets[s.Name] = SubsetRevision{s.Patch, h.podRevisionFor(in, stored, &s)}
	}
	return stored, setSubsets(stored, subsets)
}
