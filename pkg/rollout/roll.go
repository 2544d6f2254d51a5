package rollout

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"tidegate.dev/tidegate/api/v1alpha1"
)

const (
	conditionPaused = "BatchPaused"
	// conditionMeasured stands from a batch's first metric window, which its deadline leaves out even if it is cut short.
	conditionMeasured = "BatchMeasured"
)

func (m *machine) batch() v1alpha1.RolloutBatch { return batchAt(m.plan, m.s.CurrentBatch) }

// roll is the state machine of the batches.
func (m *machine) roll() {
	s := m.s
	m.resize()
	if m.pause() {
		return
	}
	if !m.sound() {
		m.checkDeadline()
		return
	}
	goals := m.replan()
	goal, last := int32(goals[s.CurrentBatch]), int(s.CurrentBatch) == len(goals)-1

	switch state := s.BatchRollingState; state {
	case v1alpha1.BatchInitializing:
		if m.batchGate(m.hooks(v1alpha1.HookPreBatch, string(state))) {
			s.UpgradedReplicas = goal
			m.enterBatch(v1alpha1.BatchRolling)
			m.release(goal, true)
		}
	case v1alpha1.BatchRolling:
		m.release(goal, false)
	case v1alpha1.BatchVerifying:
		m.verifyBatch(goal)
	case v1alpha1.BatchFinalizing:
		if m.batchGate(m.hooks(v1alpha1.HookPostBatch, string(state))) {
			m.enterBatch(v1alpha1.BatchReady)
			m.set(conditionOf[string(v1alpha1.BatchReady)], true, "Passed", "")
			if last {
				m.finish()
			}
		}
	case v1alpha1.BatchReady:
		m.nextBatch(last)
	case v1alpha1.BatchFailed:
	}
}

// pause reports whether the run is paused, and gives the time back when it no longer is.
func (m *machine) pause() bool {
	if Paused(m.rollout) {
		m.s.Message = "paused"
		m.set(conditionPaused, true, "Paused", "")
		return true
	}
	if c := meta.FindStatusCondition(m.s.Conditions, conditionPaused); c != nil && c.Status == metav1.ConditionTrue {
		m.s.Message, m.s.ProgressTime.Time = "", m.s.ProgressTime.Add(m.now.Sub(c.LastTransitionTime.Time))
		m.set(conditionPaused, false, "Resumed", "")
	}
	return false
}

// resize follows a UnitedDeployment's size, even in a run that stands still: a scale-in must not
// leave only new pods.
func (m *machine) resize() {
	s, v := m.s, m.view
	if !v.OwnsSize || v.Waiting != "" || v.Invalid != "" || int32(v.Size) == s.RolloutTargetSize {
		return
	}
	s.RolloutTargetSize = int32(v.Size)
	goals := Goals(m.plan, Start(s), v.Size)
	s.TargetReplicas = min(s.TargetReplicas, int32(goals[min(int(s.CurrentBatch), len(goals)-1)]))
}

// replan follows a plan or a size that has changed during the run.
func (m *machine) replan() []int {
	s := m.s
	goals := Goals(m.plan, Start(s), int(s.RolloutTargetSize))
	s.CurrentBatch = min(s.CurrentBatch, int32(len(goals)-1))
	goal := int32(goals[s.CurrentBatch])
	if s.BatchRollingState != v1alpha1.BatchInitializing {
		s.UpgradedReplicas = goal
		if m.ahead(goal) > 0 && s.BatchRollingState != v1alpha1.BatchRolling {
			s.BatchRollingState, s.ProgressTime = v1alpha1.BatchRolling, metav1.NewMicroTime(m.now)
		}
	}
	return goals
}

// ahead is how many pods the goal lies beyond those that are allowed.
func (m *machine) ahead(goal int32) int32 {
	if int(m.s.RolloutTargetSize) < Start(m.s) {
		return m.s.TargetReplicas - goal
	}
	return goal - m.s.TargetReplicas
}

// release allows the batch's pods, all at once or one an interval.
func (m *machine) release(goal int32, first bool) {
	s := m.s
	if m.ahead(goal) <= 0 {
		m.enterBatch(v1alpha1.BatchVerifying)
		return
	}
	next := goal
	if interval := time.Duration(m.batch().InstanceInterval) * time.Second; interval > 0 {
		if !first && !m.passed(s.ProgressTime.Add(interval)) {
			m.wait(fmt.Sprintf("%d of %d pods have been let start, one every %s", s.TargetReplicas, goal, interval))
			return
		}
		next = s.TargetReplicas + int32(cmp.Compare(goal, s.TargetReplicas))
	}
	if m.plan.RolloutStrategy == v1alpha1.DecreaseFirst && !m.view.SelfPaced && !m.lowerSource(next, next) {
		return
	}
	s.TargetReplicas, s.ProgressTime, s.Message = next, metav1.NewMicroTime(m.now), ""
}

// lowerSource makes way for so many target pods, and reports whether the old pods have gone for
// those that must be replaced by now.
func (m *machine) lowerSource(allowed, replaced int32) bool {
	s := m.s
	if !IsUpgrade(s) {
		return true
	}
	if s.SourceReplicas > s.RolloutTargetSize-allowed && s.BatchRollingState == v1alpha1.BatchVerifying {
		s.ProgressTime = metav1.NewMicroTime(m.now) // the old pods are only now told to go
	}
	s.SourceReplicas = min(s.SourceReplicas, s.RolloutTargetSize-allowed)
	if over := int32(m.view.Old) - (s.RolloutTargetSize - replaced); over > 0 {
		m.wait(fmt.Sprintf("%d old pods have yet to go", over))
		m.checkDeadline()
		return false
	}
	return true
}

func (m *machine) verifyBatch(goal int32) {
	s := m.s
	if !Available(m.batch(), Start(s), int(s.RolloutTargetSize), int(goal), m.view.Ready) {
		s.AvailableTime = nil
		m.wait(fmt.Sprintf("%d pods are ready, and the batch's goal is %d", m.view.Ready, goal))
		m.checkDeadline()
		return
	}
	if s.AvailableTime == nil {
		s.AvailableTime = new(metav1.NewMicroTime(m.now))
		if m.window() > 0 {
			m.set(conditionMeasured, true, "Available", "")
		}
	}
	replaced := goal
	if m.view.SelfPaced {
		replaced = min(goal, int32(m.view.Ready)) // no old pod makes way for one that is not ready
	}
	if m.batchGate(m.metrics()) && m.lowerSource(goal, replaced) {
		m.enterBatch(v1alpha1.BatchFinalizing)
	}
}

func (m *machine) nextBatch(last bool) {
	s := m.s
	switch partition := m.plan.BatchPartition; {
	case last:
		m.finish()
	case partition != nil && *partition <= s.CurrentBatch && !m.promoted():
		s.Message = fmt.Sprintf("held by batchPartition %d", *partition)
	default:
		s.CurrentBatch++
		s.ProgressTime, s.AvailableTime = metav1.NewMicroTime(m.now), nil
		meta.RemoveStatusCondition(&s.Conditions, conditionMeasured)
		m.enterBatch(v1alpha1.BatchInitializing)
		m.set(conditionOf[string(v1alpha1.BatchReady)], false, "Waiting", "")
	}
}

func (m *machine) finish() {
	m.s.StableRevision = m.s.LastTargetRevision
	m.enter(v1alpha1.StateFinalising)
}

// batchGate is gate, with a deadline. A call that has yet to answer is never what overruns it, so
// that a controller which was down fails no batch that is sound.
func (m *machine) batchGate(v Verdict) bool {
	passed := m.gate(v)
	switch v.Outcome {
	case Rejected:
		m.reject("MetricOutOfRange", v.Message)
	case Held:
		m.checkDeadline()
	case Pending, Passed:
	}
	return passed
}

func (m *machine) checkDeadline() {
	s, deadline := m.s, time.Duration(ptr.Deref(m.plan.ProgressDeadlineSeconds, 600))*time.Second
	if s.RollingState != v1alpha1.StateRolling || s.BatchRollingState == v1alpha1.BatchReady {
		return
	}
	due := s.ProgressTime.Add(deadline)
	if s.AvailableTime != nil || meta.IsStatusConditionTrue(s.Conditions, conditionMeasured) {
		due = due.Add(m.window())
	}
	if m.passed(due) {
		m.reject("ProgressDeadlineExceeded",
			fmt.Sprintf("batch %d took more than %s: %s", s.CurrentBatch, deadline, s.Message))
	}
}

func (m *machine) reject(reason, cause string) {
	m.s.BatchRollingState = v1alpha1.BatchFailed
	m.set(conditionOf[string(v1alpha1.BatchFailed)], true, reason, cause)
	m.s.Aborted = m.plan.AbortOnFailure
	if m.s.Aborted {
		m.fail(v1alpha1.StateFailing, reason, cause)
	} else {
		m.fail(v1alpha1.StateFailed, reason, cause)
	}
}

func (m *machine) enterBatch(state v1alpha1.BatchState) {
	if old := m.s.BatchRollingState; old != "" {
		m.set(conditionOf[string(old)], true, "Passed", "")
	}
	m.s.BatchRollingState, m.s.Message = state, ""
	m.set(conditionOf[string(state)], false, "Waiting", "")
}
