package explain

import (
	"fmt"
	"maps"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/batch"
	"tidegate.dev/tidegate/pkg/tide/plan"
)

// Outlook says how long an offline pod is expected to run, and then when it will find room or whether it will finish.
// The pod's Job, and that one's CronJob, may be nil.
func Outlook(c *Cluster, pod *tide.Pod, job *batchv1.Job, cronJob *batchv1.CronJob) (lines []string) {
	if pod.Side != tide.OfflineSide || pod.DeletionTimestamp != nil || tide.Finished(pod.Pod) {
		return nil
	}
	evidence, err := batch.EvidenceOf(pod.Pod, job, cronJob)
	if err != nil {
		lines = append(lines, fmt.Sprintf("Its run time counts as not given: %v.", err))
	}
	runTime, source := evidence.RunTime()
	if runTime > 0 {
		lines = append(lines, fmt.Sprintf("It is expected to run for %s, %s.", duration.HumanDuration(runTime), source))
	} else {
		lines = append(lines, "Its run time is not known. The annotation "+v1alpha1.AnnotationRunTime+" would give it.")
	}
	if pod.HasNode() {
		return append(lines, c.whetherItFinishes(pod, runTime)...)
	}
	for _, pool := range c.Pools {
		if pod.Unschedulable && pool.Admits(pod.Pod) && pool.ToleratedBy(pod.Pod) {
			lines = append(lines, c.nextRoom(pool, pod)...)
		}
	}
	return lines
}

func (c *Cluster) whetherItFinishes(pod *tide.Pod, runTime time.Duration) []string {
	node := c.Node(pod.Spec.NodeName)
	if node == nil || node.Record.State != tide.Offline || c.Pools.Named(node.Record.Pool) == nil {
		return nil
	}
	until, ends := c.Pools.Named(node.Record.Pool).LentUntil(node.Node), pod.Bound.Add(runTime)
	loan := "Its node is not expected back within a day"
	if !until.IsZero() {
		loan = "Its node is expected back " + c.when(until)
	}
	switch {
	case runTime == 0:
		return []string{loan + "."}
	case ends.Before(c.Now):
		return []string{loan + ". It has run for longer than was expected."}
	case ends.Sub(c.Now) <= batch.Loan(until, c.Now):
		return []string{fmt.Sprintf("%s, so it is expected to finish, %s.", loan, c.when(ends))}
	case until.IsZero():
		return []string{fmt.Sprintf("%s, but it would finish only %s.", loan, c.when(ends))}
	}
	return []string{fmt.Sprintf("%s, so it is not expected to finish: that would be %s.", loan, c.when(ends))}
}

// nextRoom names the sooner of a loan and the end of a job that makes room.
func (c *Cluster) nextRoom(pool *tide.Pool, pod *tide.Pod) []string {
	status := &pool.Object.Status
	nodes, _ := c.suitableNodes(pool, pod)
	if len(nodes) == 0 && len(c.Nodes) > 0 {
		return nil
	}
	if len(nodes[tide.Lending]) > 0 {
		return []string{fmt.Sprintf("Room is next expected in pool %s once node %s has been drained.",
			pool.Name, nodes[tide.Lending][0].Name)}
	}
	ahead := plan.Ahead{Pool: pool, Members: int(status.Counts.Nodes), Peaks: plan.Peaks(status.Peaks)}
	at, why := ahead.NextLoan(int(status.Counts.Online), c.Now), "services are expected to need fewer nodes"
	spare, known := plan.Surplus(status.Surplus).LendableAt(int(status.Counts.Online), pool.LendAfter)
	if known && spare.After(c.Now) && tide.Earliest(at, spare).Equal(spare) {
		at, why = spare, "its spare nodes may be lent"
	}
	if pool.Paused || pool.DryRun {
		at = time.Time{}
	}
	if ends := c.firstRoomLeft(nodes[tide.Offline], pod); !ends.IsZero() && tide.Earliest(at, ends).Equal(ends) {
		at, why = ends, "running batch work is expected to end"
	}
	if at.IsZero() {
		return []string{fmt.Sprintf(
			"Nothing foretells room in pool %s within a day. It comes when batch work ends, or services shrink.", pool.Name)}
	}
	return []string{fmt.Sprintf("Room is next expected in pool %s %s, when %s.", pool.Name, c.when(at), why)}
}

// firstRoomLeft is when enough of one node's batch work is expected to have ended, or zero.
func (c *Cluster) firstRoomLeft(nodes []*tide.Node, pod *tide.Pod) (first time.Time) {
	jobs := c.Workloads.JobsByUID()
	for _, node := range nodes {
		room, ends := node.Size, map[*tide.Pod]time.Time{}
		for _, running := range node.OfflinePods {
			evidence, _ := batch.EvidenceOf(running.Pod, jobs[running.Workload], nil)
			if runTime, _ := evidence.RunTime(); running.Bound.Add(runTime).After(c.Now) {
				ends[running] = running.Bound.Add(runTime)
			}
			room = room.Minus(running.Requests)
		}
		for _, running := range slices.SortedFunc(maps.Keys(ends), func(a, b *tide.Pod) int { return ends[a].Compare(ends[b]) }) {
			if room = room.Plus(running.Requests); room.Covers(pod.Requests) {
				first = tide.Earliest(first, ends[running])
				break
			}
		}
	}
	return first
}
