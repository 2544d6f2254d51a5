package united

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
)

// This file takes a Deployment's pods over. Scaling the Deployment down would not last, since GitOps or its old HPA would
// scale it up again. So it is paused, which keeps it from making a ReplicaSet, and its ReplicaSet becomes ours. Then that
// shrinks as the children grow. Each step follows from the objects alone, so a crash loses nothing.

// adoptionPoll is how often the old pods are looked at, since they are not watched.
const adoptionPoll = 500 * time.Millisecond

// Predecessor is what ran the service before.
type Predecessor struct {
	// Deployment is that of spec.adoptDeployment, or nil.
	Deployment *appsv1.Deployment
	// ReplicaSets are those of an adoptable Deployment, and those that have been taken from it. Pods are theirs.
	ReplicaSets []*appsv1.ReplicaSet
	Pods        []*corev1.Pod
}

// Adoption is what to write to the predecessor, in this order.
type Adoption struct {
	Pause bool
	// Take become the UnitedDeployment's, in order.
	Take  []*appsv1.ReplicaSet
	Scale map[*appsv1.ReplicaSet]int
	// Finish scales the Deployment to 0, so that it does not look broken.
	Finish bool
	Delete []*appsv1.ReplicaSet
}

// WhyNotAdoptable is "" for a Deployment that may be taken over.
func WhyNotAdoptable(ud *v1alpha1.UnitedDeployment, d *appsv1.Deployment) string {
	switch owner := metav1.GetControllerOfNoCopy(d); {
	case owner != nil:
		return fmt.Sprintf("it belongs to %s %s", owner.Kind, owner.Name)
	case !equality.Semantic.DeepEqual(d.Spec.Selector, ud.Spec.Selector):
		return "its selector is not this UnitedDeployment's"
	}
	return ""
}

func sizeOf(rs *appsv1.ReplicaSet) int { return int(ptr.Deref(rs.Spec.Replicas, 1)) }

func (old Predecessor) replicas() (n int) {
	for _, rs := range old.ReplicaSets {
		n += sizeOf(rs)
	}
	return n
}

func (old Predecessor) count(rs *appsv1.ReplicaSet, match func(*corev1.Pod) bool) (n int) {
	for _, pod := range old.Pods {
		if metav1.IsControlledBy(pod, rs) && match(pod) {
			n++
		}
	}
	return n
}

func (p *planner) takeOver() {
	old := p.Predecessor
	var theirs, ours []*appsv1.ReplicaSet
	for _, rs := range old.ReplicaSets {
		if metav1.IsControlledBy(rs, p.UnitedDeployment) {
			ours = append(ours, rs)
		} else {
			theirs = append(theirs, rs)
		}
	}
	switch d := old.Deployment; {
	case d == nil || WhyNotAdoptable(p.UnitedDeployment, d) != "" || inRelease(theirs):
	case !d.Spec.Paused:
		p.Adoption.Pause = true
	case d.Status.ObservedGeneration >= d.Generation:
		// With no ReplicaSet that has pods, it would scale an earlier one up. So those go first.
		slices.SortStableFunc(theirs, func(a, b *appsv1.ReplicaSet) int { return sizeOf(a) - sizeOf(b) })
		p.Adoption.Take = theirs
	}
	if len(old.ReplicaSets) == 0 {
		return
	}
	p.passed(p.now.Add(adoptionPoll))

	// It never dips if it may surge.
	pace := p.target.Kind.Pace(p.target.Template, max(p.total, 1))
	if pace.Surge > 0 {
		pace.Unavailable = 0
	}
	p.shrinkPredecessor(ours, p.shortfall()-pace.Unavailable)
	var oldPods int
	for _, rs := range old.ReplicaSets {
		pods := max(sizeOf(rs), int(rs.Status.Replicas), old.count(rs, p.takesRoom))
		if oldPods += pods; pods == 0 && slices.Contains(ours, rs) && rs.Status.ObservedGeneration >= rs.Generation {
			p.Adoption.Delete = append(p.Adoption.Delete, rs)
		}
	}
	p.Adoption.Finish = old.Deployment != nil && old.Deployment.Spec.Paused &&
		len(p.Adoption.Delete) == len(old.ReplicaSets) &&
		WhyNotAdoptable(p.UnitedDeployment, old.Deployment) == ""
	switch {
	case oldPods > 0 && pace.Recreate:
		p.limitGrowth(0)
	case oldPods > 0:
		p.limitGrowth(p.total + pace.Surge - oldPods)
	}
}

// inRelease is true while a Deployment has pods of two revisions. It would grow one as soon as the other was taken.
func inRelease(replicaSets []*appsv1.ReplicaSet) bool {
	return len(tide.Filter(replicaSets, func(rs *appsv1.ReplicaSet) bool { return sizeOf(rs) > 0 })) > 1
}

func (p *planner) takesRoom(pod *corev1.Pod) bool {
	return !tide.Finished(pod) && !tide.Overdue(pod, p.now)
}

// shrinkPredecessor keeps so many old pods, those that are ready first. A ReplicaSet too removes its unready pods first.
func (p *planner) shrinkPredecessor(replicaSets []*appsv1.ReplicaSet, keep int) {
	ready, most := make([]int, len(replicaSets)), make([]int, len(replicaSets))
	for i, rs := range replicaSets {
		ready[i], most[i] = min(p.Predecessor.count(rs, tide.Ready), sizeOf(rs)), sizeOf(rs)
	}
	kept := make([]int, len(replicaSets))
	raise(kept, most, raise(kept, ready, keep))
	p.Adoption.Scale = map[*appsv1.ReplicaSet]int{}
	for i, rs := range replicaSets {
		if kept[i] < sizeOf(rs) {
			p.Adoption.Scale[rs] = kept[i]
		}
	}
}

// limitGrowth lets the children grow only until they have so many pods. The one that is furthest behind grows first.
func (p *planner) limitGrowth(pods int) {
	var growing []*slot
	aims := map[*slot]int{}
	for _, s := range p.subsets {
		pods -= s.have() + s.lingering()
		for _, sl := range s.slots {
			if sl.next > sl.have {
				growing, aims[sl], sl.next = append(growing, sl), sl.next, sl.have
			}
		}
	}
	for ; pods > 0 && len(growing) > 0; pods-- {
		sl := slices.MinFunc(growing, func(a, b *slot) int { return cmp.Compare(a.next*aims[b], b.next*aims[a]) })
		if sl.next == aims[sl] {
			return
		}
		sl.next++
	}
}

// reportAdoption counts the old pods as the service's, as an autoscaler does.
func (p *planner) reportAdoption(status *v1alpha1.UnitedDeploymentStatus) {
	old, name := p.Predecessor, p.Spec.AdoptDeployment
	for _, rs := range old.ReplicaSets {
		status.Replicas += rs.Status.Replicas
		status.ReadyReplicas += rs.Status.ReadyReplicas
	}
	set := func(done bool, reason, format string, args ...any) {
		p.set(&status.Conditions, Condition(v1alpha1.UnitedAdopted, done, reason, fmt.Sprintf(format, args...)))
	}
	theirs := func(rs *appsv1.ReplicaSet) bool { return metav1.IsControlledBy(rs, old.Deployment) }
	switch d := old.Deployment; {
	case d != nil && WhyNotAdoptable(p.UnitedDeployment, d) != "":
		set(false, "NotAdoptable", "Deployment %s is left alone, because %s", name, WhyNotAdoptable(p.UnitedDeployment, d))
	case d != nil && inRelease(tide.Filter(old.ReplicaSets, theirs)):
		set(false, "WaitingForRelease", "Deployment %s has pods of two revisions. Let its release end, or undo it", name)
	case len(old.ReplicaSets) > 0:
		set(false, "Adopting", "%d old pods are kept until their replacements are ready", old.replicas())
	case d != nil:
		set(true, "Adopted", "Deployment %s runs no pod, and may be deleted", name)
	case name != "":
		set(true, "NoDeployment", "There is no Deployment %s", name)
	default:
		meta.RemoveStatusCondition(&status.Conditions, v1alpha1.UnitedAdopted)
	}
}
