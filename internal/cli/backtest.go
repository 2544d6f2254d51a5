package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/cli-runtime/pkg/printers"

	"tidegate.dev/tidegate/internal/assess"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/forecast"
	"tidegate.dev/tidegate/pkg/tide/replay"
)

// backtestView is a backtest in sentences and tables.
type backtestView struct {
	*assess.Backtest
	Cluster string
	Nodes   int
	// Manifest is the pools, as YAML.
	Manifest string
	price    *priceFlags
}

func (o *assessOptions) showBacktest(result *assess.Assessment) error {
	b := result.Backtest
	b.Assumptions = append(b.Assumptions, result.Assumptions...)
	if err := cmp.Or(o.playJobs(b), o.writeForecasts(b)); err != nil {
		return err
	}
	manifest, err := manifestOf(b.Pools)
	if err != nil {
		return err
	}
	v := backtestView{b, o.source(), result.Nodes, manifest, o.price}
	if o.format.name == "html" {
		return pages.ExecuteTemplate(o.Out, "backtest.html", struct {
			backtestView
			Plots []plot
		}{v, plotsOf(b.Rows, v.Nodes, 0)})
	}
	return show(o.app, o.format, result, func(p *screen, _ *assess.Assessment) { v.print(p) })
}

func (o *assessOptions) playJobs(b *assess.Backtest) error {
	if o.jobs.trace == nil {
		return nil
	}
	pool, nodes := tide.Resolve(b.Pools[0]), b.Rows[0].Online+b.Rows[0].Lent
	options := replay.Options{Pool: pool, Nodes: nodes, Peak: float64(nodes), ReclaimDelay: replay.DelayOf(pool)}
	figures, err := replay.SimulateJobs(b.Load, options, b.Rows, o.jobs.trace, o.jobs.JobOptions)
	b.Jobs = &figures
	return err
}

func (o *assessOptions) writeForecasts(b *assess.Backtest) error {
	if o.seedForecast == "" {
		return nil
	}
	var stored []*corev1.ConfigMap
	for _, pool := range b.Pools {
		if !tide.Resolve(pool).Forecast.Enabled {
			o.warnf("Pool %s reads its forecast's history only once spec.tide.forecast.enabled is set.", pool.Name)
		}
		raw, err := json.Marshal(b.Forecasts[pool.Name])
		if err != nil {
			return err
		}
		stored = append(stored, &corev1.ConfigMap{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
			ObjectMeta: metav1.ObjectMeta{Name: forecast.ConfigMapName(pool.Name)},
			Data:       map[string]string{forecast.ConfigMapKey: string(raw)},
		})
	}
	manifest, err := manifestOf(stored)
	if err != nil {
		return err
	}
	return os.WriteFile(o.seedForecast, []byte(manifest), 0o600)
}

func manifestOf[T runtime.Object](objs []T) (string, error) {
	var out strings.Builder
	var printer printers.YAMLPrinter
	for _, obj := range objs {
		if err := printer.PrintObj(obj, &out); err != nil {
			return "", err
		}
	}
	return out.String(), nil
}

// Headline is the answer in one sentence.
func (v backtestView) Headline() string {
	lent := number(v.LentNodeHours) + " node hours"
	if v.LentGPUHours > 0 {
		lent += " with " + number(v.LentGPUHours) + " GPU hours"
	}
	lent += fmt.Sprintf(", %s of the nodes' time", percent(v.LentNodeHours/max(v.NodeHours, 1e-9)))
	if v.Worth > 0 {
		lent += " and worth " + v.price.money(v.Worth)
	}
	return fmt.Sprintf("In %s, %s would have lent %s", span(v.End.Sub(v.Start)), v.Cluster, lent)
}

func span(d time.Duration) string {
	if d < 48*time.Hour {
		return duration.HumanDuration(d)
	}
	return fmt.Sprintf("%.3g days", d.Hours()/24)
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Details are the sentences that follow it.
func (v backtestView) Details() []string {
	waits := "No service would have waited for a reclaim."
	if v.Waits > 0 {
		waits = fmt.Sprintf("A service would have waited for a reclaim %s, with %s in all, for %.0f s at most.",
			counted(v.Waits, "time"), counted(v.PodsWaited, "pod"), v.LongestWaitSeconds)
	}
	lines := []string{fmt.Sprintf("%s would have been moved. %s", counted(v.PodsMoved, "service pod"), waits)}
	if v.Jobs != nil {
		lines = append(lines, describeJobs(v.Jobs))
	}
	return lines
}

// Tables leave out those that would be empty.
func (v backtestView) Tables() []table {
	days := table{
		Title:  "By day, in UTC",
		Header: []string{"Day", "Node hours lent", "Pods moved", "Waits", "Pod seconds waited"},
	}
	for _, d := range v.Days {
		days.add(d.Date, number(d.LentNodeHours), strconv.Itoa(d.PodsMoved), strconv.Itoa(d.Waits), whole(d.WaitSeconds))
	}
	addColumn := func(title string, total float64, cell func(assess.Day) string) {
		if total > 0 {
			days.Header = append(days.Header, title)
			for i, d := range v.Days {
				days.Rows[i] = append(days.Rows[i], cell(d))
			}
		}
	}
	addColumn("GPU hours lent", v.LentGPUHours, func(d assess.Day) string { return number(d.LentGPUHours) })
	addColumn("Worth", v.Worth, func(d assess.Day) string { return v.price.money(d.Worth) })

	fixes := table{
		Title:  "What would have lent more",
		Prose:  true,
		Header: []string{"Fix", "Node hours more", "Of", "For example"},
	}
	for _, f := range v.Fixes {
		fixes.add(f.Fix.Fix, "about "+whole(f.NodeHours), tide.Some(f.Owners), f.Example)
	}
	const mostServices = 10
	services := servicesTable(v.Services[:min(len(v.Services), mostServices)])
	services.Title = "The services that would have paid most"
	return nonEmpty(append([]table{days, fixes, services}, jobTables(v.Jobs)...)...)
}

func (v backtestView) print(p *screen) {
	p.headingf("%s", v.Headline())
	p.linef("%s", strings.Join(v.Details(), "\n"))
	p.print(v.Tables()...)
	for _, f := range v.Fixes {
		p.printFix(f.Fix)
	}
	p.linef("\nAssumed:")
	for _, assumption := range v.Assumptions {
		p.linef("  %s", assumption)
	}
	p.linef("\nThe pool, ready to apply:\n---\n%s", strings.TrimSpace(v.Manifest))
}
