package controller

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/fit"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/planner"
)

// rehearser plays the dry runs. It works apart from the plans, since no reclaim may wait for it.
type rehearser struct {
	filters *fit.Filters
	clock   clock.PassiveClock
	// changed is called when a rehearsal has come out otherwise than the one before.
	changed func()
	next    mailbox

	mu        sync.Mutex
	summaries map[poolVersion]*plan.PoolSummary
}

type poolVersion struct {
	uid        types.UID
	generation int64
}

func versionOf(pool *tide.Pool) poolVersion {
	return poolVersion{pool.Object.UID, pool.Object.Generation}
}

// submit has one caller, and never blocks.
func (r *rehearser) submit(s plan.Snapshot) {
	if !slices.ContainsFunc(s.Pools, func(pool *tide.Pool) bool { return pool.DryRun }) {
		return
	}
	// These belong to the reconciler, which goes on changing them.
	forecasts := s.Forecasts
	s.Forecasts, s.Unwritable, s.Refusals, s.NodeRefusals, s.Jobs = map[string]plan.Forecast{}, nil, nil, nil, nil
	s.Deferred = nil // a dry run searches every node, in the order that assess does
	for name, f := range forecasts {
		s.Forecasts[name] = plan.Forecast{Outlook: f.Outlook, Peak: func(_, _ time.Time) float64 { return 0 }}
	}
	r.next.put(s)
}

// Start implements manager.Runnable. It uses at most a quarter of a core.
func (r *rehearser) Start(ctx context.Context) error { return r.next.serve(ctx, r.play) }

func (r *rehearser) play(ctx context.Context, s plan.Snapshot) (pause time.Duration) {
	now := r.clock.Now()
	byName, summaries := map[string]*plan.PoolSummary{}, map[poolVersion]*plan.PoolSummary{}
	for _, pool := range s.Pools {
		if pool.DryRun {
			byName[pool.Name] = &plan.PoolSummary{}
			summaries[versionOf(pool)] = byName[pool.Name]
		}
	}
	planner.Rehearse(s, byName, func(nodes []*tide.Node) plan.Trial { return r.filters.Start(ctx, nodes) }, now)
	r.mu.Lock()
	defer r.mu.Unlock()
	if ctx.Err() == nil && !reflect.DeepEqual(summaries, r.summaries) {
		r.summaries = summaries
		r.changed()
	}
	return 3 * r.clock.Since(now)
}

// fillIn gives a summary the last result for the pool's spec. It returns false if there is none yet.
func (r *rehearser) fillIn(pool *tide.Pool, summary *plan.PoolSummary) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	played := r.summaries[versionOf(pool)]
	if played != nil {
		summary.DryRun, summary.Wanted, summary.Lendable = played.DryRun, played.Wanted, played.Lendable
		summary.PassedOver, summary.NotLent = played.PassedOver, played.NotLent
	}
	return played != nil
}
