// Package controller reconciles UnitedDeployments: it observes, asks package united, applies and reports.
package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/united"
	"tidegate.dev/tidegate/pkg/united/podindex"
)

const componentIndex = "spec.componentName"

type reconciler struct {
	client client.Client
	// live reads past the caches.
	live     client.Reader
	recorder events.EventRecorder
	clock    clock.PassiveClock

	factory   informers.SharedInformerFactory
	pods      *podindex.Index
	nodes     corelisters.NodeLister
	kinds     *kinds
	revisions client.Reader
	written   written
}

// Setup adds the controller to a manager. The caller starts the factory afterwards.
func Setup(
	ctx context.Context, mgr manager.Manager, factory informers.SharedInformerFactory, clock clock.PassiveClock,
) (err error) {
	r := &reconciler{
		client: mgr.GetClient(), live: mgr.GetAPIReader(), recorder: mgr.GetEventRecorder("tidegate-controller"),
		clock: clock, factory: factory, nodes: factory.Core().V1().Nodes().Lister(),
	}
	metrics.Registry.MustRegister(collector{r.client})
	r.pods, err = podindex.New(factory)
	if err != nil {
		return err
	}
	if err := mgr.GetFieldIndexer().IndexField(ctx, &v1alpha1.Rollout{}, componentIndex, func(obj client.Object) []string {
		return []string{componentOf(obj)}
	}); err != nil {
		return err
	}
	toComponent := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []reconcile.Request {
		return request(obj.GetNamespace(), componentOf(obj))
	})
	c, err := builder.ControllerManagedBy(mgr).For(&v1alpha1.UnitedDeployment{}).
		Watches(&v1alpha1.Rollout{}, toComponent, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WatchesRawSource(r.pods.Source(func(_ context.Context, ud client.ObjectKey) []reconcile.Request {
			return request(ud.Namespace, ud.Name)
		})).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: 8,
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](50*time.Millisecond,
				30*time.Second),
		}).
		Build(r)
	if err != nil {
		return err
	}
	r.revisions, err = watchRevisions(ctx, mgr, c)
	if err != nil {
		return err
	}
	r.kinds, err = newKinds(mgr, c)
	return errors.Join(err, r.watchAdopted(ctx, mgr, c))
}

func componentOf(obj client.Object) string {
	if rollout, ok := obj.(*v1alpha1.Rollout); ok {
		return rollout.Spec.ComponentName
	}
	return ""
}

func request(namespace, name string) []reconcile.Request {
	return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: namespace, Name: name}}}
}

// Reconcile takes one UnitedDeployment one step further.
func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	ud := &v1alpha1.UnitedDeployment{}
	if err := r.client.Get(ctx, req.NamespacedName, ud); apierrors.IsNotFound(err) || ud.DeletionTimestamp != nil {
		r.written.forget(req.NamespacedName)
		return reconcile.Result{}, nil
	} else if err != nil {
		return reconcile.Result{}, err
	}
	if r.written.ahead(ud) {
		return reconcile.Result{}, nil // the event of our own status is on its way
	}
	wake, err := r.sync(ctx, ud)
	switch {
	case apierrors.IsConflict(err):
		return reconcile.Result{RequeueAfter: 50 * time.Millisecond}, nil
	case err != nil || wake.IsZero():
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: max(wake.Sub(r.clock.Now()), time.Millisecond)}, nil
}

func (r *reconciler) sync(ctx context.Context, ud *v1alpha1.UnitedDeployment) (wake time.Time, err error) {
	now := r.clock.Now()
	in := united.Input{
		UnitedDeployment: ud,
		Pods:             r.pods.Of(client.ObjectKeyFromObject(ud)),
		Predecessor:      r.predecessor(ud),
		AwaitsReclaim:    r.awaitsReclaim(ctx, now),
	}
	var rollouts v1alpha1.RolloutList
	err = r.client.List(ctx, &rollouts, client.InNamespace(ud.Namespace), client.MatchingFields{componentIndex: ud.Name})
	if err != nil {
		return wake, err
	}
	for _, rollout := range rollouts.Items {
		in.Rollout = max(in.Rollout, rollout.Name)
	}
	in.Children, err = r.children(ctx, ud)
	if err != nil {
		return wake, err
	}

	newest, err := united.NewRevision(united.RevisionName(ud), &ud.Spec.Template)
	if err == nil && !r.kinds.has(ctx, newest.Kind) {
		err, wake = fmt.Errorf("the cluster does not serve %s", newest.Kind.Kind()), now.Add(discoverEvery)
	}
	if err == nil {
		if err = r.adoptNamedChildren(ctx, &in, newest.Kind); err != nil {
			wake = now.Add(discoverEvery)
		}
	}
	if err != nil {
		return wake, r.report(ctx, ud, united.Refuse(in, err, now).Status)
	}
	// The scale subresource fails while spec.replicas is unset, and a CRD's default could not spare the subsets' counts.
	if replicas, wanted := united.DefaultReplicas(in); wanted {
		return wake, editSeen(ctx, r.client, ud, func(ud *v1alpha1.UnitedDeployment) { ud.Spec.Replicas = &replicas })
	}
	if err := r.syncRevisions(ctx, &in, rollouts.Items); apierrors.IsConflict(err) {
		return wake, err
	} else if err != nil {
		return wake, errors.Join(err, r.report(ctx, ud, united.Refuse(in, err, now).Status))
	}

	plan, problem := united.Decide(in, now)
	if problem != nil {
		return plan.Wake, r.report(ctx, ud, plan.Status)
	}
	if allocationChanged(&ud.Status, &plan.Status) {
		if err := r.report(ctx, ud, plan.Status); err != nil {
			return wake, err
		}
	}
	err = errors.Join(r.apply(ctx, ud, &plan), r.applyAdoption(ctx, in, plan.Adoption))
	return plan.Wake, errors.Join(err, r.report(ctx, ud, plan.Status))
}

func allocationChanged(old, next *v1alpha1.UnitedDeploymentStatus) bool {
	same := equality.Semantic.DeepEqual
	// The condition is what finds a ReplicaSet that has been taken, if the spec should stop naming its Deployment.
	adopts := func(s *v1alpha1.UnitedDeploymentStatus) bool {
		return meta.FindStatusCondition(s.Conditions, v1alpha1.UnitedAdopted) != nil
	}
	moved := !same(old.SubsetReplicas, next.SubsetReplicas) || !same(old.HeldReplicas, next.HeldReplicas) ||
		!same(old.StandInReplicas, next.StandInReplicas)
	return adopts(next) && !adopts(old) || len(old.SubsetReplicas) > 0 && moved
}

// report stores the status if it is new, with an event for each new trouble.
func (r *reconciler) report(
	ctx context.Context, ud *v1alpha1.UnitedDeployment, status v1alpha1.UnitedDeploymentStatus,
) error {
	old := ud.Status
	if equality.Semantic.DeepEqual(old, status) {
		return nil
	}
	ud.Status = *status.DeepCopy()
	if err := r.client.Status().Update(ctx, ud); err != nil {
		return client.IgnoreNotFound(fmt.Errorf("writing the status: %w", err))
	}
	r.written.status(ud)
	troubles := map[string]metav1.ConditionStatus{
		v1alpha1.UnitedValid: metav1.ConditionFalse, v1alpha1.SubsetProvisioned: metav1.ConditionFalse,
		v1alpha1.SubsetUpdated: metav1.ConditionFalse, v1alpha1.SubsetFailure: metav1.ConditionTrue,
	}
	for _, c := range status.Conditions {
		if was := meta.FindStatusCondition(old.Conditions, c.Type); c.Status == troubles[c.Type] &&
			(was == nil || was.Message != c.Message) {
			r.recorder.Eventf(ud, nil, corev1.EventTypeWarning, c.Reason, "Reconcile", "%.900s", c.Message)
		}
	}
	return nil
}
