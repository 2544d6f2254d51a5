package controller

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/utils/clock"

	"tidegate.dev/tidegate/pkg/tide/act"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/scalein"
)

const (
	// steeringRound is how long writes go on from one snapshot. A reclaim that has begun since then stops the next round.
	steeringRound = 500 * time.Millisecond
	// steeringPause is the least time between two rounds, and steeringRetry the longest after writes that keep failing.
	steeringPause, steeringRetry = 100 * time.Millisecond, 5 * time.Minute
)

// steerer writes the pods' deletion costs. It works apart from the plans, one write at a time.
type steerer struct {
	executor *act.Executor
	clock    clock.PassiveClock
	// planAfter asks for a new snapshot.
	planAfter func(time.Duration)
	next      mailbox
	yielded   atomic.Pointer[map[string][]string]
	// failures slows down each list whose first pod refuses its cost.
	failures *flowcontrol.Backoff
}

// Start implements manager.Runnable. Its decisions use at most a twentieth of a core.
func (st *steerer) Start(ctx context.Context) error { return st.next.serve(ctx, st.steer) }

func (st *steerer) steer(ctx context.Context, s plan.Snapshot) (pause time.Duration) {
	began := st.clock.Now()
	p := scalein.Decide(&s, began)
	pause = max(steeringPause, 20*st.clock.Since(began))
	if old := st.yielded.Swap(&p.Yielded); old == nil || !maps.EqualFunc(*old, p.Yielded, slices.Equal) {
		st.planAfter(0)
	}
	st.write(ctx, p.Updates, max(steeringRound, pause))
	if !p.Wake.IsZero() {
		st.planAfter(p.Wake.Sub(st.clock.Now()))
	}
	return pause
}

func (st *steerer) write(ctx context.Context, lists []scalein.Costs, round time.Duration) {
	if len(lists) == 0 {
		return
	}
	began, wait := st.clock.Now(), steeringRetry
	st.failures.GC()
	for _, costs := range lists {
		id := string(costs[0].Pod.UID)
		if st.clock.Since(began) < round && !st.failures.IsInBackOffSinceUpdate(id, st.clock.Now()) {
			if st.executor.UpdateInOrder(ctx, costs.PodUpdates()) {
				st.failures.Reset(id)
			} else if !st.executor.Interrupted() {
				st.failures.Next(id, st.clock.Now())
			}
		}
		wait = min(wait, st.failures.Get(id))
	}
	st.next.clear() // it lacks these writes
	st.planAfter(wait)
}

// yieldedIn names the pool's services whose costs somebody else sets.
func (st *steerer) yieldedIn(pool string) []string {
	if yielded := st.yielded.Load(); yielded != nil {
		return (*yielded)[pool]
	}
	return nil
}
