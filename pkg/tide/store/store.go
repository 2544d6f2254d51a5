// Package store keeps the nodes and pods of a plan's snapshot up to date, so that a plan digests only
// what has changed. It also takes the results of writes at once, so that no plan repeats the one before.
package store

import (
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"tidegate.dev/tidegate/pkg/tide"
)

// Store is safe for concurrent use.
type Store struct {
	mu sync.Mutex
	// nodes are by name. Pending pods are under "".
	nodes map[string]*nodeEntry
	// names are the entries that have a Node, in order; nil when that has changed.
	names []string
	// selectors stands for the pools' pod selectors, on which every digest depends.
	selectors string

	nodeDevices map[string]tide.Resources
	podDevices  map[types.UID]tide.Resources
	// succeeded holds the gangs of the pods that have.
	succeeded map[types.UID]tide.Group
	// untracked holds the pods that have finished while their Job did not track them, and are not being deleted.
	untracked map[types.UID]*corev1.Pod
}

type nodeEntry struct {
	// node is nil while only its pods are known.
	node *corev1.Node
	pods map[types.UID]*podEntry
	// digest is nil when the node or one of its pods has changed.
	digest *tide.Node
	// sorted are the pods' digests as the last snapshot had them.
	sorted []*tide.Pod
}

type podEntry struct {
	pod    *corev1.Pod
	digest *tide.Pod
}

// New returns an empty store.
func New() *Store {
	return &Store{
		nodes: map[string]*nodeEntry{}, succeeded: map[types.UID]tide.Group{}, untracked: map[types.UID]*corev1.Pod{},
	}
}

// edit returns a node's entry, marked as changed.
func (s *Store) edit(name string) *nodeEntry {
	entry := s.nodes[name]
	if entry == nil {
		entry = &nodeEntry{pods: map[types.UID]*podEntry{}}
		s.nodes[name] = entry
	}
	entry.digest = nil
	return entry
}

func (s *Store) dropIfEmpty(name string) {
	if entry := s.nodes[name]; entry.node == nil && len(entry.pods) == 0 {
		delete(s.nodes, name)
	}
}

// SetNode takes a node from a watch, unless a write has already brought a newer one.
func (s *Store) SetNode(node *corev1.Node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if entry := s.nodes[node.Name]; entry == nil || entry.node == nil {
		s.names = nil
	} else if older(node, entry.node) {
		return
	}
	s.edit(node.Name).node = node
}

// WroteNode takes the result of a write, unless the node has been deleted meanwhile.
func (s *Store) WroteNode(node *corev1.Node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if entry := s.nodes[node.Name]; entry != nil && entry.node != nil && older(entry.node, node) {
		s.edit(node.Name).node = node
	}
}

func older(a, b metav1.Object) bool {
	return a.GetUID() == b.GetUID() && tide.OlderVersion(a.GetResourceVersion(), b.GetResourceVersion())
}

// DeleteNode forgets a node. Its pods stay until they are deleted too.
func (s *Store) DeleteNode(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.edit(name).node, s.names = nil, nil
	s.dropIfEmpty(name)
}

// SetPod replaces old with pod, from a watch; either may be nil. It reports whether a service may be
// waiting on the change.
func (s *Store) SetPod(old, pod *corev1.Pod) (urgent bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if old != nil {
		entry := s.edit(old.Spec.NodeName)
		if known := entry.pods[old.UID]; known != nil && pod != nil && pod.UID == old.UID {
			pod = keepWrites(pod, known.pod)
		}
		delete(entry.pods, old.UID)
		delete(s.succeeded, old.UID)
		delete(s.untracked, old.UID)
		urgent = entry.node != nil && tide.RecordedState(entry.node).InHandover()
		s.dropIfEmpty(old.Spec.NodeName)
	}
	if pod != nil && pod.Status.Phase == corev1.PodSucceeded {
		if group, _ := tide.GroupOf(pod); group.IsGang() {
			s.succeeded[pod.UID] = group
		}
	}
	if pod != nil && tide.Finished(pod) && tide.Untracked(pod) && pod.DeletionTimestamp == nil {
		s.untracked[pod.UID] = pod
	}
	if pod == nil || tide.Finished(pod) {
		return urgent
	}
	s.edit(pod.Spec.NodeName).pods[pod.UID] = &podEntry{pod: pod}
	return urgent || tide.Unschedulable(pod)
}

// keepWrites keeps a watch event from before one of our own writes from undoing it.
func keepWrites(watched, known *corev1.Pod) *corev1.Pod {
	if older(watched, known) {
		return known
	}
	if known.DeletionGracePeriodSeconds == nil || !gracePeriodExceeds(watched, *known.DeletionGracePeriodSeconds) {
		return watched
	}
	pod := *watched
	pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = known.DeletionTimestamp, known.DeletionGracePeriodSeconds
	return &pod
}

// gracePeriodExceeds is also true for a pod that is not terminating.
func gracePeriodExceeds(pod *corev1.Pod, seconds int64) bool {
	return pod.DeletionGracePeriodSeconds == nil || *pod.DeletionGracePeriodSeconds > seconds
}

// Deleted notes that the API server has accepted a pod's eviction or deletion. As there, a grace period
// that is shortened counts from the first deletion.
func (s *Store) Deleted(pod *corev1.Pod, graceSeconds int64, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := s.nodes[pod.Spec.NodeName]
	if entry == nil || entry.pods[pod.UID] == nil || !gracePeriodExceeds(entry.pods[pod.UID].pod, graceSeconds) {
		return
	}
	terminating := *entry.pods[pod.UID].pod
	deadline := tide.TerminatingSince(&terminating, now).Add(time.Duration(graceSeconds) * time.Second)
	if deadline.Before(now) {
		deadline = now
	}
	terminating.DeletionTimestamp, terminating.DeletionGracePeriodSeconds = &metav1.Time{Time: deadline}, &graceSeconds
	s.edit(pod.Spec.NodeName).pods[pod.UID] = &podEntry{pod: &terminating}
}

// WrotePod takes the result of a write, unless the pod has been deleted or bound meanwhile.
func (s *Store) WrotePod(pod *corev1.Pod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := s.nodes[pod.Spec.NodeName]
	if entry != nil && entry.pods[pod.UID] != nil && older(entry.pods[pod.UID].pod, pod) && !tide.Finished(pod) {
		stripped := *pod
		stripPod(&stripped)
		s.edit(pod.Spec.NodeName).pods[pod.UID] = &podEntry{pod: keepWrites(&stripped, entry.pods[pod.UID].pod)}
	}
}

// HasTerminatingPods reports whether a pod of the node has been deleted and has yet to go.
func (s *Store) HasTerminatingPods(node string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if entry := s.nodes[node]; entry != nil {
		for _, known := range entry.pods {
			if known.pod.DeletionTimestamp != nil {
				return true
			}
		}
	}
	return false
}
