// Package direct does from the command line what must work with no controller: it pins nodes, takes them back, and
// uninstalls Tidegate.
package direct

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/internal/inventory"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/act"
	"tidegate.dev/tidegate/pkg/tide/plan"
)

// parallel is how many writes are in flight at once.
const parallel = 16

// Cluster is a connection, and where to tell the user what happens.
type Cluster struct {
	Client      client.Client
	Clientset   kubernetes.Interface
	Sayf, Warnf func(format string, args ...any)
}

func (c *Cluster) api() act.Client { return act.Client{Clientset: c.Clientset, Pools: c.Client} }

// Pools lists every pool.
func (c *Cluster) Pools(ctx context.Context) (tide.Pools, error) {
	var list v1alpha1.TideNodePoolList
	if err := c.Client.List(ctx, &list); err != nil {
		return nil, fmt.Errorf("listing pools: %w", err)
	}
	return tide.ResolveAll(tide.Pointers(list.Items)), nil
}

// Members lists a pool's nodes, by name.
func (c *Cluster) Members(ctx context.Context, pool string) ([]*corev1.Node, error) {
	var list corev1.NodeList
	err := c.Client.List(ctx, &list, client.MatchingLabels{v1alpha1.LabelPool: pool})
	return tide.Pointers(list.Items), err
}

// Snapshot reads what the planner does, but not what the scheduler's filters do.
func (c *Cluster) Snapshot(ctx context.Context) (plan.Snapshot, error) {
	inv, err := inventory.Loader{}.Read(ctx, c.Client, inventory.PlannerKinds)
	if err != nil {
		return plan.Snapshot{}, err
	}
	return inv.Snapshot(inv.Pools()), nil
}

// Patch sends a merge patch.
func (c *Cluster) Patch(ctx context.Context, obj client.Object, format string, args ...any) error {
	return c.Client.Patch(ctx, obj, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...)))
}

// Annotate sets an annotation, or for "", removes it.
func (c *Cluster) Annotate(ctx context.Context, obj client.Object, key, value string) error {
	if value == "" {
		return c.Patch(ctx, obj, `{"metadata":{"annotations":{%q:null}}}`, key)
	}
	return c.Patch(ctx, obj, `{"metadata":{"annotations":{%q:%q}}}`, key, value)
}

// Pause stops a pool from lending, or lets it lend again.
func (c *Cluster) Pause(ctx context.Context, pool *tide.Pool, paused bool) error {
	if err := c.Patch(ctx, pool.Object.DeepCopy(), `{"spec":{"tide":{"paused":%t}}}`, paused); err != nil {
		return err
	}
	c.Sayf("tidenodepool/%s %s", pool.Name, map[bool]string{true: "paused", false: "resumed"}[paused])
	return nil
}

// Pin pins the nodes to a side, or for NoSide, releases them.
func (c *Cluster) Pin(ctx context.Context, nodes []*corev1.Node, side tide.Side) error {
	errs := writeEach(ctx, nodes, func(node *corev1.Node) error {
		if node.Annotations[v1alpha1.AnnotationPin] == string(side) {
			return nil
		}
		return c.Annotate(ctx, node, v1alpha1.AnnotationPin, string(side))
	})
	for i, node := range nodes {
		switch {
		case errs[i] != nil || ctx.Err() != nil:
		case side == tide.NoSide:
			c.Sayf("node/%s released", node.Name)
		default:
			c.Sayf("node/%s pinned %s", node.Name, side)
		}
	}
	return errors.Join(errors.Join(errs...), ctx.Err())
}

// writeEach writes in parallel, and returns an error or nil for each item. An object that has gone is no error.
func writeEach[T any](ctx context.Context, items []T, write func(T) error) []error {
	errs := make([]error, len(items))
	workqueue.ParallelizeUntil(ctx, parallel, len(items), func(i int) { errs[i] = client.IgnoreNotFound(write(items[i])) })
	return errs
}
