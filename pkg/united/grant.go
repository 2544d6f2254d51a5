package united

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/united/adapter"
)

// Grant is how a Rollout steers a UnitedDeployment. While one stands it overrides the partitions,
// and no other revision gets pods.
type Grant struct {
	// Rollout names its writer.
	Rollout string `json:"rollout"`
	// Revision may run as many pods in each subset as Replicas says.
	Revision string         `json:"revision"`
	Replicas map[string]int `json:"replicas,omitempty"`
	// Sizes are the allocations that Replicas are shares of. A subset that has shrunk since keeps its share, not its count.
	Sizes map[string]int `json:"sizes,omitempty"`
	// Source runs the rest. With none, the rest do not run.
	Source string `json:"source,omitempty"`
	// DecreaseFirst stops old pods before their replacements start.
	DecreaseFirst bool `json:"decreaseFirst,omitempty"`
}

// Standstill is the grant under which no pod changes its revision.
func Standstill(rollout string, newest *Revision, current string, pods []*corev1.Pod) *Grant {
	return &Grant{Rollout: rollout, Revision: newest.Name, Source: current, Replicas: newest.CountBySubset(pods)}
}

// CountBySubset counts the revision's pods that are neither stopping nor finished.
func (r *Revision) CountBySubset(pods []*corev1.Pod) map[string]int {
	counts := map[string]int{}
	for _, pod := range pods {
		if r.Runs(pod) && pod.DeletionTimestamp == nil && !tide.Finished(pod) {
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

// granted is how many pods of the target a subset may run. The Rollout hears of a scale-in a moment after us, so until
// it has, the share is kept. A Deployment's canaries survive a scale-in, and are spared by rounding up. A StatefulSet's
// do not, and none is made on a guess.
func (p *planner) granted(s *subset) int {
	replicas, size := p.grant.Replicas[s.name], p.grant.Sizes[s.name]
	switch {
	case s.planned >= size:
		return replicas
	case p.target.Kind.InPlace():
		return replicas * s.planned / size
	}
	return (replicas*s.planned + size - 1) / size
}

// withhold keeps a new subset with a patch of its own to the pods that are granted, since the source has nothing to run
// there. Its other replicas stay where they were, or else go to the first subset that the source knows.
func (p *planner) withhold() {
	if p.grant == nil || p.stable == nil {
		return
	}
	var hosts, added []*subset
	for _, s := range p.subsets {
		if s.spec == nil || p.stable.Knows(s.name) {
			hosts = append(hosts, s)
		} else {
			added = append(added, s)
		}
	}
	var withheld int
	for _, s := range added {
		s.allocated = min(s.allocated, p.granted(s))
		if !p.target.Knows(s.name) {
			s.allocated = 0
		} else if adapter.OrdinalsOf(p.target.Kind, p.target.Template).Ordered {
			s.allocated = min(s.allocated, max(s.serving()+1, len(s.pods))) // it makes no pod behind one that is not ready
		}
		withheld += s.planned - s.allocated
	}
	keepIn := func(subsets []*subset) {
		for _, s := range subsets {
			kept := max(0, min(s.current-s.allocated, withheld))
			s.allocated, withheld = s.allocated+kept, withheld-kept
		}
	}
	keepIn(hosts)
	if len(hosts) > 0 && hosts[0].spec != nil {
		hosts[0].allocated += withheld
		return
	}
	// With no such subset, the only pods that can be made are the new ones. Those that run are kept.
	keepIn(added)
}
