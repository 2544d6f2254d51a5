package adapter

import (
	"errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"tidegate.dev/tidegate/api/v1alpha1"
)

// cloneSet is OpenKruise's CloneSet.
type cloneSet struct{}

func (cloneSet) Kind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: "apps.kruise.io", Version: "v1alpha1", Kind: "CloneSet"}
}

func (cloneSet) Template(t *v1alpha1.SubsetTemplate) *v1alpha1.WorkloadTemplate {
	return t.CloneSetTemplate
}

// Check allows replicas and a partition, and Configure replaces them, as in OpenKruise.
func (cloneSet) Check(*unstructured.Unstructured) error { return nil }

func (cloneSet) InPlace() bool { return true }

func (cloneSet) Pace(_ *unstructured.Unstructured, replicas int) Pace { return Pace{Surge: replicas} }

func (cloneSet) Configure(obj *unstructured.Unstructured, s Settings) error {
	set := func(field string, n int) error { return setNumber(obj, n, "spec", "updateStrategy", field) }
	err := errors.Join(setNumber(obj, s.Replicas, "spec", "replicas"), set("partition", s.Partition))
	switch {
	case s.Moving && !forbidsSurge(obj):
		// CloneSet refuses a surge together with InPlaceOnly.
		return errors.Join(err, set("maxUnavailable", s.Spare), set("maxSurge", max(s.Replicas, 1)),
			unstructured.SetNestedField(obj.Object, "ReCreate", "spec", "updateStrategy", "type"))
	case s.Spare > 0:
		return errors.Join(err, set("maxUnavailable", s.Spare))
	}
	return err
}

// forbidsSurge is false for the default, although that is 0 too.
func forbidsSurge(obj *unstructured.Unstructured) bool {
	surge, set, _ := unstructured.NestedFieldNoCopy(obj.Object, "spec", "updateStrategy", "maxSurge")
	return set && (surge == int64(0) || surge == "0%")
}

func (cloneSet) Observe(obj *unstructured.Unstructured) Status {
	return observe(obj, "FailedScale", "FailedUpdate")
}
