package state

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/workload"
)

// This file knows which pods DaemonSets give a node. One that does not tolerate a lent node's taint keeps the pod that
// it has there, and cannot start another. The node is then taken back until it has.

// DaemonIndex depends on the snapshot alone.
type DaemonIndex struct {
	daemons []*workload.Daemon
	// Pending holds the nodes' own pods that are not bound, by the node that they were made for.
	Pending map[string][]*tide.Pod
	// LockedOut holds, for each pool, the DaemonSets that do not tolerate its lent nodes.
	LockedOut map[*Pool][]LockedOutDaemon
}

// LockedOutDaemon is a DaemonSet that does not tolerate a pool's lent nodes.
type LockedOutDaemon struct {
	*workload.Daemon
	// Canary is set if the DaemonSet has no pod at all, as when they are refused. Only this node is then kept for it.
	Canary *Node
}

func indexDaemons(c *Cluster) *DaemonIndex {
	x := &DaemonIndex{Pending: map[string][]*tide.Pod{}, LockedOut: map[*Pool][]LockedOutDaemon{}}
	for _, pod := range c.Pending {
		if pod.Side == tide.NoSide && pod.DeletionTimestamp == nil {
			if n := c.PinnedNode(pod); n != nil {
				x.Pending[n.Name] = append(x.Pending[n.Name], pod)
			}
		}
	}
	for _, ds := range c.Workloads.DaemonSets {
		if ds.DeletionTimestamp == nil {
			x.daemons = append(x.daemons, workload.NewDaemon(ds))
		}
	}
	slices.SortFunc(x.daemons, func(a, b *workload.Daemon) int { return cmp.Compare(a.Pod.Key(), b.Pod.Key()) })
	for _, p := range c.Pools {
		for _, d := range x.daemons {
			if !tide.ToleratesAsMarked(d.Pod.Spec.Tolerations, p.EvictOnline) {
				x.LockedOut[p] = append(x.LockedOut[p], LockedOutDaemon{d, x.canaryOf(c, p, d)})
			}
		}
	}
	return x
}

// canaryOf prefers a node that is Online, and then one that will be.
func (x *DaemonIndex) canaryOf(c *Cluster, p *Pool, d *workload.Daemon) *Node {
	if slices.ContainsFunc(c.Nodes, func(n *Node) bool { return x.PodOf(d, n) != nil }) {
		return nil
	}
	members := tide.Filter(p.Members, func(n *Node) bool { return n.Usable && StartsOnlyOnline(d, n) })
	if len(members) == 0 {
		return nil
	}
	return slices.MinFunc(members, func(a, b *Node) int {
		return cmp.Or(
			tide.TrueFirst(a.Record.State == tide.Online, b.Record.State == tide.Online),
			tide.TrueFirst(a.Record.State != tide.Offline, b.Record.State != tide.Offline))
	})
}

// PodOf returns the DaemonSet's pod for a node, bound or not, or nil.
func (x *DaemonIndex) PodOf(d *workload.Daemon, n *Node) *tide.Pod {
	for _, pods := range [][]*tide.Pod{n.OwnPods, x.Pending[n.Name]} {
		if i := slices.IndexFunc(pods, func(pod *tide.Pod) bool { return pod.Workload == d.Pod.Workload }); i >= 0 {
			return pods[i]
		}
	}
	return nil
}

// StartsOnlyOnline reports whether a locked-out DaemonSet is meant for the member on both sides.
func StartsOnlyOnline(d *workload.Daemon, n *Node) bool {
	return d.Selects(n.Node.Node) && d.Selects(n.Pool.Preview(n.Node.Node, tide.Offline)) &&
		d.Starts(n.Pool.Preview(n.Node.Node, tide.Online))
}

// WithDaemons adds and removes the pods of DaemonSets, for a node that gets other labels and taints.
func (c *Cluster) WithDaemons(n *Node, marked *corev1.Node, pods []*tide.Pod) []*tide.Pod {
	x := c.Daemons()
	for _, d := range x.daemons {
		own := func(pod *tide.Pod) bool { return pod.Workload == d.Pod.Workload }
		switch {
		case !d.Selects(marked):
			pods = slices.DeleteFunc(pods, own)
		case slices.ContainsFunc(pods, own) || !d.Starts(marked):
		// A pod that is due already and has not been made is being refused, as by a quota.
		case !d.Starts(n.Node.Node) || c.JustReclaimed(n) || slices.ContainsFunc(x.Pending[n.Name], own):
			pods = append(pods, d.Pod)
		}
	}
	return pods
}
