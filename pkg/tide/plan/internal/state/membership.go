package state

import (
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
)

// assignPool decides which pool, if any, plans for the node.
func assignPool(c *Cluster, n *Node) {
	owner, current := c.Snapshot.Pools.Owner(n.Node.Node), c.PoolNamed(n.Record.Pool)
	switch {
	case current != nil && current.Pool == owner:
		n.Pool = current
		current.Members = append(current.Members, n)
		if n.Record.State == tide.Online {
			current.LastReturn = tide.Later(current.LastReturn, n.Record.Since)
		}
	case current != nil && n.Usable && (len(n.MovingPods) > 0 || c.needsReclaim(n, current)):
		// Nobody could take the room back once the node is out of the pool, so do that first. Moves end first too.
		n.Pool, n.next.Reserve = current, tide.NoSide
		current.Leavers = append(current.Leavers, n)
	case n.Record.Pool != "" || owner == nil || owner.FinalizerError != nil:
		// A node that changes pool is released first, and joins in the next plan.
		n.next = tide.Record{}
	default:
		n.Pool = c.PoolNamed(owner.Name)
		n.Pool.Members = append(n.Pool.Members, n)
		n.next = tide.Record{Pool: owner.Name, Joined: c.Now}
		c.Enter(n, owner.StateOf(n.Node.Node), plan.Cause{Reason: plan.ReasonJoined, Message: "it joined the pool"})
	}
	for _, other := range c.Pools {
		if other.Pool != owner && other.Selects(n.Node.Node) {
			other.Overlaps = append(other.Overlaps, n.Name)
		}
	}
}

func (c *Cluster) needsReclaim(n *Node, p *Pool) bool {
	return n.Record.State.Side() == tide.OfflineSide && n.Runs(tide.OfflineSide) && WhyStuck(c, n, p).None()
}

// CauseUnusable is why a node that is not usable is not lent.
var CauseUnusable = plan.Cause{
	Reason:  plan.ReasonNodeUnusable,
	Message: "it is not ready, is cordoned or is being removed",
}
