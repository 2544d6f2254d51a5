package assess

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/planner"
	"tidegate.dev/tidegate/pkg/tide/selectors"
)

// Fix is a change with the nodes that it alone would free.
type Fix struct {
	Fix   string `json:"fix"`
	Nodes int    `json:"nodes"`
	// Pods counts those that it concerns, and Example is the planner's word on one.
	Pods    int    `json:"pods"`
	Example string `json:"example"`
	Culprits
}

func (p player) rankFixes(settled *planner.Settled) (fixes []Fix, together int) {
	fixes = []Fix{}
	if !slices.ContainsFunc(settled.Plan.Decisions, func(d plan.Decision) bool { return d.PassedOver }) {
		return fixes, 0 // every surplus node is lent
	}
	type trial struct {
		remedy
		pods []plan.Decision
	}
	gainOf := func(trials ...trial) int {
		s := settled.Snapshot
		for _, t := range trials {
			t.apply(&s, t.pods)
		}
		return max(len(lentNodes(new(p.settle(s))))-len(lentNodes(settled)), 0)
	}
	var trials []trial
	obstacles := planner.Obstacles(&settled.Snapshot, p.Now)
	for _, r := range remedies {
		if pods := r.concerns(&settled.Snapshot, obstacles); len(pods) > 0 && r.apply != nil {
			p.Progress("Trying a fix: " + r.text)
			trials, together = append(trials, trial{r, pods}), gainOf(trial{r, pods})
			fixes = append(fixes, Fix{r.text, together, len(pods), pods[0].Message, r.culprits(&settled.Snapshot, pods)})
		}
	}
	if len(fixes) > 1 {
		p.Progress("Trying all fixes together")
		together = gainOf(trials...)
	}
	// A fix that frees nothing alone is offered only if the others need it.
	for i := len(fixes) - 1; i >= 0; i-- {
		others := slices.Delete(slices.Clone(trials), i, i+1)
		if fixes[i].Nodes == 0 && (together == 0 || gainOf(others...) == together) {
			fixes, trials = slices.Delete(fixes, i, i+1), others
		}
	}
	slices.SortStableFunc(fixes, func(a, b Fix) int { return b.Nodes - a.Nodes })
	return fixes, together
}

// CountsTaintedNodes picks a hard spread to which a lent node is an empty domain.
func CountsTaintedNodes(c corev1.TopologySpreadConstraint) bool {
	return c.WhenUnsatisfiable == corev1.DoNotSchedule &&
		ptr.Deref(c.NodeTaintsPolicy, "") != corev1.NodeInclusionPolicyHonor
}

func spreadOverLentNodes(s *plan.Snapshot) []plan.Decision {
	var pods []plan.Decision
	for _, node := range s.Nodes {
		for _, pod := range node.OnlinePods {
			if node.Record.Pool != "" && slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, CountsTaintedNodes) {
				message := "pod " + pod.Key() + " counts lent nodes as empty domains of its spread"
				pods = append(pods, plan.Decision{Node: node, Pod: pod, Cause: plan.Cause{Message: message}})
			}
		}
	}
	return pods
}

func moveLoneReplicas(s *plan.Snapshot, _ []plan.Decision) {
	s.Pools = slices.Clone(s.Pools)
	for i, pool := range s.Pools {
		s.Pools[i] = new(*pool)
		s.Pools[i].MoveLoneReplicas = true
	}
}

func loosenBudgets(s *plan.Snapshot, pods []plan.Decision) {
	index, selecting := selectors.IndexBudgets(s.Budgets), sets.New[int]()
	for _, d := range pods {
		selecting.Insert(index.Selecting(d.Pod.Pod)...)
	}
	s.Budgets = slices.Clone(s.Budgets)
	for i := range selecting {
		b := s.Budgets[i].DeepCopy()
		b.Spec.MinAvailable, b.Spec.MaxUnavailable = nil, new(intstr.FromInt32(1))
		recountBudget(b, 0)
		s.Budgets[i] = b
	}
}

func dropSecondBudgets(s *plan.Snapshot, pods []plan.Decision) {
	index := selectors.IndexBudgets(s.Budgets)
	s.Budgets = slices.Clone(s.Budgets)
	for _, d := range pods {
		budgets := index.Selecting(d.Pod.Pod)
		for _, i := range budgets[min(1, len(budgets)):] {
			s.Budgets[i] = s.Budgets[i].DeepCopy()
			s.Budgets[i].Spec.Selector = nil
		}
	}
}

// editPods applies an edit to copies of the pods.
func editPods(edit func(*corev1.Pod, *tide.Node)) func(*plan.Snapshot, []plan.Decision) {
	return func(s *plan.Snapshot, pods []plan.Decision) {
		replacePods(s, uidsOf(pods), func(pod *tide.Pod, node *tide.Node) *tide.Pod {
			obj := pod.DeepCopy()
			edit(obj, node)
			edited := s.Pools.NewPod(obj)
			edited.Requests, edited.Ready = pod.Requests, pod.Ready
			return edited
		})
	}
}

func removePods(s *plan.Snapshot, pods []plan.Decision) { withoutPods(s, uidsOf(pods)) }

func uidsOf(pods []plan.Decision) sets.Set[types.UID] {
	uids := sets.New[types.UID]()
	for _, d := range pods {
		uids.Insert(d.Pod.UID)
	}
	return uids
}

func allowDisruption(pod *corev1.Pod, _ *tide.Node) {
	delete(pod.Annotations, v1alpha1.AnnotationDoNotDisrupt)
	delete(pod.Annotations, v1alpha1.AnnotationKarpenterDoNotDisrupt)
	delete(pod.Annotations, v1alpha1.AnnotationSafeToEvict)
}

func markSafeToEvict(pod *corev1.Pod, _ *tide.Node) {
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.AnnotationSafeToEvict, "true")
}

// narrowTolerations leaves the pod those that it needs where it runs.
func narrowTolerations(pod *corev1.Pod, node *tide.Node) {
	pod.Spec.Tolerations = nil
	for _, taint := range node.Spec.Taints {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations,
			corev1.Toleration{Key: taint.Key, Operator: corev1.TolerationOpExists})
	}
}

func honorTaints(pod *corev1.Pod, _ *tide.Node) {
	for i := range pod.Spec.TopologySpreadConstraints {
		pod.Spec.TopologySpreadConstraints[i].NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor)
	}
}

func markAsItsNodes(pod *corev1.Pod, _ *tide.Node) {
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.AnnotationDaemonSetPod, "true")
}
