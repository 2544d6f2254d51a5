package united_test

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/united"
)

// lags make the next plan see three of a lone child's pods as not serving yet, though they are ready.
var lags = map[string]func(*cluster){
	"the child's status lags": func(c *cluster) {
		c.Children[0].Ready -= 3
		c.Children[0].Available -= 3
	},
	"the pod cache lags": func(c *cluster) {
		for i := range 3 {
			c.Pods[i] = c.Pods[i].DeepCopy()
			c.Pods[i].Status.Conditions = nil
		}
	},
	"minReadySeconds have not passed": func(c *cluster) { c.Children[0].Available -= 3 },
}

func TestPodsThatHaveJustBecomeReadyAreNotTakenForIdle(t *testing.T) {
	for edit, tc := range map[string]struct {
		apply  func(*cluster)
		fewest int
	}{
		"a rename": {func(c *cluster) { c.Spec.Topology.Subsets[0].Name = "b" }, 10},
		"a move of replicas": {func(c *cluster) {
			c.Spec.Topology.Subsets = []v1alpha1.Subset{{Name: "a", Replicas: new(intstr.FromInt32(2))}, {Name: "b"}}
		}, 10},
		"an edit of the placement": {func(c *cluster) {
			c.Spec.Topology.Subsets[0].Tolerations = []corev1.Toleration{{Key: "spot", Operator: corev1.TolerationOpExists}}
		}, 10},
		"a release": {func(c *cluster) { c.release("first-second") }, 9},
		"a release from a revision that never became current": {func(c *cluster) {
			c.Status.CurrentRevision = ""
			c.release("first-second")
		}, 9},
	} {
		for name, lag := range lags {
			t.Run(edit+" while "+name, func(t *testing.T) {
				c := newCluster(t, fmt.Sprintf(splitManifest, 1), map[string]int{"a": 30, "b": 30})
				c.run()
				lag(c)
				tc.apply(c)
				if fewest := c.run(); fewest < tc.fewest || c.serving() != 10 {
					t.Errorf("%d pods served at worst and %d in the end, want %d and 10", fewest, c.serving(), tc.fewest)
				}
			})
		}
	}
}

func TestAScaleInDoesNotWaitForPodsToBeCounted(t *testing.T) {
	for name, lag := range lags {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, fmt.Sprintf(splitManifest, 1), map[string]int{"a": 30})
			c.run()
			lag(c)
			c.Spec.Replicas = new(int32(8))
			c.step()
			if c.serving() != 8 {
				t.Errorf("%d pods serve after one plan, want 8", c.serving())
			}
		})
	}
}

func TestPodsThatAreNotReadyMakeWayAtOnceForARename(t *testing.T) {
	c := newCluster(t, fmt.Sprintf(splitManifest, 1), map[string]int{"a": 7})
	c.run()
	c.Spec.Topology.Subsets[0].Name = "b"
	c.step()
	c.schedule()
	for _, pod := range c.Pods {
		if pod.Labels[v1alpha1.LabelSubset] == "a" && !tide.Ready(pod) {
			t.Fatal("the old subset keeps a pod that does not serve")
		}
	}
	if c.serving() != 7 {
		t.Errorf("%d pods serve, want 7", c.serving())
	}
}

func TestAbandonedCanariesGoThoughTheNextOnesNeverServe(t *testing.T) {
	for _, canaries := range []int{3, 10} {
		t.Run(fmt.Sprint(canaries, " of 10"), func(t *testing.T) {
			c := newCluster(t, fmt.Sprintf(splitManifest, 1), map[string]int{"a": 30})
			c.run()
			first := c.newest()
			c.release("first-second")
			second := c.newest()
			c.grant(united.Grant{Revision: second, Source: first, Replicas: map[string]int{"a": canaries}})
			c.run()

			c.release("first-third")
			c.huge[c.newest()] = true
			c.grant(united.Grant{Revision: c.newest(), Source: first, Replicas: map[string]int{"a": canaries}})
			if fewest := c.run(); fewest != 10 {
				t.Errorf("%d pods served at worst, want 10", fewest)
			}
			if slices.ContainsFunc(c.Pods, c.Revisions[second].Runs) {
				t.Error("pods are left on the release that was given up")
			}
		})
	}
}
