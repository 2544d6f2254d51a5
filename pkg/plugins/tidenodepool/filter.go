package tidenodepool

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	schedutil "k8s.io/kubernetes/pkg/scheduler/util"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
)

// Reasons for which a node is rejected. They end up in the pod's FailedScheduling event.
const (
	ErrReasonLent       = "node(s) were lent to batch work"
	ErrReasonLending    = "node(s) were being lent to batch work"
	ErrReasonReclaiming = "node(s) were being reclaimed for services"
	ErrReasonOnline     = "node(s) were online, for services"
	ErrReasonPressure   = "node(s) were under pressure"
	ErrReasonNotice     = "node(s) were about to be reclaimed"
	ErrReasonPromised   = "node(s) were making room for an online pod"
	ErrReasonOwnPod     = "node(s) were making room for a pod that can run nowhere else"
	ErrReasonNoPool     = "node(s) were in no TideNodePool that takes this offline pod"
)

const stateKey fwk.StateKey = Name

// podState is what the plugin works out about a pod, once a cycle.
type podState struct {
	pod   *corev1.Pod
	side  tide.Side
	pools tide.Pools
	// admitted holds the pools that take an offline pod.
	admitted tide.Pools
	// runTime is how long an offline pod is expected to run, or 0.
	runTime time.Duration
	// taken is the room that other schedulers have preempted for, by node.
	taken map[string]tide.Resources
}

func (s *podState) Clone() fwk.StateData { return s }

func newPodState(pools tide.Pools, pod *corev1.Pod) *podState {
	s := &podState{pod: pod, pools: pools, side: pools.SideOf(pod)}
	if s.side == tide.OfflineSide {
		s.admitted = slices.DeleteFunc(slices.Clone(pools), func(p *tide.Pool) bool { return !p.Admits(pod) })
	}
	return s
}

// podStateOf works without PreFilter too, for profiles that enable only some extension points.
func (pl *Plugin) podStateOf(state fwk.CycleState, pod *corev1.Pod) *podState {
	data, _ := state.Read(stateKey)
	if s, ok := data.(*podState); ok {
		return s
	}
	return pl.classify(pod)
}

func (pl *Plugin) classify(pod *corev1.Pod) *podState {
	s := newPodState(pl.pools(), pod)
	if s.side == tide.OfflineSide {
		s.runTime = pl.runTimes.workOf(pod).RunTime
	}
	return s
}

// rejection says why the pod may not use the node, or returns "".
func (s *podState) rejection(node *corev1.Node) string {
	if s.side == tide.NoSide {
		return ""
	}
	pool := s.pools.Of(node)
	if s.side == tide.OfflineSide && !slices.Contains(s.admitted, pool) {
		return ErrReasonNoPool
	}
	if pool == nil {
		return ""
	}
	switch state := pool.StateOf(node); {
	case state == tide.Lending:
		return ErrReasonLending
	case state == tide.Reclaiming:
		return ErrReasonReclaiming
	case s.side == tide.OnlineSide && state == tide.Offline:
		return ErrReasonLent
	case s.side == tide.OnlineSide:
		return ""
	case state == tide.Online && (!pool.Backfills(s.pod) || pool.DryRun): // in a dry run, nobody would clear its room
		return ErrReasonOnline
	case state == tide.Online && tide.Avoided(node):
		return ErrReasonPromised
	case pool.Pressured(node):
		return whyClosed(tide.RecordOf(node))
	default:
		return ""
	}
}

// whyClosed tells apart the causes of the evict-offline taint.
func whyClosed(r tide.Record) string {
	switch {
	case r.Notice.Given():
		return ErrReasonNotice
	case !r.MakingRoom.IsZero():
		return ErrReasonOwnPod
	default:
		return ErrReasonPressure
	}
}

func (pl *Plugin) filter(s *podState, node *corev1.Node) *fwk.Status {
	why := s.rejection(node)
	if why == "" && s.side == tide.OfflineSide && pl.promised(node.Name) {
		why = ErrReasonPromised
	}
	if why != "" {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, why)
	}
	return nil
}

// PreFilter classifies the pod.
func (pl *Plugin) PreFilter(
	_ context.Context, state fwk.CycleState, pod *corev1.Pod, _ []fwk.NodeInfo,
) (*fwk.PreFilterResult, *fwk.Status) {
	s := pl.classify(pod)
	state.Write(stateKey, s)
	if len(s.pools) == 0 || s.side == tide.NoSide {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	if s.side == tide.OnlineSide {
		s.taken = pl.takenByOthers(pod)
	}
	return nil, nil
}

// PreFilterExtensions is nil: other pods do not change a node's side.
func (*Plugin) PreFilterExtensions() fwk.PreFilterExtensions { return nil }

// Filter rejects nodes of the other side, nodes in handover, and for offline pods nodes under pressure.
func (pl *Plugin) Filter(_ context.Context, state fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	s := pl.podStateOf(state, pod)
	if taken, ok := s.taken[node.Node().Name]; ok && !roomOn(node).Minus(taken).Covers(requestsOf(pod)) {
		return fwk.NewStatus(fwk.Unschedulable, ErrReasonPromised)
	}
	return pl.filter(s, node.Node())
}

// PreBindPreFlight makes the pre-bind check itself when the bind follows at once. Asking for
// PreBind would cost every pod an API write, in which the scheduler announces its node.
func (pl *Plugin) PreBindPreFlight(
	ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string,
) (*fwk.PreBindPreFlightResult, *fwk.Status) {
	mayWait := pl.handle.GetWaitingPod(pod.UID) != nil || len(pod.Spec.ResourceClaims) > 0 ||
		slices.ContainsFunc(pod.Spec.Volumes, tide.BearsOnPlacement)
	if mayWait || !pl.PreBind(ctx, state, pod, node).IsSuccess() {
		return nil, nil
	}
	return nil, fwk.NewStatus(fwk.Skip)
}

// PreBind checks the node again, since it may have turned after the cycle's snapshot.
func (pl *Plugin) PreBind(_ context.Context, _ fwk.CycleState, pod *corev1.Pod, name string) *fwk.Status {
	node, err := pl.nodes.Get(name)
	if err != nil {
		return fwk.AsStatus(err)
	}
	return pl.filter(newPodState(pl.pools(), pod), node)
}

// EventsToRegister retries a pod the moment that a node turns its way.
func (pl *Plugin) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	return []fwk.ClusterEventWithHint{
		{
			Event: fwk.ClusterEvent{
				Resource:   fwk.Node,
				ActionType: fwk.Add | fwk.UpdateNodeLabel | fwk.UpdateNodeTaint,
			},
			QueueingHintFn: pl.afterNodeChange,
		},
		{Event: fwk.ClusterEvent{Resource: fwk.AssignedPod, ActionType: fwk.Add}, QueueingHintFn: pl.afterBind},
		{Event: fwk.ClusterEvent{Resource: fwk.AssignedPod, ActionType: fwk.Delete}, QueueingHintFn: pl.afterDelete},
		{Event: fwk.ClusterEvent{Resource: fwk.TargetPod, ActionType: fwk.UpdatePodLabel}},
	}, nil
}

func (pl *Plugin) afterNodeChange(_ klog.Logger, pod *corev1.Pod, before, after any) (fwk.QueueingHint, error) {
	old, node, err := schedutil.As[*corev1.Node](before, after)
	if err != nil {
		return fwk.Queue, err
	}
	s := newPodState(pl.pools(), pod)
	if node.Name == pod.Status.NominatedNodeName && s.rejection(node) != "" {
		return fwk.Queue, nil // so that the nomination is cleared
	}
	if s.rejection(node) == "" &&
		(old == nil || s.rejection(old) != "" || old.Labels[v1alpha1.LabelPool] != node.Labels[v1alpha1.LabelPool]) {
		return fwk.Queue, nil
	}
	return fwk.QueueSkip, nil
}
