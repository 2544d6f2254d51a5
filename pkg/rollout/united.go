package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/united"
)

// United is a UnitedDeployment as its Rollout sees it. A run covers the subsets whose pods it changes, and no other.
type United struct {
	*v1alpha1.UnitedDeployment
	Rollout *v1alpha1.Rollout
	Pods    []*corev1.Pod
	// Revisions holds those of RevisionNames that exist.
	Revisions map[string]*united.Revision
	// Now is the time of the view. Unset, no pod is overdue.
	Now time.Time
}

// RevisionNames returns those that Grant and View may look at.
func (u *United) RevisionNames() []string {
	s := &u.Rollout.Status
	names := sets.New(u.target(), s.LastTargetRevision, s.LastSourceRevision)
	if OrderOf(u.Rollout) == nil {
		names.Insert(u.sources()...)
	}
	if grant, _ := united.GrantOf(u.UnitedDeployment); grant != nil {
		names.Insert(grant.Revision)
	}
	return sets.List(names.Delete(""))
}

func (u *United) target() string {
	if name := u.Rollout.Spec.TargetRevisionName; name != v1alpha1.LatestRevision {
		return name
	}
	return u.Status.UpdateStatus.UpdatedRevision
}

// sources are the revisions that a new run could leave, the likeliest first.
func (u *United) sources() []string {
	if grant, _ := united.GrantOf(u.UnitedDeployment); grant != nil {
		return []string{u.Rollout.Status.StableRevision, grant.Source}
	}
	return []string{u.Rollout.Status.StableRevision, u.Status.CurrentRevision}
}

// revision stands in for one that does not exist.
func (u *United) revision(name string) *united.Revision {
	return cmp.Or(u.Revisions[name], &united.Revision{Name: name})
}

// leaves reports whether a run between two revisions leaves a subset's pods as they are.
func (u *United) leaves(source, target, subset string) bool {
	return source != target && u.revision(source).SamePods(u.revision(target), subset)
}

func (u *United) samePods(a, b string) bool {
	differs := func(s v1alpha1.Subset) bool { return !u.revision(a).SamePods(u.revision(b), s.Name) }
	return !slices.ContainsFunc(u.Spec.Topology.Subsets, differs)
}

// sizes returns the allocations of the subsets that a run covers, and the sum of the others'.
func (u *United) sizes(source, target string) (covered map[string]int, left int) {
	planned := u.Status.PlannedReplicas
	if len(planned) == 0 {
		planned = u.Status.SubsetReplicas
	}
	covered = map[string]int{}
	for name, n := range planned {
		covered[name] = int(n)
	}
	for _, subset := range u.Status.SubsetStatuses {
		covered[subset.Name] = max(0, covered[subset.Name]-int(subset.ReservedPods)) // they would never count as ready
	}
	for name, size := range covered {
		if u.leaves(source, target, name) {
			left += size
			delete(covered, name)
		}
	}
	return covered, left
}

// Grant turns an order into shares. Named are the pods of order.First that still run.
func (u *United) Grant(order *Order, named []*corev1.Pod) *united.Grant {
	grant := &united.Grant{
		Rollout: u.Rollout.Name, Revision: order.Target, Source: order.Source, DecreaseFirst: order.DecreaseFirst,
	}
	if order.Source == order.Target {
		return grant
	}
	sizes, left := u.sizes(order.Source, order.Target)
	have := u.revision(order.Target).CountBySubset(u.Pods)
	if old, _ := united.GrantOf(u.UnitedDeployment); old != nil && u.samePods(old.Revision, order.Target) {
		old.Revision = order.Target
		total, err := united.Total(&u.Spec)
		if err == nil && total-left < order.Size && old.Source == order.Source && old.Rollout == u.Rollout.Name {
			return old // the order has yet to follow a scale-in
		}
		have = old.Replicas
	}
	due := order.TargetReplicas + order.Left
	for name := range sizes {
		due -= have[name]
	}
	var first []string
	for _, pod := range named[max(0, len(named)-max(due, 0)):] {
		first = append(first, pod.Labels[v1alpha1.LabelSubset])
	}
	grant.Replicas, grant.Sizes = Share(order.TargetReplicas, sizes, have, first), sizes
	return grant
}

// View counts the pods. The order may be nil. With an error, the view cannot be acted on yet.
func (u *United) View(order *Order) (View, error) {
	view := View{OwnsSize: true, SelfPaced: true}
	valid := meta.FindStatusCondition(u.Status.Conditions, v1alpha1.UnitedValid)
	if valid == nil || u.Status.ObservedGeneration != u.Generation {
		return view, errors.New("the UnitedDeployment's controller has yet to see its spec")
	}
	view.Target = u.target()
	view.SamePods = u.samePods(view.Target, u.Rollout.Status.LastTargetRevision)
	total, err := united.Total(&u.Spec)
	if err != nil {
		return view, err
	}

	source, target, counted := u.Rollout.Status.LastSourceRevision, u.Rollout.Status.LastTargetRevision, view.Target
	switch {
	case order != nil:
		counted = order.Target
	case u.Revisions[view.Target] == nil:
		return view, fmt.Errorf("the UnitedDeployment has no revision %q", view.Target)
	default:
		view.Running = u.running(view.Target)
		source, target = view.Running, view.Target
	}
	_, view.Untouched = u.sizes(source, target)
	view.Size = max(total-view.Untouched, 0)
	for _, pod := range u.Pods {
		switch {
		case tide.Finished(pod), tide.Overdue(pod, u.Now), pod.Labels[v1alpha1.LabelReservedPod] == "true":
		case !u.revision(counted).Runs(pod):
			view.Old++
			if pod.DeletionTimestamp != nil {
				view.Until = tide.Earliest(view.Until, tide.OverdueAt(pod))
			}
		case pod.DeletionTimestamp == nil && !u.leaves(source, target, pod.Labels[v1alpha1.LabelSubset]):
			view.Updated++
			if tide.Ready(pod) {
				view.Ready++
			}
		}
	}
	if valid.Status != metav1.ConditionTrue && order != nil {
		return view, errors.New("the UnitedDeployment is not valid. " + valid.Message)
	}
	return view, nil
}

// running is the revision that a new run would leave. If no pod would be replaced, as in a first deployment, there is
// nothing to gate, and it is the target itself.
func (u *United) running(target string) string {
	// One pod that is not ready keeps the current revision from moving on, even once no pod runs it.
	grant, _ := united.GrantOf(u.UnitedDeployment)
	other := func(pod *corev1.Pod) bool { return !u.revision(target).Runs(pod) }
	if grant == nil && u.Rollout.Status.StableRevision == "" && slices.ContainsFunc(u.Pods, tide.Ready) &&
		!slices.ContainsFunc(u.Pods, other) {
		return target
	}
	for _, name := range u.sources() {
		if u.Revisions[name] == nil {
			continue
		}
		if u.samePods(name, target) {
			break
		}
		return name
	}
	return target
}
