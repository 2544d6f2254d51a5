package tidenodepool

import (
	"cmp"
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
)

// ShortlistName names the plugin that narrows the search. It is apart so that a profile can do without.
const ShortlistName = "TideShortlist"

const (
	// fewNodes is the size up to which upstream tries every node, and so do we.
	fewNodes = 100
	// perZone leaves upstream's scores a choice of nodes.
	perZone = 6
	// outsideAfter is how many nodes of no pool show that a pod is probably none of ours.
	outsideAfter = 16

	probeKey fwk.StateKey = ShortlistName
)

// Shortlist spares a large cluster most of upstream's filtering and scoring. TideNodePool's score
// outweighs the others, so of the nodes that upstream would sample, only the best by that score
// can win. It must run after TideNodePool.
type Shortlist struct {
	framework framework.Framework
	// next is where the last sample ended. Scheduling cycles run one at a time.
	next  int
	zones zoneCount
}

var (
	_ fwk.PreFilterPlugin = &Shortlist{}
	_ fwk.SignPlugin      = &Shortlist{}
)

// NewShortlist is the plugin's factory.
func NewShortlist(_ context.Context, _ runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
	f, _ := handle.(framework.Framework)
	return &Shortlist{framework: f}, nil
}

// Name returns the plugin's name.
func (*Shortlist) Name() string { return ShortlistName }

// SignPod adds nothing to what the other plugins sign. Without it, upstream would batch no pod.
func (*Shortlist) SignPod(context.Context, *corev1.Pod) ([]fwk.SignFragment, *fwk.Status) {
	return nil, nil
}

// PreFilterExtensions is nil: a pod with a shortlist has a node, and preempts nothing.
func (*Shortlist) PreFilterExtensions() fwk.PreFilterExtensions { return nil }

// PreFilter narrows the search only once every filter has accepted a node of the list, so that it
// never makes a pod unschedulable.
func (sl *Shortlist) PreFilter(
	ctx context.Context, state fwk.CycleState, pod *corev1.Pod, nodes []fwk.NodeInfo,
) (*fwk.PreFilterResult, *fwk.Status) {
	data, _ := state.Read(stateKey)
	s, _ := data.(*podState)
	if _, err := state.Read(probeKey); err == nil || s == nil || len(s.pools) == 0 || s.side == tide.NoSide ||
		len(nodes) <= fewNodes || sl.framework == nil || len(sl.framework.Extenders()) > 0 || needsFullSearch(pod) {
		return nil, nil
	}
	var best []ranked
	best, sl.next = s.shortlist(nodes, sl.next)
	if len(best) == 0 {
		return nil, nil
	}

	best = sl.zones.narrow(best, pod, nodes)

	// The other plugins have yet to fill this cycle's state, so the filters get one of their own.
	probe := framework.NewCycleState()
	probe.Write(probeKey, s)
	if allowed, status, _ := sl.framework.RunPreFilterPlugins(ctx, probe, pod); !status.IsSuccess() ||
		!allowed.AllNodes() ||
		!sl.framework.RunFilterPluginsWithNominatedPods(ctx, probe, pod, best[0].node).IsSuccess() {
		return nil, nil
	}
	names := make(sets.Set[string], len(best))
	for _, r := range best {
		names.Insert(r.node.Node().Name)
	}
	return &fwk.PreFilterResult{NodeNames: names}, nil
}

// needsFullSearch reports whether a pod has wishes that a shortlist could leave out.
func needsFullSearch(pod *corev1.Pod) bool {
	if a := pod.Spec.Affinity; a != nil && (a.PodAffinity != nil || a.PodAntiAffinity != nil ||
		a.NodeAffinity != nil && len(a.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0) {
		return true
	}
	return pod.Status.NominatedNodeName != "" || pod.Labels[v1alpha1.LabelPodGroup] != "" ||
		pod.Spec.SchedulingGroup != nil || len(pod.Spec.TopologySpreadConstraints) > 0 ||
		len(pod.Spec.ResourceClaims) > 0 ||
		slices.ContainsFunc(pod.Spec.Volumes, tide.BearsOnPlacement)
}

type ranked struct {
	node  fwk.NodeInfo
	score int64
}

// shortlist samples as many likely nodes as upstream would feasible ones, which keeps its packing
// and its spread. It returns the best of each zone, the very best first, and where it stopped.
func (s *podState) shortlist(nodes []fwk.NodeInfo, from int) (best []ranked, next int) {
	sample := max(fewNodes, len(nodes)*max(5, 50-len(nodes)/125)/100)
	affinity, requests := nodeaffinity.GetRequiredNodeAffinity(s.pod), framework.NewResource(tide.Requests(s.pod))
	zones := map[string][]ranked{}
	var found int
	var inPool bool
	for next = from; next < from+len(nodes) && found < sample && (inPool || found < outsideAfter); next++ {
		info := nodes[next%len(nodes)]
		node := info.Node()
		if !hasRoom(info, requests) || s.rejection(node) != "" || tide.Repels(node, s.pod.Spec.Tolerations) {
			continue
		}
		if match, _ := affinity.Match(node); match {
			found, inPool = found+1, inPool || s.pools.Of(node) != nil
			zone := zoneOf(info)
			zones[zone] = keepBest(zones[zone], ranked{info, s.score(info)})
		}
	}
	if inPool {
		best = slices.Concat(slices.Collect(maps.Values(zones))...)
		slices.SortFunc(best, func(a, b ranked) int { return cmp.Compare(b.score, a.score) })
	}
	return best, next % len(nodes)
}

// hasRoom leaves to the filters a resource that the node does not list, which DRA may back.
func hasRoom(node fwk.NodeInfo, requests *framework.Resource) bool {
	all, used := node.GetAllocatable(), node.GetRequested()
	for name, amount := range requests.ScalarResources {
		if has := all.GetScalarResources()[name]; has > 0 && amount > has-used.GetScalarResources()[name] {
			return false
		}
	}
	return requests.MilliCPU <= max(all.GetMilliCPU()-used.GetMilliCPU(), 0) &&
		requests.Memory <= max(all.GetMemory()-used.GetMemory(), 0)
}

// keepBest inserts into a list that is in descending order, and keeps perZone of it.
func keepBest(list []ranked, r ranked) []ranked {
	i := len(list)
	for i > 0 && list[i-1].score < r.score {
		i--
	}
	if i == perZone {
		return list
	}
	return slices.Insert(list[:min(len(list), perZone-1)], i, r)
}
