package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/united"
)

// runsOf returns the runs that a Rollout remembers, the present one last.
func runsOf(ro *v1alpha1.Rollout) []v1alpha1.RolloutRun {
	s := &ro.Status
	if s.Run == 0 {
		return []v1alpha1.RolloutRun{}
	}
	return append(slices.Clone(s.History), v1alpha1.RolloutRun{
		Run:    s.Run,
		Target: s.LastTargetRevision,
		Source: s.LastSourceRevision,
		State:  s.RollingState,
		Time:   metav1.Time(s.ProgressTime),
	})
}

func (a *app) historyCommand() *cobra.Command {
	var f *format
	cmd := a.verb("history", "Lists the last runs", func(_ context.Context, ro *v1alpha1.Rollout) error {
		return show(a, f, runsOf(ro), func(p *screen, runs []v1alpha1.RolloutRun) {
			p.linef("RUN\tSOURCE\tTARGET\tSTATE\tSINCE")
			for _, run := range runs {
				p.linef("%d\t%s\t%s\t%s\t%s", run.Run, cmp.Or(run.Source, "-"), cmp.Or(run.Target, "-"), run.State,
					clock(run.Time.Time))
			}
		})
	})
	f = addFormat(cmd)
	return cmd
}

// previous is the last revision that ran in full, other than the present target.
func previous(ro *v1alpha1.Rollout) string {
	for _, run := range slices.Backward(runsOf(ro)) {
		if run.State == v1alpha1.StateSucceeded && run.Target != ro.Status.LastTargetRevision {
			return run.Target
		}
		if run.Source != "" && run.Source != ro.Status.LastTargetRevision {
			return run.Source
		}
	}
	return ""
}

// hasUnreleasedEdit reports whether the template has an edit for which no run has begun, as when it is not valid. That
// edit is then the one to undo, and not the release that serves.
func hasUnreleasedEdit(ro *v1alpha1.Rollout, ud *v1alpha1.UnitedDeployment) bool {
	if ud == nil || ro.Spec.TargetRevisionName != v1alpha1.LatestRevision {
		return false
	}
	unseen := whyInvalid(ud) != "" || ud.Status.ObservedGeneration != ud.Generation
	return ud.Status.UpdateStatus.UpdatedRevision != ro.Status.LastTargetRevision ||
		unseen && united.RevisionName(ud) != ro.Status.LastTargetRevision
}

func (a *app) undoCommand() *cobra.Command {
	var to string
	cmd := a.verb("undo", "Goes back to the revision before, through the same batches",
		func(ctx context.Context, ro *v1alpha1.Rollout) error {
			ud, err := a.unitedOf(ctx, ro)
			if err != nil {
				return err
			}
			if hasUnreleasedEdit(ro, ud) {
				to = cmp.Or(to, ro.Status.StableRevision)
			}
			to = cmp.Or(to, previous(ro))
			if to == "" {
				return refuse(ro, "no earlier revision has run")
			}
			revision := &appsv1.ControllerRevision{}
			if err := a.client.Get(ctx, client.ObjectKey{Namespace: ro.Namespace, Name: to}, revision); err != nil {
				return err
			}
			if ud != nil && revision.Labels[v1alpha1.LabelUnitedDeployment] != ud.Name {
				return fmt.Errorf("%s is not a revision of UnitedDeployment %s", to, ud.Name)
			}
			var edited client.Object = ro
			if ud != nil && ro.Spec.TargetRevisionName == v1alpha1.LatestRevision {
				edited, err = ud, a.restoreRevision(ctx, ud, revision)
			} else {
				err = a.direct.Patch(ctx, ro, `{"spec":{"targetRevisionName":%q,"sourceRevisionName":null}}`, to)
			}
			if err == nil {
				a.warnOfGitOps(edited)
				a.sayf("rollout/%s is going back to %s", ro.Name, to)
			}
			return err
		})
	cmd.Flags().StringVar(&to, "to-revision", "", "Name of the revision to go back to.")
	return cmd
}

// restoreRevision puts back the template and the subsets' patches.
func (a *app) restoreRevision(
	ctx context.Context, ud *v1alpha1.UnitedDeployment, revision *appsv1.ControllerRevision,
) error {
	var data united.RevisionData
	subsets, err := united.SubsetsOf(revision)
	if err := cmp.Or(err, json.Unmarshal(revision.Data.Raw, &data)); err != nil {
		return fmt.Errorf("revision %s: %w", revision.Name, err)
	}
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if err := a.client.Get(ctx, client.ObjectKeyFromObject(ud), ud); err != nil {
			return err
		}
		ud.Spec.Template = data.Spec.Template
		for i, s := range ud.Spec.Topology.Subsets {
			if stored, ok := subsets[s.Name]; ok {
				ud.Spec.Topology.Subsets[i].Patch = stored.Patch
			}
		}
		return a.client.Update(ctx, ud)
	})
	for _, s := range ud.Spec.Topology.Subsets {
		if _, ok := subsets[s.Name]; err == nil && subsets != nil && !ok {
			a.warnf("Subset %s came after that revision, and keeps its patch. Remove the subset to be rid of it.", s.Name)
		}
	}
	return err
}
