package plan

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
)

// planner is the working state of one Decide.
type planner struct {
	Snapshot
	trial Trial
	now   time.Time
	wake  time.Time

	hosts []*host
	pools []*pool
	// waiting holds the online pods that have no node, by shape.
	waiting []*group
	// crowded is true if an online pod that no scheduler has tried yet has no room.
	crowded bool
	// targets are the hosts that online pods may be put on, best first.
	targets *firstFit
	// batch holds the offline pods that have no node and no lent room, by shape.
	batch     []*group
	batchDone bool

	workloads map[types.UID]*workload
	budgets   *budgets
	losses    *losses
	// pods counts the snapshot's bound pods, and effort those that filters of coupled pods have read.
	pods, effort int
}

// pool is a pool as the plan changes it.
type pool struct {
	*tide.Pool
	Outlook
	// members are the nodes that stay; parting are those that go once they are reclaimed.
	members, parting []*host
	// unit is the size of an average node. Load and capacity are counted in it.
	unit tide.Resources
	// grew is true if this plan took a node back.
	grew bool
	// lastReturn is when a member last turned Online.
	lastReturn time.Time
	need       need
}

// host is a node as the plan changes it.
type host struct {
	*tide.Node
	index int
	pool  *pool
	// next is the record that the plan leaves on the node.
	next tide.Record
	// view is the node as the trial now has it, less the pods in placed.
	view   *tide.Node
	placed []*tide.Pod
	free   tide.Resources
	// closed hosts are offered no more pods.
	closed    bool
	pressured bool
	evictions []Eviction
}

func newPlanner(s Snapshot, trial Trial, now time.Time) *planner {
	p := &planner{Snapshot: s, trial: trial, now: now, budgets: newBudgets(s.Budgets)}
	byName := map[string]*pool{}
	for _, spec := range s.Pools {
		byName[spec.Name] = &pool{Pool: spec}
		p.pools = append(p.pools, byName[spec.Name])
	}
	for i, node := range s.Nodes {
		h := &host{Node: node, index: i, next: node.Record, view: node, free: node.Free, pressured: node.Report.Live(now)}
		if h.pressured {
			p.wakeAt(node.Report.Time.Add(tide.ReportTTL))
		}
		p.hosts = append(p.hosts, h)
		p.pods += len(node.Pods)
		p.assignPool(h, byName)
	}
	return p
}

func (p *planner) wakeAt(t time.Time) {
	if t.After(p.now) && (p.wake.IsZero() || t.Before(p.wake)) {
		p.wake = t
	}
}

// passed reports whether the time has come, and otherwise asks to be woken then.
func (p *planner) passed(t time.Time) bool {
	p.wakeAt(t)
	return !p.now.Before(t)
}

func (p *planner) enter(h *host, state tide.State, cause string) {
	h.next.State, h.next.Since, h.next.Cause = state, p.now, cause
}

// takeBack starts the handover that returns a node to the services, or calls off its lend.
func (p *planner) takeBack(h *host, cause string) {
	switch h.next.State {
	case tide.Offline:
		p.enter(h, tide.Reclaiming, cause)
	case tide.Lending:
		p.enter(h, tide.Online, cause)
	case tide.Online, tide.Reclaiming:
	}
	if h.next.Reserve == tide.OfflineSide {
		h.next.Reserve = tide.NoSide
	}
	h.pool.grew = true
}

// movable reports whether the plan may choose this node for a handover.
func (p *planner) movable(h *host) bool {
	return h.Usable && !p.Unwritable.Has(h.Name) && !h.pool.Pool.DryRun
}

// reclaimable reports whether the node is lent, and may be taken back for demand.
func (h *host) reclaimable() bool {
	return h.next.State == tide.Offline && h.next.Reserve != tide.OfflineSide && h.Pin != tide.OfflineSide
}

// show puts another view of the node into the trial, keeping the pods that the plan has placed.
func (p *planner) show(h *host, view *tide.Node) {
	h.view, h.free = view, view.Free
	p.trial.Swap(h.index, view)
	for _, pod := range h.placed {
		p.trial.Add(pod, h.index)
		h.free = h.free.Minus(pod.Requests)
	}
}

// as is the node in another state, without the pods that gone picks. A dry run brings neither
// about, so other pools must count on its nodes as they are.
func (h *host) as(state tide.State, gone func(*tide.Pod) bool) *tide.Node {
	if h.pool.Pool.DryRun {
		return h.Node
	}
	return h.With(h.pool.Preview(h.Node.Node, state), slices.DeleteFunc(slices.Clone(h.Pods), gone))
}

func (p *planner) fits(pod *tide.Pod, h *host) bool {
	return h.free.Covers(pod.Requests) && p.trial.Fits(pod, h.index)
}

func (p *planner) put(pod *tide.Pod, h *host) {
	if pod.Coupled {
		p.effort += p.pods
	}
	p.trial.Add(pod, h.index)
	h.placed, h.free = append(h.placed, pod), h.free.Minus(pod.Requests)
}

// unput takes back the last pod that was put on the host.
func (p *planner) unput(h *host) {
	last := len(h.placed) - 1
	pod := h.placed[last]
	p.trial.Remove(pod, h.index)
	h.placed, h.free = h.placed[:last], h.free.Plus(pod.Requests)
}

func (p *planner) plan() Plan {
	out := Plan{Outlooks: map[string]*Outlook{}, Wake: p.wake}
	for _, pool := range p.pools {
		out.Outlooks[pool.Name] = &pool.Outlook
	}
	for _, h := range p.hosts {
		if pool := p.Pools.Named(cmp.Or(h.next.Pool, h.Record.Pool)); pool != nil && pool.DryRun {
			continue
		}
		step := Step{Node: h.Node, Pool: h.Record.Pool, Record: h.next, Evictions: h.evictions}
		switch {
		case h.next.Pool != "":
			step.Pool, step.Update = h.next.Pool, h.pool.Mark(h.Node, h.next, h.pressured)
		case h.Record.Pool != "" || h.Labels[v1alpha1.LabelPool] != "":
			step.Update = tide.Unmarked(h.Node.Node)
		}
		if step.Update != nil && tide.SameMarks(step.Update, h.Node.Node) {
			step.Update = nil
		}
		if step.Update != nil || len(step.Evictions) > 0 {
			out.Steps = append(out.Steps, step)
		}
	}
	return out
}

func pick[T any](all []T, keep func(T) bool) []T {
	var kept []T
	for _, v := range all {
		if keep(v) {
			kept = append(kept, v)
		}
	}
	return kept
}

// trueFirst orders true before false.
func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}

func isOnline(pod *tide.Pod) bool  { return pod.Side == tide.OnlineSide && !pod.Stopped() }
func isOffline(pod *tide.Pod) bool { return pod.Side == tide.OfflineSide && !pod.Stopped() }

// isServing picks the online pods that are not on their way out.
func isServing(pod *tide.Pod) bool {
	return pod.Side == tide.OnlineSide && pod.DeletionTimestamp == nil
}
