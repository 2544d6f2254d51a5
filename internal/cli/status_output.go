package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/internal/doctor"
	"tidegate.dev/tidegate/internal/explain"
	"tidegate.dev/tidegate/pkg/tide"
)

// maxHandovers is how many are listed. The rest are counted.
const maxHandovers = 10

type statusPrinter struct {
	// watch gives times in place of ages, which would be a change every second.
	watch bool
}

func (sp statusPrinter) print(p *screen, views []poolView) {
	if len(views) == 0 {
		p.linef("There is no TideNodePool.")
		return
	}
	sp.printHeadlines(p, views)
	for _, v := range views {
		p.flush()
		p.linef("")
		printPool(p, v)
	}
}

// printHeadlines puts first what matters in an incident.
func (sp statusPrinter) printHeadlines(p *screen, views []poolView) {
	vitals := views[0].Vitals
	if vitals.Controller.Health == doctor.Down {
		p.headingf("The controller is not working: %s.", vitals.Controller.Message)
		p.linef("No node is taken back for a service. The emergency exit is: %s", doctor.EmergencyExit)
	}
	if vitals.Scheduler.Health == doctor.Down {
		p.headingf("The scheduler is not working: %s.", vitals.Scheduler.Message)
	}
	for _, v := range views {
		var in string
		if len(views) > 1 {
			in = " in " + v.Name
		}
		if v.ServicesWaiting != nil {
			p.linef("Service pods waiting%s:\t%s", in, sp.waiting(v.ServicesWaiting))
			p.linef("Batch pods waiting%s:\t%s", in, sp.waiting(v.BatchWaiting))
		}
		for _, h := range v.Handovers[:min(len(v.Handovers), maxHandovers)] {
			p.linef("%s:\t%s, until %s at most, because %s. %s", h.State, h.Node, clock(h.Deadline), h.Cause, h.HeldBy)
		}
		if more := len(v.Handovers) - maxHandovers; more > 0 {
			p.linef("\tand %d more handovers", more)
		}
	}
	if l := vitals.Controller; l.Health != doctor.Down {
		p.linef("Controller:\t%s: %s", l.Health, l.Message)
	}
	if l := vitals.Scheduler; l.Health != doctor.Down {
		p.linef("Scheduler:\t%s: %s", l.Health, l.Message)
	}
}

func (sp statusPrinter) waiting(w *waitingPods) string {
	if w.Pods == 0 {
		return "none"
	}
	age := "for " + duration.HumanDuration(time.Since(w.Since))
	if sp.watch {
		age = "since " + clock(w.Since)
	}
	text := fmt.Sprintf("%d; the longest, %s, %s", w.Pods, w.Longest, age)
	if w.Cause != "" {
		text += ": " + w.Cause
	}
	return text
}

func printPool(p *screen, v poolView) {
	s := &v.Status
	p.headingf("Pool %s wants %d of %d nodes online", v.Name, s.Cluster.Scaling.DesiredCapacity, s.Counts.Nodes)
	for _, state := range tide.States {
		p.linef("  %s\t%d\t%s", state, len(v.Nodes[state]), tide.Some(v.Nodes[state]))
	}
	p.linef("")
	if v.Controller.Health == doctor.Down {
		p.linef("  The rest of its status is left out, since only the controller keeps it current.")
		return
	}
	for _, c := range s.Conditions {
		late := c.Type == v1alpha1.PoolServicesWaiting && c.Status == metav1.ConditionTrue
		if late || c.Type == v1alpha1.PoolReady || c.Reason == "OlderPool" || c.Reason == "OthersSetCosts" {
			p.linef("  %s:\t%s", c.Reason, c.Message)
		}
	}
	printWaterline(p, v)
	printCounted(p, "Preempted", "at", s.Preempted)
	printCounted(p, "DaemonSet pods waiting", "since", s.WaitingDaemonPods)
	for _, side := range slices.Sorted(maps.Keys(v.Pinned)) {
		p.linef("  Pinned %s:\t%s", side, tide.Some(v.Pinned[side]))
	}
	if len(s.Lent) > 0 {
		p.linef("  Lent:\t%s", explain.Amounts(s.Lent))
	}
	for _, l := range v.Loans {
		until := "for a day or more"
		if !l.Until.IsZero() {
			until = "until " + clock(l.Until)
		}
		p.linef("  Expected to stay lent:\t%s: %s", until, tide.Some(l.Nodes))
	}
	for _, h := range s.Holders {
		p.linef("  Held by:\t%s: %s", h.Namespace, explain.Amounts(h.Requests))
	}
	for _, n := range s.Notices {
		p.linef("  Notice:\t%s is reclaimed at %s, because %s", n.Node, clock(n.ReclaimAt.Time), n.Message)
	}
	for _, nodes := range s.NotLent {
		p.linef("  Not lent:\t%d %s, such as %s: %s", nodes.Count, nodes.Reason, nodes.Node, nodes.Message)
	}
	for _, passed := range s.PassedOver {
		p.linef("  Passed over:\t%s: %s", passed.Node, passed.Message)
	}
	if s.Forecast != nil {
		p.linef("  Forecast:\t%s. Recent error in nodes: %s", s.Forecast.Message, cmp.Or(s.Forecast.RecentError, "unknown"))
	}
	for _, w := range v.Windows {
		const layout = "Mon 2006-01-02 15:04 MST"
		p.linef("  Window:\t%s online from %s to %s", &w.MinOnline, w.Opens.Local().Format(layout),
			w.Closes.Local().Format(layout))
	}
	for _, line := range v.Next {
		p.linef("  Next:\t%s", line)
	}
}

func printCounted(p *screen, title, when string, pods v1alpha1.CountedPods) {
	if pods.Count > 0 {
		p.linef("  %s:\t%d", title, pods.Count)
	}
	for _, pod := range pods.Latest {
		p.linef("\t%s on %s, %s %s", pod.Pod, pod.Node, when, clock(pod.Time.Time))
	}
}

// printWaterline draws the order with a mark for each node, and says what lending has cost the services today.
func printWaterline(p *screen, v poolView) {
	const perLine = 60
	marks := map[string]string{}
	for state, mark := range map[tide.State]string{tide.Online: "#", tide.Lending: "<", tide.Offline: ".", tide.Reclaiming: ">"} {
		for _, node := range v.Nodes[state] {
			marks[node] = mark
		}
	}
	title := "  Order:"
	for nodes := range slices.Chunk(v.Status.Order, perLine) {
		var line strings.Builder
		for _, node := range nodes {
			line.WriteString(cmp.Or(marks[node], "?"))
		}
		p.linef("%s\t[%s] %s to %s", title, &line, nodes[0], nodes[len(nodes)-1])
		title = ""
	}
	if len(v.Status.Order) > 0 {
		p.linef("\tfrom the bottom: # Online, < Lending, . Offline, > Reclaiming")
	}
	if t := v.Today; t != nil {
		p.linef("  Today:\t%d service pods moved, %d nodes emptied by scale-in alone", t.PodsMoved, t.NodesEmptied)
		for _, namespace := range t.MovedByNamespace[:min(len(t.MovedByNamespace), 10)] {
			p.linef("\t%d in %s", namespace.Pods, namespace.Name)
		}
	}
}
