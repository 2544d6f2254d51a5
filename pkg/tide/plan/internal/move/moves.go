package move

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// This file checks what came of each move. A miss calls off the drain, and lets the whole service rest.

// ownerPatience is how long an owner may take to make a replacement, and a scheduler to place one that
// is made ahead of its pod.
const ownerPatience = 30 * time.Second

func becauseReplacement(m *state.Move, reason plan.Reason, format string, args ...any) plan.Cause {
	return plan.Because(reason, "the replacement of pod %s %s", m.Pod, fmt.Sprintf(format, args...))
}

// newMove notes what both methods expect of the pod's replacement.
func newMove(c *state.Cluster, pod *tide.Pod, from *state.Node) *state.Move {
	m := &state.Move{From: from, Old: pod, Move: tide.Move{
		Service: c.ServiceOf(pod).Name, Pod: pod.Key(), UID: pod.UID, Since: c.Now, CreatedBy: c.Now.Add(ownerPatience),
	}}
	if movesAsGroup(c, pod) {
		m.Group = pod.Group.String()
	}
	m.TwoNodes, m.TwoZones = spreadToKeep(c, pod, from)
	return m
}

// addMove stores a move on its node, in place of an earlier try.
func addMove(c *state.Cluster, m *state.Move) {
	s := c.Services().Named(m.Service)
	others := tide.Filter(s.Moves, func(other *state.Move) bool { return other.UID != m.UID })
	if earlier := s.MoveOf(m.Old); earlier != nil && earlier.ReplaceFirst == m.ReplaceFirst {
		m.Since, m.CreatedBy = earlier.Since, earlier.CreatedBy // so that a retry costs the node no write
	}
	state.Set(c, &s.Moves, append(others, m))
	staying := countStaying(c, m)
	for _, other := range s.Moves {
		if other.From == m.From {
			state.Set(c, &other.Staying, staying)
			storeMove(c, other)
		}
	}
}

func storeMove(c *state.Cluster, m *state.Move) {
	moves := slices.Clone(m.From.Next().Moves)
	if i := slices.IndexFunc(moves, func(stored tide.Move) bool { return stored.UID == m.UID }); i >= 0 {
		moves[i] = m.Move
	} else {
		moves = append(moves, m.Move)
	}
	c.SetMoves(m.From, moves)
}

func dropMove(c *state.Cluster, m *state.Move) {
	s := c.Services().Named(m.Service)
	state.Set(c, &s.Moves, tide.Filter(s.Moves, func(other *state.Move) bool { return other != m }))
	c.SetMoves(m.From, tide.Filter(m.From.Next().Moves, func(stored tide.Move) bool { return stored.UID != m.UID }))
	if m.Old != nil {
		for _, other := range tide.Filter(s.Moves, func(other *state.Move) bool { return other.From == m.From }) {
			state.Set(c, &other.Staying, other.Staying+1)
			storeMove(c, other)
		}
	}
}

// countStaying counts the service's pods on the move's node that have no move of their own.
func countStaying(c *state.Cluster, m *state.Move) int {
	s := c.Services().Named(m.Service)
	return len(tide.Filter(m.From.OnlinePods, func(pod *tide.Pod) bool {
		return pod.Workload != "" && c.ServiceOf(pod) == s && s.MoveOf(pod) == nil
	}))
}

// cameBack reports whether a pod of the service has been bound to the node in spite of its taint.
func cameBack(c *state.Cluster, m *state.Move) bool {
	return m.From.Record.State != tide.Online && countStaying(c, m) > m.Staying
}

// Check drops the moves that have met their outcome, and acts on those that have missed it.
func Check(c *state.Cluster) []plan.Decision {
	var decisions []plan.Decision
	services := sets.New[string]()
	for _, n := range c.Nodes {
		for _, m := range n.Next().Moves {
			services.Insert(m.Service)
		}
	}
	for _, name := range sets.List(services) {
		s := c.Services().Named(name)
		for _, m := range s.Moves {
			if m.From.Pool != nil {
				decisions = append(decisions, checkMove(c, s, m)...)
			}
		}
	}
	forgetRests(c)
	return decisions
}

func checkMove(c *state.Cluster, s *state.Service, m *state.Move) []plan.Decision {
	lending := m.From.State() == tide.Lending
	var miss, wait plan.Cause
	switch {
	case m.ReplaceFirst && m.Old == nil:
		dropMove(c, m)
		if !m.Undo {
			endRest(c, s)
		}
	case m.Old != nil && !c.IsMoving(m.Old):
		// The write was refused, was cut off or is not seen yet. A drain that goes on tries it again.
		if expiry := m.Since.Add(ownerPatience); c.Reached(expiry) || m.ReplaceFirst && !lending {
			dropMove(c, m)
		} else {
			wait = plan.BecausePod(m.Old, plan.ReasonAwaitsReplacement, "is about to be moved").Lasting(expiry)
		}
	case m.ReplaceFirst && !m.Undo:
		var until time.Time
		miss, until = checkReplacement(c, m)
		if !until.IsZero() {
			wait = becauseReplacement(m, plan.ReasonAwaitsReplacement, "is on its way").Lasting(until)
		}
	case !m.ReplaceFirst:
		var met bool
		met, miss, wait = checkEviction(c, s, m)
		if met {
			dropMove(c, m)
		}
		if met && m.Available > 0 && replaced(c, s, m) {
			prove(c, s)
			endRest(c, s)
		}
	}
	if !miss.None() {
		return missMove(c, s, m, miss)
	}
	if !wait.None() {
		return []plan.Decision{{Node: m.From.Node, Cause: wait}}
	}
	return nil
}

func missMove(c *state.Cluster, s *state.Service, m *state.Move, miss plan.Cause) []plan.Decision {
	rest := tide.Rest{
		Service:  s.Name,
		Since:    c.Now,
		Reason:   string(miss.Reason),
		Cause:    miss.Message,
		Failures: s.Rest.Failures + 1,
	}
	if s.Rest.Until.After(c.Now) {
		rest.Failures = s.Rest.Failures // moves that overlap miss as one
	}
	rest.Until = c.Now.Add(state.DrainBackoff.After(rest.Failures - 1))
	if m.ReplaceFirst {
		state.Set(c, &m.Undo, true)
		storeMove(c, m)
	} else {
		rest.Available = s.Rest.Available
		if m.Available > 0 {
			// With any lower count, an older pod that becomes ready again would pass for the one that was lost.
			rest.Available = max(rest.Available, m.Available, s.Size)
		}
		dropMove(c, m)
	}
	state.Set(c, &s.Rest, rest)
	c.AddRest(m.From, rest)
	if m.From.State() != tide.Lending {
		return []plan.Decision{{Node: m.From.Node, Cause: miss}}
	}
	return []plan.Decision{c.AbandonDrain(m.From, miss)}
}

// endRest forgets the misses of a service that has moved a pod since.
func endRest(c *state.Cluster, s *state.Service) {
	if s.Rest.Failures == 0 || !c.Reached(s.Rest.Until) {
		return
	}
	state.Set(c, &s.Rest, tide.Rest{})
	for _, n := range c.Nodes {
		if len(n.Next().Rests) > 0 {
			c.SetRests(n, tide.Filter(n.Next().Rests, func(rest tide.Rest) bool { return rest.Service != s.Name }))
		}
	}
}

// forgetRests drops the rests that ended long ago, but not that of a service which is still short of a pod.
func forgetRests(c *state.Cluster) {
	for _, n := range c.Nodes {
		if len(n.Next().Rests) == 0 {
			continue
		}
		c.SetRests(n, tide.Filter(n.Next().Rests, func(rest tide.Rest) bool {
			if !c.Reached(rest.Until.Add(state.DrainBackoff.Last)) {
				return true
			}
			s := c.Services().Named(rest.Service)
			return s.Sized && len(s.Ready) < min(rest.Available, s.Size)
		}))
	}
}

// whyServiceRests holds back every pod of a service whose last move missed its outcome.
func whyServiceRests(c *state.Cluster, s *state.Service) plan.Cause {
	switch rest := s.Rest; {
	case !c.Reached(rest.Until):
		return plan.Because(plan.Reason(rest.Reason), "no pod of %s is moved before %s because %s",
			s.Name, plan.Timestamp(rest.Until), rest.Cause).Lasting(rest.Until)
	case len(s.Ready) < min(rest.Available, s.Size) && len(s.Moves) == 0:
		return plan.Because(plan.Reason(rest.Reason), "no pod of %s is moved until it has %d ready pods again, because %s",
			s.Name, rest.Available, rest.Cause)
	}
	return plan.Cause{}
}
