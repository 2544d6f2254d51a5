package united

import (
	"cmp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/united/adapter"
)

// A StatefulSet or a CloneSet runs two revisions in one object: its template, and below its partition the fallback,
// which is its status.currentRevision. It keeps a grant only with help:
//
//   - A pod that is already new stays so when the partition rises above it, as it does in a scale-out. Such pods count
//     against the grant, and those beyond it are deleted.
//   - Once all its pods are new, the target becomes the fallback. If the child then grows, the roles are reversed: the
//     source is its template, and the partition holds the new pods.
//   - An ordered StatefulSet changes its size only while every pod is ready, so a canary that is not must make way.

// division is how a child is to divide its pods.
type division struct {
	template *Revision
	// fallback is nil where no grant is being kept.
	fallback  *Revision
	partition int
	// strays are pods that the child would leave on the wrong revision.
	strays []*corev1.Pod
}

// fallbackNote is the value of AnnotationFallback, or "" if it is not known. The annotation remembers it for when no
// pod shows it any more.
func fallbackNote(c *Child, pods []*corev1.Pod) string {
	if c == nil || c.CurrentRevision == "" {
		return ""
	}
	prefix := c.CurrentRevision + "="
	if note := c.Object.GetAnnotations()[v1alpha1.AnnotationFallback]; strings.HasPrefix(note, prefix) {
		return note
	}
	for _, pod := range pods {
		// A CloneSet may label its pods with the end of the name alone.
		hash := pod.Labels[appsv1.ControllerRevisionHashLabelKey]
		if hash != "" && strings.HasSuffix(c.CurrentRevision, hash) && metav1.IsControlledBy(pod, c.Object) {
			return prefix + pod.Labels[v1alpha1.LabelRevision]
		}
	}
	if c.Observed && c.CurrentRevision == c.UpdateRevision {
		return prefix + c.Revision
	}
	return ""
}

func (p *planner) divideInPlace(s *subset, sl *slot) division {
	switch {
	case p.stable == nil || p.stable.Kind != p.target.Kind:
		return division{template: sl.revision}
	case p.grant == nil && s.partition > 0:
		// A partition keeps pods on a revision that the child has had, so a new child starts on the old one. Held pods
		// are old too.
		manual := division{template: p.target, partition: s.partition + max(0, sl.next-s.allocated)}
		if sl.child == nil && p.splits(s) {
			manual.template = p.stable
		}
		return manual
	case p.grant != nil && !p.stable.Knows(s.name) && sl.child != nil && sl.next > s.allocated:
		// A subset that the release adds has no source to hold pods on, so it keeps its template until they have gone.
		return division{template: cmp.Or(p.Revisions[sl.child.Revision], p.target)}
	case p.grant == nil || !p.splits(s):
		return division{template: p.target}
	}

	c, granted, source := sl.child, min(p.granted(s), sl.next), p.stable.PodRevision(s.name)
	if c == nil && granted == sl.next && granted > 0 {
		return division{template: p.target}
	}
	if c == nil || granted == 0 || c.Revision == source && !c.Observed && c.CurrentRevision == "" {
		return division{template: p.stable}
	}
	ordinals := adapter.OrdinalsOf(c.Kind, c.Object)
	ch := inPlaceChild{ordinals: ordinals, pods: c.controlled(s.pods), replicas: sl.next, granted: granted}
	_, fallback, _ := strings.Cut(fallbackNote(c, s.pods), "=")
	switch fallback = cmp.Or(fallback, source); {
	case ordinals.OnDelete:
		return ch.onDelete(p.stable, p.target)
	case fallback == source:
		return ch.forward(p.stable, p.target)
	case granted == sl.next:
		return division{template: p.target}
	case fallback == p.target.PodRevision(s.name):
		return ch.reversed(p.stable, p.target)
	}
	// The fallback is of a release that was given up. It changes once every pod has returned to the source.
	return division{template: p.stable}
}

func (c *Child) controlled(pods []*corev1.Pod) []*corev1.Pod {
	return tide.Filter(pods, func(pod *corev1.Pod) bool { return metav1.IsControlledBy(pod, c.Object) })
}

// inPlaceChild is a child that is to have so many replicas, of which granted run the target.
type inPlaceChild struct {
	ordinals          adapter.Ordinals
	pods              []*corev1.Pod
	replicas, granted int
}

// podsWhere returns the pods that match, those that are not ready first, and then by position.
func (c inPlaceChild) podsWhere(match func(pod *corev1.Pod, position int) bool) []*corev1.Pod {
	pods := tide.Filter(c.pods, func(pod *corev1.Pod) bool { return match(pod, c.ordinals.Position(pod)) })
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		ready := func(pod *corev1.Pod) int { return map[bool]int{true: 1}[tide.Ready(pod)] }
		return cmp.Or(ready(a)-ready(b), c.ordinals.Position(a)-c.ordinals.Position(b), cmp.Compare(a.Name, b.Name))
	})
	return pods
}

// resizing reports whether an ordered child has yet to make its last pod, or to remove those beyond it.
func (c inPlaceChild) resizing() (growing, shrinking bool) {
	last := -1
	for _, pod := range c.pods {
		last = max(last, c.ordinals.Position(pod))
	}
	ordered := c.ordinals.Positional && c.ordinals.Ordered
	return ordered && last < c.replicas-1, ordered && last >= c.replicas
}

// forward has the target as the template.
func (c inPlaceChild) forward(source, target *Revision) division {
	d := division{template: target, fallback: source, partition: c.replicas - c.granted}
	below := func(pod *corev1.Pod, position int) bool { return target.Runs(pod) && position < d.partition }
	// New pods beyond its size count until they stop, since it may make a missing pod first.
	outside := func(pod *corev1.Pod, position int) bool {
		return below(pod, position) || target.Runs(pod) && position >= c.replicas
	}
	for c.ordinals.Positional && d.partition < c.replicas && len(c.podsWhere(outside))+c.replicas-d.partition > c.granted {
		d.partition++
	}
	// Only the last pod can be unready without holding up another.
	growing, shrinking := c.resizing()
	if growing {
		d.partition = max(d.partition, c.replicas-1)
	} else if shrinking {
		d.partition = c.replicas
	}

	early := c.podsWhere(func(pod *corev1.Pod, position int) bool {
		return below(pod, position) || !c.ordinals.Positional && target.Runs(pod)
	})
	for i, pod := range early {
		if i < len(early)-c.granted || (growing || shrinking) && !tide.Ready(pod) {
			d.strays = append(d.strays, pod)
		}
	}
	d.strays = append(d.strays, c.podsWhere(func(pod *corev1.Pod, position int) bool {
		return !source.Runs(pod) && !target.Runs(pod) && position < d.partition
	})...)
	return d
}

// reversed has the source as the template.
func (c inPlaceChild) reversed(source, target *Revision) division {
	d := division{template: source, fallback: target, partition: c.granted}
	if growing, shrinking := c.resizing(); growing || shrinking {
		// The partition stops at the first pod that is not both new and ready.
		for position := range c.granted {
			serves := func(pod *corev1.Pod, at int) bool { return at == position && target.Runs(pod) && tide.Ready(pod) }
			if len(c.podsWhere(serves)) == 0 {
				d.partition = position
				break
			}
		}
	}
	d.strays = c.podsWhere(func(pod *corev1.Pod, position int) bool { return !target.Runs(pod) && position < d.partition })
	if !c.ordinals.Positional {
		d.strays = d.strays[:max(0, len(d.strays)-(c.replicas-c.granted))]
	}
	return d
}

// onDelete has no partition, and leaves deletions to its user. The template is what the next pod should run.
func (c inPlaceChild) onDelete(source, target *Revision) division {
	updated := len(c.podsWhere(func(pod *corev1.Pod, _ int) bool { return target.Runs(pod) }))
	if c.granted == c.replicas || updated < c.granted && updated+c.replicas-len(c.pods) <= c.granted {
		return division{template: target}
	}
	return division{template: source}
}

// unblock acts only once the child's controller has seen the division, or a pod would come back as it was.
func (p *planner) unblock(s *subset, sl *slot, d division) {
	c := sl.child
	if c == nil || !c.Observed || c.Revision != d.template.PodRevision(s.name) ||
		c.Placement != Placement(d.template.subset(s.spec)) || c.Partition != d.partition && d.fallback != nil {
		return
	}
	own := c.controlled(s.pods)
	p.Blocking = append(p.Blocking, adapter.ToUnblock(c.Kind, c.Object, own, c.hasTemplateOf)...)

	// A stray that serves goes only while all others do, as in the child's own update.
	unready := func(pod *corev1.Pod) bool { return !tide.Ready(pod) }
	whole := sl.serving == sl.next && len(own) == sl.next && sl.have == sl.next && !slices.ContainsFunc(own, unready)
	for i, pod := range d.strays {
		if unready(pod) || whole && i == 0 {
			p.Blocking = append(p.Blocking, pod)
		}
	}
}
