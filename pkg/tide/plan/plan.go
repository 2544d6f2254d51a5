package plan

import (
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
)

// Plan is what to do now, and why.
type Plan struct {
	// Steps are independent of each other, and any subset of them may be carried out.
	Steps []Step
	// PodUpdates depend on no step.
	PodUpdates []PodUpdate
	// Decisions hold the reasons for the steps, and for what is not done.
	Decisions []Decision
	// Pools are by name.
	Pools map[string]*PoolSummary
	// Deferred names the nodes that the next search for drains tries last, since this one spent its effort on them
	// in vain. Losing it costs that effort once more.
	Deferred sets.Set[string]
	// Wake is when to plan again if nothing happens first. Zero is never.
	Wake time.Time
}

// PoolSummary is what a plan found out about a pool.
type PoolSummary struct {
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
	// NotLent counts the Online nodes by why they stay so.
	NotLent []v1alpha1.NodesByReason
	// Overlaps are the nodes that the pool selects but another has.
	Overlaps []string
	// Late says why each online pod still waits that has done so for longer than a reclaim may take.
	Late []Decision
	// WaitingDaemonPods have been refused by a scheduler on the node that they were made for.
	WaitingDaemonPods []*tide.Pod
	// Quota and Verdicts are set for a pool that serves Kueue.
	Quota    tide.Resources
	Verdicts []Verdict
}
