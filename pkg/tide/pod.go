package tide

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
)

// StopMargin is how long past its deadline a pod may take to go before nobody counts on it.
const StopMargin = 5 * time.Second

// Pod is a pod with all that is worked out from it. It is never changed once made. What a plan asks of every pod is
// here, since to reach into each corev1.Pod would take most of its time.
type Pod struct {
	*corev1.Pod
	Side     Side
	Requests Resources
	// Shape is equal for pods that fit the same nodes and count the same for other pods.
	Shape Shape
	// Workload is the UID of its controller, if it has one.
	Workload types.UID
	Group    Group
	// Bound is when it was given its node, to the second.
	Bound time.Time
	// CheckpointInterval is 0 if it does not say that it saves its work.
	CheckpointInterval time.Duration
	Priority           int32
	// Coupled is true if where the pod fits depends on the pods of other nodes.
	Coupled bool
	// Unschedulable is true once a scheduler has tried it and failed.
	Ready, Unschedulable bool
	// Moving is true while it is being replaced first.
	Moving bool
	// DeletedFirst is true while it has the deletion cost of an undone move.
	DeletedFirst bool
	// Resizing is true while its kubelet puts off a resize for want of room.
	Resizing bool
	// RunsOnce is true if nobody would run its work again.
	RunsOnce bool
	// Essential is true if its Group cannot run without it.
	Essential           bool
	Stateful, HasDriver bool
}

// NewPod digests a pod.
func (ps Pools) NewPod(pod *corev1.Pod) *Pod {
	requests := Requests(pod)
	p := &Pod{
		Pod:           pod,
		Side:          ps.SideOf(pod),
		Requests:      ResourcesOf(requests),
		Shape:         shapeOf(pod, requests),
		Bound:         pod.CreationTimestamp.Time,
		Priority:      corev1helpers.PodPriority(pod),
		Coupled:       len(TopologyKeys(pod)) > 0,
		Ready:         Ready(pod),
		Unschedulable: Unschedulable(pod),
		Moving:        MovingFrom(pod) != "",
		DeletedFirst:  DeletedFirst(pod),
		RunsOnce:      runsOnce(pod),
		Stateful:      IsStateful(pod),
		HasDriver:     DriverOf(pod) != "",
	}
	p.Resizing = pod.DeletionTimestamp == nil && Condition(pod, corev1.PodResizePending).Reason == corev1.PodReasonDeferred
	p.Group, p.Essential = GroupOf(pod)
	p.CheckpointInterval, _ = CheckpointInterval(pod) // doctor names one that cannot be read
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		p.Workload = owner.UID
	}
	if c := Condition(pod, corev1.PodScheduled); c.Status == corev1.ConditionTrue {
		p.Bound = Later(p.Bound, c.LastTransitionTime.Time)
	}
	return p
}

// Key is the pod's namespace/name.
func (p *Pod) Key() string { return p.Namespace + "/" + p.Name }

// OverdueAt is when a terminating pod should have stopped. One on a lost node never does, and nothing waits longer.
func OverdueAt(pod *corev1.Pod) time.Time { return pod.DeletionTimestamp.Add(StopMargin) }

// Overdue reports whether the pod is terminating, and that time has come.
func Overdue(pod *corev1.Pod, now time.Time) bool {
	return pod.DeletionTimestamp != nil && !now.Before(OverdueAt(pod))
}

// Leaving reports whether the pod is stopping and its room can be expected soon.
func (p *Pod) Leaving(now time.Time) bool { return p.DeletionTimestamp != nil && !Overdue(p.Pod, now) }

// Stuck reports whether the pod should have gone by now and still takes its room.
func (p *Pod) Stuck(now time.Time) bool { return Overdue(p.Pod, now) && !p.Stopped() }

// Stopped reports whether the kubelet is done with the pod, so that only a finalizer keeps it.
func (p *Pod) Stopped() bool {
	return p.DeletionGracePeriodSeconds != nil && *p.DeletionGracePeriodSeconds == 0
}

// Requests is what the scheduler counts for a pod.
func Requests(pod *corev1.Pod) corev1.ResourceList {
	return resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{UseStatusResources: true})
}

// DefaultedRequests are those that a container of a template has once it is a pod's. The API server gives a pod its
// limits as requests, but not a template.
func DefaultedRequests(r corev1.ResourceRequirements) corev1.ResourceList {
	if len(r.Limits) == 0 {
		return r.Requests
	}
	requests := maps.Clone(r.Limits)
	maps.Copy(requests, r.Requests)
	return requests
}

// DefaultRequests does that to every container of a template's copy.
func DefaultRequests(spec *corev1.PodSpec) {
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			containers[i].Resources.Requests = DefaultedRequests(containers[i].Resources)
		}
	}
}

// IsServer reports whether the pod is Tidegate's own controller or scheduler, by the manifests' labels.
func IsServer(pod *corev1.Pod) bool {
	component := pod.Labels["app.kubernetes.io/component"]
	return pod.Labels["app.kubernetes.io/name"] == "tidegate" && (component == "controller" || component == "scheduler")
}

// Finished reports whether the pod has ended and holds no room.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Ready reports whether the pod serves and is not being stopped.
func Ready(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && Condition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

// NeverReady reports whether the pod has been unready ever since it started.
func (p *Pod) NeverReady() bool {
	started := ptr.Deref(p.Status.StartTime, metav1.NewTime(p.Bound))
	// Times are whole seconds, and a kubelet sets these two a moment apart.
	return !p.Ready && !Condition(p.Pod, corev1.PodReady).LastTransitionTime.After(started.Add(time.Second))
}

// HoldsData reports whether a volume is on a disk, and is deleted with the pod.
func HoldsData(v corev1.Volume) bool {
	return v.EmptyDir != nil && v.EmptyDir.Medium == corev1.StorageMediumDefault || v.Ephemeral != nil
}

// IsStateful reports whether the pod is a StatefulSet's, of Kubernetes or of Kruise. A LeaderWorkerSet uses those only
// for their names.
func IsStateful(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == "StatefulSet" && pod.Labels[LabelLeaderWorkerSet] == ""
}

// Unschedulable reports whether a scheduler has found no node for a pod that still wants one.
func Unschedulable(pod *corev1.Pod) bool {
	c := Condition(pod, corev1.PodScheduled)
	return pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil &&
		c.Status == corev1.ConditionFalse && c.Reason == corev1.PodReasonUnschedulable
}

// Preempted reports whether a scheduler has stopped the pod to make room for another.
func Preempted(pod *corev1.Pod) bool {
	c := Condition(pod, corev1.DisruptionTarget)
	return pod.DeletionTimestamp != nil && c.Status == corev1.ConditionTrue &&
		c.Reason == corev1.PodReasonPreemptionByScheduler
}

// PendingSince is when the pod began to wait for a node, as far as the pod itself tells.
func PendingSince(pod *corev1.Pod) time.Time {
	return Later(pod.CreationTimestamp.Time, Condition(pod, corev1.PodScheduled).LastTransitionTime.Time)
}

// Condition returns the pod's condition of that type, or an empty one.
func Condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); i >= 0 {
		return pod.Status.Conditions[i]
	}
	return corev1.PodCondition{}
}

// Tolerates reports whether any of the tolerations covers the taint.
func Tolerates(tolerations []corev1.Toleration, taint corev1.Taint) bool {
	return corev1helpers.TolerationsTolerateTaint(klog.Background(), tolerations, &taint, false)
}

// ToleratesAsMarked is Tolerates for one of a pool's taints, whose NoExecute may be on a node as NoSchedule.
func ToleratesAsMarked(tolerations []corev1.Toleration, taint corev1.Taint) bool {
	return Tolerates(tolerations, taint) && ToleratesAsNoSchedule(tolerations, taint)
}

// ToleratesAsNoSchedule is Tolerates for the taint with that effect, whichever it has.
func ToleratesAsNoSchedule(tolerations []corev1.Toleration, taint corev1.Taint) bool {
	taint.Effect = corev1.TaintEffectNoSchedule
	return Tolerates(tolerations, taint)
}

// Repels reports whether the node has a hard taint that the tolerations do not cover.
func Repels(node *corev1.Node, tolerations []corev1.Toleration) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return isHard(t) && !Tolerates(tolerations, t)
	})
}

func isHard(t corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }

// ToleratesOthers reports whether the tolerations cover every hard taint that is not the pool's.
func (p *Pool) ToleratesOthers(tolerations []corev1.Toleration, node *corev1.Node) bool {
	return !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return isHard(t) && t.Key != p.EvictOnline.Key && t.Key != p.EvictOffline.Key &&
			!Tolerates(tolerations, t) && !slices.Contains(markedTaints(node), t.Key)
	})
}

// SelectedBy returns a test of whether the pod selects a member and tolerates its taints. The node must have the
// labels of the pod's side.
func (p *Pool) SelectedBy(pod *corev1.Pod) func(*corev1.Node) bool {
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
	return func(node *corev1.Node) bool {
		match, _ := affinity.Match(node)
		return match && p.ToleratesOthers(pod.Spec.Tolerations, node)
	}
}

// RequiresLabel reports whether the pod's node selector, or every term of its required node affinity,
// puts a condition on a node label.
func RequiresLabel(pod *corev1.Pod, key string) bool {
	_, selected := pod.Spec.NodeSelector[key]
	return selected || everyTermHas(pod, func(r corev1.NodeSelectorRequirement) bool { return r.Key == key })
}

// requiresValue reports whether the pod can run only on nodes that have this very label.
func requiresValue(pod *corev1.Pod, key, value string) bool {
	if selected, ok := pod.Spec.NodeSelector[key]; ok {
		return selected == value
	}
	return everyTermHas(pod, func(r corev1.NodeSelectorRequirement) bool {
		return r.Key == key && r.Operator == corev1.NodeSelectorOpIn && slices.Equal(r.Values, []string{value})
	})
}

// PinnedTo returns the one node on which the pod's node selector or required affinity lets it run: by its name, or else
// by its hostname label. Both are empty if there may be several.
func PinnedTo(pod *corev1.Pod) (name, hostname string) {
	terms := requiredNodeTerms(pod)
	hostname = cmp.Or(pod.Spec.NodeSelector[corev1.LabelHostname], soleValue(terms, corev1.LabelHostname))
	return soleValue(terms, metav1.ObjectNameField), hostname
}

func requiredNodeTerms(pod *corev1.Pod) []corev1.NodeSelectorTerm {
	affinity := ptr.Deref(ptr.Deref(pod.Spec.Affinity, corev1.Affinity{}).NodeAffinity, corev1.NodeAffinity{})
	return ptr.Deref(affinity.RequiredDuringSchedulingIgnoredDuringExecution, corev1.NodeSelector{}).NodeSelectorTerms
}

// soleValue returns the one value that every term requires of a field or a label, or "".
func soleValue(terms []corev1.NodeSelectorTerm, key string) (value string) {
	for _, term := range terms {
		all := term.MatchExpressions
		if key == metav1.ObjectNameField {
			all = term.MatchFields
		}
		i := slices.IndexFunc(all, func(r corev1.NodeSelectorRequirement) bool {
			return r.Key == key && r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1
		})
		if i < 0 || value != "" && value != all[i].Values[0] {
			return ""
		}
		value = all[i].Values[0]
	}
	return value
}

func everyTermHas(pod *corev1.Pod, match func(corev1.NodeSelectorRequirement) bool) bool {
	terms := requiredNodeTerms(pod)
	return len(terms) > 0 && !slices.ContainsFunc(terms, func(term corev1.NodeSelectorTerm) bool {
		return !slices.ContainsFunc(term.MatchExpressions, match)
	})
}

// TerminatingSince is when a pod was first deleted, or now if it has not been.
func TerminatingSince(pod *corev1.Pod, now time.Time) time.Time {
	if pod.DeletionTimestamp == nil {
		return now
	}
	return pod.DeletionTimestamp.Add(-time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second)
}

// GracePeriodSeconds is how long the pod asks to be given to stop.
func GracePeriodSeconds(pod *corev1.Pod) int64 {
	return ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
}

// HasNode reports whether the pod has been bound.
func (p *Pod) HasNode() bool { return p.Spec.NodeName != "" }

// LongestPending orders pods by when they began to wait for a node.
func LongestPending(a, b *Pod) int {
	return PendingSince(a.Pod).Compare(PendingSince(b.Pod))
}
