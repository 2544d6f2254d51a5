package rollout

import (
	"time"

	"tidegate.dev/tidegate/api/v1alpha1"
)

// Order is what a Rollout's status calls for. It is carried out only once that status is stored, and
// again on every pass, so no step is lost or made twice. Pods of any other revision are retired.
type Order struct {
	// Source equals Target when all pods are to run that, and is "" in a first deployment.
	Target, Source                 string
	TargetReplicas, SourceReplicas int
	// Size is the service's size at the end.
	Size          int
	DecreaseFirst bool
	// First names the pods to replace first, of which Left are still to be let go in this batch.
	First []string
	Left  int
}

// OrderOf returns nil while a run has not been verified. What was ordered before then stands.
func OrderOf(r *v1alpha1.Rollout) *Order {
	s, plan := &r.Status, &r.Spec.RolloutPlan
	if s.Run == 0 || s.RolloutTargetSize < 0 {
		return nil
	}
	o := &Order{
		Target:         s.LastTargetRevision,
		Source:         s.LastSourceRevision,
		Size:           int(s.RolloutTargetSize),
		TargetReplicas: int(s.TargetReplicas),
		SourceReplicas: int(s.SourceReplicas),
		DecreaseFirst:  plan.RolloutStrategy == v1alpha1.DecreaseFirst,
	}
	switch {
	case s.Aborted:
		o.TargetReplicas, o.Size, o.DecreaseFirst = int(s.RolloutOriginalSize), int(s.RolloutOriginalSize), false
		if o.Source != "" {
			o.Target = o.Source
		}
	case s.StableRevision == o.Target:
		o.Source = o.Target
	case s.RollingState == v1alpha1.StateRolling:
		o.First, o.Left = batchAt(plan, s.CurrentBatch).PodList, int(s.UpgradedReplicas-s.TargetReplicas)
	}
	return o
}

// View is what is seen of the thing that is rolled.
type View struct {
	// Target is the spec's target, resolved. It is "" while that cannot be done.
	Target string
	// Running is the revision that a new run would leave, if there is one, and Size its size.
	Running string
	Size    int
	// Untouched counts the replicas that the run leaves as they are. They are no part of Size.
	Untouched int
	// SamePods is true if Target runs the same pods as the last run's target.
	SamePods bool
	// OwnsSize is true for a UnitedDeployment, whose Size may change at any time.
	OwnsSize bool
	// SelfPaced is true where old pods make way by themselves as new ones are allowed.
	SelfPaced bool

	// Updated and Ready count the pods of the revision that is ordered, or before there is an
	// order, of Target. Old counts all others, stopping ones too unless they are overdue.
	Updated, Ready, Old int
	// Until, if not zero, is when the next of those is.
	Until time.Time

	// Waiting says why this view cannot be acted on yet.
	Waiting string
	// Invalid is a fault that waiting will not mend.
	Invalid string
}
