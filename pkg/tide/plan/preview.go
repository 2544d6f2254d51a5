package plan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/workload"
)

// warmUpTime is how long after its return a node may still lack a DaemonSet's pod, or hold the volume attachments
// of the pods that were evicted. For so long it is judged by its preview.
const warmUpTime = 2 * time.Minute

// justReclaimed reports whether the member has just come back from a reclaim.
func (c *cluster) justReclaimed(n *node) bool {
	r := n.Record
	return r.State == tide.Online && r.Reason == string(ReasonReclaimed) && !c.reached(r.Since.Add(warmUpTime))
}

// preview is the member as it would be in another state: without the pods that gone picks, and with the pods that
// DaemonSets would give it. A dry run brings none of that about, so other pools must count on its nodes as they are.
func (c *cluster) preview(n *node, state tide.State, gone func(*tide.Pod) bool) *tide.Node {
	if n.pool.DryRun {
		return n.Node
	}
	marked, pods := n.pool.Preview(n.Node.Node, state), slices.DeleteFunc(slices.Clone(n.Pods), gone)
	return n.With(marked, c.withDaemons(n, marked, pods))
}

// daemonIndex is built when a plan first previews a node.
type daemonIndex struct {
	daemons []*workload.Daemon
	pending sets.Set[daemonOnNode]
}

type daemonOnNode struct {
	daemonSet types.UID
	node      string
}

func indexDaemons(s *Snapshot) *daemonIndex {
	x := &daemonIndex{pending: sets.New[daemonOnNode]()}
	if s.Workloads == nil {
		return x
	}
	for _, ds := range s.Workloads.DaemonSets {
		if ds.DeletionTimestamp == nil {
			x.daemons = append(x.daemons, workload.NewDaemon(ds))
		}
	}
	for _, pod := range s.Pending {
		if pod.Side == tide.NoSide {
			x.pending.Insert(daemonOnNode{pod.Workload, workload.TargetNode(pod.Pod)})
		}
	}
	return x
}

// withDaemons adds and removes the pods of DaemonSets, for a node that gets other labels and taints.
func (c *cluster) withDaemons(n *node, marked *corev1.Node, pods []*tide.Pod) []*tide.Pod {
	if c.daemons == nil {
		c.daemons = indexDaemons(c.Snapshot)
	}
	for _, d := range c.daemons.daemons {
		own := func(pod *tide.Pod) bool { return pod.Workload == d.Pod.Workload }
		switch {
		case !d.Selects(marked):
			pods = slices.DeleteFunc(pods, own)
		case slices.ContainsFunc(pods, own) || !d.Starts(marked):
		// A pod that is due already and has not been made is being refused, as by a quota.
		case !d.Starts(n.Node.Node) || c.justReclaimed(n) || c.daemons.pending.Has(daemonOnNode{d.Pod.Workload, n.Name}):
			pods = append(pods, d.Pod)
		}
	}
	return pods
}

// without is the node as it is, less the pods that gone picks.
func (n *node) without(gone func(*tide.Pod) bool) *tide.Node {
	return n.With(n.Node.Node, slices.DeleteFunc(slices.Clone(n.Pods), gone))
}

// emptied is the member on a side, with no pods but its own.
func (c *cluster) emptied(n *node, side tide.Side) *tide.Node {
	cached, state := &n.emptyOnline, tide.Online
	if side == tide.OfflineSide {
		cached, state = &n.emptyOffline, tide.Offline
	}
	if *cached == nil {
		*cached = c.preview(n, state, func(pod *tide.Pod) bool { return pod.Side != tide.NoSide })
	}
	return *cached
}

// reclaimed is the member as it will be once taken back.
func (c *cluster) reclaimed(n *node) *tide.Node {
	return c.preview(n, tide.Online, func(pod *tide.Pod) bool { return isOffline(pod) || c.goneSoon(n, pod) })
}
