package move

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
	"tidegate.dev/tidegate/pkg/tide/workload"
)

// WhyImmovable says why an online pod is not moved, however long a drain waits.
func WhyImmovable(c *state.Cluster, pod *tide.Pod, p *state.Pool) plan.Cause {
	switch {
	case p.NeverMoves(pod.Pod):
		return becauseListed(pod, p)
	case pod.Workload == "":
		return plan.BecausePod(pod, plan.ReasonNoController, "has no controller")
	case tide.RunsToCompletion(pod.Pod):
		return plan.BecausePod(pod, plan.ReasonRunsToCompletion, "runs to completion")
	case needsHostPath(pod, p):
		return becauseHostPath(pod)
	case p.RunsAnywhere(pod.Pod):
		return plan.BecausePod(pod, plan.ReasonToleratesTaint, "tolerates the evict-online taint")
	}
	if cause := cmp.Or(whyOptedOut(c, pod), whyDataStays(c, pod, p)); !cause.None() {
		return cause
	}
	if len(c.Budgets.Of(pod)) == 0 && isLone(c, pod) && !pod.Moving &&
		(!p.MoveLoneReplicas || !mayReplaceFirst(c, pod, p)) {
		return plan.BecausePod(pod, plan.ReasonLoneReplica, "is its service's only replica and has no PodDisruptionBudget")
	}
	return whyServiceRests(c, c.ServiceOf(pod))
}

func needsHostPath(pod *tide.Pod, p *state.Pool) bool {
	return slices.ContainsFunc(pod.Spec.Volumes,
		func(v corev1.Volume) bool { return v.HostPath != nil && !p.MayLose(pod.Pod, v.Name) })
}

func becauseHostPath(pod *tide.Pod) plan.Cause {
	return plan.BecausePod(pod, plan.ReasonHostPath, "uses a hostPath volume")
}

func becauseListed(pod *tide.Pod, p *state.Pool) plan.Cause {
	return plan.BecausePod(pod, plan.ReasonNeverMove, "is listed under spec.pods.neverMove of pool %s", p.Name)
}

// whyOptedOut says how the pod's author, or its pool, has forbidden every eviction.
func whyOptedOut(c *state.Cluster, pod *tide.Pod) plan.Cause {
	if p := c.NodeNamed(pod.Spec.NodeName).Pool; p != nil && p.NeverMoves(pod.Pod) {
		return becauseListed(pod, p)
	}
	if pod.Moving && c.Snapshot.Pools.SideAtRest(pod.Pod) == tide.NoSide {
		return plan.BecausePod(pod, plan.ReasonDoNotDisrupt, "has come to belong to its node")
	}
	if until, optedOut := tide.DoNotDisrupt(pod.Pod, c.Now); optedOut {
		return plan.BecausePod(pod, plan.ReasonDoNotDisrupt, "asks not to be disrupted").Lasting(until)
	}
	switch budgets := c.Budgets.Of(pod); {
	case len(budgets) > 1:
		return plan.BecausePod(pod, plan.ReasonSeveralBudgets, "is selected by more than one PodDisruptionBudget")
	case len(budgets) == 1 && allowsNone(budgets[0]):
		return plan.BecausePod(pod, plan.ReasonBudgetAllowsNone,
			"is held by PodDisruptionBudget %s, which allows no disruption at all", budgets[0].Name)
	}
	return plan.Cause{}
}

// whyDataStays says which of the pod's volumes a move would lose, put at risk, or leave out of its replacement's reach.
func whyDataStays(c *state.Cluster, pod *tide.Pod, p *state.Pool) plan.Cause {
	if len(pod.Spec.Volumes) == 0 {
		return plan.Cause{}
	}
	if pod.Stateful {
		for _, v := range pod.Spec.Volumes {
			switch {
			case tide.HoldsData(v) && !p.MayLose(pod.Pod, v.Name):
				return plan.BecausePod(pod, plan.ReasonLocalData,
					"is a StatefulSet's, and its volume %s would be deleted with it", v.Name)
			case v.PersistentVolumeClaim != nil && len(c.Budgets.Of(pod)) == 0:
				return plan.BecausePod(pod, plan.ReasonNeedsBudget,
					"is a StatefulSet's with a claim, and no PodDisruptionBudget says that it may go")
			}
		}
	}
	if !slices.ContainsFunc(pod.Spec.Volumes, tide.BearsOnPlacement) {
		return plan.Cause{}
	}
	for _, other := range c.NodeNamed(pod.Spec.NodeName).Pods {
		if other != pod && other.DeletionTimestamp == nil && c.Services().ShareADisk(pod.Pod, other.Pod) {
			return plan.BecausePod(pod, plan.ReasonSharedVolume,
				"shares with pod %s a volume that only one node can mount", other.Key())
		}
	}
	return plan.Cause{}
}

// movesAsGroup reports whether the pod's loss takes others down. Volcano and KAI put every pod in a group, which needs
// just one unless it says otherwise. Volcano names such a group after the pod's controller.
func movesAsGroup(c *state.Cluster, pod *tide.Pod) bool {
	minimum := cmp.Or(c.GangMinimums[pod.Group], tide.StatedMinimum(pod.Pod))
	if minimum == 0 && pod.Group.System == tide.SystemVolcano && pod.Group.Name == "podgroup-"+string(pod.Workload) {
		minimum = 1
	}
	return pod.Essential && minimum != 1
}

// isLone reports whether the pod, or its group, is all that its service has.
func isLone(c *state.Cluster, pod *tide.Pod) bool {
	s, owner := c.ServiceOf(pod), c.OwnerOf(pod)
	if movesAsGroup(c, pod) {
		return s.Size <= max(len(s.Groups[pod.Group]), s.PodsPerReplica())
	}
	return s.Size < 2 || owner.Component && owner.Replicas < 2
}

// Method is how a pod is moved.
type Method int

const (
	evictFirst Method = iota
	replaceFirst
)

// mayReplaceFirst reports whether the pool and the pod's owner allow two at once.
func mayReplaceFirst(c *state.Cluster, pod *tide.Pod, p *state.Pool) bool {
	return p.DrainMode == v1alpha1.DrainReplaceFirst && !movesAsGroup(c, pod) &&
		c.Services().MayRunTwice(pod.Pod, c.OwnerOf(pod))
}

// ChooseMethod says how an online pod that is not immovable would be moved, or why it may not be at this moment.
// inTheWay is true if the pod's own affinity or spread leaves its replacement no place while it runs.
func ChooseMethod(c *state.Cluster, pod *tide.Pod, n *state.Node, inTheWay bool) (Method, plan.Cause) {
	owner := c.OwnerOf(pod)
	switch {
	case owner.Missing:
		return 0, plan.BecausePod(pod, plan.ReasonOwnerMissing,
			"belongs to a workload that is being deleted, or is not known yet")
	case c.Services().Releasing(owner) || workload.AwaitsRollback(pod.Pod, owner):
		return 0, plan.BecausePod(pod, plan.ReasonReleasing,
			"belongs to %s, which is in the middle of a release", owner.Service)
	case pod.NeverReady() && !c.Reached(pod.Bound.Add(n.Pool.DrainTimeout)):
		return 0, plan.BecausePod(pod, plan.ReasonStarting, "has only just started, and is not ready yet").
			Lasting(pod.Bound.Add(n.Pool.DrainTimeout))
	case !pod.Ready || inTheWay || !mayReplaceFirst(c, pod, n.Pool):
		return evictFirst, whyNotEvict(c, pod, n)
	}
	full, busy := quotaInTheWay(c, pod)
	if full {
		return evictFirst, whyNotEvict(c, pod, n)
	}
	if cause := whyNotReplace(c, pod, n.Pool); !cause.None() {
		return replaceFirst, cause
	}
	return replaceFirst, busy
}

// firstCause returns the first cause that why gives for an online pod of the node.
func firstCause(n *state.Node, why func(*tide.Pod) plan.Cause) plan.Cause {
	for _, pod := range n.PodsToMove() {
		if cause := why(pod); !cause.None() {
			return cause
		}
	}
	return plan.Cause{}
}

// FirstImmovable names an online pod of the node that is never moved.
func FirstImmovable(c *state.Cluster, n *state.Node) plan.Cause {
	return firstCause(n, func(pod *tide.Pod) plan.Cause { return WhyImmovable(c, pod, n.Pool) })
}

// BlocksDrain reports whether a pod's cause keeps a drain from starting. Waiting behind others of its service does not.
func BlocksDrain(cause plan.Cause) bool {
	return !cause.None() && cause.Reason != plan.ReasonAwaitsItsTurn
}

// FirstBlocked names a pod that could not begin to move now.
func FirstBlocked(c *state.Cluster, n *state.Node, room *state.FirstFit) plan.Cause {
	return firstCause(n, func(pod *tide.Pod) plan.Cause {
		method, cause := ChooseMethod(c, pod, n, false)
		if cause.None() && method == replaceFirst && pod.Coupled {
			// The search for a place is dear, and matters only if the pod could not be evicted first.
			evict := whyNotEvict(c, pod, n)
			if !evict.None() && coupledPlaces(c, pod, n, room).inTheWay {
				cause = evict
			}
		}
		if !BlocksDrain(cause) {
			return plan.Cause{}
		}
		return cause
	})
}
