package reclaim

import (
	"cmp"
	"slices"
	"time"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// This file keeps a gang from counting as demand, on either side, unless enough of it could run.

// gatherTime is how long after its newest pod was made a gang of unknown size is taken to be complete.
// Creation times are whole seconds, so that is at least one.
const gatherTime = 2 * time.Second

// WaitingGang is a gang with pods that want a node.
type WaitingGang struct {
	Name tide.Group
	// Pending are all its pods without a node, whether or not a scheduler has tried them.
	Pending []*tide.Pod
	running int
	newest  time.Time
}

// WaitingGangs returns the gangs of those pods that have no node, those of the highest priority and the oldest first.
func WaitingGangs(c *state.Cluster, pods []*tide.Pod) []*WaitingGang {
	var gangs []*WaitingGang
	byName := map[tide.Group]*WaitingGang{}
	for _, pod := range pods {
		if pod.Group.IsGang() && !pod.HasNode() && byName[pod.Group] == nil {
			byName[pod.Group] = &WaitingGang{Name: pod.Group}
			gangs = append(gangs, byName[pod.Group])
		}
	}
	if len(gangs) == 0 {
		return nil
	}
	for pod := range c.Pods() {
		switch g := byName[pod.Group]; {
		case g == nil || pod.DeletionTimestamp != nil:
		case pod.HasNode():
			g.running++
		default:
			g.Pending, g.newest = append(g.Pending, pod), tide.Later(g.newest, pod.CreationTimestamp.Time)
		}
	}
	gangs = tide.Filter(gangs, func(g *WaitingGang) bool { return len(g.Pending) > 0 })
	slices.SortStableFunc(gangs, func(a, b *WaitingGang) int {
		return cmp.Or(cmp.Compare(b.Pending[0].Priority, a.Pending[0].Priority), a.newest.Compare(b.newest))
	})
	return gangs
}

// FindBlockedGangs tries the gangs one after another on the nodes that offer returns, and says why those that
// could not run do not count. Whatever offer changes is reverted.
func FindBlockedGangs(c *state.Cluster, gangs []*WaitingGang, offer func() []*state.Node) map[tide.Group]plan.Cause {
	if len(gangs) == 0 {
		return nil
	}
	c.Fork()
	defer c.Revert()
	room, blocked := state.NewFirstFit(offer()), map[tide.Group]plan.Cause{}
	for _, g := range gangs {
		c.Fork()
		cause := tryPlaceGang(c, g, room)
		c.CommitIf(cause.None())
		if !cause.None() {
			blocked[g.Name] = cause
		}
	}
	return blocked
}

// tryPlaceGang places the gang's pods, or says why too few of them could run.
func tryPlaceGang(c *state.Cluster, g *WaitingGang, room *state.FirstFit) plan.Cause {
	live := g.running + len(g.Pending)
	size, stated := c.GangSize(g.Pending[0], live)
	if complete := g.newest.Add(gatherTime); !stated && !c.Reached(complete) {
		return plan.Because(plan.ReasonGangIncomplete, "the pods of its group, %s, are still being made", g.Name).
			Lasting(complete)
	}
	if live < size {
		return plan.Because(plan.ReasonGangIncomplete,
			"its group, %s, has %d of the %d pods that it needs", g.Name, live, size)
	}
	could := g.running + len(room.Pack(c, state.PodSetsOf(g.Pending, c.Unit)))
	if could < size {
		return plan.Because(plan.ReasonGangTooLarge,
			"its group, %s, needs %d pods, and only %d could run", g.Name, size, could)
	}
	return plan.Cause{}
}

// SplitByGang takes out the pods whose gang is blocked, and makes a decision of each.
func SplitByGang(pods []*tide.Pod, blocked map[tide.Group]plan.Cause) (others []*tide.Pod, decisions []plan.Decision) {
	for _, pod := range pods {
		if cause, ok := blocked[pod.Group]; ok && !pod.HasNode() {
			decisions = append(decisions, plan.Decision{Pod: pod, Cause: cause})
		} else {
			others = append(others, pod)
		}
	}
	return others, decisions
}

// allRoomForServices takes back every node that could be, and returns them after those that are online.
func allRoomForServices(c *state.Cluster, online []*state.Node) []*state.Node {
	for _, n := range online {
		if view := afterTerminations(c, n); view != nil {
			c.SetView(n, view)
		}
	}
	nodes := slices.Clone(online)
	for _, cand := range FindCandidates(c, func(n *state.Node) bool {
		return n.State().InHandover() || n.MayBeReclaimedForDemand()
	}) {
		c.SetView(cand.Node, cand.reclaimed(c))
		nodes = append(nodes, cand.Node)
	}
	return nodes
}
