// Package demo plays a day of service load on the sandbox, beside a standing batch queue.
package demo

import (
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/internal/sandbox"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/tidetest"
)

// The demo's pool, and what its service needs at the peak of the day.
const (
	Nodes       = 20
	PeakNodes   = 18
	PodsPerNode = 4
	namespace   = metav1.NamespaceDefault
	// Step is the minutes of the day between scalings of the service, and row those between drawings.
	Step, row = 10, 30
)

// MinutesPerDay is the length of a day's load.
const MinutesPerDay = 24 * 60

// Day is what to play.
type Day struct {
	// Load has a value for each minute, in any unit.
	Load []float64
	// Length is how long the day takes to play.
	Length time.Duration
}

// Generated returns a day with a quiet night, a lunchtime rise and an evening peak.
func Generated() []float64 {
	load := make([]float64, MinutesPerDay)
	for minute := range load {
		hump := func(at, width float64) float64 { return math.Exp(-math.Pow((float64(minute)/60-at)/width, 2)) }
		load[minute] = 0.18 + 0.5*hump(12, 3) + 0.8*hump(19.5, 2.2)
	}
	return load
}

// Replicas is the size of the service at a minute of the day.
func (d Day) Replicas(minute int) int {
	return max(2, int(math.Ceil(d.Load[minute]/slices.Max(d.Load)*PeakNodes*PodsPerNode)))
}

// Pool is the demo's pool, with its times shrunk as the day is.
func (d Day) Pool() *v1alpha1.TideNodePool {
	pool := tidetest.Pool("main", "2", "0")
	pool.Spec.Tide = v1alpha1.Tide{
		LendAfter:    &metav1.Duration{Duration: d.Length / 96}, // a quarter of an hour
		ReclaimGrace: &metav1.Duration{Duration: time.Second},
		MaxDraining:  new(intstr.FromInt32(4)),
	}
	return pool
}

// Play runs the day on a sandbox in which the controller and the scheduler are running.
func Play(ctx context.Context, s *sandbox.Sandbox, day Day, out io.Writer) (Tally, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := s.AddNodes(ctx, tidetest.Nodes("main", Nodes, 2*PodsPerNode)...); err != nil {
		return Tally{}, err
	}
	template := tidetest.OnlinePod("shop", "2")
	template.Spec.SchedulerName = v1alpha1.SchedulerName
	service := tidetest.Deployment(namespace, int32(day.Replicas(0)), template)
	budget := &policyv1.PodDisruptionBudget{
		ObjectMeta: service.ObjectMeta,
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector:       service.Spec.Selector,
			MaxUnavailable: new(intstr.FromString("10%")),
		},
	}
	for _, obj := range []client.Object{day.Pool(), service, budget, batchQueue(day.Length / 12)} {
		if err := s.Client.Create(ctx, obj); err != nil {
			return Tally{}, err
		}
	}
	m, err := startMeter(ctx, s)
	if err != nil {
		return Tally{}, err
	}
	settle := func(replicas int) error {
		return wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
			now := m.read()
			return now.serving == replicas && now.waiting == 0 && now.count(tide.Offline)+now.count(tide.Online) == Nodes, nil
		})
	}
	if err := settle(day.Replicas(0)); err != nil {
		return Tally{}, fmt.Errorf("waiting for the service to start: %w", err)
	}

	drawLegend(out)
	m.reset()
	start := time.Now()
	var hoursLent float64
	for minute := range MinutesPerDay {
		if minute%Step == 0 {
			if err := s.Scale(ctx, service, day.Replicas(minute)); err != nil {
				return Tally{}, err
			}
		}
		select {
		case <-ctx.Done():
			return Tally{}, ctx.Err()
		case <-time.After(time.Until(start.Add(day.Length * time.Duration(minute+1) / MinutesPerDay))):
		}
		now := m.read()
		hoursLent += float64(now.count(tide.Offline)) / 60
		if minute%row == row-1 {
			drawRow(out, minute+1, now)
		}
	}
	if err := settle(day.Replicas(MinutesPerDay - Step)); err != nil {
		return Tally{}, fmt.Errorf("waiting for every online pod to be placed: %w", err)
	}
	result := m.read().Tally
	result.NodeHoursLent = hoursLent
	drawSummary(out, result)
	return result, nil
}

// batchQueue always has more pods than the pool can hold.
func batchQueue(runFor time.Duration) *batchv1.Job {
	template := tidetest.OfflinePod("train", "4")
	template.Annotations[sandbox.AnnotationRunFor] = runFor.String()
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "train"},
		Spec: batchv1.JobSpec{
			Parallelism: new(int32(2*Nodes + 4)), Completions: new(int32(1_000_000)), Template: template,
			PodFailurePolicy: &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
				Action: batchv1.PodFailurePolicyActionIgnore,
				OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{
					{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue},
				},
			}}},
		},
	}
}
