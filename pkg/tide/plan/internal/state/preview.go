package state

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
)

// WarmUpTime is how long after its return a node may still lack a DaemonSet's pod, or hold the volume attachments
// of the pods that were evicted. For so long it is judged by its preview.
const WarmUpTime = 2 * time.Minute

// JustReclaimed reports whether the member has just come back from a reclaim.
func (c *Cluster) JustReclaimed(n *Node) bool {
	r := n.Record
	return r.State == tide.Online && r.Reason == string(plan.ReasonReclaimed) && !c.Reached(r.Since.Add(WarmUpTime))
}

// Preview is the member as it would be in another state: without the pods that gone picks, and with the pods that
// DaemonSets would give it. A dry run brings none of that about, so other pools must count on its nodes as they are.
func (c *Cluster) Preview(n *Node, state tide.State, gone func(*tide.Pod) bool) *tide.Node {
	if !n.Managed() {
		return n.Node
	}
	marked, pods := n.Pool.Preview(n.Node.Node, state), slices.DeleteFunc(slices.Clone(n.Pods), gone)
	return n.With(marked, c.WithDaemons(n, marked, pods))
}

// Without is the node as it is, less the pods that gone picks.
func (n *Node) Without(gone func(*tide.Pod) bool) *tide.Node {
	return n.With(n.Node.Node, slices.DeleteFunc(slices.Clone(n.Pods), gone))
}

// Emptied is the member on a side, with no pods but its own.
func (c *Cluster) Emptied(n *Node, side tide.Side) *tide.Node {
	cached, state := &n.emptyOnline, tide.Online
	if side == tide.OfflineSide {
		cached, state = &n.emptyOffline, tide.Offline
	}
	if *cached == nil {
		*cached = c.Preview(n, state, func(pod *tide.Pod) bool { return pod.Side != tide.NoSide })
	}
	return *cached
}

// Reclaimed is the member as it will be once taken back.
func (c *Cluster) Reclaimed(n *Node) *tide.Node {
	return c.Preview(n, tide.Online, func(pod *tide.Pod) bool { return IsOffline(pod) || c.GoneSoon(n, pod) })
}

// MaxAskedNodes bounds the nodes whose filters are asked why they refuse a pod.
const MaxAskedNodes = 50

// FilterMessages lists in brackets what the filters say of the pod on a view of the first nodes.
func FilterMessages(c *Cluster, pod *tide.Pod, nodes []*Node, viewOf func(*Node) *tide.Node) string {
	var messages []string
	for _, n := range nodes[:min(len(nodes), MaxAskedNodes)] {
		c.Fork()
		c.SetView(n, viewOf(n))
		message := c.Trial.Refusal(pod, n.Index)
		c.Revert()
		if message != "" && !slices.Contains(messages, message) {
			messages = append(messages, message)
		}
	}
	if len(messages) == 0 {
		return ""
	}
	return fmt.Sprintf(" (%.500s)", strings.Join(messages, "; "))
}
