// Package adapter hides how workload kinds differ. Objects are unstructured, so that a spec is
// carried over whole and no other project's types are linked.
package adapter

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"tidegate.dev/tidegate/api/v1alpha1"
)

// Adapter is one kind of workload.
type Adapter interface {
	Kind() schema.GroupVersionKind
	// Template returns this kind's template, or nil.
	Template(*v1alpha1.SubsetTemplate) *v1alpha1.WorkloadTemplate
	// Check refuses a template that sets what is not its to set.
	Check(template *unstructured.Unstructured) error
	// InPlace is true if one object holds a partition between revisions. Otherwise each revision
	// needs an object of its own.
	InPlace() bool
	// Pace reads how fast a template lets one object take over from another.
	Pace(template *unstructured.Unstructured, replicas int) Pace
	// Configure writes the settings into an object that is about to be applied.
	Configure(obj *unstructured.Unstructured, s Settings) error
	// Observe reads an object's state.
	Observe(obj *unstructured.Unstructured) Status
}

// Settings are what the owner of a workload decides.
type Settings struct {
	Replicas int
	// Partition is how many pods stay old.
	Partition int
	// Moving is true while pods are replaced for their placement, which must cost no serving pod.
	Moving bool
	// Spare is how many pods others stand in for, and so may be unavailable.
	Spare int
}

// Pace limits an update.
type Pace struct {
	Surge, Unavailable int
	// Recreate starts no new pod while an old one is stopping.
	Recreate bool
}

// Status is a workload's state. The fields with a JSON name are read from its status as they are.
type Status struct {
	// Desired is spec.replicas.
	Desired   int `json:"-"`
	Replicas  int `json:"replicas"`
	Ready     int `json:"readyReplicas"`
	Available int `json:"availableReplicas"`
	// Updated counts the pods of its present template, which carry UpdateRevision in their
	// controller-revision-hash label. UpdatedReady is nil for a kind that does not count those.
	Updated        int    `json:"updatedReplicas"`
	UpdatedReady   *int   `json:"updatedReadyReplicas"`
	UpdateRevision string `json:"updateRevision"`
	// Partition is how many pods it keeps from that template. It makes those on CurrentRevision.
	Partition       int    `json:"-"`
	CurrentRevision string `json:"currentRevision"`
	// Observed is true if the counts describe the object's latest spec.
	Observed bool `json:"-"`
	// Failure is why it cannot make or update pods, or nil.
	Failure *metav1.Condition `json:"-"`
}

var registry = []Adapter{advancedStatefulSet{}, cloneSet{}, deployment{}, statefulSet{}}

// All returns every adapter.
func All() []Adapter { return slices.Clone(registry) }

// For returns the adapter of a kind, or nil.
func For(kind schema.GroupKind) Adapter {
	if i := slices.IndexFunc(registry, func(a Adapter) bool { return a.Kind().GroupKind() == kind }); i >= 0 {
		return registry[i]
	}
	return nil
}

// New returns an empty object of the kind.
func New(a Adapter) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(a.Kind())
	return obj
}

// NewList returns an empty list of the kind.
func NewList(a Adapter) *unstructured.UnstructuredList {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(a.Kind().GroupVersion().WithKind(a.Kind().Kind + "List"))
	return list
}

// Decode reads the part of an object at a path into a typed value, and leaves that alone if there is none.
func Decode[T any](obj *unstructured.Unstructured, into *T, path ...string) error {
	field, _, err := unstructured.NestedFieldNoCopy(obj.Object, path...)
	if field == nil {
		return err
	}
	content, ok := field.(map[string]any)
	if !ok {
		return fmt.Errorf("%s must be an object", path[len(path)-1])
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(content, into)
}

// observe reads the status fields that all kinds share. The named conditions are failures when true.
func observe(obj *unstructured.Unstructured, failures ...string) Status {
	var status struct {
		ObservedGeneration int64 `json:"observedGeneration"`
		Status             `json:",inline"`
		Conditions         []metav1.Condition `json:"conditions"`
	}
	_ = Decode(obj, &status, "status") // one that cannot be read counts as empty
	s := status.Status
	s.Desired = number(obj, "spec", "replicas")
	s.Partition = max(number(obj, ordinalPartition...), number(obj, "spec", "updateStrategy", "partition"))
	s.Observed = status.ObservedGeneration >= obj.GetGeneration()
	for _, c := range status.Conditions {
		if c.Status == metav1.ConditionTrue && slices.Contains(failures, c.Type) {
			s.Failure = &c
		}
	}
	return s
}

func number(obj *unstructured.Unstructured, path ...string) int {
	n, _, _ := unstructured.NestedInt64(obj.Object, path...)
	return int(n)
}

func setNumber(obj *unstructured.Unstructured, n int, path ...string) error {
	return unstructured.SetNestedField(obj.Object, int64(n), path...)
}

func checkNoReplicas(template *unstructured.Unstructured) error {
	if v, _, _ := unstructured.NestedFieldNoCopy(template.Object, "spec", "replicas"); v != nil {
		return fmt.Errorf("spec.replicas must not be set: the subsets decide it")
	}
	return nil
}
