package tidenodepool

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	schedutil "k8s.io/kubernetes/pkg/scheduler/util"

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

// afterBind retries backfill when an online pod is bound, since the node that was promised to it is open again.
func (pl *Plugin) afterBind(_ klog.Logger, pod *corev1.Pod, before, after any) (fwk.QueueingHint, error) {
	_, bound, err := schedutil.As[*corev1.Pod](before, after)
	if err != nil {
		return fwk.Queue, err
	}
	pools := pl.pools()
	backfills := func(pool *tide.Pool) bool { return pool.Backfills(pod) }
	if slices.ContainsFunc(pools, backfills) && pools.SideOf(bound) == tide.OnlineSide {
		return fwk.Queue, nil
	}
	return fwk.QueueSkip, nil
}
