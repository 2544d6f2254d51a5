package adapter

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
)

// deployment has no partition. Holding one by pausing would let anybody's kubectl rollout resume
// release the rest, so each revision gets a Deployment of its own.
type deployment struct{}

func (deployment) Kind() schema.GroupVersionKind {
	return appsv1.SchemeGroupVersion.WithKind("Deployment")
}

func (deployment) Template(t *v1alpha1.SubsetTemplate) *v1alpha1.WorkloadTemplate {
	return t.DeploymentTemplate
}

func (deployment) Check(template *unstructured.Unstructured) error { return checkNoReplicas(template) }

func (deployment) InPlace() bool { return false }

// Pace has the defaults and the rounding of the Deployment controller.
func (deployment) Pace(template *unstructured.Unstructured, replicas int) Pace {
	var strategy appsv1.DeploymentStrategy
	_ = Decode(template, &strategy, "spec", "strategy") // the API server will say what is wrong with it
	if strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return Pace{Unavailable: replicas, Recreate: true}
	}
	rolling, quarter := cmp.Or(strategy.RollingUpdate, &appsv1.RollingUpdateDeployment{}), new(intstr.FromString("25%"))
	pace := Pace{
		Surge:       tide.Scale(cmp.Or(rolling.MaxSurge, quarter), replicas, true),
		Unavailable: tide.Scale(cmp.Or(rolling.MaxUnavailable, quarter), replicas, false),
	}
	if pace == (Pace{}) {
		pace.Unavailable = 1
	}
	return pace
}

func (deployment) Configure(obj *unstructured.Unstructured, s Settings) error {
	return setNumber(obj, s.Replicas, "spec", "replicas")
}

func (deployment) Observe(obj *unstructured.Unstructured) Status {
	return observe(obj, string(appsv1.DeploymentReplicaFailure))
}
