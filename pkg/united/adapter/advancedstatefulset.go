package adapter

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"tidegate.dev/tidegate/api/v1alpha1"
)

// advancedStatefulSet is OpenKruise's StatefulSet, which waits for unready pods as Kubernetes' own does.
type advancedStatefulSet struct{ statefulSet }

func (advancedStatefulSet) Kind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: "apps.kruise.io", Version: "v1beta1", Kind: "StatefulSet"}
}

func (advancedStatefulSet) Template(t *v1alpha1.SubsetTemplate) *v1alpha1.WorkloadTemplate {
	return t.AdvancedStatefulSetTemplate
}

func (advancedStatefulSet) Observe(obj *unstructured.Unstructured) Status {
	return observe(obj, "FailedCreatePod", "FailedUpdatePod")
}
