package state

import (
	"cmp"
	"math"

	batchv1 "k8s.io/api/batch/v1"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/batch"
)

// Loss is the batch work that taking a node back would destroy.
type Loss struct {
	// ForGood is true if nobody would run some of it again.
	ForGood bool
	// Unwarned is true if the node is not under notice.
	Unwarned bool
	// priority is the highest among the pods lost.
	priority int64
	// Groups counts the groups broken. One that frees several of the nodes needed is shared among them.
	Groups float64
	// work is in node-seconds.
	work float64
}

// NoLoss is that of a node with no batch work.
var NoLoss = Loss{priority: math.MinInt64}

// Compare orders the lesser loss first.
func (l Loss) Compare(o Loss) int { return cmp.Or(l.CompareKind(o), cmp.Compare(l.work, o.work)) }

// AboutTheSameAs reports whether a greater loss is of the same kind, and little more.
func (l Loss) AboutTheSameAs(o Loss) bool {
	return l.CompareKind(o) == 0 && batch.AboutTheSame(l.work, o.work)
}

// CompareKind leaves out how long the pods have run.
func (l Loss) CompareKind(o Loss) int {
	return cmp.Or(
		tide.TrueFirst(!l.ForGood, !o.ForGood),
		tide.TrueFirst(!l.Unwarned, !o.Unwarned),
		cmp.Compare(l.priority, o.priority),
		cmp.Compare(l.Groups, o.Groups),
	)
}

// Plus returns the loss of both.
func (l Loss) Plus(o Loss) Loss {
	return Loss{
		ForGood: l.ForGood || o.ForGood, priority: max(l.priority, o.priority),
		Groups: l.Groups + o.Groups, work: l.work + o.work,
	}
}

// LossOfPod prices one pod, without its group.
func LossOfPod(c *Cluster, pod *tide.Pod) Loss {
	seconds := max(pod.Unsaved(c.Now).Seconds(), 1)
	return Loss{
		// A Job may have asked to fail when a pod is disrupted.
		ForGood:  pod.RunsOnce || tide.JobStopFor(c.BatchJobOf(pod)) == tide.JobStopAsIs,
		priority: int64(pod.Priority), work: seconds * max(pod.Requests.Share(c.Unit), 1e-3),
	}
}

// BatchJobOf returns nil for a pod of no Job, and for one whose Job is not known.
func (c *Cluster) BatchJobOf(pod *tide.Pod) *batchv1.Job { return c.batchJobs()[pod.Workload] }

// JobStop says what must be done so that the pod's stop costs its Job nothing.
func (c *Cluster) JobStop(pod *tide.Pod) tide.JobStop {
	if tide.JobOf(pod.Pod) == nil || !tide.Tracked(pod.Pod) && !tide.Untracked(pod.Pod) {
		return tide.JobStopAsIs
	}
	return tide.JobStopFor(c.BatchJobOf(pod))
}
