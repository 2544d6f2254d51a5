package fit

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/selectors"
)

// neighbours picks the pods that bear on a pod's affinity and spread. Upstream's PreFilter plugins read every pod
// of every node that they are shown, and come to the same result from these alone.
//
// Its indexes are built on first use and only grow. Whether a pod is still on its node is checked when it is shown.
type neighbours struct {
	lister *lister
	// cancelled ends the building of an index, which no filter will then read.
	cancelled func() bool
	// arrived are the pods that have been on a node where they did not begin.
	arrived sets.Set[resident]
	// labelled holds the pods by label key and value, and repelling by their required anti-affinity.
	labelled  map[string]map[string][]resident
	repelling *selectors.Index[resident]
	// repelsByOrdinal is true if that may keep out only some pods of a shape.
	repelsByOrdinal bool
	// domains holds, by topology key, the nodes of each value.
	domains map[string][][]int
}

// resident is a pod on a node. With no pod, it stands for the node alone.
type resident struct {
	node int
	pod  fwk.PodInfo
}

// excerpt is a node with only some of its pods.
type excerpt struct {
	fwk.NodeInfo
	pods []fwk.PodInfo
}

func (e *excerpt) GetPods() []fwk.PodInfo                         { return e.pods }
func (e *excerpt) GetPodsWithRequiredAntiAffinity() []fwk.PodInfo { return e.pods }

func newNeighbours(l *lister, cancelled func() bool) *neighbours {
	return &neighbours{
		lister: l, cancelled: cancelled, arrived: sets.New[resident](),
		labelled: map[string]map[string][]resident{}, domains: map[string][][]int{},
	}
}

// add notes a pod that has come to a node.
func (x *neighbours) add(pod fwk.PodInfo, node int) {
	r := resident{node, pod}
	if slices.Contains(x.lister.start[node].GetPods(), pod) || x.arrived.Has(r) {
		return
	}
	x.arrived.Insert(r)
	for key := range x.labelled {
		x.addLabel(key, r)
	}
	if x.repelling != nil {
		x.addAntiAffinity(r)
	}
}

// swapped notes that a node has been replaced by another version of itself.
func (x *neighbours) swapped(node int, old fwk.NodeInfo) {
	current := x.lister.nodes[node]
	for _, pod := range current.GetPods() {
		x.add(pod, node)
	}
	for key := range x.domains {
		if current.Node().Labels[key] != old.Node().Labels[key] {
			delete(x.domains, key)
		}
	}
}

// each visits the pods that have arrived, and those of the trial's start that pods returns.
func (x *neighbours) each(pods func(fwk.NodeInfo) []fwk.PodInfo, visit func(resident)) {
	for i, node := range x.lister.start {
		if x.cancelled() {
			return
		}
		for _, pod := range pods(node) {
			visit(resident{i, pod})
		}
	}
	for r := range x.arrived {
		visit(r)
	}
}

func (x *neighbours) addLabel(key string, r resident) {
	if value, ok := r.pod.(*podInfo).label(key); ok { //nolint:forcetypeassert // a trial adds no other
		byValue := x.labelled[key]
		byValue[value] = append(byValue[value], r)
	}
}

func (x *neighbours) addAntiAffinity(r resident) {
	for _, term := range r.pod.GetRequiredAntiAffinityTerms() {
		x.repelling.Add(term.Selector, r)
		requirements, _ := term.Selector.Requirements()
		x.repelsByOrdinal = x.repelsByOrdinal ||
			slices.ContainsFunc(requirements, func(r labels.Requirement) bool { return tide.IsOrdinalLabel(r.Key()) })
	}
}

// of returns the nodes to show for a pod.
func (x *neighbours) of(pod *corev1.Pod) []fwk.NodeInfo {
	residents := x.mayRepel(pod)
	for _, term := range tide.RequiredAffinityTerms(pod) {
		matching, narrowed := x.mayMatch(term.LabelSelector)
		if !narrowed {
			return x.lister.nodes
		}
		residents = append(residents, matching...)
	}
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		if constraint.WhenUnsatisfiable != corev1.DoNotSchedule {
			continue
		}
		matching, narrowed := x.mayMatch(constraint.LabelSelector)
		if !narrowed {
			return x.lister.nodes
		}
		residents = slices.Concat(residents, matching, x.emptiestDomains(pod, constraint, matching))
	}
	return x.excerpts(residents)
}

func (x *neighbours) excerpts(residents []resident) []fwk.NodeInfo {
	slices.SortFunc(residents, func(a, b resident) int { return a.node - b.node })
	// Two allocations hold them all, since this runs for each coupled pod that a plan places.
	excerpts, pods := make([]excerpt, 0, len(residents)), make([]fwk.PodInfo, 0, len(residents))
	infos := make([]fwk.NodeInfo, 0, len(residents))
	for i, r := range residents {
		if i == 0 || r.node != residents[i-1].node {
			pods = pods[len(pods):]
			excerpts = append(excerpts, excerpt{NodeInfo: x.lister.nodes[r.node]})
			infos = append(infos, &excerpts[len(excerpts)-1])
		}
		e := &excerpts[len(excerpts)-1]
		if slices.Contains(pods, r.pod) {
			continue
		}
		// One pod can stand for several of its kind on a node.
		for _, present := range e.NodeInfo.GetPods() {
			if present == r.pod {
				pods = append(pods, present)
			}
		}
		e.pods = pods
	}
	return infos
}

func (x *neighbours) mayRepel(pod *corev1.Pod) []resident {
	if x.repelling == nil {
		x.repelling = &selectors.Index[resident]{}
		x.each(fwk.NodeInfo.GetPodsWithRequiredAntiAffinity, x.addAntiAffinity)
	}
	return x.repelling.Candidates(pod.Labels)
}

// mayMatch returns every pod that the selector matches, and perhaps others. It is false if that could be any pod.
func (x *neighbours) mayMatch(spec *metav1.LabelSelector) (residents []resident, narrowed bool) {
	selector, err := metav1.LabelSelectorAsSelector(spec)
	if err != nil || labels.MatchesNothing(selector) {
		return nil, true // an error is for the plugin to report
	}
	for key, values := range selectors.Equalities(selector) {
		if x.labelled[key] == nil {
			x.labelled[key] = map[string][]resident{}
			x.each(fwk.NodeInfo.GetPods, func(r resident) { x.addLabel(key, r) })
		}
		matching := x.labelled[key][values[0]]
		for _, value := range values[1:] {
			matching = slices.Concat(matching, x.labelled[key][value])
		}
		if !narrowed || len(matching) < len(residents) {
			residents, narrowed = matching, true
		}
	}
	return residents, narrowed
}
