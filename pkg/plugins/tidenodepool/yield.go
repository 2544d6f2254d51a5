package tidenodepool

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/batch"
)

// YieldName names the plugin that orders batch work. It is apart so that a profile can do without.
const YieldName = "TideYield"

// ErrReasonYields is why a pod leaves room that it has found.
const ErrReasonYields = "node(s) had room that other batch work is more likely to finish in"

const (
	// maxCalls is how many waiters one pod calls.
	maxCalls = 16
	// callPatience is the longest that room is kept for a called pod.
	callPatience = 2 * time.Second
	// A called pod that does not take the room is passed over for missedPause. After missedBurst of those in a row, no
	// more than one a second is waited for, so that room never stays idle.
	missedPause, missedBurst = time.Minute, 20
)

// Yield gives a lent node's room to the waiting work that ranks first there. A queue has one order, but which job should go
// first depends on how long the node stays lent. So a pod that has found room looks at the others that wait. If they rank
// before it, it calls them to the head of the queue, and tries again once they have been tried.
type Yield struct {
	pools    func() tide.Pools
	nodeInfo func(name string) (fwk.NodeInfo, error)
	pods     corev1client.PodsGetter
	activate func(map[string]*corev1.Pod)
	misses   *rate.Limiter

	mu      sync.Mutex
	waiters waiters
	calls   map[types.UID]*call
	// yielded are by UID. Nobody yields to one of these, so a chain of calls ends.
	yielded map[string]*corev1.Pod
}

// call is that of a pod which has yet to be tried.
type call struct {
	*waiter
	node    string
	timeout *time.Timer
}

var (
	_ fwk.PostFilterPlugin  = &Yield{}
	_ fwk.ReservePlugin     = &Yield{}
	_ fwk.EnqueueExtensions = &Yield{}
)

// NewYield is the plugin's factory.
func NewYield(ctx context.Context, _ runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
	view, err := watchPools(handle, nil)
	if err != nil {
		return nil, err
	}
	times, err := watchRunTimes(handle.SharedInformerFactory())
	y := newYield(view.Pools, handle.SharedInformerFactory().Core().V1().Pods().Lister(), times)
	y.pods = handle.ClientSet().CoreV1()
	y.nodeInfo = func(name string) (fwk.NodeInfo, error) { return handle.SnapshotSharedLister().NodeInfos().Get(name) }
	y.activate = func(pods map[string]*corev1.Pod) { handle.Activate(klog.FromContext(ctx), pods) }
	return y, err
}

func newYield(pools func() tide.Pools, pods corelisters.PodLister, times runTimes) *Yield {
	return &Yield{
		pools:   pools,
		misses:  rate.NewLimiter(1, missedBurst),
		calls:   map[types.UID]*call{},
		yielded: map[string]*corev1.Pod{},
		waiters: waiters{pods: pods, runTimes: times, byUID: map[types.UID]*waiter{}},
	}
}

// Name returns the plugin's name.
func (*Yield) Name() string { return YieldName }

// EventsToRegister has none: the end of the calls wakes the pods that have yielded.
func (*Yield) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) { return nil, nil }

// PostFilter only notes that a pod waits. It must come before TideNodePool's, which may be the last to run.
func (y *Yield) PostFilter(
	_ context.Context, _ fwk.CycleState, pod *corev1.Pod, _ fwk.NodeToStatusReader,
) (*fwk.PostFilterResult, *fwk.Status) {
	y.mu.Lock()
	defer y.mu.Unlock()
	if c := y.calls[pod.UID]; c != nil {
		// If the room is still there, some other filter refuses the pod.
		node, err := y.nodeInfo(c.node)
		y.endCall(c, err == nil && roomOn(node).Covers(c.requests))
	}
	if y.pools().SideOf(pod) == tide.OfflineSide && !keepsItsOrder(pod) {
		y.waiters.add(pod)
	}
	return nil, fwk.NewStatus(fwk.Unschedulable)
}

// Reserve refuses the pod if those that rank before it would leave it no room.
func (y *Yield) Reserve(ctx context.Context, _ fwk.CycleState, pod *corev1.Pod, nodeName string) *fwk.Status {
	if y.pools().SideOf(pod) != tide.OfflineSide {
		return nil
	}
	y.mu.Lock()
	defer y.mu.Unlock()
	delete(y.yielded, string(pod.UID))
	if c := y.calls[pod.UID]; c != nil {
		defer y.endCall(c, false)
	}
	ahead := y.takeTheRoom(pod, nodeName)
	if len(ahead) == 0 {
		delete(y.waiters.byUID, pod.UID)
		return nil
	}
	waiting := *pod // the scheduler has given its copy a node
	waiting.Spec.NodeName = ""
	y.waiters.add(&waiting)
	y.yielded[string(pod.UID)] = &waiting
	y.call(ctx, ahead, nodeName)
	return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, ErrReasonYields)
}

// Unreserve has nothing to undo.
func (*Yield) Unreserve(context.Context, fwk.CycleState, *corev1.Pod, string) {}

// takeTheRoom returns the waiters that should fill the node before the pod, or none if the pod has room beside them.
func (y *Yield) takeTheRoom(pod *corev1.Pod, nodeName string) (taking []*waiter) {
	node, err := y.nodeInfo(nodeName)
	if err != nil || len(y.waiters.byUID) == 0 || keepsItsOrder(pod) || y.misses.Tokens() < 1 {
		return nil
	}
	pools := y.pools()
	pool := pools.Of(node.Node())
	if pool == nil || pool.StateOf(node.Node()) != tide.Offline {
		return nil
	}
	room := roomOn(node)
	for _, w := range y.waiters.ahead(pod, node, batch.Loan(pool.LentUntil(node.Node()), time.Now())) {
		if !room.Covers(w.requests) || y.yielded[string(w.pod.UID)] != nil || !y.waiters.stillWaits(w) {
			continue
		}
		if newPodState(pools, w.pod).rejection(node.Node()) == "" && !tide.Repels(node.Node(), w.pod.Spec.Tolerations) {
			room, taking = room.Minus(w.requests), append(taking, w)
		}
	}
	if room.Covers(requestsOf(pod)) {
		return nil
	}
	return taking[:min(len(taking), maxCalls)]
}

// call writes on the pods, since nothing else moves one that is in the queue already. If that fails, the call times out.
func (y *Yield) call(ctx context.Context, ahead []*waiter, node string) {
	ahead = slices.DeleteFunc(ahead, func(w *waiter) bool { return y.calls[w.pod.UID] != nil })
	ctx, cancel := context.WithTimeout(ctx, callPatience/2)
	defer cancel()
	now := time.Now().UTC().Format(time.RFC3339Nano)
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, v1alpha1.AnnotationCalled, now)
	workqueue.ParallelizeUntil(ctx, maxCalls, len(ahead), func(i int) {
		pod := ahead[i].pod
		if _, err := y.pods.Pods(pod.Namespace).
			Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
			klog.FromContext(ctx).V(2).Info("Calling a pod failed", "pod", klog.KObj(pod), "cause", err)
		}
	})
	called := map[string]*corev1.Pod{}
	for _, w := range ahead {
		c := &call{waiter: w, node: node}
		c.timeout = time.AfterFunc(callPatience, func() {
			y.mu.Lock()
			defer y.mu.Unlock()
			y.endCall(c, true)
		})
		y.calls[w.pod.UID], called[string(w.pod.UID)] = c, w.pod
	}
	y.activate(called)
}

func (y *Yield) endCall(c *call, missed bool) {
	if y.calls[c.pod.UID] != c {
		return // it timed out just as the pod was tried
	}
	c.timeout.Stop()
	delete(y.calls, c.pod.UID)
	if missed {
		y.misses.Reserve()
		y.waiters.passOver(c.pod, time.Now().Add(missedPause))
	}
	if len(y.calls) == 0 && len(y.yielded) > 0 {
		y.activate(y.yielded)
		y.yielded = map[string]*corev1.Pod{}
	}
}
