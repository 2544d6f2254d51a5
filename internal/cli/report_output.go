package cli

import (
	"encoding/csv"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/ledger"
)

// reportView is a report with what only its reader knows.
type reportView struct {
	ledger.Report
	Cluster string `json:"cluster,omitempty"`
	prices  *priceFlags
}

// Headline is the report in one sentence.
func (r reportView) Headline() string {
	return fmt.Sprintf("%.1f%% of the idle %s time ended as finished work", r.FinishedPercent, r.Resource)
}

// Details are the sentences that follow it.
func (r reportView) Details() []string {
	lines := []string{
		fmt.Sprintf("With the work that still runs, %.1f%% was kept. "+
			"Saving every %.0f minutes would have kept %s of the %s hours that were lost.",
			r.KeptPercent, ledger.SaveInterval.Minutes(), number(r.Savable[r.Resource]), number(r.Lost[r.Resource])),
	}
	if v, money := r.Value, r.prices.money; v != nil {
		lines = append(lines,
			fmt.Sprintf("Of idle time worth %s, batch work kept %s, of which it has finished %s, and lost %s.",
				money(v.Idle), money(v.Kept), money(v.Finished), money(v.Lost)))
	}
	return append(lines,
		fmt.Sprintf("%d service pods were moved, and service pods waited %d s in all.", r.PodsMoved, r.WaitSeconds),
		fmt.Sprintf("%d nodes were emptied by scale-in alone.", r.NodesEmptied))
}

// Tables leave out those that would be empty.
func (r reportView) Tables() []table {
	resources := table{
		Title:  "Hours by resource",
		Header: []string{"Resource", "Idle", "Lent", "Used", "Finished", "Lost", "Finished of idle", "Kept of idle"},
	}
	for _, name := range r.Resources() {
		resources.add(string(name), number(r.Idle[name]), number(r.Lent[name]), number(r.Used[name]),
			number(r.Finished[name]), number(r.Lost[name]),
			fmt.Sprintf("%.1f%%", r.Totals.FinishedPercent(name)), fmt.Sprintf("%.1f%%", r.Totals.KeptPercent(name)))
	}
	namespaces := table{
		Title:  "Hours by namespace",
		Header: []string{"Namespace", "Resource", "Used", "Finished", "Lost", "Saving would have kept"},
	}
	worth := table{Title: "Worth by namespace", Header: []string{"Namespace", "Worth kept", "Finished", "Lost"}}
	for _, n := range r.Namespaces {
		for _, name := range r.Resources() {
			if n.Used[name]+n.Finished[name]+n.Lost[name] > 0 {
				namespaces.add(n.Name, string(name),
					number(n.Used[name]), number(n.Finished[name]), number(n.Lost[name]), number(n.Savable[name]))
			}
		}
		if v, money := n.Value, r.prices.money; v != nil {
			worth.add(n.Name, money(v.Kept), money(v.Finished), money(v.Lost))
		}
	}
	return nonEmpty(resources, namespaces, worth, servicesTable(r.Services),
		podsTable("Moved in namespace", r.MovedByNamespace), podsTable("Preempted", r.Preempted),
		podsTable("Waited for room", r.DaemonPodsWaited))
}

func podsTable(title string, counts []v1alpha1.LedgerWorkload) table {
	t := table{Title: title, Header: []string{title, "Pods"}}
	for _, w := range counts {
		t.add(w.Name, strconv.FormatInt(w.Pods, 10))
	}
	return t
}

func servicesTable(services []v1alpha1.LedgerService) table {
	t := table{Title: "What the services paid", Header: []string{"Service", "Pods moved", "Seconds waited"}}
	for _, s := range services {
		t.add(s.Name, strconv.FormatInt(s.PodsMoved, 10), strconv.FormatInt(s.WaitSeconds, 10))
	}
	return t
}

func printReport(p *screen, r reportView) {
	if len(r.Days) == 0 {
		p.linef("No pool has a ledger since %s. The controller starts one when a pool has nodes.",
			r.Since.Format(time.DateOnly))
		return
	}
	p.headingf("%s", r.Headline())
	p.linef("Pools %s of %s, from %s through %s, in hours of a core, a GiB or a unit.",
		tide.Some(r.Pools), r.Cluster, r.Days[0].Date, clock(r.Through))
	p.linef("%s", strings.Join(r.Details(), "\n"))
	p.print(r.Tables()...)
}

// writeReportRows gives a row for each day and resource, and then for each namespace and resource over all the days.
func writeReportRows(out io.Writer, r ledger.Report, prices ledger.Amounts) error {
	rows := [][]string{{
		"date", "namespace", "resource",
		"idleHours", "lentHours", "usedHours", "lostHours", "price", "finishedHours", "savableHours",
	}}
	add := func(date, namespace string, t ledger.Totals) {
		for _, name := range r.Resources() {
			row := []string{date, cell(namespace), cell(string(name))}
			for _, amounts := range []ledger.Amounts{t.Idle, t.Lent, t.Used, t.Lost, prices, t.Finished, t.Savable} {
				if value, known := amounts[name]; known {
					row = append(row, strconv.FormatFloat(value, 'f', 6, 64))
				} else {
					row = append(row, "")
				}
			}
			rows = append(rows, row)
		}
	}
	for _, d := range r.Days {
		add(d.Date, "", d.Totals)
	}
	for _, n := range r.Namespaces {
		add("", n.Name, ledger.Totals{Usage: n.Usage})
	}
	return csv.NewWriter(out).WriteAll(rows)
}

// cell keeps a spreadsheet from taking text for a formula.
func cell(text string) string {
	if text != "" && strings.ContainsRune("=+-@\t\r", rune(text[0])) {
		return "'" + text
	}
	return text
}

type dayPlot struct {
	Date            string
	FinishedPercent float64
	Bars            []bar
}

// bar has hours for x, and percent from the top for y.
type bar struct {
	Class               string
	X, Y, Width, Height string
}

func writeReportPage(out io.Writer, r reportView) error {
	peak := 1e-9
	for _, d := range r.Days {
		for _, hour := range d.Hours {
			peak = max(peak, hour.Idle[r.Resource], hour.Used[r.Resource])
		}
	}
	var plots []dayPlot
	for _, d := range r.Days {
		plot := dayPlot{Date: d.Date, FinishedPercent: d.FinishedPercent(r.Resource)}
		for i, hour := range d.Hours {
			draw := func(class string, amounts ledger.Amounts, width float64) {
				if height := min(100*amounts[r.Resource]/peak, 100); height > 0 {
					x := float64(i) + (1-width)/2
					plot.Bars = append(plot.Bars, bar{class, number(x), number(100 - height), number(width), number(height)})
				}
			}
			draw("idle", hour.Idle, 0.94)
			draw("lent", hour.Lent, 0.94)
			draw("used", hour.Used, 0.94)
			draw("lost", hour.Lost, 0.4)
		}
		plots = append(plots, plot)
	}
	return pages.ExecuteTemplate(out, "report.html", struct {
		reportView
		Plots []dayPlot
		Peak  float64
	}{r, plots, peak})
}
