package lend

import (
	"slices"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/reclaim"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// batchDemand is the unschedulable offline pods that have no room on nodes that are lent or about to be.
// It is worked out when it is first asked for, since most plans never ask.
type batchDemand struct {
	known   bool
	podSets []*state.PodSet
	// blockedGangs says why the pods of a gang do not count.
	blockedGangs []plan.Decision
}

// whyUnwanted says why no waiting offline pod makes the node worth a drain.
func (l *lender) whyUnwanted(n *state.Node) plan.Cause {
	if !l.batch.known {
		l.loadBatch()
	}
	waiting := l.batch.admittedBy(n.Pool)
	if len(waiting) == 0 && len(l.batch.blockedGangs) > 0 {
		first := l.batch.blockedGangs[0]
		cause := plan.Because(plan.ReasonNoBatchWaiting, "offline pod %s waits, but %s", first.Pod.Key(), first.Message)
		return cause.Lasting(first.Until)
	}
	if len(waiting) == 0 {
		return plan.Cause{
			Reason:  plan.ReasonNoBatchWaiting,
			Message: "services run on it, and no offline pod waits for more room",
		}
	}
	lent := lentView(l.Cluster, n)
	if !slices.ContainsFunc(waiting, func(ps *state.PodSet) bool { return l.WouldFit(ps.Sample, n, lent) }) {
		return plan.Cause{
			Reason:  plan.ReasonNoBatchWaiting,
			Message: "services run on it, and no waiting offline pod would fit it",
		}
	}
	return plan.Cause{}
}

func (l *lender) loadBatch() {
	c, b := l.Cluster, &l.batch
	pods := tide.Filter(c.Pending, func(pod *tide.Pod) bool {
		return pod.Side == tide.OfflineSide && pod.Unschedulable && l.pool.Admits(pod.Pod)
	})
	jobs := reclaim.WaitingJobs(c, l.pool)
	blocked := reclaim.FindBlockedGangs(c, append(reclaim.WaitingGangs(c, pods), jobs...), l.allRoomForBatch)
	pods, b.blockedGangs = reclaim.SplitByGang(pods, blocked)
	for _, job := range jobs {
		if cause, isBlocked := blocked[job.Name]; isBlocked {
			b.blockedGangs = append(b.blockedGangs, plan.Decision{Pod: job.Pending[0], Cause: cause})
		} else {
			pods = append(pods, job.Pending...)
		}
	}
	b.known, b.podSets = true, state.PodSetsOf(pods, c.Unit)
	for _, n := range tide.Filter(c.Nodes, (*state.Node).TakesBatch) {
		b.offer(c, n)
	}
}

// allRoomForBatch lends every node of the pool that is surplus, and returns them after those that are lent.
func (l *lender) allRoomForBatch() []*state.Node {
	probe := newLender(l.Cluster, l.pool, l.need, l.demand)
	probe.countSurplus(probe.candidates())
	nodes := tide.Filter(l.Nodes, (*state.Node).TakesBatch)
	for _, surplus := range probe.surplus {
		nodes = append(nodes, l.NodeNamed(surplus.Name))
	}
	for _, n := range nodes {
		if n.State() != tide.Offline {
			l.SetView(n, lentView(l.Cluster, n))
			state.Set(l.Cluster, &n.Vacated, false)
		}
	}
	return nodes
}

// offer takes out of the demand the pods that the node will hold once it is lent.
func (b *batchDemand) offer(c *state.Cluster, n *state.Node) {
	waiting := b.admittedBy(n.Pool)
	if len(waiting) == 0 {
		return
	}
	c.Fork()
	if n.State() == tide.Lending {
		c.SetView(n, lentView(c, n))
	}
	c.Fill(n, waiting)
	left := make([][]*tide.Pod, len(waiting))
	for i, ps := range waiting {
		left[i] = ps.Pods
	}
	// Drains are tried on the cluster as it is while they run, so the batch pods do not stay placed.
	c.Revert()
	for i, ps := range waiting {
		state.Set(c, &ps.Pods, left[i])
	}
}

func (b *batchDemand) admittedBy(p *state.Pool) []*state.PodSet {
	return tide.Filter(b.podSets, func(ps *state.PodSet) bool { return len(ps.Pods) > 0 && p.Admits(ps.Sample.Pod) })
}

// lentView is an online node as it will be once it is lent.
func lentView(c *state.Cluster, n *state.Node) *tide.Node {
	return c.Preview(n, tide.Offline, func(pod *tide.Pod) bool { return pod.Side == tide.OnlineSide })
}
