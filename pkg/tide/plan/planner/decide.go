package planner

import (
	"slices"
	"time"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/lend"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/move"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/offline"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/reclaim"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// Decide makes the plan. The trial must hold the snapshot's nodes, and is used up.
func Decide(s plan.Snapshot, trial plan.Trial, now time.Time) plan.Plan {
	return decide(state.NewCluster(&s, trial, now))
}

func decide(c *state.Cluster) plan.Plan {
	result := plan.Plan{Pools: map[string]*plan.PoolSummary{}}
	add := func(decisions ...[]plan.Decision) {
		result.Decisions = append(result.Decisions, slices.Concat(decisions...)...)
	}
	// A step of a dry run is never written, so it must not spend a budget or break a group that another pool needs.
	acting := tide.Filter(c.Pools, func(p *state.Pool) bool { return !p.DryRun })

	// What came of earlier steps is looked at before any is repeated.
	add(move.Check(c))
	for _, p := range acting {
		add(lend.AssignReserves(c, p), reclaim.Repair(c, p))
	}

	// Services first: nothing is lent until every waiting pod has been given its room.
	demand, placed := reclaim.PlaceDemand(c)
	add(placed)
	late, deadlines := reclaim.FindLatePods(c, placed)
	ungated, gateDeadlines := reclaim.LiftGates(c, placed, demand.Room)
	reclaim.HoldNominations(c)
	needs, rooms := map[*state.Pool]lend.Need{}, map[*state.Pool]*state.FirstFit{}
	for _, p := range c.Pools {
		need, reclaims := lend.KeepHeadroom(c, p)
		needs[p], rooms[p] = need, need.RoomForDrains(demand.Room)
		add(reclaims, offline.Recall(c, p))
	}

	add(move.FinishReplacements(c), move.ContinueDrains(c, demand, rooms), move.UndoReplacements(c))

	for _, p := range c.Pools {
		summary, lends := lend.Start(c, p, needs[p], demand)
		summarizeLending(summary, lends)
		summary.Load, summary.Overlaps, summary.NextReclaims = needs[p].Load, p.Overlaps, lend.NextReclaims(c, p)
		summary.Late, summary.WaitingDaemonPods = late[p], offline.WaitingDaemonPods(c, p)
		result.Pools[p.Name] = summary
		add(lends)
		deadlines = append(deadlines, poolDeadlines(c, p, needs[p], summary.Surplus)...)
	}
	for _, p := range acting {
		add(offline.Clear(c, p), offline.MakeRoom(c, p), offline.Shed(c, p))
		lend.ProtectFromAutoscalers(c, p, needs[p], result.Pools[p.Name].Wanted)
		deadlines = append(deadlines, lend.MarkWaterline(c, p)...)
	}

	stopping := offline.StopBrokenGroups(c)
	add(stopping, offline.AnnounceNotices(c, stopping))
	retracked, retrackDeadlines := offline.RetrackJobPods(c)
	for _, p := range tide.Filter(acting, func(p *state.Pool) bool { return p.Cohort != "" }) {
		summary := result.Pools[p.Name]
		summary.Quota, summary.Verdicts = reclaim.OfflineCapacity(p), reclaim.JudgeJobs(c, p)
		for _, v := range summary.Verdicts {
			deadlines = append(deadlines, v.Until)
		}
	}
	if c.Trial.Cancelled() {
		return result
	}

	result.Deferred = c.NextDeferred
	if !c.Deferred.IsSuperset(result.Deferred) {
		deadlines = append(deadlines, c.Now.Add(move.SearchPause))
	}
	markSharedBudgets(c, result.Decisions)
	if !c.Settling {
		result.Steps = stepsOf(c, result.Decisions)
		result.PodUpdates = slices.Concat(ungated, retracked, offline.SpareJobs(c))
	}
	result.Wake = nextWake(c, result.Decisions, slices.Concat(deadlines, gateDeadlines, retrackDeadlines))
	return result
}
