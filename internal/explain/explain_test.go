package explain_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/internal/explain"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/plantest"
	"tidegate.dev/tidegate/pkg/tide/tidetest"
)

type world = plantest.World

func planned(t *testing.T, w *world) *explain.Cluster {
	t.Helper()
	filters := plantest.Filters(t)
	return explain.New(w.Snapshot(), func(nodes []*tide.Node) plan.Trial { return filters.Start(t.Context(), nodes) },
		w.Now)
}

func TestNode(t *testing.T) {
	web := tidetest.OnlinePod("web", "1")
	for want, given := range map[string]func(*world){
		"is held by PodDisruptionBudget web": func(w *world) { w.AddPods(web, "a", "a"); w.MinAvailable["web"] = 2 },
		"is its service's only replica":      func(w *world) { w.AddPods(web, "a") },
		"no offline pod waits":               func(w *world) { w.AddNodes(tide.Online, 4, "b", "c"); w.AddPods(web, "a", "b", "b", "c", "c") },
		"the pool is paused":                 func(w *world) { w.Spec.Spec.Tide.Paused = true },
		"must last for lendAfter":            func(w *world) { w.Spec.Spec.Tide.LendAfter.Duration = 2 * time.Hour },
		"call for 1 online nodes":            func(w *world) { w.Spec.Spec.Tide.Headroom = new(intstr.FromInt32(1)) },
		"as many nodes are being drained as maxDraining allows": func(w *world) {
			w.AddNodes(tide.Online, 4, "b", "c")
			w.AddNodes(tide.Lending, 4, "d")
			w.AddPods(web, "a", "b", "b", "c", "c", "d")
		},
		"online pod default/api-2 waits, and could use it": func(w *world) {
			w.AddPods(tidetest.OnlinePod("api", "1"), "")
			w.PutNode(tidetest.Node("outside", "other", 4))
		},
		"next plan makes it Lending": func(*world) {},
		"No TideNodePool selects it": func(w *world) { w.PutNode(tidetest.Node("a", "other", 4)) },
		"waits for 1 offline pods": func(w *world) {
			w.AddNodes(tide.Reclaiming, 4, "a")
			w.AddPods(tidetest.OfflinePod("batch", "1"), "a")
		},
	} {
		w := plantest.New()
		w.AddNodes(tide.Online, 4, "a")
		given(w)
		c := planned(t, w)
		if got := strings.Join(explain.Node(c, c.Node("a")), " "); !strings.Contains(got, want) {
			t.Errorf("%q does not contain %q", got, want)
		}
	}
}

func TestAnUntriedOfflinePodIsToldOfAReclaimThatHoldsIt(t *testing.T) {
	for _, tc := range []struct {
		state tide.State
		later time.Duration
		want  bool
	}{{tide.Reclaiming, 0, true}, {tide.Reclaiming, 5 * time.Second, false}, {tide.Offline, 0, false}} {
		w := plantest.New()
		w.AddNodes(tc.state, 4, "a")
		w.Now = w.Now.Add(tc.later)
		c, template := planned(t, w), tidetest.OfflinePod("batch", "1")
		template.CreationTimestamp.Time = w.Now
		lines := explain.Pod(c, c.Pools.NewPod(&corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}))
		if got := strings.Contains(strings.Join(lines, " "), "TideRightOfWay"); got != tc.want {
			t.Errorf("%s after a node became %s: %q", tc.later, tc.state, lines)
		}
	}
}

func TestAPodThatOnlyWaitsItsTurnIsNotBlamed(t *testing.T) {
	w := plantest.New()
	w.Spec.Spec.Tide.Headroom = new(intstr.FromInt32(1))
	w.AddNodes(tide.Online, 4, "a", "b")
	w.AddPods(tidetest.OnlinePod("web", "1"), "a", "a", "b", "b")
	record := tide.RecordOf(w.Nodes["b"])
	record.Moves = []tide.Move{{
		Service: "ReplicaSet default/web", Pod: "default/gone", UID: "gone", Available: 5, Scheduled: 5,
		Since: w.Now, CreatedBy: w.Now.Add(time.Minute),
	}}
	w.PutNode(tide.Resolve(w.Spec).Mark(tide.NewNode(w.Nodes["b"], nil), record, false))
	c := planned(t, w)
	if got := strings.Join(c.WhyNotLent(c.Node("a")), "; "); strings.Contains(got, "waits for the replacement") {
		t.Error(got)
	}
}

func TestADryRunSaysWhichNodesWouldHoldAnOfflinePod(t *testing.T) {
	w, batch := plantest.New(), tidetest.OfflinePod("batch", "1")
	w.Spec.Spec.Tide.DryRun = true
	w.PutNode(tidetest.Node("a", "main", 4))
	batch.Spec.NodeSelector = map[string]string{v1alpha1.LabelNodeType: string(tide.OfflineSide)}
	w.AddPods(batch, "")
	c := planned(t, w)
	if got := strings.Join(explain.Pod(c, c.Pending[0]), " "); !strings.Contains(got, "the pool is in a dry run") {
		t.Error(got)
	}
}

func TestAnotherNodeIsAdvisedOnlyIfItWouldHelp(t *testing.T) {
	mistyped := tidetest.OnlinePod("web", "1")
	mistyped.Spec.NodeSelector = map[string]string{"disk": "sdd"}
	for _, state := range []tide.State{tide.Online, tide.Offline} {
		w := plantest.New()
		w.AddNodes(state, 4, "a")
		w.AddPods(mistyped, "")
		c := planned(t, w)
		if got := c.WhyItWaits(c.Pending[0]); strings.Contains(got, "another node") || !strings.Contains(got, "selector") {
			t.Errorf("beside a node that is %s: %s", state, got)
		}
	}
	w := plantest.New()
	w.AddNodes(tide.Online, 4, "a")
	w.AddPods(tidetest.OnlinePod("web", "3"), "a", "")
	if c := planned(t, w); !strings.Contains(c.WhyItWaits(c.Pending[0]), "The cluster needs another node") {
		t.Errorf("beside a full node: %s", c.WhyItWaits(c.Pending[0]))
	}
	w.Spec.Spec.Tide.DryRun = true
	if c := planned(t, w); strings.Contains(c.WhyItWaits(c.Pending[0]), "would not fit an empty one") {
		t.Errorf("in a dry run: %s", c.WhyItWaits(c.Pending[0]))
	}
}

func TestPendingPod(t *testing.T) {
	intolerant := tidetest.OfflinePod("batch", "1")
	intolerant.Spec.Tolerations = nil
	for _, tc := range []struct {
		node tide.State
		pod  corev1.PodTemplateSpec
		want string
	}{
		{tide.Reclaiming, tidetest.OnlinePod("web", "1"), "1 nodes that suit it are being reclaimed"},
		{tide.Offline, tidetest.OnlinePod("web", "5"), "The cluster needs another node"},
		{tide.Offline, tidetest.OnlinePod("web", "5"), "(Insufficient cpu)"},
		{tide.Offline, tidetest.OnlinePod("web", "1"), "Node a is taken back for it"},
		{tide.Online, tidetest.OfflinePod("batch", "5"), "could hold it once lent (Insufficient cpu)"},
		{tide.Offline, intolerant, "It does not tolerate tidegate.dev/evict-online"},
		{tide.Online, tidetest.OfflinePod("batch", "1"), "Node a is not lent"},
	} {
		w := plantest.New()
		w.AddNodes(tc.node, 4, "a")
		w.AddPods(tc.pod, "")
		c := planned(t, w)
		if got := strings.Join(explain.Pod(c, c.Pending[0]), " "); !strings.Contains(got, tc.want) {
			t.Errorf("%q does not contain %q", got, tc.want)
		}
	}
}

func TestTheOutlookOfBatchWork(t *testing.T) {
	for _, tc := range []struct{ runTime, node, running, want string }{
		{"1h", "a", "", "expected back in 120m, so it is expected to finish, in 59m"},
		{"3h", "a", "", "so it is not expected to finish"},
		{"10s", "a", "", "longer than was expected"},
		{"soon", "a", "", `"soon", which is not a duration`},
		{"", "", "31m", "Room is next expected in pool main in 30m, when running batch work is expected to end"},
		{"", "", "", "Nothing foretells room"},
	} {
		w := plantest.New()
		w.Spec.Status.NextReclaims = []v1alpha1.ExpectedReclaim{
			{Time: metav1.NewTime(w.Now.Add(2 * time.Hour)), LastNode: "a"},
		}
		w.AddNodes(tide.Offline, 4, "a")
		add := func(runTime, node string) string {
			template := tidetest.OfflinePod("batch", "4")
			template.Annotations[v1alpha1.AnnotationRunTime] = runTime
			return w.AddPods(template, node)[0]
		}
		if tc.node == "" {
			add(tc.running, "a")
		}
		pod := w.Pods[add(tc.runTime, tc.node)]
		c := planned(t, w)
		got := strings.Join(explain.Outlook(c, c.Pools.NewPod(pod), nil, nil), " ")
		if !strings.Contains(got, tc.want) {
			t.Errorf("%q does not contain %q", got, tc.want)
		}
	}
}

func TestAGuestIsNotBlamedForAReclaimNorToldThatItsNodeStaysLent(t *testing.T) {
	for _, cpu := range []string{"0", "1"} {
		w, helper := plantest.New(), tidetest.OnlinePod("helper", cpu)
		helper.Spec.RestartPolicy = corev1.RestartPolicyNever
		w.AddNodes(tide.Reclaiming, 4, "a")
		w.AddPods(helper, "a")
		c := planned(t, w)
		got := strings.Join(explain.Pod(c, c.Node("a").OnlinePods[0]), " ")
		if strings.Contains(got, "stays lent") || strings.Contains(got, "taken back for it") {
			t.Error(got)
		}
	}
}

func TestADrainsEvictionsAreSaidToBeRefusedOnlyOnceTheyAreDue(t *testing.T) {
	for minAvailable, want := range map[int32]bool{1: true, 3: false} {
		w := plantest.New()
		w.AddNodes(tide.Lending, 4, "a")
		w.AddNodes(tide.Online, 4, "b", "c")
		w.AddPods(tidetest.OnlinePod("web", "1"), "a", "b", "c")
		w.Spec.Spec.Tide.Headroom = new(intstr.FromInt32(1))
		w.MinAvailable["web"], w.Now = minAvailable, w.Now.Add(5*time.Second)
		c := planned(t, w)
		got := strings.Join(explain.Node(c, c.Node("a")), " ")
		if strings.Contains(got, "their evictions are being refused") != want {
			t.Errorf("with minAvailable %d: %s", minAvailable, got)
		}
	}
}
