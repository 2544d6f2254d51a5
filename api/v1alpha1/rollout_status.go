package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// RollingState is where a run stands. The spellings are KubeVela's.
type RollingState string

// The states of a run.
const (
	StateLocating     RollingState = "locatingTargetApp"
	StateVerifying    RollingState = "verifyingSpec"
	StateInitializing RollingState = "initializing"
	StateRolling      RollingState = "rollingInBatches"
	StateFinalising   RollingState = "finalising"
	StateSucceeded    RollingState = "rolloutSucceed"
	StateFailing      RollingState = "rolloutFailing"
	StateFailed       RollingState = "rolloutFailed"
	StateAbandoning   RollingState = "rolloutAbandoning"
	StateDeleting     RollingState = "RolloutDeletingState"
)

// Finished reports whether the run has ended.
func (s RollingState) Finished() bool { return s == StateSucceeded || s == StateFailed }

// BatchState is where the current batch stands.
type BatchState string

// The states of a batch.
const (
	BatchInitializing BatchState = "batchInitializing"
	BatchRolling      BatchState = "batchInRolling"
	BatchVerifying    BatchState = "batchVerifying"
	BatchFinalizing   BatchState = "batchFinalizing"
	BatchReady        BatchState = "batchReady"
	BatchFailed       BatchState = "batchVerifyFailed"
)

// RolloutStatus holds all the progress of a run, so that a controller may stop at any point.
type RolloutStatus struct {
	// ObservedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Run counts the runs, from 1. Promote, abort and retry name the one that they mean.
	// +optional
	Run int32 `json:"run,omitempty"`
	// RollingState is where the run stands.
	// +optional
	RollingState RollingState `json:"rollingState,omitempty"`
	// BatchRollingState is where the current batch stands.
	// +optional
	BatchRollingState BatchState `json:"batchRollingState,omitempty"`
	// Message says what the run waits for, or why it failed.
	// +optional
	Message string `json:"message,omitempty"`
	// CurrentBatch counts from 0.
	// +optional
	CurrentBatch int32 `json:"currentBatch"`
	// RolloutOriginalSize is the size at the start.
	// +optional
	RolloutOriginalSize int32 `json:"rolloutOriginalSize"`
	// RolloutTargetSize is the size at the end, or -1 until the spec is verified.
	// +optional
	RolloutTargetSize int32 `json:"rolloutTargetSize"`
	// RequestedSize is the targetSize that the run began with.
	// +optional
	RequestedSize *int32 `json:"requestedSize,omitempty"`
	// UpgradedReplicas is the goal of the last batch that has started.
	// +optional
	UpgradedReplicas int32 `json:"upgradedReplicas"`
	// UpgradedReadyReplicas counts the target's ready pods.
	// +optional
	UpgradedReadyReplicas int32 `json:"upgradedReadyReplicas"`
	// TargetReplicas is how many pods the target may run now.
	// +optional
	TargetReplicas int32 `json:"targetReplicas"`
	// SourceReplicas is how many the source runs, where it is a workload apart.
	// +optional
	SourceReplicas int32 `json:"sourceReplicas"`
	// LastTargetRevision is the revision that is, or was last, rolled to.
	// +optional
	LastTargetRevision string `json:"lastTargetRevision,omitempty"`
	// LastSourceRevision is the one that is, or was last, left.
	// +optional
	LastSourceRevision string `json:"LastSourceRevision,omitempty"`
	// StableRevision is the last one that every batch passed with, or before that, the one that the first run left.
	// +optional
	StableRevision string `json:"stableRevision,omitempty"`
	// TargetGeneration is a hash that stands for the target.
	// +optional
	TargetGeneration string `json:"targetGeneration,omitempty"`
	// LastAppliedPodTemplateIdentifier is the targetGeneration of the last run that succeeded.
	// +optional
	LastAppliedPodTemplateIdentifier string `json:"lastAppliedPodTemplateIdentifier,omitempty"`
	// Aborted is true once pods are being, or have been, returned to the source.
	// +optional
	Aborted bool `json:"aborted,omitempty"`
	// ProgressTime is when the state or the batch began, or its last pod was let start. Deadlines count from it.
	// +optional
	ProgressTime metav1.MicroTime `json:"progressTime,omitzero"`
	// AvailableTime is when the batch became available. Metric intervals count from it.
	// +optional
	AvailableTime *metav1.MicroTime `json:"availableTime,omitempty"`
	// Conditions are false while the step of their type waits, and true once it has passed.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// History holds up to ten earlier runs, oldest first.
	// +listType=atomic
	// +optional
	History []RolloutRun `json:"history,omitempty"`
}

// RolloutRun is a run that is over.
type RolloutRun struct {
	// Run is its number.
	Run int32 `json:"run"`
	// Target is the revision that it rolled to.
	// +optional
	Target string `json:"target,omitempty"`
	// Source is the one that it left.
	// +optional
	Source string `json:"source,omitempty"`
	// State is its last state.
	State RollingState `json:"state"`
	// Time is when that began.
	Time metav1.Time `json:"time"`
}
