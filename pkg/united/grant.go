package united

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
)

// Grant is how a Rollout steers a UnitedDeployment. While one stands it overrides the partitions,
// and no other revision gets pods.
type Grant struct {
	// Rollout names its writer.
	Rollout string `json:"rollout"`
	// Revision may run as many pods in each subset as Replicas says.
	Revision string         `json:"revision"`
	Replicas map[string]int `json:"replicas,omitempty"`
	// Source runs the rest. In a first deployment there is none, and the rest do not run.
	Source string `json:"source,omitempty"`
	// DecreaseFirst stops old pods before their replacements start.
	DecreaseFirst bool `json:"decreaseFirst,omitempty"`
}

// Standstill is the grant under which no pod changes its revision.
func Standstill(rollout, newest, current string, pods []*corev1.Pod) *Grant {
	return &Grant{Rollout: rollout, Revision: newest, Source: current, Replicas: CountBySubset(pods, newest)}
}

// CountBySubset counts the pods of a revision that are neither stopping nor finished.
func CountBySubset(pods []*corev1.Pod, revision string) map[string]int {
	counts := map[string]int{}
	for _, pod := range pods {
		if pod.Labels[v1alpha1.LabelRevision] == revision && pod.DeletionTimestamp == nil && !tide.Finished(pod) {
			counts[pod.Labels[v1alpha1.LabelSubset]]++
		}
	}
	return counts
}

// GrantOf returns a UnitedDeployment's grant, or nil.
func GrantOf(ud *v1alpha1.UnitedDeployment) (grant *Grant, err error) {
	if raw, ok := ud.Annotations[v1alpha1.AnnotationGrant]; ok {
		if err := json.Unmarshal([]byte(raw), &grant); err != nil {
			return nil, fmt.Errorf("annotation %s cannot be read: %w", v1alpha1.AnnotationGrant, err)
		}
	}
	return grant, nil
}
