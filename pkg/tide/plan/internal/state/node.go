package state

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tidegate.dev/tidegate/pkg/tide"
)

// Pool is a pool with its nodes. It does not change during a plan.
type Pool struct {
	*tide.Pool
	// Members are the nodes that stay. Leavers go once they are reclaimed.
	Members, Leavers []*Node
	// Overlaps names the nodes that the pool selects but another has.
	Overlaps []string
	// Unit is the size of an average member. Load and capacity are counted in it.
	Unit tide.Resources
	// LastReturn is when a member last turned Online.
	LastReturn time.Time
}

// Node is a node as it was observed, with what the plan makes of it.
type Node struct {
	*tide.Node
	Index int
	// Pool is nil for a node that no pool plans for.
	Pool      *Pool
	Pressured bool

	// next is the record that the plan leaves on the node.
	next tide.Record
	// View is the node as the filters see it, less the pods in Placed. Unclaimed counts both.
	View      *tide.Node
	Placed    []*tide.Pod
	Unclaimed tide.Resources
	// Vacated is set once the node's online pods have been placed elsewhere. It is then offered no pod.
	Vacated bool
	// ExpectsReplacement is set for the node to which a replacement is being steered.
	ExpectsReplacement bool
	// lossCounted is set once its batch work has been counted as lost.
	lossCounted bool
	// Evicted are the pods that the plan stops.
	Evicted []*tide.Pod

	// emptyOnline and emptyOffline cache Emptied.
	emptyOnline, emptyOffline *tide.Node
}

// Managed reports whether a pool acts on the node. One in a dry run does not.
func (n *Node) Managed() bool { return n.Pool != nil && !n.Pool.DryRun }

// MayHandOver reports whether the plan may choose this member for a handover.
func (c *Cluster) MayHandOver(n *Node) bool {
	return n.Usable && !c.Unwritable.Has(n.Name) && n.Managed()
}

// Reclaimable reports whether the node is lent, and may be taken back for demand.
func (n *Node) Reclaimable() bool {
	return n.next.State == tide.Offline && !tide.StaysOffline(n.next.Reserve, n.Pin)
}

// MayBeReclaimedForDemand also picks Online nodes that still run the offline pods that they joined with.
func (n *Node) MayBeReclaimedForDemand() bool {
	return n.Reclaimable() || n.next.State == tide.Online && slices.ContainsFunc(n.OfflinePods, n.IsInherited)
}

// takenBack reports whether this plan starts the node's reclaim, keeps it under notice or calls off its drain.
func (n *Node) takenBack() bool {
	return n.next.Notice.Given() ||
		n.next.State == tide.Reclaiming && n.Record.State != tide.Reclaiming ||
		n.next.State == tide.Online && n.Record.State == tide.Lending
}

// BlocksLending reports whether the plan takes the node back, or a service waits for the end of its reclaim.
func (n *Node) BlocksLending() bool {
	return n.takenBack() || n.Record.State == tide.Reclaiming && slices.ContainsFunc(n.Placed, IsOnline)
}

// PodsToMove are the OnlinePods, less the guests of a drain.
func (n *Node) PodsToMove() []*tide.Pod {
	if n.Record.State != tide.Lending {
		return n.OnlinePods
	}
	return tide.Filter(n.OnlinePods, func(pod *tide.Pod) bool { return !tide.IsDrainsGuest(pod, n.Record) })
}

// WithoutHelpers takes online pods that are on the node, or placed there. It leaves out the helpers that are its guests
// or can run on no other, since no batch work should give way for their sake.
func (n *Node) WithoutHelpers(pods []*tide.Pod) []*tide.Pod {
	if !slices.ContainsFunc(pods, (*tide.Pod).IsHelper) {
		return pods
	}
	return slices.DeleteFunc(slices.Clone(pods), func(pod *tide.Pod) bool {
		guest := pod.HasNode() && (n.Record.State == tide.Offline || tide.IsDrainsGuest(pod, n.Record))
		return pod.IsHelper() && (guest || isPinned(pod))
	})
}

func isPinned(pod *tide.Pod) bool {
	name, hostname := tide.PinnedTo(pod.Pod)
	return name != "" || hostname != ""
}

// RunsServices reports whether the node has OnlinePods other than such helpers.
func (n *Node) RunsServices() bool { return len(n.WithoutHelpers(n.OnlinePods)) > 0 }

// AwaitsDrain reports whether an online pod, terminating or not, has yet to go before the node can be lent.
func (n *Node) AwaitsDrain() bool {
	return slices.ContainsFunc(n.Pods,
		func(pod *tide.Pod) bool { return IsOnline(pod) && !tide.IsDrainsGuest(pod, n.Record) })
}

// Fullness is the share of the node that online pods have asked for.
func (n *Node) Fullness() float64 { return n.OnlineRequests.Share(n.Size) }

// Evicts reports whether the plan stops the pod.
func (n *Node) Evicts(pod *tide.Pod) bool { return slices.Contains(n.Evicted, pod) }

func averageSize(nodes []*Node) tide.Resources {
	var sum tide.Resources
	for _, n := range nodes {
		sum = sum.Plus(n.Size)
	}
	return sum.DividedBy(max(len(nodes), 1))
}

// SumRequests adds up what the pods ask for.
func SumRequests(pods []*tide.Pod) tide.Resources {
	var sum tide.Resources
	for _, pod := range pods {
		sum = sum.Plus(pod.Requests)
	}
	return sum
}

// IsOnline picks the online pods that still take room, terminating or not.
func IsOnline(pod *tide.Pod) bool { return pod.Side == tide.OnlineSide && !pod.Stopped() }

// IsOffline is IsOnline for the other side.
func IsOffline(pod *tide.Pod) bool { return pod.Side == tide.OfflineSide && !pod.Stopped() }

// IsBackfill picks offline pods that may use the node's spare room.
func (n *Node) IsBackfill(pod *tide.Pod) bool {
	return pod.Side == tide.OfflineSide && n.Pool.Backfills(pod.Pod)
}

// HasBackfill also counts backfill that is stopping.
func (n *Node) HasBackfill() bool {
	return slices.ContainsFunc(n.OfflinePods, n.IsBackfill) || slices.ContainsFunc(n.TerminatingPods, n.IsBackfill)
}

// EvictableBackfill picks the node's backfill whose room a service can count on.
func (c *Cluster) EvictableBackfill(n *Node) func(*tide.Pod) bool {
	return func(pod *tide.Pod) bool { return n.IsBackfill(pod) && !c.Unstoppable(pod) }
}

// TakesBatch reports whether new offline pods may use the node, now or once its drain has ended.
func (n *Node) TakesBatch() bool {
	lent := n.next.State == tide.Offline || n.next.State == tide.Lending
	return lent && n.Pool != nil && n.Usable && !n.Pressured && !n.next.Notice.Given()
}

// SettleTime is how long a scheduler may take to see that a node has come Online.
const SettleTime = 500 * time.Millisecond

// IsOpen reports whether every scheduler sees the node as one that takes services.
func (c *Cluster) IsOpen(n *Node) bool {
	r := &n.Record
	return n.Pool == nil || r.Pool == "" ||
		r.State == tide.Online && !r.Nomination.Holds() && (!r.Joined.IsZero() || c.Reached(r.Since.Add(SettleTime)))
}

// CountsAsOnline reports whether the member's room can be counted on for services, now or soon.
func (c *Cluster) CountsAsOnline(n *Node) bool {
	return n.Usable && (n.next.State == tide.Online || c.ComingBack(n))
}

// IsInherited picks offline pods that were on the node when it joined.
func (n *Node) IsInherited(pod *tide.Pod) bool {
	return pod.Side == tide.OfflineSide && pod.DeletionTimestamp == nil && !pod.Bound.After(n.next.Joined) &&
		!n.IsBackfill(pod)
}

// IsStray picks offline pods that have no right to be on an online node.
func (n *Node) IsStray(pod *tide.Pod) bool {
	return IsOffline(pod) && !n.IsBackfill(pod) && !n.IsInherited(pod)
}

// BringsRoomBack reports whether the node is a usable member that is being reclaimed.
func (c *Cluster) BringsRoomBack(n *Node) bool { return n.Usable && n.Pool != nil && c.ComingBack(n) }

// GoneSoon picks terminating pods, unless their grace period has longer to run than a reclaim's, or
// the default one, would.
func (c *Cluster) GoneSoon(n *Node, pod *tide.Pod) bool {
	return pod.Leaving(c.Now) && c.Reached(SoonFrom(n, pod))
}

// SoonFrom is from when GoneSoon holds for the pod.
func SoonFrom(n *Node, terminating *tide.Pod) time.Time {
	longest := corev1.DefaultTerminationGracePeriodSeconds * time.Second
	if n.Pool != nil {
		longest = max(longest, n.Pool.ReclaimGrace)
	}
	return terminating.DeletionTimestamp.Add(-longest - tide.StopMargin)
}
