package tide

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tidegate.dev/tidegate/api/v1alpha1"
)

// Notice is what an Offline node's record holds while its pods are being warned of a reclaim.
type Notice struct {
	Since time.Time `json:"since"`
	// Until is when the reclaim starts.
	Until time.Time `json:"until"`
	Cause string    `json:"cause,omitempty"`
	// Extended is set once Until has been put off for a pod that was told late. That happens only once.
	Extended bool `json:"extended,omitempty"`
}

// Given reports whether this is not the zero Notice.
func (n Notice) Given() bool { return !n.Until.IsZero() }

// ReclaimAt is when the pod has been told that it will be stopped, in RFC 3339, or "".
func ReclaimAt(pod *corev1.Pod) string { return pod.Annotations[v1alpha1.AnnotationReclaimAt] }

// CheckpointInterval is how often the pod saves its work, or 0 if it does not say or cannot be understood.
func CheckpointInterval(pod *corev1.Pod) (time.Duration, error) {
	text, ok := pod.Annotations[v1alpha1.AnnotationCheckpointInterval]
	if !ok {
		return 0, nil
	}
	interval, err := time.ParseDuration(text)
	if err != nil || interval <= 0 {
		return 0, fmt.Errorf("%.40q is not a duration such as 10m", text)
	}
	return interval, nil
}

// Unsaved is how much of its running time the pod would lose if it were stopped now.
func (p *Pod) Unsaved(now time.Time) time.Duration {
	return Unsaved(max(now.Sub(p.Bound), 0), p.CheckpointInterval)
}

// Unsaved is the most that work which has run for so long would lose. An interval of 0 is never saving.
func Unsaved(ran, checkpointInterval time.Duration) time.Duration {
	if checkpointInterval > 0 {
		return min(ran, checkpointInterval)
	}
	return ran
}
