package plan

import (
	"cmp"
	"iter"
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/workload"
)

// Snapshot is the cluster as the controller sees it. All pools are planned together, so that a pod
// that several could serve costs only one of them a node.
type Snapshot struct {
	Pools tide.Pools
	// Nodes are all nodes, in or out of a pool, by name.
	Nodes []*tide.Node
	// Pending are the pods without a node, in a stable order.
	Pending []*tide.Pod
	// FinishedUntracked are the pods that finished by themselves while their Job did not track them.
	FinishedUntracked []*tide.Pod
	Budgets           []*policyv1.PodDisruptionBudget
	// Workloads are the pods' owners.
	Workloads *workload.Objects
	// GangMinimums say how many pods a gang needs. One that is not listed needs all that it has.
	GangMinimums map[tide.Group]int
	// Succeeded counts each gang's pods in the phase Succeeded.
	Succeeded map[tide.Group]int
	// Jobs are the Kueue Workloads that want a pool or run on it, in the order in which they are served.
	Jobs []*Job
	// Surplus is each pool's PoolSummary.Surplus from the plan before.
	Surplus map[string]Surplus
	// Deferred is the Plan.Deferred of the plan before.
	Deferred sets.Set[string]
	// Forecasts are by pool name.
	Forecasts map[string]Forecast
	// Drifted names the nodes that Karpenter wants to replace.
	Drifted sets.Set[string]
	// Unwritable names nodes that have just refused a write. Others are chosen instead.
	Unwritable sets.Set[string]
	// Refusals are the pods whose last eviction did not go through.
	Refusals map[types.UID]Refusal
	// NodeRefusals are the nodes whose last update did not, by name.
	NodeRefusals map[string]Refusal
}

// Refusal is the API server's answer to a write.
type Refusal struct {
	Message string
	// Final is true if nothing is left to try: a pod's deletion was refused too, or a node's update again and again.
	Final bool
}

// IndexOf is the node's place in Nodes, or the place that it would have.
func (s *Snapshot) IndexOf(node string) int {
	i, _ := slices.BinarySearchFunc(s.Nodes, node,
		func(n *tide.Node, name string) int { return cmp.Compare(n.Name, name) })
	return i
}

// Node returns the node of that name, or nil.
func (s *Snapshot) Node(name string) *tide.Node {
	if i := s.IndexOf(name); i < len(s.Nodes) && s.Nodes[i].Name == name {
		return s.Nodes[i]
	}
	return nil
}

// Pods yields every pod, with a node or without.
func (s *Snapshot) Pods() iter.Seq[*tide.Pod] {
	pods := slices.Clone(s.Pending)
	for _, node := range s.Nodes {
		pods = append(pods, node.Pods...)
	}
	return slices.Values(pods)
}

// UnsettledPods returns the pods on which Tidegate has left something that it must undo.
func (s *Snapshot) UnsettledPods() []*tide.Pod {
	pods := tide.Filter(s.Pending, func(pod *tide.Pod) bool { return tide.Gated(pod.Pod) })
	pods = append(pods, s.FinishedUntracked...)
	for _, node := range s.Nodes {
		pods = append(pods, slices.Concat(node.UntrackedPods, node.MovingPods, node.DeletedFirstPods)...)
	}
	return pods
}

// Trial is a scratch copy of the snapshot's nodes, judged by the scheduler's filters.
// Nodes are named by their index in the snapshot.
type Trial interface {
	// Fits reports whether the pod could be scheduled to the node as the trial stands.
	Fits(pod *tide.Pod, node int) bool
	Add(pod *tide.Pod, node int)
	Remove(pod *tide.Pod, node int)
	// Swap replaces a node and all its pods.
	Swap(node int, with *tide.Node)
	// Refusal is the message of the first filter that refuses the pod, or "".
	Refusal(pod *tide.Pod, node int) string
	// Cancelled reports whether the caller has given up. The plan then ends as soon as it can, and has no steps.
	Cancelled() bool
}
