package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// EvictStrategy says how pods are kept off, and shed from, a node.
type EvictStrategy struct {
	// Type is the strategy. There is one.
	// +kubebuilder:default=watermark
	// +kubebuilder:validation:Enum=watermark
	// +optional
	Type string `json:"type,omitempty"`
	// Watermark holds the taints and the marks.
	// +kubebuilder:default={evictOnlinePodTaint: {key: "tidegate.dev/evict-online"}, evictOfflinePodTaint: {key: "tidegate.dev/evict-offline"}}
	// +optional
	Watermark Watermark `json:"watermark,omitzero"`
}

// Watermark holds a pool's taints, and the measured load at which a node is under pressure.
// +kubebuilder:validation:XValidation:rule="self.evictOnlinePodTaint.key != self.evictOfflinePodTaint.key",message="must not share a key with evictOnlinePodTaint",fieldPath=".evictOfflinePodTaint"
type Watermark struct {
	// EvictOnlinePodTaint is on every node that is not Online. Offline pods must tolerate it.
	// +kubebuilder:default={}
	// +optional
	EvictOnlinePodTaint EvictOnlineTaint `json:"evictOnlinePodTaint,omitzero"`
	// EvictOfflinePodTaint is on nodes that are Reclaiming or under pressure.
	// +kubebuilder:default={}
	// +optional
	EvictOfflinePodTaint EvictOfflineTaint `json:"evictOfflinePodTaint,omitzero"`
	// CPU counts only where online pods run.
	// +kubebuilder:default={high: 80, low: 60}
	// +optional
	CPU CPUMarks `json:"cpu,omitzero"`
	// Memory counts on every node.
	// +kubebuilder:default={high: 85, low: 70}
	// +optional
	Memory MemoryMarks `json:"memory,omitzero"`
	// CPUStall is off unless set, and counts only where online pods run.
	// +optional
	CPUStall *StallMarks `json:"cpuStall,omitempty"`
	// MemoryStall is off unless set.
	// +optional
	MemoryStall *StallMarks `json:"memoryStall,omitempty"`
	// Sustain is how long load must stay over a high mark before pressure begins.
	// +kubebuilder:default="3s"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^(0|([0-9]{1,5}([.][0-9]+)?(ms|s|m|h))+)$') && duration(self) >= duration('0s')",message="must be a duration such as 30s or 5m, and at least 0s"
	// +optional
	Sustain *metav1.Duration `json:"sustain,omitempty"`
	// Cooldown is how long load must stay under the low mark before pressure ends.
	// +kubebuilder:default="60s"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^(0|([0-9]{1,5}([.][0-9]+)?(ms|s|m|h))+)$') && duration(self) >= duration('0s')",message="must be a duration such as 30s or 5m, and at least 0s"
	// +optional
	Cooldown *metav1.Duration `json:"cooldown,omitempty"`
}

// EvictOnlineTaint keeps online pods off a node.
type EvictOnlineTaint struct {
	// Key is the taint's key.
	// +kubebuilder:default="tidegate.dev/evict-online"
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:XValidation:rule="!format.qualifiedName().validate(self).hasValue()",message="must be a valid label key"
	// +optional
	Key string `json:"key,omitempty"`
	// Value is the taint's value.
	// +kubebuilder:default="true"
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$`
	// +optional
	Value string `json:"value,omitempty"`
	// Effect NoExecute is applied only to a drained node on which it would kill no pod.
	// Until then the taint is NoSchedule.
	// +kubebuilder:default=NoSchedule
	// +kubebuilder:validation:Enum=NoSchedule;NoExecute
	// +optional
	Effect corev1.TaintEffect `json:"effect,omitempty"`
}

// EvictOfflineTaint keeps offline pods off a node.
type EvictOfflineTaint struct {
	// Key is the taint's key.
	// +kubebuilder:default="tidegate.dev/evict-offline"
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:XValidation:rule="!format.qualifiedName().validate(self).hasValue()",message="must be a valid label key"
	// +optional
	Key string `json:"key,omitempty"`
	// Value is the taint's value.
	// +kubebuilder:default="true"
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$`
	// +optional
	Value string `json:"value,omitempty"`
	// Effect NoExecute is applied only to a drained node on which it would kill no pod.
	// Until then the taint is NoSchedule.
	// +kubebuilder:default=NoSchedule
	// +kubebuilder:validation:Enum=NoSchedule;NoExecute
	// +optional
	Effect corev1.TaintEffect `json:"effect,omitempty"`
}

// CPUMarks are percentages of the node's CPU time.
// +kubebuilder:validation:XValidation:rule="self.low <= self.high",message="must not be above high",fieldPath=".low"
type CPUMarks struct {
	// High is where pressure begins.
	// +kubebuilder:default=80
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	// +optional
	High int32 `json:"high,omitempty"`
	// Low is where pressure ends.
	// +kubebuilder:default=60
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	// +optional
	Low int32 `json:"low,omitempty"`
}

// MemoryMarks are percentages of the node's memory. Page cache that can be dropped is not counted.
// +kubebuilder:validation:XValidation:rule="self.low <= self.high",message="must not be above high",fieldPath=".low"
type MemoryMarks struct {
	// High is where pressure begins.
	// +kubebuilder:default=85
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	// +optional
	High int32 `json:"high,omitempty"`
	// Low is where pressure ends.
	// +kubebuilder:default=70
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	// +optional
	Low int32 `json:"low,omitempty"`
}

// StallMarks are percentages of time in which some task waited for the resource (Linux PSI).
// +kubebuilder:validation:XValidation:rule="self.low <= self.high",message="must not be above high",fieldPath=".low"
type StallMarks struct {
	// High is where pressure begins.
	// +kubebuilder:default=40
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	// +optional
	High int32 `json:"high,omitempty"`
	// Low is where pressure ends.
	// +kubebuilder:default=20
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	// +optional
	Low int32 `json:"low,omitempty"`
}
