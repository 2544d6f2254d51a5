package united

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/united/adapter"
)

// slotFor returns the slot that runs a revision in the subset as it is now, and marks it as wanted.
func (p *planner) slotFor(s *subset, rev *Revision) *slot {
	i := slices.IndexFunc(s.slots, func(sl *slot) bool {
		if sl.child == nil {
			return sl.revision.Kind == rev.Kind && (rev.Kind.InPlace() || sl.revision.SamePods(rev, s.name))
		}
		return sl.child.Kind == rev.Kind && sl.child.Object.GetName() == p.childName(s, rev)
	})
	if i < 0 {
		i, s.slots = len(s.slots), append(s.slots, &slot{})
	}
	s.slots[i].revision = cmp.Or(s.slots[i].revision, rev)
	return s.slots[i]
}

// childName is ChildName, but a child that has pods under its full name keeps that.
func (p *planner) childName(s *subset, rev *Revision) string {
	for _, sl := range s.slots {
		c := sl.child
		if c != nil && s.spec.ChildName == "" && c.Kind == rev.Kind && c.Kind.InPlace() && c.Replicas > 0 &&
			c.Object.GetName() == p.Name+"-"+s.name {
			return c.Object.GetName()
		}
	}
	return ChildName(p.UnitedDeployment, s.spec, rev)
}

// splits reports whether the subset's pods are divided between two revisions, or may be.
func (p *planner) splits(s *subset) bool {
	return p.stable == nil || !p.stable.SamePods(p.target, s.name) && (p.grant == nil || p.stable.Knows(s.name))
}

// aim divides a subset's allocation among revisions.
func (p *planner) aim(s *subset) error {
	if s.spec == nil {
		return nil
	}
	// A bad template or patch must be found before any pod makes way for it.
	if _, err := Render(p.UnitedDeployment, s.spec, p.Revisions[p.Newest], adapter.Settings{}); err != nil {
		return err
	}
	if p.grant != nil && !p.target.Knows(s.name) {
		return nil // its pods are being taken back
	}
	target := p.slotFor(s, p.target)
	switch {
	case p.grant == nil:
		s.partition = min(int(p.Spec.UpdateStrategy.ManualUpdate.Partitions[s.name]), s.allocated)
	case p.splits(s):
		s.partition = max(0, s.allocated-p.granted(s))
	}

	switch {
	case p.stable == nil:
		target.want = s.allocated - s.partition
	case !p.splits(s) || s.partition == 0 || p.target.Kind.InPlace() && p.target.Kind == p.stable.Kind:
		target.want = s.allocated
	case p.grant != nil:
		target.want, p.slotFor(s, p.stable).want = s.allocated-s.partition, s.partition
	default:
		p.keepOld(s, target)
	}
	if slices.ContainsFunc(s.slots, func(sl *slot) bool { return p.abandoned(s, sl) }) {
		p.slotFor(s, p.stable) // to cover for them, even where the grant leaves it no share
	}
	return nil
}

// keepOld holds a partition with the old pods that there are. Like a StatefulSet's, it turns no
// new pod back.
func (p *planner) keepOld(s *subset, target *slot) {
	old := min(s.partition, max(s.have()-target.have, s.allocated-target.have))
	target.want = s.allocated - old

	existing := slices.DeleteFunc(slices.Clone(s.slots), func(sl *slot) bool { return sl == target })
	slices.SortStableFunc(existing, func(a, b *slot) int { return b.serving - a.serving })
	for _, sl := range existing {
		rev := p.Revisions[sl.child.Revision]
		if sl.child.Revision == p.stable.PodRevision(s.name) {
			rev = p.stable
		}
		if rev != nil && !rev.SamePods(p.target, s.name) && old > 0 {
			kept := min(sl.have, old)
			p.slotFor(s, rev).want += kept
			old -= kept
		}
	}
	if old > 0 {
		p.slotFor(s, p.stable).want += old
	}
}

// write turns a subset's slots into writes, those that shrink a child last.
func (p *planner) write(s *subset) error {
	var shrinking []Write
	for _, sl := range s.slots {
		w := Write{Subset: s.name, Child: sl.child, Replicas: sl.next}
		if sl.revision != nil {
			var err error
			w.Desired, err = p.render(s, sl)
			if err != nil {
				return err
			}
		}
		if sl.revision == nil || sl.next < sl.have {
			shrinking = append(shrinking, w)
		} else {
			p.Writes = append(p.Writes, w)
		}
	}
	p.Writes = append(p.Writes, shrinking...)
	return nil
}

func (p *planner) render(s *subset, sl *slot) (*unstructured.Unstructured, error) {
	d := division{template: sl.revision}
	if sl.revision.Kind.InPlace() {
		d = p.divideInPlace(s, sl)
		p.unblock(s, sl, d)
	}
	placements := sets.New(Placement(d.template.subset(s.spec)))
	if d.fallback != nil {
		placements.Insert(Placement(d.fallback.subset(s.spec)))
	}
	moves := func(pod *corev1.Pod) bool { return !placements.Has(pod.Labels[v1alpha1.LabelPlacement]) }
	child, err := Render(p.UnitedDeployment, s.spec, d.template, adapter.Settings{
		Replicas: sl.next, Spare: s.reserved, Partition: d.partition, Moving: slices.ContainsFunc(s.pods, moves),
	})
	if err != nil {
		return nil, err
	}
	child.SetName(p.childName(s, sl.revision))
	if note := fallbackNote(sl.child, s.pods); note != "" && p.grant != nil {
		child.SetAnnotations(labels.Merge(child.GetAnnotations(), labels.Set{v1alpha1.AnnotationFallback: note}))
	}
	return child, keepSelector(child, s, sl)
}
