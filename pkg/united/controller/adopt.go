package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/united"
	"tidegate.dev/tidegate/pkg/united/adapter"
)

const adoptedIndex = "spec.adoptDeployment"

// watchAdopted notices a Deployment that is resumed, or made again, after it has been taken over.
func (r *reconciler) watchAdopted(ctx context.Context, mgr manager.Manager, c controller.Controller) error {
	adopted := func(obj client.Object) []string {
		ud, _ := obj.(*v1alpha1.UnitedDeployment)
		return []string{ud.Spec.AdoptDeployment}
	}
	if err := mgr.GetFieldIndexer().IndexField(ctx, &v1alpha1.UnitedDeployment{}, adoptedIndex, adopted); err != nil {
		return err
	}
	r.factory.Apps().V1().ReplicaSets().Informer() // so that the factory starts it
	return c.Watch(&source.Informer{
		Informer: r.factory.Apps().V1().Deployments().Informer(), Handler: handler.EnqueueRequestsFromMapFunc(r.adopters),
	})
}

func (r *reconciler) adopters(ctx context.Context, d client.Object) (requests []reconcile.Request) {
	var list v1alpha1.UnitedDeploymentList
	// If this fails, the cache has yet to start, and then each is reconciled anyway.
	_ = r.client.List(ctx, &list, client.InNamespace(d.GetNamespace()), client.MatchingFields{adoptedIndex: d.GetName()})
	for _, ud := range list.Items {
		requests = append(requests, request(ud.Namespace, ud.Name)...)
	}
	return requests
}

// predecessor reads caches, which cannot fail.
func (r *reconciler) predecessor(ud *v1alpha1.UnitedDeployment) (old united.Predecessor) {
	if ud.Spec.AdoptDeployment == "" && meta.FindStatusCondition(ud.Status.Conditions, v1alpha1.UnitedAdopted) == nil {
		return old
	}
	apps := r.factory.Apps().V1()
	old.Deployment, _ = apps.Deployments().Lister().Deployments(ud.Namespace).Get(ud.Spec.AdoptDeployment)
	adoptable := old.Deployment != nil && united.WhyNotAdoptable(ud, old.Deployment) == ""
	replicaSets, _ := apps.ReplicaSets().Lister().ReplicaSets(ud.Namespace).List(labels.Everything())
	old.ReplicaSets = tide.Filter(replicaSets, func(rs *appsv1.ReplicaSet) bool {
		return metav1.IsControlledBy(rs, ud) || adoptable && metav1.IsControlledBy(rs, old.Deployment)
	})
	slices.SortFunc(old.ReplicaSets, func(a, b *appsv1.ReplicaSet) int { return cmp.Compare(a.Name, b.Name) })
	if selector, err := metav1.LabelSelectorAsSelector(ud.Spec.Selector); err == nil && len(old.ReplicaSets) > 0 {
		old.Pods, _ = r.factory.Core().V1().Pods().Lister().Pods(ud.Namespace).List(selector)
	}
	return old
}

// applyAdoption stops at its first failure. Each patch holds only for the version that the plan has seen.
func (r *reconciler) applyAdoption(ctx context.Context, in united.Input, a united.Adoption) error {
	d := in.Predecessor.Deployment
	if a.Pause {
		return editSeen(ctx, r.client, d, func(d *appsv1.Deployment) { d.Spec.Paused = true })
	}
	for _, rs := range a.Take {
		owner := metav1.NewControllerRef(in.UnitedDeployment, v1alpha1.GroupVersion.WithKind("UnitedDeployment"))
		err := r.checkExists(ctx, in.UnitedDeployment)
		if err == nil {
			err = editSeen(ctx, r.client, rs,
				func(rs *appsv1.ReplicaSet) { rs.OwnerReferences = []metav1.OwnerReference{*owner} })
		}
		if err != nil {
			return fmt.Errorf("taking ReplicaSet %s: %w", rs.Name, err)
		}
	}
	for rs, replicas := range a.Scale {
		scale := func(rs *appsv1.ReplicaSet) { rs.Spec.Replicas = new(int32(replicas)) }
		if err := editSeen(ctx, r.client, rs, scale); err != nil {
			return fmt.Errorf("scaling ReplicaSet %s: %w", rs.Name, err)
		}
	}
	if a.Finish {
		if err := editSeen(ctx, r.client, d, func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(0)) }); err != nil {
			return fmt.Errorf("scaling Deployment %s: %w", d.Name, err)
		}
	}
	for _, rs := range a.Delete {
		err := r.client.Delete(ctx, rs, client.Preconditions{ResourceVersion: &rs.ResourceVersion})
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting ReplicaSet %s: %w", rs.Name, err)
		}
	}
	return nil
}

// editSeen patches only what the edit changes, since the caches hold stripped objects.
func editSeen[T interface {
	client.Object
	DeepCopy() T
}](ctx context.Context, c client.Client, seen T, edit func(T)) error {
	edited := seen.DeepCopy()
	edit(edited)
	return c.Patch(ctx, edited, client.MergeFromWithOptions(seen, client.MergeFromWithOptimisticLock{}), fieldOwner)
}

// adoptNamedChildren adds to the children those that a subset's childName names. It refuses to go on while one has another
// controller, so that the allocation starts from the sizes that they have.
func (r *reconciler) adoptNamedChildren(ctx context.Context, in *united.Input, kind adapter.Adapter) error {
	for _, s := range in.Spec.Topology.Subsets {
		if s.ChildName == "" ||
			slices.ContainsFunc(in.Children, func(c *united.Child) bool { return c.Object.GetName() == s.ChildName }) {
			continue
		}
		obj := adapter.New(kind)
		err := r.live.Get(ctx, client.ObjectKey{Namespace: in.Namespace, Name: s.ChildName}, obj)
		switch owner := metav1.GetControllerOfNoCopy(obj); {
		case apierrors.IsNotFound(err):
			continue
		case err != nil:
		case owner != nil && owner.UID != in.UID:
			err = fmt.Errorf("it belongs to %s %s of %s; delete that with --cascade=orphan",
				owner.Kind, owner.Name, owner.APIVersion)
		case !selects(in.UnitedDeployment, obj):
			err = errors.New("spec.selector does not match its labels")
		case owner == nil:
			obj.SetLabels(labels.Merge(obj.GetLabels(), labels.Set{v1alpha1.LabelSubset: s.Name}))
			err = r.adopt(ctx, in.UnitedDeployment, obj)
		}
		if err != nil {
			return fmt.Errorf("adopting %s %s: %w", kind.Kind().Kind, s.ChildName, err)
		}
		in.Children = append(in.Children, united.NewChild(kind, obj))
	}
	return nil
}
