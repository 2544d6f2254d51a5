package reclaim

import (
	"slices"
	"time"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// This file answers a pool's admission check in Kueue. A quota is only a sum, and lowering it stops nothing.

const (
	// reservePatience is how long a job that does not fit may hold its quota before others get a turn.
	reservePatience = 30 * time.Second
	// startPatience is how long room is kept for the pods of an admitted job that have no node.
	startPatience = time.Minute
	// pendingPatience is how long an admitted job may have a pod that its scheduler refuses.
	pendingPatience = 5 * time.Second
)

// JudgeJobs returns a verdict for each job of the pool that has quota and whose state is to change or has a cause.
func JudgeJobs(c *state.Cluster, p *state.Pool) []plan.Verdict {
	jobs := tide.Filter(c.Jobs, func(job *plan.Job) bool { return job.Pool == p.Name && job.State != plan.JobQueued })
	if len(jobs) == 0 {
		return nil
	}
	pending := map[tide.Group][]*tide.Pod{}
	for _, pod := range c.Pending {
		if pod.Group.System == tide.SystemWorkload && pod.Unschedulable {
			pending[pod.Group] = append(pending[pod.Group], pod)
		}
	}
	c.Fork()
	defer c.Revert()
	lent := tide.Filter(p.Members, func(n *state.Node) bool { return n.Record.State == tide.Offline && n.TakesBatch() })
	room := state.NewFirstFit(lent)
	var verdicts []plan.Verdict
	for _, job := range jobs {
		if job.State == plan.JobAdmitted {
			verdicts = append(verdicts, judgeAdmitted(c, job, pending[job.Group], room))
		}
	}
	for _, job := range jobs {
		if job.State == plan.JobReserved {
			verdicts = append(verdicts, judgeReserved(c, job, room))
		}
	}
	return tide.Filter(verdicts, func(v plan.Verdict) bool { return !v.None() })
}

func judgeAdmitted(c *state.Cluster, job *plan.Job, pending []*tide.Pod, room *state.FirstFit) plan.Verdict {
	running := c.PodGroups().Pods[job.Group]
	if i := slices.IndexFunc(running, func(p state.Placement) bool { return p.Node.State() == tide.Reclaiming }); i >= 0 {
		n := running[i].Node
		cause := plan.Because(plan.ReasonReclaim, "node %s is being reclaimed: %s", n.Name, n.Next().Cause)
		return plan.Verdict{Cause: cause, Job: job, Next: plan.JobQueued}
	}
	verdict := plan.Verdict{Job: job, Next: plan.JobAdmitted}
	if pod := findsNoNode(c, job, pending, room); pod != nil {
		until := tide.PendingSince(pod.Pod).Add(pendingPatience)
		verdict.Cause = plan.BecausePod(pod, plan.ReasonNoPlace, "finds no node").Lasting(until)
		if c.Reached(until) {
			verdict.Next = plan.JobQueued
			return verdict
		}
	}
	until := job.Since.Add(startPatience)
	if len(running) < len(job.Pods) && !c.Reached(until) {
		room.Pack(c, state.PodSetsOf(job.Pods[len(running):], c.Unit))
		if verdict.None() {
			verdict.Cause = plan.Because(plan.ReasonAdmitted, "its pods are starting").Lasting(until)
		}
	}
	return verdict
}

// findsNoNode returns the pending pod for which an admitted job should go back to its queue, or nil. A job that the
// check would admit again stays, or it would go round for ever. So does a plain pod, which Kueue would delete.
func findsNoNode(c *state.Cluster, job *plan.Job, pending []*tide.Pod, room *state.FirstFit) *tide.Pod {
	pending = tide.Filter(pending,
		func(pod *tide.Pod) bool { return pod.Status.NominatedNodeName == "" && !tide.KueuePlainPod(pod.Pod) })
	if len(pending) == 0 || fitOnceBound(c, pending, room) || wouldBeAdmitted(c, job, room.Nodes) {
		return nil
	}
	return slices.MinFunc(pending, tide.LongestPending)
}

// fitOnceBound reports whether the pods have room, but for the claims that have no volume yet.
func fitOnceBound(c *state.Cluster, pods []*tide.Pod, room *state.FirstFit) bool {
	c.Fork()
	defer c.Revert()
	var withoutClaims []*tide.Pod
	for _, pod := range pods {
		withoutClaims = append(withoutClaims, c.Snapshot.Pools.NewPod(c.Services().WithoutUnboundClaims(pod.Pod)))
	}
	return len(room.Pack(c, state.PodSetsOf(withoutClaims, c.Unit))) == len(pods)
}

// wouldBeAdmitted reports whether all the job's pods would fit once those that run had stopped.
func wouldBeAdmitted(c *state.Cluster, job *plan.Job, lent []*state.Node) bool {
	c.Fork()
	defer c.Revert()
	for _, p := range c.PodGroups().Pods[job.Group] {
		c.SetView(p.Node, p.Node.Without(func(pod *tide.Pod) bool { return pod.Group == job.Group }))
	}
	return len(state.NewFirstFit(lent).Pack(c, state.PodSetsOf(job.Pods, c.Unit))) == len(job.Pods)
}

func judgeReserved(c *state.Cluster, job *plan.Job, room *state.FirstFit) plan.Verdict {
	c.Fork()
	placed := len(room.Pack(c, state.PodSetsOf(job.Pods, c.Unit)))
	c.CommitIf(placed == len(job.Pods))
	if placed == len(job.Pods) {
		cause := plan.Because(plan.ReasonAdmitted, "its pods fit the lent nodes")
		return plan.Verdict{Cause: cause, Job: job, Next: plan.JobAdmitted}
	}
	cause, until := plan.Because(plan.ReasonNoPlace, "not all its pods fit the lent nodes"), job.Since.Add(reservePatience)
	if c.Reached(until) {
		return plan.Verdict{Cause: cause, Job: job, Next: plan.JobQueued}
	}
	return plan.Verdict{Cause: cause.Lasting(until), Job: job, Next: plan.JobReserved}
}

// WaitingJobs are the pool's jobs that are not admitted, as gangs.
func WaitingJobs(c *state.Cluster, p *state.Pool) []*WaitingGang {
	var gangs []*WaitingGang
	for _, job := range c.Jobs {
		if job.Pool == p.Name && job.State != plan.JobAdmitted && len(job.Pods) > 0 {
			gangs = append(gangs, &WaitingGang{Name: job.Group, Pending: job.Pods})
		}
	}
	return gangs
}

// OfflineCapacity is what batch pods can have of the pool's Offline nodes. It names every resource of any member.
func OfflineCapacity(p *state.Pool) tide.Resources {
	var lent []*tide.Node
	for _, n := range p.Members {
		if n.State() == tide.Offline && n.Record.State == tide.Offline {
			lent = append(lent, n.Node)
		}
	}
	return p.Unit.Minus(p.Unit).Plus(tide.Offered(lent))
}
