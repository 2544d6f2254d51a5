package move

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// The planner finds a place for each replacement, but a scheduler chooses one. This file steers that choice with
// a PreferNoSchedule taint on the nodes where the replacement must not go, and checks where it went.

// spreadOf returns the nodes and zones of those of the service's pods that counts picks.
func spreadOf(
	c *state.Cluster, s *state.Service, counts func(*tide.Pod) bool,
) (nodes sets.Set[*state.Node], zones sets.Set[string]) {
	nodes, zones = sets.New[*state.Node](), sets.New[string]()
	for _, pod := range s.Pods {
		if len(nodes) > 1 && len(zones) > 1 {
			break // no caller needs more
		}
		if n := c.NodeNamed(pod.Spec.NodeName); n != nil && counts(pod) && !n.Evicts(pod) {
			nodes.Insert(n)
			zones.Insert(n.Zone)
		}
	}
	return nodes, zones
}

// spreadToKeep says whether the pod's service spans two nodes and two zones, which its move must not undo.
func spreadToKeep(c *state.Cluster, pod *tide.Pod, from *state.Node) (twoNodes, twoZones bool) {
	s := c.ServiceOf(pod)
	if s.Size < 2 {
		return false, false
	}
	nodes, zones := spreadOf(c, s, func(*tide.Pod) bool { return true })
	return len(nodes) > 1, len(zones) > 1 && !slices.Contains(from.Next().Drain.OneZone, s.Name)
}

// keepsSpread reports whether the service spans what a move must keep, without the move's own pod.
func keepsSpread(c *state.Cluster, s *state.Service, m *state.Move) bool {
	if s.Size < 2 || len(s.Hosts) < 2 {
		return true
	}
	nodes, zones := spreadOf(c, s, func(pod *tide.Pod) bool {
		// Older moves end first, so their pods are as good as gone.
		other := s.MoveOf(pod)
		return other == nil || slices.Index(s.Moves, other) > slices.Index(s.Moves, m)
	})
	return (!m.TwoNodes || len(nodes) > 1) && (!m.TwoZones || len(zones) > 1)
}

// breaksConstraints reports whether a coupled pod's replacement fits its node only while the old pod counts.
func breaksConstraints(c *state.Cluster, d *state.Deployment, m *state.Move) bool {
	if !m.Old.Coupled || len(d.Own) == 0 {
		return false
	}
	// Creation times are whole seconds, so several pods may be the newest. One that is well placed is enough.
	newest := tide.Filter(d.Own,
		func(pod *tide.Pod) bool { return pod.CreationTimestamp.Equal(&d.Own[0].CreationTimestamp) })
	return !slices.ContainsFunc(newest, func(replacement *tide.Pod) bool {
		to := c.NodeNamed(replacement.Spec.NodeName)
		if to == nil || to == m.From {
			return true
		}
		c.Fork()
		defer c.Revert()
		c.SetView(to, to.Without(func(pod *tide.Pod) bool { return pod == replacement }))
		if !c.Fits(replacement, to) {
			return true // something else has changed, which the move is not to blame for
		}
		c.SetView(m.From, m.From.Without(func(pod *tide.Pod) bool { return pod == m.Old }))
		return c.Fits(replacement, to)
	})
}

// coupledFit is where a coupled pod's replacement could go while the pod still runs.
type coupledFit struct {
	// good fit with the old pod and without it. wrong fit only with it, as when it props up its zone's count.
	good, wrong []*state.Node
	// inTheWay is true if no node is good, and some would be once the old pod has gone.
	inTheWay bool
}

func coupledPlaces(c *state.Cluster, pod *tide.Pod, from *state.Node, room *state.FirstFit) coupledFit {
	replacement := c.ReplacementOf(pod)
	fitting := func(gone func(*tide.Pod) bool) []*state.Node {
		c.Fork()
		defer c.Revert()
		c.SetView(from, c.Preview(from, tide.Lending, gone))
		c.ScannedNodes += len(room.Nodes)
		fits := fitsByDomain(c, replacement, c.ServiceOf(pod))
		return tide.Filter(room.Nodes, func(n *state.Node) bool { return n != from && !n.Vacated && fits(n) })
	}
	after := sets.New(fitting(func(other *tide.Pod) bool { return other == pod })...)
	var p coupledFit
	for _, n := range fitting(func(*tide.Pod) bool { return false }) {
		if after.Has(n) {
			p.good = append(p.good, n)
		} else {
			p.wrong = append(p.wrong, n)
		}
	}
	p.inTheWay = len(p.good) == 0 && len(after) > 0
	return p
}

// fitsByDomain spares the filters most nodes: a coupled pod's rules say the same of those that share their topology
// domains and run none of its service. The answers hold until the cluster changes.
func fitsByDomain(c *state.Cluster, pod *tide.Pod, s *state.Service) func(*state.Node) bool {
	alone, all := pod.Alone(), tide.TopologyKeys(pod.Pod)
	keys := tide.Filter(all, func(key string) bool { return key != corev1.LabelHostname })
	known := map[string]bool{}
	return func(n *state.Node) bool {
		if s.Spread().Nodes[n] > 0 || !n.Unclaimed.Covers(pod.Requests) {
			return c.Fits(pod, n)
		}
		var domain string
		for _, key := range keys {
			domain += n.Labels[key] + "/"
		}
		fits, ok := known[domain]
		if !ok {
			fits = c.Fits(pod, n)
			// A refusal may be the node's own, or come from a rule about its host name.
			if fits || len(keys) == len(all) && c.Fits(alone, n) {
				known[domain] = fits
			}
		}
		return fits
	}
}

// wrongForSpread returns the nodes on which a move's replacement would leave its service on one node or in one
// zone. It takes nil for the pod if that has gone.
func wrongForSpread(
	c *state.Cluster, s *state.Service, pod *tide.Pod, twoNodes, twoZones bool, room *state.FirstFit,
) []*state.Node {
	if !twoNodes && !twoZones {
		return nil
	}
	nodes, zones := spreadOf(c, s, func(other *tide.Pod) bool { return other != pod && s.MoveOf(other) == nil })
	oneNode, oneZone := twoNodes && len(nodes) == 1, twoZones && len(zones) == 1
	if !oneNode && !oneZone {
		return nil
	}
	c.ScannedNodes += len(room.Nodes)
	var requests tide.Resources
	if pod != nil {
		requests = pod.Requests
	}
	return tide.Filter(room.Nodes, func(n *state.Node) bool {
		return (oneNode && nodes.Has(n) || oneZone && zones.Has(n.Zone)) && n.Free.Covers(requests)
	})
}

// wrongForZones returns the nodes on which the replacement of a service's last pod in a zone would leave it in fewer zones
// than its place does. It takes nil for the pod if that has gone.
func wrongForZones(
	c *state.Cluster, s *state.Service, pod *tide.Pod, from, place *state.Node, room *state.FirstFit,
) []*state.Node {
	zones := sets.New[string]()
	for _, other := range s.Pods {
		if n := c.NodeNamed(other.Spec.NodeName); n != nil && n != from && s.MoveOf(other) == nil && !n.Evicts(other) {
			if place == nil || n.Zone == from.Zone || n.Zone == place.Zone {
				return nil
			}
			zones.Insert(n.Zone)
		}
	}
	if len(zones) < 2 {
		return nil
	}
	c.ScannedNodes += len(room.Nodes)
	return tide.Filter(room.Nodes,
		func(n *state.Node) bool { return zones.Has(n.Zone) && (pod == nil || n.Free.Covers(pod.Requests)) })
}

// wrongForServer keeps the replacement of one of Tidegate's own pods off the nodes that are not Online. It tolerates
// their taint, so that it can start when no other node is left.
func wrongForServer(c *state.Cluster, s *state.Service) []*state.Node {
	if len(s.Pods) == 0 || !tide.IsServer(s.Pods[0].Pod) {
		return nil
	}
	return tide.Filter(c.Nodes, func(n *state.Node) bool { return n.Pool != nil && n.State() != tide.Online })
}

// steering is the moves whose replacements are scheduled next. The taint repels every pod alike, so moves go
// together only if none must avoid the place of another. The rest wait the moment until those have a node.
type steering struct{ avoided, places sets.Set[*state.Node] }

func newSteering() steering { return steering{sets.New[*state.Node](), sets.New[*state.Node]()} }

// route is where a replacement is meant to go, and where it must not. place is nil if it is not known.
type route struct {
	place *state.Node
	avoid []*state.Node
}

// newRoute leaves out the nodes that cannot be tainted.
func newRoute(c *state.Cluster, place *state.Node, wrong []*state.Node) route {
	taintable := func(n *state.Node) bool { return n.Managed() && !c.Unwritable.Has(n.Name) }
	return route{place, tide.Filter(wrong, taintable)}
}

// tainted reports whether the nodes have the route's taints, which is one plan after add at the earliest.
func (r route) tainted() bool {
	return (r.place == nil || !r.place.Record.Avoid) &&
		!slices.ContainsFunc(r.avoid, func(n *state.Node) bool { return !n.Record.Avoid })
}

// conflicts reports whether the route cannot be taken together with the others.
func (st steering) conflicts(r route) bool {
	return st.avoided.Has(r.place) || st.places.HasAny(r.avoid...) || slices.Contains(r.avoid, r.place)
}

// add taints the nodes to avoid, and keeps the place from being drained or avoided as surplus.
func (st steering) add(c *state.Cluster, r route) {
	if r.place != nil {
		st.places.Insert(r.place)
		state.Set(c, &r.place.ExpectsReplacement, true)
	}
	for _, n := range r.avoid {
		st.avoided.Insert(n)
		c.Avoid(n)
	}
}
