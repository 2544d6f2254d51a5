package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/internal/assess"
	"tidegate.dev/tidegate/internal/doctor"
	"tidegate.dev/tidegate/internal/inventory"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan/planner"
)

func (a *app) doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Finds what would go wrong with the tide, and fails if there is anything",
		Args:  cobra.NoArgs,
	}
	f := addFormat(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, _ []string) error {
		c, err := a.readForDoctor(ctx)
		if err != nil {
			return err
		}
		findings := doctor.Examine(c)
		if err := show(a, f, findings, printFindings); err != nil || len(findings) == 0 {
			return err
		}
		return fmt.Errorf("findings: %d", len(findings))
	})
	return cmd
}

func (a *app) readForDoctor(ctx context.Context) (*doctor.Cluster, error) {
	inv, startTrial, err := a.readAll(ctx, inventory.Optional(inventory.PlannerKinds))
	if err != nil {
		return nil, err
	}
	pools, installed := inv.Pools(), !slices.Contains(inv.Unserved, "tidenodepools")
	if !installed {
		a.warnf("Tidegate is not installed, so this is about a pool of defaults over all worker nodes.")
		pool, err := assess.PoolOver(assess.WorkerNodes)
		if err != nil {
			return nil, err
		}
		pools = tide.Pools{pool}
		pools[0].DryRun = true
	}
	s := inv.Snapshot(pools)
	s.Drifted = a.driftedNodes(ctx)
	c := &doctor.Cluster{
		Snapshot: s, Plan: planner.Decide(s, startTrial(s.Nodes), time.Now()), Now: time.Now(),
		Denials: a.tryLending(ctx, &s, installed),
	}
	if installed {
		c.Vitals = a.vitals(ctx, pools, s.Pending, &c.Plan)
	}
	c.Plan.Decisions = append(c.Plan.Decisions, planner.RehearsedDecisions(s, startTrial, time.Now())...)
	return c, nil
}

// driftedNodes reads Karpenter's NodeClaims, which most clusters do not have.
func (a *app) driftedNodes(ctx context.Context) sets.Set[string] {
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(tide.NodeClaimResource.GroupVersion().WithKind("NodeClaimList"))
	if err := a.client.List(ctx, &list); err != nil && !meta.IsNoMatchError(err) {
		a.warnf("Karpenter's drift is not checked: %v", err)
	}
	var claims []*tide.NodeClaim
	for _, item := range list.Items {
		if claim := new(tide.NodeClaim); runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, claim) == nil {
			claims = append(claims, claim)
		}
	}
	return tide.DriftedNodes(claims)
}

func printFindings(p *screen, findings []doctor.Finding) {
	if len(findings) == 0 {
		p.linef("Nothing to fix.")
	}
	for _, f := range findings {
		p.headingf("%s: %s", f.Check, tide.Some(f.Objects))
		p.linef("  %s\n  Fix: %s", f.Problem, f.Fix)
		if f.PoolLines != "" {
			p.linef("  These lines of the pool settle it:")
			p.printPoolLines(f.PoolLines)
		}
		p.linef("")
	}
}
