// Package controller reconciles TideNodePools: it observes, asks package plan, applies and reports.
package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	expiring "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/flowcontrol"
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
	"sigs.k8s.io/controller-runtime/pkg/source"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/crdwatch"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/act"
	"tidegate.dev/tidegate/pkg/tide/fit"
	"tidegate.dev/tidegate/pkg/tide/kueue"
	"tidegate.dev/tidegate/pkg/tide/ledger"
	"tidegate.dev/tidegate/pkg/tide/ledger/keeper"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/planner"
	"tidegate.dev/tidegate/pkg/tide/store"
	"tidegate.dev/tidegate/pkg/tide/webhook"
)

// allPools is the one request there is, since the pools are planned together.
var allPools = reconcile.Request{}

// parallelNodes is how many nodes are written to at once.
const parallelNodes = 32

// Config is what the controller needs besides its manager.
type Config struct {
	Clientset kubernetes.Interface
	// Factory caches all of Kubernetes' own kinds. The caller starts it after Add.
	Factory informers.SharedInformerFactory
	// Namespace holds the forecasts' history.
	Namespace string
	// WebhookAddress is "0" for no webhook.
	WebhookAddress string
	Clock          clock.PassiveClock
}

// reconciler runs on a single worker, so only what the event handlers touch needs a lock.
type reconciler struct {
	client   client.Client
	clock    clock.PassiveClock
	recorder events.EventRecorder
	putOff   *putOffEvents
	lentTime *lentTimeCollector

	factory   informers.SharedInformerFactory
	store     *store.Store
	filters   *fit.Filters
	executor  *act.Executor
	podGroups *podGroups
	// nodeClaims are watched from when a node of Karpenter's is seen.
	nodeClaims      *crdwatch.Watch[tide.NodeClaim]
	watchNodeClaims func()
	kueue           *kueue.Bridge
	ledger          *keeper.Keeper
	rehearser       *rehearser
	steerer         *steerer
	stops           inbox[stoppedPod]
	runs            *runLog
	harms           inbox[harm]
	webhook         *webhook.Server
	// heldLong holds the UIDs of the pods that were gated for longer than it takes to find room online, and told those of the
	// stopped pods whose owners have been told.
	heldLong, told *expiring.Expiring
	// devicesChanged is set when the store's count of DRA devices is out of date.
	devicesChanged atomic.Bool
	// queue is set before the first event handler runs.
	queue workqueue.TypedRateLimitingInterface[reconcile.Request]

	pools map[string]*poolMemory
	// deferred is that of the last plan.
	deferred  sets.Set[string]
	histories corev1client.ConfigMapInterface
	// planned are the pools of the last plan, for the event handlers.
	planned atomic.Pointer[tide.Pools]
	pacer   pacer
	// planning keeps the standby's last digest apart from the first plan.
	planning sync.Mutex
}

// poolMemory is what is kept of a pool between plans. Status holds the part that must outlive a restart.
type poolMemory struct {
	uid types.UID
	// written is the pool as our last write left it, which the cache may not show yet.
	written  *v1alpha1.TideNodePool
	surplus  plan.Surplus
	reported time.Time
	// late holds the reason that each late pod has been told.
	late map[types.UID]plan.Reason
	// preempted are the pods that the status has yet to count, and workloads those that have series of their own.
	preempted []v1alpha1.PodOnNode
	workloads ledger.Labelled
	// forecaster is nil unless the forecast is enabled.
	forecaster *forecaster
}

// newest returns the cached pool, or our own later version of it.
func (m *poolMemory) newest(cached *v1alpha1.TideNodePool) *v1alpha1.TideNodePool {
	if m.written != nil && tide.OlderVersion(cached.ResourceVersion, m.written.ResourceVersion) {
		return m.written
	}
	return cached
}

// Add adds the controller to a manager.
func Add(ctx context.Context, mgr manager.Manager, config Config) error {
	if err := fit.MatchServer(config.Clientset.Discovery()); err != nil {
		return err
	}
	filters, err := fit.New(ctx, config.Clientset, config.Factory)
	if err != nil {
		return err
	}
	r := &reconciler{
		client: mgr.GetClient(), clock: config.Clock, recorder: mgr.GetEventRecorder("tidegate-controller"),
		factory: config.Factory, store: store.New(), filters: filters,
		heldLong: expiring.NewExpiring(), told: expiring.NewExpiring(), putOff: &putOffEvents{clock: config.Clock},
		pools: map[string]*poolMemory{}, histories: config.Clientset.CoreV1().ConfigMaps(config.Namespace),
	}
	r.executor = &act.Executor{
		API:   act.Client{Clientset: config.Clientset, Pools: mgr.GetAPIReader()},
		Clock: r.clock, Store: r.store, Report: r.recordResult, Parallelism: parallelNodes,
		Interrupted: r.pacer.outdated,
	}
	if err := r.addHelpers(ctx, mgr, config); err != nil {
		return err
	}
	r.lentTime = &lentTimeCollector{clock: r.clock, loans: map[string]loan{}}
	if err := metrics.Registry.Register(r.lentTime); err != nil {
		return fmt.Errorf("registering the lent time: %w", err)
	}
	// Asking for these now makes the factory start them, on a standby too.
	r.informers()

	toAllPools := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		return []reconcile.Request{allPools}
	})
	return builder.ControllerManagedBy(mgr).Named("tidenodepool").
		Watches(&v1alpha1.TideNodePool{}, toAllPools, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&v1alpha1.UnitedDeployment{}, toAllPools, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WatchesRawSource(source.Func(r.watch)).
		WithOptions(controller.Options{
			EnableWarmup: new(true),
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](20*time.Millisecond,
				2*time.Second),
		}).
		Complete(r)
}

// addHelpers sets up what follows other projects' kinds, and what writes apart from the plans.
func (r *reconciler) addHelpers(ctx context.Context, mgr manager.Manager, config Config) error {
	dynamicClient, err := dynamic.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	uncached, err := client.New(mgr.GetConfig(), client.Options{
		Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient(),
	})
	if err != nil {
		return err
	}
	r.webhook = &webhook.Server{
		Clientset: config.Clientset,
		Nodes:     r.factory.Core().V1().Nodes().Lister(),
		Apps:      r.factory.Apps().V1(),
		Clock:     r.clock,
	}
	if config.WebhookAddress != "0" {
		if err := r.webhook.Add(mgr, config.WebhookAddress); err != nil {
			return err
		}
	}
	changed := func() { r.requestPlan(routine) }
	r.podGroups = newPodGroups(ctx, dynamicClient, config.Clientset.Discovery(), changed)
	r.nodeClaims = crdwatch.New[tide.NodeClaim](dynamicClient, config.Clientset.Discovery(),
		tide.NodeClaimResource, func(string) { changed() })
	r.watchNodeClaims = func() { r.nodeClaims.Start(ctx) }
	r.kueue = kueue.New(dynamicClient, config.Clientset.Discovery(), changed)
	r.ledger = &keeper.Keeper{Client: uncached, Clock: r.clock, Recorder: r.recorder}
	r.runs = &runLog{
		client: uncached, clock: r.clock, recorder: r.recorder, reclaims: &r.putOff.reclaims,
		queue: workqueue.NewTypedDelayingQueue[corev1.ObjectReference](), notes: map[corev1.ObjectReference][]runNote{},
	}
	r.rehearser = &rehearser{clock: r.clock, changed: changed, next: newMailbox()}
	r.steerer = &steerer{
		executor: r.executor, clock: r.clock, next: newMailbox(),
		failures:  flowcontrol.NewBackOff(act.StaleRetry, steeringRetry),
		planAfter: func(wait time.Duration) { r.queue.AddAfter(allPools, max(wait, r.pacer.delay(routine, r.clock.Now()))) },
	}
	r.rehearser.filters, err = r.filters.Clone(ctx)
	if err != nil {
		return err
	}
	return errors.Join(mgr.Add(r.kueue), mgr.Add(r.ledger), mgr.Add(r.runs), mgr.Add(r.rehearser), mgr.Add(r.steerer),
		mgr.Add(standby{r, mgr.Elected()}))
}

// Reconcile plans every pool once.
func (r *reconciler) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	r.planning.Lock()
	defer r.planning.Unlock()
	planCtx, abandon := context.WithCancel(ctx)
	defer abandon()
	r.pacer.planBegins(abandon)
	pools, err := r.observePools(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	finalizerErr := r.ensureFinalizers(ctx, pools)

	now := r.clock.Now()
	snapshot, err := r.observe(ctx, pools, now)
	if err != nil {
		return reconcile.Result{}, err
	}
	p := planner.Decide(snapshot, r.filters.Start(planCtx, snapshot.Nodes), now)
	// Every filter fails once the context has ended, so the plan is then invalid. The service has asked for the next.
	took, abandoned := r.clock.Since(now), planCtx.Err() != nil
	r.pacer.planEnded(took, abandoned, r.clock.Now())
	if abandoned {
		return reconcile.Result{}, finalizerErr
	}
	planSeconds.Observe(took.Seconds())
	r.deferred = p.Deferred

	r.rehearser.submit(snapshot)
	r.kueue.Submit(pools, p, now)
	r.ledger.Observe(pools, snapshot.Nodes, now)
	r.recordRequeues(snapshot, p)
	r.announceLoans(ctx, pools, p)
	retry := r.executor.Execute(ctx, &snapshot, &p)
	r.steerer.next.put(snapshot)
	r.tellOwners(snapshot.Workloads)
	r.countHarms(snapshot)
	eventsDue := r.putOff.flush()
	due, reportErr := r.report(ctx, snapshot, p, now)
	nextMinute := r.learn(ctx, pools, p, now)
	if err := errors.Join(finalizerErr, reportErr); err != nil {
		return reconcile.Result{}, err
	}
	if wake := tide.Earliest(p.Wake, retry, due, nextMinute, eventsDue); !wake.IsZero() {
		return reconcile.Result{RequeueAfter: max(wake.Sub(r.clock.Now()), time.Millisecond)}, nil
	}
	return reconcile.Result{}, nil
}

func (r *reconciler) listPools(ctx context.Context) ([]*v1alpha1.TideNodePool, error) {
	var list v1alpha1.TideNodePoolList
	if err := r.client.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("listing pools: %w", err)
	}
	return tide.Pointers(list.Items), nil
}

func (r *reconciler) observePools(ctx context.Context) (tide.Pools, error) {
	objs, err := r.listPools(ctx)
	if err != nil {
		return nil, err
	}
	known := r.pools
	r.pools = map[string]*poolMemory{}
	for i, obj := range objs {
		memory := known[obj.Name]
		if memory == nil || memory.uid != obj.UID {
			memory = &poolMemory{uid: obj.UID, surplus: obj.Status.Surplus, workloads: ledger.Labelled{}}
		}
		objs[i], r.pools[obj.Name] = memory.newest(obj), memory
	}
	for name := range known {
		if r.pools[name] == nil {
			r.forgetPoolMetrics(name)
		}
	}
	return tide.ResolveAll(objs), nil
}

func (r *reconciler) observe(ctx context.Context, pools tide.Pools, now time.Time) (plan.Snapshot, error) {
	var united v1alpha1.UnitedDeploymentList
	if err := r.client.List(ctx, &united, client.UnsafeDisableDeepCopy); err != nil {
		return plan.Snapshot{}, fmt.Errorf("listing UnitedDeployments: %w", err)
	}
	if r.devicesChanged.Swap(false) {
		resources := r.factory.Resource().V1()
		r.store.SetDevices(
			cached[*resourcev1.ResourceSlice](resources.ResourceSlices().Informer()),
			cached[*resourcev1.ResourceClaim](resources.ResourceClaims().Informer()))
	}
	var others []runtime.Object
	for _, w := range r.readByPlans() {
		others = append(others, cached[runtime.Object](w.informer)...)
	}
	for i := range united.Items {
		others = append(others, &united.Items[i])
	}
	s := r.store.Snapshot(pools, slices.Values(others))
	r.planned.Store(&pools)
	r.webhook.Observe(webhook.ViewOf(&s))

	s.GangMinimums, s.Jobs, s.Drifted = r.podGroups.minimums(), r.kueue.Jobs(pools), tide.DriftedNodes(r.nodeClaims.List())
	s.Surplus, s.Forecasts, s.Deferred = map[string]plan.Surplus{}, r.forecasts(ctx, pools, now), r.deferred
	for name, memory := range r.pools {
		s.Surplus[name] = memory.surplus
	}
	r.executor.Prepare(&s)
	return s, nil
}
