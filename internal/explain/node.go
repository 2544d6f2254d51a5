// Package explain puts into words why a node or a pod stands as it does.
package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
)

// Node says why a node of the snapshot is or is not lent.
func Node(s *plan.Snapshot, node *tide.Node, now time.Time) []string {
	pool := s.Pools.Named(node.Record.Pool)
	if pool == nil {
		return []string{outsider(s.Pools.Owner(node.Node))}
	}
	r := node.Record
	lines := []string{fmt.Sprintf("It has been %s in pool %s for %s, because %s.", r.State, pool.Name, duration.HumanDuration(now.Sub(r.Since)), r.Cause)}
	if node.Report.Live(now) {
		for _, reading := range node.Report.Readings {
			lines = append(lines, fmt.Sprintf("It is under pressure: its %s is at %d%%.", reading.Signal, reading.Percent))
		}
	}
	switch r.State {
	case tide.Online:
		lines = append(lines, "It is not lent: "+whyOnline(s, pool, node, now)+".")
	case tide.Offline:
		lines = append(lines, whyOffline(pool, node))
	case tide.Lending:
		lines = append(lines, waitsFor(node, tide.OnlineSide), "The lend is rolled back if that is not done "+in(pool.Deadline(r), now)+".")
		if why := s.Obstacle(node.Name, now); why != "" {
			lines = append(lines, "For now, "+why+".")
		}
	case tide.Reclaiming:
		lines = append(lines, waitsFor(node, tide.OfflineSide), "Their grace ends "+in(pool.Deadline(r), now)+".")
	}
	return lines
}

func outsider(owner *tide.Pool) string {
	switch {
	case owner == nil:
		return "No TideNodePool selects it."
	case owner.DryRun:
		return fmt.Sprintf("Pool %s selects it, but is in a dry run. See kubectl tide status.", owner.Name)
	}
	return fmt.Sprintf("Pool %s selects it, but the controller has not labelled it. Check that the controller runs.", owner.Name)
}

// whyOnline gives the first cause that holds, from the most lasting to the most passing.
func whyOnline(s *plan.Snapshot, pool *tide.Pool, node *tide.Node, now time.Time) string {
	status, occupied := &pool.Object.Status, len(podsOf(node, tide.OnlineSide)) > 0
	switch {
	case node.Record.Reserve == tide.OnlineSide:
		return "it is in the online reserve"
	case node.Pin == tide.OnlineSide:
		return "it is pinned online, until kubectl tide release " + node.Name
	case !node.Usable:
		return "it is not ready, is cordoned or is being removed"
	case pool.Problem != nil:
		return "the pool's spec is not valid: " + pool.Problem.Error()
	case !pool.Lends() || pool.DryRun:
		return "the pool is paused, in a dry run or being deleted"
	case node.Report.Live(now):
		return "a node under pressure never is"
	}
	if why := s.Obstacle(node.Name, now); why != "" {
		return why
	}
	if i := slices.IndexFunc(status.PassedOver, func(o v1alpha1.PassedOver) bool { return o.Node == node.Name }); i >= 0 {
		return status.PassedOver[i].Message
	}
	ripe, timed := plan.Surplus(status.Surplus).Ripe(int(status.Counts.Online), pool.LendAfter)
	if settled := node.Record.Since.Add(pool.LendAfter); !timed || settled.After(ripe) {
		ripe = settled
	}
	switch wanted := status.Cluster.Scaling.DesiredCapacity; {
	case node.Pin == tide.OfflineSide:
	case status.Counts.Online <= wanted:
		return fmt.Sprintf("demand, headroom and reserves call for %d online nodes, and the pool has %d", wanted, status.Counts.Online)
	case ripe.After(now):
		return fmt.Sprintf("the surplus must last for lendAfter, %s, which ends %s", pool.LendAfter, in(ripe, now))
	case occupied && pool.DrainWhen == v1alpha1.DrainWhenPodsWaiting &&
		!slices.ContainsFunc(s.Pending, func(pod *tide.Pod) bool { return pod.Unschedulable && pool.Admits(pod.Pod) }):
		return "services run on it, and no offline pod waits that would make a drain worthwhile"
	}
	return "cheaper nodes or other drains go first, an online pod waits that could use it, or no waiting offline pod would fit it"
}

func whyOffline(pool *tide.Pool, node *tide.Node) string {
	switch until := pool.LentUntil(node.Name); {
	case node.Record.Reserve == tide.OfflineSide:
		return "It is in the offline reserve, and is not reclaimed for demand."
	case node.Pin == tide.OfflineSide:
		return "It is pinned offline, and is not reclaimed for demand until kubectl tide release " + node.Name + "."
	case !until.IsZero():
		return "It is expected to be reclaimed at " + until.UTC().Format(time.RFC3339) + ", or sooner if services need it."
	}
	return "It is reclaimed when services need it."
}

func podsOf(node *tide.Node, side tide.Side) (names []string) {
	for _, pod := range node.Pods {
		if pod.Side == side && !pod.Stopped() {
			names = append(names, pod.Key())
		}
	}
	return names
}

func waitsFor(node *tide.Node, side tide.Side) string {
	pods := podsOf(node, side)
	if len(pods) == 0 {
		return fmt.Sprintf("No %s pod is left, so the controller's next plan should turn it.", side)
	}
	return fmt.Sprintf("It waits for %d %s pods to go, among them %s.", len(pods), side, strings.Join(pods[:min(len(pods), 5)], ", "))
}

func in(t, now time.Time) string {
	if t.Before(now) {
		return duration.HumanDuration(now.Sub(t)) + " ago"
	}
	return "in " + duration.HumanDuration(t.Sub(now))
}
