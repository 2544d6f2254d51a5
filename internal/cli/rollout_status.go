package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/rollout"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/united"
)

type rolloutView struct {
	Name string `json:"name"`
	// Current is false while the status has yet to reflect an edit or a retry.
	Current bool `json:"current"`
	// Invalid says why the UnitedDeployment's newest edit cannot be released.
	Invalid string `json:"invalid,omitempty"`
	// ReadyPods are those of every revision, and Pods how many there should be.
	ReadyPods int `json:"readyPods"`
	Pods      int `json:"pods"`
	// AwaitingReclaim counts its pods that wait for a lent node to come back.
	AwaitingReclaim int                     `json:"awaitingReclaim,omitempty"`
	Goals           []int                   `json:"goals,omitempty"`
	Subsets         []v1alpha1.SubsetStatus `json:"subsets,omitempty"`
	Status          v1alpha1.RolloutStatus  `json:"status"`
}

func (a *app) rolloutStatusCommand() *cobra.Command {
	var f *format
	var watch bool
	var timeout time.Duration
	cmd := a.verb("status", "Shows the batches and the subsets, and fails if the run has",
		func(ctx context.Context, ro *v1alpha1.Rollout) error {
			if timeout > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, timeout)
				defer cancel()
			}
			var v rolloutView
			err := follow(ctx, a, f, func(ctx context.Context) (_ rolloutView, done bool, err error) {
				v, err = a.viewRollout(ctx, client.ObjectKeyFromObject(ro))
				return v, !watch || v.Invalid != "" || v.Current && v.Status.RollingState.Finished(), err
			}, printRollout)
			if err != nil {
				return fmt.Errorf("waiting for the run to end: %w", err)
			}
			if v.Invalid != "" {
				return fmt.Errorf("the UnitedDeployment is not valid. %s", plain(v.Invalid))
			}
			if v.Current && v.Status.RollingState == v1alpha1.StateFailed {
				return fmt.Errorf("run %d failed: %s", v.Status.Run, plain(v.Status.Message))
			}
			return nil
		})
	f = addFormat(cmd)
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "Show it again at each change, until the run ends.")
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "How long to watch. Zero is for ever.")
	return cmd
}

func (a *app) viewRollout(ctx context.Context, key client.ObjectKey) (rolloutView, error) {
	ro := &v1alpha1.Rollout{}
	if err := a.client.Get(ctx, key, ro); err != nil {
		return rolloutView{}, err
	}
	s := &ro.Status
	v := rolloutView{
		Name:    ro.Name,
		Status:  *s,
		Pods:    int(s.RolloutTargetSize),
		Current: s.ObservedGeneration == ro.Generation && ro.Annotations[v1alpha1.AnnotationRetry] != rollout.RunID(ro),
	}
	if rollout.OrderOf(ro) != nil {
		v.Goals = rollout.Goals(&ro.Spec.RolloutPlan, rollout.Start(s), int(s.RolloutTargetSize))
	}
	ud, err := a.unitedOf(ctx, ro)
	owner := client.MatchingLabels{v1alpha1.LabelComponent: ro.Spec.ComponentName}
	if ud != nil {
		owner, v.ReadyPods = client.MatchingLabels{v1alpha1.LabelUnitedDeployment: ud.Name}, int(ud.Status.ReadyReplicas)
		v.Pods, _ = united.Total(&ud.Spec) // it is unset only for a moment
		v.Subsets, v.Invalid = ud.Status.SubsetStatuses, whyInvalid(ud)
		// A pipeline that has just applied a template must not be shown the run before.
		newest := ud.Status.ObservedGeneration == ud.Generation &&
			s.LastTargetRevision == ud.Status.UpdateStatus.UpdatedRevision
		v.Current = v.Current && (ro.Spec.TargetRevisionName != v1alpha1.LatestRevision || newest)
	}
	var pods corev1.PodList
	if err == nil {
		err = a.client.List(ctx, &pods, client.InNamespace(ro.Namespace), owner)
	}
	if ud == nil {
		v.ReadyPods = len(tide.Filter(tide.WithoutExtras(tide.Pointers(pods.Items)), tide.Ready))
	}
	if err == nil && !s.RollingState.Finished() {
		v.AwaitingReclaim, err = a.awaitingReclaim(ctx, tide.Pointers(pods.Items))
	}
	return v, ignoreForbidden(err)
}

// whyInvalid is the controller's word on the present spec, or "".
func whyInvalid(ud *v1alpha1.UnitedDeployment) string {
	valid := meta.FindStatusCondition(ud.Status.Conditions, v1alpha1.UnitedValid)
	if valid == nil || valid.Status != metav1.ConditionFalse || valid.ObservedGeneration != ud.Generation {
		return ""
	}
	return valid.Message
}

// awaitingReclaim counts the Rollout's pods for which a lent node is coming back.
func (a *app) awaitingReclaim(ctx context.Context, pods []*corev1.Pod) (count int, _ error) {
	pods = tide.Filter(pods, tide.Unschedulable)
	if len(pods) == 0 {
		return 0, nil
	}
	var nodes corev1.NodeList
	pools, err := a.direct.Pools(ctx)
	if err := cmp.Or(err, a.client.List(ctx, &nodes)); err != nil {
		return 0, err
	}
	for _, pod := range pods {
		_, awaits := pools.ReclaimWait(pod, tide.PendingSince(pod), slices.Values(tide.Pointers(nodes.Items)), time.Now())
		if awaits {
			count++
		}
	}
	return count, nil
}

func printRollout(p *screen, v rolloutView) {
	s := &v.Status
	p.headingf("Rollout %s, run %d: %s", v.Name, s.Run, cmp.Or(s.RollingState, "not started"))
	if !v.Current {
		p.linef("  The controller has yet to start the run that is asked for.")
	}
	if s.Message != "" {
		p.linef("  %s", s.Message)
	}
	if v.AwaitingReclaim > 0 {
		p.linef("  %d of its pods wait for a reclaim: lent nodes are being taken back for them.", v.AwaitingReclaim)
	}
	if len(v.Goals) == 0 {
		return
	}
	var released string
	if !s.RollingState.Finished() {
		released = fmt.Sprintf(", %d of them on the target", s.UpgradedReadyReplicas)
	}
	p.linef("  From %s to %s: %d of %d pods are ready%s", cmp.Or(s.LastSourceRevision, "nothing"), s.LastTargetRevision,
		v.ReadyPods, v.Pods, released)
	p.linef("\n  BATCH\tPODS\tSTATE")
	for i, goal := range v.Goals {
		state := "waiting"
		if i < int(s.CurrentBatch) || s.RollingState == v1alpha1.StateSucceeded {
			state = "passed"
		} else if i == int(s.CurrentBatch) {
			state = cmp.Or(string(s.BatchRollingState), state)
		}
		p.linef("  %d\t%d\t%s", i, goal, state)
	}
	if len(v.Subsets) > 0 {
		p.linef("\n  SUBSET\tPODS\tREADY\tUPDATED\tPENDING")
	}
	for _, subset := range v.Subsets {
		p.linef("  %s\t%d\t%d\t%d\t%d", subset.Name, subset.Replicas, subset.ReadyReplicas, subset.UpdatedReplicas,
			subset.PendingPods)
	}
}
