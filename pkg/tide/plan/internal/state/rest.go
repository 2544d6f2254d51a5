package state

import (
	"time"

	"tidegate.dev/tidegate/pkg/tide"
)

// A step that has missed its outcome is not tried again for a while. That is its rest, which doubles with each miss in
// a row.

// Backoff is the first rest and the longest.
type Backoff struct{ first, Last time.Duration }

var (
	// DrainBackoff is for a node whose drain failed, and for a service whose move did.
	DrainBackoff = Backoff{5 * time.Minute, 4 * time.Hour}
	// ReclaimBackoff is for pods for which a node came back in vain.
	ReclaimBackoff = Backoff{30 * time.Second, time.Hour}
	// ShedBackoff is for a workload that overloads each node that it reaches.
	ShedBackoff = Backoff{30 * time.Second, 5 * time.Minute}
)

// After is the rest that follows so many earlier misses.
func (b Backoff) After(misses int) time.Duration {
	return min(b.first<<min(max(misses, 0), 16), b.Last)
}

// maxRests bounds a node's record. The oldest is dropped first.
const maxRests = 16

// AddRest stores a rest in place of the node's earlier one for the same subject.
func (c *Cluster) AddRest(n *Node, rest tide.Rest) {
	others := tide.Filter(n.next.Rests,
		func(other tide.Rest) bool { return other.Service != rest.Service || other.Shape != rest.Shape })
	c.SetRests(n, append(others[max(0, len(others)+1-maxRests):], rest))
}

// NoteRecall stores that the node is taken back for an operator's pod. It rests from the second time in a row, or an
// operator whose pod keeps ending would have it lent and recalled without end.
func (c *Cluster) NoteRecall(n *Node) {
	next := tide.Recalls{Count: 1, Until: c.Now}
	if last := n.next.Recalls; !c.Reached(last.Until.Add(DrainBackoff.Last)) {
		next = tide.Recalls{Count: last.Count + 1, Until: c.Now.Add(DrainBackoff.After(last.Count - 1))}
	}
	Set(c, &n.next.Recalls, next)
}
