package assess

import (
	"maps"
	"slices"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/workload"
)

// Culprits says whose pods a fix concerns.
type Culprits struct {
	// Owners are their top owners, such as "Deployment shop/web".
	Owners []string `json:"owners"`
	// PoolLines, if set, is the part of a TideNodePool that settles it with no edit to those.
	PoolLines string `json:"poolLines,omitempty"`
}

// passingLabels differ between the pods of a workload, or between its releases.
var passingLabels = []string{
	appsv1.DefaultDeploymentUniqueLabelKey,
	appsv1.ControllerRevisionHashLabelKey,
	appsv1.StatefulSetPodNameLabel,
	appsv1.PodIndexLabel,
	v1alpha1.LabelRevision,
	v1alpha1.LabelPlacement,
	"app.kubernetes.io/version",
	"helm.sh/chart",
}

func (r remedy) culprits(s *plan.Snapshot, pods []plan.Decision) Culprits {
	owners, names, selectors := workload.NewIndex(s.Workloads), sets.New[string](), map[string]*v1alpha1.PodSelector{}
	for _, d := range pods {
		name := owners.NameOf(d.Pod)
		names.Insert(name)
		if slices.Contains(r.reasons, reasonPerNode) {
			name, _, _ = strings.Cut(name, "/") // one selector for the operator, which also covers the nodes to come
		}
		if selectors[name] == nil {
			selectors[name] = &v1alpha1.PodSelector{
				Namespaces: []string{d.Pod.Namespace}, Selector: &metav1.LabelSelector{MatchLabels: maps.Clone(d.Pod.Labels)},
			}
		}
		maps.DeleteFunc(selectors[name].Selector.MatchLabels, func(key, value string) bool {
			return d.Pod.Labels[key] != value || slices.Contains(passingLabels, key)
		})
	}
	c := Culprits{Owners: sets.List(names)}
	var list []v1alpha1.PodSelector
	for _, name := range slices.Sorted(maps.Keys(selectors)) {
		// With no label to go by, the lines would cover the whole namespace.
		if len(selectors[name].Selector.MatchLabels) > 0 {
			list = append(list, *selectors[name])
		}
	}
	if len(list) > 0 && len(r.reasons) > 0 {
		c.PoolLines = poolLines(r.reasons[0], list, s.Pools.Owner(pods[0].Node.Node))
	}
	return c
}

// poolLines repeats what the pool lists already, since a list is replaced whole.
func poolLines(reason plan.Reason, list []v1alpha1.PodSelector, pool *tide.Pool) string {
	var has v1alpha1.PodRules
	if pool != nil {
		has = pool.Object.Spec.Pods
	}
	var lines struct {
		Spec struct {
			Pods v1alpha1.PodRules `json:"pods"`
		} `json:"spec"`
	}
	switch reason {
	case plan.ReasonHostPath, plan.ReasonLocalData:
		lines.Spec.Pods.Movable = upToTheLimit(has.Movable, list)
	case reasonPerNode, plan.ReasonToleratesTaint:
		lines.Spec.Pods.BelongToNode = upToTheLimit(has.BelongToNode, list)
	default:
		return ""
	}
	text, err := yaml.Marshal(lines)
	utilruntime.Must(err)
	return string(text)
}

func upToTheLimit(lists ...[]v1alpha1.PodSelector) []v1alpha1.PodSelector {
	const maxItems = 100 // of the CRD
	all := slices.Concat(lists...)
	return all[:min(len(all), maxItems)]
}

// perNodeOwners returns a test of whether a pod's operator runs one on each of most nodes. Such an operator may give each
// pod an owner of its own, so those of one kind in a namespace count together.
func perNodeOwners(s *plan.Snapshot) func(*tide.Pod) bool {
	type operator struct{ namespace, kind string }
	operatorOf := func(pod *tide.Pod) operator {
		return operator{pod.Namespace, ptr.Deref(metav1.GetControllerOfNoCopy(pod), metav1.OwnerReference{Kind: "Job"}).Kind}
	}
	nodesOf := sync.OnceValue(func() map[operator]sets.Set[string] {
		nodes := map[operator]sets.Set[string]{}
		for _, node := range s.Nodes {
			for _, pod := range node.OnlinePods {
				if o := operatorOf(pod); tide.RunsToCompletion(pod.Pod) && o.kind != "Job" {
					if nodes[o] == nil {
						nodes[o] = sets.New[string]()
					}
					nodes[o].Insert(node.Name)
				}
			}
		}
		return nodes
	})
	members := len(tide.Filter(s.Nodes, func(n *tide.Node) bool { return s.Pools.Owner(n.Node) != nil }))
	return func(pod *tide.Pod) bool { return 2*len(nodesOf()[operatorOf(pod)]) > max(members, 2) }
}
