package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
)

func (a *app) pools(ctx context.Context) (tide.Pools, error) {
	var list v1alpha1.TideNodePoolList
	if err := a.client.List(ctx, &list); err != nil {
		return nil, fmt.Errorf("listing pools: %w", err)
	}
	return tide.ResolveAll(pointers(list.Items)), nil
}

// choose returns the named pools, or with no names, all.
func (a *app) choose(ctx context.Context, names []string) (tide.Pools, error) {
	pools, err := a.pools(ctx)
	if err != nil || len(names) == 0 {
		return pools, err
	}
	for _, name := range names {
		if pools.Named(name) == nil {
			return nil, fmt.Errorf("there is no TideNodePool %q", name)
		}
	}
	return slices.DeleteFunc(pools, func(p *tide.Pool) bool { return !slices.Contains(names, p.Name) }), nil
}

// members lists a pool's nodes, by name.
func (a *app) members(ctx context.Context, pool string) ([]*corev1.Node, error) {
	var list corev1.NodeList
	err := a.client.List(ctx, &list, client.MatchingLabels{v1alpha1.LabelPool: pool})
	return pointers(list.Items), err
}

// snapshot reads the cluster as the controller would see it. Pods are read after nodes, so that a
// node is judged empty only once its taint is on.
func (a *app) snapshot(ctx context.Context) (s plan.Snapshot, err error) {
	if s.Pools, err = a.pools(ctx); err != nil {
		return s, err
	}
	var nodes corev1.NodeList
	var budgets policyv1.PodDisruptionBudgetList
	if err := errors.Join(a.client.List(ctx, &nodes), a.client.List(ctx, &budgets)); err != nil {
		return s, err
	}
	byNode := map[string][]*tide.Pod{}
	if err := pager.New(func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
		return a.clientset.CoreV1().Pods("").List(ctx, o)
	}).EachListItemWithAlloc(ctx, metav1.ListOptions{}, func(obj runtime.Object) error {
		if pod, ok := obj.(*corev1.Pod); ok && !tide.Finished(pod) {
			pod.ManagedFields = nil
			byNode[pod.Spec.NodeName] = append(byNode[pod.Spec.NodeName], s.Pools.NewPod(pod))
		}
		return nil
	}); err != nil {
		return s, fmt.Errorf("listing pods: %w", err)
	}
	slices.SortFunc(nodes.Items, func(a, b corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	for _, node := range pointers(nodes.Items) {
		s.Nodes = append(s.Nodes, tide.NewNode(node, byNode[node.Name]))
	}
	s.Pending, s.Budgets = byNode[""], pointers(budgets.Items)
	return s, nil
}

func pointers[T any](items []T) []*T {
	out := make([]*T, len(items))
	for i := range items {
		out[i] = &items[i]
	}
	return out
}
