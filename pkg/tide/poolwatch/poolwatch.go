// Package poolwatch keeps the resolved pools at hand for the scheduler and the agent, which read
// them at every decision and need no more of a client than this.
package poolwatch

import (
	"fmt"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
)

// ListWatch lists and watches one of Tidegate's resources in every namespace.
func ListWatch(config *rest.Config, resource string) (*cache.ListWatch, error) {
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.GroupVersion, config.APIPath = &v1alpha1.GroupVersion, "/apis"
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("making a client for %s: %w", resource, err)
	}
	return cache.NewListWatchFromClient(client, resource, "", fields.Everything()), nil
}

// NewInformer returns an informer that keeps only a pool's spec, its order and its next reclaims.
func NewInformer(config *rest.Config) (cache.SharedIndexInformer, error) {
	lw, err := ListWatch(config, "tidenodepools")
	if err != nil {
		return nil, err
	}
	informer := cache.NewSharedIndexInformer(lw, &v1alpha1.TideNodePool{}, 0, cache.Indexers{})
	return informer, informer.SetTransform(func(obj any) (any, error) {
		if pool, ok := obj.(*v1alpha1.TideNodePool); ok {
			pool.ManagedFields = nil
			pool.Status = v1alpha1.TideNodePoolStatus{Order: pool.Status.Order, NextReclaims: pool.Status.NextReclaims}
		}
		return obj, nil
	})
}

// View resolves an informer's pools when they change.
type View struct {
	informer cache.SharedIndexInformer
	pools    atomic.Pointer[tide.Pools]
}

// NewView calls changed, if it is not nil, after each edit of a spec.
func NewView(informer cache.SharedIndexInformer, changed func()) (*View, error) {
	v := &View{informer: informer}
	refresh := func() {
		v.pools.Store(new(v.resolve()))
		if changed != nil {
			changed()
		}
	}
	typed := cache.NewTypedSharedIndexInformer[*v1alpha1.TideNodePool](informer)
	_, err := typed.AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[*v1alpha1.TideNodePool]{
		AddFunc:    func(*v1alpha1.TideNodePool) { refresh() },
		DeleteFunc: func(cache.DeletedObject[*v1alpha1.TideNodePool]) { refresh() },
		UpdateFunc: func(old, pool *v1alpha1.TideNodePool) {
			if old.Generation != pool.Generation || old.UID != pool.UID {
				refresh()
			} else if !equality.Semantic.DeepEqual(old.Status, pool.Status) {
				v.pools.Store(new(v.resolve()))
			}
		},
	})
	return v, err
}

// HasSynced reports whether the pools have been listed.
func (v *View) HasSynced() bool { return v.informer.HasSynced() }

// Pools returns the pools, which must not be changed.
func (v *View) Pools() tide.Pools {
	// The handler runs a moment after the informer has synced. Until then, ask the informer.
	if pools := v.pools.Load(); pools != nil {
		return *pools
	}
	return v.resolve()
}

func (v *View) resolve() tide.Pools {
	var objs []*v1alpha1.TideNodePool
	for _, obj := range v.informer.GetStore().List() {
		if pool, ok := obj.(*v1alpha1.TideNodePool); ok {
			objs = append(objs, pool)
		}
	}
	return tide.ResolveAll(objs)
}
