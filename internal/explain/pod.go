package explain

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
)

// Pod says what Tidegate makes of a pod, and why it waits if it does.
func Pod(s *plan.Snapshot, pod *tide.Pod, now time.Time) []string {
	if pod.Side == tide.NoSide {
		return []string{"It belongs to its node, and is never moved."}
	}
	lines := []string{fmt.Sprintf("It is an %s pod.", pod.Side)}
	scheduled := tide.Condition(pod.Pod, corev1.PodScheduled)
	switch disruption := tide.Condition(pod.Pod, corev1.DisruptionTarget); {
	case disruption.Status == corev1.ConditionTrue:
		return append(lines, "It was told to stop: "+disruption.Message+".")
	case tide.Finished(pod.Pod):
		return append(lines, "It has ended.")
	case pod.Spec.NodeName != "":
		return append(lines, placed(s, pod))
	case len(pod.Spec.SchedulingGates) > 0:
		return append(lines, "It waits for its scheduling gate "+pod.Spec.SchedulingGates[0].Name+".")
	case !pod.Unschedulable:
		return append(lines, "Scheduler "+pod.Spec.SchedulerName+" has yet to try it. If that lasts, check that it runs.")
	}
	lines = append(lines, "The scheduler says: "+scheduled.Message)
	if pod.Side == tide.OnlineSide {
		return append(lines, onlineWait(s, pod))
	}
	for _, pool := range s.Pools {
		if pool.Admits(pod.Pod) {
			lines = append(lines, offlineWait(s, pool, pod, now)...)
		}
	}
	return lines
}

func placed(s *plan.Snapshot, pod *tide.Pod) string {
	if node := s.Node(pod.Spec.NodeName); node != nil && node.Record.Pool != "" {
		return fmt.Sprintf("It is on node %s, which is %s in pool %s.", node.Name, node.Record.State, node.Record.Pool)
	}
	return fmt.Sprintf("It is on node %s, which is in no pool.", pod.Spec.NodeName)
}

// suits is the part of the scheduler's filters that needs no other pod.
func suits(pool *tide.Pool, node *tide.Node, state tide.State, pod *tide.Pod) bool {
	match, _ := nodeaffinity.GetRequiredNodeAffinity(pod.Pod).Match(pool.Preview(node.Node, state))
	return match && node.Usable && node.Size.Covers(pod.Requests) && tide.Holds(node.Node, tide.Requests(pod.Pod)) && pool.ToleratesOthers(pod.Spec.Tolerations, node.Node)
}

func onlineWait(s *plan.Snapshot, pod *tide.Pod) string {
	var lent, reclaiming, kept int
	for _, node := range s.Nodes {
		pool := s.Pools.Named(node.Record.Pool)
		switch {
		case pool == nil || node.Record.State.Side() != tide.OfflineSide || !suits(pool, node, tide.Online, pod):
		case node.Record.State == tide.Reclaiming:
			reclaiming++
		case node.Record.Reserve == tide.OfflineSide || node.Pin == tide.OfflineSide || pool.DryRun:
			kept++
		default:
			lent++
		}
	}
	switch {
	case reclaiming > 0:
		return fmt.Sprintf("%d nodes that suit it are being reclaimed.", reclaiming)
	case lent > 0:
		return fmt.Sprintf("%d lent nodes suit its size, selector and tolerations, but none is being reclaimed. "+
			"Either another of its rules, such as a volume or a spread, excludes them, or the controller does not run.", lent)
	case kept > 0:
		return fmt.Sprintf("The only lent nodes that suit it, %d, are in the offline reserve, pinned offline or in a dry run.", kept)
	}
	return "No lent node suits its size, selector and tolerations, so none is reclaimed for it. The cluster needs another node."
}

func offlineWait(s *plan.Snapshot, pool *tide.Pool, pod *tide.Pod, now time.Time) []string {
	if !tide.Tolerates(pod.Spec.Tolerations, pool.EvictOnline) {
		return []string{fmt.Sprintf("It does not tolerate %s, which every lent node of pool %s has.", pool.EvictOnline.Key, pool.Name)}
	}
	counts := map[tide.State]int{}
	var lines []string
	for _, node := range s.Nodes {
		if node.Record.Pool != pool.Name || !suits(pool, node, tide.Offline, pod) {
			continue
		}
		if counts[node.Record.State]++; node.Record.State == tide.Online && node.Record.Reserve == tide.NoSide && len(lines) < 3 {
			lines = append(lines, fmt.Sprintf("Node %s is not lent: %s.", node.Name, whyOnline(s, pool, node, now)))
		}
	}
	if len(counts) == 0 {
		return []string{fmt.Sprintf("No node of pool %s suits its size, selector and tolerations.", pool.Name)}
	}
	return slices.Insert(lines, 0, fmt.Sprintf("Of the nodes of pool %s that suit it, %d are lent and have no room for it, %d are being lent, and %d serve.",
		pool.Name, counts[tide.Offline], counts[tide.Lending], counts[tide.Online]+counts[tide.Reclaiming]))
}
