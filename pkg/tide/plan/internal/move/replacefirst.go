package move

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
	"tidegate.dev/tidegate/pkg/tide/workload"
)

// This file moves a Deployment's pod by replacing it first:
//
//  1. startReplacement hands the pod from its ReplicaSet to the Deployment. The ReplicaSet makes another.
//  2. fate.go decides how that ends: the old pod is evicted, or handed back so that the ReplicaSet deletes the new one.
//
// The pod's annotations alone say that it is moving and until when, so a move ends without the node's record too.

// evicted counts the moving pods that the plan evicts.
func evicted(c *state.Cluster, d *state.Deployment) int {
	return len(tide.Filter(d.Moving, func(old *tide.Pod) bool { return c.NodeNamed(old.Spec.NodeName).Evicts(old) }))
}

// serving returns those of the pods that are ready on a node that is up, and that the plan does not evict. One that
// was there before its node was cordoned still takes traffic.
func serving(c *state.Cluster, pods ...[]*tide.Pod) []*tide.Pod {
	return tide.Filter(slices.Concat(pods...), func(pod *tide.Pod) bool {
		n := c.NodeNamed(pod.Spec.NodeName)
		return pod.Ready && !n.Down && !n.Evicts(pod)
	})
}

// whyNotReplace says why a ready pod's replacement may not be started at this moment.
func whyNotReplace(c *state.Cluster, pod *tide.Pod, p *state.Pool) plan.Cause {
	d, owner := c.DeploymentOf(pod), c.OwnerOf(pod)
	if budgets := c.Budgets.Of(pod); len(budgets) > 0 {
		// Without moveLoneReplicas, a lone replica moves only if its PodDisruptionBudget allows a disruption.
		if isLone(c, pod) && !p.MoveLoneReplicas || !met(budgets[0]) {
			if cause := state.WhyBudgetRefuses(c, pod); !cause.None() {
				return cause
			}
		}
	}
	others := tide.Filter(d.Service.Moves, func(m *state.Move) bool {
		return m.ReplaceFirst && m.Old != nil && m.Old != pod && !m.Old.Moving && c.OwnerOf(m.Old).Deployment == d.Deployment
	})
	inFlight := len(others) + len(d.Moving) - evicted(c, d)
	surge := workload.MaxSurge(d.Deployment)
	switch {
	case pod.Coupled && inFlight > 0:
		return plan.BecausePod(pod, plan.ReasonAwaitsItsTurn,
			"waits for another pod of its Deployment, since its rules depend on where that goes")
	case inFlight >= min(surge, max(d.Size()-1, 1)):
		return plan.BecausePod(pod, plan.ReasonAwaitsItsTurn, "waits for other pods of its Deployment, as its maxSurge asks")
	case workload.ReplicaFailure(owner.ReplicaSet) != nil:
		failure := workload.ReplicaFailure(owner.ReplicaSet).Message
		return plan.BecausePod(pod, plan.ReasonReplacementRefused,
			"belongs to a ReplicaSet that cannot make pods: %.300s", failure)
	case len(d.Own) > d.Size():
		// A ReplicaSet that deletes a pod which is no longer its own waits five minutes to see that, and does nothing else.
		return plan.BecausePod(pod, plan.ReasonAwaitsItsTurn,
			"waits for its ReplicaSet to delete the pods that it has too many")
	case len(tide.Filter(d.Own, (*tide.Pod).HasNode))+len(d.Moving) < d.Size():
		return plan.BecausePod(pod, plan.ReasonTooFewReady, "belongs to a Deployment that runs fewer pods than it asks for")
	}
	return plan.Cause{}
}

// quotaInTheWay reports whether a ResourceQuota admits the replacement only once the pod has gone. If not, it
// may say that the replacement must wait for room in one.
func quotaInTheWay(c *state.Cluster, pod *tide.Pod) (full bool, busy plan.Cause) {
	steadyPods := func(yield func(*corev1.Pod) bool) {
		for _, other := range c.PodsIn(pod.Namespace) {
			if other.DeletionTimestamp == nil && !other.Moving && !yield(other.Pod) {
				return
			}
		}
	}
	room, quota := c.Services().QuotaRoom(pod.Pod, c.StartedReplacements[pod.Namespace], steadyPods)
	if room == workload.QuotaBusy {
		busy = plan.BecausePod(pod, plan.ReasonAwaitsItsTurn, "waits for room in ResourceQuota %s", quota)
	}
	return room == workload.QuotaFull, busy
}

func startReplacement(c *state.Cluster, pod *tide.Pod, from, to *state.Node) plan.Decision {
	d, owner := c.DeploymentOf(pod), c.OwnerOf(pod)
	m := newMove(c, pod, from)
	// The pods that this plan evicts count too, so that moves in a row cannot each settle for one fewer.
	available, _ := countAvailable(c, tide.Filter(slices.Concat(d.Own, d.Moving), func(other *tide.Pod) bool {
		return other.Ready && !c.NodeNamed(other.Spec.NodeName).Down
	}))
	m.ReplaceFirst, m.Available, m.Replicas = true, max(available, 1), d.Size()
	addMove(c, m)
	state.Adjust(c, c.StartedReplacements, pod.Namespace, 1)
	return c.UpdatePod(from, plan.PodUpdate{
		Pod:        pod,
		Update:     tide.StartMove(pod.Pod, owner.ReplicaSet, d.Deployment, moveDeadline(m)),
		ReplicaSet: owner.ReplicaSet,
		Place:      to.Node,
		Reason:     plan.ReasonReplacing,
		Message: fmt.Sprintf("Being replaced, since %s is being lent to batch work; %s has room for its replacement",
			from.Name, to.Name),
	})
}

// wantAvailable is the Deployment's size, less the pods that it lacked before its moves began. Moves that overlap end
// at the same count, since their evictions may be sent at once.
func wantAvailable(d *state.Deployment) int {
	var want int
	for _, pod := range d.Moving {
		m := d.Service.MoveOf(pod)
		if m == nil {
			return d.Size()
		}
		want = max(want, m.Available+max(0, d.Size()-m.Replicas))
	}
	return min(want, d.Size())
}

// movingPods returns the pods that carry the annotation, those of Lending nodes first.
func movingPods(c *state.Cluster) []state.Placement {
	var pods []state.Placement
	for _, n := range c.Nodes {
		for _, pod := range n.MovingPods {
			pods = append(pods, state.Placement{Pod: pod, Node: n})
		}
	}
	slices.SortStableFunc(pods, func(a, b state.Placement) int {
		return tide.TrueFirst(a.Node.State() == tide.Lending, b.Node.State() == tide.Lending)
	})
	return pods
}

// PendingReplacements returns those of every moving pod.
func PendingReplacements(c *state.Cluster) sets.Set[*tide.Pod] {
	replacements := sets.New[*tide.Pod]()
	for _, old := range movingPods(c) {
		if c.IsMoving(old.Pod) {
			replacements.Insert(c.DeploymentOf(old.Pod).PendingReplacements()...)
		}
	}
	return replacements
}
