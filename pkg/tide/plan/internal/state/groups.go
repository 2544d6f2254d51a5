package state

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/pkg/tide"
)

// This file knows which running offline pods are lost together, and which groups a reclaim breaks.

// maxBroken bounds a node's record.
const maxBroken = 32

// PodGroup is a group that runs, or the pods that a driver pod owns, which have no name.
type PodGroup struct {
	Name  tide.Group
	Loss  Loss
	Nodes sets.Set[*Node]
	// spare is how many more of its essential pods it can lose.
	spare int
	// Broken is set once the group is lost, which makes its other pods free to take.
	Broken bool
}

// PodGroupIndex holds the groups of the running offline pods.
type PodGroupIndex struct {
	// Pods holds those of every group that have a node, also where the group is not whole.
	Pods     map[tide.Group][]Placement
	byName   map[tide.Group]*PodGroup
	byDriver map[types.UID]*PodGroup
}

func indexPodGroups(c *Cluster) *PodGroupIndex {
	x := &PodGroupIndex{map[tide.Group][]Placement{}, map[tide.Group]*PodGroup{}, map[types.UID]*PodGroup{}}
	join := func(g *PodGroup, p Placement) *PodGroup {
		g = cmp.Or(g, &PodGroup{Loss: NoLoss, Nodes: sets.New[*Node]()})
		g.Loss = g.Loss.Plus(LossOfPod(c, p.Pod))
		g.Nodes.Insert(p.Node)
		return g
	}
	for _, n := range c.Nodes {
		for _, pod := range n.OfflinePods {
			if pod.Group.Name != "" {
				x.Pods[pod.Group] = append(x.Pods[pod.Group], Placement{pod, n})
			} else if pod.HasDriver {
				driver := tide.DriverOf(pod.Pod)
				x.byDriver[driver] = join(x.byDriver[driver], Placement{pod, n})
			}
		}
	}
	pending := map[tide.Group]int{}
	for _, pod := range c.Pending {
		if len(x.Pods[pod.Group]) > 0 && pod.DeletionTimestamp == nil {
			pending[pod.Group]++
		}
	}
	for name, pods := range x.Pods {
		running := tide.Filter(pods, func(p Placement) bool { return p.Node.Record.State != tide.Reclaiming })
		var spare int
		if name.IsGang() {
			size := len(pods) + pending[name]
			// A minimum that is stated for a part of the group says nothing of the whole.
			part := tide.SchedulersGroupOf(pods[0].Pod.Pod)
			if !slices.ContainsFunc(pods, func(p Placement) bool { return tide.SchedulersGroupOf(p.Pod.Pod) != part }) {
				size, _ = c.GangSize(pods[0].Pod, size)
			}
			spare = len(running) - size
		}
		// A gang that is short already, like a group of one, has only its single pods to lose.
		if spare < 0 || len(running) < 2 {
			continue
		}
		for _, p := range running {
			x.byName[name] = join(x.byName[name], p)
		}
		x.byName[name].Name, x.byName[name].spare = name, spare
	}
	return x
}

// MemberOf returns the group with which the pod is lost, or nil.
func (x *PodGroupIndex) MemberOf(pod *tide.Pod) *PodGroup {
	if g := x.byName[pod.Group]; g != nil || !pod.HasDriver {
		return g
	}
	return x.byDriver[tide.DriverOf(pod.Pod)]
}

// dependingOn lists a group once for each of its essential pods on the node.
func (x *PodGroupIndex) dependingOn(n *Node) []*PodGroup {
	var groups []*PodGroup
	for _, pod := range n.OfflinePods {
		if g := x.byName[pod.Group]; g != nil && pod.Essential {
			groups = append(groups, g)
		} else if len(x.byDriver) > 0 && x.byDriver[pod.UID] != nil {
			groups = append(groups, x.byDriver[pod.UID])
		}
	}
	return groups
}

// BrokenBy returns the groups that still run and would not without the node.
func (x *PodGroupIndex) BrokenBy(n *Node) []*PodGroup {
	var broken []*PodGroup
	all := x.dependingOn(n)
	for _, g := range all {
		lost := len(tide.Filter(all, func(other *PodGroup) bool { return other == g }))
		if !g.Broken && lost > g.spare && !slices.Contains(broken, g) {
			broken = append(broken, g)
		}
	}
	return broken
}

// BreakPodGroups counts the node's batch work as lost, and reports whether that changes the price of other nodes.
func BreakPodGroups(c *Cluster, n *Node) bool {
	if n.next.State == tide.Lending || len(n.OfflinePods) == 0 || n.lossCounted {
		return false
	}
	Set(c, &n.lossCounted, true)
	groups := c.PodGroups().dependingOn(n)
	for _, g := range groups {
		Set(c, &g.spare, g.spare-1)
		Set(c, &g.Broken, g.spare < 0)
	}
	return len(groups) > 0
}

// GroupsLostWith names the groups that the plan has broken and that depend on the node.
func GroupsLostWith(c *Cluster, n *Node) []tide.Group {
	var names []tide.Group
	for _, g := range c.PodGroups().dependingOn(n) {
		if g.Broken && g.Name.Name != "" && len(g.Nodes) > 1 && len(names) < maxBroken && !slices.Contains(names, g.Name) {
			names = append(names, g.Name)
		}
	}
	return names
}

// PodsOfGroups returns the groups' pods on nodes that a pool acts on.
func PodsOfGroups(c *Cluster, groups []tide.Group) []Placement {
	var pods []Placement
	for _, name := range groups {
		pods = append(pods, c.PodGroups().Pods[name]...)
	}
	return tide.Filter(pods, func(p Placement) bool { return p.Node.Managed() })
}

// GangSize is how many live pods of the pod's gang must run together, and whether anything states that.
func (c *Cluster) GangSize(pod *tide.Pod, live int) (size int, stated bool) {
	minimum := cmp.Or(c.GangMinimums[pod.Group], tide.StatedMinimum(pod.Pod))
	if minimum == 0 && !pod.Group.RestartsWhole() {
		minimum = c.GangMinimums[tide.SchedulersGroupOf(pod.Pod)]
	}
	if minimum == 0 {
		return live, false
	}
	return tide.GangSize(minimum, live, c.Succeeded[pod.Group]), true
}
