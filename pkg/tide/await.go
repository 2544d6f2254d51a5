package tide

import (
	"iter"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"tidegate.dev/tidegate/api/v1alpha1"
)

// awaitMargin covers the writes and watches around a reclaim.
const awaitMargin = 2 * StopMargin

// AwaitsReclaim is the cheap rule for those who do not have the plan. A pending online pod awaits
// a reclaim while a lent or reclaiming tide node matches its selector and size, for reclaimGrace
// and a margin at most. It returns when that patience ends, or false if the pod awaits nothing.
func (ps Pools) AwaitsReclaim(pod *corev1.Pod, nodes iter.Seq[*corev1.Node], now time.Time) (time.Time, bool) {
	if len(ps) == 0 || pod.Spec.NodeName != "" || ps.SideOf(pod) != OnlineSide {
		return time.Time{}, false
	}
	since := pod.CreationTimestamp.Time
	if c := Condition(pod, corev1.PodScheduled); c.LastTransitionTime.After(since) {
		since = c.LastTransitionTime.Time
	}
	affinity, requests := nodeaffinity.GetRequiredNodeAffinity(pod), Requests(pod)
	for node := range nodes {
		pool := ps.Of(node)
		if pool == nil || pool.DryRun {
			continue
		}
		until, state := since.Add(pool.ReclaimGrace+awaitMargin), pool.StateOf(node)
		// A reserve that is not Offline is on its way to the services as well.
		if !now.Before(until) || state == Online || state == Offline && (Reserved(node) || PinOf(node) == OfflineSide) || !Usable(node) {
			continue
		}
		if !Holds(node, requests) || !pool.ToleratesOthers(pod.Spec.Tolerations, node) {
			continue
		}
		if match, _ := affinity.Match(pool.Preview(node, Online)); match {
			return until, true
		}
	}
	return time.Time{}, false
}

// StillReclaiming returns an Online node whose room has yet to be used, as AwaitsReclaim should see it.
func StillReclaiming(node *corev1.Node) *corev1.Node {
	out := *node
	out.Annotations = map[string]string{v1alpha1.AnnotationState: string(Reclaiming)}
	return &out
}

// Holds reports whether the node, if it were empty, would have enough of every resource.
func Holds(node *corev1.Node, requests corev1.ResourceList) bool {
	for name, want := range requests {
		if want.Cmp(node.Status.Allocatable[name]) > 0 {
			return false
		}
	}
	return true
}
