package convert

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	kjson "sigs.k8s.io/json"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
)

// maxUnitedName is the CRD's limit.
const maxUnitedName = 52

func isDeployment(obj *unstructured.Unstructured) bool {
	return obj.GroupVersionKind().GroupKind() == appsv1.SchemeGroupVersion.WithKind("Deployment").GroupKind()
}

// adopt makes the Deployment a UnitedDeployment, and points its autoscalers at that. It returns those that are not among the
// objects.
func (c *conversion) adopt(
	ctx context.Context, objs []*unstructured.Unstructured,
) ([]*unstructured.Unstructured, error) {
	var d appsv1.Deployment
	raw, err := c.MarshalJSON()
	if err == nil {
		err = kjson.UnmarshalCaseSensitivePreserveInts(raw, &d) // whose error names the field
	}
	switch owner := metav1.GetControllerOfNoCopy(&d); {
	case err != nil:
		return nil, err
	case d.Name == "":
		return nil, errors.New("it has no metadata.name")
	case d.Spec.Selector == nil:
		return nil, errors.New("it has no spec.selector")
	case len(d.Name) > maxUnitedName:
		return nil, fmt.Errorf("a UnitedDeployment's name must be at most %d characters", maxUnitedName)
	case owner != nil:
		return nil, fmt.Errorf("it belongs to %s %s, which would keep it running", owner.Kind, owner.Name)
	}
	spec := v1alpha1.UnitedDeploymentSpec{
		AdoptDeployment:      d.Name,
		Replicas:             d.Spec.Replicas,
		Selector:             d.Spec.Selector,
		RevisionHistoryLimit: d.Spec.RevisionHistoryLimit,
	}
	if spec.Topology, err = c.topology(ctx, &d); err != nil {
		return nil, err
	}
	autoscalers, added := c.autoscalers(ctx, objs)
	c.noteSurprises(&d, objs)
	for _, autoscaler := range autoscalers {
		spec.Replicas = nil // so that applying it again never undoes the autoscaler's work
		if owner := metav1.GetControllerOfNoCopy(autoscaler); owner != nil && !slices.ContainsFunc(autoscalers,
			func(other *unstructured.Unstructured) bool { return other.GetKind() == owner.Kind }) {
			c.notef("%s %s would point its HPA back at the Deployment; convert that with it", owner.Kind, owner.Name)
		}
		c.conversionOf(autoscaler).dropLiveState()
		target := map[string]string{"apiVersion": v1alpha1.GroupVersion.String(), "kind": "UnitedDeployment", "name": d.Name}
		if err := unstructured.SetNestedStringMap(autoscaler.Object, target, "spec", "scaleTargetRef"); err != nil {
			return nil, err
		}
		c.notef("%s %s now scales the UnitedDeployment, which starts at the size that runs",
			autoscaler.GetKind(), autoscaler.GetName())
	}

	// The rest of its spec is carried over whole, with any field that this build does not know.
	template, _, _ := unstructured.NestedMap(c.Object, "spec")
	for _, field := range []string{"replicas", "selector", "revisionHistoryLimit", "paused"} {
		delete(template, field)
	}
	spec.Template.DeploymentTemplate = &v1alpha1.WorkloadTemplate{}
	if spec.Template.DeploymentTemplate.Spec.Raw, err = json.Marshal(template); err != nil {
		return nil, err
	}
	c.dropLiveState()
	for _, key := range []string{"deployment.kubernetes.io/revision", "argocd.argoproj.io/tracking-id"} {
		unstructured.RemoveNestedField(c.Object, "metadata", "annotations", key)
	}
	c.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("UnitedDeployment"))
	c.Object["spec"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&spec)
	c.notef("keep the Deployment until this passes: kubectl wait uniteddeployment/%s --for=condition=%s",
		d.Name, v1alpha1.UnitedAdopted)
	return added, err
}

// noteSurprises names what the adoption does that its output does not show.
func (c *conversion) noteSurprises(d *appsv1.Deployment, objs []*unstructured.Unstructured) {
	if d.Spec.Paused {
		c.notef("dropped spec.paused, so applying this releases its present template")
	}
	if d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		c.notef("its strategy is Recreate, so all its pods stop before the new ones start")
	}
	for _, obj := range objs {
		target, _, _ := unstructured.NestedStringMap(obj.Object, "spec", "targetRef")
		if target["kind"] == "Deployment" && target["name"] == d.Name {
			c.notef("the targetRef of %s %s still names the Deployment, which will have no pod",
				obj.GetKind(), obj.GetName())
		}
	}
}

// autoscalers finds the Deployment's HPA or KEDA ScaledObject among the objects, or else its HPA in the cluster.
func (c *conversion) autoscalers(
	ctx context.Context, objs []*unstructured.Unstructured,
) (all, added []*unstructured.Unstructured) {
	scalesIt := func(obj *unstructured.Unstructured) bool {
		target, namespace := scaleTarget(obj), obj.GetNamespace()
		return target["name"] == c.GetName() && cmp.Or(target["kind"], "Deployment") == "Deployment" &&
			cmp.Or(namespace, c.GetNamespace()) == cmp.Or(c.GetNamespace(), namespace)
	}
	if all = tide.Filter(objs, scalesIt); len(all) > 0 {
		return all, nil
	}
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(autoscalingv2.SchemeGroupVersion.WithKind("HorizontalPodAutoscalerList"))
	if err := c.list(ctx, &list, c.GetNamespace()); err != nil {
		c.notef("if it has an HPA, convert that with it, since the cluster could not be asked: %v", err)
	}
	for _, hpa := range tide.Filter(tide.Pointers(list.Items), scalesIt) {
		if owner := metav1.GetControllerOfNoCopy(hpa); owner != nil {
			c.notef("%s %s scales it; convert that with it", owner.Kind, owner.Name)
		} else {
			added = append(added, hpa)
		}
	}
	return added, added
}

func subsetWhere(name, key string, operator corev1.NodeSelectorOperator, values ...string) v1alpha1.Subset {
	return v1alpha1.Subset{Name: name, NodeSelectorTerm: corev1.NodeSelectorTerm{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: operator, Values: values}},
	}}
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

func (c *conversion) topology(ctx context.Context, d *appsv1.Deployment) (t v1alpha1.Topology, _ error) {
	for _, zone := range c.Zones {
		zone = strings.TrimSpace(zone)
		name := notInName.ReplaceAllString(strings.ToLower(zone), "-")
		if zone == "" || len(validation.IsValidLabelValue(zone)) > 0 ||
			slices.ContainsFunc(t.Subsets, func(s v1alpha1.Subset) bool { return s.Name == name }) {
			return t, fmt.Errorf("--zones: %q is not a zone's name, or is there twice", zone)
		}
		t.Subsets = append(t.Subsets, subsetWhere(name, corev1.LabelTopologyZone, corev1.NodeSelectorOpIn, zone))
	}
	if len(t.Subsets) > 0 {
		return t, nil
	}

	var nodes corev1.NodeList
	var pools v1alpha1.TideNodePoolList
	t.ScheduleStrategy.Type = v1alpha1.ScheduleAdaptive
	if err := cmp.Or(c.list(ctx, &nodes, ""), c.list(ctx, &pools, "")); err != nil {
		c.notef("its subsets assume a pool with the default keys, and end with one for any other node, "+
			"since the cluster could not be asked: %v", err)
		t.Subsets = []v1alpha1.Subset{reservedSubset, tideSubset(v1alpha1.LabelTide), otherSubset}
		return t, nil
	}
	t.Subsets = subsetsFor(&corev1.Pod{Spec: d.Spec.Template.Spec}, tide.Pointers(nodes.Items),
		tide.ResolveAll(tide.Pointers(pools.Items)))
	if len(t.Subsets) == 0 {
		c.notef("no pool has a node for its pods, so it has one subset of all nodes; --zones gives one for each zone")
		t = v1alpha1.Topology{Subsets: []v1alpha1.Subset{{Name: "all"}}}
	}
	return t, nil
}

var (
	reservedSubset = subsetWhere("reserved", v1alpha1.LabelReserve, corev1.NodeSelectorOpExists)
	otherSubset    = subsetWhere("other", v1alpha1.LabelPool, corev1.NodeSelectorOpDoesNotExist)
)

func tideSubset(key string) v1alpha1.Subset {
	return subsetWhere("tide", key, corev1.NodeSelectorOpExists)
}

// subsetsFor leaves the pod every node that it may use today. It returns none if no pool has one.
func subsetsFor(pod *corev1.Pod, nodes []*corev1.Node, pools tide.Pools) (subsets []v1alpha1.Subset) {
	var reserved, others bool
	tideKeys, affinity := sets.New[string](), nodeaffinity.GetRequiredNodeAffinity(pod)
	for _, node := range nodes {
		switch pool := pools.Of(node); {
		case pool == nil:
			match, _ := affinity.Match(node)
			others = others || match && !tide.Repels(node, pod.Spec.Tolerations)
		case !pool.SelectedBy(pod)(pool.Preview(node, tide.Online)):
		case tide.RecordOf(node).Reserve == tide.OnlineSide:
			reserved = true
		default:
			tideKeys.Insert(pool.TideLabel.Key)
		}
	}
	if reserved {
		subsets = append(subsets, reservedSubset)
	}
	for i, key := range sets.List(tideKeys) {
		if subsets = append(subsets, tideSubset(key)); i > 0 {
			subsets[len(subsets)-1].Name += strconv.Itoa(i + 1)
		}
	}
	if others && len(subsets) > 0 {
		subsets = append(subsets, otherSubset)
	}
	return subsets
}
