package direct

import (
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/kueue"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/workload"
)

// ListDependents names the workloads whose next pods will find no scheduler, or no node with Tidegate's labels,
// and the autoscalers that will have nothing to scale.
func (c *Cluster) ListDependents(s *plan.Snapshot, autoscalers []autoscalingv2.HorizontalPodAutoscaler) {
	for _, hpa := range autoscalers {
		if target := hpa.Spec.ScaleTargetRef; target.APIVersion == v1alpha1.GroupVersion.String() {
			c.Sayf("autoscaler %s/%s scales %s %s, whose children will keep the size that they have", hpa.Namespace, hpa.Name,
				target.Kind, target.Name)
		}
	}
	owners, lines := workload.NewIndex(s.Workloads), sets.New[string]()
	for pod := range s.Pods() {
		name := owners.NameOf(pod)
		if pod.Spec.SchedulerName == v1alpha1.SchedulerName {
			lines.Insert(name + " still names " + v1alpha1.SchedulerName)
		}
		if losesItsNodes(s, pod) {
			lines.Insert(name + " selects a node label that Tidegate set")
		}
	}
	for _, pool := range s.Pools {
		if pool.Cohort != "" {
			lines.Insert("Kueue's flavor and check " + kueue.NameFor(pool.Name) + " go: a ClusterQueue that lists them stops")
		}
	}
	for _, line := range sets.List(lines) {
		c.Sayf("%s", line)
	}
}

// losesItsNodes reports whether the pod needs a label that the uninstall removes. A DaemonSet's pod is then deleted.
func losesItsNodes(s *plan.Snapshot, pod *tide.Pod) bool {
	if pod.Labels["app.kubernetes.io/name"] == "tidegate" {
		return false
	}
	if node := s.Node(pod.Spec.NodeName); node != nil {
		return node.Record.Pool != "" && !selects(s, pod, tide.Unmarked(node.Node, s.Pools.Of(node.Node)))
	}
	return slices.ContainsFunc(s.Pools, func(pool *tide.Pool) bool {
		keys := []string{
			v1alpha1.LabelPool, v1alpha1.LabelReserve, pool.OnlineLabel.Key, pool.OfflineLabel.Key, pool.TideLabel.Key,
		}
		return slices.ContainsFunc(keys, func(key string) bool { return tide.RequiresLabel(pod.Pod, key) })
	})
}

// selects asks a DaemonSet's template, since the controller replaces the node affinity of its pods.
func selects(s *plan.Snapshot, pod *tide.Pod, node *corev1.Node) bool {
	spec := &pod.Spec
	for _, ds := range s.Workloads.DaemonSets {
		if ds.UID == pod.Workload {
			spec = &ds.Spec.Template.Spec
		}
	}
	match, _ := nodeaffinity.NewRequiredNodeAffinity(spec.NodeSelector, spec.Affinity).Match(node)
	return match
}
