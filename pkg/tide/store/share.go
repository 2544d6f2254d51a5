package store

import (
	"maps"
	"reflect"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/lru"
)

// remembered is how many workloads, and how many sets of resources, are kept for later objects to share.
const remembered = 10_000

// sharer frees the parts of an object that an earlier one has too.
type sharer struct {
	// siblings holds each workload's last pod, and resources each ResourceRequirements by its encoding.
	siblings, resources *lru.Cache
}

// NewStripper returns an informer transform that calls Strip. What is left of a pod is mostly the same in its siblings,
// so they share one copy.
func NewStripper() cache.TransformFunc {
	s := sharer{lru.New(remembered), lru.New(remembered)}
	return func(obj any) (any, error) {
		if o, ok := obj.(runtime.Object); ok {
			Strip(o)
		}
		switch o := obj.(type) {
		case *corev1.Pod:
			s.shareResources(o.Spec.Containers)
			s.shareWithSibling(o)
		case *appsv1.ReplicaSet:
			s.shareResources(o.Spec.Template.Spec.Containers)
		}
		return obj, nil
	}
}

// shareResources works across workloads, since few sizes are in use and each takes over a kilobyte.
func (s sharer) shareResources(containers []corev1.Container) {
	for i := range containers {
		own := &containers[i].Resources
		key, _ := own.Marshal() // generated code, which fails for no value
		if known, ok := s.resources.Get(string(key)); ok {
			*own, _ = known.(corev1.ResourceRequirements)
		} else {
			s.resources.Add(string(key), *own)
		}
	}
}

func (s sharer) shareWithSibling(pod *corev1.Pod) {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return
	}
	last, _ := s.siblings.Get(owner.UID)
	if sibling, ok := last.(*corev1.Pod); ok {
		shareEntries(&pod.Labels, sibling.Labels)
		shareEntries(&pod.Annotations, sibling.Annotations)
		shareFields(&pod.ObjectMeta, &sibling.ObjectMeta)
		shareFields(&pod.Spec, &sibling.Spec)
		shareFields(&pod.Status, &sibling.Status)
	}
	s.siblings.Add(owner.UID, pod)
}

// shareFields gives a struct each field of the other that is equal to its own, so that its own copy is freed.
func shareFields[T any](own, other *T) {
	to, from := reflect.ValueOf(own).Elem(), reflect.ValueOf(other).Elem()
	for i := range to.NumField() {
		if a, b := to.Field(i), from.Field(i); !a.IsZero() && reflect.DeepEqual(a.Addr().Interface(), b.Addr().Interface()) {
			a.Set(b)
		}
	}
}

// shareEntries does the same for the strings of two maps that differ, as by an ordinal or a deletion cost.
func shareEntries(own *map[string]string, other map[string]string) {
	if len(*own) == 0 || maps.Equal(*own, other) {
		return
	}
	*own = maps.Clone(*own)
	for key, value := range other {
		if have, ok := (*own)[key]; ok && have == value {
			(*own)[key] = value
		} else if ok {
			(*own)[key] = have // a map takes the key that it is given, too
		}
	}
}
