package kueue

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"

	"tidegate.dev/tidegate/pkg/crdwatch"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
)

// Bridge stands between the planner and Kueue. Its writes are made by Start, apart from the plans, since they pass
// through Kueue's webhooks and no reclaim may wait for those.
type Bridge struct {
	client  dynamic.Interface
	changed func()
	served  func() bool

	flavors, queues, checks *kind
	localQueues             *crdwatch.Watch[localQueue]
	workloads               *crdwatch.Watch[workload]
	// latest holds the newest plan's updates. An older one that has not been started on is dropped.
	latest chan []poolUpdate

	// jobs keeps the pods of the last snapshot's jobs, and their Workloads.
	jobs map[jobKey]*knownJob

	mu sync.Mutex
	// answered holds the Workloads as our own writes left them, until the cache shows that.
	answered   map[types.UID]answered
	conditions map[types.UID]metav1.Condition
}

// kind is one of the three that a pool has an object of.
type kind struct {
	*crdwatch.Watch[object]
	name, resource string
}

type jobKey struct {
	pool  string
	group tide.Group
}

type knownJob struct {
	workload   *workload
	generation int64
	pods       []*tide.Pod
}

type answered struct{ before, after *workload }

// New returns a bridge that calls changed when a new plan is due.
func New(client dynamic.Interface, discovery discovery.DiscoveryInterface, changed func()) *Bridge {
	notify := func(string) { changed() }
	watch := func(name, resource string) *kind {
		return &kind{crdwatch.New[object](client, discovery, groupVersion.WithResource(resource), notify), name, resource}
	}
	return &Bridge{
		client: client, changed: changed, latest: make(chan []poolUpdate, 1),
		flavors:     watch("ResourceFlavor", "resourceflavors"),
		queues:      watch("ClusterQueue", "clusterqueues"),
		checks:      watch("AdmissionCheck", "admissionchecks"),
		localQueues: crdwatch.New[localQueue](client, discovery, groupVersion.WithResource("localqueues"), notify),
		workloads:   crdwatch.New[workload](client, discovery, groupVersion.WithResource("workloads"), notify),
		served:      func() bool { return crdwatch.Served(discovery, groupVersion.WithResource("clusterqueues")) },
		answered:    map[types.UID]answered{}, conditions: map[types.UID]metav1.Condition{},
	}
}

// Start runs until the context ends.
func (b *Bridge) Start(ctx context.Context) error {
	for {
		select {
		case updates := <-b.latest:
			// Nothing is watched until a pool needs Kueue.
			b.flavors.Start(ctx)
			b.queues.Start(ctx)
			b.checks.Start(ctx)
			b.localQueues.Start(ctx)
			b.workloads.Start(ctx)
			b.apply(ctx, updates)
		case <-ctx.Done():
			return nil
		}
	}
}

func (b *Bridge) synced() bool {
	return b.flavors.Synced() && b.queues.Synced() && b.checks.Synced() && b.localQueues.Synced() && b.workloads.Synced()
}

// Jobs returns the Workloads that bear on the pools, for a snapshot. It and Submit must be called from one goroutine.
func (b *Bridge) Jobs(pools tide.Pools) (jobs []*plan.Job) {
	if !b.synced() {
		return nil
	}
	v := view{check: b.checks.Get, queue: b.queues.Get, localQueue: b.localQueues.Get, workloads: b.currentWorkloads()}
	jobs, b.jobs = v.jobs(pools, b.jobs)
	return jobs
}

func (b *Bridge) currentWorkloads() []*workload {
	b.mu.Lock()
	defer b.mu.Unlock()
	workloads, unseen := b.workloads.List(), map[types.UID]answered{}
	for i, w := range workloads {
		if a, ok := b.answered[w.UID]; ok && a.before.ResourceVersion == w.ResourceVersion {
			workloads[i], unseen[w.UID] = a.after, a
		}
	}
	b.answered = unseen
	return workloads
}

// Submit hands over what a plan wants of Kueue.
func (b *Bridge) Submit(pools tide.Pools, p plan.Plan, now time.Time) {
	var updates []poolUpdate
	for _, pool := range pools {
		if pool.DryRun || pool.Cohort == "" && !hadKueue(pool) {
			continue
		}
		w := poolUpdate{pool: pool, quota: p.Pools[pool.Name].Quota.List()}
		for _, v := range p.Pools[pool.Name].Verdicts {
			of := b.jobs[jobKey{pool.Name, v.Job.Group}].workload
			if state, differs := of.answer(v, now); differs {
				w.answers = append(w.answers, answer{of, state})
			}
		}
		updates = append(updates, w)
	}
	if len(updates) == 0 {
		return
	}
	select {
	case <-b.latest:
	default:
	}
	b.latest <- updates
}
