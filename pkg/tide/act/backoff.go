package act

import (
	"cmp"
	"maps"
	"sync"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
)

const (
	// budgetBackoff is how long an eviction that a budget refused waits, if no budget changes first.
	budgetBackoff = 10 * time.Second
	// errorBackoff is how long one waits after any other answer.
	errorBackoff = time.Second
	// writeBackoff is how long a node or a pod that refused an update is left alone.
	writeBackoff = 5 * time.Second
	// nodePatience is how long a node's updates must keep failing, each errorBackoff, before it is given up.
	nodePatience = 2 * time.Second
	// memory is how long past its backoff a refusal is kept for the planner, if it is not repeated.
	memory = time.Minute
)

// retryBackoff remembers what the API server has just refused, so that it is not asked in a loop.
// Losing this memory costs one more attempt. Its zero value is ready.
type retryBackoff struct {
	mu        sync.Mutex
	evictions map[types.UID]refusal
	pods      map[types.UID]time.Time
	nodes     map[string]nodeRefusal
	// readsUntil is when the steps that could not be confirmed are tried again, or zero.
	readsUntil time.Time
	// budgetChanges counts all changes, so that one which overtakes a refusal is not missed.
	budgetChanges int
}

type refusal struct {
	err error
	// deleting is true if it was the pod's deletion that failed.
	deleting  bool
	namespace string
	// waiting is true until the backoff ends.
	waiting bool
	until   time.Time
}

type nodeRefusal struct {
	plan.Refusal
	// first is when the failures in a row began.
	first, until time.Time
	waiting      bool
}

func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

// attempt is what was known when an eviction began.
type attempt struct {
	// refusedBefore is the last answer for this pod, if there was one.
	refusedBefore error
	budgetChanges int
}

func (b *retryBackoff) mayEvict(e plan.Eviction) (attempt, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	r := b.evictions[e.Pod.UID]
	return attempt{r.err, b.budgetChanges}, !r.waiting || e.Force && !r.deleting
}

func (b *retryBackoff) evictionRefused(e plan.Eviction, a attempt, err error, deleting bool, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	wait := errorBackoff
	if apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause) && a.budgetChanges == b.budgetChanges {
		wait = budgetBackoff
	}
	if deleting && b.evictions[e.Pod.UID].deleting {
		wait = writeBackoff
	}
	put(&b.evictions, e.Pod.UID, refusal{err, deleting, e.Pod.Namespace, true, now.Add(wait)})
}

func (b *retryBackoff) evicted(pod types.UID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.evictions, pod)
}

func (b *retryBackoff) budgetChanged(namespace string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.budgetChanges++
	for uid, r := range b.evictions {
		if r.namespace == namespace && !r.deleting {
			r.waiting = false
			b.evictions[uid] = r
		}
	}
}

func (b *retryBackoff) mayUpdate(pod types.UID) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, refused := b.pods[pod]
	return !refused
}

func (b *retryBackoff) updateRefused(pod types.UID, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	put(&b.pods, pod, now.Add(writeBackoff))
}

func (b *retryBackoff) nodeRefused(node string, err error, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	r := nodeRefusal{first: cmp.Or(b.nodes[node].first, now), until: now.Add(errorBackoff), waiting: true}
	r.Message, r.Final = err.Error(), now.Sub(r.first) >= nodePatience
	if r.Final {
		r.until = now.Add(writeBackoff)
	}
	put(&b.nodes, node, r)
}

func (b *retryBackoff) readFailed(now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.readsUntil = now.Add(errorBackoff)
}

func (b *retryBackoff) nodeUpdated(node string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.nodes, node)
}

// expire drops what has run out, and tells the snapshot of the rest.
func (b *retryBackoff) expire(s *plan.Snapshot, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.readsUntil = time.Time{} // the next plan tries them all
	maps.DeleteFunc(b.pods, func(_ types.UID, until time.Time) bool { return !now.Before(until) })
	maps.DeleteFunc(b.nodes, func(_ string, r nodeRefusal) bool { return !now.Before(r.until.Add(memory)) })
	maps.DeleteFunc(b.evictions, func(_ types.UID, r refusal) bool { return !now.Before(r.until.Add(memory)) })
	s.Unwritable, s.NodeRefusals, s.Refusals = sets.New[string](), map[string]plan.Refusal{}, map[types.UID]plan.Refusal{}
	for name, r := range b.nodes {
		r.waiting = now.Before(r.until)
		b.nodes[name], s.NodeRefusals[name] = r, r.Refusal
		if r.waiting {
			s.Unwritable.Insert(name)
		}
	}
	for uid, r := range b.evictions {
		r.waiting = r.waiting && now.Before(r.until)
		b.evictions[uid], s.Refusals[uid] = r, plan.Refusal{Message: r.err.Error(), Final: r.deleting && !outdated(r.err)}
	}
}

// nextExpiry is when the first backoff ends, or zero.
func (b *retryBackoff) nextExpiry() time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	first := b.readsUntil
	for _, r := range b.evictions {
		if r.waiting {
			first = tide.Earliest(first, r.until)
		}
	}
	for _, until := range b.pods {
		first = tide.Earliest(first, until)
	}
	for _, r := range b.nodes {
		if r.waiting {
			first = tide.Earliest(first, r.until)
		}
	}
	return first
}
