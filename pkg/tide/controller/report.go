package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/act"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/scalein"
	"tidegate.dev/tidegate/pkg/tide/status"
)

// These limit status writes, which carry every node's name. The holders change with each batch pod.
const statusEvery, holdersEvery = time.Second, 10 * time.Second

// unsteerTimeout keeps a pod that refuses to lose its deletion cost from holding up a pool's deletion for good.
const unsteerTimeout = 5 * time.Minute

// report writes each pool's status, and returns when one that had to wait is due.
func (r *reconciler) report(
	ctx context.Context, s plan.Snapshot, p plan.Plan, now time.Time,
) (due time.Time, err error) {
	inputs := map[string]*status.Input{}
	for _, pool := range s.Pools {
		inputs[pool.Name] = &status.Input{Pool: pool, Summary: p.Pools[pool.Name], DaemonSets: s.Workloads.DaemonSets}
	}
	for _, node := range s.Nodes {
		current := inputs[node.Record.Pool]
		if current != nil {
			current.Members = append(current.Members, node)
		}
		var owner *status.Input
		if pool := s.Pools.Owner(node.Node); pool != nil {
			owner = inputs[pool.Name]
			owner.Selected = append(owner.Selected, node)
		}
		for _, in := range []*status.Input{current, owner} {
			if in != nil && current != owner {
				in.Unlabelled++
			}
		}
	}
	for _, d := range tide.Filter(p.Decisions, func(d plan.Decision) bool { return d.Reason == plan.ReasonPressureBackOff }) {
		r.recorder.Eventf(d.Pod.Pod, nil, corev1.EventTypeWarning, string(d.Reason), "Evict",
			"Not evicted for now: %s. Raise its requests.", d.Message)
	}
	var errs []error
	for _, in := range inputs {
		if r.recordLatePods(r.pools[in.Pool.Name], in.Pool, in.Summary.Late) {
			due = tide.Earliest(due, now.Add(statusEvery))
		}
		next, err := r.reportPool(ctx, &s, in, now)
		due, errs = tide.Earliest(due, next), append(errs, err)
	}
	return due, errors.Join(errs...)
}

func (r *reconciler) reportPool(
	ctx context.Context, s *plan.Snapshot, in *status.Input, now time.Time,
) (time.Time, error) {
	memory, pool := r.pools[in.Pool.Name], in.Pool
	memory.surplus = in.Summary.Surplus
	if pool.DryRun && !r.rehearser.fillIn(pool, in.Summary) {
		return time.Time{}, nil // the rehearsal asks for a plan when it is done
	}
	if memory.forecaster != nil {
		in.Forecast = memory.forecaster.status()
	}
	in.Kueue, in.Preempted = r.kueue.Condition(pool), memory.preempted
	in.Yielded = r.steerer.yieldedIn(pool.Name)
	next := status.Of(*in, now)
	r.setPoolMetrics(pool.Name, next)
	setLatePods(pool.Name, in.Summary.Late)
	memory.setWaitingDaemonPods(pool.Name, in.Summary.WaitingDaemonPods)

	gone := pool.Deleting() && len(in.Members) == 0 &&
		(now.Sub(pool.Object.DeletionTimestamp.Time) > unsteerTimeout || len(scalein.Leftovers(s)) == 0)
	if !equality.Semantic.DeepEqual(next, pool.Object.Status) {
		due := memory.reported.Add(pace(pool.Object.Status, next))
		if now.Before(due) && !gone {
			return due, nil
		}
		obj := memory.newest(pool.Object).DeepCopy()
		obj.Status = next
		if err := r.client.Status().Update(ctx, obj); apierrors.IsConflict(err) {
			return now.Add(act.StaleRetry), nil
		} else if err != nil {
			return time.Time{}, client.IgnoreNotFound(fmt.Errorf("writing the status of pool %s: %w", pool.Name, err))
		}
		r.warn(in, next)
		memory.written, memory.reported, memory.preempted = obj, now, nil
	}
	if gone {
		return time.Time{}, client.IgnoreNotFound(r.editFinalizer(ctx, pool, controllerutil.RemoveFinalizer))
	}
	return time.Time{}, nil
}

// announceLoans writes how long the nodes that a plan lends will stay lent. The scheduler fills them at once, so it must
// know first. No reclaim waits for this write, and if it fails, the report makes it again.
func (r *reconciler) announceLoans(ctx context.Context, pools tide.Pools, p plan.Plan) {
	lending := sets.New[string]()
	for _, step := range p.Steps {
		from, to := step.Node.Record.State, step.Record.State
		if from == tide.Reclaiming || to == tide.Reclaiming || from == tide.Offline && to == tide.Online {
			return
		}
		if from != tide.Offline && to == tide.Offline {
			lending.Insert(step.Pool)
		}
	}
	for _, pool := range pools {
		memory, reclaims := r.pools[pool.Name], p.Pools[pool.Name].NextReclaims
		obj := memory.newest(pool.Object)
		if !lending.Has(pool.Name) || equality.Semantic.DeepEqual(obj.Status.NextReclaims, reclaims) {
			continue
		}
		obj = obj.DeepCopy()
		obj.Status.NextReclaims = reclaims
		if r.client.Status().Update(ctx, obj) == nil {
			memory.written = obj
		}
	}
}

// pace is how long after the last write a new status may be written.
func pace(old, next v1alpha1.TideNodePoolStatus) time.Duration {
	next.Holders = old.Holders
	if equality.Semantic.DeepEqual(old, next) {
		return holdersEvery
	}
	return statusEvery
}

// warn sends an event for each trouble that the new status has and the old one did not.
func (r *reconciler) warn(in *status.Input, next v1alpha1.TideNodePoolStatus) {
	old := in.Pool.Object.Status
	for _, c := range next.Conditions {
		was := meta.FindStatusCondition(old.Conditions, c.Type)
		if needsAnOperator(in.Pool, c) && (was == nil || was.Message != c.Message) {
			r.recorder.Eventf(in.Pool.Object, nil, corev1.EventTypeWarning, c.Reason, "Validate", cutNote, c.Message)
		}
	}
	for _, passed := range next.PassedOver {
		i := slices.IndexFunc(in.Members, func(node *tide.Node) bool { return node.Name == passed.Node })
		if i >= 0 && !slices.Contains(old.PassedOver, passed) {
			r.recorder.Eventf(in.Members[i].Node, nil, corev1.EventTypeNormal, "PassedOver", "Lend", "Not lent: %.900s",
				passed.Message)
		}
	}
}

// needsAnOperator picks the conditions that do not pass by themselves.
func needsAnOperator(pool *tide.Pool, c metav1.Condition) bool {
	switch c.Type {
	case v1alpha1.PoolReady:
		return pool.Problem != nil || pool.FinalizerError != nil
	case v1alpha1.PoolOverlapping:
		return c.Status == metav1.ConditionTrue
	case v1alpha1.PoolKueueReady:
		return c.Status == metav1.ConditionFalse
	}
	return false
}
