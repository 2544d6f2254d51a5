package controller

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
)

// lookout is plan.Live over the API server. It asks each question once for a plan.
type lookout struct {
	pool memo[*v1alpha1.TideNodePool]
	node memo[*corev1.Node]
	pods memo[[]*tide.Pod]
}

func (l *lookout) Pool(name string) (*v1alpha1.TideNodePool, error) { return l.pool(name) }
func (l *lookout) Node(name string) (*corev1.Node, error)           { return l.node(name) }
func (l *lookout) PodsOn(node string) ([]*tide.Pod, error)          { return l.pods(node) }

func (r *reconciler) newLookout(ctx context.Context, pools tide.Pools) *lookout {
	return &lookout{
		pool: memoize(ctx, func(ctx context.Context, name string) (*v1alpha1.TideNodePool, error) {
			pool := &v1alpha1.TideNodePool{}
			return pool, r.live.Get(ctx, client.ObjectKey{Name: name}, pool)
		}),
		node: memoize(ctx, func(ctx context.Context, name string) (*corev1.Node, error) {
			return r.clientset.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		}),
		pods: memoize(ctx, func(ctx context.Context, node string) ([]*tide.Pod, error) {
			list, err := r.clientset.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node).String()})
			if err != nil {
				return nil, err
			}
			var pods []*tide.Pod
			for i := range list.Items {
				if pod := &list.Items[i]; !tide.Finished(pod) {
					pods = append(pods, pools.NewPod(pod))
				}
			}
			return pods, nil
		}),
	}
}

type memo[T any] func(name string) (T, error)

func memoize[T any](ctx context.Context, read func(context.Context, string) (T, error)) memo[T] {
	var mu sync.Mutex
	answers := map[string]func() (T, error){}
	return func(name string) (T, error) {
		mu.Lock()
		if answers[name] == nil {
			answers[name] = sync.OnceValues(func() (T, error) {
				ctx, cancel := context.WithTimeout(ctx, callTimeout)
				defer cancel()
				return read(ctx, name)
			})
		}
		answer := answers[name]
		mu.Unlock()
		return answer()
	}
}
