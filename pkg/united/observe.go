package united

import (
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
)

// reclaimPoll is how often a pod that awaits a reclaim is looked at, since nodes are not watched.
const reclaimPoll = time.Second

// subset is a subset as the plan sees and changes it.
type subset struct {
	name string
	// spec is nil for one that has left the spec.
	spec  *v1alpha1.Subset
	slots []*slot
	// pods are those that are neither stopping nor finished.
	pods []*corev1.Pod
	// stoppingPods have a node, and are within their grace period.
	stoppingPods []*corev1.Pod
	conditions   []metav1.Condition

	// stuck counts the unschedulable pods for which no room is on its way.
	stuck, reserved int
	wasFull, full   bool

	// current is the last allocation, and allocated the new one. That differs from planned, which the spec asks for,
	// while a new subset waits for a Rollout.
	current, planned, allocated int
	partition                   int
	// held and standIns are pods that it runs for other subsets, and covered those that others run for it.
	held, standIns, covered int
}

// slot is a child that exists or is wanted.
type slot struct {
	child *Child
	// revision is nil for a child that is being replaced.
	revision *Revision
	// have is its spec.replicas, of which serving do serve. Want is where it is going, and next
	// how far it gets with this plan.
	have, serving, want, next int
	// mayServe is serving, and the pods that may have become ready since. Only serving pods let others go, but
	// none of these is taken for idle.
	mayServe int
}

func (s *subset) count(of func(*slot) int) (n int) {
	for _, sl := range s.slots {
		n += of(sl)
	}
	return n
}

func (s *subset) have() int { return s.count(func(sl *slot) int { return sl.have }) }

func (s *subset) serving() int { return s.count(func(sl *slot) int { return sl.serving }) }

func (s *subset) mayServe() int { return s.count(func(sl *slot) int { return sl.mayServe }) }

func (p *planner) adaptive() v1alpha1.AdaptiveStrategy {
	return p.Spec.Topology.ScheduleStrategy.Adaptive
}

func (p *planner) reserving() bool { return p.adaptive().ReserveUnschedulablePods }

func (p *planner) recovery() time.Duration {
	return time.Duration(ptr.Deref(p.adaptive().UnschedulableDuration, 300)) * time.Second
}

func (p *planner) observe() {
	old, byName := &p.UnitedDeployment.Status, map[string]*subset{}
	get := func(name string) *subset {
		if byName[name] == nil {
			byName[name] = &subset{name: name}
			p.subsets = append(p.subsets, byName[name])
		}
		return byName[name]
	}
	for i := range p.Spec.Topology.Subsets {
		spec := &p.Spec.Topology.Subsets[i]
		get(spec.Name).spec = spec
	}
	for _, child := range p.Children {
		s := get(child.Subset)
		s.slots = append(s.slots, &slot{child: withMovingPods(child, p.Pods), have: child.Desired})
	}
	for _, pod := range p.Pods {
		switch s := byName[pod.Labels[v1alpha1.LabelSubset]]; {
		case s == nil || tide.Finished(pod):
		case pod.DeletionTimestamp == nil:
			s.pods = append(s.pods, pod)
		case pod.Spec.NodeName != "" && !p.passed(tide.OverdueAt(pod)):
			s.stoppingPods = append(s.stoppingPods, pod)
		}
	}
	for _, status := range old.SubsetStatuses {
		if s := byName[status.Name]; s != nil {
			s.conditions = slices.Clone(status.Conditions)
		}
	}

	for _, s := range p.subsets {
		for _, sl := range s.slots {
			sl.serving, sl.mayServe = sl.child.serving(s.pods)
		}
		current, known := old.SubsetReplicas[s.name]
		s.current = int(current)
		if !known && old.HeldReplicas[s.name] == 0 {
			s.current = s.have()
		}
		p.judge(s)
	}
}

// withMovingPods adds to a child's status the ready pods that a drain is replacing first. A Deployment counts only
// the pods of its ReplicaSets, and so reads one short for each.
func withMovingPods(child *Child, pods []*corev1.Pod) *Child {
	counted := *child
	for _, pod := range pods {
		if tide.MovingFrom(pod) != "" && tide.Ready(pod) && metav1.IsControlledBy(pod, child.Object) {
			counted.Ready, counted.Available = min(counted.Ready+1, child.Desired), min(counted.Available+1, child.Desired)
		}
	}
	return &counted
}

// serving bounds how many of a child's pods serve. Either its status or its pods may lag, so the least believes
// whichever says less, and the most whichever says more. A ready pod gets traffic before minReadySeconds have passed.
func (c *Child) serving(pods []*corev1.Pod) (least, most int) {
	var ofTemplate, controlled int
	for _, pod := range pods {
		switch {
		case !tide.Ready(pod):
		case !c.Kind.InPlace() && c.hasTemplateOf(pod):
			ofTemplate++
		case metav1.IsControlledBy(pod, c.Object):
			controlled++
		}
	}
	least = min(c.Available, c.Desired)
	if !c.Kind.InPlace() && c.Placement != "" {
		least = min(least, ofTemplate)
	}
	return least, min(max(ofTemplate+controlled, c.Ready, c.Available), c.Desired)
}

// hasTemplateOf reports whether the pod was made from the child's present template.
func (c *Child) hasTemplateOf(pod *corev1.Pod) bool {
	return pod.Labels[v1alpha1.LabelRevision] == c.Revision && pod.Labels[v1alpha1.LabelPlacement] == c.Placement
}

// judge finds out whether a subset is full.
func (p *planner) judge(s *subset) {
	condition := meta.FindStatusCondition(s.conditions, v1alpha1.SubsetSchedulable)
	addedLater := condition == nil && len(p.UnitedDeployment.Status.SubsetStatuses) > 0
	s.wasFull = condition != nil && condition.Status == metav1.ConditionFalse || addedLater && p.reserving()

	coming := len(s.stoppingPods)
	for _, pod := range s.pods {
		stuck := p.isStuck(pod)
		if stuck && coming > 0 {
			stuck, coming = false, coming-1
		}
		if stuck {
			s.stuck++
		}
		if p.reserving() && p.reserve(pod, stuck, s.wasFull) {
			s.reserved++
		}
	}
	switch {
	case p.reserving():
		if s.wasFull {
			s.reserved += max(0, s.current-len(s.pods)) // they will be, once they appear
		}
		s.full = s.reserved > 0
	case s.wasFull:
		s.full = !p.passed(condition.LastTransitionTime.Add(p.recovery())) || s.stuck > 0
	default:
		s.full = s.stuck > 0
	}
}

func (p *planner) isStuck(pod *corev1.Pod) bool {
	patience := time.Duration(ptr.Deref(p.adaptive().RescheduleCriticalSeconds, 0)) * time.Second
	if !tide.Unschedulable(pod) || patience > 0 && !p.passed(pod.CreationTimestamp.Add(patience)) {
		return false
	}
	if p.AwaitsReclaim(pod) {
		return p.passed(p.now.Add(reclaimPoll))
	}
	return true
}

// reserve reports whether another pod must stand in for this one, and has its label say so.
func (p *planner) reserve(pod *corev1.Pod, stuck, wasFull bool) bool {
	label, labelled := pod.Labels[v1alpha1.LabelReservedPod]
	reserved := stuck || label == "true" || !labelled && wasFull
	if reserved && tide.Ready(pod) && p.passed(tide.Condition(pod, corev1.PodReady).LastTransitionTime.Add(p.recovery())) {
		reserved = false
	}
	if label != strconv.FormatBool(reserved) {
		p.Reserve[pod] = reserved
	}
	return reserved
}

func (p *planner) standing(s *subset) Standing {
	// Pods that make way for an update come back, and must not be taken for a loss of room.
	var standIns int
	for _, n := range p.UnitedDeployment.Status.StandInReplicas {
		standIns += int(n)
	}
	standing := Standing{
		Current:  s.current,
		Placed:   min(s.current, len(s.pods)-s.stuck+standIns),
		Reserved: min(s.reserved, s.current),
		Full:     s.full,
	}
	if len(s.stoppingPods) > 0 || (len(s.slots) > 1 || s.hasAdoptedPods()) && s.stuck == 0 {
		standing.Placed = s.current
	}
	if p.reserving() {
		standing.Full = s.wasFull
	}
	return standing
}
