package act

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
)

// errStale means that a step must not be carried out, and that a new plan is needed.
var errStale = errors.New("the plan was made from a stale view")

// maxQuorumNodes is the size up to which a quorum's nodes are read too, since a pod stays ready for a moment after its
// node has failed. To a larger service, one node means little.
const maxQuorumNodes = 16

func stillQuorate(q *plan.Quorum, live *liveReader) error {
	pods, err := live.replicas(q)
	ready := tide.Filter(pods, func(pod *corev1.Pod) bool { return q.Pods.Has(pod.UID) && tide.Ready(pod) })
	if len(ready) <= maxQuorumNodes {
		ready = slices.DeleteFunc(ready, func(pod *corev1.Pod) bool {
			node, nodeErr := live.node(pod.Spec.NodeName)
			err = cmp.Or(err, nodeErr)
			return nodeErr != nil || tide.Down(node)
		})
	}
	if err == nil && len(ready) < q.Ready {
		return fmt.Errorf("%d of the service's other pods are ready, and %d must be", len(ready), q.Ready)
	}
	return err
}

// confirm looks again before a step that a stale view would make harmful. An error in looking
// counts as a change.
func confirm(s *plan.Snapshot, step *plan.Step, live *liveReader) error {
	var errs []error
	if step.Turns() {
		errs = append(errs, isEmpty(step.Node, live))
	}
	if step.Lends() {
		errs = append(errs, poolUnchanged(s.Pools.Named(step.Pool), live), noNewPods("", s.Pending, live))
	}
	for _, place := range step.Places() {
		// Of the place, only the room counts: another step of the same plan may have written its record.
		errs = append(errs, nodeUnchanged(step.Node, tide.SameNode, live), nodeUnchanged(place, tide.SameRoom, live))
	}
	for _, e := range step.Evictions {
		if e.Pod.Side == tide.OnlineSide {
			errs = append(errs, podUnchanged(e.Pod, live))
		}
		for _, node := range e.Nodes {
			errs = append(errs, asUsable(node, live))
		}
		if e.Quorum != nil {
			errs = append(errs, stillQuorate(e.Quorum, live))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("%w: %w", errStale, err)
	}
	return nil
}

// isEmpty catches a pod that was bound while the taint was on its way to the scheduler.
func isEmpty(node *tide.Node, live *liveReader) error {
	pods, err := live.podsOn(node.Name)
	if i := slices.IndexFunc(pods, func(pod *tide.Pod) bool { return tide.BlocksHandover(pod, node.Record) }); i >= 0 {
		return fmt.Errorf("pod %s is on %s", pods[i].Key(), node.Name)
	}
	return err
}

func poolUnchanged(pool *tide.Pool, live *liveReader) error {
	current, err := live.pool(pool.Name)
	if err == nil && (current.UID != pool.Object.UID || current.Generation != pool.Object.Generation) {
		return fmt.Errorf("pool %s has been edited", pool.Name)
	}
	return err
}

// nodeUnchanged checks that a node is the same as the plan saw it, and has been given no pod since.
func nodeUnchanged(node *tide.Node, same func(a, b *corev1.Node) bool, live *liveReader) error {
	current, err := live.node(node.Name)
	if err != nil {
		return err
	}
	if !same(current, node.Node) {
		return fmt.Errorf("node %s has changed", node.Name)
	}
	return noNewPods(node.Name, node.Pods, live)
}

// noNewPods ignores offline pods, which take no room from a service.
func noNewPods(node string, known []*tide.Pod, live *liveReader) error {
	seen := sets.New[types.UID]()
	for _, pod := range known {
		seen.Insert(pod.UID)
	}
	pods, err := live.podsOn(node)
	unseen := func(pod *tide.Pod) bool { return pod.Side != tide.OfflineSide && !seen.Has(pod.UID) }
	if i := slices.IndexFunc(pods, unseen); i >= 0 {
		return fmt.Errorf("pod %s is new", pods[i].Key())
	}
	return err
}

// podUnchanged checks what the plan has read from an online pod that it evicts.
func podUnchanged(seen *tide.Pod, live *liveReader) error {
	pods, err := live.podsOn(seen.Spec.NodeName)
	i := slices.IndexFunc(pods, func(pod *tide.Pod) bool { return pod.UID == seen.UID })
	switch {
	case i < 0:
		return err
	case pods[i].Ready && !seen.Ready:
		return fmt.Errorf("replica %s has become ready", seen.Key())
	case pods[i].Workload != seen.Workload:
		return fmt.Errorf("replica %s has another owner", seen.Key())
	}
	for _, key := range tide.OptOutKeys {
		if pods[i].Annotations[key] != seen.Annotations[key] {
			return fmt.Errorf("replica %s has another %s", seen.Key(), key)
		}
	}
	return nil
}

func asUsable(seen *tide.Node, live *liveReader) error {
	current, err := live.node(seen.Name)
	if err == nil && (tide.Usable(current) != seen.Usable || tide.Down(current) != seen.Down) {
		return fmt.Errorf("node %s has changed", seen.Name)
	}
	return err
}
