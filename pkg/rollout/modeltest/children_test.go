package modeltest

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/united"
	"tidegate.dev/tidegate/pkg/united/adapter"
)

// child is a workload with its controller's memory.
type child struct {
	*world
	object *unstructured.Unstructured
	// templates are by revision. current is the last that all its pods ran.
	templates       map[string]corev1.PodTemplateSpec
	current, update string
}

func (c *child) ownPods() []*corev1.Pod {
	return where(c.pods, func(pod *corev1.Pod) bool { return metav1.IsControlledBy(pod, c.object) })
}

func hashOf(pod *corev1.Pod) string { return pod.Labels[appsv1.ControllerRevisionHashLabelKey] }

func (c *child) updated(pod *corev1.Pod) bool { return hashOf(pod) == c.update }

// sync is one pass of the child's controller.
func (c *child) sync() {
	var template corev1.PodTemplateSpec
	c.must(adapter.Decode(c.object, &template, "spec", "template"))
	c.update = united.Hash(template)
	c.templates[c.update] = template
	if c.current == "" {
		c.current = c.update
	}
	spec := c.kind.Observe(c.object)
	switch c.kind.Kind().Kind {
	case "Deployment":
		c.syncDeployment(spec.Desired)
	case "CloneSet":
		c.syncCloneSet(spec.Desired, spec.Partition)
	default:
		c.syncStatefulSet(spec.Desired, spec.Partition)
	}

	pods := where(c.ownPods(), live)
	ready, updated := len(where(pods, tide.Ready)), len(where(pods, c.updated))
	if updated == len(c.ownPods()) && updated >= spec.Desired && ready >= spec.Desired {
		c.current = c.update
	}
	c.object.Object["status"] = map[string]any{
		"observedGeneration": c.object.GetGeneration(), "currentRevision": c.current, "updateRevision": c.update,
		"replicas": int64(len(pods)), "readyReplicas": int64(ready), "availableReplicas": int64(ready),
	}
}

func (c *child) create(name, revision string) {
	template := c.templates[revision]
	c.serial++
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Name, pod.UID, pod.Spec.NodeName = name, types.UID(fmt.Sprint(c.serial)), "node"
	pod.Labels = labels.Merge(pod.Labels, labels.Set{appsv1.ControllerRevisionHashLabelKey: revision})
	pod.OwnerReferences = []metav1.OwnerReference{{UID: c.object.GetUID(), Controller: new(true)}}
	c.pods = append(c.pods, pod)
	c.checkNewPod(pod)
}

func (c *child) createUnnamed(revision string) {
	c.create(fmt.Sprintf("%s-x%d", c.object.GetName(), c.serial), revision)
}

// unreadyFirst is the order in which a controller without ordinals removes pods.
func unreadyFirst(pods []*corev1.Pod) []*corev1.Pod {
	return append(where(pods, not(tide.Ready)), where(pods, tide.Ready)...)
}

func (c *child) syncDeployment(replicas int) {
	pods := where(c.ownPods(), live)
	if outdated := where(pods, not(c.updated)); len(outdated) > 0 {
		c.failf("the pod template of Deployment %s has changed", c.object.GetName())
	}
	for _, pod := range unreadyFirst(pods)[:max(0, len(pods)-replicas)] {
		c.stop(pod)
	}
	for range replicas - len(pods) {
		c.createUnnamed(c.update)
	}
}

// syncCloneSet keeps a count of old pods, and turns no new pod back.
func (c *child) syncCloneSet(replicas, partition int) {
	pods := where(c.ownPods(), live)
	old, updated := unreadyFirst(where(pods, not(c.updated))), unreadyFirst(where(pods, c.updated))
	switch {
	case len(pods) > replicas && len(updated) > max(replicas-partition, 0):
		c.stop(updated[0])
	case len(pods) > replicas:
		c.stop(old[0])
	case len(pods) < replicas && len(old) < partition:
		c.createUnnamed(c.current)
	case len(pods) < replicas:
		c.createUnnamed(c.update)
	case len(old) > partition && (!tide.Ready(old[0]) || len(where(pods, tide.Ready)) == replicas):
		c.stop(old[0])
	}
}

func (c *child) syncStatefulSet(replicas, partition int) {
	order := adapter.OrdinalsOf(c.kind, c.object)
	at := func(position int) *corev1.Pod {
		pods := where(c.ownPods(), func(pod *corev1.Pod) bool { return order.Position(pod) == position })
		return append(pods, nil)[0]
	}
	for i := range replicas {
		if at(i) == nil {
			c.create(fmt.Sprint(c.object.GetName(), "-", i), map[bool]string{true: c.current, false: c.update}[i < partition])
		}
		if order.Ordered && !tide.Ready(at(i)) {
			return
		}
	}
	condemned := where(c.ownPods(), func(pod *corev1.Pod) bool { return order.Position(pod) >= replicas })
	slices.SortFunc(condemned, func(a, b *corev1.Pod) int { return order.Position(b) - order.Position(a) })
	for _, pod := range condemned {
		c.stop(pod)
		if order.Ordered {
			return
		}
	}
	// As in Kubernetes 1.37, it updates a pod only while every other is available.
	for i := replicas - 1; i >= partition && len(where(c.ownPods(), tide.Ready)) == replicas; i-- {
		if !c.updated(at(i)) {
			c.stop(at(i))
		}
	}
}
