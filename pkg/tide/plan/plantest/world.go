// Package plantest is a cluster in memory, for tests and benchmarks of the planner.
package plantest

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	daemonutil "k8s.io/kubernetes/pkg/controller/daemon/util"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/fit"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/tidetest"
	"tidegate.dev/tidegate/pkg/tide/workload"
)

// World holds objects by name. They are replaced, never changed, so that a Clone is a stale view.
type World struct {
	Now   time.Time
	Spec  *v1alpha1.TideNodePool
	Nodes map[string]*corev1.Node
	Pods  map[string]*corev1.Pod
	// MinAvailable holds the budget of each app that has one.
	MinAvailable map[string]int32
	Workloads    *workload.Objects
	serial       int
}

// New returns a world with one pool, "main", that has no reserves or headroom and lends at once.
func New() *World {
	return &World{
		Now: time.Date(2026, time.March, 2, 12, 0, 0, 0, time.UTC), Spec: tidetest.Pool("main", "0", "0"),
		Nodes: map[string]*corev1.Node{}, Pods: map[string]*corev1.Pod{}, MinAvailable: map[string]int32{},
		Workloads: &workload.Objects{},
	}
}

// Filters returns the scheduler's filters for a cluster with no volumes or devices.
func Filters(tb testing.TB) *fit.Filters {
	tb.Helper()
	client := fake.NewClientset()
	factory := informers.NewSharedInformerFactory(client, 0)
	filters, err := fit.New(tb.Context(), client, factory)
	if err != nil {
		tb.Fatal(err)
	}
	return filters
}

// Clone returns the world as it stands.
func (w *World) Clone() *World {
	out := *w
	out.Nodes, out.Pods, out.MinAvailable = maps.Clone(w.Nodes), maps.Clone(w.Pods), maps.Clone(w.MinAvailable)
	return &out
}

// PutNode stores a node under a new resourceVersion.
func (w *World) PutNode(node *corev1.Node) {
	w.serial++
	node.ResourceVersion = strconv.Itoa(w.serial)
	w.Nodes[node.Name] = node
}

// EditNode changes a copy of a node.
func (w *World) EditNode(name string, edit func(*corev1.Node)) {
	node := w.Nodes[name].DeepCopy()
	edit(node)
	w.PutNode(node)
}

// EditPod changes a copy of a pod.
func (w *World) EditPod(name string, edit func(*corev1.Pod)) {
	w.Pods[name] = w.Pods[name].DeepCopy()
	edit(w.Pods[name])
}

// AddNodes adds members that have been in a state for an hour, or if it is a handover, for a second.
func (w *World) AddNodes(state tide.State, cpus int, names ...string) {
	record := tide.Record{Pool: w.Spec.Name, State: state, Since: w.Now.Add(-time.Hour), Keep: state.InHandover()}
	if state.InHandover() {
		record.Since = w.Now.Add(-time.Second)
	}
	pool := tide.Resolve(w.Spec)
	for _, name := range names {
		w.PutNode(pool.Mark(tide.NewNode(tidetest.Node(name, w.Spec.Name, cpus), nil), record, false))
	}
}

// AddPods adds a replica for each node: ready for a minute on it, or for "", unschedulable.
func (w *World) AddPods(template corev1.PodTemplateSpec, nodes ...string) (names []string) {
	app, since := template.Labels["app"], metav1.NewTime(w.Now.Add(-time.Minute))
	for _, node := range nodes {
		w.serial++
		pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		pod.Namespace, pod.Name = metav1.NamespaceDefault, fmt.Sprintf("%s-%d", app, w.serial)
		pod.UID, pod.CreationTimestamp, pod.Spec.NodeName = types.UID(pod.Name), since, node
		if pod.OwnerReferences == nil {
			pod.OwnerReferences = []metav1.OwnerReference{
				{Kind: "ReplicaSet", Name: app, UID: types.UID(app), Controller: new(true)},
			}
		}
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		if node == "" {
			pod.Status.Conditions = []corev1.PodCondition{
				{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable},
			}
		}
		w.Pods[pod.Name], names = pod, append(names, pod.Name)
	}
	return names
}

// AddDeployment is AddPods under a Deployment and its ReplicaSet.
func (w *World) AddDeployment(template corev1.PodTemplateSpec, nodes ...string) (names []string) {
	d := tidetest.Deployment(metav1.NamespaceDefault, int32(len(nodes)), template)
	d.UID = types.UID("deployment-" + d.Name)
	rs := &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: d.Namespace, Name: d.Name, UID: types.UID(d.Name)},
		Spec:       appsv1.ReplicaSetSpec{Replicas: d.Spec.Replicas, Selector: d.Spec.Selector, Template: template},
	}
	apps := appsv1.SchemeGroupVersion
	rs.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(d, apps.WithKind("Deployment"))}
	template.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(rs, apps.WithKind("ReplicaSet"))}

	workloads := *w.Workloads
	workloads.Deployments = append(slices.Clip(workloads.Deployments), d)
	workloads.ReplicaSets = append(slices.Clip(workloads.ReplicaSets), rs)
	w.Workloads = &workloads
	return w.AddPods(template, nodes...)
}

// AddDaemonSet is AddPods under a DaemonSet. A node's name that ends in "?" gets a pod that has been refused there.
func (w *World) AddDaemonSet(template corev1.PodTemplateSpec, nodes ...string) {
	app := template.Labels["app"]
	ds := &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: app, UID: types.UID(app)},
		Spec:       appsv1.DaemonSetSpec{Template: template},
	}
	workloads := *w.Workloads
	workloads.DaemonSets = append(slices.Clip(workloads.DaemonSets), ds)
	w.Workloads = &workloads
	template.OwnerReferences = workload.NewDaemon(ds).Pod.OwnerReferences
	for _, node := range nodes {
		t := *template.DeepCopy()
		if target, refused := strings.CutSuffix(node, "?"); refused {
			t.Spec.Affinity, node = daemonutil.ReplaceDaemonSetPodNodeNameNodeAffinity(nil, target), ""
		}
		w.AddPods(t, node)
	}
}

// Ready counts an app's ready pods.
func (w *World) Ready(app string) (n int32) {
	for _, pod := range w.Pods {
		if pod.Labels["app"] == app && tide.Ready(pod) {
			n++
		}
	}
	return n
}

// Snapshot digests the world as the controller would, with any further pools.
func (w *World) Snapshot(others ...*tide.Pool) plan.Snapshot {
	s := plan.Snapshot{Pools: append(tide.Pools{tide.Resolve(w.Spec)}, others...), Workloads: w.Workloads}
	s.Pools.WindDown(maps.Values(w.Nodes))
	byNode := map[string][]*tide.Pod{}
	for _, name := range slices.Sorted(maps.Keys(w.Pods)) {
		pod := w.Pods[name]
		byNode[pod.Spec.NodeName] = append(byNode[pod.Spec.NodeName], s.Pools.NewPod(pod))
	}
	s.Pending = byNode[""]
	for _, name := range slices.Sorted(maps.Keys(w.Nodes)) {
		s.Nodes = append(s.Nodes, tide.NewNode(w.Nodes[name], byNode[name]))
	}
	for app, least := range w.MinAvailable {
		ready := w.Ready(app)
		s.Budgets = append(s.Budgets, &policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: app},
			Spec: policyv1.PodDisruptionBudgetSpec{
				Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}},
			},
			Status: policyv1.PodDisruptionBudgetStatus{
				CurrentHealthy:     ready,
				DesiredHealthy:     least,
				DisruptionsAllowed: max(ready-least, 0),
			},
		})
	}
	return s
}
