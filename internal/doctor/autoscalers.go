package doctor

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
)

// autoscalersWith names the Cluster Autoscalers whose command line has a fault.
func (e *exam) autoscalersWith(fault func(line string) bool) []string {
	return e.workloads(e.Pods(), func(pod *tide.Pod) bool {
		return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
			return strings.Contains(c.Image, "cluster-autoscaler") && fault(strings.Join(slices.Concat(c.Command, c.Args), " "))
		})
	})
}

func lacksAny(line string, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(line, word) })
}

// statusTaintPrefix marks the taints that Cluster Autoscaler leaves out of its idea of a new node.
const statusTaintPrefix = "status-taint.cluster-autoscaler.kubernetes.io/"

// hidesNewNodes is true if a node stays lent while services need more, with a taint that Cluster Autoscaler would take for that of
// its whole group. Any other lent node has come back by then.
func (e *exam) hidesNewNodes() bool {
	_, reserve := e.pool.Reserves(len(e.nodes))
	pinned := slices.ContainsFunc(e.nodes, func(node *tide.Node) bool { return node.Pin == tide.OfflineSide })
	return (reserve > 0 || pinned) && !strings.HasPrefix(e.pool.EvictOnline.Key, statusTaintPrefix)
}

const newNodesHidden = "Some nodes stay lent whatever the load. If Cluster Autoscaler takes one for its template, it buys no node for a service."

func (e *exam) clusterAutoscaler() Finding {
	return Finding{
		Check: "ClusterAutoscaler",
		Objects: e.autoscalersWith(func(line string) bool {
			return e.hidesNewNodes() && lacksAny(line, e.pool.EvictOnline.Key, e.pool.EvictOffline.Key)
		}),
		Problem: newNodesHidden,
		Fix:     fmt.Sprintf("Give it --status-taint=%s --status-taint=%s.", e.pool.EvictOnline.Key, e.pool.EvictOffline.Key),
	}
}

// managedAutoscaler is about those of GKE and AKS, which run out of sight and take no such flag.
func (e *exam) managedAutoscaler() Finding {
	f := Finding{
		Check:   "ManagedAutoscaler",
		Problem: newNodesHidden,
		Fix: "If its node pool is autoscaled, keep no offline reserve or pin there. Or give the pool taint keys that begin with " +
			statusTaintPrefix + ", and have its batch pods tolerate those.",
	}
	managed := func(node *tide.Node) bool {
		return !tide.OfKarpenter(node.Node) &&
			node.Labels["cloud.google.com/gke-nodepool"]+node.Labels["kubernetes.azure.com/agentpool"] != ""
	}
	if e.hidesNewNodes() && slices.ContainsFunc(e.nodes, managed) {
		f.Objects = []string{"TideNodePool " + e.pool.Name}
	}
	return f
}

// changingLabels differ between the nodes of one group.
func (e *exam) changingLabels() []string {
	return slices.Compact(
		[]string{e.pool.OnlineLabel.Key, e.pool.OfflineLabel.Key, e.pool.TideLabel.Key, v1alpha1.LabelReserve})
}

func (e *exam) balancing() Finding {
	return Finding{
		Check: "ClusterAutoscalerBalancing",
		Objects: e.autoscalersWith(func(line string) bool {
			balances := strings.Contains(line, "balance-similar-node-groups") &&
				!strings.Contains(line, "balance-similar-node-groups=false") && !strings.Contains(line, "--balancing-label")
			return balances && lacksAny(line, e.changingLabels()...)
		}),
		Problem: "It takes node groups for different when the nodes that it samples are on different sides.",
		Fix:     "Give it --balancing-ignore-label=" + strings.Join(e.changingLabels(), " --balancing-ignore-label=") + ".",
	}
}

func (e *exam) hasKarpenter() bool {
	return slices.ContainsFunc(e.nodes, func(node *tide.Node) bool { return tide.OfKarpenter(node.Node) })
}

func (e *exam) autoscaledLabels() Finding {
	if !e.hasKarpenter() && len(e.autoscalersWith(func(string) bool { return true })) == 0 {
		return Finding{}
	}
	return Finding{
		Check: "AutoscalerLabels",
		Objects: e.workloads(e.Pods(), func(pod *tide.Pod) bool {
			return pod.Side == tide.OnlineSide && slices.ContainsFunc(e.changingLabels(), func(key string) bool {
				return tide.RequiresLabel(pod.Pod, key)
			})
		}),
		Problem: "These services require a label that only Tidegate sets. Karpenter buys no node for them, and whether " +
			"Cluster Autoscaler does depends on the node that it samples.",
		Fix: "Prefer the label instead of requiring it, or give the service a last subset that requires none.",
	}
}

func (e *exam) karpenter() Finding {
	if !e.hasKarpenter() {
		return Finding{}
	}
	return Finding{
		Check: "Karpenter",
		Objects: e.workloads(e.Pods(), func(pod *tide.Pod) bool {
			return e.isBatch(pod) && !tide.RequiresLabel(pod.Pod, e.pool.OfflineLabel.Key)
		}),
		Problem: "Karpenter ignores schedulerName, and buys nodes for these offline pods while they wait.",
		Fix: fmt.Sprintf("Add the nodeSelector {%s: %s}, which no new node has.",
			e.pool.OfflineLabel.Key, e.pool.OfflineLabel.Value),
	}
}

func (e *exam) drift() Finding {
	f := Finding{
		Check:   "KarpenterDrift",
		Problem: "Karpenter would replace these nodes, but they stay lent, and are kept for as long as they have batch work.",
		Fix:     "Cordon them, one at a time. Karpenter replaces each once its batch work has ended.",
	}
	for _, node := range e.nodes {
		if tide.StaysOffline(node.Record.Reserve, node.Pin) && node.Record.Keep && e.Drifted.Has(node.Name) {
			f.Objects = append(f.Objects, node.Name)
		}
	}
	return f
}
