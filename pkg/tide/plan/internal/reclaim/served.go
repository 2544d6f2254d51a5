package reclaim

import (
	"slices"
	"time"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// This file checks what came of each reclaim. If the node came back and its pods still do not fit, the cause is one
// that no preview knows, and the next node would go the same way.

// maxServes bounds a node's record.
const maxServes = 16

// expectToServe stores which pods a reclaim is for.
func expectToServe(c *state.Cluster, n *state.Node, pods []*tide.Pod) {
	var shapes []tide.Shape
	for _, pod := range pods {
		if len(shapes) < maxServes && !slices.Contains(shapes, pod.Shape) {
			shapes = append(shapes, pod.Shape)
		}
	}
	c.SetServes(n, shapes)
}

// checkReclaims takes out of the demand the pods for which a reclaim was in vain.
func checkReclaims(c *state.Cluster, waiting []*state.PodSet) []plan.Decision {
	nodes := tide.Filter(c.Nodes,
		func(n *state.Node) bool { return n.Pool != nil && len(n.Next().Serves)+len(n.Next().Rests) > 0 })
	var decisions []plan.Decision
	for _, ps := range state.Unplaced(waiting) {
		rest, n := shapeRest(c, ps.Sample.Shape, nodes)
		if missed := reclaimedInVain(c, ps.Sample, nodes); len(missed) > 0 {
			n = missed[0]
			rest = tide.Rest{
				Shape: ps.Sample.Shape, Since: c.Now, Until: c.Now.Add(state.ReclaimBackoff.After(rest.Failures)),
				Failures: rest.Failures + 1, Reason: string(plan.ReasonReclaimedInVain),
				Cause: "node " + n.Name + " was reclaimed for pod " + ps.Sample.Key() + ", which does not fit it after all" +
					state.FilterMessages(c, ps.Sample, missed[:1], func(n *state.Node) *tide.Node { return n.View }),
			}
			c.AddRest(n, rest)
			for _, other := range missed {
				c.SetServes(other, tide.Filter(other.Next().Serves, func(shape tide.Shape) bool { return shape != rest.Shape }))
			}
		}
		if c.Reached(rest.Until) {
			continue
		}
		cause := plan.Because(plan.ReasonReclaimedInVain,
			"no node is reclaimed for it before %s, because %s", plan.Timestamp(rest.Until), rest.Cause)
		for _, pod := range ps.Pods {
			decisions = append(decisions, plan.Decision{Node: n.Node, Pod: pod, Cause: cause.Lasting(rest.Until)})
		}
		state.Set(c, &ps.Pods, nil)
	}
	return decisions
}

// reclaimedInVain returns the nodes that have just come back for a shape and serve no pod at all. A node whose room
// other services took has done its job. So has one that a spread refuses only since another zone has filled up meanwhile.
func reclaimedInVain(c *state.Cluster, pod *tide.Pod, nodes []*state.Node) []*state.Node {
	var missed []*state.Node
	shape := pod.Shape
	for _, n := range nodes {
		switch {
		case !slices.Contains(n.Next().Serves, shape):
		case c.ComingBack(n):
			return nil // pods that are spread may need all their nodes before any can start
		case len(spreadKeys(pod)) > 0 && c.Fits(pod.Alone(), n):
		case c.JustReclaimed(n) && n.Usable && !n.Pressured && !n.Runs(tide.OnlineSide) && len(n.Placed) == 0:
			missed = append(missed, n)
		}
	}
	return tide.Filter(missed, func(n *state.Node) bool { return !boundSince(c, shape, n.Record.Since) })
}

// shapeRest returns the latest rest of a shape with its node, unless such a pod has been given a node since.
func shapeRest(c *state.Cluster, shape tide.Shape, nodes []*state.Node) (latest tide.Rest, on *state.Node) {
	for _, n := range nodes {
		for _, rest := range n.Next().Rests {
			possible := !rest.Until.After(c.Now.Add(state.ReclaimBackoff.Last + tide.StopMargin))
			if rest.Shape == shape && possible && rest.Since.After(latest.Since) {
				latest, on = rest, n
			}
		}
	}
	if on == nil || boundSince(c, shape, latest.Since) {
		return tide.Rest{}, nil
	}
	return latest, on
}

func boundSince(c *state.Cluster, shape tide.Shape, since time.Time) bool {
	since = since.Truncate(time.Second) // as bind times are
	return slices.ContainsFunc(c.Nodes, func(n *state.Node) bool {
		return slices.ContainsFunc(n.OnlinePods,
			func(pod *tide.Pod) bool { return pod.Shape == shape && !pod.Bound.Before(since) })
	})
}
