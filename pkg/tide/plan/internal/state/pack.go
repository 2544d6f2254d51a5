package state

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/pkg/tide"
)

// PodSet is pods of one shape that still need a node. Placing them shortens it, and a revert restores it.
type PodSet struct {
	// Sample stands for them all, even when none is left.
	Sample *tide.Pod
	Pods   []*tide.Pod
}

// PodSetsOf returns the largest shapes first, which is what makes first fit pack well.
func PodSetsOf(pods []*tide.Pod, unit tide.Resources) []*PodSet {
	var podSets []*PodSet
	byShape := map[tide.Shape]*PodSet{}
	for _, pod := range pods {
		ps := byShape[pod.Shape]
		if ps == nil {
			ps = &PodSet{Sample: pod}
			byShape[pod.Shape] = ps
			podSets = append(podSets, ps)
		}
		ps.Pods = append(ps.Pods, pod)
	}
	slices.SortStableFunc(podSets, func(a, b *PodSet) int {
		return cmp.Compare(b.Sample.Requests.Share(unit), a.Sample.Requests.Share(unit))
	})
	return podSets
}

// Unplaced returns the sets that have pods left.
func Unplaced(podSets []*PodSet) []*PodSet {
	return tide.Filter(podSets, func(ps *PodSet) bool { return len(ps.Pods) > 0 })
}

// PodsOf returns the pods that the sets have left.
func PodsOf(podSets []*PodSet) []*tide.Pod {
	var pods []*tide.Pod
	for _, ps := range podSets {
		pods = append(pods, ps.Pods...)
	}
	return pods
}

// Withdraw takes pods out of their sets.
func (c *Cluster) Withdraw(podSets []*PodSet, pods []*tide.Pod) {
	withdrawn := sets.New(pods...)
	for _, ps := range podSets {
		Set(c, &ps.Pods, tide.Filter(ps.Pods, func(pod *tide.Pod) bool { return !withdrawn.Has(pod) }))
	}
}

// AnyCoupled reports whether a set's place depends on other pods.
func AnyCoupled(podSets []*PodSet) bool {
	return slices.ContainsFunc(podSets, func(ps *PodSet) bool { return ps.Sample.Coupled })
}

// Placement is a pod with the node that has room for it.
type Placement struct {
	Pod  *tide.Pod
	Node *Node
}

// placeNext places the first pod of the set.
func (c *Cluster) placeNext(ps *PodSet, n *Node) Placement {
	pod := ps.Pods[0]
	c.Place(pod, n)
	Set(c, &ps.Pods, ps.Pods[1:])
	return Placement{pod, n}
}

// Fill places pods of the sets on one node until it is full, and returns them.
func (c *Cluster) Fill(n *Node, podSets []*PodSet) []*tide.Pod {
	var pods []*tide.Pod
	for _, ps := range podSets {
		for len(ps.Pods) > 0 && c.Fits(ps.Pods[0], n) {
			pods = append(pods, c.placeNext(ps, n).Pod)
		}
	}
	return pods
}

// FirstFit finds room in a list of nodes.
type FirstFit struct {
	Nodes []*Node
	// misfits counts, for each shape, the nodes at the front of the list that it does not fit. Nodes only
	// get fuller until a revert, which restores these counts too, so a search need not try them again.
	misfits map[tide.Shape]int
	// margin is the CPU and memory that a pod must leave free on its node.
	margin tide.Resources
	// preferred, if set, is searched first.
	preferred *FirstFit
}

// NewFirstFit searches the nodes in their order.
func NewFirstFit(nodes []*Node) *FirstFit {
	return &FirstFit{Nodes: nodes, misfits: map[tide.Shape]int{}}
}

// PreferringRoomy returns a search of the same nodes that leaves a margin on the first ones, for as long as any of
// them has room above it.
func (f *FirstFit) PreferringRoomy(nodes int, margin tide.Resources) *FirstFit {
	roomy := *f
	roomy.preferred = NewFirstFit(f.Nodes[:nodes])
	roomy.preferred.margin = margin
	return &roomy
}

// Find returns the first node that fits the pod and that allow, if given, accepts.
func (f *FirstFit) Find(c *Cluster, pod *tide.Pod, allow func(*Node) bool) *Node {
	if c.Trial.Cancelled() {
		return nil
	}
	if f.preferred != nil {
		if n := f.preferred.Find(c, pod, allow); n != nil {
			return n
		}
	}
	var found *Node
	needs := pod.Requests.Plus(f.margin)
	skipped, counting := 0, !pod.Coupled // a coupled pod may fit later where it does not now
	for _, n := range f.Nodes[f.misfits[pod.Shape]:] {
		if n.Vacated || !n.Unclaimed.Covers(needs) || !c.Fits(pod, n) {
			if counting {
				skipped++
			}
			continue
		}
		if allow == nil || allow(n) {
			found = n
			break
		}
		counting = false
	}
	if skipped > 0 {
		Adjust(c, f.misfits, pod.Shape, skipped)
	}
	return found
}

// Pack places all the pods that fit.
func (f *FirstFit) Pack(c *Cluster, podSets []*PodSet) []Placement {
	var placements []Placement
	for _, ps := range podSets {
		for len(ps.Pods) > 0 {
			n := f.Find(c, ps.Pods[0], nil)
			if n == nil {
				break
			}
			placements = append(placements, c.placeNext(ps, n))
		}
	}
	return placements
}

// PlaceInOrder places the pods until one does not fit, and returns that one or nil.
func (f *FirstFit) PlaceInOrder(c *Cluster, pods []*tide.Pod) *tide.Pod {
	for _, pod := range pods {
		n := f.Find(c, pod, nil)
		if n == nil {
			return pod
		}
		c.Place(pod, n)
	}
	return nil
}
