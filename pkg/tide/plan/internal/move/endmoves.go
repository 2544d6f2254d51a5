package move

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// This file carries out the fates of fate.go. Moves are finished before drains go on, so that they have the first claim
// on a budget. They are undone afterwards, since a drain may be called off on the way.

// FinishReplacements stops the moving pods whose fate it is to go.
func FinishReplacements(c *state.Cluster) []plan.Decision {
	var decisions []plan.Decision
	for _, old := range movingPods(c) {
		if !c.IsMoving(old.Pod) {
			continue
		}
		if o := observeMove(c, old.Pod); o.fate() == finished || o.fate() == deleted {
			decisions = append(decisions, finishMove(c, o))
		}
	}
	return decisions
}

func finishMove(c *state.Cluster, o *ongoingMove) plan.Decision {
	s, n := o.deployment.Service, o.from
	e := plan.Eviction{Pod: o.pod, Reason: plan.ReasonLend, Nodes: []*tide.Node{n.Node}}
	for _, replacement := range tide.Filter(newReplacements(o.deployment), (*tide.Pod).HasNode) {
		e.Nodes = append(e.Nodes, c.NodeNamed(replacement.Spec.NodeName).Node)
	}
	switch {
	case o.fate() == deleted:
		e.Orphaned, e.Message = true, "Stopped on "+n.Name+" since a release has deleted its ReplicaSet"
	case o.available:
		e.Message = "Evicted from " + n.Name + " now that its replacement is ready"
	default:
		e.Message = "Evicted from " + n.Name + " since it does not serve, and has a replacement"
	}
	lose(c, s, o.pod)
	state.SpendBudget(c, o.pod)
	if n.State() == tide.Lending {
		c.NoteEviction(n)
	}
	requireReady(c, s, &e, s.Size)
	return c.Evict(n, e)
}

// UndoReplacements also says what the other moves wait for.
func UndoReplacements(c *state.Cluster) []plan.Decision {
	var decisions []plan.Decision
	// handedBack counts the pods that each ReplicaSet gets back, and so the pods that it will delete.
	handedBack := map[types.UID]int{}
	for _, old := range movingPods(c) {
		pod, n := old.Pod, old.Node
		switch {
		case n.Evicts(pod) || pod.Workload != "" && c.OwnerOf(pod).Missing:
		case !c.IsMoving(pod):
			// Its Deployment has let go of it, so only our annotations are left.
			decisions = append(decisions, c.UpdatePod(n, plan.PodUpdate{Pod: pod, Update: tide.WithoutMove(pod.Pod)}))
		default:
			if o := observeMove(c, pod); o.fate() == undone {
				decisions = append(decisions, undoMove(c, o, handedBack[o.source.UID])...)
				handedBack[o.source.UID]++
			} else {
				wait := plan.BecausePod(pod, plan.ReasonAwaitsReplacement, "waits for its replacement to be available")
				if o.available || o.lost {
					wait = cmp.Or(o.refusal, o.objection, wait)
				}
				decisions = append(decisions, plan.Decision{Node: n.Node, Pod: pod, Cause: wait.Lasting(o.changes)})
			}
		}
	}
	return append(decisions, restoreDeletionCosts(c, handedBack)...)
}

// undoMove hands the pod back, after so many others. A ReplicaSet deletes an unready pod first. Among those that say
// they are ready, a deletion cost chooses.
func undoMove(c *state.Cluster, o *ongoingMove, earlier int) (decisions []plan.Decision) {
	update := tide.UndoMove(o.pod.Pod, o.source)
	replacements := tide.Filter(newReplacements(o.deployment),
		func(pod *tide.Pod) bool { return pod.Workload == o.source.UID })
	switch {
	case o.lost && o.pod.Ready:
		update = tide.DeleteFirst(update)
	case earlier < len(replacements) && replacements[earlier].Ready && !replacements[earlier].DeletedFirst:
		pod := replacements[earlier]
		decisions = append(decisions, c.UpdatePod(o.from, plan.PodUpdate{Pod: pod, Update: tide.DeleteFirst(pod.Pod)}))
	}
	message := fmt.Sprintf("Stays on %s, which is not being lent any more", o.from.Name)
	if !o.objection.None() {
		message = "Handed back to its ReplicaSet, because " + o.objection.Message
	}
	return append(decisions, c.UpdatePod(o.from, plan.PodUpdate{
		Pod: o.pod, Update: update, ReplicaSet: o.source, Reason: plan.ReasonMoveUndone, Message: message,
	}))
}

// restoreDeletionCosts gives a pod its template's cost again, once its ReplicaSet has no pod too many and has kept it.
func restoreDeletionCosts(c *state.Cluster, handedBack map[types.UID]int) []plan.Decision {
	var decisions []plan.Decision
	for _, n := range c.Nodes {
		for _, pod := range n.DeletedFirstPods {
			var cost string
			if owner := c.OwnerOf(pod); owner != nil && owner.ReplicaSet != nil {
				siblings := tide.Filter(c.ServiceOf(pod).Pods,
					func(other *tide.Pod) bool { return other.Workload == pod.Workload })
				if len(siblings)+handedBack[pod.Workload] > int(ptr.Deref(owner.ReplicaSet.Spec.Replicas, 1)) {
					continue
				}
				cost = owner.ReplicaSet.Spec.Template.Annotations[corev1.PodDeletionCost]
			}
			decisions = append(decisions,
				c.UpdatePod(n, plan.PodUpdate{Pod: pod, Update: tide.WithAnnotation(pod.Pod, corev1.PodDeletionCost, cost)}))
		}
	}
	return decisions
}
