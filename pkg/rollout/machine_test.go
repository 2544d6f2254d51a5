package rollout_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/rollout"
)

// component is a Rollout with workloads that obey at once. Pods of a revision named "broken" are never ready, one named
// "missing" does not exist, and the suffix "-slower" changes no pod.
type component struct {
	v1alpha1.Rollout
	now     time.Time
	pods    map[string]int
	verdict rollout.Verdict
	// replicas, if set, makes it a UnitedDeployment of that size.
	replicas int
	// unready is how many of the target's pods are not ready.
	unready int
	// sizes are the target/source pairs that were ordered, and phases those that were checked.
	sizes, phases []string
}

func upgrade(size int, batches string) *component {
	c := &component{
		now:     time.Unix(1e9, 0),
		pods:    map[string]int{"v1": size},
		verdict: rollout.Verdict{Outcome: rollout.Passed},
	}
	c.Spec = v1alpha1.RolloutSpec{TargetRevisionName: "v2", RolloutPlan: planOf(batches)}
	return c
}

func (c *component) view() rollout.View {
	v := rollout.View{Target: c.Spec.TargetRevisionName, Running: cmp.Or(c.Status.StableRevision, "v1")}
	counted := v.Target
	if order := rollout.OrderOf(&c.Rollout); order != nil && (!c.Status.RollingState.Finished() || c.replicas > 0) {
		counted, c.pods = order.Target, map[string]int{order.Target: order.TargetReplicas}
		if order.Source != order.Target {
			c.pods[order.Source] = order.SourceReplicas
		}
		c.sizes = slices.Compact(append(c.sizes, fmt.Sprintf("%d/%d", order.TargetReplicas, c.pods["v1"])))
	}
	for revision, n := range c.pods {
		if revision != counted {
			v.Old += n
		}
	}
	v.Size, v.Updated = c.pods[v.Running], c.pods[counted]
	if counted != "broken" {
		v.Ready = max(0, v.Updated-c.unready)
	}
	if c.replicas > 0 {
		v.OwnsSize, v.Size = true, c.replicas
	}
	v.SamePods = v.Target == c.Status.LastTargetRevision+"-slower"
	if counted == "missing" {
		v.Waiting = "there is no such revision"
	}
	return v
}

// after lets time pass, and advances until nothing changes.
func (c *component) after(d time.Duration) *component {
	c.now = c.now.Add(d)
	for range 200 {
		status, _ := rollout.Advance(&c.Rollout, c.view(), func(check rollout.Check) rollout.Verdict {
			c.phases = slices.Compact(append(c.phases, check.Phase))
			return c.verdict
		}, c.now)
		if equality.Semantic.DeepEqual(status, c.Status) {
			return c
		}
		c.Status = status
	}
	panic("the machine does not settle")
}

func (c *component) expect(t *testing.T, state v1alpha1.RollingState, pods map[string]int) {
	t.Helper()
	maps.DeleteFunc(c.pods, func(_ string, n int) bool { return n == 0 })
	if c.Status.RollingState != state || !maps.Equal(c.pods, pods) {
		t.Fatalf("%s with %v (%s), want %s with %v", c.Status.RollingState, c.pods, c.Status.Message, state, pods)
	}
}

type pods = map[string]int

func TestStrategiesOrderTheirSteps(t *testing.T) {
	for _, tc := range []struct {
		size, targetSize int32
		strategy         v1alpha1.RolloutStrategy
		batches, want    string
	}{
		{4, 4, v1alpha1.IncreaseFirst, "1 3", "0/4 1/4 1/3 4/3 4/0"},
		{4, 4, v1alpha1.DecreaseFirst, "1 3", "0/4 0/3 1/3 1/0 4/0"},
		{6, 10, v1alpha1.IncreaseFirst, "2 4 4", "0/6 2/6 6/6 6/4 10/4 10/0"},
	} {
		c := upgrade(int(tc.size), tc.batches)
		c.Spec.RolloutPlan.RolloutStrategy, c.Spec.RolloutPlan.TargetSize = tc.strategy, &tc.targetSize
		c.after(0).expect(t, v1alpha1.StateSucceeded, pods{"v2": int(tc.targetSize)})
		if got := strings.Join(c.sizes, " "); got != tc.want {
			t.Errorf("%+v: got %s", tc, got)
		}
	}
}

func TestPartitionHoldsPastTheDeadlineAndSurvivesEdits(t *testing.T) {
	c := upgrade(10, "2 3 5")
	c.Spec.RolloutPlan.BatchPartition = new(int32(1))
	c.after(0).after(time.Hour).expect(t, v1alpha1.StateRolling, pods{"v1": 5, "v2": 5})
	c.Spec.RolloutPlan.BatchPartition = new(int32(0))
	c.after(time.Hour).expect(t, v1alpha1.StateRolling, pods{"v1": 5, "v2": 5})
	c.Spec.RolloutPlan = planOf("1")
	c.after(0).expect(t, v1alpha1.StateSucceeded, pods{"v2": 10})
}

func TestInstanceIntervalPacesPods(t *testing.T) {
	c := upgrade(3, "100%")
	c.Spec.RolloutPlan.RolloutBatches[0].InstanceInterval = 10
	c.after(0).after(9*time.Second).expect(t, v1alpha1.StateRolling, pods{"v1": 3, "v2": 1})
	c.after(time.Second).expect(t, v1alpha1.StateRolling, pods{"v1": 3, "v2": 2})
	c.after(10*time.Second).expect(t, v1alpha1.StateSucceeded, pods{"v2": 3})
}

func TestDeadlineLeavesOutPausedTimeAndAbortReturnsThePods(t *testing.T) {
	c := upgrade(4, "1 3")
	c.Spec.TargetRevisionName = "broken"
	c.after(0).Spec.RolloutPlan.Paused = true
	c.after(5 * time.Minute).after(time.Hour).Spec.RolloutPlan.Paused = false
	c.after(0).after(4*time.Minute).expect(t, v1alpha1.StateRolling, pods{"v1": 4, "broken": 1})
	c.after(time.Minute).expect(t, v1alpha1.StateFailed, pods{"v1": 4, "broken": 1})
	c.Annotations = map[string]string{v1alpha1.AnnotationAbort: rollout.RunID(&c.Rollout)}
	c.after(0).expect(t, v1alpha1.StateFailed, pods{"v1": 4})
	c.Annotations[v1alpha1.AnnotationRetry] = rollout.RunID(&c.Rollout)
	c.after(0).expect(t, v1alpha1.StateRolling, pods{"v1": 4, "broken": 1})
}

func TestANewTargetStartsAtTheFirstBatch(t *testing.T) {
	c := upgrade(10, "2 3 5")
	c.Spec.RolloutPlan.BatchPartition = new(int32(1))
	c.after(0).Spec.TargetRevisionName = "broken"
	c.after(0).expect(t, v1alpha1.StateRolling, pods{"v1": 10, "broken": 2})
}

func TestHooksAreCalledInTheirPhasesAndADeadOneBlocksNoDeletion(t *testing.T) {
	hooked := func() *component {
		c := upgrade(2, "2")
		c.Spec.RolloutPlan.RolloutWebhooks = []v1alpha1.RolloutWebhook{
			{Type: v1alpha1.HookFinalize},
			{Type: v1alpha1.HookPostBatch},
			{Type: v1alpha1.HookPreBatch},
			{Type: v1alpha1.HookInitialize},
		}
		return c
	}
	want := []string{"initializing", "batchInitializing", "batchFinalizing", "finalising"}
	if got := hooked().after(0).phases; !slices.Equal(got, want) {
		t.Errorf("phases are %v, want %v", got, want)
	}
	c := hooked()
	c.verdict.Outcome = rollout.Held
	c.after(0).expect(t, v1alpha1.StateInitializing, pods{"v1": 2})
	c.DeletionTimestamp = &metav1.Time{Time: c.now}
	c.after(0).expect(t, v1alpha1.StateDeleting, pods{"v1": 2})
	c.after(15*time.Second).expect(t, v1alpha1.StateFailed, pods{"v1": 2})
}

func TestSpecsThatFailVerification(t *testing.T) {
	for want, edit := range map[string]func(*v1alpha1.RolloutSpec){
		"needs targetSize":             func(s *v1alpha1.RolloutSpec) { s.TargetRevisionName = "v1" },
		"below the source's size":      func(s *v1alpha1.RolloutSpec) { s.RolloutPlan.TargetSize = new(int32(3)) },
		"the revision that runs is v1": func(s *v1alpha1.RolloutSpec) { s.SourceRevisionName = "v0" },
	} {
		c := upgrade(4, "")
		edit(&c.Spec)
		c.after(0).expect(t, v1alpha1.StateFailed, pods{"v1": 4})
		if !strings.Contains(c.Status.Message, want) {
			t.Errorf("%q does not contain %q", c.Status.Message, want)
		}
	}
}

func TestRetryingABrokenReleaseKeepsTheSource(t *testing.T) {
	c := upgrade(10, "100%")
	c.Spec.TargetRevisionName = "broken"
	c.after(0).after(time.Hour).expect(t, v1alpha1.StateFailed, pods{"v1": 10, "broken": 10})
	c.Annotations = map[string]string{v1alpha1.AnnotationRetry: rollout.RunID(&c.Rollout)}
	c.after(0).expect(t, v1alpha1.StateRolling, pods{"v1": 10, "broken": 10})
}

func TestAServiceThatGrewAfterAnAbortKeepsItsSize(t *testing.T) {
	c := upgrade(10, "1 100%")
	c.Spec.TargetRevisionName, c.Spec.RolloutPlan.AbortOnFailure = "broken", true
	c.after(0).after(time.Hour).expect(t, v1alpha1.StateFailed, pods{"v1": 10})
	c.pods["v1"], c.Spec.TargetRevisionName = 20, "v2"
	c.after(0).expect(t, v1alpha1.StateSucceeded, pods{"v2": 20})
}

func TestAScaleInShrinksTheCanaryOfARunThatStandsStill(t *testing.T) {
	for name, stop := range map[string]func(*component){
		"paused": func(c *component) { c.Spec.RolloutPlan.Paused = true },
		"failed": func(c *component) { c.after(time.Hour) },
	} {
		c := upgrade(20, "25% 75%")
		c.replicas, c.Spec.TargetRevisionName = 20, "broken"
		stop(c.after(0))
		c.replicas = 4
		if got := c.after(0).pods["broken"]; got != 1 {
			t.Errorf("%s: %d of 4 pods run the target, want 1", name, got)
		}
	}
}

func TestAnEditThatChangesNoPodKeepsTheRunAndItsPromotions(t *testing.T) {
	c := upgrade(10, "2 3 5")
	c.replicas, c.Spec.RolloutPlan.BatchPartition = 10, new(int32(0))
	c.after(0).Annotations = map[string]string{v1alpha1.AnnotationPromote: rollout.Promotion(&c.Rollout, false)}
	c.after(0).expect(t, v1alpha1.StateRolling, pods{"v1": 5, "v2": 5})
	c.Spec.TargetRevisionName, c.phases = "v2-slower", nil
	c.after(0).expect(t, v1alpha1.StateRolling, pods{"v1": 5, "v2-slower": 5})
	if s := c.Status; s.Run != 1 || s.CurrentBatch != 1 || len(c.phases) > 0 {
		t.Errorf("it is at batch %d of run %d, and has checked %v again", s.CurrentBatch, s.Run, c.phases)
	}
}

func TestAbortReturnsTheCanariesOfAnEarlierRun(t *testing.T) {
	c := upgrade(10, "2 8")
	c.replicas, c.Spec.TargetRevisionName, c.Spec.RolloutPlan.BatchPartition = 10, "v1", new(int32(0))
	c.after(0).Spec.TargetRevisionName = "v2"
	c.after(0).Spec.TargetRevisionName = "missing"
	c.after(0).expect(t, v1alpha1.StateLocating, pods{"v1": 8, "v2": 2})
	c.Annotations = map[string]string{v1alpha1.AnnotationAbort: rollout.RunID(&c.Rollout)}
	c.after(0).expect(t, v1alpha1.StateFailed, pods{"v1": 10})
}

func TestAMomentOfUnreadinessInALongMetricWindowFailsNoBatch(t *testing.T) {
	c := upgrade(4, "100%")
	c.Spec.RolloutPlan.CanaryMetric = []v1alpha1.CanaryMetric{{Name: "errors", Interval: "30m"}}
	c.after(0).after(15 * time.Minute).unready = 1
	c.after(0).after(time.Minute).expect(t, v1alpha1.StateRolling, pods{"v1": 4, "v2": 4})
	flapping := *c
	for range 6 {
		flapping.unready = 0
		flapping.after(0).after(4 * time.Minute).unready = 1
		flapping.after(0)
	}
	flapping.expect(t, v1alpha1.StateFailed, pods{"v1": 4, "v2": 4})
	c.unready = 0
	c.after(0).after(30*time.Minute).expect(t, v1alpha1.StateSucceeded, pods{"v2": 4})
}

func TestABatchThatBecameReadyWhileTheControllerWasAwayGoesOn(t *testing.T) {
	c := upgrade(4, "100%")
	c.unready = 4
	c.after(0).unready = 0
	c.after(time.Hour).expect(t, v1alpha1.StateSucceeded, pods{"v2": 4})
}
