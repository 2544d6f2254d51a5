package fit

import (
	"fmt"
	"math/rand/v2"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/tidetest"
)

func oneOf[T any](rng *rand.Rand, values ...T) T { return values[rng.IntN(len(values))] }

func randomSelector(rng *rand.Rand) *metav1.LabelSelector {
	expression := func(op metav1.LabelSelectorOperator, values ...string) *metav1.LabelSelector {
		return &metav1.LabelSelector{
			MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "app", Operator: op, Values: values}},
		}
	}
	app := oneOf(rng, "a", "b", "c", "d")
	return oneOf(rng,
		&metav1.LabelSelector{MatchLabels: map[string]string{"app": app}},
		&metav1.LabelSelector{MatchLabels: map[string]string{"app": app, "tier": "1"}},
		&metav1.LabelSelector{MatchLabels: map[string]string{appsv1.PodIndexLabel: "0"}},
		expression(metav1.LabelSelectorOpIn, app, "e"), expression(metav1.LabelSelectorOpNotIn, app), nil)
}

func randomPod(rng *rand.Rand) *tide.Pod {
	template := tidetest.OnlinePod(oneOf(rng, "a", "b", "c", "d", "e"), "1")
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.UID = oneOf(rng, "shop", "shop", "other"), types.UID(fmt.Sprint(rng.Uint64()))
	pod.Labels["tier"], pod.Labels[appsv1.PodIndexLabel] = oneOf(rng, "1", "2"), oneOf(rng, "0", "1")
	topology := func() string { return oneOf(rng, corev1.LabelHostname, corev1.LabelTopologyZone) }
	terms := []corev1.PodAffinityTerm{{TopologyKey: topology(), LabelSelector: randomSelector(rng)}}
	switch rng.IntN(8) {
	case 0:
		pod.Spec.Affinity = &corev1.Affinity{
			PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms},
		}
	case 1:
		pod.Spec.Affinity = &corev1.Affinity{
			PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms},
		}
	case 2:
		pod.Spec.NodeSelector = map[string]string{"disk": "ssd"}
	}
	for range rng.IntN(3) {
		pod.Spec.TopologySpreadConstraints = append(pod.Spec.TopologySpreadConstraints, corev1.TopologySpreadConstraint{
			MaxSkew: 1, TopologyKey: topology(), WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: randomSelector(rng),
			MinDomains:       oneOf(rng, nil, new(int32(3))),
			NodeTaintsPolicy: oneOf(rng, nil, new(corev1.NodeInclusionPolicyHonor)),
		})
	}
	return tide.Pools{}.NewPod(pod)
}

func randomNode(rng *rand.Rand, index int) *tide.Node {
	node := tidetest.Node(fmt.Sprint("node-", index), "main", 100)
	node.Labels["disk"] = oneOf(rng, "ssd", "hdd")
	if zone := rng.IntN(7) / 2; zone < 3 {
		node.Labels[corev1.LabelTopologyZone] = fmt.Sprint(zone)
	}
	if rng.IntN(5) == 0 {
		node.Spec.Taints = []corev1.Taint{{Key: "lent", Effect: corev1.TaintEffectNoSchedule}}
	}
	var pods []*tide.Pod
	for range rng.IntN(5) {
		pods = append(pods, randomPod(rng))
	}
	return tide.NewNode(node, pods)
}

func TestThePluginsSayTheSameOfTheExcerptsAsOfTheWholeCluster(t *testing.T) {
	client := fake.NewClientset()
	filters, err := New(t.Context(), client, informers.NewSharedInformerFactory(client, 0))
	if err != nil {
		t.Fatal(err)
	}
	answers := map[bool]int{}
	for seed := range uint64(300) {
		rng, nodes := rand.New(rand.NewPCG(seed, 0)), make([]*tide.Node, 8)
		for i := range nodes {
			nodes[i] = randomNode(rng, i)
		}
		trial := filters.Start(t.Context(), nodes)
		for step := range 20 {
			pod, at := randomPod(rng), rng.IntN(len(nodes))
			whole := &preFiltered{state: framework.NewCycleState()}
			trial.lister.shown = trial.lister.nodes
			whole.nodes, whole.status, _ = trial.framework.RunPreFilterPlugins(t.Context(), whole.state, pod.Pod)
			for i := range nodes {
				want := trial.runFilters(whole, pod.Pod, i)
				if answers[want.IsSuccess()]++; trial.Fits(pod, i) != want.IsSuccess() {
					t.Fatalf("seed %d, step %d, node %d: got %q, want %q", seed, step, i, trial.Refusal(pod, i), want.Message())
				}
			}
			switch trial.Add(pod, at); rng.IntN(6) {
			case 0:
				trial.Remove(pod, at)
			case 1:
				trial.Add(pod, at)
			case 2:
				trial.Swap(at, oneOf(rng, nodes[at], randomNode(rng, at)))
			}
		}
	}
	if answers[true] < 1000 || answers[false] < 1000 {
		t.Errorf("the cases are one-sided: %v", answers)
	}
}
