package demo

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/internal/sandbox"
	"tidegate.dev/tidegate/pkg/tide"
)

// Tally counts what happened, as the API server saw it.
type Tally struct {
	// NodeHoursLent is in hours of the day that was played.
	NodeHoursLent               float64
	Lends, Reclaims             int
	BatchFinished, BatchEvicted int
	// LongestWait is the real time from an online pod's creation to its having a node.
	LongestWait time.Duration
}

// reading is the cluster at one moment.
type reading struct {
	Tally
	states                  []tide.State
	serving, waiting, batch int
}

func (r reading) count(state tide.State) int {
	return len(tide.Filter(r.states, func(s tide.State) bool { return s == state }))
}

// meter follows the API server's watches.
type meter struct {
	mu     sync.Mutex
	tally  Tally
	states map[string]tide.State
	pods   map[types.UID]seenPod
}

type seenPod struct {
	*corev1.Pod
	first time.Time
}

func startMeter(ctx context.Context, s *sandbox.Sandbox) (*meter, error) {
	m := &meter{states: map[string]tide.State{}, pods: map[types.UID]seenPod{}}
	if err := s.WatchNodes(ctx, m.onNode); err != nil {
		return nil, err
	}
	return m, s.WatchPods(ctx, namespace, m.onPod)
}

func (m *meter) onNode(node *corev1.Node, _ bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	was, is := m.states[node.Name], tide.RecordOf(node).State
	m.states[node.Name] = is
	switch {
	case was == tide.Lending && is == tide.Offline:
		m.tally.Lends++
	case was == tide.Reclaiming && is == tide.Online:
		m.tally.Reclaims++
	}
}

func isBatch(pod *corev1.Pod) bool { return pod.Labels[v1alpha1.LabelPodType] != "" }

func (m *meter) onPod(pod *corev1.Pod, deleted bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	was, known := m.pods[pod.UID]
	if !known {
		was = seenPod{&corev1.Pod{}, time.Now()}
	}
	evicted := func(p *corev1.Pod) bool {
		return tide.Condition(p, corev1.DisruptionTarget).Status == corev1.ConditionTrue
	}
	switch {
	case !isBatch(pod):
		if was.Spec.NodeName == "" {
			m.tally.LongestWait = max(m.tally.LongestWait, time.Since(was.first))
		}
	case evicted(pod) && !evicted(was.Pod):
		m.tally.BatchEvicted++
	case pod.Status.Phase == corev1.PodSucceeded && was.Status.Phase != corev1.PodSucceeded:
		m.tally.BatchFinished++
	}
	m.pods[pod.UID] = seenPod{pod, was.first}
	if deleted {
		delete(m.pods, pod.UID)
	}
}

func (m *meter) reset() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tally = Tally{}
}

func (m *meter) read() reading {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := reading{Tally: m.tally}
	for _, name := range slices.Sorted(maps.Keys(m.states)) {
		r.states = append(r.states, m.states[name])
	}
	for _, pod := range m.pods {
		switch ready := tide.Ready(pod.Pod); {
		case isBatch(pod.Pod) && ready:
			r.batch++
		case ready:
			r.serving++
		case !isBatch(pod.Pod) && pod.Spec.NodeName == "":
			r.waiting++
		}
	}
	return r
}
