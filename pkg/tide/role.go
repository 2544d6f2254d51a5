package tide

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"tidegate.dev/tidegate/api/v1alpha1"
)

// This file answers what a pod is to a node. docs/concepts.md says the same under "Pods".

// SideOf classifies a pod. A pool in a dry run has no say beside one that would act on it.
func (ps Pools) SideOf(pod *corev1.Pod) Side {
	side := ps.SideAtRest(pod)
	if side == NoSide && MovingFrom(pod) != "" {
		// Only an online pod's move is seen to its end.
		if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == "Deployment" {
			return OnlineSide
		}
	}
	return side
}

// SideAtRest is SideOf once the pod is not being replaced first.
func (ps Pools) SideAtRest(pod *corev1.Pod) Side {
	if BelongsToNode(pod) {
		return NoSide
	}
	side := OnlineSide
	for _, p := range ps {
		switch {
		case p.DryRun && slices.ContainsFunc(ps, func(other *Pool) bool { return !other.DryRun }):
		case p.rules.belongToNode.match(pod):
			return NoSide
		case p.Admits(pod):
			side = OfflineSide
		}
	}
	return side
}

// BelongsToNode reports whether the pod itself says that it is its node's, as a DaemonSet's or a static one does. Those are
// never moved.
func BelongsToNode(pod *corev1.Pod) bool {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && (owner.Kind == "DaemonSet" || owner.Kind == "Node") {
		return true
	}
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return mirror || pod.Annotations[v1alpha1.AnnotationDaemonSetPod] == "true"
}

// RunsToCompletion reports whether the pod is meant to end by itself.
func RunsToCompletion(pod *corev1.Pod) bool {
	return pod.Spec.RestartPolicy == corev1.RestartPolicyNever || pod.Spec.RestartPolicy == corev1.RestartPolicyOnFailure
}

// RunsAnywhere reports whether an online pod has asked to run on the pool's lent nodes too. Tidegate's own do so only for
// want of another.
func (p *Pool) RunsAnywhere(pod *corev1.Pod) bool {
	return (ToleratesAsNoSchedule(pod.Spec.Tolerations, p.EvictOnline) || p.ToleratedBy(pod)) && !IsServer(pod)
}

// IsGuest reports whether an online pod may run on a lent node beside batch work. It runs anywhere, or is a helper that was
// sent to this very node: it asks for nothing, or was made when no scheduler could have put it there.
func (p *Pool) IsGuest(pod *Pod, r Record) bool {
	sent := pod.CreationTimestamp.After(r.Since.Add(StopMargin))
	return p.RunsAnywhere(pod.Pod) || pod.IsHelper() || RunsToCompletion(pod.Pod) && sent
}

// IsHelper reports whether an online pod asks for no CPU or memory, and runs to completion or has no controller.
func (p *Pod) IsHelper() bool {
	return p.Requests.MilliCPU == 0 && p.Requests.Memory == 0 && (p.Workload == "" || RunsToCompletion(p.Pod))
}

// IsBrief reports whether an online pod is a small one that should end soon, such as a cron job's. Those that come and go
// do not keep a surplus from lasting.
func (p *Pool) IsBrief(pod *Pod, node Resources, now time.Time) bool {
	const small = 0.25
	return RunsToCompletion(pod.Pod) && pod.Requests.Share(node) <= small && now.Before(pod.Bound.Add(p.LendAfter))
}

// NeverMoves reports whether the pool lists the pod as one that stays.
func (p *Pool) NeverMoves(pod *corev1.Pod) bool { return p.rules.neverMove.match(pod) }

// MayLose reports whether the pod's author or the pool lets it be moved away from a volume on its node.
func (p *Pool) MayLose(pod *corev1.Pod, volume string) bool {
	listed := strings.Fields(strings.ReplaceAll(pod.Annotations[v1alpha1.AnnotationSafeToEvictVolumes], ",", " "))
	return pod.Annotations[v1alpha1.AnnotationSafeToEvict] == "true" || p.rules.movable.match(pod) ||
		slices.Contains(listed, volume)
}

// podRules is v1alpha1.PodRules, parsed.
type podRules struct{ neverMove, movable, belongToNode podSelectors }

type podSelectors []podSelector

type podSelector struct {
	namespaces []string
	labels     labels.Selector
}

func (all podSelectors) match(pod *corev1.Pod) bool {
	return slices.ContainsFunc(all, func(s podSelector) bool {
		return (len(s.namespaces) == 0 || slices.Contains(s.namespaces, pod.Namespace)) &&
			s.labels.Matches(labels.Set(pod.Labels))
	})
}

// parseRules leaves out a selector that is not valid, and says so.
func parseRules(spec *v1alpha1.PodRules) (rules podRules, problem error) {
	parse := func(field string, list []v1alpha1.PodSelector) (parsed podSelectors) {
		for i, s := range list {
			selector, err := metav1.LabelSelectorAsSelector(cmp.Or(s.Selector, &metav1.LabelSelector{}))
			if err != nil {
				problem = fmt.Errorf("spec.pods.%s[%d].selector: %w", field, i, err)
				continue
			}
			parsed = append(parsed, podSelector{s.Namespaces, selector})
		}
		return parsed
	}
	rules = podRules{
		parse("neverMove", spec.NeverMove),
		parse("movable", spec.Movable),
		parse("belongToNode", spec.BelongToNode),
	}
	return rules, problem
}
