// Package act carries out a plan's steps. The controller, kubectl tide reclaim --direct and the model
// test all use its one Executor.
package act

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/store"
)

const (
	// CallTimeout keeps one slow admission webhook from holding up the next plan for long.
	CallTimeout = 5 * time.Second
	// StaleRetry is how soon to plan again after a step found that the cluster had moved on.
	StaleRetry = 250 * time.Millisecond
)

// Executor confirms steps against the API server and makes their writes. Set its fields before its first use.
type Executor struct {
	API   API
	Clock clock.PassiveClock
	// Store, if set, takes the result of each write.
	Store *store.Store
	// Report, if set, is told of each write at once. Calls may be concurrent.
	Report func(context.Context, Result)
	// Parallelism is how many nodes are worked on at once. At 1, so are a node's pods.
	Parallelism int
	// Interrupted, if set, says that a service waits for a new plan. Steps that no service waits for are then left to it.
	Interrupted func() bool

	backoff retryBackoff
}

// Result is the outcome of one write.
type Result struct {
	// Step is nil for a PodUpdate that belongs to none.
	Step *plan.Step
	// PodUpdate and Eviction are nil for the step's update of its node.
	PodUpdate *plan.PodUpdate
	Eviction  *plan.Eviction
	Err       error
}

// Expected reports whether the error is part of ordinary work: the cluster has moved on, or a budget
// or the API server's rate limit says not yet.
func (r Result) Expected() bool {
	return outdated(r.Err) || r.Eviction != nil && apierrors.IsTooManyRequests(r.Err)
}

func outdated(err error) bool {
	return errors.Is(err, errStale) || apierrors.IsConflict(err) || apierrors.IsNotFound(err)
}

// Prepare tells a snapshot what the API server has just refused, so that the plan works around it.
func (x *Executor) Prepare(s *plan.Snapshot) {
	x.backoff.expire(s, x.Clock.Now())
}

// BudgetChanged lets the evictions that were refused in a namespace be tried again.
func (x *Executor) BudgetChanged(namespace string) { x.backoff.budgetChanged(namespace) }

// Execute carries out a plan that was made from the snapshot. It returns when to plan again for what did not go
// through, or zero.
func (x *Executor) Execute(ctx context.Context, s *plan.Snapshot, p *plan.Plan) time.Time {
	var planAgain atomic.Bool
	updatePods := func() {
		x.parallelize(ctx, x.Parallelism, len(p.PodUpdates), func(i int) {
			if !x.updatePod(ctx, nil, &p.PodUpdates[i]) {
				planAgain.Store(true)
			}
		})
	}
	// Services wait for both: for their gates to be lifted, and for reclaims.
	work := []func(){updatePods, func() { x.executeSteps(ctx, s, p.Steps, &planAgain) }}
	x.parallelize(ctx, len(work), len(work), func(i int) { work[i]() })
	if planAgain.Load() {
		return x.Clock.Now().Add(StaleRetry)
	}
	return x.backoff.nextExpiry()
}

func (x *Executor) executeSteps(ctx context.Context, s *plan.Snapshot, steps []plan.Step, planAgain *atomic.Bool) {
	// Services first: if there are more steps than workers, the others wait, and lending longest.
	var urgent, other, lending []plan.Step
	for _, step := range steps {
		switch {
		case step.Urgent():
			urgent = append(urgent, step)
		case step.Lends():
			lending = append(lending, step)
		default:
			other = append(other, step)
		}
	}
	steps = slices.Concat(urgent, other, lending)
	// One round of workers always runs, so that a stream of interruptions starves nothing.
	uninterrupted := max(len(urgent), x.Parallelism)
	live := newLiveReader(ctx, x.API, s.Pools)
	x.parallelize(ctx, x.Parallelism, len(steps), func(i int) {
		interrupted := i >= uninterrupted && x.Interrupted != nil && x.Interrupted()
		if interrupted || !x.execute(ctx, s, &steps[i], live) {
			planAgain.Store(true)
		}
	})
}

// execute returns false if another plan is due at once.
func (x *Executor) execute(ctx context.Context, s *plan.Snapshot, step *plan.Step, live *liveReader) bool {
	evict := func() {
		x.parallelize(ctx, len(step.Evictions), len(step.Evictions), func(i int) { x.evict(ctx, step, step.Evictions[i]) })
	}
	if step.Update != nil && inBackoff(s, step) {
		if step.Node.Record.State == tide.Reclaiming {
			evict()
		}
		return true
	}
	err := confirm(s, step, live)
	if failed, ok := errors.AsType[*readError](err); ok {
		x.backoff.readFailed(x.Clock.Now())
		x.report(ctx, Result{Step: step, Err: failed})
		return true
	}
	if err == nil && step.Update != nil {
		// This goes first: the taint keeps replacements off the node, and the record says what to expect.
		err = x.updateNode(ctx, step)
	}
	if err == nil {
		current := true
		for i := range step.PodUpdates {
			current = x.updatePod(ctx, step, &step.PodUpdates[i]) && current
		}
		evict()
		return current
	}
	x.report(ctx, Result{Step: step, Err: err})
	if outdated(err) {
		return false
	}
	x.backoff.nodeRefused(step.Node.Name, err, x.Clock.Now())
	if step.Node.Record.State == tide.Reclaiming {
		evict() // the reclaim is on record already
	}
	// After a first refusal, another node may serve instead.
	return s.Unwritable.Has(step.Node.Name)
}

// inBackoff reports whether the node's update waits, so that a webhook which hangs on it does not hold up every plan.
// One that services wait for is tried until it has kept failing.
func inBackoff(s *plan.Snapshot, step *plan.Step) bool {
	name := step.Node.Name
	return s.Unwritable.Has(name) && (!step.Urgent() || s.NodeRefusals[name].Final)
}

func (x *Executor) parallelize(ctx context.Context, workers, pieces int, do func(int)) {
	if x.Parallelism > 1 {
		workqueue.ParallelizeUntil(ctx, workers, pieces, do)
		return
	}
	for i := 0; i < pieces && ctx.Err() == nil; i++ {
		do(i)
	}
}

func (x *Executor) updateNode(ctx context.Context, step *plan.Step) error {
	node, err := withTimeout(ctx, func(ctx context.Context) (*corev1.Node, error) {
		return x.API.PatchNode(ctx, step.Node.Node, step.Update)
	})
	if err != nil {
		return err
	}
	x.backoff.nodeUpdated(step.Node.Name)
	if x.Store != nil {
		store.StripNode(node)
		x.Store.WroteNode(node)
	}
	x.report(ctx, Result{Step: step})
	return nil
}

func (x *Executor) report(ctx context.Context, result Result) {
	if x.Report != nil {
		x.Report(ctx, result)
	}
}

func withTimeout[T any](ctx context.Context, call func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	return call(ctx)
}
