package state

import (
	"reflect"
	"slices"
	"time"

	"tidegate.dev/tidegate/pkg/tide"
)

// This file is all that a phase may read or write of a node's next record, besides its state. tide.Record says what
// each field means.

// Next is the record that the plan leaves on the node, as things stand.
func (n *Node) Next() tide.Record { return n.next }

// State is Next().State, without the copy.
func (n *Node) State() tide.State { return n.next.State }

// Reserve is Next().Reserve, without the copy.
func (n *Node) Reserve() tide.Side { return n.next.Reserve }

// KeepsItsRecord reports whether Next is the record that the node has.
func (n *Node) KeepsItsRecord() bool { return reflect.DeepEqual(&n.next, &n.Record) }

// Avoid asks schedulers to keep new pods off the node. Any phase may ask, and none can undo another's wish.
func (c *Cluster) Avoid(n *Node) { Set(c, &n.next.Avoid, true) }

// NoteEviction stores that the node's drain has stopped a pod.
func (c *Cluster) NoteEviction(n *Node) { Set(c, &n.next.Drain.Evicted, true) }

// MarkProven stores that a service has replaced a pod during the node's drain.
func (c *Cluster) MarkProven(n *Node, service string) {
	Set(c, &n.next.Drain.Proven, append(slices.Clip(n.next.Drain.Proven), service))
}

// SetOneZoneServices stores which services ran in one zone when the node's drain began.
func (c *Cluster) SetOneZoneServices(n *Node, services []string) {
	Set(c, &n.next.Drain.OneZone, services)
}

// NoteSweep stores that the node is cleared of other pools' pods now.
func (c *Cluster) NoteSweep(n *Node) { Set(c, &n.next.Swept, c.Now) }

// ForgetJoining ends the right of the offline pods that the node came with to stay.
func (c *Cluster) ForgetJoining(n *Node) { Set(c, &n.next.Joined, time.Time{}) }

// ForgetBrokenGroups is for a node whose reclaim has left no pod of the groups that it broke.
func (c *Cluster) ForgetBrokenGroups(n *Node) { Set(c, &n.next.Broke, tide.BrokenGroups{}) }

// SetReserve puts the node in a reserve, or for NoSide in none.
func (c *Cluster) SetReserve(n *Node, side tide.Side) { Set(c, &n.next.Reserve, side) }

// SetKeep says whether autoscalers are asked to keep the node.
func (c *Cluster) SetKeep(n *Node, keep bool) { Set(c, &n.next.Keep, keep) }

// SetAboveWaterline says whether small services are steered away from the node.
func (c *Cluster) SetAboveWaterline(n *Node, above bool) { Set(c, &n.next.AboveWaterline, above) }

// SetFallback says whether the node is reclaimed in place of one that is stuck.
func (c *Cluster) SetFallback(n *Node, fallback bool) { Set(c, &n.next.Fallback, fallback) }

// SetServes stores which pods a reclaim is for.
func (c *Cluster) SetServes(n *Node, shapes []tide.Shape) { Set(c, &n.next.Serves, shapes) }

// SetNotice gives notice, or gives it again.
func (c *Cluster) SetNotice(n *Node, notice tide.Notice) { Set(c, &n.next.Notice, notice) }

// SetMakingRoom closes the node to batch work.
func (c *Cluster) SetMakingRoom(n *Node, since time.Time) { Set(c, &n.next.MakingRoom, since) }

// SetNomination closes the node to other schedulers.
func (c *Cluster) SetNomination(n *Node, nomination tide.Nomination) {
	Set(c, &n.next.Nomination, nomination)
}

// SetShed stores that a pressure report has been answered.
func (c *Cluster) SetShed(n *Node, shed tide.Shed) { Set(c, &n.next.Shed, shed) }

// SetMoves stores the moves off the node.
func (c *Cluster) SetMoves(n *Node, moves []tide.Move) { Set(c, &n.next.Moves, moves) }

// SetRests stores the rests that began on the node.
func (c *Cluster) SetRests(n *Node, rests []tide.Rest) { Set(c, &n.next.Rests, rests) }
