package controller

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
)

// store keeps a snapshot up to date, so that a plan digests only the nodes that have changed. It
// also takes the controller's own writes at once, so that no plan repeats the one before.
type store struct {
	mu sync.Mutex
	// slots are by node name. Pending pods are under "".
	slots map[string]*slot
	// names are the slots that have a node, in order; nil when that has changed.
	names []string
	// sides stands for the pools' pod selectors, on which every digest depends.
	sides string
}

type slot struct {
	node *corev1.Node
	pods map[types.UID]*entry
	// digest is nil when the node or one of its pods has changed.
	digest *tide.Node
}

type entry struct {
	pod    *corev1.Pod
	digest *tide.Pod
}

func newStore() *store { return &store{slots: map[string]*slot{}} }

// touch returns the slot, marked as changed.
func (s *store) touch(name string) *slot {
	sl := s.slots[name]
	if sl == nil {
		sl = &slot{pods: map[types.UID]*entry{}}
		s.slots[name] = sl
	}
	sl.digest = nil
	return sl
}

func (s *store) sweep(name string) {
	if sl := s.slots[name]; sl.node == nil && len(sl.pods) == 0 {
		delete(s.slots, name)
	}
}

func (s *store) setNode(node *corev1.Node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sl := s.slots[node.Name]; sl == nil || sl.node == nil {
		s.names = nil
	} else if older(node, sl.node) {
		return
	}
	s.touch(node.Name).node = node
}

// wroteNode takes the result of a write, unless the node has been deleted meanwhile.
func (s *store) wroteNode(node *corev1.Node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sl := s.slots[node.Name]; sl != nil && sl.node != nil && older(sl.node, node) {
		s.touch(node.Name).node = node
	}
}

func older(a, b *corev1.Node) bool {
	order, err := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion)
	return err == nil && order < 0 && a.UID == b.UID
}

func (s *store) deleteNode(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.touch(name).node, s.names = nil, nil
	s.sweep(name)
}

// setPod replaces old with pod; either may be nil. It reports whether a service may be waiting on the change.
func (s *store) setPod(old, pod *corev1.Pod) (urgent bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if old != nil {
		sl := s.touch(old.Spec.NodeName)
		if e := sl.pods[old.UID]; e != nil && pod != nil && pod.UID == old.UID && pod.DeletionTimestamp == nil && e.pod.DeletionTimestamp != nil {
			pod = stopping(pod, e.pod.DeletionTimestamp.Time, *e.pod.DeletionGracePeriodSeconds) // an event from before our eviction
		}
		delete(sl.pods, old.UID)
		urgent = sl.node != nil && tide.State(sl.node.Annotations[v1alpha1.AnnotationState]).InHandover()
		s.sweep(old.Spec.NodeName)
	}
	if pod == nil || tide.Finished(pod) {
		return urgent
	}
	s.touch(pod.Spec.NodeName).pods[pod.UID] = &entry{pod: pod}
	return urgent || tide.Unschedulable(pod)
}

// evicted notes that the API server has accepted an eviction.
func (s *store) evicted(pod *corev1.Pod, graceSeconds int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sl := s.slots[pod.Spec.NodeName]
	if sl == nil || sl.pods[pod.UID] == nil {
		return
	}
	if current := sl.pods[pod.UID].pod; current.DeletionGracePeriodSeconds == nil || *current.DeletionGracePeriodSeconds > graceSeconds {
		sl.digest = nil
		sl.pods[pod.UID] = &entry{pod: stopping(current, time.Now().Add(time.Duration(graceSeconds)*time.Second), graceSeconds)}
	}
}

func stopping(pod *corev1.Pod, by time.Time, graceSeconds int64) *corev1.Pod {
	out := *pod
	out.DeletionTimestamp, out.DeletionGracePeriodSeconds = &metav1.Time{Time: by}, &graceSeconds
	return &out
}

func (s *store) snapshot(pools tide.Pools) (nodes []*tide.Node, pending []*tide.Pod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var sides strings.Builder
	for _, pool := range pools {
		sides.WriteString(pool.Object.Spec.OfflinePods.String() + strconv.FormatBool(pool.DryRun))
	}
	if sides.String() != s.sides {
		s.sides = sides.String()
		for _, sl := range s.slots {
			sl.digest = nil
			for _, e := range sl.pods {
				e.digest = nil
			}
		}
	}
	if s.names == nil {
		s.names = slices.DeleteFunc(slices.Sorted(maps.Keys(s.slots)), func(name string) bool { return s.slots[name].node == nil })
	}
	nodes = make([]*tide.Node, len(s.names))
	for i, name := range s.names {
		sl := s.slots[name]
		if sl.digest == nil {
			sl.digest = tide.NewNode(sl.node, sl.digestPods(pools))
		}
		nodes[i] = sl.digest
	}
	if sl := s.slots[""]; sl != nil {
		pending = sl.digestPods(pools)
	}
	return nodes, pending
}

func (sl *slot) digestPods(pools tide.Pools) []*tide.Pod {
	pods := make([]*tide.Pod, 0, len(sl.pods))
	for _, e := range sl.pods {
		if e.digest == nil {
			e.digest = pools.NewPod(e.pod)
		}
		pods = append(pods, e.digest)
	}
	slices.SortFunc(pods, func(a, b *tide.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return pods
}
