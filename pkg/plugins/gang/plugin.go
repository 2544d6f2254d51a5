// Package gang is the scheduler plugin that binds all of a PodGroup's minMember pods or none.
//
// One gang gathers at a time, and gives up all its room as soon as one member does not fit. Two
// gangs therefore never each hold half of what one of them needs.
package gang

import (
	"context"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/features"
	"k8s.io/utils/ptr"

	"tidegate.dev/tidegate/api/v1alpha1"
)

// Name is the plugin's name in a scheduler profile.
const Name = "Gang"

const (
	defaultTimeoutSeconds = 60
	byGang                = "gang"
)

// Plugin implements gang scheduling.
type Plugin struct {
	handle fwk.Handle
	logger klog.Logger
	groups *groups
	pods   cache.TypedIndexer[*corev1.Pod]
	turns  *turns
}

var (
	_ fwk.PreFilterPlugin   = &Plugin{}
	_ fwk.PostFilterPlugin  = &Plugin{}
	_ fwk.PermitPlugin      = &Plugin{}
	_ fwk.ReservePlugin     = &Plugin{}
	_ fwk.EnqueueExtensions = &Plugin{}
	_ fwk.SignPlugin        = &Plugin{}
)

// New is the plugin's factory.
func New(ctx context.Context, _ runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
	informer := handle.SharedInformerFactory().Core().V1().Pods().TypedInformer()
	pl := &Plugin{handle: handle, logger: klog.FromContext(ctx), pods: informer.GetTypedIndexer(), turns: newTurns()}
	if _, shared := pl.pods.GetIndexers()[byGang]; !shared { // with another profile
		if err := informer.AddTypedIndexers(cache.TypedIndexers[*corev1.Pod]{byGang: indexByGang}); err != nil {
			return nil, fmt.Errorf("indexing pods by gang: %w", err)
		}
	}
	var err error
	pl.groups, err = watchGroups(ctx, handle, pl.activate)
	return pl, err
}

// Name returns the plugin's name.
func (*Plugin) Name() string { return Name }

// gangOf returns namespace/name of the pod's PodGroup, or "". A pod of a native PodGroup is left to upstream's plugin.
func gangOf(pod *corev1.Pod) string {
	native := pod.Spec.SchedulingGroup != nil && utilfeature.DefaultFeatureGate.Enabled(features.GenericWorkload)
	if name := pod.Labels[v1alpha1.LabelPodGroup]; name != "" && !native {
		return pod.Namespace + "/" + name
	}
	return ""
}

func indexByGang(pod *corev1.Pod) ([]string, error) {
	if gang := gangOf(pod); gang != "" {
		return []string{gang}, nil
	}
	return nil, nil
}

// members are a gang's pods that have a node, and those that could be given one.
type members struct {
	bound   int
	pending map[string]*corev1.Pod
}

func (m members) count() int { return m.bound + len(m.pending) }

func (pl *Plugin) members(gang string) members {
	m := members{pending: map[string]*corev1.Pod{}}
	pods, _ := pl.pods.ByTypedIndex(byGang, gang)
	for _, pod := range pods {
		switch {
		case pod.DeletionTimestamp != nil || len(pod.Spec.SchedulingGates) > 0:
		case pod.Spec.NodeName != "":
			m.bound++
		case pod.Spec.SchedulerName == pl.handle.ProfileName():
			m.pending[string(pod.UID)] = pod
		}
	}
	return m
}

// activate moves a gang's pending pods to the front of the queue.
func (pl *Plugin) activate(gang string) {
	pending := pl.members(gang).pending
	maps.DeleteFunc(pending, func(_ string, pod *corev1.Pod) bool { return pl.turns.isReserved(gang, pod.UID) })
	if len(pending) > 0 {
		pl.handle.Activate(pl.logger, pending)
	}
}

// PreFilter holds a pod back until its gang is complete and has its turn.
func (pl *Plugin) PreFilter(
	_ context.Context, state fwk.CycleState, pod *corev1.Pod, _ []fwk.NodeInfo,
) (*fwk.PreFilterResult, *fwk.Status) {
	gang := gangOf(pod)
	if gang == "" {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	why := ""
	m := pl.members(gang)
	switch group, ok := pl.groups.get(gang, m); {
	case !ok:
		why = fmt.Sprintf("PodGroup %s does not exist", gang)
	case m.count() < int(group.MinMember):
		why = fmt.Sprintf("PodGroup %s has %d of its %d pods", gang, m.count(), group.MinMember)
	case pl.turns.placed(gang, m) < int(group.MinMember):
		why = pl.turns.ask(gang, time.Now())
	}
	if why != "" {
		pl.endStalledTurn()
		return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, why)
	}
	state.Write(Name, tried{})
	return nil, nil
}

// tried marks a cycle in which a member was offered the nodes.
type tried struct{}

func (t tried) Clone() fwk.StateData { return t }

// PreFilterExtensions is nil: the check does not depend on any node.
func (*Plugin) PreFilterExtensions() fwk.PreFilterExtensions { return nil }

// PostFilter gives up the gang's room when a member does not fit, unless enough others still may.
func (pl *Plugin) PostFilter(
	_ context.Context, state fwk.CycleState, pod *corev1.Pod, _ fwk.NodeToStatusReader,
) (*fwk.PostFilterResult, *fwk.Status) {
	gang := gangOf(pod)
	if _, err := state.Read(Name); err == nil {
		m := pl.members(gang)
		group, _ := pl.groups.get(gang, m)
		if misfits := pl.turns.misfit(gang, pod.UID); misfits > 0 && m.count()-misfits < int(group.MinMember) {
			pl.disband(gang, fmt.Sprintf("pod %s of PodGroup %s does not fit", pod.Name, gang))
		}
	}
	return nil, fwk.NewStatus(fwk.Unschedulable)
}

// Permit holds each member on its node until minMember have one.
func (pl *Plugin) Permit(_ context.Context, _ fwk.CycleState, pod *corev1.Pod, _ string) (*fwk.Status, time.Duration) {
	gang := gangOf(pod)
	if gang == "" {
		return nil, 0
	}
	m := pl.members(gang)
	group, ok := pl.groups.get(gang, m)
	if !ok {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, fmt.Sprintf("PodGroup %s does not exist", gang)), 0
	}
	first := pl.turns.reserve(gang, pod.UID)
	if pl.turns.placed(gang, m) < int(group.MinMember) {
		if first {
			pl.activate(gang)
		}
		time.AfterFunc(stallTime, pl.endStalledTurn)
		seconds := ptr.Deref(group.ScheduleTimeoutSeconds, 0)
		if seconds <= 0 {
			seconds = defaultTimeoutSeconds
		}
		return fwk.NewStatus(fwk.Wait), time.Duration(seconds) * time.Second
	}
	next := pl.turns.admit(gang)
	pl.eachWaiting(gang, func(w fwk.WaitingPod) { w.Allow(Name) })
	pl.wake(next)
	return nil, 0
}

// Reserve does nothing. The plugin needs Unreserve.
func (*Plugin) Reserve(context.Context, fwk.CycleState, *corev1.Pod, string) *fwk.Status { return nil }

// Unreserve disbands a gathering gang when a member times out, is deleted or is preempted.
func (pl *Plugin) Unreserve(_ context.Context, _ fwk.CycleState, pod *corev1.Pod, _ string) {
	if gang := gangOf(pod); gang != "" && pl.turns.unreserve(gang, pod.UID) {
		pl.disband(gang, fmt.Sprintf("pod %s of PodGroup %s gave up its node", pod.Name, gang))
	}
}

// endStalledTurn is called when a turn may have stalled, and when a gang may have begun to wait behind one that has.
func (pl *Plugin) endStalledTurn() {
	if gang := pl.turns.stalled(time.Now()); gang != "" {
		pl.disband(gang, fmt.Sprintf("no pod of PodGroup %s has found a node for %s, and others wait", gang, stallTime))
	}
}

func (pl *Plugin) disband(gang, why string) {
	next, rest := pl.turns.fail(gang, why, time.Now())
	pl.eachWaiting(gang, func(w fwk.WaitingPod) { w.Reject(Name, why) })
	time.AfterFunc(rest, func() { pl.activate(gang) })
	pl.wake(next)
}

func (pl *Plugin) wake(gangs []string) {
	for _, gang := range gangs {
		pl.activate(gang)
	}
}

func (pl *Plugin) eachWaiting(gang string, do func(fwk.WaitingPod)) {
	pl.handle.IterateOverWaitingPods(func(w fwk.WaitingPod) {
		if gangOf(w.GetPod()) == gang {
			do(w)
		}
	})
}

// EventsToRegister retries a gang when a node turns. New members and PodGroups wake it themselves.
func (pl *Plugin) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	return []fwk.ClusterEventWithHint{
		{
			Event: fwk.ClusterEvent{
				Resource:   fwk.Node,
				ActionType: fwk.Add | fwk.UpdateNodeLabel | fwk.UpdateNodeTaint | fwk.UpdateNodeAllocatable,
			},
			QueueingHintFn: func(_ klog.Logger, pod *corev1.Pod, _, _ any) (fwk.QueueingHint, error) {
				if pl.turns.endRest(gangOf(pod)) {
					return fwk.Queue, nil
				}
				return fwk.QueueSkip, nil
			},
		},
		{Event: fwk.ClusterEvent{Resource: fwk.TargetPod, ActionType: fwk.UpdatePodLabel}},
	}, nil
}

// SignPod lets upstream reuse results between pods of one gang.
func (*Plugin) SignPod(_ context.Context, pod *corev1.Pod) ([]fwk.SignFragment, *fwk.Status) {
	return []fwk.SignFragment{{Key: fwk.LabelsSignerName, Value: pod.Labels}}, nil
}
