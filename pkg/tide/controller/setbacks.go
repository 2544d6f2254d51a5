package controller

import (
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/pkg/tide/plan"
)

const (
	// refusalRest is how long a refused eviction waits if no budget changes first.
	refusalRest = 10 * time.Second
	// writeRest is how long other nodes are preferred to one whose write failed.
	writeRest = 5 * time.Second
)

// setbacks remembers what the API server has just refused, so that it is not asked in a loop.
// Losing this memory costs one more attempt.
type setbacks struct {
	mu      sync.Mutex
	refused map[types.UID]refusal
	nodes   map[string]time.Time
	// budgetChanges counts all changes, so that one which overtakes a refusal is not missed.
	budgetChanges int
}

type refusal struct {
	namespace string
	until     time.Time
	forced    bool
}

func newSetbacks() *setbacks {
	return &setbacks{refused: map[types.UID]refusal{}, nodes: map[string]time.Time{}}
}

// mayEvict reports whether to try, and returns a ticket for evictionRefused.
func (s *setbacks) mayEvict(e plan.Eviction) (ticket int, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r, refused := s.refused[e.Pod.UID]
	return s.budgetChanges, !refused || e.Force && !r.forced
}

func (s *setbacks) evictionRefused(e plan.Eviction, ticket int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rest := refusalRest
	if ticket != s.budgetChanges || e.Force {
		rest = time.Second
	}
	s.refused[e.Pod.UID] = refusal{e.Pod.Namespace, time.Now().Add(rest), e.Force}
}

func (s *setbacks) budgetChanged(namespace string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.budgetChanges++
	maps.DeleteFunc(s.refused, func(_ types.UID, r refusal) bool { return r.namespace == namespace })
}

func (s *setbacks) writeFailed(node string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.nodes[node] = time.Now().Add(writeRest)
}

// unwritable drops the setbacks that have run out, and returns the nodes that remain.
func (s *setbacks) unwritable(now time.Time) sets.Set[string] {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.refused, func(_ types.UID, r refusal) bool { return !now.Before(r.until) })
	maps.DeleteFunc(s.nodes, func(_ string, until time.Time) bool { return !now.Before(until) })
	return sets.KeySet(s.nodes)
}

// next is when the first setback runs out.
func (s *setbacks) next() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	var first time.Time
	for _, r := range s.refused {
		first = earliest(first, r.until)
	}
	for _, until := range s.nodes {
		first = earliest(first, until)
	}
	return first
}
