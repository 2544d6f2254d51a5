// Package controller reconciles Rollouts: it carries out what the status orders, observes, and
// stores the next status.
package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/rollout"
	"tidegate.dev/tidegate/pkg/rollout/gate"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/united/podindex"
)

// A component's workloads are not watched, since they could be any in the cluster. They are read
// this often during a run, and less often while it waits for its revision or its partition.
const (
	busyPoll = 500 * time.Millisecond
	idlePoll = 5 * time.Second
)

// target is the thing that a Rollout rolls.
type target interface {
	// apply carries out an order. It is called on every pass.
	apply(ctx context.Context, order *rollout.Order) error
	// observe counts pods as rollout.View says. The order may be nil.
	observe(ctx context.Context, order *rollout.Order) (rollout.View, error)
	// release lets go of it as the Rollout is deleted, without changing a pod.
	release(ctx context.Context) error
}

// invalidError is a fault that waiting will not mend.
type invalidError struct{ error }

type reconciler struct {
	client client.Client
	// live reads past the caches.
	live     client.Reader
	recorder events.EventRecorder
	clock    clock.PassiveClock
	pods     corelisters.PodLister
	united   *podindex.Index
	checks   *checks
}

// Setup adds the controller to a manager. The caller starts the factory afterwards.
func Setup(
	mgr manager.Manager, factory informers.SharedInformerFactory, clock clock.PassiveClock, allowedHosts []string,
) (err error) {
	caller := &gate.Caller{Reader: mgr.GetAPIReader(), AllowedHosts: allowedHosts}
	r := &reconciler{
		client: mgr.GetClient(), live: mgr.GetAPIReader(), recorder: mgr.GetEventRecorder("tidegate-controller"),
		clock: clock, pods: factory.Core().V1().Pods().Lister(),
		checks: &checks{caller: caller, byRollout: map[client.ObjectKey]*attempt{}},
	}
	metrics.Registry.MustRegister(collector{r.client})
	r.united, err = podindex.New(factory)
	if err != nil {
		return err
	}
	toRollouts := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, ud client.Object) []reconcile.Request {
		return r.requestsFor(ctx, client.ObjectKeyFromObject(ud))
	})
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](50*time.Millisecond, idlePoll)
	return builder.ControllerManagedBy(mgr).For(&v1alpha1.Rollout{}).
		Watches(&v1alpha1.UnitedDeployment{}, toRollouts).
		WatchesRawSource(r.united.Source(r.requestsFor)).
		WatchesRawSource(source.Func(r.checks.start)).
		WithOptions(controller.Options{MaxConcurrentReconciles: 4, RateLimiter: backoff}).
		Complete(r)
}

// rolloutsOf returns the Rollouts that name a component. They must not be changed.
func (r *reconciler) rolloutsOf(ctx context.Context, component client.ObjectKey) []*v1alpha1.Rollout {
	var list v1alpha1.RolloutList
	err := r.client.List(ctx, &list, client.InNamespace(component.Namespace), client.UnsafeDisableDeepCopy)
	if err != nil {
		log.FromContext(ctx).Error(err, "Listing Rollouts")
	}
	namesIt := func(ro *v1alpha1.Rollout) bool { return ro.Spec.ComponentName == component.Name }
	return tide.Filter(tide.Pointers(list.Items), namesIt)
}

func (r *reconciler) requestsFor(ctx context.Context, ud client.ObjectKey) (requests []reconcile.Request) {
	for _, ro := range r.rolloutsOf(ctx, ud) {
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(ro)})
	}
	return requests
}

// Reconcile takes one Rollout one step further.
func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	// A cached status could order pods back to an earlier batch.
	ro := &v1alpha1.Rollout{}
	if err := r.live.Get(ctx, req.NamespacedName, ro); err != nil {
		r.checks.forget(req.NamespacedName)
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	after, err := r.sync(ctx, ro)
	if apierrors.IsConflict(err) {
		return reconcile.Result{RequeueAfter: 50 * time.Millisecond}, nil
	} else if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: after}, nil
}

func (r *reconciler) sync(ctx context.Context, ro *v1alpha1.Rollout) (after time.Duration, err error) {
	t, polled, err := r.targetOf(ctx, ro)
	if err != nil {
		return 0, err
	}
	var view rollout.View
	switch {
	case ro.DeletionTimestamp == nil:
		if err := r.editFinalizer(ctx, ro, controllerutil.AddFinalizer); err != nil {
			return 0, err
		}
		view, err = r.act(ctx, ro, t)
		if err != nil {
			return 0, err
		}
	case ro.Status.RollingState.Finished():
		if err := t.release(ctx); err != nil {
			return 0, err
		}
		return 0, r.editFinalizer(ctx, ro, controllerutil.RemoveFinalizer)
	}

	status, wake := rollout.Advance(ro, view, r.checks.judge(ro), r.clock.Now())
	if !status.RollingState.Finished() && (polled || view.Waiting != "") {
		after = busyPoll
		if view.Waiting != "" || status.BatchRollingState == v1alpha1.BatchReady || rollout.Paused(ro) {
			after = idlePoll
		}
	}
	if until := max(wake.Sub(r.clock.Now()), time.Millisecond); !wake.IsZero() && (after == 0 || until < after) {
		after = until
	}
	return after, r.report(ctx, ro, status)
}

func (r *reconciler) targetOf(ctx context.Context, ro *v1alpha1.Rollout) (t target, polled bool, err error) {
	ud := &v1alpha1.UnitedDeployment{}
	switch err := r.client.Get(ctx, client.ObjectKey{Namespace: ro.Namespace, Name: ro.Spec.ComponentName}, ud); {
	case apierrors.IsNotFound(err):
		return &component{r, ro}, true, nil
	case err != nil:
		return nil, false, err
	}
	return &unitedTarget{r, rollout.United{UnitedDeployment: ud, Rollout: ro, Now: r.clock.Now()}}, false, nil
}

// act carries out the standing order and looks at the result. Trouble with either goes into the
// view, so that a run which cannot go on can still be replaced, aborted or timed out.
func (r *reconciler) act(ctx context.Context, ro *v1alpha1.Rollout, t target) (rollout.View, error) {
	order := rollout.OrderOf(ro)
	var trouble error
	if rival := r.rival(ctx, ro); rival != "" {
		trouble = invalidError{fmt.Errorf("the Rollout %s already governs %s", rival, ro.Spec.ComponentName)}
	} else if order != nil {
		trouble = t.apply(ctx, order)
	}
	if apierrors.IsConflict(trouble) {
		return rollout.View{}, trouble
	}
	view, err := t.observe(ctx, order)
	if trouble == nil {
		trouble = err
	}
	if _, invalid := errors.AsType[invalidError](trouble); invalid || apierrors.IsInvalid(trouble) {
		view.Invalid = fmt.Sprintf("%.1000v", trouble)
	} else if trouble != nil {
		view.Waiting = trouble.Error()
	}
	return view, nil
}

// rival names a Rollout of the same component that came first.
func (r *reconciler) rival(ctx context.Context, ro *v1alpha1.Rollout) string {
	for _, other := range r.rolloutsOf(ctx, client.ObjectKey{Namespace: ro.Namespace, Name: ro.Spec.ComponentName}) {
		tied := other.CreationTimestamp.Equal(&ro.CreationTimestamp)
		started, ours := rollout.OrderOf(other) != nil, rollout.OrderOf(ro) != nil
		first := other.CreationTimestamp.Before(&ro.CreationTimestamp) ||
			tied && (started && !ours || started == ours && other.Name < ro.Name)
		if first && other.UID != ro.UID && other.DeletionTimestamp == nil {
			return other.Name
		}
	}
	return ""
}

func (r *reconciler) editFinalizer(
	ctx context.Context, ro *v1alpha1.Rollout, edit func(client.Object, string) bool,
) error {
	before := ro.DeepCopy()
	if !edit(ro, v1alpha1.Finalizer) {
		return nil
	}
	return client.IgnoreNotFound(
		r.client.Patch(ctx, ro, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
}

func (r *reconciler) report(ctx context.Context, ro *v1alpha1.Rollout, status v1alpha1.RolloutStatus) error {
	old := ro.Status
	if equality.Semantic.DeepEqual(old, status) {
		return nil
	}
	ro.Status = status
	if err := r.client.Status().Update(ctx, ro); err != nil {
		return client.IgnoreNotFound(fmt.Errorf("writing the status: %w", err))
	}
	entered := status.RollingState != old.RollingState
	switch {
	case entered && status.RollingState == v1alpha1.StateFailed:
		r.recorder.Eventf(ro, nil, corev1.EventTypeWarning, "RolloutFailed", "Roll", "Run %d failed: %.900s", status.Run,
			status.Message)
	case entered && status.RollingState == v1alpha1.StateSucceeded:
		r.recorder.Eventf(ro, nil, corev1.EventTypeNormal, "RolloutSucceed", "Roll", "Run %d reached %s", status.Run,
			status.LastTargetRevision)
	case status.BatchRollingState != old.BatchRollingState && status.BatchRollingState == v1alpha1.BatchReady:
		r.recorder.Eventf(ro, nil, corev1.EventTypeNormal, "BatchReady", "Roll", "Batch %d passed with %d pods",
			status.CurrentBatch, status.UpgradedReplicas)
	}
	return nil
}
