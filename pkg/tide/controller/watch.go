package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"tidegate.dev/tidegate/pkg/tide"
)

// watch feeds the store and asks for plans. It returns once the store holds the whole cluster,
// since a plan from half of it would lend nodes that are in use.
func (r *reconciler) watch(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	// Events are gathered for a multiple of the time that a plan takes, so that planning uses at
	// most half a core in a surge and a tenth under ordinary churn.
	ask := func(urgent bool) {
		wait := time.Duration(r.planTime.Load())
		if urgent {
			queue.AddAfter(everything, max(wait, 5*time.Millisecond))
		} else {
			queue.AddAfter(everything, max(10*wait, 50*time.Millisecond))
		}
	}
	core := r.factory.Core().V1()
	var synced []cache.InformerSynced
	var errs []error
	register := func(registration cache.ResourceEventHandlerRegistration, err error) {
		if errs = append(errs, err); err == nil {
			synced = append(synced, registration.HasSynced)
		}
	}
	register(onChange(core.Nodes().Informer(), func(old, node *corev1.Node) {
		if node == nil {
			r.store.deleteNode(old.Name)
		} else {
			r.store.setNode(node)
		}
		if old == nil || node == nil || !tide.SameNode(old, node) {
			ask(true)
		}
	}))
	register(onChange(core.Pods().Informer(), func(old, pod *corev1.Pod) {
		ask(r.store.setPod(old, pod))
		if old != nil && pod != nil && old.Spec.NodeName == "" && pod.Spec.NodeName != "" {
			r.countWait(pod)
		}
	}))
	register(onChange(r.factory.Policy().V1().PodDisruptionBudgets().Informer(), func(old, _ *policyv1.PodDisruptionBudget) {
		if old != nil {
			r.setbacks.budgetChanged(old.Namespace)
		}
		ask(false)
	}))
	register(onChange(r.factory.Apps().V1().DaemonSets().Informer(), func(old, ds *appsv1.DaemonSet) {
		if old == nil || ds == nil || old.Generation != ds.Generation {
			ask(false)
		}
	}))
	register(onChange(core.PersistentVolumeClaims().Informer(), func(_, _ *corev1.PersistentVolumeClaim) { ask(false) }))
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("watching the cluster: %w", err)
	}
	r.factory.Start(ctx.Done())
	r.factory.WaitForCacheSync(ctx.Done())
	if !cache.WaitForCacheSync(ctx.Done(), synced...) {
		return fmt.Errorf("waiting for caches: %w", ctx.Err())
	}
	queue.Add(everything)
	return nil
}

// onChange calls handle with nil for the old object of an add, and for the new one of a delete.
func onChange[T any](informer cache.SharedIndexInformer, handle func(old, current *T)) (cache.ResourceEventHandlerRegistration, error) {
	typed := func(obj any) *T {
		if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
			obj = tombstone.Obj
		}
		t, _ := obj.(*T)
		return t
	}
	return informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { handle(nil, typed(obj)) },
		UpdateFunc: func(old, obj any) { handle(typed(old), typed(obj)) },
		DeleteFunc: func(obj any) { handle(typed(obj), nil) },
	})
}
