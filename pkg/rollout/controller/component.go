package controller

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	kjson "k8s.io/apimachinery/pkg/util/json"
	corev1defaults "k8s.io/kubernetes/pkg/apis/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/rollout"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/united"
	"tidegate.dev/tidegate/pkg/united/adapter"
)

// component rolls the workloads held by KubeVela-style revisions. They get no owner, so that
// deleting the Rollout can never take them along.
type component struct {
	*reconciler
	ro *v1alpha1.Rollout
}

// workload is an object of a component that exists.
type workload struct {
	*unstructured.Unstructured
	adapter.Status
	revision string
}

func (*component) release(context.Context) error { return nil }

// render returns a revision's workload as it is to be made, in the Rollout's namespace whatever it says.
func (c *component) render(ctx context.Context, revision string) (adapter.Adapter, *unstructured.Unstructured, error) {
	var stored appsv1.ControllerRevision
	if err := c.live.Get(ctx, client.ObjectKey{Namespace: c.ro.Namespace, Name: revision}, &stored); err != nil {
		return nil, nil, fmt.Errorf("there is no UnitedDeployment %s, and reading a revision of that component: %w",
			c.ro.Spec.ComponentName, err)
	}
	data, held := &unstructured.Unstructured{}, &unstructured.Unstructured{}
	if kjson.Unmarshal(stored.Data.Raw, &data.Object) == nil {
		held.Object, _, _ = unstructured.NestedMap(data.Object, "spec", "workload")
	}
	kind := adapter.For(held.GroupVersionKind().GroupKind())
	if kind == nil {
		return nil, nil, invalidError{
			fmt.Errorf("revision %s must hold a Deployment, StatefulSet or CloneSet at data.spec.workload", revision),
		}
	}
	owner := cmp.Or(stored.Labels[v1alpha1.LabelOAMComponent], c.ro.Spec.ComponentName)
	if owner != c.ro.Spec.ComponentName {
		return nil, nil, invalidError{fmt.Errorf("revision %s belongs to component %s", revision, owner)}
	}

	obj := adapter.New(kind)
	own := labels.Set{v1alpha1.LabelComponent: c.ro.Spec.ComponentName, v1alpha1.LabelRevision: revision}
	obj.Object["spec"] = held.Object["spec"]
	obj.SetNamespace(c.ro.Namespace)
	obj.SetName(c.nameOf(kind, revision))
	obj.SetLabels(labels.Merge(held.GetLabels(), own))
	obj.SetAnnotations(held.GetAnnotations())
	if kind.InPlace() {
		return kind, obj, nil
	}
	// The Deployments of two revisions must not select each other's pods.
	var selector metav1.LabelSelector
	err := adapter.Decode(obj, &selector, "spec", "selector")
	selector.MatchLabels = labels.Merge(selector.MatchLabels, own)
	if err := cmp.Or(err, united.Select(obj, &selector, own)); err != nil {
		return nil, nil, invalidError{fmt.Errorf("revision %s: %w", revision, err)}
	}
	return kind, obj, nil
}

func (c *component) nameOf(kind adapter.Adapter, revision string) string {
	if kind.InPlace() {
		return c.ro.Spec.ComponentName
	}
	return revision
}

// workloads returns those with the component's label, and those of the named revisions, which
// another controller may have made. The largest comes first.
func (c *component) workloads(ctx context.Context, kind adapter.Adapter, revisions ...string) ([]*workload, error) {
	list := adapter.NewList(kind)
	matching := client.MatchingLabels{v1alpha1.LabelComponent: c.ro.Spec.ComponentName}
	if err := c.live.List(ctx, list, client.InNamespace(c.ro.Namespace), matching); err != nil {
		return nil, err
	}
	var all []*workload
	for i := range list.Items {
		obj := &list.Items[i]
		all = append(all, &workload{obj, kind.Observe(obj), obj.GetLabels()[v1alpha1.LabelRevision]})
	}
	for _, revision := range revisions {
		name, obj := c.nameOf(kind, revision), adapter.New(kind)
		if revision == "" || slices.ContainsFunc(all, func(w *workload) bool { return w.GetName() == name }) {
			continue
		}
		if err := c.live.Get(ctx, client.ObjectKey{Namespace: c.ro.Namespace, Name: name}, obj); err == nil {
			all = append(all, &workload{obj, kind.Observe(obj), revision})
		} else if !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	for _, w := range all {
		if owner := metav1.GetControllerOfNoCopy(w); owner != nil {
			return nil, invalidError{
				fmt.Errorf("%s %s is controlled by %s %s", w.GetKind(), w.GetName(), owner.Kind, owner.Name),
			}
		}
	}
	slices.SortStableFunc(all, func(a, b *workload) int { return b.Desired - a.Desired })
	return all, nil
}

func find(all []*workload, revision string) *workload {
	if i := slices.IndexFunc(all, func(w *workload) bool { return w.revision == revision }); i >= 0 {
		return all[i]
	}
	return nil
}

func (c *component) podsOf(w *workload) []*corev1.Pod {
	var selector metav1.LabelSelector
	if adapter.Decode(w.Unstructured, &selector, "spec", "selector") != nil {
		return nil
	}
	parsed, err := metav1.LabelSelectorAsSelector(&selector)
	if err != nil {
		return nil
	}
	pods, _ := c.pods.Pods(w.GetNamespace()).List(parsed) // a lister cannot fail
	// A workload that another controller made may select the pods of later revisions too.
	return slices.DeleteFunc(tide.WithoutExtras(pods), func(pod *corev1.Pod) bool {
		return tide.Finished(pod) || cmp.Or(pod.Labels[v1alpha1.LabelRevision], w.revision) != w.revision
	})
}

func (c *component) observe(ctx context.Context, order *rollout.Order) (rollout.View, error) {
	spec, status := &c.ro.Spec, &c.ro.Status
	view := rollout.View{Target: spec.TargetRevisionName}
	if view.Target == v1alpha1.LatestRevision {
		return rollout.View{}, fmt.Errorf("there is no UnitedDeployment %s", spec.ComponentName)
	}
	counted, source := view.Target, cmp.Or(status.StableRevision, spec.SourceRevisionName)
	if order != nil {
		counted, source = order.Target, order.Source
		if status.RollingState.Finished() {
			return view, nil
		}
	}
	kind, desired, err := c.render(ctx, counted)
	if err != nil {
		return view, err
	}
	all, err := c.workloads(ctx, kind, source, counted)
	if err != nil {
		return view, err
	}
	view.SelfPaced = kind.InPlace()
	for _, w := range all {
		updated, ready, old := c.count(kind, w, counted)
		view.Updated, view.Ready, view.Old = view.Updated+updated, view.Ready+ready, view.Old+old
	}
	if order != nil || len(all) == 0 {
		return view, nil
	}

	running := cmp.Or(find(all, source), all[0])
	// Such a workload has the same name in every revision, so one that another tool made says nothing of which it runs.
	unknown := kind.InPlace() && source == "" && running.GetLabels()[v1alpha1.LabelRevision] == ""
	if unknown && !hasPodsOf(running.Unstructured, desired) {
		const format = "%s %s runs other pods than revision %s: name its revision in sourceRevisionName"
		return view, invalidError{fmt.Errorf(format, running.GetKind(), running.GetName(), counted)}
	}
	view.Running, view.Size = running.revision, running.Desired
	if kind.InPlace() && source != "" {
		view.Running = source // its template may be that of a run that was left midway
	}
	return view, checkPodLists(&spec.RolloutPlan, kind)
}

// hasPodsOf reports whether a workload's pod template has a revision's spec, and at least its labels and annotations.
func hasPodsOf(live, desired *unstructured.Unstructured) bool {
	var have, want corev1.PodTemplate
	if adapter.Decode(live, &have.Template, "spec", "template") != nil ||
		adapter.Decode(desired, &want.Template, "spec", "template") != nil {
		return false
	}
	corev1defaults.SetObjectDefaults_PodTemplate(&have)
	corev1defaults.SetObjectDefaults_PodTemplate(&want)
	have.Template.Spec.DeprecatedServiceAccount = want.Template.Spec.DeprecatedServiceAccount // the API server sets it
	return equality.Semantic.DeepEqual(want.Template.Spec, have.Template.Spec) &&
		equality.Semantic.DeepDerivative(want.Template.ObjectMeta, have.Template.ObjectMeta)
}

// count splits a workload's pods by whether they run the revision.
func (c *component) count(kind adapter.Adapter, w *workload, revision string) (updated, ready, old int) {
	all := c.podsOf(w)
	pods := slices.DeleteFunc(slices.Clone(all), func(pod *corev1.Pod) bool { return tide.Overdue(pod, c.clock.Now()) })
	switch {
	case w.revision != revision || kind.InPlace() && !w.Observed:
		return 0, 0, max(w.Replicas, w.Desired, len(pods))
	case !kind.InPlace():
		return w.Desired, w.Available, 0
	case w.UpdatedReady != nil:
		return w.Updated, *w.UpdatedReady, w.Replicas - w.Updated
	}
	for _, pod := range pods {
		if pod.Labels[appsv1.ControllerRevisionHashLabelKey] == w.UpdateRevision && tide.Ready(pod) {
			ready++
		}
	}
	// A StatefulSet counts a stopping pod among its replicas, and never as updated.
	overdue := len(all) - len(pods)
	return w.Updated, ready, max(w.Replicas-w.Updated-overdue, 0)
}
