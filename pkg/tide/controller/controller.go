// Package controller reconciles TideNodePools: it observes, asks package plan, applies and reports.
package controller

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	appslisters "k8s.io/client-go/listers/apps/v1"
	policylisters "k8s.io/client-go/listers/policy/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/fit"
	"tidegate.dev/tidegate/pkg/tide/plan"
)

// everything is the one request there is: all pools are planned together.
var everything = reconcile.Request{}

// reconciler runs on a single worker, so only what the event handlers touch needs a lock.
type reconciler struct {
	client client.Client
	// live and clientset read from the API server, past the caches.
	live      client.Reader
	clientset kubernetes.Interface
	recorder  events.EventRecorder
	herald    *herald

	factory    informers.SharedInformerFactory
	store      *store
	budgets    policylisters.PodDisruptionBudgetLister
	daemonSets appslisters.DaemonSetLister
	filters    *fit.Filters

	setbacks  *setbacks
	pools     map[string]*poolMemory
	histories corev1client.ConfigMapInterface
	// planned are the pools of the last plan, for the event handlers.
	planned atomic.Pointer[tide.Pools]
	// planTime is how long the last plan took, which paces the next.
	planTime atomic.Int64
}

// poolMemory is what is kept of a pool between plans. Status holds the part that must outlive a restart.
type poolMemory struct {
	uid      string
	surplus  plan.Surplus
	reported time.Time
	// forecaster is nil unless the forecast is enabled.
	forecaster *forecaster
}

// Setup adds the controller to a manager. Forecasts keep their history in the namespace. The caller
// starts the factory afterwards.
func Setup(ctx context.Context, mgr manager.Manager, clientset kubernetes.Interface, factory informers.SharedInformerFactory, namespace string) error {
	if err := fit.MatchServer(clientset.Discovery()); err != nil {
		return err
	}
	filters, err := fit.New(ctx, clientset, factory)
	if err != nil {
		return err
	}
	r := &reconciler{
		client: mgr.GetClient(), live: mgr.GetAPIReader(), clientset: clientset, recorder: mgr.GetEventRecorder("tidegate-controller"),
		factory: factory, store: newStore(), filters: filters, setbacks: newSetbacks(), pools: map[string]*poolMemory{},
		histories:  clientset.CoreV1().ConfigMaps(namespace),
		budgets:    factory.Policy().V1().PodDisruptionBudgets().Lister(),
		daemonSets: factory.Apps().V1().DaemonSets().Lister(),
	}
	r.herald = newHerald(r.recorder)
	if err := mgr.Add(r.herald); err != nil {
		return err
	}
	// Asking for these now makes the factory start them.
	factory.Core().V1().Nodes().Informer()
	factory.Core().V1().Pods().Informer()

	toEverything := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		return []reconcile.Request{everything}
	})
	return builder.ControllerManagedBy(mgr).Named("tidenodepool").
		Watches(&v1alpha1.TideNodePool{}, toEverything, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WatchesRawSource(source.Func(r.watch)).
		WithOptions(controller.Options{
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](20*time.Millisecond, 2*time.Second),
		}).
		Complete(r)
}

// Reconcile plans every pool once.
func (r *reconciler) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	now := time.Now()
	snapshot, err := r.observe(ctx, now)
	if err != nil {
		return reconcile.Result{}, err
	}
	start := func(nodes []*tide.Node) plan.Trial { return r.filters.Start(ctx, nodes) }
	p := plan.Decide(snapshot, start(snapshot.Nodes), now)
	plan.Rehearse(snapshot, p.Outlooks, start, now)
	r.planTime.Store(int64(time.Since(now)))
	planSeconds.Observe(time.Since(now).Seconds())

	held := r.holdPools(ctx, snapshot)
	retry := r.apply(ctx, snapshot, p)
	due, err := r.report(ctx, snapshot, p, now)
	nextMinute := r.learn(ctx, snapshot.Pools, p, now)
	if err := errors.Join(held, err); err != nil {
		return reconcile.Result{}, err
	}
	if wake := earliest(p.Wake, retry, due, nextMinute); !wake.IsZero() {
		return reconcile.Result{RequeueAfter: max(time.Until(wake), time.Millisecond)}, nil
	}
	return reconcile.Result{}, nil
}

func (r *reconciler) observe(ctx context.Context, now time.Time) (plan.Snapshot, error) {
	var list v1alpha1.TideNodePoolList
	if err := r.client.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		return plan.Snapshot{}, fmt.Errorf("listing pools: %w", err)
	}
	s := plan.Snapshot{Surplus: map[string]plan.Surplus{}, Unwritable: r.setbacks.unwritable(now)}
	objs, known := make([]*v1alpha1.TideNodePool, len(list.Items)), r.pools
	r.pools = map[string]*poolMemory{}
	for i := range list.Items {
		obj := &list.Items[i]
		memory := known[obj.Name]
		if memory == nil || memory.uid != string(obj.UID) {
			memory = &poolMemory{uid: string(obj.UID), surplus: obj.Status.Surplus}
		}
		objs[i], r.pools[obj.Name], s.Surplus[obj.Name] = obj, memory, memory.surplus
	}
	for name := range known {
		if r.pools[name] == nil {
			forgetPool(name)
		}
	}
	s.Pools = tide.ResolveAll(objs)
	r.planned.Store(new(s.Pools))
	s.Forecasts = r.forecasts(ctx, s.Pools, now)
	s.Nodes, s.Pending = r.store.snapshot(s.Pools)
	var err error
	s.Budgets, err = r.budgets.List(labels.Everything())
	return s, err
}

// earliest ignores zero times.
func earliest(times ...time.Time) time.Time {
	var first time.Time
	for _, t := range times {
		if !t.IsZero() && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}
