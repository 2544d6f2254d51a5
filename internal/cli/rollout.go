package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/rollout"
)

func (a *app) rolloutCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "rollout", Short: "Shows and steers a Rollout", Args: cobra.NoArgs}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	var all bool
	promote := a.verb("promote", "Passes the current batch's gates and partition",
		func(ctx context.Context, ro *v1alpha1.Rollout) error {
			if ro.Status.RollingState.Finished() || ro.Status.Run == 0 {
				return refuse(ro, "there is nothing to promote")
			}
			if rollout.Paused(ro) {
				a.warnf("The Rollout is paused, and stays so until it is resumed.")
			}
			return a.request(ctx, ro, v1alpha1.AnnotationPromote, rollout.Promotion(ro, all), "promoted")
		})
	promote.Flags().BoolVar(&all, "all", false, "Pass those of every later batch too. Pods must still become ready.")
	cmd.AddCommand(a.rolloutStatusCommand(), a.historyCommand(), a.undoCommand(), a.restartCommand(), promote,
		a.verb("pause", "Freezes the batches", func(ctx context.Context, ro *v1alpha1.Rollout) error {
			return a.request(ctx, ro, v1alpha1.AnnotationPaused, "true", "paused")
		}),
		a.verb("resume", "Lets the batches go on", func(ctx context.Context, ro *v1alpha1.Rollout) error {
			if ro.Spec.RolloutPlan.Paused {
				if err := a.direct.Patch(ctx, ro, `{"spec":{"rolloutPlan":{"paused":false}}}`); err != nil {
					return err
				}
				a.warnOfGitOps(ro)
			}
			return a.request(ctx, ro, v1alpha1.AnnotationPaused, "", "resumed")
		}),
		a.verb("abort", "Returns the pods to the source", func(ctx context.Context, ro *v1alpha1.Rollout) error {
			if s := ro.Status.RollingState; s == "" || s == v1alpha1.StateSucceeded || s == v1alpha1.StateFinalising {
				return refuse(ro, "there is nothing to abort; undo goes back to an earlier revision")
			}
			return a.request(ctx, ro, v1alpha1.AnnotationAbort, rollout.RunID(ro), "aborted")
		}),
		a.verb("retry", "Starts a failed run again", func(ctx context.Context, ro *v1alpha1.Rollout) error {
			if ro.Status.RollingState != v1alpha1.StateFailed {
				return refuse(ro, "only a failed run can be retried")
			}
			return a.request(ctx, ro, v1alpha1.AnnotationRetry, rollout.RunID(ro), "retried")
		}))
	return cmd
}

func (a *app) verb(name, short string, run func(context.Context, *v1alpha1.Rollout) error) *cobra.Command {
	return &cobra.Command{
		Use: name + " NAME", Short: short, Args: cobra.ExactArgs(1), ValidArgsFunction: a.names(rolloutKind),
		RunE: a.connected(func(ctx context.Context, args []string) error {
			ro := &v1alpha1.Rollout{}
			key := client.ObjectKey{Namespace: a.namespace, Name: strings.TrimPrefix(args[0], "rollout/")}
			if err := a.client.Get(ctx, key, ro); err != nil {
				return err
			}
			return run(ctx, ro)
		}),
	}
}

func refuse(ro *v1alpha1.Rollout, why string) error {
	return fmt.Errorf("the state of Rollout %s is %q: %s", ro.Name, ro.Status.RollingState, why)
}

func (a *app) request(ctx context.Context, ro *v1alpha1.Rollout, annotation, value, done string) error {
	if err := a.direct.Annotate(ctx, ro, annotation, value); err != nil {
		return err
	}
	a.sayf("rollout/%s %s", ro.Name, done)
	return nil
}

// unitedOf returns nil for a Rollout of a component.
func (a *app) unitedOf(ctx context.Context, ro *v1alpha1.Rollout) (*v1alpha1.UnitedDeployment, error) {
	ud := &v1alpha1.UnitedDeployment{}
	if err := a.client.Get(ctx, client.ObjectKey{Namespace: ro.Namespace, Name: ro.Spec.ComponentName}, ud); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return ud, nil
}
