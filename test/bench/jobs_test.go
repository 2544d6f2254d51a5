package bench

import (
	"fmt"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidegate.dev/tidegate/internal/sandbox"
	"tidegate.dev/tidegate/pkg/tide/tidetest"
	"tidegate.dev/tidegate/test/rig"
)

// BenchmarkSurgeOverJobs is the surge with Jobs for batch work, under this controller and the last release's in turn.
func BenchmarkSurgeOverJobs(b *testing.B) {
	releases := rig.Releases(b)
	for _, podsPerJob := range []int{36, 1} {
		b.Run(fmt.Sprint(podsPerJob, "-pods-each"), func(b *testing.B) {
			s := newSurge(b, 100, corev1.DefaultSchedulerName)
			s.addPool()
			current := s.Controller
			current.Kill()
			released := s.StartReleased(releases[len(releases)-1], s.StartControllerWithoutWebhook)
			seconds, costs := map[*sandbox.Process][]float64{}, map[*sandbox.Process]string{}
			for range 7 {
				for _, controller := range []*sandbox.Process{released, current} {
					released.Kill()
					current.Kill()
					s.Controller = controller
					s.Must(controller.Restart())
					seconds[controller] = append(seconds[controller], s.reclaimFromJobs(podsPerJob))
					costs[controller] = s.cost()
				}
			}
			b.Log("released", costs[released])
			b.Log("current", costs[current])
			report(b, "released-s", seconds[released])
			report(b, "current-s", seconds[current])
			atMost(b, "x-released", median(seconds[current])/median(seconds[released]), 1)
		})
	}
}

// reclaimFromJobs makes new Jobs each time, so that no run inherits the back-off of the one before.
func (s *surge) reclaimFromJobs(podsPerJob int) (seconds float64) {
	ctx, batch := s.T.Context(), client.InNamespace(metav1.NamespaceDefault)
	pods := func(matching client.MatchingFields) func() int {
		return func() int {
			var list corev1.PodList
			s.Must(s.Client.List(ctx, &list, batch, matching))
			return len(list.Items)
		}
	}
	s.scaleTo(0)
	s.AwaitSides(s.nodes/10, s.nodes-s.nodes/10)
	batchPods := 4*s.nodes - s.base
	for i := range batchPods / podsPerJob {
		job := tidetest.Job(metav1.NamespaceDefault, int32(podsPerJob), s.Offline(fmt.Sprint("job-", i), "4"))
		job.Spec.BackoffLimit = new(int32(1000))
		s.Create(job)
	}
	rig.Await(s.Rig, "running batch pods", batchPods, pods(client.MatchingFields{"status.phase": "Running"}))
	s.scaleTo(s.base)
	s.Replan()
	seconds = s.grow()
	s.Must(s.Client.DeleteAllOf(ctx, &batchv1.Job{}, batch, client.PropagationPolicy(metav1.DeletePropagationBackground)))
	rig.Await(s.Rig, "batch pods", 0, pods(client.MatchingFields{"metadata.namespace": metav1.NamespaceDefault}))
	return seconds
}
