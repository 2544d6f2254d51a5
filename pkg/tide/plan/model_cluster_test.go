package plan_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/internal/sandbox"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/fit"
	"tidegate.dev/tidegate/pkg/tide/plan/plantest"
)

// This file is the rest of the model's cluster: users, workload controllers, schedulers and kubelets.

type app struct {
	template corev1.PodTemplateSpec
	replicas int
}

var foreignTaint = corev1.Taint{Key: "example.com/repair", Effect: corev1.TaintEffectNoSchedule}

func foreign(node *corev1.Node) bool { return slices.Contains(node.Spec.Taints, foreignTaint) }

func newModel(filters *fit.Filters, seed int) *model {
	m := &model{World: plantest.New(), Rand: rand.New(rand.NewPCG(uint64(seed), 0)), filters: filters}
	for range 3 + m.IntN(5) {
		m.addNode()
	}
	for i, template := range []func(name, cpu string) corev1.PodTemplateSpec{sandbox.OnlinePod, sandbox.OnlinePod, sandbox.OfflinePod, sandbox.OfflinePod} {
		name := []string{"web", "api", "etl", "train"}[i]
		m.apps = append(m.apps, &app{template(name, strconv.Itoa(1+m.IntN(3))), m.IntN(8)})
		if m.IntN(2) == 0 {
			m.MinAvailable[name] = 1 + m.Int32N(5)
		}
	}
	m.runPods(1)
	m.schedule(m.World)
	m.runPods(1)
	m.editPool()
	return m
}

func (m *model) addNode() {
	m.PutNode(sandbox.Node(fmt.Sprintf("n%03d", m.IntN(1000)), "main", 4<<m.IntN(2)))
}

func (m *model) editPool() {
	amount := func() *intstr.IntOrString { return new(intstr.Parse([]string{"0", "0", "1", "30%"}[m.IntN(4)])) }
	m.EditPool(func(s *v1alpha1.TideNodePoolSpec) {
		s.NodeConfigs.Reserve = v1alpha1.Reserve{Online: amount(), Offline: amount()}
		s.Tide.Headroom, s.Tide.MaxDraining, s.Tide.Paused = amount(), amount(), m.IntN(8) == 0
		s.Tide.LendAfter = &metav1.Duration{Duration: time.Duration(m.IntN(2)) * 10 * time.Second}
		s.Tide.DrainWhen = []v1alpha1.DrainPolicy{v1alpha1.DrainAlways, v1alpha1.DrainWhenPodsWaiting}[m.IntN(2)]
	})
	m.logf("the pool is edited: %+v %+v", m.Spec.Spec.NodeConfigs.Reserve, m.Spec.Spec.Tide)
}

func (m *model) disturb() {
	names := slices.Sorted(maps.Keys(m.Nodes))
	name, kind := names[m.IntN(len(names))], m.IntN(12)
	m.logf("disturbance %d, near %s", kind, name)
	switch kind {
	case 0:
		m.editPool()
	case 1:
		m.addNode()
	case 2:
		if len(names) > 1 {
			delete(m.Nodes, name)
			maps.DeleteFunc(m.Pods, func(_ string, pod *corev1.Pod) bool { return pod.Spec.NodeName == name })
		}
	case 3:
		m.EditNode(name, func(node *corev1.Node) { node.Spec.Unschedulable = !node.Spec.Unschedulable })
	case 4:
		m.EditNode(name, func(node *corev1.Node) {
			if had := foreign(node); had {
				node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t == foreignTaint })
			} else {
				node.Spec.Taints = append(node.Spec.Taints, foreignTaint)
			}
		})
	case 5:
		m.EditNode(name, func(node *corev1.Node) { node.Labels[sandbox.PoolLabel] = []string{"main", "other"}[m.IntN(2)] })
	default:
		m.apps[m.IntN(len(m.apps))].replicas = m.IntN(10)
		m.runPods(0)
	}
}

// runPods keeps each app's replicas, and gives each pod a chance to start or finish stopping.
func (m *model) runPods(chance float64) {
	live := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(m.Pods)) {
		pod, lucky := m.Pods[name], m.Float64() < chance
		switch {
		case pod.DeletionTimestamp != nil:
			if lucky || pod.Spec.NodeName == "" {
				delete(m.Pods, name)
			}
			continue
		case lucky && pod.Spec.NodeName != "" && !tide.Ready(pod):
			m.EditPod(name, func(pod *corev1.Pod) {
				pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue})
			})
		}
		live[pod.Labels["app"]] = append(live[pod.Labels["app"]], name)
	}
	for _, a := range m.apps {
		pods := live[a.template.Labels["app"]]
		for _, name := range pods[min(a.replicas, len(pods)):] {
			m.stop(name)
		}
		for _, name := range m.AddPods(a.template, make([]string, max(a.replicas-len(pods), 0))...) {
			m.EditPod(name, func(pod *corev1.Pod) { pod.CreationTimestamp.Time, pod.Status.Conditions = m.Now, nil })
		}
	}
}

// schedule binds pending pods by a view of the nodes, so that a stale one binds them late.
func (m *model) schedule(view *plantest.World) {
	nodes := slices.Sorted(maps.Keys(view.Nodes))
	for _, name := range slices.Sorted(maps.Keys(m.Pods)) {
		pod := m.Pods[name]
		if pod.Spec.NodeName != "" || pod.DeletionTimestamp != nil {
			continue
		}
		m.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
		i := slices.IndexFunc(nodes, func(node string) bool { return m.Nodes[node] != nil && m.admits(view, view.Nodes[node], pod) })
		if i < 0 && tide.Unschedulable(pod) {
			continue
		}
		m.EditPod(name, func(pod *corev1.Pod) {
			scheduled := corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}
			if i >= 0 {
				m.logf("%s is bound to %s", name, nodes[i])
				pod.Spec.NodeName, scheduled.Status, scheduled.Reason = nodes[i], corev1.ConditionTrue, ""
			}
			scheduled.LastTransitionTime.Time = m.Now.Truncate(time.Second)
			pod.Status.Conditions = []corev1.PodCondition{scheduled}
		})
	}
}

// admits is a scheduler's judgement, written apart from the planner's.
func (m *model) admits(view *plantest.World, node *corev1.Node, pod *corev1.Pod) bool {
	offline := tide.Resolve(view.Spec).Admits(pod)
	if node.Spec.Unschedulable || offline && node.Annotations[v1alpha1.AnnotationState] != string(tide.Offline) ||
		slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return !tide.Tolerates(pod.Spec.Tolerations, t) }) {
		return false
	}
	cpu := func(pod *corev1.Pod) int64 { return pod.Spec.Containers[0].Resources.Requests.Cpu().Value() }
	free := node.Status.Allocatable.Cpu().Value()
	for _, other := range m.Pods {
		if other.Spec.NodeName == node.Name {
			free -= cpu(other)
		}
	}
	return cpu(pod) <= free
}
