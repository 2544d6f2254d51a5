package move

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// availableAt is when a ready pod counts as available.
func availableAt(c *state.Cluster, pod *tide.Pod) time.Time {
	seconds := c.OwnerOf(pod).MinReadySeconds
	if seconds == 0 {
		return time.Time{}
	}
	return tide.Condition(pod.Pod, corev1.PodReady).LastTransitionTime.Add(time.Duration(seconds) * time.Second)
}

// countAvailable counts the ready pods that are available, and returns when the next one will be.
func countAvailable(c *state.Cluster, ready []*tide.Pod) (count int, next time.Time) {
	for _, pod := range ready {
		if at := availableAt(c, pod); c.Reached(at) {
			count++
		} else {
			next = tide.Earliest(next, at)
		}
	}
	return count, next
}

// floor is how many ready pods a service without a budget keeps: all but a quarter, as in a Deployment's
// default rollout, and never none.
func floor(s *state.Service) int { return max(1, s.Size-max(1, s.Size/4)) }

// lose records that the plan evicts the pod.
func lose(c *state.Cluster, s *state.Service, pod *tide.Pod) {
	state.Set(c, &s.Ready, tide.Filter(s.Ready, func(other *tide.Pod) bool { return other != pod }))
	if s.Quorum != nil {
		state.Set(c, &s.Quorum.Pods, s.Quorum.Pods.Clone().Delete(pod.UID))
		state.Set(c, &s.Quorum.Ready, min(s.Quorum.Ready, len(s.Quorum.Pods)))
	}
}

// requireReady makes an eviction depend on so many of the service's other pods being ready, or all that are. All the plan's
// evictions of the service share one quorum, since they may be sent at once.
func requireReady(c *state.Cluster, s *state.Service, e *plan.Eviction, pods int) {
	others := tide.Filter(serving(c, tide.Filter(s.Pods, (*tide.Pod).HasNode)),
		func(pod *tide.Pod) bool { return pod != e.Pod })
	if pods <= 0 || len(others) == 0 {
		return
	}
	if s.Quorum == nil {
		q := &plan.Quorum{Namespace: e.Pod.Namespace, Labels: maps.Clone(e.Pod.Labels), Pods: sets.New[types.UID]()}
		for _, pod := range others {
			q.Pods.Insert(pod.UID)
			maps.DeleteFunc(q.Labels, func(key, value string) bool {
				return !labels.Set(pod.Labels).Has(key) || pod.Labels[key] != value
			})
		}
		state.Set(c, &s.Quorum, q)
	}
	state.Set(c, &s.Quorum.Ready, max(s.Quorum.Ready, min(pods, len(others))))
	e.Quorum = s.Quorum
}

// allowsNone reports maxUnavailable: 0 or minAvailable: 100%, which forbid every voluntary eviction.
func allowsNone(b *state.Budget) bool {
	return b.Spec.MaxUnavailable != nil && tide.Scale(b.Spec.MaxUnavailable, 100, true) == 0 ||
		b.Spec.MinAvailable != nil && b.Spec.MinAvailable.StrVal == "100%"
}

// met reports whether the budget has the healthy pods that it wants, so that one more would allow an eviction.
func met(b *state.Budget) bool {
	condition := meta.FindStatusCondition(b.Status.Conditions, policyv1.DisruptionAllowedCondition)
	return b.Status.ObservedGeneration >= b.Generation && b.Status.CurrentHealthy >= b.Status.DesiredHealthy &&
		(condition == nil || condition.Reason != policyv1.SyncFailedReason)
}
