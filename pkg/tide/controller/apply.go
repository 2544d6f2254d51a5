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
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/act"
	"tidegate.dev/tidegate/pkg/tide/plan"
)

const (
	parallelNodes = 32
	// callTimeout keeps one slow admission webhook from holding up the next plan for long.
	callTimeout = 5 * time.Second
	staleRetry  = 250 * time.Millisecond
)

// apply carries out the steps in parallel, and returns when to try again what did not go through.
func (r *reconciler) apply(ctx context.Context, snapshot plan.Snapshot, p plan.Plan) time.Time {
	// Services first: if there are more steps than workers, lending waits.
	steps := slices.Clone(p.Steps)
	slices.SortStableFunc(steps, func(a, b plan.Step) int { return rank(&a) - rank(&b) })
	look := r.newLookout(ctx, snapshot.Pools)
	var again atomic.Bool
	workqueue.ParallelizeUntil(ctx, parallelNodes, len(steps), func(i int) {
		step := &steps[i]
		logger := log.FromContext(ctx).WithValues("pool", step.Pool, "node", step.Node.Name)
		err := snapshot.Confirm(step, look)
		if err == nil {
			err = r.applyStep(log.IntoContext(ctx, logger), step)
		}
		switch {
		case err == nil:
		case errors.Is(err, plan.ErrStale) || apierrors.IsConflict(err) || apierrors.IsNotFound(err):
			logger.V(2).Info("The cluster has moved on, planning again", "cause", err)
			again.Store(true)
		default:
			logger.Error(err, "Step failed")
			r.recorder.Eventf(step.Node.Node, nil, corev1.EventTypeWarning, "UpdateFailed", "Update", "%.900s", err.Error())
			r.setbacks.writeFailed(step.Node.Name)
			if !snapshot.Unwritable.Has(step.Node.Name) {
				again.Store(true) // another node may serve instead
			}
		}
	})
	if again.Load() {
		return time.Now().Add(staleRetry)
	}
	return r.setbacks.next()
}

func rank(step *plan.Step) int {
	if step.Lends() {
		return 1
	}
	return 0
}

func (r *reconciler) applyStep(ctx context.Context, step *plan.Step) error {
	// The taint goes on first, so that no evicted pod's replacement comes back.
	if step.Update != nil {
		if err := r.update(ctx, step); err != nil {
			return err
		}
	}
	var wg sync.WaitGroup
	for _, e := range step.Evictions {
		wg.Go(func() { r.evict(ctx, step, e.At(time.Now())) })
	}
	wg.Wait()
	return nil
}

func (r *reconciler) update(ctx context.Context, step *plan.Step) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	node, err := act.Mark(ctx, r.clientset, step)
	if err != nil {
		return err
	}
	stripNode(node)
	r.store.wroteNode(node)
	r.announce(ctx, step)
	return nil
}

// announce tells of a node's move in an event, the log and the metrics.
func (r *reconciler) announce(ctx context.Context, step *plan.Step) {
	from, to := step.Node.Record, step.Record
	kind, reason, message := corev1.EventTypeNormal, string(to.State), fmt.Sprintf("%s because %s", to.State, to.Cause)
	switch {
	case to.Pool == "":
		reason, message = "Released", "Left pool "+from.Pool
	case from.Pool == "":
		reason, message = "Joined", fmt.Sprintf("Joined pool %s as %s", to.Pool, to.State)
	case from.State == to.State:
		return
	case from.State == tide.Lending && to.State == tide.Online:
		reason, message = "LendRolledBack", "Online again because "+to.Cause
		if to.FailedDrains > from.FailedDrains {
			kind = corev1.EventTypeWarning
		}
	case step.Turns():
		handoverSeconds.WithLabelValues(to.Pool, string(from.State)).Observe(to.Since.Sub(from.Since).Seconds())
	}
	transitions.WithLabelValues(step.Pool, reason).Inc()
	log.FromContext(ctx).Info(message)
	if from.State == tide.Reclaiming || to.State == tide.Reclaiming {
		r.herald.rush.Note(time.Now())
	}
	r.herald.tell(notice{regarding: step.Node.Node, kind: kind, reason: reason, action: "Handover", note: message})
}
