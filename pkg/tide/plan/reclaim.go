package plan

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/pkg/tide"
)

// candidate is a node that could be taken back.
type candidate struct {
	*host
	loss   loss
	online *tide.Node
	taken  bool
}

func (p *planner) candidates(eligible func(*host) bool) []*candidate {
	var all []*candidate
	for _, pl := range p.pools {
		for _, h := range pl.members {
			if p.movable(h) && eligible(h) {
				all = append(all, &candidate{host: h})
			}
		}
	}
	return all
}

func (p *planner) onlineView(c *candidate) *tide.Node {
	if c.online == nil {
		c.online = p.reclaimed(c.host)
	}
	return c.online
}

// reclaim takes the fewest candidates that hold the demand, and returns what none can hold.
//
// Each round, the largest pod that is left picks the cheapest node of each size that fits it. The
// one that then takes the most pods wins, unless one of them is empty.
func (p *planner) reclaim(demand []*group, candidates []*candidate) []*group {
	if len(demand) == 0 || len(candidates) == 0 {
		return demand
	}
	need := nodesFor(demand, candidates[0].pool.unit)
	p.rank(candidates, need)
	sizes := bySize(candidates)

	var chosen []*candidate
	var opened []*host
	before := map[*host]int{}
	// A coupled pod that fits nowhere may fit once others are placed, so go round until none does.
	for progress := true; progress; {
		progress = false
		for _, g := range demand {
			for len(g.pods) > 0 {
				if g.sample.Coupled && len(p.firstFit(slices.Concat(p.targets.hosts, opened)).pack([]*group{g})) == 0 {
					break
				}
				c := p.bestFor(g.pods[0], sizes, unplaced(demand))
				if c == nil {
					break
				}
				c.taken, before[c.host] = true, len(c.placed)
				p.show(c.host, p.onlineView(c))
				p.absorb(c.host, unplaced(demand))
				chosen, opened, progress = append(chosen, c), append(opened, c.host), true
				if p.lose(c.host) {
					p.rank(candidates, need)
					sizes = bySize(candidates)
				}
			}
		}
		progress = progress && slices.ContainsFunc(unplaced(demand), func(g *group) bool { return g.sample.Coupled })
	}

	for _, c := range p.prune(chosen, before) {
		pods := c.placed[before[c.host]:]
		cause := fmt.Sprintf("online pod %s needs it", pods[0].Key())
		if len(pods) > 1 {
			cause = fmt.Sprintf("%d online pods need it, among them %s", len(pods), pods[0].Key())
		}
		if c.next.State == tide.Online {
			p.enter(c.host, tide.Online, cause)
			c.next.Joined = time.Time{}
		}
		p.takeBack(c.host, cause)
	}
	return unplaced(demand)
}

func nodesFor(demand []*group, unit tide.Resources) int {
	var nodes float64
	for _, g := range demand {
		nodes += float64(len(g.pods)) * g.sample.Requests.Share(unit)
	}
	return max(1, int(math.Ceil(nodes)))
}

// bySize splits ranked candidates into lists of about the same size, each still ranked.
func bySize(candidates []*candidate) [][]*candidate {
	type size struct {
		cores, gibibytes, others int64
	}
	var lists [][]*candidate
	index := map[size]int{}
	for _, c := range candidates {
		s := size{cores: c.Size.MilliCPU / 1000, gibibytes: c.Size.Memory >> 30}
		for name, quantity := range c.Status.Allocatable {
			if strings.Contains(string(name), "/") { // an extended resource
				s.others += quantity.Value()
			}
		}
		if _, ok := index[s]; !ok {
			index[s], lists = len(lists), append(lists, nil)
		}
		lists[index[s]] = append(lists[index[s]], c)
	}
	return lists
}

func (p *planner) bestFor(pod *tide.Pod, sizes [][]*candidate, demand []*group) *candidate {
	var rivals []*candidate
	for _, list := range sizes {
		if c := p.cheapestFor(pod, list); c != nil {
			rivals = append(rivals, c)
		}
	}
	if len(rivals) == 0 {
		return nil
	}
	gain := map[*candidate]float64{}
	if len(rivals) > 1 {
		for _, c := range rivals {
			gain[c] = p.gain(c, demand)
		}
	}
	return slices.MinFunc(rivals, func(a, b *candidate) int {
		return cmp.Or(trueFirst(a.loss.none(), b.loss.none()), cmp.Compare(gain[b], gain[a]),
			a.loss.compare(b.loss), cmp.Compare(a.Size.MilliCPU, b.Size.MilliCPU))
	})
}

func (p *planner) cheapestFor(pod *tide.Pod, ranked []*candidate) *candidate {
	// Emptied nodes of one topology domain look alike to a coupled pod, so one refusal serves all.
	refusing, alone := sets.New[string](), pod.Alone()
	for _, c := range ranked {
		if c.taken || !c.Size.Covers(pod.Requests) || !p.wouldFit(alone, c.host, p.onlineView(c)) {
			continue
		}
		if !pod.Coupled {
			return c
		}
		if domain := domainOf(pod, c.host); !refusing.Has(domain) {
			if p.wouldFit(pod, c.host, p.onlineView(c)) {
				return c
			}
			refusing.Insert(domain)
		}
	}
	return nil
}

func domainOf(pod *tide.Pod, h *host) string {
	var values []string
	for _, key := range tide.TopologyKeys(pod.Pod) {
		if key != corev1.LabelHostname || h.next.State != tide.Offline {
			values = append(values, h.Labels[key])
		}
	}
	return strings.Join(values, "/")
}

// gain is how much of the demand the candidate would take. Every pod counts for something, even
// one that asks for nothing.
func (p *planner) gain(c *candidate, demand []*group) float64 {
	view, placed := c.view, c.placed
	p.show(c.host, p.onlineView(c))
	var gain float64
	for i, n := range p.fill(c.host, demand) {
		gain += float64(n) * max(demand[i].sample.Requests.Share(p.unit()), 1e-3)
	}
	c.placed = placed
	p.show(c.host, view)
	return gain
}

// prune gives up, dearest first, the chosen nodes whose pods fit on the others after all.
// Before holds how many pods each had been given before it was chosen.
func (p *planner) prune(chosen []*candidate, before map[*host]int) []*candidate {
	kept := slices.Clone(chosen)
	slices.SortStableFunc(chosen, func(a, b *candidate) int { return b.loss.compare(a.loss) })
	var free tide.Resources
	for _, c := range chosen {
		free = free.Plus(c.free)
	}
	for _, c := range chosen {
		placed, pods := c.placed, slices.Clone(c.placed[before[c.host]:])
		need := requested(pods, func(*tide.Pod) bool { return true })
		if !free.Minus(c.free).Covers(need) {
			continue
		}
		var others []*host
		for _, o := range kept {
			if o != c {
				others = append(others, o.host)
			}
		}
		spare := c.free
		c.placed = slices.Clone(placed[:before[c.host]])
		p.show(c.host, c.Node)
		if p.firstFit(others).moveAll(pods) {
			kept, free = slices.DeleteFunc(kept, func(o *candidate) bool { return o == c }), free.Minus(spare).Minus(need)
			continue
		}
		c.placed = placed
		p.show(c.host, p.onlineView(c))
	}
	return kept
}
