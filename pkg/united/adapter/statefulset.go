package adapter

import (
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"tidegate.dev/tidegate/api/v1alpha1"
)

type statefulSet struct{}

var ordinalPartition = []string{"spec", "updateStrategy", "rollingUpdate", "partition"}

func (statefulSet) Kind() schema.GroupVersionKind {
	return appsv1.SchemeGroupVersion.WithKind("StatefulSet")
}

func (statefulSet) Template(t *v1alpha1.SubsetTemplate) *v1alpha1.WorkloadTemplate {
	return t.StatefulSetTemplate
}

func (statefulSet) Check(template *unstructured.Unstructured) error {
	if number(template, ordinalPartition...) != 0 {
		return errors.New("spec.updateStrategy.rollingUpdate.partition must not be set: use manualUpdate.partitions")
	}
	return checkNoReplicas(template)
}

func (statefulSet) InPlace() bool { return true }

func (statefulSet) Pace(_ *unstructured.Unstructured, replicas int) Pace {
	return Pace{Surge: replicas}
}

func (statefulSet) Configure(obj *unstructured.Unstructured, s Settings) error {
	err := setNumber(obj, s.Replicas, "spec", "replicas")
	if onDelete(obj) {
		return err
	}
	rolling := string(appsv1.RollingUpdateStatefulSetStrategyType)
	return errors.Join(err, setNumber(obj, s.Partition, ordinalPartition...),
		unstructured.SetNestedField(obj.Object, rolling, "spec", "updateStrategy", "type"))
}

func (statefulSet) Observe(obj *unstructured.Unstructured) Status { return observe(obj) }

func onDelete(obj *unstructured.Unstructured) bool {
	strategy, _, _ := unstructured.NestedString(obj.Object, "spec", "updateStrategy", "type")
	return strategy == string(appsv1.OnDeleteStatefulSetStrategyType)
}
