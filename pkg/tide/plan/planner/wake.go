package planner

import (
	"time"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/lend"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/reclaim"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// nextWake is the first time at which the same snapshot could give another plan. A time too many
// costs one plan. The model test fails on one too few.
func nextWake(c *state.Cluster, decisions []plan.Decision, deadlines []time.Time) time.Time {
	var first time.Time
	consider := func(times ...time.Time) {
		for _, t := range times {
			if t.After(c.Now) {
				first = tide.Earliest(first, t)
			}
		}
	}
	consider(deadlines...)
	for i := range decisions {
		consider(decisions[i].Until)
	}
	for _, pod := range c.Pending {
		if pod.Side == tide.OnlineSide && !pod.Unschedulable {
			consider(reclaim.UntriedUntil(c, pod))
		}
	}
	for _, n := range c.Nodes {
		for _, pod := range n.TerminatingPods {
			consider(tide.OverdueAt(pod.Pod), state.SoonFrom(n, pod))
		}
		if n.Pressured {
			consider(n.Report.Time.Add(tide.ReportTTL))
		}
		if n.Managed() {
			consider(memberDeadlines(n)...)
		}
	}
	return first
}

func memberDeadlines(n *state.Node) []time.Time {
	times := []time.Time{n.Next().Nomination.Until}
	if n.Pressured {
		times = append(times, n.Report.Since.Add(n.Pool.Cooldown))
	}
	switch deadline := n.Pool.Deadline(n.Next()); n.State() {
	case tide.Lending:
		times = append(times, deadline)
	case tide.Reclaiming:
		times = append(times, deadline, deadline.Add(state.LongestQueue), n.Pool.LastReturn.Add(tide.StopMargin))
	case tide.Online:
		times = append(times, n.Next().Since.Add(n.Pool.LendAfter), n.Next().RetryAfter)
		if n.Next().Reason == string(plan.ReasonReclaimed) {
			times = append(times, n.Next().Since.Add(state.WarmUpTime))
		}
	case tide.Offline:
	}
	return times
}

func poolDeadlines(c *state.Cluster, p *state.Pool, need lend.Need, surplus plan.Surplus) []time.Time {
	times := append(lend.PatienceDeadlines(p, surplus), need.Until)
	for _, step := range surplus {
		times = append(times, step.Since.Add(p.LendAfter))
	}
	if lend.Ahead(c, p).Foretells() {
		times = append(times, c.Now.Truncate(plan.HorizonStep).Add(plan.HorizonStep))
	}
	return times
}
