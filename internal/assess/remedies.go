package assess

import (
	"cmp"
	"slices"
	"strings"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
)

// remedy is an edit that frees the nodes which are passed over for some reasons. doctor names it, and assess tries it on
// its copy, so that its worth is measured and not guessed.
type remedy struct {
	reasons []plan.Reason
	text    string
	// otherwise is a further sentence for doctor.
	otherwise string
	// apply is nil for an edit that cannot be tried. It replaces what it changes, and so leaves other copies of the
	// snapshot as they were.
	apply func(s *plan.Snapshot, pods []plan.Decision)
}

const preferReserve = "Or have them prefer nodes labelled tidegate.dev/reserve."

var remedies = []remedy{
	{[]plan.Reason{plan.ReasonLoneReplica}, "Set moveLoneReplicas", "Or run two replicas.", moveLoneReplicas},
	{[]plan.Reason{reasonStillLone}, "Run two replicas of each service that cannot run an extra pod", preferReserve, nil},
	{
		[]plan.Reason{plan.ReasonBudgetAllowsNone, plan.ReasonDisruptionBudget},
		"Let each PodDisruptionBudget allow one disruption",
		"A Deployment's pods are still replaced first.",
		loosenBudgets,
	},
	{[]plan.Reason{plan.ReasonSeveralBudgets}, "Select each pod with one PodDisruptionBudget only", "", dropSecondBudgets},
	{
		[]plan.Reason{plan.ReasonDoNotDisrupt},
		"Remove the annotations that forbid disruption",
		preferReserve,
		editPods(allowDisruption),
	},
	{
		[]plan.Reason{plan.ReasonToleratesTaint},
		"Narrow the tolerations that cover every taint",
		preferReserve,
		editPods(narrowTolerations),
	},
	{nil, "Set nodeTaintsPolicy: Honor on hard topology spreads", "", editPods(honorTaints)},
	{
		[]plan.Reason{plan.ReasonNoController},
		"Run the pods that have no controller outside the pool",
		"Or give them a controller.",
		removePods,
	},
	{
		[]plan.Reason{plan.ReasonRunsToCompletion},
		"Make the pods that run to completion offline",
		preferReserve,
		removePods,
	},
	{[]plan.Reason{reasonPerNode}, "Leave an operator's per-node pods on their nodes", "", editPods(markAsItsNodes)},
	{
		[]plan.Reason{plan.ReasonHostPath},
		"Let the pods that use a hostPath be moved, if they keep nothing there",
		"Or run them from a DaemonSet, or outside the pool.",
		editPods(markSafeToEvict),
	},
	{
		[]plan.Reason{plan.ReasonLocalData},
		"Where a StatefulSet's local data may be lost, set " + v1alpha1.AnnotationSafeToEvict + " to true",
		preferReserve,
		editPods(markSafeToEvict),
	},
	{
		[]plan.Reason{plan.ReasonNeedsBudget},
		"Give each StatefulSet that can spare a pod a PodDisruptionBudget",
		preferReserve,
		nil,
	},
	{
		[]plan.Reason{plan.ReasonSharedVolume},
		"Give the pods that share a volume a ReadWriteMany claim",
		preferReserve,
		nil,
	},
	{
		[]plan.Reason{plan.ReasonReplacementRefused},
		"See the events of the pod's ReplicaSet or StatefulSet",
		"The service could not replace a failed pod either.",
		nil,
	},
}

// These refine a reason of the planner's, where it calls for another remedy.
const (
	// reasonPerNode is a pod of an operator that runs one on each node.
	reasonPerNode plan.Reason = "PerNode"
	// reasonStillLone is a lone replica that moveLoneReplicas does not move.
	reasonStillLone plan.Reason = "StillLone"
)

// Advice is what an operator can do about some pods that keep nodes from being lent.
type Advice struct {
	Text string
	Culprits
}

// Advise returns the advice on the obstacles with one reason. It has none for a reason that passes by itself.
func Advise(s *plan.Snapshot, obstacles []plan.Decision) (advice []Advice) {
	for _, r := range remedies {
		// A budget that is spent for now is no fault, though a looser one would free nodes sooner.
		pods := r.concerns(s, obstacles)
		if r.reasons != nil && len(pods) > 0 && pods[0].Reason != plan.ReasonDisruptionBudget {
			advice = append(advice, Advice{strings.TrimSpace(r.text + ". " + r.otherwise), r.culprits(s, pods)})
		}
	}
	return advice
}

// concerns returns a decision for each pod that the remedy would edit. The one with no reason is about spreads.
func (r remedy) concerns(s *plan.Snapshot, obstacles []plan.Decision) []plan.Decision {
	if r.reasons == nil {
		return spreadOverLentNodes(s)
	}
	perNode := perNodeOwners(s)
	return tide.Filter(obstacles, func(d plan.Decision) bool {
		switch {
		case d.Reason == plan.ReasonRunsToCompletion && perNode(d.Pod):
			d.Reason = reasonPerNode
		case d.Reason == plan.ReasonLoneReplica && cmp.Or(s.Pools.Owner(d.Node.Node), &tide.Pool{}).MoveLoneReplicas:
			d.Reason = reasonStillLone
		}
		return slices.Contains(r.reasons, d.Reason) && d.Node.Record.Reserve != tide.OnlineSide
	})
}
