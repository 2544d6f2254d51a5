package offline

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// WhyAwaitsDaemon names a DaemonSet's or an operator's pod that must start on the member before batch work may run
// there. One that does not become ready holds an Online node for warmUpTime.
func WhyAwaitsDaemon(c *state.Cluster, n *state.Node) plan.Cause {
	x := c.Daemons()
	for _, d := range x.LockedOut[n.Pool] {
		var until time.Time
		if pod := x.PodOf(d.Daemon, n); pod != nil && pod.HasNode() {
			until = pod.Bound.Add(state.WarmUpTime)
			if pod.Ready || n.Record.State != tide.Online || c.Reached(until) {
				continue
			}
		}
		if (d.Canary == nil || d.Canary == n) && state.StartsOnlyOnline(d.Daemon, n) {
			return plan.Because(plan.ReasonDaemonPodMissing,
				"DaemonSet %s has yet to start its pod there, and could not on a lent node", d.Pod.Key()).Lasting(until)
		}
	}
	return whyAwaitsOperator(c, n)
}

// whyAwaitsOperator knows an operator's pod only once that has been made, since there is no template to read.
func whyAwaitsOperator(c *state.Cluster, n *state.Node) plan.Cause {
	online := n.Record.State == tide.Online
	for _, pods := range [][]*tide.Pod{c.Daemons().Pending[n.Name], n.OwnPods} {
		for _, pod := range pods {
			if pod.Ready || !online && !pod.Unschedulable || !isOperators(pod) {
				continue
			}
			var until time.Time
			if !pod.Unschedulable {
				until = pod.Bound.Add(state.WarmUpTime)
			}
			if (pod.Unschedulable || !c.Reached(until)) && startsOnlyOnline(c, pod, n) {
				return plan.BecausePod(pod, plan.ReasonDaemonPodMissing,
					"belongs to the node and has yet to start, which it could not on a lent one").Lasting(until)
			}
		}
	}
	if until := n.Record.Recalls.Until; online && n.Record.Recalls.Count > 1 && !c.Reached(until) {
		return plan.Because(plan.ReasonDaemonPodMissing,
			"it keeps being taken back for pods that belong to it, and rests until %s", plan.Timestamp(until)).Lasting(until)
	}
	return plan.Cause{}
}

// isOperators takes one of a node's own pods.
func isOperators(pod *tide.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod.Pod)
	return owner == nil || owner.Kind != "DaemonSet"
}

// startsOnlyOnline reports whether the pod is meant for the member on both sides, and only the taint keeps it off.
func startsOnlyOnline(c *state.Cluster, pod *tide.Pod, n *state.Node) bool {
	if tide.ToleratesAsMarked(pod.Spec.Tolerations, n.Pool.EvictOnline) || c.PinnedNode(pod) != n ||
		!n.Pool.SelectedBy(pod.Pod)(n.Pool.Preview(n.Node.Node, tide.Offline)) {
		return false
	}
	// Suits is the same in every state, so no node is lent that would then be recalled. Guests outlast a reclaim.
	return pod.HasNode() || c.Suits(pod, n) && (n.Record.State != tide.Offline || c.WouldFit(pod, n, c.Reclaimed(n)))
}

// WaitingDaemonPods returns the DaemonSets' pods that a scheduler has refused on the pool's nodes.
func WaitingDaemonPods(c *state.Cluster, p *state.Pool) []*tide.Pod {
	var pods []*tide.Pod
	for _, n := range p.Members {
		pods = append(pods, refusedDaemonPods(c, n)...)
	}
	return pods
}

func refusedDaemonPods(c *state.Cluster, n *state.Node) []*tide.Pod {
	return tide.Filter(c.Daemons().Pending[n.Name], func(pod *tide.Pod) bool { return pod.Unschedulable })
}
