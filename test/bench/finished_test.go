package bench

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/replay"
	"tidegate.dev/tidegate/test/rig"
)

// traceFile skips the benchmark unless TIDEGATE_TRACES names the folder that docs/performance.md describes.
func traceFile(b *testing.B, name string) string {
	b.Helper()
	path := filepath.Join(os.Getenv("TIDEGATE_TRACES"), name)
	if _, err := os.Stat(path); err != nil { //nolint:gosec // whoever runs the benchmark names it
		b.Skipf("TIDEGATE_TRACES must name a folder with %s", name)
	}
	return path
}

// runPlugin runs kubectl tide with no cluster, and reads the JSON that it prints.
func runPlugin[T any](b *testing.B, args ...string) (result T, seconds, mebibytes float64) {
	b.Helper()
	cmd := exec.CommandContext(b.Context(), filepath.Join(rig.Root(), "bin", "kubectl-tide"), append(args, "-o=json")...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	start := time.Now()
	out, err := cmd.Output()
	if err := cmp.Or(err, json.Unmarshal(out, &result)); err != nil {
		b.Fatal(err, &stderr)
	}
	usage, _ := cmd.ProcessState.SysUsage().(*syscall.Rusage)
	return result, time.Since(start).Seconds(), float64(usage.Maxrss) / 1024
}

// BenchmarkFinishedWork plays each job trace on the nodes that a pool of defaults lends, beside oldest first.
func BenchmarkFinishedWork(b *testing.B) {
	for _, c := range []struct {
		jobs, runTimes string
		// These targets are in points.
		gain, finished float64
	}{
		{"gpu-itp", "learned", 7, 0},
		{"gpu-alibaba", "learned", 2, 0},
		{"ci-bitcoin", "learned", math.Inf(-1), 98},
		{"gpu-itp", "given", 20, 0},
		{"gpu-alibaba", "given", 0, 88},
	} {
		for _, load := range []string{"daily", "office-hours"} {
			b.Run(c.jobs+"/"+c.runTimes+"/"+load, func(b *testing.B) {
				result, seconds, _ := runPlugin[struct{ Jobs replay.JobFigures }](b, "simulate", "--run-times="+c.runTimes,
					"--trace="+traceFile(b, load+".csv"), "--jobs="+traceFile(b, "jobs/"+c.jobs+".csv"))
				f, worst := result.Jobs, 0.0
				for i, class := range f.ByLength {
					worst = min(worst, class.FinishedShare-f.OldestFirst.ByLength[i].FinishedShare)
				}
				b.ReportMetric(100*f.SavedFinishedShare, "%-if-saved")
				atLeast(b, "%-finished", 100*f.FinishedShare, c.finished)
				atLeast(b, "points-gained", 100*(f.FinishedShare-f.OldestFirstFinishedShare), c.gain)
				atLeast(b, "points-of-worst-length", 100*worst, -5)
				atMost(b, "simulate-s", seconds, 10)
			})
		}
	}
}

// BenchmarkDeepQueue lends 50 nodes to 10,000 waiting pods, under this scheduler and the last release's in turn. It times
// the filling of the nodes, and then a service's pod that needs one back.
func BenchmarkDeepQueue(b *testing.B) {
	releases := rig.Releases(b)
	for name, runTimes := range map[string]int{"no-run-times": 0, "mixed-run-times": 100} {
		b.Run(name, func(b *testing.B) {
			q := newDeepQueue(b, runTimes)
			rates, waits := map[string][]float64{}, map[string][]float64{}
			released, current := releases[len(releases)-1], rig.Root()
			for range 3 {
				for _, dir := range []string{released, current} {
					rate, wait := q.measure(dir)
					rates[dir], waits[dir] = append(rates[dir], rate), append(waits[dir], wait)
				}
			}
			report(b, "released-pods/s", rates[released])
			report(b, "pods/s", rates[current])
			report(b, "released-wait-s", waits[released])
			report(b, "wait-s", waits[current])
			atLeast(b, "x-rate", median(rates[current])/median(rates[released]), 0.9)
			atMost(b, "x-wait", median(waits[current])/median(waits[released]), 1.1)
		})
	}
}

type deepQueue struct {
	*rig.Rig
	runTimes, made int
	bound, refused atomic.Int32
}

const deepNodes, deepSlots, deepPods = 50, 8, 10_000

func newDeepQueue(b *testing.B, runTimes int) *deepQueue {
	b.Helper()
	q := &deepQueue{Rig: rig.Alone(b), runTimes: runTimes}
	q.Patience = 10 * time.Minute
	q.AddNodes(deepNodes, deepSlots)
	q.AddPool("100%", "0", func(s *v1alpha1.TideNodePoolSpec) {
		opens := metav1.NewTime(time.Now().Add(8 * time.Hour))
		s.Tide.Windows = []v1alpha1.Window{
			{Start: &opens, Duration: metav1.Duration{Duration: time.Hour}, MinOnline: intstr.FromString("50%")},
		}
	})
	q.AwaitSides(deepNodes, 0)
	bound, refused := sets.New[types.UID](), sets.New[types.UID]()
	q.Must(q.WatchPods(b.Context(), q.Name, func(pod *corev1.Pod, _ bool) {
		if pod.Labels["app"] == "batch" && pod.Spec.NodeName != "" {
			q.bound.Store(int32(bound.Insert(pod.UID).Len()))
		} else if pod.Labels["app"] == "batch" && tide.Unschedulable(pod) {
			q.refused.Store(int32(refused.Insert(pod.UID).Len()))
		}
	}))
	return q
}

func (q *deepQueue) measure(checkout string) (podsPerSecond, waitSeconds float64) {
	ctx, before := q.T.Context(), int(q.bound.Load())
	missing := deepPods + before - q.made
	workqueue.ParallelizeUntil(ctx, 8, missing, func(i int) {
		t := q.Offline("batch", "1")
		if t.Namespace, t.Name = q.Name, fmt.Sprint("batch-", q.made+i); q.runTimes > 0 {
			t.Annotations[v1alpha1.AnnotationRunTime] = fmt.Sprint(10*(1+i*37%q.runTimes), "m")
		}
		if err := q.Client.Create(ctx, &corev1.Pod{ObjectMeta: t.ObjectMeta, Spec: t.Spec}); err != nil {
			q.T.Error(err)
		}
	})
	q.made += missing
	rig.Await(q.Rig, "pods that have been refused", q.made, func() int { return int(q.refused.Load()) })
	q.Scheduler.Kill()
	q.Scheduler = q.StartReleased(checkout, q.StartScheduler)
	q.Run("probe", "", q.Offline("probe", "1000"))
	q.AwaitUnschedulable("probe", 1)
	awaitQuiet(q.Rig)

	start := time.Now()
	q.Patch(q.Pool(), `{"spec":{"nodeConfigs":{"reserve":{"online":0}}}}`)
	rig.Await(q.Rig, "bound pods", before+deepNodes*deepSlots, func() int { return int(q.bound.Load()) })
	podsPerSecond = deepNodes * deepSlots / time.Since(start).Seconds()

	web, template := q.Follow("web"), q.Online("web", fmt.Sprint(deepSlots))
	template.Spec.SchedulerName, start = v1alpha1.SchedulerName, time.Now()
	q.Run("web", "", template)
	waitSeconds = web.ReadyAt(1).Sub(start).Seconds()

	q.Patch(q.Pool(), `{"spec":{"nodeConfigs":{"reserve":{"online":"100%%"}}}}`)
	q.AwaitSides(deepNodes, 0)
	q.Kubectl("delete", "pod", "web", "probe")
	return podsPerSecond, waitSeconds
}
