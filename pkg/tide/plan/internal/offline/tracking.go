package offline

import (
	"slices"
	"time"

	jobutil "k8s.io/kubernetes/pkg/controller/job/util"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// This file keeps a Job from paying for a pod that is stopped, and makes it count every other pod. tide.JobStop says how.

// stopPatience is how long another process that has untracked a pod is given to stop it.
const stopPatience = 3 * time.Second

// RetrackJobPods gives the finalizer back to the pods that were not stopped after all. It also returns when the next
// ones are due.
func RetrackJobPods(c *state.Cluster) (updates []plan.PodUpdate, deadlines []time.Time) {
	pods := slices.Clone(c.FinishedUntracked)
	for _, n := range c.Nodes {
		for _, pod := range n.UntrackedPods {
			switch since := tide.UntrackedSince(pod.Pod); {
			case n.Evicts(pod):
			case c.Now.Sub(since).Abs() < stopPatience:
				deadlines = append(deadlines, since.Add(stopPatience))
			default:
				pods = append(pods, pod)
			}
		}
	}
	for _, pod := range pods {
		update := tide.Retrack(pod.Pod)
		if job := c.BatchJobOf(pod); tide.JobOf(pod.Pod) == nil || job != nil && jobutil.IsJobFinished(job) {
			update.Finalizers = pod.Finalizers // nobody would take it off again
		}
		updates = append(updates, plan.PodUpdate{Pod: pod, Update: update})
	}
	return updates, deadlines
}

// SpareJobs does for terminating pods what whoever stopped them has not. The default scheduler preempts backfill
// with its finalizer on, and the Job controller takes a second to look.
func SpareJobs(c *state.Cluster) []plan.PodUpdate {
	var updates []plan.PodUpdate
	for _, n := range c.Nodes {
		if !n.Managed() {
			continue
		}
		for _, pod := range n.TerminatingPods {
			if !tide.Untracked(pod.Pod) && (pod.Side != tide.OfflineSide || !tide.Preempted(pod.Pod)) {
				continue
			}
			update, stop := pod.Pod, c.JobStop(pod)
			if stop != tide.JobStopAsIs && tide.Tracked(update) {
				update = tide.Untrack(update, c.Now)
			}
			if stop == tide.JobStopDisowned {
				update = tide.Disown(update)
			}
			if update != pod.Pod {
				updates = append(updates, plan.PodUpdate{Pod: pod, Update: update})
			}
		}
	}
	return updates
}
