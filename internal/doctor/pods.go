package doctor

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/internal/assess"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/batch"
	"tidegate.dev/tidegate/pkg/tide/plan"
)

func (e *exam) isBatch(pod *tide.Pod) bool {
	return pod.Side == tide.OfflineSide && e.pool.Admits(pod.Pod)
}

func (e *exam) tolerations() Finding {
	return Finding{
		Check: "OfflineToleration",
		Objects: e.workloads(e.Pods(), func(pod *tide.Pod) bool {
			return e.isBatch(pod) && !slices.ContainsFunc(e.Pools, func(pool *tide.Pool) bool {
				return pool.Admits(pod.Pod) && pool.ToleratedBy(pod.Pod)
			})
		}),
		Problem: "These offline pods cannot use a lent node.",
		Fix:     fmt.Sprintf("Add the toleration {key: %s, operator: Exists}.", e.pool.EvictOnline.Key),
	}
}

func (e *exam) steering() Finding {
	return Finding{
		Check: "OfflineSteering",
		Objects: e.workloads(e.Pods(), func(pod *tide.Pod) bool {
			return e.isBatch(pod) && !e.pool.KeepsOffOnlineNodes(pod.Pod)
		}),
		Problem: "Nothing keeps these offline pods off online nodes, from which they are evicted.",
		Fix: fmt.Sprintf("Set schedulerName: %s, or the nodeSelector {%s: %s}.", v1alpha1.SchedulerName,
			e.pool.OfflineLabel.Key, e.pool.OfflineLabel.Value),
	}
}

// badDurations names the workloads with a duration that read refuses. The problem is followed by the first error.
func (e *exam) badDurations(check, problem string, read func(*tide.Pod) error) Finding {
	var example error
	objects := e.workloads(e.Pods(), func(pod *tide.Pod) bool {
		err := read(pod)
		example = cmp.Or(example, err)
		return err != nil
	})
	return Finding{
		Check: check, Objects: objects, Problem: fmt.Sprintf("%s: %v.", problem, example),
		Fix: "Give a duration above zero with its unit, such as 90s, 10m or 1h30m.",
	}
}

func (e *exam) checkpoints() Finding {
	const problem = "Their " + v1alpha1.AnnotationCheckpointInterval + " counts as unset"
	return e.badDurations("CheckpointInterval", problem, func(pod *tide.Pod) error {
		_, err := tide.CheckpointInterval(pod.Pod)
		return err
	})
}

func (e *exam) runTimes() Finding {
	jobs := e.Workloads.JobsByUID()
	return e.badDurations("RunTime", "Their run time counts as not given", func(pod *tide.Pod) error {
		_, err := batch.EvidenceOf(pod.Pod, jobs[pod.Workload], nil)
		return err
	})
}

// spreads looks only at the nodes that the plan passes over, since such a spread costs its service nothing.
func (e *exam) spreads() Finding {
	var held []*tide.Pod
	for _, d := range e.Plan.Decisions {
		if d.PassedOver && d.Reason == plan.ReasonNoPlace && d.Node.Record.Pool == e.pool.Name {
			held = append(held, d.Node.OnlinePods...)
		}
	}
	return Finding{
		Check: "TopologySpread",
		Objects: e.workloads(slices.Values(held), func(pod *tide.Pod) bool {
			return slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
				return assess.CountsTaintedNodes(c) && e.lendsAWholeDomain(c.TopologyKey, pod.Spec.NodeName)
			}) && !tide.RequiresLabel(pod.Pod, e.pool.OnlineLabel.Key)
		}),
		Problem: "A hard topology spread counts lent nodes as empty domains, which may be what keeps their nodes from being lent.",
		Fix:     "Set nodeTaintsPolicy: Honor on the constraint.",
	}
}

// lendsAWholeDomain reports whether a domain of the topology key has no Online node once this one is lent. Only then does
// it matter whether a spread counts tainted nodes.
func (e *exam) lendsAWholeDomain(key, lent string) bool {
	all, online := sets.New[string](), sets.New[string]()
	for _, node := range e.Nodes {
		all.Insert(node.Labels[key])
		if node.Name != lent && (node.Record.Pool == "" || node.Record.State == tide.Online) {
			online.Insert(node.Labels[key])
		}
	}
	return len(online) < len(all)
}
