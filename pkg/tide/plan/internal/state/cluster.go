package state

import (
	"slices"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
)

// Cluster is the state of one plan: the nodes with their next records, the pods that the plan has
// placed on them, and what it has spent of each service and budget.
//
// Every change goes through Set or one of its methods, so that a phase can try something
// between Fork and Revert and leave no trace. Lazy indexes and previews are not state: they depend
// on the snapshot alone.
type Cluster struct {
	*plan.Snapshot
	Now   time.Time
	Trial plan.Trial
	Nodes []*Node
	Pools []*Pool
	// ScannedNodes counts against the bound that package move keeps. A revert does not give them back.
	ScannedNodes int
	// NextDeferred becomes Plan.Deferred.
	NextDeferred sets.Set[string]
	// Settling marks a round of Settle. No reclaim waits behind it, so move.MaxEffort does not apply.
	// It has no steps.
	Settling bool
	// Unit is the size against which the pods of any pool are ranked.
	Unit tide.Resources

	Budgets *BudgetIndex
	// These indexes are built when a plan first needs them.
	Services  func() *ServiceIndex
	PodGroups func() *PodGroupIndex
	Daemons   func() *DaemonIndex
	batchJobs func() map[types.UID]*batchv1.Job
	hostnames func() map[string]*Node
	heights   func() []float64

	// StartedReplacements counts, by namespace, the pods that the plan has begun to replace first.
	StartedReplacements map[string]int

	// undo reverts the changes since the outermost fork, last first. forks holds its length at each fork.
	undo  []func()
	forks []int
}

// NewCluster begins a plan. It gives each node its pool.
func NewCluster(s *plan.Snapshot, trial plan.Trial, now time.Time) *Cluster {
	c := &Cluster{
		Snapshot:            s,
		Trial:               trial,
		Now:                 now,
		Budgets:             newBudgetIndex(s.Budgets),
		batchJobs:           sync.OnceValue(s.Workloads.JobsByUID),
		StartedReplacements: map[string]int{},
		NextDeferred:        sets.New[string](),
	}
	c.Services, c.PodGroups, c.Daemons = lazy(c, indexServices), lazy(c, indexPodGroups), lazy(c, indexDaemons)
	c.hostnames, c.heights = lazy(c, indexHostnames), lazy(c, measureHeights)
	for _, spec := range s.Pools {
		c.Pools = append(c.Pools, &Pool{Pool: spec})
	}
	nodes := make([]Node, len(s.Nodes))
	c.Nodes = make([]*Node, len(s.Nodes))
	for i, stored := range s.Nodes {
		observed := stored.AsOf(now)
		nodes[i] = Node{
			Node: observed, Index: i, Pressured: observed.Report.Live(now),
			next: observed.Record, View: observed, Unclaimed: observed.Free,
		}
		// Each plan decides these anew.
		next := &nodes[i].next
		next.Avoid, next.Notice, next.MakingRoom, next.Nomination = false, tide.Notice{}, time.Time{}, tide.Nomination{}
		c.Nodes[i] = &nodes[i]
		assignPool(c, c.Nodes[i])
	}
	var members []*Node
	for _, p := range c.Pools {
		p.Unit, members = averageSize(p.Members), append(members, p.Members...)
	}
	c.Unit = averageSize(members)
	return c
}

func lazy[T any](c *Cluster, build func(*Cluster) T) func() T {
	return sync.OnceValue(func() T { return build(c) })
}

// Fork starts changes that Revert takes back, and CommitIf may keep. Forks nest.
func (c *Cluster) Fork() { c.forks = append(c.forks, len(c.undo)) }

// Revert takes back the changes since the last fork.
func (c *Cluster) Revert() {
	start := c.forks[len(c.forks)-1]
	for _, undo := range slices.Backward(c.undo[start:]) {
		undo()
	}
	c.undo, c.forks = c.undo[:start], c.forks[:len(c.forks)-1]
}

// CommitIf keeps the changes since the last fork, or else reverts them. An outer fork may still revert what is kept.
func (c *Cluster) CommitIf(keep bool) {
	if !keep {
		c.Revert()
	} else if c.forks = c.forks[:len(c.forks)-1]; len(c.forks) == 0 {
		c.undo = c.undo[:0]
	}
}

func (c *Cluster) onRevert(undo func()) {
	if len(c.forks) > 0 {
		c.undo = append(c.undo, undo)
	}
}

// Set assigns to a field of the cluster's state.
func Set[T any](c *Cluster, field *T, value T) {
	if len(c.forks) > 0 {
		old := *field
		c.undo = append(c.undo, func() { *field = old })
	}
	*field = value
}

// Adjust changes a count of the cluster's state. A count of zero has no entry.
func Adjust[K comparable](c *Cluster, counts map[K]int, key K, by int) {
	add := func(n int) {
		counts[key] += n
		if counts[key] == 0 {
			delete(counts, key)
		}
	}
	add(by)
	c.onRevert(func() { add(-by) })
}

// SetView makes the filters see another version of the node, with the pods that the plan has placed.
func (c *Cluster) SetView(n *Node, view *tide.Node) { c.SetViewAndPods(n, view, n.Placed) }

// SetViewAndPods is SetView with other placed pods.
func (c *Cluster) SetViewAndPods(n *Node, view *tide.Node, placed []*tide.Pod) {
	load := func(view *tide.Node, placed []*tide.Pod) {
		// The clip keeps a later place from writing into a list that a revert brings back.
		n.View, n.Placed, n.Unclaimed = view, slices.Clip(placed), view.Free
		c.Trial.Swap(n.Index, view)
		for _, pod := range placed {
			c.Trial.Add(pod, n.Index)
			n.Unclaimed = n.Unclaimed.Minus(pod.Requests)
		}
	}
	oldView, oldPlaced := n.View, n.Placed
	load(view, placed)
	c.onRevert(func() { load(oldView, oldPlaced) })
}

// Place gives the pod room on the node.
func (c *Cluster) Place(pod *tide.Pod, n *Node) {
	oldPlaced, oldFree := n.Placed, n.Unclaimed
	c.Trial.Add(pod, n.Index)
	n.Placed, n.Unclaimed = append(n.Placed, pod), n.Unclaimed.Minus(pod.Requests)
	c.onRevert(func() {
		c.Trial.Remove(pod, n.Index)
		n.Placed, n.Unclaimed = slices.Clip(oldPlaced), oldFree
	})
}

// Evict records that the plan stops a pod.
func (c *Cluster) Evict(n *Node, e plan.Eviction) plan.Decision {
	Set(c, &n.Evicted, append(slices.Clip(n.Evicted), e.Pod))
	if e.JobStop = c.JobStop(e.Pod); e.JobStop != tide.JobStopAsIs {
		e.Budgeted = len(c.Budgets.Of(e.Pod)) > 0
	}
	cause := plan.Cause{Reason: e.Reason, Message: e.Message, Until: e.Deadline}
	if !e.Force {
		cause.Until = e.ForceAt
	}
	return plan.Decision{Node: n.Node, Pod: e.Pod, Eviction: &e, Cause: cause}
}

// UpdatePod is the decision to write to a pod as part of the node's step.
func (*Cluster) UpdatePod(n *Node, u plan.PodUpdate) plan.Decision {
	return plan.Decision{Node: n.Node, Pod: u.Pod, PodUpdate: &u, Cause: plan.Cause{Reason: u.Reason, Message: u.Message}}
}

// Fits reports whether the pod could be scheduled to the node as the cluster stands.
func (c *Cluster) Fits(pod *tide.Pod, n *Node) bool {
	return n.Unclaimed.Covers(pod.Requests) && c.Trial.Fits(pod, n.Index)
}

// WouldFit reports whether the pod fits another view of the node.
func (c *Cluster) WouldFit(pod *tide.Pod, n *Node, view *tide.Node) bool {
	if !view.Free.Covers(pod.Requests) {
		return false
	}
	c.Fork()
	defer c.Revert()
	c.SetView(n, view)
	return c.Fits(pod, n)
}

// Suits reports whether the pod would fit the member if that were empty and on the pod's side.
func (c *Cluster) Suits(pod *tide.Pod, n *Node) bool {
	view := c.Emptied(n, pod.Side)
	if !view.Free.Covers(pod.Requests) {
		return false
	}
	c.Fork()
	defer c.Revert()
	c.SetViewAndPods(n, view, nil)
	return c.Trial.Fits(pod.Alone(), n.Index) && c.Trial.Fits(pod, n.Index)
}

// Reached reports whether a time has come.
func (c *Cluster) Reached(t time.Time) bool { return !c.Now.Before(t) }

// PoolNamed returns the pool of that name, or nil.
func (c *Cluster) PoolNamed(name string) *Pool {
	for _, p := range c.Pools {
		if p.Name == name {
			return p
		}
	}
	return nil
}

// NodeNamed returns the node of that name, or nil.
func (c *Cluster) NodeNamed(name string) *Node {
	if i := c.IndexOf(name); i < len(c.Nodes) && c.Nodes[i].Name == name {
		return c.Nodes[i]
	}
	return nil
}

// PinnedNode returns the one node that the pod selects by name or by hostname, or nil.
func (c *Cluster) PinnedNode(pod *tide.Pod) *Node {
	name, hostname := tide.PinnedTo(pod.Pod)
	if name != "" || hostname == "" {
		return c.NodeNamed(name)
	}
	return c.hostnames()[hostname]
}

func indexHostnames(c *Cluster) map[string]*Node {
	nodes := make(map[string]*Node, len(c.Nodes))
	for _, n := range c.Nodes {
		// A dead node may linger beside its successor, under the same hostname.
		if label := n.Labels[corev1.LabelHostname]; nodes[label] == nil || nodes[label].Down {
			nodes[label] = n
		}
	}
	return nodes
}
