package reclaim

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// nodeChoice picks the nodes to take back for waiting pods, one after another.
type nodeChoice struct {
	*state.Cluster
	candidates []*Candidate
	// need is about how many are wanted.
	need     int
	breakTie func(a, b *Candidate) int
	zones    map[*state.Pool]*ZoneBalance
	// alike holds the candidates of each pool, zone and size, least loss first.
	alike [][]*Candidate
}

func newNodeChoice(c *state.Cluster, candidates []*Candidate, waiting []*state.PodSet) *nodeChoice {
	ch := &nodeChoice{
		Cluster: c, candidates: candidates, need: nodesFor(waiting, candidates[0].Pool.Unit),
		breakTie: servesSooner(candidates, waiting), zones: map[*state.Pool]*ZoneBalance{},
	}
	for _, p := range c.Pools {
		ch.zones[p] = BalanceZones(c, p)
	}
	ch.rank()
	return ch
}

// roughSize is equal for nodes of about the same size.
type roughSize struct{ cores, gibibytes, others int64 }

func roughSizeOf(n *state.Node) roughSize {
	size := roughSize{cores: n.Size.MilliCPU / 1000, gibibytes: n.Size.Memory >> 30}
	for name, amount := range n.Size.All() {
		if strings.Contains(string(name), "/") { // an extended resource, or devices
			size.others += int64(amount)
		}
	}
	return size
}

// rank prices the candidates. That is due again whenever a group has been broken.
func (ch *nodeChoice) rank() {
	type kind struct {
		pool *state.Pool
		zone string
		size roughSize
	}
	RankByLoss(ch.Cluster, ch.candidates, ch.need, ch.breakTie)
	index := map[kind]int{}
	ch.alike = nil
	for i, cand := range ch.candidates {
		cand.rank = i
		k := kind{cand.Pool, cand.Zone, roughSizeOf(cand.Node)}
		if _, ok := index[k]; !ok {
			index[k] = len(ch.alike)
			ch.alike = append(ch.alike, nil)
		}
		ch.alike[index[k]] = append(ch.alike[index[k]], cand)
	}
}

func (ch *nodeChoice) take(cand *Candidate) {
	cand.chosen, cand.earlier = true, cand.Placed
	if !ch.CountsAsOnline(cand.Node) {
		ch.zones[cand.Pool].Add(cand.Node)
	}
}

// best picks a node for the next pod of a set. Of the rivals, the one that takes the most pods wins, unless one is
// empty, or it would lose work for good. It returns nil if there is no such pod or node.
func (ch *nodeChoice) best(ps *state.PodSet, waiting []*state.PodSet) *Candidate {
	if len(ps.Pods) == 0 {
		return nil
	}
	rivals := ch.rivalsFor(ps.Pods[0])
	if len(rivals) == 0 {
		return nil
	}
	gain := map[*Candidate]float64{}
	if len(rivals) > 1 {
		for _, cand := range rivals {
			gain[cand] = gainOf(ch.Cluster, cand, waiting)
		}
	}
	return slices.MinFunc(rivals, func(a, b *Candidate) int {
		return cmp.Or(
			tide.TrueFirst(a.loss == state.NoLoss, b.loss == state.NoLoss),
			tide.TrueFirst(!a.loss.ForGood, !b.loss.ForGood),
			cmp.Compare(gain[b], gain[a]),
			a.loss.Compare(b.loss),
			cmp.Compare(a.Size.MilliCPU, b.Size.MilliCPU),
			cmp.Compare(a.rank, b.rank))
	})
}

// rivalsFor returns the cheapest node of each size that fits the pod. Of each pool's zones that have such a node, only
// those furthest below their share count.
func (ch *nodeChoice) rivalsFor(pod *tide.Pod) []*Candidate {
	shortfall := func(alike []*Candidate) float64 { return ch.zones[alike[0].Pool].shortfall(alike[0].Node) }
	slices.SortStableFunc(ch.alike, func(a, b []*Candidate) int { return cmp.Compare(shortfall(b), shortfall(a)) })
	greatest, bySize := map[*state.Pool]float64{}, map[roughSize]*Candidate{}
	for _, alike := range ch.alike {
		most, found := greatest[alike[0].Pool]
		if found && shortfall(alike) < most-zoneTolerance {
			continue
		}
		cheapest := cheapestFor(ch.Cluster, pod, alike)
		if cheapest == nil {
			continue
		}
		if !found {
			greatest[cheapest.Pool] = shortfall(alike)
		}
		if size := roughSizeOf(cheapest.Node); bySize[size] == nil || cheapest.rank < bySize[size].rank {
			bySize[size] = cheapest
		}
	}
	return slices.Collect(maps.Values(bySize))
}

func cheapestFor(c *state.Cluster, pod *tide.Pod, ranked []*Candidate) *Candidate {
	// Emptied nodes of one topology domain look alike to a coupled pod, so one refusal serves for all.
	refusing, alone := sets.New[string](), pod.Alone()
	for _, cand := range ranked {
		if cand.chosen || !cand.Allocatable.Covers(pod.Requests) {
			continue
		}
		domain := domainOf(pod, cand.Node)
		if refusing.Has(domain) || !c.WouldFit(alone, cand.Node, cand.reclaimed(c)) {
			continue
		}
		if !pod.Coupled || c.WouldFit(pod, cand.Node, cand.reclaimed(c)) {
			return cand
		}
		refusing.Insert(domain)
	}
	return nil
}

func domainOf(pod *tide.Pod, n *state.Node) string {
	// Emptied nodes still differ in their own pods, to which this one may be drawn.
	drawn := pod.Spec.Affinity != nil && pod.Spec.Affinity.PodAffinity != nil
	var values []string
	for _, key := range tide.TopologyKeys(pod.Pod) {
		if key != corev1.LabelHostname || n.State() != tide.Offline || drawn {
			values = append(values, n.Labels[key])
		}
	}
	return strings.Join(values, "/")
}

// gainOf is how much of the demand the candidate would take. Every pod counts for something, even
// one that asks for nothing.
func gainOf(c *state.Cluster, cand *Candidate, waiting []*state.PodSet) float64 {
	c.Fork()
	defer c.Revert()
	c.SetView(cand.Node, cand.reclaimed(c))
	var gain float64
	for _, pod := range c.Fill(cand.Node, waiting) {
		gain += max(pod.Requests.Share(c.Unit), 1e-3)
	}
	return gain
}
