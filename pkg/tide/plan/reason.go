package plan

import (
	"fmt"
	"time"

	"tidegate.dev/tidegate/pkg/tide"
)

// Reason is the typed cause of a decision. Status, explain, doctor, events and metrics all show it.
type Reason string

// Why a pod is evicted.
const (
	ReasonLend      Reason = "Lend"
	ReasonReclaim   Reason = "Reclaim"
	ReasonWrongSide Reason = "WrongSide"
	ReasonPressure  Reason = "Pressure"
	// ReasonMakeRoom is for a DaemonSet's pod, or a pod that grows in place.
	ReasonMakeRoom Reason = "MakeRoom"
	// ReasonPreemption is a scheduler's doing, and no plan's.
	ReasonPreemption Reason = "Preemption"
)

// Why a node changes state. The reserves and the pins also say why it keeps one.
const (
	ReasonJoined         Reason = tide.ReasonJoined
	ReasonLeavingPool    Reason = "LeavingPool"
	ReasonOnlineReserve  Reason = "OnlineReserve"
	ReasonOfflineReserve Reason = "OfflineReserve"
	ReasonPinnedOnline   Reason = "PinnedOnline"
	ReasonPinnedOffline  Reason = "PinnedOffline"
	ReasonSurplus        Reason = "Surplus"
	ReasonDemand         Reason = "Demand"
	ReasonHeadroom       Reason = "Headroom"
	ReasonWindow         Reason = "Window"
	ReasonForecast       Reason = "Forecast"
	ReasonOnlinePodBound Reason = "OnlinePodBound"
	ReasonDrainTimeout   Reason = "DrainTimeout"
	ReasonDryRun         Reason = "DryRun"
	// ReasonDaemonPodMissing is a DaemonSet that can start its pod only while the node is Online.
	ReasonDaemonPodMissing Reason = "DaemonPodMissing"
	ReasonReclaimed        Reason = "Reclaimed"
)

// Why an Online node is not lent, whatever its pods.
const (
	ReasonNodeUnusable   Reason = "NodeUnusable"
	ReasonNodeUnwritable Reason = "NodeUnwritable"
	ReasonUnderPressure  Reason = "UnderPressure"
	ReasonNotLending     Reason = "NotLending"
	ReasonPoolGrowing    Reason = "PoolGrowing"
	ReasonNeeded         Reason = "Needed"
	ReasonZoneShare      Reason = "ZoneShare"
	ReasonLendAfter      Reason = "LendAfter"
	ReasonStillShrinking Reason = "StillShrinking"
	ReasonNoBatchWaiting Reason = "NoBatchWaiting"
	ReasonMaxDraining    Reason = "MaxDraining"
	ReasonSearchLimit    Reason = "SearchLimit"
	// ReasonRoomPromised is a node on which the plan has found room for a pod that waits or moves.
	ReasonRoomPromised Reason = "RoomPromised"
	// ReasonOnlinePodWaiting is a pending online pod that could use the node, or that has no room.
	ReasonOnlinePodWaiting Reason = "OnlinePodWaiting"
)

// Why a node that would be drained is passed over.
const (
	ReasonNoController     Reason = "NoController"
	ReasonRunsToCompletion Reason = "RunsToCompletion"
	ReasonHostPath         Reason = "HostPath"
	ReasonToleratesTaint   Reason = "ToleratesTaint"
	ReasonDoNotDisrupt     Reason = "DoNotDisrupt"
	ReasonNeverMove        Reason = "NeverMove"
	ReasonSeveralBudgets   Reason = "SeveralBudgets"
	ReasonLoneReplica      Reason = "LoneReplica"
	ReasonDisruptionBudget Reason = "DisruptionBudget"
	ReasonTooFewReady      Reason = "TooFewReady"
	ReasonNoPlace          Reason = "NoPlace"
	ReasonLosesSpread      Reason = "LosesSpread"
	ReasonResting          Reason = "Resting"
	ReasonBudgetAllowsNone Reason = "BudgetAllowsNone"
	ReasonOwnerMissing     Reason = "OwnerMissing"
	ReasonStarting         Reason = "Starting"
	ReasonLocalData        Reason = "LocalData"
	ReasonNeedsBudget      Reason = "NeedsBudget"
	ReasonSharedVolume     Reason = "SharedVolume"
	ReasonReleasing        Reason = "Releasing"
)

// How a pod's move goes. The last four are missed outcomes, after which its service rests.
const (
	ReasonAwaitsItsTurn        Reason = "AwaitsItsTurn"
	ReasonReplacing            Reason = "Replacing"
	ReasonAwaitsReplacement    Reason = "AwaitsReplacement"
	ReasonMoveUndone           Reason = "MoveUndone"
	ReasonReplacementRefused   Reason = "ReplacementRefused"
	ReasonReplacementNotReady  Reason = "ReplacementNotReady"
	ReasonReplacementMisplaced Reason = "ReplacementMisplaced"
	ReasonEvictionRefused      Reason = "EvictionRefused"
)

// What becomes of a pending online pod, or of an offline pod that is not evicted yet.
const (
	ReasonRoomOnline     Reason = "RoomOnline"
	ReasonRoomOnItsWay   Reason = "RoomOnItsWay"
	ReasonNodesKept      Reason = "NodesKept"
	ReasonNoSuitableNode Reason = "NoSuitableNode"
	ReasonGangIncomplete Reason = "GangIncomplete"
	ReasonGangTooLarge   Reason = "GangTooLarge"
	// ReasonNotice is a lent node or an offline pod that has been warned of a reclaim.
	ReasonNotice          Reason = "ReclaimNotice"
	ReasonNoticeWithdrawn Reason = "ReclaimNoticeWithdrawn"
	// ReasonReclaimStuck is a node that does not come back although all has been tried on it.
	ReasonReclaimStuck Reason = "ReclaimStuck"
	// ReasonReclaimedInVain is a missed outcome: the node came back, and the pod does not fit it.
	ReasonReclaimedInVain  Reason = "ReclaimedInVain"
	ReasonUnsteered        Reason = "Unsteered"
	ReasonAwaitsPreemption Reason = "AwaitsPreemption"
	ReasonAwaitsRequeue    Reason = "AwaitsRequeue"
	ReasonAdmitted         Reason = "Admitted"
	ReasonStopping         Reason = "Stopping"
	// ReasonPressureBackOff spares a pod whose workload overloads each node that it reaches.
	ReasonPressureBackOff Reason = "PressureBackOff"
)

// WaitReasons are those for which an online pod may wait.
var WaitReasons = []Reason{
	ReasonRoomOnline, ReasonRoomOnItsWay, ReasonNodesKept, ReasonNoSuitableNode, ReasonReclaimStuck, ReasonReclaimedInVain,
	ReasonGangIncomplete, ReasonGangTooLarge,
}

// Cause is a reason with its message. The zero Cause is none.
type Cause struct {
	Reason Reason
	// Message is a clause that can follow "because".
	Message string
	// Until, if not zero, is when time alone changes the decision.
	Until time.Time
}

// Because makes a cause from a format.
func Because(reason Reason, format string, args ...any) Cause {
	return Cause{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// BecausePod is a cause whose message begins with the pod.
func BecausePod(pod *tide.Pod, reason Reason, format string, args ...any) Cause {
	return Because(reason, "pod %s %s", pod.Key(), fmt.Sprintf(format, args...))
}

// Lasting returns the cause with the time at which it ends.
func (c Cause) Lasting(t time.Time) Cause {
	c.Until = t
	return c
}

// None reports whether this is the zero Cause.
func (c Cause) None() bool { return c.Reason == "" }

// Decision is what a phase chose for one node or one pod. With no Enters, Eviction or
// PodUpdate, it says why things stay as they are.
type Decision struct {
	Cause
	// Node is the node that it is about, or the node of Pod, or the one that a pending Pod is to get.
	Node *tide.Node
	// Pod is nil for a decision about Node itself.
	Pod *tide.Pod
	// Enters is the state that Node moves to.
	Enters    tide.State
	Eviction  *Eviction
	PodUpdate *PodUpdate
	// PassedOver is true if Node would be drained but for the cause.
	PassedOver bool
}

// ForNode returns the decisions about a node itself, in the order in which they were made.
func (p *Plan) ForNode(name string) []Decision {
	return tide.Filter(p.Decisions, func(d Decision) bool { return d.Pod == nil && d.Node.Name == name })
}

// ForPod returns the decisions about a pod.
func (p *Plan) ForPod(pod *tide.Pod) []Decision {
	return tide.Filter(p.Decisions, func(d Decision) bool { return d.Pod != nil && d.Pod.UID == pod.UID })
}

// Timestamp is how messages give a time.
func Timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
