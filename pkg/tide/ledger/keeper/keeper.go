// Package keeper counts each pool's ledger from the controller's snapshots, and stores it. It works apart from the
// plans, so that no reclaim waits for it.
package keeper

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/ledger"
)

const (
	tick = time.Second
	// countEvery is how far the metrics may be behind.
	countEvery = 15 * time.Second
	// A pool is stored each minute, or each hour while nothing is lent, used or lost.
	saveEvery, saveIdleEvery = time.Minute, time.Hour
	saveHarmsEvery           = 5 * time.Second
	callTimeout              = 10 * time.Second
)

// Keeper is safe for concurrent use. Set its fields before its first use.
type Keeper struct {
	// Client must read past any cache.
	Client   client.Client
	Clock    clock.PassiveClock
	Recorder events.EventRecorder

	mu sync.Mutex
	// snapshot is the newest that has not been counted, and entries what has been noted since the last tick.
	snapshot *snapshot
	entries  []entry
	// ended holds the pods whose end has been noted. Both Kueue and an eviction may stop one.
	ended *cache.Expiring

	accounts map[string]*account
	// measureAfter keeps the measuring of a large cluster to a small part of a core.
	measureAfter time.Time
	// openAfter and expireAfter pace the calls that have failed, or are not urgent.
	openAfter, expireAfter time.Time
}

type snapshot struct {
	pools tide.Pools
	nodes []*tide.Node
	at    time.Time
}

type entry struct {
	pool string
	post func(*account)
}

// account is one pool's.
type account struct {
	pool *tide.Pool
	book *ledger.Book
	// rates have held since counted.
	rates   ledger.Rates
	counted time.Time
	// busy is set if more than idle time has been counted since saved.
	busy bool
	// harmed is set if a preemption or a wait has, which a report should show soon.
	harmed bool
	saved  time.Time
	// namespaces and serviceNamespaces are those of each side with metrics of their own.
	namespaces, serviceNamespaces ledger.Labelled
}

// Observe takes a plan's snapshot.
func (k *Keeper) Observe(pools tide.Pools, nodes []*tide.Node, now time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.snapshot = &snapshot{pools, nodes, now}
}

func (k *Keeper) note(pool string, post func(*account)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.entries = append(k.entries, entry{pool, post})
}

// Emptied notes that a node has been lent with no pod moved.
func (k *Keeper) Emptied(pool string) {
	emptiedNodes.WithLabelValues(pool).Inc()
	k.note(pool, func(a *account) { a.today().NodesEmptied++ })
}

// Moved notes that a service's pod has been evicted.
func (k *Keeper) Moved(pool, namespace, service string) {
	k.note(pool, func(a *account) {
		a.today().PodsMoved++
		a.today().MovedByNamespace[namespace]++
		a.today().Services.Add(v1alpha1.LedgerService{Name: service, PodsMoved: 1})
		movedPods.WithLabelValues(pool, a.serviceNamespaces.LabelFor(namespace)).Inc()
	})
}

// Stopped notes that an offline pod has been evicted, or its Workload requeued.
func (k *Keeper) Stopped(pool string, pod *tide.Pod) {
	k.end(pool, pod, ledger.Stop(pod, k.Clock.Now()))
}

// Succeeded notes that an offline pod has finished its work.
func (k *Keeper) Succeeded(pool string, pod *tide.Pod) {
	k.end(pool, pod, ledger.Success(pod, k.Clock.Now()))
}

func (k *Keeper) end(pool string, pod *tide.Pod, outcome ledger.Usage) {
	k.note(pool, func(a *account) {
		if _, noted := k.ended.Get(pod.UID); !noted {
			k.ended.Set(pod.UID, nil, time.Hour)
			a.book.End(pod.Namespace, outcome, a.counted)
			a.export(pod.Namespace, useFinished, outcome.Finished, 1)
			a.export(pod.Namespace, useLost, outcome.Lost, 1)
		}
	})
}

// Waited notes that a service's pod which had found no room has got a node of the pool.
func (k *Keeper) Waited(pool, service string, seconds int64) {
	k.note(pool, func(a *account) {
		a.today().WaitSeconds += seconds
		a.today().Services.Add(v1alpha1.LedgerService{Name: service, WaitSeconds: seconds})
	})
}

// Preempted notes that a pod of a workload that is not batch work has been preempted.
func (k *Keeper) Preempted(pool, workload string) {
	k.note(pool, func(a *account) { a.today().Preempted[workload]++; a.harmed = true })
}

// DaemonPodWaited notes that a DaemonSet's pod has found no room.
func (k *Keeper) DaemonPodWaited(pool, workload string) {
	k.note(pool, func(a *account) { a.today().DaemonPodsWaited[workload]++; a.harmed = true })
}

// Start runs until the context ends, and then stores what it has.
func (k *Keeper) Start(ctx context.Context) error {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			k.Tick(ctx)
		case <-ctx.Done():
			k.measureAfter = time.Time{} // or the last entries would wait for a tick that never comes
			for _, a := range k.accounts {
				a.saved = time.Time{}
			}
			k.Tick(context.WithoutCancel(ctx))
			return nil
		}
	}
}

// Tick counts up to now, and stores what is due. Start calls it each second.
func (k *Keeper) Tick(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if k.accounts == nil {
		k.accounts, k.ended = map[string]*account{}, cache.NewExpiring()
	}
	now := k.Clock.Now()
	k.mu.Lock()
	var s *snapshot
	var entries []entry
	if !now.Before(k.measureAfter) {
		s, entries, k.snapshot, k.entries = k.snapshot, k.entries, nil, nil
	}
	k.mu.Unlock()
	if s != nil {
		k.measure(ctx, s)
	}
	for _, e := range entries {
		if a := k.accounts[e.pool]; a != nil {
			a.count(now)
			e.post(a)
			a.busy = true
		}
	}
	for _, a := range k.accounts {
		if now.Sub(a.counted) >= countEvery {
			a.count(now)
		}
		since := now.Sub(a.saved)
		if since >= saveIdleEvery || since >= saveEvery && a.busy || since >= saveHarmsEvery && a.harmed {
			a.harmed = false
			k.save(ctx, a, now)
		}
	}
	k.expire(ctx, now)
}

func (k *Keeper) measure(ctx context.Context, s *snapshot) {
	members := map[string][]*tide.Node{}
	for _, n := range s.nodes {
		members[n.Record.Pool] = append(members[n.Record.Pool], n)
	}
	for name, a := range k.accounts {
		if s.pools.Named(name) == nil {
			k.save(ctx, a, s.at)
			delete(k.accounts, name)
			forgetMetrics(name)
		}
	}
	for _, pool := range s.pools {
		if k.accounts[pool.Name] != nil || len(members[pool.Name]) == 0 || s.at.Before(k.openAfter) {
			continue
		}
		if a, err := k.open(ctx, pool, members[pool.Name], s.at); err != nil {
			k.warn(ctx, pool, err)
			k.openAfter = s.at.Add(callTimeout)
		} else {
			k.accounts[pool.Name] = a
		}
	}
	began := k.Clock.Now()
	for name, a := range k.accounts {
		a.count(s.at)
		a.pool, a.rates = s.pools.Named(name), ledger.Measure(members[name])
		a.count(began) // so that each series of the metrics exists from the start
	}
	k.measureAfter = began.Add(50 * k.Clock.Since(began))
}

// today is the day that is being counted. What arrives late goes into it, since an earlier day may have been stored
// and closed, and would be stored again without its figures.
func (a *account) today() *ledger.Day { return a.book.Day(a.counted) }

func (a *account) count(to time.Time) {
	if to.Before(a.counted) {
		return
	}
	a.book.Count(a.rates, a.counted, to)
	a.exportRates(to.Sub(a.counted).Hours())
	a.counted, a.busy = to, a.busy || len(a.rates.Lent)+len(a.rates.Used) > 0
}
