package plan

import (
	"cmp"
	"slices"

	"tidegate.dev/tidegate/pkg/tide"
)

// group is pods of one shape that still need a node.
type group struct {
	// sample stands for them all, even when none is left.
	sample *tide.Pod
	pods   []*tide.Pod
}

// groupByShape returns the largest shapes first, which is what makes first fit pack well.
func groupByShape(pods []*tide.Pod, unit tide.Resources) []*group {
	var groups []*group
	byShape := map[tide.Shape]*group{}
	for _, pod := range pods {
		g := byShape[pod.Shape]
		if g == nil {
			g = &group{sample: pod}
			byShape[pod.Shape], groups = g, append(groups, g)
		}
		g.pods = append(g.pods, pod)
	}
	slices.SortStableFunc(groups, func(a, b *group) int {
		return cmp.Compare(b.sample.Requests.Share(unit), a.sample.Requests.Share(unit))
	})
	return groups
}

func unplaced(groups []*group) []*group {
	return pick(groups, func(g *group) bool { return len(g.pods) > 0 })
}

// firstFit finds room in a list of hosts. It remembers where each shape last fitted, since hosts
// before that have only become fuller.
type firstFit struct {
	*planner
	hosts  []*host
	resume map[tide.Shape]int
}

func (p *planner) firstFit(hosts []*host) *firstFit {
	return &firstFit{planner: p, hosts: hosts, resume: map[tide.Shape]int{}}
}

// find returns the first open host that fits the pod and that allow, if given, accepts.
func (f *firstFit) find(pod *tide.Pod, allow func(*host) bool) *host {
	full := !pod.Coupled // a coupled pod may fit later where it does not now
	for i := f.resume[pod.Shape]; i < len(f.hosts); i++ {
		h := f.hosts[i]
		switch {
		case h.closed || !f.fits(pod, h):
			if full {
				f.resume[pod.Shape] = i + 1
			}
		case allow == nil || allow(h):
			return h
		default:
			full = false
		}
	}
	return nil
}

// forget must be called when a host gains room.
func (f *firstFit) forget() { clear(f.resume) }

// pack places all that fit and returns the rest.
func (f *firstFit) pack(groups []*group) []*group {
	for _, g := range groups {
		for len(g.pods) > 0 {
			h := f.find(g.pods[0], nil)
			if h == nil {
				break
			}
			f.put(g.pods[0], h)
			g.pods = g.pods[1:]
		}
	}
	return unplaced(groups)
}

// fill puts pods on one host until it is full, and returns how many it took from each group.
// The groups are not changed.
func (p *planner) fill(h *host, groups []*group) []int {
	taken := make([]int, len(groups))
	for i, g := range groups {
		for taken[i] < len(g.pods) && p.fits(g.pods[taken[i]], h) {
			p.put(g.pods[taken[i]], h)
			taken[i]++
		}
	}
	return taken
}

// absorb fills the host and removes what it took from the groups.
func (p *planner) absorb(h *host, groups []*group) {
	for i, n := range p.fill(h, groups) {
		groups[i].pods = groups[i].pods[n:]
	}
}

// wouldFit reports whether the pod fits another view of the host. The trial is left as it was.
func (p *planner) wouldFit(pod *tide.Pod, h *host, view *tide.Node) bool {
	if !view.Free.Covers(pod.Requests) {
		return false
	}
	defer p.show(h, h.view)
	p.show(h, view)
	return p.fits(pod, h)
}

// moveAll places every pod or none.
func (f *firstFit) moveAll(pods []*tide.Pod) bool {
	places := f.placeEach(pods)
	if len(places) < len(pods) {
		f.unplace(places)
	}
	return len(places) == len(pods)
}

// placeEach places pods in order until one does not fit, and returns where each went.
func (f *firstFit) placeEach(pods []*tide.Pod) []*host {
	var places []*host
	for _, pod := range pods {
		h := f.find(pod, nil)
		if h == nil {
			break
		}
		f.put(pod, h)
		places = append(places, h)
	}
	return places
}

func (f *firstFit) unplace(places []*host) {
	for _, h := range places {
		f.unput(h)
	}
	if len(places) > 0 {
		f.forget()
	}
}
