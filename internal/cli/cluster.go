package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"tidegate.dev/tidegate/internal/explain"
	"tidegate.dev/tidegate/internal/inventory"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
)

// choose returns the named pools, or with no names, all.
func (a *app) choose(ctx context.Context, names []string) (chosen, all tide.Pools, err error) {
	all, err = a.direct.Pools(ctx)
	if err != nil || len(names) == 0 {
		return all, all, err
	}
	for _, name := range names {
		if all.Named(name) == nil {
			return nil, nil, fmt.Errorf("there is no TideNodePool %q", name)
		}
	}
	return tide.Filter(all, func(p *tide.Pool) bool { return slices.Contains(names, p.Name) }), all, nil
}

// readAll reads the planner's kinds, and sets up the scheduler's filters for as long as the context lasts.
func (a *app) readAll(
	ctx context.Context, kinds []inventory.Kind,
) (*inventory.Inventory, func([]*tide.Node) plan.Trial, error) {
	inv, err := inventory.Loader{}.Read(ctx, a.client, kinds, inventory.FilterKinds, inventory.KueueKinds())
	if err != nil {
		return nil, nil, err
	}
	if len(inv.Unread) > 0 {
		a.warnf("You may not list these, so the answer assumes that there are none: %s", strings.Join(inv.Unread, ", "))
	}
	startTrial, err := inv.Trials(ctx)
	return inv, startTrial, err
}

// planNow reads the whole cluster, and makes the plan that the controller would.
func (a *app) planNow(ctx context.Context) (*explain.Cluster, error) {
	inv, startTrial, err := a.readAll(ctx, inventory.PlannerKinds)
	if err != nil {
		return nil, err
	}
	return explain.New(inv.Snapshot(inv.Pools()), startTrial, time.Now()), nil
}

// planOrStatus is planNow, or for a caller who may not read the whole cluster, what the pools report.
func (a *app) planOrStatus(ctx context.Context) (*explain.Cluster, error) {
	if c, err := a.planNow(ctx); !apierrors.IsForbidden(err) {
		return c, err
	}
	inv, err := inventory.Loader{}.Read(ctx, a.client, inventory.PublicKinds)
	if err != nil {
		return nil, needsViewer(err)
	}
	startTrial, err := inv.Trials(ctx)
	return explain.NewPartial(inv.Snapshot(inv.Pools()), startTrial, time.Now()), err
}

func needsViewer(err error) error {
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("%w\nAsk for the ClusterRole tidegate-batch-viewer", err)
	}
	return err
}

// clusterName is that of the kubeconfig's context, which is what people know a cluster by.
func (a *app) clusterName() string {
	config, _ := a.flags.ToRawKubeConfigLoader().RawConfig() // connect has read it
	return cmp.Or(ptr.Deref(a.flags.ClusterName, ""), ptr.Deref(a.flags.Context, ""), config.CurrentContext,
		"this cluster")
}
