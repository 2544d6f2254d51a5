package lend

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/forecast"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/reclaim"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// Need compares what a pool has online with what it must have.
type Need struct {
	// Size and Load are of the scarcest resource, in average nodes.
	plan.Size
	Load float64
	pool *state.Pool
	// requests are those of the online pods. overloaded is true while they use more than a node has.
	requests   tide.Resources
	overloaded bool
	// targets begin with the scarcest resource. There are more only where the members differ in what they have.
	targets []target
	// capacity and nodes are online, or on their way there.
	capacity tide.Resources
	nodes    int
	// samples holds online pods of different shapes.
	samples []*tide.Pod
}

// target is how much of one resource must be online, in average nodes.
type target struct {
	resource corev1.ResourceName
	// rare is true if only some members have the resource.
	rare bool
	load float64
	plan.Size
}

// inNodes measures one resource in average nodes.
func (nd *Need) inNodes(r tide.Resources, resource corev1.ResourceName) float64 {
	if unit := nd.pool.Unit.Get(resource); unit > 0 {
		return r.Get(resource) / unit
	}
	return 0
}

// capacityOf is what a node gives while it is online. One under pressure, or tainted against every
// service, has no free room to give.
func (nd *Need) capacityOf(n *state.Node) tide.Resources {
	tolerated := len(nd.samples) == 0 || slices.ContainsFunc(nd.samples, func(pod *tide.Pod) bool {
		return nd.pool.ToleratesOthers(pod.Spec.Tolerations, n.Node.Node)
	})
	if !tolerated || n.Pressured && n.Record.State.Side() == tide.OnlineSide {
		return n.OnlineRequests.Plus(podSlots(len(n.WithoutHelpers(n.OnlinePods))))
	}
	return n.Size
}

func podSlots(pods int) tide.Resources {
	return tide.Amount{Name: corev1.ResourcePods, Value: float64(pods)}.Resources()
}

func (nd *Need) add(n *state.Node) {
	nd.capacity = nd.capacity.Plus(nd.capacityOf(n))
	nd.nodes++
}

func (nd *Need) remove(n *state.Node) {
	nd.capacity = nd.capacity.Minus(nd.capacityOf(n))
	nd.nodes--
}

// shortfall is how many average nodes a target lacks.
func (nd *Need) shortfall(t target) float64 { return t.Capacity - nd.inNodes(nd.capacity, t.resource) }

func (nd *Need) met() bool {
	short := func(t target) bool { return nd.shortfall(t) > plan.Epsilon }
	return nd.nodes >= nd.Nodes && !slices.ContainsFunc(nd.targets, short)
}

// helps reports whether the node has something that the pool lacks online.
func (nd *Need) helps(n *state.Node) bool {
	capacity := nd.capacityOf(n)
	return slices.ContainsFunc(nd.targets, func(t target) bool {
		return capacity.Get(t.resource) > 0 && (nd.nodes < nd.Nodes || nd.shortfall(t) > plan.Epsilon)
	})
}

// next picks a candidate that helps, or returns -1. Those with a rare resource that is short go first, since they bring
// the common ones too.
func (nd *Need) next(candidates []*reclaim.Candidate, zones *reclaim.ZoneBalance) int {
	for _, t := range nd.targets {
		if !t.rare || nd.shortfall(t) <= plan.Epsilon {
			continue
		}
		if i := zones.Next(candidates, func(n *state.Node) bool { return nd.capacityOf(n).Get(t.resource) > 0 }); i >= 0 {
			return i
		}
	}
	return zones.Next(candidates, nd.helps)
}

// canSpare reports whether the pool can do without an online node, now and soon.
func (nd *Need) canSpare(n *state.Node) bool {
	capacity := nd.capacityOf(n)
	return nd.nodes > nd.Nodes && !slices.ContainsFunc(nd.targets, func(t target) bool {
		own := nd.inNodes(capacity, t.resource)
		return !t.Spares(nd.nodes, nd.inNodes(nd.capacity, t.resource)-own) && (own > 0 || len(nd.targets) == 1)
	})
}

func measureNeed(c *state.Cluster, p *state.Pool) Need {
	nd := Need{pool: p}
	var requests tide.Resources
	var podCount int
	shapes := sets.New[tide.Shape]()
	for _, n := range p.Members {
		if !n.Usable {
			continue
		}
		placed, replaced := tide.Filter(n.Placed, state.IsOnline), tide.Filter(n.MovingPods, c.HasReplacement)
		if n.State() == tide.Offline {
			replaced = n.OnlinePods // its guests need no online room
		}
		requests = requests.Plus(n.OnlineRequests).Plus(state.SumRequests(placed)).Minus(state.SumRequests(replaced))
		// Even a helper's pod slot would round up to a whole node.
		running, coming := n.WithoutHelpers(n.OnlinePods), n.WithoutHelpers(placed)
		podCount += len(running) + len(coming) - len(n.WithoutHelpers(replaced))
		for _, pods := range [][]*tide.Pod{running, coming} {
			if len(pods) > 0 && !shapes.Has(pods[0].Shape) {
				shapes.Insert(pods[0].Shape)
				nd.samples = append(nd.samples, pods[0])
			}
		}
		// Pressure always lasts for the cooldown, so only what outlasts that is demand.
		if n.Pressured && n.State() == tide.Online && n.Report.Over() && n.RunsServices() {
			nd.overloaded = nd.overloaded || c.Reached(n.Report.Since.Add(p.Cooldown))
		}
	}
	nd.requests = requests.Plus(podSlots(podCount))
	nd.setTargets(c)
	for _, n := range p.Members {
		if c.CountsAsOnline(n) {
			nd.add(n)
		}
	}
	return nd
}

func (nd *Need) setTargets(c *state.Cluster) {
	p := nd.pool
	nd.targets = nd.scarceResources()
	for i := range nd.targets {
		var ahead forecast.Outlook
		if i == 0 {
			ahead = c.Forecasts[p.Name].Outlook
		}
		nd.targets[i].Size = plan.SizeFor(p.Pool, len(p.Members), nd.targets[i].load, ahead, c.Now)
	}
	if nd.overloaded {
		nd.targets[0].Capacity++
	}
	nd.Size, nd.Load = nd.targets[0].Size, nd.targets[0].load
}

// without is the need if some of the online pods were gone.
func (nd *Need) without(c *state.Cluster, pods []*tide.Pod) Need {
	less := *nd
	less.requests = nd.requests.Minus(state.SumRequests(pods)).Minus(podSlots(len(pods)))
	less.setTargets(c)
	return less
}

// scarceResources returns the scarcest of the resources that every member has, and each that only some have and that
// services use, such as the GPUs of a mixed pool. The scarcest comes first.
func (nd *Need) scarceResources() []target {
	targets := []target{{resource: corev1.ResourceCPU}}
	for resource := range nd.requests.All() {
		t := target{resource: resource, load: nd.inNodes(nd.requests, resource)}
		switch {
		case t.load <= 0:
		case slices.ContainsFunc(nd.pool.Members, func(n *state.Node) bool { return n.Allocatable.Get(resource) == 0 }):
			t.rare = true
			targets = append(targets, t)
		case t.load > targets[0].load:
			targets[0] = t
		}
	}
	slices.SortStableFunc(targets, func(a, b target) int { return cmp.Compare(b.load, a.load) })
	return targets
}
