package plan

import (
	"slices"

	"tidegate.dev/tidegate/pkg/tide"
)

// assignPool decides which pool, if any, plans for the node.
func assignPool(c *cluster, n *node) {
	owner, current := c.Pools.Owner(n.Node.Node), c.pool(n.Record.Pool)
	switch {
	case current != nil && current.Pool == owner:
		n.pool = current
		current.members = append(current.members, n)
		if n.Record.State == tide.Online {
			current.lastReturn = later(current.lastReturn, n.Record.Since)
		}
	case current != nil && n.Usable && (len(n.MovingPods) > 0 || c.needsReclaim(n, current)):
		// Nobody could take the room back once the node is out of the pool, so do that first. Moves end first too.
		n.pool, n.next.Reserve = current, tide.NoSide
		current.leavers = append(current.leavers, n)
	case n.Record.Pool != "" || owner == nil || owner.FinalizerError != nil:
		// A node that changes pool is released first, and joins in the next plan.
		n.next = tide.Record{}
	default:
		n.pool = c.pool(owner.Name)
		n.pool.members = append(n.pool.members, n)
		n.next = tide.Record{Pool: owner.Name, Joined: c.now}
		c.enter(n, owner.StateOf(n.Node.Node), Cause{Reason: ReasonJoined, Message: "it joined the pool"})
	}
	for _, other := range c.pools {
		if other.Pool != owner && other.Selects(n.Node.Node) {
			other.overlaps = append(other.overlaps, n.Name)
		}
	}
}

func (c *cluster) needsReclaim(n *node, p *pool) bool {
	return n.Record.State.Side() == tide.OfflineSide && n.Runs(tide.OfflineSide) && whyStuck(c, n, p).None()
}

// repair takes back the nodes that should not be, or stay, on their way to batch work.
func repair(c *cluster, p *pool) []Decision {
	if p.DryRun {
		return nil // a reclaim that is never written would still break groups that reach into other pools
	}
	var decisions []Decision
	for _, n := range p.leavers {
		if n.next.State == tide.Offline || n.next.State == tide.Lending {
			decisions = append(decisions, takeBack(c, n, because(ReasonLeavingPool, "it is leaving the pool")))
		}
	}
	for _, n := range p.members {
		lending, lent := n.next.State == tide.Lending, n.next.State == tide.Offline
		switch {
		case lent && n.Pin == tide.OnlineSide:
			decisions = append(decisions, takeBack(c, n, because(ReasonPinnedOnline, "it is pinned online")))
		case lending && n.Pin == tide.OnlineSide:
			decisions = append(decisions, callOffDrain(c, n, because(ReasonPinnedOnline, "it is pinned online")))
		case lent && len(n.OnlinePods) > 0:
			cause := because(ReasonOnlinePodBound, "online pod %s turned up on it", n.OnlinePods[0].Key())
			decisions = append(decisions, takeBack(c, n, cause))
		case lending && !p.Lends():
			decisions = append(decisions, callOffDrain(c, n, because(ReasonNotLending, "the pool has stopped lending")))
		case lending && !n.Usable:
			decisions = append(decisions, takeBack(c, n, unusable))
		case lending && slices.ContainsFunc(n.Pods, isOnline) && c.reached(p.Deadline(n.next)):
			cause := because(ReasonDrainTimeout, "its drain did not end within %s", p.DrainTimeout)
			decisions = append(decisions, abandonDrain(c, n, cause))
		}
	}
	return decisions
}

var unusable = Cause{Reason: ReasonNodeUnusable, Message: "it is not ready, is cordoned or is being removed"}

// takeBack starts the reclaim of an Offline node, or calls off the drain of a Lending one. A drain that has
// evicted pods rests then, or a load that keeps coming back would move them again and again. One that has
// only begun replacements rests from the third time in a row.
func takeBack(c *cluster, n *node, cause Cause) Decision {
	switch {
	case n.next.State == tide.Lending && (n.next.Drain.Evicted || len(n.next.Moves) > 0 && n.next.FailedDrains > 1):
		return abandonDrain(c, n, cause)
	case n.next.State == tide.Lending && len(n.next.Moves) > 0:
		set(c, &n.next.FailedDrains, n.next.FailedDrains+1)
		return callOffDrain(c, n, cause)
	case n.next.State != tide.Offline:
		return callOffDrain(c, n, cause)
	}
	if n.next.Reserve == tide.OfflineSide {
		set(c, &n.next.Reserve, tide.NoSide)
	}
	breakPodGroups(c, n)
	if len(n.OfflinePods) > 0 {
		if groups := groupsLostWith(c, n); len(groups) > 0 {
			set(c, &n.next.Broke, tide.BrokenGroups{Since: c.now, Groups: groups})
		}
	}
	return c.enter(n, tide.Reclaiming, cause)
}
