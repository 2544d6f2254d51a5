package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/test/rig"
)

func quickMarks(s *v1alpha1.TideNodePoolSpec) {
	s.EvictStrategy.Watermark.Sustain = &metav1.Duration{Duration: time.Second}
	s.EvictStrategy.Watermark.Cooldown = &metav1.Duration{Duration: time.Second}
}

func awaitPressureTaint(r *rig.Rig, node string, effect corev1.TaintEffect) {
	r.T.Helper()
	rig.Await(r, "the evict-offline taint", effect,
		func() corev1.TaintEffect { return r.TaintEffect(node, v1alpha1.TaintEvictOffline) })
}

func podNames(pods []corev1.Pod) (names []string) {
	for _, pod := range pods {
		names = append(names, pod.Name)
	}
	return names
}

func TestMemoryPressureShedsTheFewestPods(t *testing.T) {
	r := shared(t)
	node, m := r.AddNodes(1, 4)[0].Name, r.NewMachine()
	r.AddPool("0", "0", quickMarks, graceOf(time.Hour))
	r.AwaitSides(0, 1)
	// The shed pod stays for as long as the machine shows its memory, as a real one would.
	for name, size := range map[string]int64{"a": 2 << 30, "hog": 8 << 30, "b": 2 << 30} {
		m.SetPod(r.Run(name, node, takesAnHourToStop(r.Offline("batch", "1"))), size)
	}
	config := filepath.Join(t.TempDir(), "config.yaml")
	r.WriteFile(config, "reportedPods: 2")
	agent := m.StartAgent(node, "--config="+config)

	t.Log("all the CPU of a lent node is for batch to use")
	m.SetCPU(100)
	r.Until("the agent sees it", func() bool { return r.Metric(agent.MetricsAddress, "load_ratio", `"cpu"`) > 0.99 })
	m.SetMemory(90)
	awaitPressureTaint(r, node, corev1.TaintEffectNoSchedule)
	report := tide.ReportOf(rig.Get[corev1.Node](r, node))
	rig.Equal(r, "signals in the report", []tide.Signal{tide.Memory},
		[]tide.Signal{report.Readings[len(report.Readings)-1].Signal})
	rig.Equal(r, "pods in the report", 2, len(report.Pods))
	r.Contains(r.AwaitEvent("hog", "EvictedForPressure"), "memory is at 90%")
	m.SetMemory(75) // between the marks

	t.Log("a bad edit of the config keeps the last good one")
	valid := func() float64 { return r.Metric(agent.MetricsAddress, "tidegate_agent_config_valid") }
	r.WriteFile(config, "reportedPods: many")
	rig.Await(r, "config valid", 0, valid)
	r.WriteFile(config, "sampleInterval: 200ms")
	rig.Await(r, "config valid", 1, valid)

	r.Until("a report from between the marks outlasts the cooldown", func() bool {
		report := tide.ReportOf(rig.Get[corev1.Node](r, node))
		return report == nil || !report.Over() && time.Since(report.Time) > 2*time.Second
	})
	rig.Equal(r, "the taint between the marks", corev1.TaintEffectNoSchedule,
		r.TaintEffect(node, v1alpha1.TaintEvictOffline))
	m.SetMemory(40)
	awaitPressureTaint(r, node, "")
	rig.Equal(r, "pods left", []string{"a", "b"}, podNames(r.Pods("batch", tide.Ready)))
}

func TestDeadAgentLeavesNoTaintAndNoEndlessEvictions(t *testing.T) {
	r := shared(t)
	node, m := r.AddNodes(1, 4)[0].Name, r.NewMachine()
	r.AddPool("1", "0", quickMarks, func(s *v1alpha1.TideNodePoolSpec) { s.Tide.Backfill = true })
	r.Run("web", node, r.Online("web", "1"))
	agent := m.StartAgent(node)
	m.SetCPU(95)
	awaitPressureTaint(r, node, corev1.TaintEffectPreferNoSchedule)
	agent.Kill()

	backfill := r.Offline("backfill", "1")
	backfill.Spec.PriorityClassName = r.AddPriorityClass(-1)
	awaitNextSecond(r)
	r.Run("late", node, backfill)
	r.Replan()

	t.Log("the last report is aged, so that the test need not wait it out")
	r.EditNode(node, func(stale *corev1.Node) {
		report := tide.ReportOf(stale)
		report.Time = time.Now().Add(2*time.Second - tide.ReportTTL)
		*stale = *tide.WithReport(stale, report)
	})
	awaitPressureTaint(r, node, "")
	r.AwaitReady("web", 1)
	r.AwaitReady("backfill", 1)
}

func TestMemoryEventTriggersASample(t *testing.T) {
	r := shared(t)
	node, m := r.AddNodes(1, 4)[0].Name, r.NewMachine()
	r.AddPool("0", "0")
	r.AwaitSides(0, 1)
	events := filepath.Join(m.SetPod(r.Run("a", node, r.Offline("batch", "1")), 1<<30), "memory.events")
	config := filepath.Join(t.TempDir(), "config.yaml")
	r.WriteFile(config, "sampleInterval: 5s")
	agent := m.StartAgent(node, "--config="+config)

	// The timer alone would need longer for these than the test may wait.
	deadline, percent := time.Now().Add(time.Minute), 20
	for ; percent < 40 && time.Now().Before(deadline); percent++ {
		m.SetMemory(percent)
		r.Must(os.WriteFile(events, fmt.Appendf(nil, "high %d\n", percent), 0o600))
		r.Until("a sample",
			func() bool { return r.Metric(agent.MetricsAddress, "load_ratio", "memory") >= float64(percent)/100 })
	}
	rig.Equal(r, "last level sampled", 40, percent)
}

func TestAgentIsConfined(t *testing.T) {
	r := shared(t)
	nodes := r.AddNodes(3, 4)
	r.AddPool("1", "0")
	r.AwaitSides(1, 2)
	own, other := nodes[1].Name, nodes[2].Name
	kubeconfig, err := r.KubeconfigFor(t.Context(), "nodeagent", own)
	r.Must(err)
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	r.Must(err)
	agent := kubernetes.NewForConfigOrDie(config)
	patch := func(node, body string) string {
		_, err := agent.CoreV1().
			Nodes().
			Patch(t.Context(), node, types.MergePatchType, []byte(body), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
		return fmt.Sprint(err)
	}
	const report = `{"metadata":{"annotations":{"tidegate.dev/pressure":"{}"}}}`
	taints := func(more string) string {
		return `{"spec":{"taints":[{"key":"tidegate.dev/evict-online","value":"true","effect":"NoSchedule"},` + more + `]}}`
	}
	r.Until("the policy is in force", func() bool { return patch(other, report) != "<nil>" })
	r.Contains(patch(other, report), "only its own Node")
	for body, want := range map[string]string{
		report: "<nil>",
		taints(`{"key":"tidegate.dev/evict-offline","value":"true","effect":"NoSchedule"}`): "<nil>",
		taints(`{"key":"tidegate.dev/evict-offline","value":"true","effect":"NoExecute"}`):  "NoSchedule on a lent node",
		taints(`{"key":"other","effect":"NoSchedule"}`):                                     "no taint but",
		`{"spec":{"taints":null}}`:                                     "no taint but",
		`{"spec":{"unschedulable":true}}`:                              "nothing in the spec",
		`{"metadata":{"labels":{"tidegate.dev/node-type":"online"}}}`:  "may not change labels",
		`{"metadata":{"annotations":{"tidegate.dev/state":"Online"}}}`: "no annotation but",
		`{"metadata":{"annotations":{"tidegate.dev/record":null}}}`:    "no annotation but",
	} {
		r.Contains(patch(own, body), want)
	}
	pod := r.Run("a", own, r.Offline("batch", "1"))
	r.Contains(fmt.Sprint(agent.CoreV1().Pods(r.Name).Delete(t.Context(), pod.Name, metav1.DeleteOptions{})), "forbidden")
	rig.Equal(r, "the pod is there", true, slices.Contains(podNames(r.Pods("batch")), "a"))
}

func TestTheAgentActsBeforeTheKubeletWhereMuchIsReserved(t *testing.T) {
	r := shared(t)
	node := r.AddNodes(1, 4, func(_ int, n *corev1.Node) {
		n.Status.Allocatable[corev1.ResourceMemory] = resource.MustParse("8Gi")
	})[0]
	r.AddPool("0", "0")
	r.AwaitSides(0, 1)
	m := r.NewMachine()
	m.SetPod(r.Run("hog", node.Name, r.Offline("hog", "1")), 7500<<20)
	m.SetMemory(50)
	m.StartAgent(node.Name)
	r.Contains(r.AwaitEvent("hog", "EvictedForPressure"), "memory is at 9")
}
