package state

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"

	"tidegate.dev/tidegate/pkg/tide"
)

// Deployment is a Deployment's online pods that are not terminating.
type Deployment struct {
	*appsv1.Deployment
	Service *Service
	// Own belong to its ReplicaSets, and come newest first. Moving belong to itself, and come oldest move first.
	Own, Moving []*tide.Pod
}

// DeploymentOf takes a pod that has a Deployment.
func (c *Cluster) DeploymentOf(pod *tide.Pod) *Deployment {
	x, obj := c.Services(), c.OwnerOf(pod).Deployment
	if x.deployments[obj.UID] != nil {
		return x.deployments[obj.UID]
	}
	d := &Deployment{Deployment: obj, Service: c.ServiceOf(pod)}
	for _, other := range d.Service.Pods {
		switch owner := c.OwnerOf(other); {
		case owner.Deployment != obj:
		case owner.ReplicaSet != nil:
			d.Own = append(d.Own, other)
		default:
			d.Moving = append(d.Moving, other)
		}
	}
	slices.SortStableFunc(d.Own, func(a, b *tide.Pod) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), tide.TrueFirst(!a.Ready, !b.Ready),
			b.Bound.Compare(a.Bound))
	})
	since := func(pod *tide.Pod) time.Time { return cmp.Or(d.Service.MoveOf(pod), &Move{}).Since }
	slices.SortStableFunc(d.Moving, func(a, b *tide.Pod) int { return since(a).Compare(since(b)) })
	x.deployments[obj.UID] = d
	return d
}

// IsMoving reports whether the pod is being replaced first, under a Deployment that we know.
func (c *Cluster) IsMoving(pod *tide.Pod) bool {
	return pod.Moving && pod.Workload != "" && c.OwnerOf(pod).Deployment != nil && c.OwnerOf(pod).ReplicaSet == nil
}

// Size is how many pods it asks for.
func (d *Deployment) Size() int { return int(ptr.Deref(d.Spec.Replicas, 1)) }

// Replacements counts those that have been made for the moving pods, and those that have a node too.
func (d *Deployment) Replacements() (created, bound int) {
	surplus := func(own int) int { return min(max(own+len(d.Moving)-d.Size(), 0), len(d.Moving)) }
	return surplus(len(d.Own)), surplus(len(tide.Filter(d.Own, (*tide.Pod).HasNode)))
}

// Progress says how far a moving pod's replacement has come. The oldest move is credited first.
func (d *Deployment) Progress(pod *tide.Pod) (created, bound bool) {
	made, placed := d.Replacements()
	rank := slices.Index(d.Moving, pod)
	return rank < made, rank < placed
}

// PendingReplacements are not demand: the pods that they stand in for still serve.
func (d *Deployment) PendingReplacements() []*tide.Pod {
	created, bound := d.Replacements()
	return tide.Filter(d.Own, func(pod *tide.Pod) bool { return !pod.HasNode() })[:created-bound]
}

// HasReplacement reports whether the pod is moving and its replacement takes room on a node already.
func (c *Cluster) HasReplacement(pod *tide.Pod) bool {
	if !c.IsMoving(pod) {
		return false
	}
	_, bound := c.DeploymentOf(pod).Progress(pod)
	return bound
}
