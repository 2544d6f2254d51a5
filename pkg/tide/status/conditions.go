package status

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
)

func condition(kind string, isTrue bool, reason, message string) metav1.Condition {
	return metav1.Condition{Type: kind, Status: truth(isTrue), Reason: reason, Message: message}
}

func truth(isTrue bool) metav1.ConditionStatus {
	if isTrue {
		return metav1.ConditionTrue
	}
	return metav1.ConditionFalse
}

func ready(in Input, h health, shortfall string) metav1.Condition {
	switch {
	case in.Pool.Problem != nil:
		message := fmt.Sprintf("Nothing is lent until this is fixed: %.1000v", in.Pool.Problem)
		return condition(v1alpha1.PoolReady, false, "InvalidSpec", message)
	case in.Pool.FinalizerError != nil:
		message := fmt.Sprintf("No node is marked until the pool has its finalizer: %.1000v", in.Pool.FinalizerError)
		return condition(v1alpha1.PoolReady, false, "NoFinalizer", message)
	case in.Pool.Deleting():
		return condition(v1alpha1.PoolReady, false, "Deleting", "The pool is giving up its nodes")
	case in.Pool.WindingDown:
		return condition(v1alpha1.PoolReady, true, "DryRun", "The dry run begins once the lent nodes are back")
	case in.Pool.DryRun:
		return condition(v1alpha1.PoolReady, true, "DryRun", "No node or pod is changed; status.dryRun says what would be")
	case !h.labelled:
		message := fmt.Sprintf("%d nodes have yet to join or leave", in.Unlabelled)
		return condition(v1alpha1.PoolReady, false, "Labelling", message)
	case len(in.Members) == 0:
		message := "spec.nodeConfigs.nodeSelector matches no node that is free to join"
		return condition(v1alpha1.PoolReady, false, "NoNodes", message)
	case !h.reserved:
		return condition(v1alpha1.PoolReady, false, "ReservesShort", shortfall)
	case in.Pool.Paused:
		return condition(v1alpha1.PoolReady, true, "Paused", "Nothing is lent; reclaim and watermarks go on")
	default:
		return condition(v1alpha1.PoolReady, true, "Ready", "Every node is labelled and the reserves are full")
	}
}

func settled(in Input, c v1alpha1.NodeCounts) metav1.Condition {
	if c.Lending+c.Reclaiming > 0 {
		message := fmt.Sprintf("%d nodes are Lending and %d are Reclaiming", c.Lending, c.Reclaiming)
		return condition(v1alpha1.PoolSettled, false, "Handover", message)
	}
	// A move may outlast its drain.
	if slices.ContainsFunc(in.Members, func(node *tide.Node) bool { return len(node.MovingPods) > 0 }) {
		return condition(v1alpha1.PoolSettled, false, "Handover", "A pod is still being replaced")
	}
	return condition(v1alpha1.PoolSettled, true, "Settled", "No node is in handover")
}

func servicesWaiting(in Input) metav1.Condition {
	late := in.Summary.Late
	if len(late) == 0 {
		message := "No online pod waits for longer than a reclaim may take"
		return condition(v1alpha1.PoolServicesWaiting, false, "NoneLate", message)
	}
	longest := slices.MinFunc(late, func(a, b plan.Decision) int { return tide.LongestPending(a.Pod, b.Pod) })
	return condition(v1alpha1.PoolServicesWaiting, true, string(longest.Reason), fmt.Sprintf(
		"%d online pods have waited for more than %s. For pod %s, %s", len(late), in.Pool.ReclaimTime, longest.Pod.Key(),
		longest.Message))
}

func overlapping(in Input) metav1.Condition {
	if nodes := in.Summary.Overlaps; len(nodes) > 0 {
		return condition(v1alpha1.PoolOverlapping, true, "OlderPool",
			"These nodes belong to an older pool: "+tide.Some(nodes))
	}
	return condition(v1alpha1.PoolOverlapping, false, "NoOverlap", "No older pool selects these nodes")
}

func scaleInSteered(in Input) metav1.Condition {
	if len(in.Yielded) == 0 {
		return condition(v1alpha1.PoolScaleInSteered, true, "Steered", "A scale-in empties the top of the pool's order")
	}
	return condition(v1alpha1.PoolScaleInSteered, false, "OthersSetCosts",
		"These services are not steered, since their authors or a tool such as Karpenter set their pods' deletion costs: "+
			tide.Some(in.Yielded))
}

func daemonSetsTolerate(in Input) metav1.Condition {
	var names []string
	nodes := in.Members
	if in.Pool.DryRun {
		nodes = in.Selected
	}
	for _, ds := range in.DaemonSets {
		if lockedOut(in.Pool, ds, nodes) {
			names = append(names, ds.Namespace+"/"+ds.Name)
		}
	}
	if len(names) == 0 {
		return condition(v1alpha1.PoolDaemonSetsTolerate, true, "Tolerated", "Every DaemonSet can restart on a lent node")
	}
	slices.Sort(names)
	return condition(v1alpha1.PoolDaemonSetsTolerate, false, "MissingToleration", fmt.Sprintf(
		"A lent node is taken back whenever one of these DaemonSets must start a pod there, "+
			"since they do not tolerate %s: %s", in.Pool.EvictOnline.Key, tide.Some(names)))
}

// lockedOut reports whether the pool's taints would keep a DaemonSet off a lent node that it is meant for.
func lockedOut(pool *tide.Pool, ds *appsv1.DaemonSet, members []*tide.Node) bool {
	spec := ds.Spec.Template.Spec
	if tide.ToleratesAsMarked(spec.Tolerations, pool.EvictOnline) {
		return false
	}
	selects := pool.SelectedBy(&corev1.Pod{Spec: spec})
	return slices.ContainsFunc(members, func(n *tide.Node) bool { return selects(pool.Preview(n.Node, tide.Offline)) })
}
