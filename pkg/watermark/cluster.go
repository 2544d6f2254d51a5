package watermark

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/poolwatch"
)

const writeTimeout = 3 * time.Second

// cluster is all that the agent sees of the API server: the pools, its Node and that node's pods.
// It uses a bare REST client, because a clientset would double the agent's memory.
type cluster struct {
	name                     string
	core                     *rest.RESTClient
	poolSource, nodes, local cache.SharedIndexInformer
	view                     *poolwatch.View
	// podsChanged is set when a pod comes, goes or starts.
	podsChanged atomic.Bool
}

func newCluster(config *rest.Config, node string) (*cluster, error) {
	c := &cluster{name: node}
	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	core := rest.CopyConfig(config)
	core.GroupVersion, core.APIPath, core.ContentType = &corev1.SchemeGroupVersion, "/api", runtime.ContentTypeProtobuf
	core.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	var err error
	c.core, err = rest.RESTClientFor(core)
	if err != nil {
		return nil, fmt.Errorf("making a client: %w", err)
	}
	c.poolSource, err = poolwatch.NewInformer(config)
	if err != nil {
		return nil, err
	}
	c.view, err = poolwatch.NewView(c.poolSource, nil)
	if err != nil {
		return nil, err
	}
	inform := func(resource, field string, kind runtime.Object) cache.SharedIndexInformer {
		return cache.NewSharedIndexInformer(
			cache.NewListWatchFromClient(c.core, resource, "", fields.OneTermEqualSelector(field, node)), kind, 0, nil)
	}
	c.nodes, c.local = inform("nodes", "metadata.name", &corev1.Node{}), inform("pods", "spec.nodeName", &corev1.Pod{})
	if err := c.local.SetTransform(stripPod); err != nil {
		return nil, err
	}
	changed := func(any) { c.podsChanged.Store(true) }
	_, err = c.local.AddEventHandler(
		cache.ResourceEventHandlerFuncs{AddFunc: changed, DeleteFunc: changed, UpdateFunc: func(_, pod any) { changed(pod) }})
	return c, err
}

func stripPod(obj any) (any, error) {
	pod, ok := obj.(*corev1.Pod)
	if !ok {
		return obj, nil
	}
	stripped := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion,
			Labels: pod.Labels, OwnerReferences: pod.OwnerReferences,
		},
		Status: corev1.PodStatus{Phase: pod.Status.Phase},
	}
	// A pod that Kueue has admitted is known as offline only by the nodes that it requires.
	stripped.Spec.NodeSelector = pod.Spec.NodeSelector
	if affinity := pod.Spec.Affinity; affinity != nil {
		stripped.Spec.Affinity = &corev1.Affinity{NodeAffinity: affinity.NodeAffinity}
	}
	if tide.BelongsToNode(pod) {
		stripped.Annotations = map[string]string{v1alpha1.AnnotationDaemonSetPod: "true"}
	}
	return stripped, nil
}

func (c *cluster) start(ctx context.Context) bool {
	for _, informer := range []cache.SharedIndexInformer{c.poolSource, c.nodes, c.local} {
		go informer.RunWithContext(ctx)
	}
	return cache.WaitForCacheSync(ctx.Done(), c.poolSource.HasSynced, c.nodes.HasSynced, c.local.HasSynced)
}

// member returns the agent's node and its pool. The pool is nil if the node is in none.
func (c *cluster) member() (*corev1.Node, *tide.Pool) {
	obj, _, _ := c.nodes.GetStore().GetByKey(c.name)
	node, ok := obj.(*corev1.Node)
	if !ok {
		return nil, nil
	}
	return node, c.view.Pools().Of(node)
}

func (c *cluster) pods() []*corev1.Pod {
	var pods []*corev1.Pod
	for _, obj := range c.local.GetStore().List() {
		if pod, ok := obj.(*corev1.Pod); ok && !tide.Finished(pod) {
			pods = append(pods, pod)
		}
	}
	return pods
}

func (c *cluster) write(ctx context.Context, from, to *corev1.Node) error {
	patch, err := tide.MarksPatch(from, to)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	return c.core.Patch(types.MergePatchType).Resource("nodes").Name(c.name).Body(patch).Do(ctx).Error()
}
