// Package convert turns the manifests of Katalyst, OpenKruise and KubeVela into Tidegate's, and a Deployment into a
// UnitedDeployment.
package convert

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kjson "sigs.k8s.io/json"

	"tidegate.dev/tidegate/api/v1alpha1"
)

var (
	katalystPool = schema.GroupKind{Group: katalystGroup, Kind: "TideNodePool"}
	kruiseUnited = schema.GroupKind{Group: "apps.kruise.io", Kind: "UnitedDeployment"}
	velaRollout  = schema.GroupKind{Group: "standard.oam.dev", Kind: "Rollout"}
)

// Options say how to convert.
type Options struct {
	// Adopt turns each Deployment into a UnitedDeployment that takes it over. With Zones, those are its subsets.
	Adopt bool
	Zones []string
	// Cluster returns what reads the cluster, and the namespace of an object that has none. It is called only if a
	// conversion depends on what runs.
	Cluster func() (_ client.Reader, namespace string, _ error)
	// Notef is told all that is dropped, or that behaves otherwise.
	Notef func(format string, args ...any)
}

// conversion is one object.
type conversion struct {
	*unstructured.Unstructured
	Options
	// title is its kind and name as it came.
	title string
}

func (o Options) conversionOf(obj *unstructured.Unstructured) *conversion {
	return &conversion{obj, o, obj.GetKind() + " " + obj.GetName()}
}

func (c *conversion) notef(format string, args ...any) {
	c.Notef("%s: %s", c.title, fmt.Sprintf(format, args...))
}

// Objects converts objects in place. It adds the HPAs of adopted Deployments that only the cluster has.
func Objects(ctx context.Context, objs []*unstructured.Unstructured, o Options) ([]*unstructured.Unstructured, error) {
	if o.Adopt && !slices.ContainsFunc(objs, isDeployment) {
		return nil, errors.New("--adopt needs a Deployment, and the input has none")
	}
	var added []*unstructured.Unstructured
	for _, obj := range objs {
		if c := o.conversionOf(obj); o.Adopt && isDeployment(obj) {
			autoscalers, err := c.adopt(ctx, objs)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.title, err)
			}
			added = append(added, autoscalers...)
		}
	}
	for _, obj := range objs {
		c := o.conversionOf(obj)
		if err := c.convert(ctx); err != nil {
			return nil, fmt.Errorf("%s: %w", c.title, err)
		}
	}
	return append(objs, added...), nil
}

func (c *conversion) convert(ctx context.Context) (err error) {
	obj, target := c.Unstructured, scaleTarget(c.Unstructured)
	switch kind := obj.GroupVersionKind().GroupKind(); {
	case kind == katalystPool:
		err = retype(c, c.pool)
	case kind == kruiseUnited:
		c.rename([]string{"spec", "topology", "scheduleStrategy", "adaptive"}, "unschedulableLastSeconds",
			"unschedulableDuration")
		if err = c.keepVolumes(ctx); err == nil { // or else its notes would say to delete Kruise's
			err = retype(c, c.united)
		}
	case kind == velaRollout:
		err = retype(c, c.rollout)
	case kind.Kind == "PodDisruptionBudget":
		c.dropLiveState() // its resourceVersion changes with each pod, and a stale one fails the apply
	case schema.FromAPIVersionAndKind(target["apiVersion"], target["kind"]).GroupKind() == kruiseUnited:
		c.dropLiveState()
		c.notef("scaleTargetRef now names Tidegate's UnitedDeployment")
		err = unstructured.SetNestedField(obj.Object, v1alpha1.GroupVersion.String(), "spec", "scaleTargetRef", "apiVersion")
	case kind.Group != v1alpha1.GroupVersion.Group && target["apiVersion"] != v1alpha1.GroupVersion.String():
		c.notef("passed through unchanged")
	}
	if raw, _ := obj.MarshalJSON(); err == nil {
		for _, key := range []string{"subset-name", "controller-revision-hash", "united-deployment-reserved-pod"} {
			if bytes.Contains(raw, []byte(kruiseUnited.Group+"/"+key)) {
				c.notef("it names %s/%s, which Tidegate sets as tidegate.dev/%[2]s", kruiseUnited.Group, key)
			}
		}
	}
	return err
}

// scaleTarget is that of an autoscaler.
func scaleTarget(obj *unstructured.Unstructured) map[string]string {
	target, _, _ := unstructured.NestedStringMap(obj.Object, "spec", "scaleTargetRef")
	return target
}

func (c *conversion) rename(parent []string, from, to string) {
	fields, _, _ := unstructured.NestedFieldNoCopy(c.Object, parent...)
	if m, ok := fields.(map[string]any); ok && m[from] != nil && m[to] == nil {
		m[to] = m[from]
		delete(m, from)
		c.notef("%s is now %s", from, to)
	}
}

// retype passes the object through Tidegate's type, which shows each field that has no place in it.
func retype[T any](c *conversion, adjust func(*T)) error {
	c.dropLiveState()
	c.SetAPIVersion(v1alpha1.GroupVersion.String())
	raw, err := c.MarshalJSON()
	if err != nil {
		return err
	}
	typed := new(T)
	unknown, err := kjson.UnmarshalStrict(raw, typed, kjson.DisallowUnknownFields)
	if err != nil {
		return err
	}
	for _, field := range unknown {
		c.notef("dropped the %v", field)
	}
	adjust(typed)
	raw, err = json.Marshal(typed)
	if err != nil {
		return err
	}
	return c.UnmarshalJSON(raw)
}

// dropLiveState removes what a cluster adds, so that the output of kubectl get can be applied.
func (c *conversion) dropLiveState() {
	var dropped []string
	for _, path := range [][]string{
		{"status"}, {"metadata", "uid"}, {"metadata", "resourceVersion"}, {"metadata", "generation"}, {"metadata", "creationTimestamp"},
		{"metadata", "managedFields"}, {"metadata", "finalizers"}, {"metadata", "ownerReferences"},
		{"metadata", "annotations", corev1.LastAppliedConfigAnnotation},
	} {
		if value, _, _ := unstructured.NestedFieldNoCopy(c.Object, path...); value != nil {
			dropped = append(dropped, strings.Join(path, "."))
		}
		unstructured.RemoveNestedField(c.Object, path...)
	}
	if len(dropped) > 0 {
		c.notef("dropped the old object's %s", strings.Join(dropped, ", "))
	}
}

func (c *conversion) united(ud *v1alpha1.UnitedDeployment) {
	strategy := ud.Spec.Topology.ScheduleStrategy
	if strategy.Type == v1alpha1.ScheduleAdaptive && strategy.Adaptive.RescheduleCriticalSeconds == nil {
		c.notef("a full subset overflows at once; set rescheduleCriticalSeconds: 30 to wait as Kruise does")
	}
	if ud.Spec.Template.DeploymentTemplate != nil && len(ud.Spec.UpdateStrategy.ManualUpdate.Partitions) > 0 {
		c.notef("its partitions, which Kruise ignores for Deployments, now hold pods back")
	}
	matchesFields := func(s v1alpha1.Subset) bool { return len(s.NodeSelectorTerm.MatchFields) > 0 }
	if slices.ContainsFunc(ud.Spec.Topology.Subsets, matchesFields) {
		c.notef("its matchFields, which Kruise ignores, now place pods")
	}
	if slices.ContainsFunc(ud.Spec.Topology.Subsets, func(s v1alpha1.Subset) bool { return s.ChildName != "" }) {
		c.notef("it adopts Kruise's StatefulSets with their volumes, once you have run: "+
			"kubectl delete uniteddeployments.apps.kruise.io %s --cascade=orphan", ud.Name)
		return
	}
	c.notef("it makes children of its own; delete Kruise's UnitedDeployment once their pods are ready")
}

func (c *conversion) rollout(ro *v1alpha1.Rollout) {
	plan := &ro.Spec.RolloutPlan
	if ro.Spec.SourceRevisionName != "" || plan.NumBatches != nil {
		c.notef("its sourceRevisionName or numBatches, which KubeVela ignores, now takes effect")
	}
	hooks, metrics := len(plan.RolloutWebhooks), len(plan.CanaryMetric)
	for i, batch := range plan.RolloutBatches {
		hooks, metrics = hooks+len(batch.BatchRolloutWebhooks), metrics+len(batch.CanaryMetric)
		if len(batch.PodList) > 0 || batch.InstanceInterval > 0 {
			c.notef("the podList or instanceInterval of batch %d, which KubeVela ignores, now takes effect", i)
		}
	}
	if hooks > 0 {
		c.notef("a webhook must be a Service in its namespace, or in the controller's --rollout-allowed-hosts")
	}
	if metrics > 0 {
		c.notef("canary metrics, which KubeVela ignores, now gate batches; " +
			"each templateRef must name a ConfigMap with address and query")
	}
	c.notef("a batch now fails after progressDeadlineSeconds, 600 by default")
}
