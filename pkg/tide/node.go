package tide

import (
	"maps"
	"math"
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"tidegate.dev/tidegate/api/v1alpha1"
)

// Node is a node with its pods and all that is worked out from them. It is never changed once
// made, so snapshots share it.
type Node struct {
	*corev1.Node
	Pods   []*Pod
	Record Record
	Report *Report
	// Usable is false for a node that is not ready, cordoned or being removed.
	Usable bool
	// Down is true for one that is not ready. Whatever its pods last said, no traffic reaches them.
	Down bool
	Zone string
	Pin  Side
	// Devices are those of its ResourceSlices. They are part of Allocatable.
	Devices Resources
	// Size is what is left for either side once the node's own pods are counted.
	// Free is what no pod has asked for.
	Allocatable, Size, Free Resources
	// OnlinePods and OfflinePods are those of each side that are not terminating.
	OnlinePods, OfflinePods []*Pod
	// OwnPods are the DaemonSet and static pods that are not terminating.
	OwnPods []*Pod
	// ResizingPods are not offline, and wait for room to grow in place.
	ResizingPods []*Pod
	// TerminatingPods are of either side, or the node's own.
	TerminatingPods []*Pod
	// MovingPods are the OnlinePods that are being replaced first.
	MovingPods []*Pod
	// DeletedFirstPods are the OnlinePods that have the deletion cost of an undone move.
	DeletedFirstPods []*Pod
	// NoticedPods are the OfflinePods that have been told when they will be stopped.
	NoticedPods []*Pod
	// UntrackedPods are not terminating, although their Job's finalizer has been taken off.
	UntrackedPods []*Pod
	// OnlineRequests is the sum over OnlinePods.
	OnlineRequests Resources
	// StopSeconds is the longest grace period among OfflinePods.
	StopSeconds int64

	// undo is stored with the Record.
	undo undo
	// lowestPriority is the least among the pods that are not offline.
	lowestPriority int32
	// markedAs remembers the last question to which IsMarked said yes.
	markedAs *atomic.Pointer[marking]
}

// NewNode digests a node.
func NewNode(node *corev1.Node, pods []*Pod, devices ...Amount) *Node {
	s := readStored(node)
	n := &Node{
		Record: s.Record, undo: s.Undo, Report: ReportOf(node), Usable: Usable(node), Down: Down(node), Pin: PinOf(node),
		Zone: node.Labels[corev1.LabelTopologyZone], Devices: Resources{Other: devices},
	}
	n = n.With(node, pods)
	n.markedAs = &atomic.Pointer[marking]{}
	return n
}

// With returns the node with other pods, and the labels and taints of a preview. Its record stays.
func (n *Node) With(node *corev1.Node, pods []*Pod) *Node {
	out := *n
	out.Node, out.Pods, out.markedAs = node, pods, nil
	out.Allocatable = ResourcesOf(node.Status.Allocatable).Plus(n.Devices)
	out.Size, out.Free = out.Allocatable, out.Allocatable
	out.OnlinePods, out.OfflinePods, out.TerminatingPods, out.MovingPods, out.NoticedPods = nil, nil, nil, nil, nil
	out.UntrackedPods, out.OwnPods, out.ResizingPods, out.DeletedFirstPods = nil, nil, nil, nil
	out.OnlineRequests, out.StopSeconds, out.lowestPriority = Resources{}, 0, math.MaxInt32
	for _, pod := range pods {
		out.Free = out.Free.Minus(pod.Requests)
		if pod.Side == NoSide {
			out.Size = out.Size.Minus(pod.Requests)
		}
		if pod.DeletionTimestamp == nil && Untracked(pod.Pod) {
			out.UntrackedPods = append(out.UntrackedPods, pod)
		}
		if pod.Side != OfflineSide {
			out.lowestPriority = min(out.lowestPriority, pod.Priority)
		}
		if pod.Resizing && pod.Side != OfflineSide {
			out.ResizingPods = append(out.ResizingPods, pod)
		}
		switch {
		case pod.DeletionTimestamp != nil:
			out.TerminatingPods = append(out.TerminatingPods, pod)
		case pod.Side == NoSide:
			out.OwnPods = append(out.OwnPods, pod)
		case pod.Side == OnlineSide:
			out.OnlinePods = append(out.OnlinePods, pod)
			out.OnlineRequests = out.OnlineRequests.Plus(pod.Requests)
			if pod.Moving {
				out.MovingPods = append(out.MovingPods, pod)
			}
			if pod.DeletedFirst {
				out.DeletedFirstPods = append(out.DeletedFirstPods, pod)
			}
		case pod.Side == OfflineSide:
			out.OfflinePods = append(out.OfflinePods, pod)
			out.StopSeconds = max(out.StopSeconds, GracePeriodSeconds(pod.Pod))
			if ReclaimAt(pod.Pod) != "" {
				out.NoticedPods = append(out.NoticedPods, pod)
			}
		}
	}
	return &out
}

// Runs reports whether a pod of the side still takes room on the node, terminating or not.
func (n *Node) Runs(side Side) bool {
	if side == OnlineSide && len(n.OnlinePods) > 0 || side == OfflineSide && len(n.OfflinePods) > 0 {
		return true
	}
	return slices.ContainsFunc(n.TerminatingPods, func(pod *Pod) bool { return pod.Side == side && !pod.Stopped() })
}

// Down reports whether a node is not ready.
func Down(node *corev1.Node) bool {
	ready := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
	return !ready || hasTaint(node, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, corev1.TaintNodeOutOfService)
}

// Usable reports whether a node is ready, schedulable and not being removed.
func Usable(node *corev1.Node) bool {
	return !Down(node) && !node.Spec.Unschedulable && node.DeletionTimestamp == nil &&
		!hasTaint(node, v1alpha1.TaintAutoscalerDeleting, v1alpha1.TaintKarpenterDisrupted,
			v1alpha1.TaintKarpenterUnregistered)
}

func hasTaint(node *corev1.Node, keys ...string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return slices.Contains(keys, t.Key) })
}

// SameNode reports whether nothing that a plan reads has changed, as with a heartbeat.
func SameNode(a, b *corev1.Node) bool {
	return a.UID == b.UID && SameMarks(a, b) && Usable(a) == Usable(b) && Down(a) == Down(b) &&
		a.Spec.PodCIDR == b.Spec.PodCIDR &&
		a.Status.NodeInfo.KubeletVersion == b.Status.NodeInfo.KubeletVersion &&
		equality.Semantic.DeepEqual(a.Status.Allocatable, b.Status.Allocatable)
}

// SameRoom reports whether two versions of a node accept the same pods.
func SameRoom(a, b *corev1.Node) bool {
	hard := func(node *corev1.Node) []corev1.Taint { return withoutTaints(node.Spec.Taints, v1alpha1.TaintAvoid) }
	return a.UID == b.UID && Usable(a) == Usable(b) && maps.Equal(a.Labels, b.Labels) && sameTaints(hard(a), hard(b)) &&
		equality.Semantic.DeepEqual(a.Status.Allocatable, b.Status.Allocatable)
}

// Offered is what the usable ones among the nodes have for either side, once their own pods are counted.
func Offered(nodes []*Node) (sum Resources) {
	for _, n := range nodes {
		if n.Usable {
			sum = sum.Plus(n.Size)
		}
	}
	return sum
}
