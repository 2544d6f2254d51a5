package plan

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/pkg/tide"
)

// need compares what a pool has online with what it must have.
type need struct {
	Size
	// load is the online demand in average nodes, measured by the scarcer of CPU and memory.
	load     float64
	byMemory bool
	// capacity and nodes are online, or on their way there.
	capacity float64
	nodes    int
	// services holds an online pod of each shape.
	services []*tide.Pod
}

func averageSize(hosts []*host) tide.Resources {
	var sum tide.Resources
	for _, h := range hosts {
		sum = sum.Plus(h.Size)
	}
	n := int64(max(len(hosts), 1))
	return tide.Resources{MilliCPU: sum.MilliCPU / n, Memory: sum.Memory / n}
}

// inNodes measures resources in average nodes.
func (pl *pool) inNodes(r tide.Resources) float64 {
	if pl.need.byMemory {
		return tide.Resources{Memory: r.Memory}.Share(pl.unit)
	}
	return tide.Resources{MilliCPU: r.MilliCPU}.Share(pl.unit)
}

// worth is the capacity that an online node gives. One under pressure, or tainted against every
// service, has no free room to give.
func (pl *pool) worth(h *host) float64 {
	open := len(pl.need.services) == 0 || slices.ContainsFunc(pl.need.services, func(pod *tide.Pod) bool {
		return pl.ToleratesOthers(pod.Spec.Tolerations, h.Node.Node)
	})
	if !open || h.pressured && h.Record.State.Side() == tide.OnlineSide {
		return pl.inNodes(requested(h.Pods, isServing))
	}
	return pl.inNodes(h.Size)
}

func (p *planner) countsAsOnline(h *host) bool {
	return h.Usable && (h.next.State == tide.Online || p.expected(h))
}

func (p *planner) measure(pl *pool) {
	var demand tide.Resources
	var strained bool
	shapes := sets.New[tide.Shape]()
	for _, h := range pl.members {
		if !h.Usable {
			continue
		}
		for _, pods := range [][]*tide.Pod{h.Pods, h.placed} {
			demand = demand.Plus(requested(pods, isServing))
			if i := slices.IndexFunc(pods, isServing); i >= 0 && !shapes.Has(pods[i].Shape) {
				shapes.Insert(pods[i].Shape)
				pl.need.services = append(pl.need.services, pods[i])
			}
		}
		// Pressure always lasts for the cooldown, so only what outlasts that is demand.
		strained = strained || h.pressured && h.next.State == tide.Online && h.Report.Over() &&
			slices.ContainsFunc(h.Pods, isServing) && p.passed(h.Report.Since.Add(pl.Cooldown))
	}
	pl.need.load = demand.Share(pl.unit)
	pl.need.byMemory = pl.need.load > pl.inNodes(demand)
	pl.need.Size = SizeFor(pl.Pool, len(pl.members), pl.need.load, p.Forecasts[pl.Name].Outlook, p.now)
	pl.Load = pl.need.load
	p.wakeAt(pl.need.Until)
	if strained {
		pl.need.Capacity++
	}
	for _, h := range pick(pl.members, p.countsAsOnline) {
		pl.need.capacity += pl.worth(h)
		pl.need.nodes++
	}
}

func (n *need) met(capacity float64, nodes int) bool {
	return capacity >= n.Capacity-slack && nodes >= n.Nodes
}

// spares reports whether the pool can do without an online node's worth.
func (n *need) spares(worth float64) bool {
	return n.met(n.capacity-worth, n.nodes-1) && n.capacity-worth >= n.Soon-slack
}

// keepHeadroom takes nodes back until the pool has the size that it must.
func (p *planner) keepHeadroom(pl *pool) {
	p.measure(pl)
	n := &pl.need
	if n.met(n.capacity, n.nodes) {
		return
	}
	candidates := p.candidates(func(h *host) bool {
		return h.pool == pl && h.next.Reserve == tide.NoSide && (h.next.State == tide.Lending && h.Pin != tide.OfflineSide || h.reclaimable()) && pl.worth(h) > 0
	})
	short := max(1, int(math.Ceil(n.Capacity-n.capacity)), n.Nodes-n.nodes)
	rank := func() {
		p.rank(candidates, short)
		if len(pl.Object.Status.NextReclaims) > 0 {
			// Long jobs have been steered away from the nodes that were announced, so those go first.
			slices.SortStableFunc(candidates, func(a, b *candidate) int {
				return cmp.Or(cmp.Compare(a.loss.priority, b.loss.priority), cmp.Compare(a.loss.gangs, b.loss.gangs), cmp.Compare(a.Name, b.Name))
			})
		}
	}
	rank()
	for len(candidates) > 0 && !n.met(n.capacity, n.nodes) {
		h := candidates[0].host
		if candidates = candidates[1:]; p.lose(h) {
			rank()
		}
		p.takeBack(h, p.shortOf(pl))
		n.capacity += pl.worth(h)
		n.nodes++
	}
}

func (p *planner) shortOf(pl *pool) string {
	switch ahead := p.Forecasts[pl.Name]; {
	case pl.need.nodes < pl.need.Nodes && len(pl.Windows) > 0:
		return fmt.Sprintf("a window wants %d nodes online", pl.need.Nodes)
	case ahead.Active() && pl.need.capacity < ahead.Need:
		return "the forecast expects the load to rise"
	}
	return "the pool needs more free online capacity"
}

// keepNeeded marks the nodes that an autoscaler must not remove: reserves, handovers, and online
// nodes while the pool keeps more of them than its load fills.
func (p *planner) keepNeeded(pl *pool) {
	for _, h := range slices.Concat(pl.members, pl.parting) {
		h.next.Keep = h.next.Reserve != tide.NoSide || h.next.State.InHandover()
	}
	online, _ := pl.Reserves(len(pl.members))
	if max(pl.need.Capacity, pl.need.Soon) <= pl.need.load+slack && pl.need.Nodes <= online {
		return
	}
	hosts := pick(pl.members, p.countsAsOnline)
	slices.SortStableFunc(hosts, func(a, b *host) int {
		return cmp.Or(trueFirst(a.next.Keep, b.next.Keep), trueFirst(slices.ContainsFunc(a.Pods, isServing), slices.ContainsFunc(b.Pods, isServing)),
			trueFirst(a.Record.Keep, b.Record.Keep))
	})
	for _, h := range hosts[:min(len(hosts), pl.Wanted)] {
		h.next.Keep = true
	}
}
