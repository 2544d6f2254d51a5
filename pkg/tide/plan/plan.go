// Package plan decides which nodes change side and which pods must move. It has no client and no
// clock: the same snapshot and time always give the same plan.
package plan

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
)

// Snapshot is the cluster as the controller sees it. All pools are planned together, so that a pod
// that several could serve costs only one of them a node.
type Snapshot struct {
	Pools tide.Pools
	// Nodes are all nodes, in or out of a pool, by name.
	Nodes []*tide.Node
	// Pending are the pods without a node, in a stable order.
	Pending []*tide.Pod
	Budgets []*policyv1.PodDisruptionBudget
	// Surplus is each pool's Outlook.Surplus from the plan before.
	Surplus map[string]Surplus
	// Forecasts are by pool name.
	Forecasts map[string]Forecast
	// Unwritable names nodes that have just refused a write. Others are chosen instead.
	Unwritable sets.Set[string]
}

func (s *Snapshot) indexOf(node string) int {
	i, _ := slices.BinarySearchFunc(s.Nodes, node, func(n *tide.Node, name string) int { return cmp.Compare(n.Name, name) })
	return i
}

// Node returns the node of that name, or nil.
func (s *Snapshot) Node(name string) *tide.Node {
	if i := s.indexOf(name); i < len(s.Nodes) && s.Nodes[i].Name == name {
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

// Trial is a scratch copy of the snapshot's nodes, judged by the scheduler's filters.
// Nodes are named by their index in the snapshot.
type Trial interface {
	// Fits reports whether the pod could be scheduled to the node as the trial stands.
	Fits(pod *tide.Pod, node int) bool
	Add(pod *tide.Pod, node int)
	Remove(pod *tide.Pod, node int)
	// Swap replaces a node and all its pods.
	Swap(node int, with *tide.Node)
}

// Plan is what to do now.
type Plan struct {
	// Steps are independent of each other, and any subset of them may be carried out.
	Steps []Step
	// Outlooks are by pool name.
	Outlooks map[string]*Outlook
	// Wake is when to plan again if nothing happens first. Zero is never.
	Wake time.Time
}

// Step is the work on one node: the update, then the evictions.
type Step struct {
	Node *tide.Node
	Pool string
	// Update is the node with its new marks, or nil.
	Update *corev1.Node
	// Record is what Update holds. Its Pool is empty if the node is released.
	Record    tide.Record
	Evictions []Eviction
}

// Lends reports whether the step takes capacity from services, and so needs a fresh view.
func (s *Step) Lends() bool {
	moved := s.Node.Record.Pool != "" && s.Record.State != s.Node.Record.State
	return moved && (s.Record.State == tide.Lending || s.Record.State == tide.Offline) ||
		len(s.Evictions) > 0 && s.Evictions[0].Reason == ReasonLend
}

// Turns reports whether the step ends a handover by changing the node's side.
func (s *Step) Turns() bool {
	return s.Node.Record.Pool != "" && s.Record.Pool != "" && s.Record.State.Side() != s.Node.Record.State.Side()
}

// Reason is why a pod is evicted.
type Reason string

// The reasons, as events and metrics spell them.
const (
	ReasonLend      Reason = "Lend"
	ReasonReclaim   Reason = "Reclaim"
	ReasonWrongSide Reason = "WrongSide"
	ReasonPressure  Reason = "Pressure"
)

// Eviction asks for one pod to go.
type Eviction struct {
	Pod     *tide.Pod
	Reason  Reason
	Message string
	// GraceSeconds, if not zero, replaces the pod's own grace period.
	GraceSeconds int64
	// Deadline, if not zero, is when the pod must have stopped.
	Deadline time.Time
	// Force deletes the pod if its budget refuses. It is never set for an online pod.
	Force bool
	// Place is a node with room for an online pod's replacement.
	Place *tide.Node
	// Witness is a ready replica that stays, for an online pod that has no budget.
	Witness *tide.Pod
}

// At returns the eviction as it must be sent at a later time than its plan's, so that the wait behind
// other steps does not put off its deadline.
func (e Eviction) At(now time.Time) Eviction {
	if !e.Deadline.IsZero() {
		e.GraceSeconds = max(1, min(e.GraceSeconds, int64(math.Ceil(e.Deadline.Sub(now).Seconds()))))
	}
	return e
}

// Outlook is what a plan found out about a pool.
type Outlook struct {
	// Wanted is the number of online nodes that demand, headroom and reserves call for.
	Wanted  int
	Surplus Surplus
	// Load is the online demand, in average nodes.
	Load         float64
	NextReclaims []v1alpha1.ExpectedReclaim
	// DryRun is what the pool would have done.
	DryRun *v1alpha1.DryRunStatus
	// Lendable are the surplus nodes that are not yet lent.
	Lendable   []*tide.Node
	PassedOver []v1alpha1.PassedOver
	// Overlaps are the nodes that the pool selects but another has.
	Overlaps []string
	// Spared are pods that overload their node but whose workload is being backed off.
	Spared []*tide.Pod
}

// Decide makes the plan. The trial must hold the snapshot's nodes, and is used up.
func Decide(s Snapshot, trial Trial, now time.Time) Plan {
	p := newPlanner(s, trial, now)

	for _, pool := range p.pools {
		p.assignReserves(pool)
		p.repair(pool)
	}
	// Services first: nothing is lent until every waiting pod has been given its room.
	p.placeDemand()
	for _, pool := range p.pools {
		p.keepHeadroom(pool)
		p.continueDrains(pool)
	}
	for _, pool := range p.pools {
		p.lend(pool)
		p.clearOffline(pool)
		p.shed(pool)
		p.keepNeeded(pool)
		p.lookAhead(pool)
	}
	return p.plan()
}
