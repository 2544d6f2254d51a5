package plan

import (
	"slices"

	"tidegate.dev/tidegate/pkg/tide"
)

// batchDemand is the unschedulable offline pods that have no room on nodes that are lent or about to be.
// It is worked out when it is first asked for, since most plans never ask.
type batchDemand struct {
	known   bool
	podSets []*podSet
	// blockedGangs says why the pods of a gang do not count.
	blockedGangs []Decision
}

// whyUnwanted says why no waiting offline pod makes the node worth a drain.
func (l *lender) whyUnwanted(n *node) Cause {
	if !l.batch.known {
		l.loadBatch()
	}
	waiting := l.batch.admittedBy(n.pool)
	if len(waiting) == 0 && len(l.batch.blockedGangs) > 0 {
		first := l.batch.blockedGangs[0]
		cause := because(ReasonNoBatchWaiting, "offline pod %s waits, but %s", first.Pod.Key(), first.Message)
		return cause.until(first.Until)
	}
	if len(waiting) == 0 {
		return Cause{Reason: ReasonNoBatchWaiting, Message: "services run on it, and no offline pod waits for more room"}
	}
	lent := lentView(l.cluster, n)
	if !slices.ContainsFunc(waiting, func(ps *podSet) bool { return l.wouldFit(ps.sample, n, lent) }) {
		return Cause{Reason: ReasonNoBatchWaiting, Message: "services run on it, and no waiting offline pod would fit it"}
	}
	return Cause{}
}

func (l *lender) loadBatch() {
	c, b := l.cluster, &l.batch
	pods := filter(c.Pending, func(pod *tide.Pod) bool {
		return pod.Side == tide.OfflineSide && pod.Unschedulable && l.pool.Admits(pod.Pod)
	})
	jobs := waitingJobs(c, l.pool)
	blocked := findBlockedGangs(c, append(waitingGangs(c, pods), jobs...), l.allRoomForBatch)
	pods, b.blockedGangs = splitByGang(pods, blocked)
	for _, job := range jobs {
		if cause, isBlocked := blocked[job.name]; isBlocked {
			b.blockedGangs = append(b.blockedGangs, Decision{Pod: job.pending[0], Cause: cause})
		} else {
			pods = append(pods, job.pending...)
		}
	}
	b.known, b.podSets = true, podSetsOf(pods, c.unit)
	for _, n := range filter(c.nodes, (*node).takesBatch) {
		b.offer(c, n)
	}
}

// takesBatch reports whether new offline pods may use the node, now or once its drain has ended.
func (n *node) takesBatch() bool {
	lent := n.next.State == tide.Offline || n.next.State == tide.Lending
	return lent && n.pool != nil && n.Usable && !n.pressured && !n.next.Notice.Given()
}

// allRoomForBatch lends every node of the pool that is surplus, and returns them after those that are lent.
func (l *lender) allRoomForBatch() []*node {
	probe := newLender(l.cluster, l.pool, l.need, l.demand)
	probe.countSurplus(probe.candidates())
	nodes := filter(l.nodes, (*node).takesBatch)
	for _, surplus := range probe.surplus {
		nodes = append(nodes, l.node(surplus.Name))
	}
	for _, n := range nodes {
		if n.next.State != tide.Offline {
			l.setView(n, lentView(l.cluster, n))
			set(l.cluster, &n.vacated, false)
		}
	}
	return nodes
}

// offer takes out of the demand the pods that the node will hold once it is lent.
func (b *batchDemand) offer(c *cluster, n *node) {
	waiting := b.admittedBy(n.pool)
	if len(waiting) == 0 {
		return
	}
	c.fork()
	if n.next.State == tide.Lending {
		c.setView(n, lentView(c, n))
	}
	c.fill(n, waiting)
	left := make([][]*tide.Pod, len(waiting))
	for i, ps := range waiting {
		left[i] = ps.pods
	}
	// Drains are tried on the cluster as it is while they run, so the batch pods do not stay placed.
	c.revert()
	for i, ps := range waiting {
		set(c, &ps.pods, left[i])
	}
}

func (b *batchDemand) admittedBy(p *pool) []*podSet {
	return filter(b.podSets, func(ps *podSet) bool { return len(ps.pods) > 0 && p.Admits(ps.sample.Pod) })
}

// lentView is an online node as it will be once it is lent.
func lentView(c *cluster, n *node) *tide.Node {
	return c.preview(n, tide.Offline, func(pod *tide.Pod) bool { return pod.Side == tide.OnlineSide })
}
