package cli

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"tidegate.dev/tidegate/internal/explain"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/act"
	"tidegate.dev/tidegate/pkg/tide/plan"
)

// situation is who waits and why, read from the cluster itself. The pools' status says nothing new once the
// controller has stopped.
type situation struct {
	seesPods bool
	pending  []*tide.Pod
	// cluster is nil while all is calm, since it takes a read of every pod.
	cluster *explain.Cluster
}

func (a *app) readSituation(ctx context.Context, pools tide.Pools) (*situation, error) {
	s := &situation{}
	pods, err := act.Client{Clientset: a.clientset}.ListPodsOn(ctx, "")
	if err != nil {
		return s, ignoreForbidden(err)
	}
	s.seesPods = true
	for _, pod := range pods {
		if pod.DeletionTimestamp == nil && !tide.Finished(pod) && !tide.GatedByOthers(pod) {
			s.pending = append(s.pending, pools.NewPod(pod))
		}
	}
	serviceWaits := slices.ContainsFunc(s.pending, func(pod *tide.Pod) bool { return pod.Side == tide.OnlineSide })
	handingOver := slices.ContainsFunc(pools, func(pool *tide.Pool) bool {
		return pool.Object.Status.Counts.Lending+pool.Object.Status.Counts.Reclaiming > 0
	})
	if serviceWaits || handingOver {
		s.cluster, err = a.planNow(ctx)
	}
	return s, ignoreForbidden(err)
}

func ignoreForbidden(err error) error {
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

func (s *situation) plan() *plan.Plan {
	if s.cluster == nil {
		return nil
	}
	return &s.cluster.Plan
}

// servicesWaiting counts the online pods that select and tolerate one of the pool's nodes.
func (s *situation) servicesWaiting(pool *tide.Pool, nodes []*corev1.Node) *waitingPods {
	online := func(pod *tide.Pod) bool { return pod.Side == tide.OnlineSide }
	return s.waiting(online, func(pod *tide.Pod) bool {
		selects := pool.SelectedBy(pod.Pod)
		return slices.ContainsFunc(nodes, func(node *corev1.Node) bool { return selects(pool.Preview(node, tide.Online)) })
	})
}

// batchWaiting counts the offline pods that the pool admits, and that one of its nodes could hold once it is lent.
func (s *situation) batchWaiting(pool *tide.Pool, nodes []*corev1.Node) *waitingPods {
	admitted := func(pod *tide.Pod) bool {
		return pod.Side == tide.OfflineSide && pool.Admits(pod.Pod) && (pool.ToleratedBy(pod.Pod) || pool.Backfills(pod.Pod))
	}
	return s.waiting(admitted, func(pod *tide.Pod) bool {
		selects := pool.SelectedBy(pod.Pod)
		return slices.ContainsFunc(nodes, func(node *corev1.Node) bool {
			return selects(pool.Preview(node, tide.Offline)) && tide.ResourcesOf(node.Status.Allocatable).Covers(pod.Requests)
		})
	})
}

// waiting asks hasNode once for each shape of the pods that count.
func (s *situation) waiting(counts, hasNode func(*tide.Pod) bool) *waitingPods {
	byShape := map[tide.Shape]bool{}
	pods := tide.Filter(tide.Filter(s.pending, counts), func(pod *tide.Pod) bool {
		if _, known := byShape[pod.Shape]; !known {
			byShape[pod.Shape] = hasNode(pod)
		}
		return byShape[pod.Shape]
	})
	if len(pods) == 0 {
		return &waitingPods{}
	}
	longest := slices.MinFunc(pods, tide.LongestPending)
	w := &waitingPods{Pods: len(pods), Longest: longest.Key(), Since: tide.PendingSince(longest.Pod)}
	if s.cluster != nil {
		w.Cause = s.cluster.WhyItWaits(longest)
	}
	return w
}

func (s *situation) whatBlocks(node string) string {
	if s.cluster == nil || s.cluster.Node(node) == nil {
		return ""
	}
	return s.cluster.WhatBlocks(s.cluster.Node(node))
}
