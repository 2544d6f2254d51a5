package united

// Under a grant a canary may never serve, and a Deployment subset must still have its size and keep its share. So its
// stable child runs a pod for each canary that does not serve, for each that it holds beyond the grant, and for each
// that is left from an abandoned release.

// coverable reports whether the subset may run more stable pods than its share.
func (p *planner) coverable(s *subset) bool {
	return p.grant != nil && p.stable != nil && p.stable.Knows(s.name) && !p.noSurge(s)
}

// ungranted counts the serving canaries that the grant no longer allows.
func (p *planner) ungranted(s *subset) int {
	if p.grant == nil || p.stable == nil || p.target.Kind.InPlace() || !p.splits(s) && p.stable.Knows(s.name) {
		return 0
	}
	return s.count(func(sl *slot) int {
		if sl.revision == p.target {
			return max(0, sl.serving-sl.want)
		}
		return 0
	})
}

// abandoned reports whether the slot runs a revision that is neither the grant's source nor its target.
func (p *planner) abandoned(s *subset, sl *slot) bool {
	if !p.coverable(s) || p.target.Kind.InPlace() || p.stable.Kind.InPlace() || sl.revision != nil {
		return false
	}
	return sl.child.Revision != p.stable.PodRevision(s.name) && sl.child.Revision != p.target.PodRevision(s.name)
}

// stableStarting counts the stable pods that are wanted in all subsets, and that do not serve yet.
func (p *planner) stableStarting() (n int) {
	for _, s := range p.subsets {
		if p.coverable(s) {
			n += max(0, s.allocated-s.serving())
			continue
		}
		for _, sl := range s.slots {
			if sl.revision == p.stable {
				n += max(0, sl.want-sl.serving)
			}
		}
	}
	return n
}

// inOrderOfCutting puts ungranted and abandoned canaries before the pods that cover for them.
func (p *planner) inOrderOfCutting(s *subset) []*slot {
	var canaries, others []*slot
	for _, sl := range s.slots {
		if sl.revision == p.target && p.ungranted(s) > 0 || p.abandoned(s, sl) {
			canaries = append(canaries, sl)
		} else {
			others = append(others, sl)
		}
	}
	return append(canaries, others...)
}

func (p *planner) coverWithStable(s *subset) {
	most := unlimited
	if p.grant.DecreaseFirst || s.full || len(p.UnitedDeployment.Status.StandInReplicas) > 0 {
		most = max(0, s.allocated-s.current) // old pods have made way on purpose, so only growth is covered
	}
	staying := s.serving() - p.ungranted(s)
	for _, sl := range s.slots {
		if p.abandoned(s, sl) {
			staying -= sl.serving
		}
	}
	for _, sl := range s.slots {
		if sl.revision == p.stable && sl.revision != p.target {
			others := staying - sl.serving
			missing := s.allocated + s.held - s.covered - others
			sl.next = max(sl.next, sl.have+min(missing-sl.have, most))
		}
	}
}
