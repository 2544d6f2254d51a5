package rollout

import (
	"slices"
	"time"

	"tidegate.dev/tidegate/api/v1alpha1"
)

// Check is the calls that one gate makes.
type Check struct {
	Run, Batch int32
	// Phase is the state that is sent to the hooks.
	Phase   string
	Hooks   []v1alpha1.RolloutWebhook
	Metrics []v1alpha1.CanaryMetric
}

// Outcome is how a check went.
type Outcome int

const (
	// Pending means that no answer has come yet.
	Pending Outcome = iota
	// Passed opens the gate.
	Passed
	// Held keeps it shut. The check is made again.
	Held
	// Rejected fails the batch.
	Rejected
)

// Verdict is an outcome with its cause.
type Verdict struct {
	Outcome Outcome
	Message string
}

// Judge answers a check without blocking.
type Judge func(Check) Verdict

func (m *machine) hooks(kind v1alpha1.HookType, phase string) Verdict {
	hooks := slices.DeleteFunc(slices.Concat(m.plan.RolloutWebhooks, m.batch().BatchRolloutWebhooks),
		func(h v1alpha1.RolloutWebhook) bool { return h.Type != kind })
	if len(hooks) == 0 || m.s.RollingState == v1alpha1.StateRolling && m.promoted() {
		return Verdict{Outcome: Passed}
	}
	return m.judge(Check{Run: m.s.Run, Batch: m.s.CurrentBatch, Phase: phase, Hooks: hooks})
}

// metrics waits until the longest interval holds only time in which the batch was available.
func (m *machine) metrics() Verdict {
	metrics := slices.Concat(m.plan.CanaryMetric, m.batch().CanaryMetric)
	if len(metrics) == 0 || m.promoted() {
		return Verdict{Outcome: Passed}
	}
	if !m.passed(m.s.AvailableTime.Add(m.window())) {
		return Verdict{Pending, "measuring the batch for " + m.window().String()}
	}
	return m.judge(Check{Run: m.s.Run, Batch: m.s.CurrentBatch, Phase: string(v1alpha1.BatchVerifying), Metrics: metrics})
}

func (m *machine) window() (longest time.Duration) {
	for _, metric := range slices.Concat(m.plan.CanaryMetric, m.batch().CanaryMetric) {
		interval, _ := time.ParseDuration(metric.Interval) // unset is none
		longest = max(longest, interval)
	}
	return longest
}

func (m *machine) promoted() bool { return promotedTo(m.rollout) > int(m.s.CurrentBatch) }
