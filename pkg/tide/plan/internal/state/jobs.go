package state

import (
	batchv1 "k8s.io/api/batch/v1"

	"tidegate.dev/tidegate/pkg/tide"
)

// BatchJobOf returns nil for a pod of no Job, and for one whose Job is not known.
func (c *Cluster) BatchJobOf(pod *tide.Pod) *batchv1.Job { return c.batchJobs()[pod.Workload] }

// JobStop says what must be done so that the pod's stop costs its Job nothing.
func (c *Cluster) JobStop(pod *tide.Pod) tide.JobStop {
	if tide.JobOf(pod.Pod) == nil || !tide.Tracked(pod.Pod) && !tide.Untracked(pod.Pod) {
		return tide.JobStopAsIs
	}
	return tide.JobStopFor(c.BatchJobOf(pod))
}
