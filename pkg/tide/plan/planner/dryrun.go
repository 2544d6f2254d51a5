package planner

import (
	"slices"
	"time"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
)

const maxListedEvictions = 100

// Rehearse fills in the summaries of the pools that are in a dry run, from the steady state of the cluster if
// they were not.
func Rehearse(
	s plan.Snapshot, summaries map[string]*plan.PoolSummary, start func([]*tide.Node) plan.Trial, now time.Time,
) {
	dry, settled := settleDryRuns(s, start, now)
	for _, pool := range dry {
		summary, rehearsed := summaries[pool.Name], settled.Plan.Pools[pool.Name]
		summary.Wanted, summary.PassedOver, summary.NotLent = rehearsed.Wanted, rehearsed.PassedOver, rehearsed.NotLent
		summary.DryRun, summary.Lendable = difference(pool, &s, &settled), nil
		for _, name := range summary.DryRun.Lend {
			summary.Lendable = append(summary.Lendable, s.Node(name))
		}
	}
}

// RehearsedDecisions returns those about the dry runs' nodes, in the cluster's steady state.
func RehearsedDecisions(s plan.Snapshot, start func([]*tide.Node) plan.Trial, now time.Time) []plan.Decision {
	dry, settled := settleDryRuns(s, start, now)
	return tide.Filter(settled.Plan.Decisions,
		func(d plan.Decision) bool { return d.Node != nil && dry.Named(d.Node.Record.Pool) != nil })
}

func settleDryRuns(
	s plan.Snapshot, start func([]*tide.Node) plan.Trial, now time.Time,
) (dry tide.Pools, settled Settled) {
	s.Pools = slices.Clone(s.Pools)
	for i, pool := range s.Pools {
		if pool.DryRun {
			dry, s.Pools[i] = append(dry, pool), Eager(pool)
		}
	}
	if len(dry) > 0 {
		settled = Settle(s, start, now)
	}
	return dry, settled
}

func difference(pool *tide.Pool, before *plan.Snapshot, after *Settled) *v1alpha1.DryRunStatus {
	d := &v1alpha1.DryRunStatus{}
	for i, node := range after.Nodes {
		was, is := pool.StateOf(before.Nodes[i].Node).Side(), node.Record.State.Side()
		switch {
		case node.Record.Pool != pool.Name || was == is:
		case is == tide.OfflineSide:
			d.Lend = append(d.Lend, node.Name)
		default:
			d.Reclaim = append(d.Reclaim, node.Name)
		}
	}
	for _, pod := range after.Stopped {
		if after.Node(pod.Spec.NodeName).Record.Pool != pool.Name {
			continue
		}
		d.Evictions++
		if len(d.Evict) < maxListedEvictions {
			d.Evict = append(d.Evict, pod.Key())
		}
	}
	return d
}
