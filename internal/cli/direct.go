package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/act"
	"tidegate.dev/tidegate/pkg/tide/plan"
)

const parallel = 16

// reclaimDirectly pauses the pools, pins their nodes online and takes them back. A controller
// that runs after all plans the same steps, and the nodes' versions keep the two from clashing.
func (a *app) reclaimDirectly(ctx context.Context, pools tide.Pools) error {
	for _, pool := range pools {
		if err := a.pause(ctx, pool, true); err != nil {
			return err
		}
		nodes, err := a.members(ctx, pool.Name)
		if err == nil {
			err = a.pin(ctx, nodes, tide.OnlineSide)
		}
		if err != nil {
			return err
		}
	}
	return a.handOver(ctx, pools)
}

// handOver plans and acts in the controller's place until every member of the pools is Online.
func (a *app) handOver(ctx context.Context, pools tide.Pools) error {
	patience := time.Minute
	for _, pool := range pools {
		patience = max(patience, pool.ReclaimGrace+time.Minute)
	}
	var left, dead []string
	var trouble error
	err := wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, patience, true, func(ctx context.Context) (bool, error) {
		s, err := a.snapshot(ctx)
		if trouble = err; err != nil {
			return false, nil //nolint:nilerr // an emergency exit keeps trying
		}
		left, dead = nil, nil
		for _, node := range s.Nodes {
			switch {
			case pools.Named(node.Record.Pool) == nil || node.Record.State == tide.Online:
			case stranded(node, time.Now()):
				dead = append(dead, node.Name)
			default:
				left = append(left, node.Name)
			}
		}
		if len(left) == 0 {
			return true, nil
		}
		for _, pool := range s.Pools {
			pool.DryRun, pool.Paused = false, true
		}
		steps := plan.Decide(s, noRoom{}, time.Now()).Steps
		steps = slices.DeleteFunc(steps, func(step plan.Step) bool { return pools.Named(step.Node.Record.Pool) == nil })
		errs := make([]error, len(steps))
		workqueue.ParallelizeUntil(ctx, parallel, len(steps), func(i int) { errs[i] = a.carryOut(ctx, &steps[i]) })
		trouble = errors.Join(errs...)
		return false, nil
	})
	if err != nil {
		return errors.Join(fmt.Errorf("these nodes are not back; run this again, or see kubectl tide explain node: %s", some(left)), trouble, err)
	}
	if len(dead) > 0 {
		a.warnf("These nodes are not usable, and their evicted batch pods do not stop: %s", some(dead))
	}
	return nil
}

// stranded reports whether a reclaim waits for a kubelet that may never answer.
func stranded(node *tide.Node, now time.Time) bool {
	batch := slices.DeleteFunc(slices.Clone(node.Pods), func(pod *tide.Pod) bool { return pod.Side != tide.OfflineSide })
	return !node.Usable && node.Record.State == tide.Reclaiming && len(batch) > 0 &&
		!slices.ContainsFunc(batch, func(pod *tide.Pod) bool { return pod.DeletionTimestamp == nil || pod.Leaving(now) })
}

func (a *app) carryOut(ctx context.Context, step *plan.Step) (err error) {
	if step.Update != nil {
		if _, err := act.Mark(ctx, a.clientset, step); err != nil {
			return err
		}
		if step.Record.State != step.Node.Record.State {
			a.sayf("node/%s %s", step.Node.Name, cmp.Or(string(step.Record.State), "has left its pool"))
		}
	}
	for _, e := range step.Evictions {
		_, refused := act.Evict(ctx, a.clientset, e)
		err = errors.Join(err, client.IgnoreNotFound(refused))
	}
	return err
}

// noRoom is a trial in which no pod fits. That lends nothing, and pinned nodes come back regardless.
type noRoom struct{}

func (noRoom) Fits(*tide.Pod, int) bool { return false }
func (noRoom) Add(*tide.Pod, int)       {}
func (noRoom) Remove(*tide.Pod, int)    {}
func (noRoom) Swap(int, *tide.Node)     {}
