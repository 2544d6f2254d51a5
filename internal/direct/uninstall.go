package direct

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/inuse"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/batch"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/scalein"
)

// Uninstall takes every node back, frees the UnitedDeployments' children, and deletes the three kinds' objects.
func (c *Cluster) Uninstall(
	ctx context.Context, pools tide.Pools, uds []*v1alpha1.UnitedDeployment, rollouts []*v1alpha1.Rollout,
) error {
	c.removeOfflinePolicies(ctx)
	if err := c.Reclaim(ctx, pools); err != nil {
		return err
	}
	// The UnitedDeployments go before their Rollouts, so that no release loses its gate.
	for _, ud := range uds {
		err := c.Client.Delete(ctx, ud, client.PropagationPolicy(metav1.DeletePropagationOrphan))
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	for _, ud := range uds {
		// Removing the CRD before the garbage collector is done would take the children with it.
		gone := func(ctx context.Context) (bool, error) {
			var current v1alpha1.UnitedDeployment
			err := c.Client.Get(ctx, client.ObjectKeyFromObject(ud), &current)
			return err != nil || current.UID != ud.UID, client.IgnoreNotFound(err)
		}
		if err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, 5*time.Minute, true, gone); err != nil {
			return fmt.Errorf("waiting for the children of %s/%s to be freed: %w", ud.Namespace, ud.Name, err)
		}
		c.Sayf("uniteddeployment/%s in %s deleted; its children run on their own", ud.Name, ud.Namespace)
	}
	for _, ro := range rollouts {
		if err := c.remove(ctx, ro); err != nil {
			return err
		}
		c.Sayf("rollout/%s in %s deleted", ro.Name, ro.Namespace)
	}
	for _, pool := range pools {
		if err := c.remove(ctx, pool.Object); err != nil {
			return err
		}
		c.Sayf("tidenodepool/%s deleted", pool.Name)
	}
	err := errors.Join(c.unmarkNodes(ctx, pools), c.unsteerPods(ctx), c.forgetRunTimes(ctx), c.checkNothingIsBack(ctx))
	if err != nil {
		return err
	}
	return c.allowRemoval(ctx)
}

// allowRemoval returns once the API server no longer refuses to delete Tidegate.
func (c *Cluster) allowRemoval(ctx context.Context) error {
	crd := &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"},
		ObjectMeta: metav1.ObjectMeta{Name: "tidenodepools." + v1alpha1.GroupVersion.Group},
	}
	return wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, time.Minute, true,
		func(ctx context.Context) (bool, error) {
			err := inuse.Release(ctx, c.Client)
			return !inuse.Refuses(c.Client.Delete(ctx, crd, client.DryRunAll)), err
		})
}

// checkNothingIsBack guards the removal of the CRDs, which would delete a UnitedDeployment with the children that it
// has adopted again.
func (c *Cluster) checkNothingIsBack(ctx context.Context) error {
	var uds v1alpha1.UnitedDeploymentList
	pools, err := c.Pools(ctx)
	if err := errors.Join(err, c.Client.List(ctx, &uds)); err != nil {
		return err
	}
	var names []string
	for _, ud := range uds.Items {
		names = append(names, "UnitedDeployment "+ud.Namespace+"/"+ud.Name)
	}
	for _, pool := range pools {
		names = append(names, "TideNodePool "+pool.Name)
	}
	if len(names) > 0 {
		return fmt.Errorf("do not remove the CRDs yet; stop what has made these again, and run this again: %s",
			tide.Some(names))
	}
	return nil
}

// removeOfflinePolicies keeps new pods of offline namespaces from being sent to a scheduler that is about to go.
func (c *Cluster) removeOfflinePolicies(ctx context.Context) {
	// Earlier releases installed the second.
	for _, name := range []string{"tidegate-offline-namespaces", "tidegate-offline-jobs"} {
		object := metav1.ObjectMeta{Name: name}
		binding := &admissionv1.MutatingAdmissionPolicyBinding{ObjectMeta: object}
		for _, obj := range []client.Object{binding, &admissionv1.MutatingAdmissionPolicy{ObjectMeta: object}} {
			switch err := c.Client.Delete(ctx, obj); {
			case err == nil && obj == binding:
				c.Sayf("mutatingadmissionpolicy/%s deleted", name)
			case client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err):
				c.Warnf("Delete the MutatingAdmissionPolicy %s and its binding, if you installed them: %v", name, err)
			}
		}
	}
}

// remove deletes an object without waiting for the controller.
func (c *Cluster) remove(ctx context.Context, obj client.Object) error {
	if err := c.Client.Delete(ctx, obj); err != nil {
		return client.IgnoreNotFound(err)
	}
	return client.IgnoreNotFound(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		err := c.Client.Get(ctx, client.ObjectKeyFromObject(obj), obj)
		if err != nil || !controllerutil.RemoveFinalizer(obj, v1alpha1.Finalizer) {
			return err
		}
		return c.Client.Update(ctx, obj)
	}))
}

// unmarkNodes works from the nodes' own records, so it also finishes a run that was cut short.
func (c *Cluster) unmarkNodes(ctx context.Context, pools tide.Pools) error {
	var nodes corev1.NodeList
	if err := c.Client.List(ctx, &nodes, client.HasLabels{v1alpha1.LabelPool}); err != nil {
		return err
	}
	errs := writeEach(ctx, nodes.Items, func(listed corev1.Node) error {
		return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			node, err := c.Clientset.CoreV1().Nodes().Get(ctx, listed.Name, metav1.GetOptions{})
			if err == nil {
				_, err = c.api().PatchNode(ctx, node, tide.Unmarked(node, pools.Of(node)))
			}
			return err
		})
	})
	return errors.Join(errors.Join(errs...), ctx.Err())
}

// unsteerPods takes the deletion costs away, once the pools have gone.
func (c *Cluster) unsteerPods(ctx context.Context) error {
	err := wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, 10*time.Minute, true,
		func(ctx context.Context) (bool, error) {
			s, err := c.Snapshot(ctx)
			if err != nil {
				return false, err
			}
			updates := scalein.Leftovers(&s).PodUpdates()
			errs := writeEach(ctx, updates, func(u plan.PodUpdate) error {
				if _, err := c.api().PatchPod(ctx, u.Pod.Pod, u.Update); !apierrors.IsConflict(err) {
					return err
				}
				return nil
			})
			return len(updates) == 0, cmp.Or(errs...)
		})
	if err != nil {
		return fmt.Errorf("removing the pods' deletion costs: %w", err)
	}
	return nil
}

// forgetRunTimes takes what the controller has learned off the Jobs and CronJobs.
func (c *Cluster) forgetRunTimes(ctx context.Context) (err error) {
	for _, kind := range []string{"Job", "CronJob"} {
		var list metav1.PartialObjectMetadataList
		list.SetGroupVersionKind(batchv1.SchemeGroupVersion.WithKind(kind))
		err = errors.Join(err, c.Client.List(ctx, &list))
		for _, obj := range tide.Pointers(list.Items) {
			for _, key := range batch.HistoryKeys {
				if metav1.HasAnnotation(obj.ObjectMeta, key) {
					err = errors.Join(err, client.IgnoreNotFound(c.Annotate(ctx, obj, key, "")))
				}
			}
		}
	}
	return err
}
