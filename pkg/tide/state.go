package tide

import (
	"encoding/json"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"tidegate.dev/tidegate/api/v1alpha1"
)

// Side tells services from batch work.
type Side string

// The sides.
const (
	// NoSide is for pods that belong to their node, and for nodes in no reserve.
	NoSide      Side = ""
	OnlineSide  Side = "online"
	OfflineSide Side = "offline"
)

// State is where a node stands in the cycle Online, Lending, Offline, Reclaiming.
type State string

// The states. docs/concepts.md has their labels and taints.
const (
	Online     State = "Online"
	Lending    State = "Lending"
	Offline    State = "Offline"
	Reclaiming State = "Reclaiming"
)

// States lists the states in the order of the cycle.
var States = []State{Online, Lending, Offline, Reclaiming}

// Side is the side that a node in this state is labelled with.
func (s State) Side() Side {
	if s == Offline || s == Reclaiming {
		return OfflineSide
	}
	return OnlineSide
}

// InHandover reports whether pods are being moved off the node.
func (s State) InHandover() bool { return s == Lending || s == Reclaiming }

// RecordedState reads the state of a node's record without parsing that. It is empty for a node with none.
func RecordedState(node *corev1.Node) State { return State(node.Annotations[v1alpha1.AnnotationState]) }

// StateOf reads a member's state without parsing its record. A node that has none, such as one
// that another tide controller labelled, stands on the side of its label.
func (p *Pool) StateOf(node *corev1.Node) State {
	if s := RecordedState(node); slices.Contains(States, s) {
		return s
	}
	if v, ok := node.Labels[p.OfflineLabel.Key]; ok && v == p.OfflineLabel.Value {
		return Offline
	}
	return Online
}

// Reserved reports whether a member is labelled as a reserve.
func Reserved(node *corev1.Node) bool { return node.Labels[v1alpha1.LabelReserve] == "true" }

// PinOf is the side that an operator wants a member on, or NoSide.
func PinOf(node *corev1.Node) Side {
	if side := Side(node.Annotations[v1alpha1.AnnotationPin]); side == OnlineSide || side == OfflineSide {
		return side
	}
	return NoSide
}

// StaysOffline reports whether a lent node with this reserve and pin is never reclaimed for demand.
func StaysOffline(reserve, pin Side) bool { return reserve == OfflineSide || pin == OfflineSide }

// Record is all that the controller remembers of a member. It is stored on the Node, and every
// label and taint is derived from it, so one write moves a node from one whole state to the next.
type Record struct {
	Pool  string `json:"pool"`
	State State  `json:"state"`
	// Since is when the state began. Deadlines count from it.
	Since time.Time `json:"since"`
	// Reason and Cause say why the node entered the state: the planner's typed reason, and its message.
	Reason  string `json:"reason,omitempty"`
	Cause   string `json:"cause,omitempty"`
	Reserve Side   `json:"reserve,omitempty"`
	// Keep asks autoscalers not to remove the node.
	Keep bool `json:"keep,omitempty"`
	// Joined is set while offline pods that the node came with may stay on it.
	Joined time.Time `json:"joined,omitzero"`
	// FailedDrains counts the drains in a row that were rolled back; none starts before RetryAfter.
	FailedDrains int       `json:"failedDrains,omitempty"`
	RetryAfter   time.Time `json:"retryAfter,omitzero"`
	Shed         Shed      `json:"shed,omitzero"`

	Drain Drain  `json:"drain,omitzero"`
	Moves []Move `json:"moves,omitempty"`
	Rests []Rest `json:"rests,omitempty"`
	// Serves holds the shapes of the pods that the node was last reclaimed for, until that outcome is missed.
	Serves []Shape `json:"serves,omitempty"`
	// Fallback is set while the node is reclaimed in place of one that is stuck. If it sticks too, no third is taken.
	Fallback bool `json:"fallback,omitempty"`
	// Notice is set while the node is Offline and will be reclaimed.
	Notice Notice `json:"notice,omitzero"`
	// Broke is set while pods of the groups that the node's reclaim broke still run on other nodes.
	Broke BrokenGroups `json:"broke,omitzero"`
	// Swept is when offline pods that the pool does not admit were last evicted from the lent node.
	Swept time.Time `json:"swept,omitzero"`
	// AboveWaterline is set from when the node comes back until it is lent again, or has stayed online for over a day.
	AboveWaterline bool `json:"aboveWaterline,omitempty"`
	// Avoid asks schedulers to keep new pods off the node, with a PreferNoSchedule taint.
	Avoid bool `json:"avoid,omitempty"`
	// MakingRoom is since when the node has been closed to batch work, for a pod that can run nowhere else.
	MakingRoom time.Time `json:"makingRoom,omitzero"`
	// Nomination is set while a pod of tide-scheduler preempts for room on the node.
	Nomination Nomination `json:"nomination,omitzero"`
	// Recalls is set once the node has been taken back for an operator's per-node pod.
	Recalls Recalls `json:"recalls,omitzero"`
}

// Recalls counts those in a row. The node is not lent again before Until.
type Recalls struct {
	Count int       `json:"count"`
	Until time.Time `json:"until"`
}

// ClosedToBatch reports whether the controller keeps new offline pods off a node that is not Reclaiming.
func (r *Record) ClosedToBatch() bool { return r.Notice.Given() || !r.MakingRoom.IsZero() }

// Nomination closes a node to other schedulers, with the nominated taint.
type Nomination struct {
	// Until is when the pod should have been bound.
	Until time.Time `json:"until"`
	// Lapsed is set once that has passed, as when the scheduler is down.
	Lapsed bool `json:"lapsed,omitempty"`
}

// Holds reports whether the node has the taint.
func (n Nomination) Holds() bool { return !n.Until.IsZero() && !n.Lapsed }

// Shed is the last pressure report that was answered, and the workloads that lost pods to it.
type Shed struct {
	Report    time.Time   `json:"report"`
	Workloads []types.UID `json:"workloads,omitempty"`
}

// stored is the value of the record annotation.
type stored struct {
	Record
	Undo undo `json:"undo"`
}

// readStored treats a damaged record as none: the node then joins afresh, on the side where it stands.
func readStored(node *corev1.Node) stored {
	var s stored
	raw, ok := node.Annotations[v1alpha1.AnnotationRecord]
	if !ok || json.Unmarshal([]byte(raw), &s) != nil || !slices.Contains(States, s.State) {
		return stored{}
	}
	return s
}

// RecordOf reads a node's record. Pool is empty if it has none.
func RecordOf(node *corev1.Node) Record { return readStored(node).Record }

// Deadline is when a handover is rolled back, or its offline pods must have gone.
func (p *Pool) Deadline(r Record) time.Time {
	if r.State == Lending {
		return r.Since.Add(p.DrainTimeout)
	}
	return r.Since.Add(p.ReclaimGrace)
}

// Earliest returns the first of the times that are not zero, or zero.
func Earliest(times ...time.Time) time.Time {
	var first time.Time
	for _, t := range times {
		if !t.IsZero() && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}

// Later returns the later of two times.
func Later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
