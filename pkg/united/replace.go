package united

import (
	"cmp"
	"slices"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/united/adapter"
)

// This file decides how far each child moves toward its aim in one plan. A subset of 4 is released with maxSurge 1 and
// maxUnavailable 0. Its old Deployment wants 0 pods, and its new one 4:
//
//	plan  old: have, serving  new: have, serving  spare  room  next: old, new
//	1     4, 4                0, 0                0      1     4, 1   only the surge may start
//	2     4, 4                1, 0                0      0     4, 1   nothing, until it serves
//	3     4, 4                1, 1                1      1     3, 2   one goes, and the next starts
//
// Spare is how many more pods serve than the subset's size, and so may go. Room is how many more may start. With
// maxUnavailable 1 and maxSurge 0, an allowance of 1 stands in for the spare, and there is room only in a later plan,
// once the old pod has really gone.
//
// Two things widen a subset's size. It holds pods while replicas that it has lost to another subset start there, and
// it runs stand-ins for a subset that is too full to start a surge.

func (s *subset) size() int { return s.allocated + s.held + s.standIns }

// shortfall is how many of the total do not serve in the subset that they are allocated to.
func (p *planner) shortfall() int {
	short := p.total
	for _, s := range p.subsets {
		short -= min(s.serving(), s.allocated)
	}
	return max(short, 0)
}

// hold keeps serving pods in subsets that have lost replicas to others, until those are ready.
// A plain scale-in holds none: no subset has gained.
func (p *planner) hold() {
	before := p.UnitedDeployment.Status.HeldReplicas
	var owed int
	for _, s := range p.subsets {
		owed += int(before[s.name]) + max(0, s.allocated-s.current)
	}
	owed = min(owed, p.shortfall())
	starting := p.stableStarting()
	for _, s := range p.subsets {
		surplus := s.mayServe() - s.allocated
		if !p.coverable(s) {
			// No stable pod can take over here from one that the grant has dropped, and a canary may never serve.
			surplus -= max(0, p.ungranted(s)-starting)
		}
		s.held = max(0, min(s.current+int(before[s.name])-s.allocated, surplus, owed))
		owed -= s.held
	}
}

// noSurge reports whether the template forbids any extra pod, which a Rollout and an edit of a subset then respect too.
func (p *planner) noSurge(s *subset) bool {
	pace := p.target.Kind.Pace(p.target.Template, max(s.allocated, 1))
	return s.spec != nil && pace.Surge == 0 && !pace.Recreate
}

// outgoing picks the children that make way at the pace of a release. The others keep their pods until the
// replacements serve: those of a subset that was edited, and with no Rollout, those of an earlier patch.
func (p *planner) outgoing(s *subset, sl *slot) bool {
	c := sl.child
	if s.spec == nil || c == nil || sl.have <= sl.want || c.Kind.InPlace() || c.Kind != p.target.Kind {
		return false
	}
	if p.noSurge(s) {
		return true
	}
	released := p.target
	if p.grant != nil {
		released = cmp.Or(p.Revisions[c.Revision], p.target)
	}
	return c.Revision != p.target.PodRevision(s.name) && c.Placement == Placement(released.subset(s.spec))
}

// lingering counts the pods that no child asks for any more, and that have yet to go. A child replaces one that is
// stopping without waiting for it.
func (s *subset) lingering() int {
	lingering := len(s.pods) + len(s.stoppingPods)
	for _, sl := range s.slots {
		if sl.child != nil {
			lingering -= min(len(tide.Filter(s.pods, sl.child.hasTemplateOf)), sl.have)
		}
	}
	return lingering
}

// blocked counts a subset's new pods that have no room until old ones go.
func (p *planner) blocked(s *subset) int {
	if p.noSurge(s) {
		return 0
	}
	return min(s.stuck, s.count(func(sl *slot) int {
		if p.outgoing(s, sl) {
			return max(0, sl.serving-sl.want)
		}
		return 0
	}))
}

// standIn lets a full subset get through a release with no dip: another runs extra pods of the
// stable revision, and for each that serves, an old pod may make room.
func (p *planner) standIn() {
	if p.stable == nil || p.stable.Kind.InPlace() {
		return
	}
	before := p.UnitedDeployment.Status.StandInReplicas
	short, need, running := p.shortfall(), 0, 0
	for _, s := range p.subsets {
		short, need, running = short-s.held, need+p.blocked(s), running+int(before[s.name])
	}
	if short > 0 && running > 0 {
		// Pods that have made room are not back yet. If the release is broken, it stops here.
		need = min(running, need+short)
	}

	hosts := tide.Filter(p.subsets,
		func(s *subset) bool { return s.spec != nil && (p.grant == nil || p.stable.Knows(s.name)) })
	extra := func(s *subset) int { return max(0, s.serving()-s.allocated-s.held) }
	for _, s := range hosts {
		s.standIns = min(int(before[s.name]), extra(s), need)
		need -= s.standIns
	}
	if i := slices.IndexFunc(hosts, func(s *subset) bool { return !s.full }); i >= 0 {
		hosts[i].standIns += need
	}

	credit := -short
	for _, s := range hosts {
		if s.standIns > 0 {
			p.slotFor(s, p.stable).want += s.standIns
			credit += min(s.standIns, extra(s))
		}
	}
	for _, s := range hosts {
		// Pods that are already missing here are covered too, or no further one could go.
		if n := max(0, min(p.blocked(s), credit)); n > 0 {
			s.covered, credit = n+max(0, s.allocated-s.serving()), credit-n
		}
	}
}

// pace is the template's own for a release, unless a Rollout sets it.
func (p *planner) pace(s *subset) adapter.Pace {
	switch {
	case !slices.ContainsFunc(s.slots, func(sl *slot) bool { return p.outgoing(s, sl) }) && len(s.stoppingPods) == 0,
		s.held > 0:
		return adapter.Pace{Surge: unlimited}
	case p.decreasesFirst(s):
		return adapter.Pace{Unavailable: s.allocated, Recreate: true}
	case p.grant == nil || p.noSurge(s):
		return p.target.Kind.Pace(p.target.Template, s.allocated)
	case p.grant.DecreaseFirst:
		// There may be no room for a surge, so pods must make way, but only as many as in an ordinary update.
		own := p.target.Kind.Pace(p.target.Template, s.allocated)
		return adapter.Pace{Surge: unlimited, Unavailable: max(own.Unavailable, 1)}
	}
	return adapter.Pace{Surge: unlimited}
}

// decreasesFirst reports whether all the pods that make way may go at once. That holds only for the source's pods that a
// batch replaces. Those of a release that is taken back, or of an earlier placement, may be the whole service.
func (p *planner) decreasesFirst(s *subset) bool {
	if p.grant == nil || !p.grant.DecreaseFirst || p.stable == nil || s.spec == nil || !p.splits(s) {
		return false
	}
	return !slices.ContainsFunc(s.slots, func(sl *slot) bool {
		return p.outgoing(s, sl) &&
			(sl.child.Revision != p.stable.PodRevision(s.name) || sl.child.Placement != Placement(p.stable.subset(s.spec)))
	})
}

// allowance is how many of a subset's pods may be missing while old ones make way. Adaptive moves
// missing pods to other subsets, where a release that fits nowhere must not hide them.
func (p *planner) allowance(s *subset, pace adapter.Pace) int {
	if p.Spec.Topology.ScheduleStrategy.Type != v1alpha1.ScheduleAdaptive || pace.Recreate {
		return pace.Unavailable + s.reserved
	}
	short := p.shortfall()
	// A reserved pod is excused only while another serves for it.
	excused := max(0, min(s.reserved, s.allocated-s.serving()-short)-s.covered)
	for _, o := range p.subsets {
		short -= o.held + min(p.pace(o).Unavailable, max(0, o.allocated-o.serving()))
	}
	return max(0, pace.Unavailable-max(0, short)) + excused
}

// replace moves each child of a subset toward its aim, as far as it can without losing serving pods.
func (p *planner) replace(s *subset) {
	pace := p.pace(s)
	// A pod of the stable revision that does not serve yet is more likely to than its replacement.
	isStable := func(sl *slot) bool {
		return p.stable != nil &&
			(sl.revision == p.stable || sl.child != nil && sl.child.Revision == p.stable.PodRevision(s.name))
	}
	spare := s.serving() - s.size() + s.covered
	spareOrStarting := spare + s.count(func(sl *slot) int {
		if isStable(sl) {
			return sl.have - sl.serving
		}
		return 0
	})

	var releasing int
	for _, sl := range p.inOrderOfCutting(s) {
		sl.next = sl.have
		var allowance int
		if p.outgoing(s, sl) {
			allowance = p.allowance(s, pace)
			releasing += sl.have - sl.want
		}
		needed := sl.serving - spare - allowance // for the subset to keep its size
		idle := max(0, sl.have-max(sl.want, sl.serving, min(needed, sl.mayServe)))
		if isStable(sl) {
			idle = max(0, min(idle, spareOrStarting+allowance))
			spareOrStarting -= idle
		}
		sl.next -= idle
		if sl.next <= sl.serving {
			cut := max(0, min(sl.next-sl.want, spare+allowance))
			sl.next, spare, spareOrStarting = sl.next-cut, spare-cut, spareOrStarting-cut
		}
	}

	room := p.room(s, pace, releasing)
	for _, sl := range s.slots {
		switch {
		case sl.next >= sl.want:
		case sl.revision == p.target || p.noSurge(s):
			start := max(0, min(sl.want-sl.next, room))
			sl.next, room = sl.next+start, room-start
		default:
			sl.next = sl.want
		}
	}
	if p.coverable(s) && !pace.Recreate {
		p.coverWithStable(s)
	}
}

// room is how many more pods the subset may start, while so many have yet to make way.
func (p *planner) room(s *subset, pace adapter.Pace, releasing int) int {
	sameKind := !slices.ContainsFunc(s.slots,
		func(sl *slot) bool { return sl.child != nil && sl.child.Kind != p.target.Kind })
	switch {
	case pace.Recreate && p.splits(s) && (releasing > 0 || len(s.stoppingPods) > 0):
		return 0
	case p.noSurge(s) && sameKind:
		return s.size() - s.have() - s.lingering()
	case releasing > 0 && pace.Surge != unlimited:
		return s.size() + pace.Surge - s.count(func(sl *slot) int { return sl.next })
	}
	return unlimited
}
