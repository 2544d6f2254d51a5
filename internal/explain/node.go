// Package explain puts the planner's decisions about a node or a pod into sentences. It derives no
// reason of its own.
package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/planner"
)

// Cluster is a snapshot with the plan that the controller would make from it.
type Cluster struct {
	plan.Snapshot
	Plan plan.Plan
	Now  time.Time
	// Partial is true if the snapshot has no pods, because the caller may not list them. There is then no plan, and
	// the pools' status stands in.
	Partial bool

	startTrial func([]*tide.Node) plan.Trial
	obstacles  []plan.Decision
}

// New runs the planner on the snapshot.
func New(s plan.Snapshot, startTrial func([]*tide.Node) plan.Trial, now time.Time) *Cluster {
	return &Cluster{
		Snapshot: s, Plan: planner.Decide(s, startTrial(s.Nodes), now), Now: now,
		startTrial: startTrial, obstacles: planner.Obstacles(&s, now),
	}
}

// NewPartial is for a snapshot without pods, and perhaps without nodes.
func NewPartial(s plan.Snapshot, startTrial func([]*tide.Node) plan.Trial, now time.Time) *Cluster {
	return &Cluster{Snapshot: s, Now: now, Partial: true, startTrial: startTrial}
}

// Node says why a node of the snapshot is or is not lent.
func Node(c *Cluster, node *tide.Node) []string {
	record := node.Record
	pool := c.Pools.Named(record.Pool)
	if pool == nil {
		return []string{outsider(c.Pools.Owner(node.Node))}
	}
	age := duration.HumanDuration(c.Now.Sub(record.Since))
	lines := []string{
		fmt.Sprintf("It has been %s in pool %s for %s, because %s.", record.State, pool.Name, age, record.Cause),
	}
	if node.Report.Live(c.Now) {
		for _, reading := range node.Report.Readings {
			lines = append(lines, fmt.Sprintf("It is under pressure: its %s is at %d%%.", reading.Signal, reading.Percent))
		}
	}
	deadline := c.when(pool.Deadline(record))
	switch record.State {
	case tide.Online:
		for _, why := range c.WhyNotLent(node) {
			lines = append(lines, "It is not lent: "+why+".")
		}
		return lines
	case tide.Offline:
		if !record.Notice.Given() {
			lines = append(lines, whenReclaimed(pool, node))
		}
	case tide.Lending:
		lines = append(lines, waitsFor(node, tide.OnlineSide), "The lend is rolled back if that is not done "+deadline+".")
		if due := c.evictionsDue(node); due > 0 && c.Now.Sub(record.Since) > time.Second {
			lines = append(lines, fmt.Sprintf("%d of them are due to be evicted, and are not stopping. "+
				"If that lasts, their evictions are being refused, or no controller runs.", due))
		}
	case tide.Reclaiming:
		lines = append(lines, waitsFor(node, tide.OfflineSide), "Their grace ends "+deadline+".")
		if len(node.OfflinePods) > 0 && c.Now.Sub(record.Since) > time.Second {
			lines = append(lines,
				fmt.Sprintf("%d of them are not stopping, so their evictions are being refused, or no controller runs. "+
					"They are deleted %s.", len(node.OfflinePods), c.when(record.Since.Add(pool.ReclaimGrace/2))))
		}
	}
	for _, d := range c.Plan.Decisions {
		switch {
		case d.Node != node || d.Eviction != nil || d.PodUpdate != nil || d.Pod != nil && d.Pod.Spec.NodeName == "":
		case d.Reason == plan.ReasonNotice:
			lines = append(lines, "Its pods have been given notice: "+d.Message+".")
		case d.Enters != "":
			lines = append(lines, "Next, "+nextMove(d)+".")
		default:
			lines = append(lines, "For now, "+d.Message+".")
		}
	}
	return lines
}

// evictionsDue leaves out the online pods of a drain that only wait for their turn, a budget or a replacement.
func (c *Cluster) evictionsDue(node *tide.Node) int {
	return len(tide.Filter(c.Plan.Decisions, func(d plan.Decision) bool {
		return d.Node == node && d.Eviction != nil && d.Pod.Side == tide.OnlineSide
	}))
}

// WhatBlocks says what a node in handover waits for: the planner's first cause, or else the pods that have yet to go.
func (c *Cluster) WhatBlocks(node *tide.Node) string {
	for _, d := range c.Plan.Decisions {
		waits := d.Eviction == nil && d.PodUpdate == nil && d.Enters == "" && d.Reason != plan.ReasonAwaitsItsTurn
		if d.Node == node && waits && d.Message != "" && (d.Pod == nil || d.Pod.Spec.NodeName != "") {
			return sentence(d.Message)
		}
	}
	return waitsFor(node, node.Record.State.Side())
}

// WhyNotLent returns the planner's causes for an Online member, and then the first pod in the way of a
// drain if those name none.
func (c *Cluster) WhyNotLent(node *tide.Node) []string {
	var causes []string
	decisions := c.Plan.ForNode(node.Name)
	for _, d := range decisions {
		switch {
		case d.Enters != "":
			return []string{nextMove(d)}
		case d.Reason == plan.ReasonLendAfter:
			causes = append(causes, d.Message+", which ends "+c.when(d.Until))
		default:
			causes = append(causes, d.Message)
		}
	}
	i := slices.IndexFunc(c.obstacles, func(d plan.Decision) bool { return d.Node == node })
	if i >= 0 && !slices.ContainsFunc(decisions, func(d plan.Decision) bool { return d.PassedOver }) {
		causes = append(causes, c.obstacles[i].Message)
	}
	return causes
}

func sentence(clause string) string { return strings.ToUpper(clause[:1]) + clause[1:] + "." }

func nextMove(d plan.Decision) string {
	return fmt.Sprintf("the controller's next plan makes it %s, because %s", d.Enters, d.Message)
}

func outsider(owner *tide.Pool) string {
	switch {
	case owner == nil:
		return "No TideNodePool selects it."
	case owner.DryRun:
		return fmt.Sprintf("Pool %s selects it, but is in a dry run. See kubectl tide status.", owner.Name)
	}
	return fmt.Sprintf("Pool %s selects it, but has not labelled it yet. See kubectl tide status.", owner.Name)
}

func whenReclaimed(pool *tide.Pool, node *tide.Node) string {
	switch until := pool.LentUntil(node.Node); {
	case !node.Usable:
		return "It does not come back for services while it is cordoned, not ready or being removed."
	case node.Record.Reserve == tide.OfflineSide:
		return "It is in the offline reserve, and is not reclaimed for demand."
	case node.Pin == tide.OfflineSide:
		return "It is pinned offline, and is not reclaimed for demand until kubectl tide release " + node.Name + "."
	case !until.IsZero():
		return "It is expected to be reclaimed at " + until.UTC().Format(time.RFC3339) + ", or sooner if services need it."
	}
	return "It is reclaimed when services need it."
}

func waitsFor(node *tide.Node, side tide.Side) string {
	var pods []string
	for _, pod := range node.Pods {
		if pod.Side == side && !pod.Stopped() && !tide.IsDrainsGuest(pod, node.Record) {
			pods = append(pods, pod.Key())
		}
	}
	if len(pods) == 0 {
		return fmt.Sprintf("No %s pod is left.", side)
	}
	some := strings.Join(pods[:min(len(pods), 5)], ", ")
	return fmt.Sprintf("It waits for %d %s pods to go, among them %s.", len(pods), side, some)
}

func (c *Cluster) when(t time.Time) string {
	if t.Before(c.Now) {
		return duration.HumanDuration(c.Now.Sub(t)) + " ago"
	}
	return "in " + duration.HumanDuration(t.Sub(c.Now))
}
