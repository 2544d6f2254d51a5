package tidenodepool

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"tidegate.dev/tidegate/pkg/tide"
)

const nominationIndex = "status.nominatedNodeName"

func indexNominations(pods cache.SharedIndexInformer) (cache.Indexer, error) {
	if pods.GetIndexer().GetIndexers()[nominationIndex] != nil {
		return pods.GetIndexer(), nil // another profile has added it
	}
	return pods.GetIndexer(), pods.AddIndexers(cache.Indexers{nominationIndex: func(obj any) ([]string, error) {
		if pod, ok := obj.(*corev1.Pod); ok && pod.Spec.NodeName == "" && pod.Status.NominatedNodeName != "" {
			return []string{pod.Status.NominatedNodeName}, nil
		}
		return nil, nil
	}})
}

// promised reports whether an online pod has preempted for room on the node. A scheduler honours
// only its own nominations, so backfill would otherwise race another scheduler's pod for that room.
func (pl *Plugin) promised(node string) bool {
	nominated, _ := pl.pods.ByIndex(nominationIndex, node) // the index exists
	return slices.ContainsFunc(nominated, func(obj any) bool {
		pod, ok := obj.(*corev1.Pod)
		return ok && pl.pools().SideOf(pod) == tide.OnlineSide
	})
}

// afterBind retries backfill, for which a promised node may now be open.
func afterBind(_ klog.Logger, pod *corev1.Pod, _, _ any) (fwk.QueueingHint, error) {
	if corev1helpers.PodPriority(pod) < 0 {
		return fwk.Queue, nil
	}
	return fwk.QueueSkip, nil
}
