package fit

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"tidegate.dev/tidegate/pkg/tide"
)

// Trial is a scratch copy of some nodes. A node is copied only when a pod is added or removed.
type Trial struct {
	*Filters
	ctx context.Context //nolint:containedctx // a trial lives for one plan
	// own marks the nodes that have been copied.
	own    []bool
	views  map[*tide.Node]*framework.NodeInfo
	pods   map[*tide.Pod]fwk.PodInfo
	shapes map[tide.Shape]*shapeInfo
	// preFiltered is by shape. A result holds until the next change that may bear on it.
	preFiltered map[tide.Shape]*preFiltered
	neighbours  *neighbours
	// changes counts all changes, and repellingChanges those to pods with anti-affinity, which can repel pods that
	// have no rule themselves.
	changes, repellingChanges int
}

// preFiltered is the result of the PreFilter plugins for one shape.
type preFiltered struct {
	state  *framework.CycleState
	nodes  *fwk.PreFilterResult
	status *fwk.Status
	// changes is the trial's count, of one kind or the other, when the result was found.
	changes int
	pod     *tide.Pod
}

// Start begins a trial and ends the one before. Once the context has ended, no pod fits anywhere.
func (f *Filters) Start(ctx context.Context, nodes []*tide.Node) *Trial {
	t := &Trial{
		Filters: f, ctx: ctx, own: make([]bool, len(nodes)),
		views: map[*tide.Node]*framework.NodeInfo{}, pods: map[*tide.Pod]fwk.PodInfo{},
		shapes: map[tide.Shape]*shapeInfo{}, preFiltered: map[tide.Shape]*preFiltered{},
	}
	t.neighbours = newNeighbours(f.lister, t.Cancelled)
	infos := make(map[*tide.Node]*framework.NodeInfo, len(nodes))
	// The lister keeps the last snapshot until this one is built, so that a changed node reuses its pods.
	start, index := make([]fwk.NodeInfo, len(nodes)), make(map[string]int, len(nodes))
	for i, node := range nodes {
		info := f.infos[node]
		if info == nil {
			info = t.build(node)
		}
		infos[node], start[i], index[node.Name] = info, info, i
	}
	f.infos, f.lister.start, f.lister.index, f.lister.nodes = infos, start, index, slices.Clone(start)
	f.lister.swapped = make([]bool, len(nodes))
	f.devices.claims.added, f.devices.claims.bound = nil, nil
	return t
}

func (t *Trial) build(node *tide.Node) *framework.NodeInfo {
	info := framework.NewNodeInfo()
	info.SetNode(node.Node)
	for _, pod := range node.Pods {
		info.AddPodInfo(t.podInfo(pod))
	}
	return info
}

// podInfo reuses what the snapshot's own node has worked out for the pod, which is most of the cost.
func (t *Trial) podInfo(pod *tide.Pod) fwk.PodInfo {
	if i, ok := t.lister.index[pod.Spec.NodeName]; ok {
		for _, info := range t.lister.start[i].GetPods() {
			if info.GetPod() == pod.Pod {
				return info
			}
		}
	}
	if t.shapes[pod.Shape] == nil {
		t.shapes[pod.Shape] = newShapeInfo(pod.Pod)
	}
	if t.pods[pod] == nil {
		t.pods[pod] = &podInfo{t.shapes[pod.Shape], pod.Pod}
	}
	return t.pods[pod]
}

// Cancelled reports whether the trial's context has ended.
func (t *Trial) Cancelled() bool { return t.ctx.Err() != nil }

// Fits reports whether every filter accepts the pod on the node. An error counts as no.
func (t *Trial) Fits(pod *tide.Pod, node int) bool { return t.filter(pod, node).IsSuccess() }

// Refusal is the message of the first filter that refuses the pod, or "".
func (t *Trial) Refusal(pod *tide.Pod, node int) string { return t.filter(pod, node).Message() }

var (
	notNamed  = fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "node(s) were ruled out by affinity or volumes")
	cancelled = fwk.AsStatus(context.Canceled)
)

func (t *Trial) filter(pod *tide.Pod, node int) *fwk.Status {
	if t.Cancelled() {
		return cancelled
	}
	changes := t.repellingChanges
	if pod.Coupled || t.devices.backs(pod) || claimsAVolume(pod.Pod) {
		changes = t.changes
	}
	unbound, pre := withoutNode(pod.Pod), t.preFiltered[pod.Shape]
	if pre == nil || pre.changes != changes || t.neighbours.repelsByOrdinal && pre.pod != pod {
		pre = t.preFilter(unbound)
		pre.changes, pre.pod, t.preFiltered[pod.Shape] = changes, pod, pre
	}
	return t.runFilters(pre, unbound, node)
}

func withoutNode(pod *corev1.Pod) *corev1.Pod {
	if pod.Spec.NodeName == "" {
		return pod
	}
	unbound := *pod
	unbound.Spec.NodeName = ""
	return &unbound
}

func (t *Trial) preFilter(pod *corev1.Pod) *preFiltered {
	pre := &preFiltered{state: framework.NewCycleState()}
	t.lister.shown = t.neighbours.of(pod)
	pre.nodes, pre.status, _ = t.framework.RunPreFilterPlugins(t.ctx, pre.state, pod)
	return pre
}

func (t *Trial) runFilters(pre *preFiltered, pod *corev1.Pod, node int) *fwk.Status {
	info := t.lister.nodes[node]
	switch {
	case t.Cancelled():
		return cancelled
	case !pre.status.IsSuccess():
		return pre.status
	case !pre.nodes.AllNodes() && !pre.nodes.NodeNames.Has(info.Node().Name):
		return notNamed
	}
	return t.framework.RunFilterPlugins(t.ctx, pre.state, pod, info)
}

func claimsAVolume(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil })
}

// reserveDevices has the DRA plugin allocate for the pod, as in a scheduling cycle. If the pod does not fit, the
// devices that it waits for are held by others, and so are not free either.
func (t *Trial) reserveDevices(pod *tide.Pod, node int) {
	unbound := withoutNode(pod.Pod)
	if pre := t.preFilter(unbound); t.runFilters(pre, unbound, node).IsSuccess() {
		t.devices.claims.adding = allocation{pod: pod, node: node}
		t.framework.RunReservePluginsReserve(t.ctx, pre.state, unbound, t.lister.nodes[node].Node().Name)
	}
}

// Add puts the pod on the node.
func (t *Trial) Add(pod *tide.Pod, node int) {
	if t.devices.backs(pod) {
		t.reserveDevices(pod, node)
	}
	info := t.podInfo(pod)
	t.edit(node).AddPodInfo(info)
	t.neighbours.add(info, node)
	t.changed(len(info.GetRequiredAntiAffinityTerms()) > 0)
}

// Remove takes a pod that was added off the node.
func (t *Trial) Remove(pod *tide.Pod, node int) {
	t.devices.claims.drop(func(a allocation) bool { return a.pod == pod && a.node == node })
	if err := t.edit(node).RemovePod(klog.FromContext(t.ctx), pod.Pod); err != nil {
		utilruntime.HandleErrorWithContext(t.ctx, err, "Removing a pod from a trial")
	}
	t.changed(len(t.podInfo(pod).GetRequiredAntiAffinityTerms()) > 0)
}

// Swap replaces a node and all its pods.
func (t *Trial) Swap(node int, with *tide.Node) {
	t.devices.claims.drop(func(a allocation) bool { return a.node == node })
	info := cmp.Or(t.infos[with], t.views[with])
	if info == nil {
		info = t.build(with)
		t.views[with] = info
	}
	old := t.lister.nodes[node]
	t.changed(len(info.PodsWithRequiredAntiAffinity) > 0 || len(old.GetPodsWithRequiredAntiAffinity()) > 0)
	t.lister.nodes[node], t.lister.swapped[node], t.own[node] = info, t.infos[with] == nil, false
	t.neighbours.swapped(node, old)
}

func (t *Trial) edit(node int) fwk.NodeInfo {
	if !t.own[node] {
		t.lister.nodes[node], t.own[node] = t.lister.nodes[node].Snapshot(), true
	}
	return t.lister.nodes[node]
}

func (t *Trial) changed(repels bool) {
	t.changes++
	if repels {
		t.repellingChanges++
	}
}
