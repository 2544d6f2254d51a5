package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
)

func (a *app) lendCommand() *cobra.Command {
	return &cobra.Command{
		Use: "lend NODE...", Short: "Lends nodes, within budgets, and pins them offline until they are released",
		Args: cobra.MinimumNArgs(1), ValidArgsFunction: a.names(nodeKind),
		RunE: a.connected(func(ctx context.Context, args []string) error {
			nodes, err := a.selectNodes(ctx, args, &selection{})
			if err != nil {
				return err
			}
			if err := a.direct.Pin(ctx, nodes, tide.OfflineSide); err != nil {
				return err
			}
			c, err := a.planNow(ctx)
			if err != nil {
				return err
			}
			for _, name := range args {
				for _, d := range c.Plan.ForNode(name) {
					if d.Enters == "" && d.Node.Record.State == tide.Online {
						a.warnf("%s is not lent while %s.", name, d.Message)
					}
				}
			}
			return nil
		}),
	}
}

func (a *app) reclaimCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "reclaim NODE... | --all",
		Short:             "Takes nodes back, and pins them online until they are released",
		ValidArgsFunction: a.names(nodeKind),
	}
	which := addSelection(cmd)
	direct := cmd.Flags().
		Bool("direct", false, "With --all: pause the pools and run the handover from here, for when no controller does.")
	cmd.RunE = a.connected(func(ctx context.Context, args []string) error {
		if !*direct {
			nodes, err := a.selectNodes(ctx, args, which)
			if err != nil {
				return err
			}
			return a.direct.Pin(ctx, nodes, tide.OnlineSide)
		}
		if !which.all || len(args) > 0 {
			return errors.New("--direct needs --all, and no node names")
		}
		pools, _, err := a.choose(ctx, which.pools)
		if err == nil {
			err = a.direct.Reclaim(ctx, pools)
		}
		if err == nil && len(which.pools) == 0 {
			err = a.direct.CheckForOrphans(ctx, pools)
		}
		if err == nil {
			a.sayf("Every usable node is online. To lend again: kubectl tide release --all, then kubectl tide resume")
		}
		return err
	})
	return cmd
}

func (a *app) releaseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "release NODE... | --all",
		Short:             "Lets pinned nodes follow the tide again",
		ValidArgsFunction: a.names(nodeKind),
	}
	which := addSelection(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, args []string) error {
		nodes, err := a.selectNodes(ctx, args, which)
		if err != nil {
			return err
		}
		unpinned := func(node *corev1.Node) bool { return node.Annotations[v1alpha1.AnnotationPin] == "" }
		for _, node := range nodes {
			if unpinned(node) && !which.all {
				a.sayf("node/%s was not pinned", node.Name)
			}
		}
		nodes = slices.DeleteFunc(nodes, unpinned)
		if len(nodes) == 0 && which.all {
			a.sayf("No node is pinned.")
		}
		return a.direct.Pin(ctx, nodes, tide.NoSide)
	})
	return cmd
}

func (a *app) pauseCommand(paused bool) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "resume [POOL...]",
		Short:             "Lets pools lend again; by default, all",
		ValidArgsFunction: a.names(poolKind),
	}
	if paused {
		cmd.Use, cmd.Short = "pause [POOL...]", "Stops pools from lending, while reclaims go on; by default, all"
	}
	cmd.RunE = a.connected(func(ctx context.Context, args []string) error {
		pools, _, err := a.choose(ctx, args)
		if err == nil && len(pools) == 0 {
			return errors.New("there is no TideNodePool")
		}
		for _, pool := range pools {
			err = errors.Join(err, a.direct.Pause(ctx, pool, paused))
			a.warnOfGitOps(pool.Object)
		}
		return err
	})
	return cmd
}

// selection is the flags that stand in for node names.
type selection struct {
	all   bool
	pools []string
}

func addSelection(cmd *cobra.Command) *selection {
	s := &selection{}
	cmd.Flags().BoolVar(&s.all, "all", false, "Every node of every pool, or of those that --pool names.")
	cmd.Flags().StringSliceVar(&s.pools, "pool", nil, "Pools that --all means.")
	return s
}

// selectNodes checks every name before anything is changed.
func (a *app) selectNodes(ctx context.Context, names []string, s *selection) (nodes []*corev1.Node, err error) {
	if s.all == (len(names) > 0) || !s.all && len(s.pools) > 0 {
		return nil, errors.New("give either node names, or --all with an optional --pool")
	}
	for _, name := range names {
		node := &corev1.Node{}
		if err := a.client.Get(ctx, client.ObjectKey{Name: name}, node); err != nil {
			return nil, err
		}
		nodes = append(nodes, node)
		if node.Labels[v1alpha1.LabelPool] == "" {
			return nil, fmt.Errorf("node %s is in no pool", name)
		}
	}
	if !s.all {
		return nodes, nil
	}
	pools, _, err := a.choose(ctx, s.pools)
	for _, pool := range pools {
		members, listErr := a.direct.Members(ctx, pool.Name)
		nodes, err = append(nodes, members...), errors.Join(err, listErr)
	}
	return nodes, err
}
