package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
)

var errStale = errors.New("the plan was made from a stale view")

// lookout looks again, past the caches, before a step that a stale view would make harmful.
// Each question is asked once for a plan.
type lookout struct {
	*reconciler
	ctx      context.Context //nolint:containedctx // a lookout lives for one plan
	snapshot plan.Snapshot

	mu      sync.Mutex
	answers map[string]func() error
}

func (r *reconciler) newLookout(ctx context.Context, snapshot plan.Snapshot) *lookout {
	return &lookout{reconciler: r, ctx: ctx, snapshot: snapshot, answers: map[string]func() error{}}
}

func (l *lookout) once(question string, ask func(context.Context) error) error {
	l.mu.Lock()
	if l.answers[question] == nil {
		l.answers[question] = sync.OnceValue(func() error {
			ctx, cancel := context.WithTimeout(l.ctx, callTimeout)
			defer cancel()
			if err := ask(ctx); err != nil {
				return fmt.Errorf("%w: %s: %w", errStale, question, err)
			}
			return nil
		})
	}
	answer := l.answers[question]
	l.mu.Unlock()
	return answer()
}

// confirm returns errStale unless the step is still safe.
func (l *lookout) confirm(step *plan.Step) error {
	var errs []error
	if step.Turns() {
		errs = append(errs, l.isEmpty(step.Node))
	}
	if step.Lends() {
		errs = append(errs, l.poolStands(l.snapshot.Pools.Named(step.Pool)), l.noNewDemand())
	}
	for _, e := range step.Evictions {
		if e.Place != nil {
			errs = append(errs, l.nodeStands(step.Node), l.nodeStands(e.Place))
		}
		if e.Witness != nil {
			errs = append(errs, l.serves(e.Witness))
		}
	}
	return errors.Join(errs...)
}

func (l *lookout) podsOn(ctx context.Context, node string) ([]*tide.Pod, error) {
	list, err := l.clientset.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node).String()})
	if err != nil {
		return nil, err
	}
	var pods []*tide.Pod
	for i := range list.Items {
		if pod := &list.Items[i]; !tide.Finished(pod) {
			pods = append(pods, l.snapshot.Pools.NewPod(pod))
		}
	}
	return pods, nil
}

// isEmpty catches a pod that was bound while the taint was on its way to the scheduler.
func (l *lookout) isEmpty(node *tide.Node) error {
	return l.once("pods left on "+node.Name, func(ctx context.Context) error {
		pods, err := l.podsOn(ctx, node.Name)
		if i := slices.IndexFunc(pods, func(pod *tide.Pod) bool { return plan.Holds(pod, node.Record) }); i >= 0 {
			return fmt.Errorf("pod %s is there", pods[i].Key())
		}
		return err
	})
}

func (l *lookout) poolStands(pool *tide.Pool) error {
	return l.once("pool "+pool.Name, func(ctx context.Context) error {
		var live v1alpha1.TideNodePool
		if err := l.live.Get(ctx, client.ObjectKey{Name: pool.Name}, &live); err != nil {
			return err
		}
		if live.UID != pool.Object.UID || live.Generation != pool.Object.Generation {
			return errors.New("it has been edited")
		}
		return nil
	})
}

func (l *lookout) noNewDemand() error {
	return l.once("pending pods", func(ctx context.Context) error { return l.noNewOnlinePods(ctx, "", l.snapshot.Pending) })
}

// nodeStands checks that a node is as the plan saw it, and has been given no pod since.
func (l *lookout) nodeStands(node *tide.Node) error {
	return l.once("node "+node.Name, func(ctx context.Context) error {
		live, err := l.clientset.CoreV1().Nodes().Get(ctx, node.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if !sameNode(live, node.Node) {
			return errors.New("it has changed")
		}
		return l.noNewOnlinePods(ctx, node.Name, node.Pods)
	})
}

func (l *lookout) noNewOnlinePods(ctx context.Context, node string, known []*tide.Pod) error {
	seen := sets.New[types.UID]()
	for _, pod := range known {
		seen.Insert(pod.UID)
	}
	pods, err := l.podsOn(ctx, node)
	if i := slices.IndexFunc(pods, func(pod *tide.Pod) bool { return pod.Side != tide.OfflineSide && !seen.Has(pod.UID) }); i >= 0 {
		return fmt.Errorf("pod %s is new", pods[i].Key())
	}
	return err
}

// serves stands in for the budget that a service does not have.
func (l *lookout) serves(pod *tide.Pod) error {
	return l.once("replica "+pod.Key(), func(ctx context.Context) error {
		var live corev1.Pod
		if err := l.live.Get(ctx, client.ObjectKeyFromObject(pod.Pod), &live); err != nil {
			return err
		}
		if live.UID != pod.UID || !tide.Ready(&live) {
			return errors.New("it is not ready")
		}
		return nil
	})
}
