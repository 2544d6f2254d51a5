package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	kjson "sigs.k8s.io/json"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/internal/crdcheck"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/replay"
)

// simulation is a pool beside a purely reactive one.
type simulation struct {
	Nodes   int       `json:"nodes"`
	Start   time.Time `json:"start"`
	Minutes int       `json:"minutes"`
	// WarmUpMinutes are left out of the figures.
	WarmUpMinutes int                      `json:"warmUpMinutes"`
	Pool          replay.Figures           `json:"pool"`
	Reactive      replay.Figures           `json:"reactive"`
	Forecast      *v1alpha1.ForecastStatus `json:"forecast,omitempty"`
	// ReclaimDelayMinutes is how long a node took to come back.
	ReclaimDelayMinutes int `json:"reclaimDelayMinutes"`
	// Jobs is set with --jobs.
	Jobs *replay.JobFigures `json:"jobs,omitempty"`
	// Tuning is set with --tune. The pool is then the one that it chose, and Manifest that pool.
	Tuning   *replay.Tuning         `json:"tuning,omitempty"`
	Manifest *v1alpha1.TideNodePool `json:"manifest,omitempty"`

	rows []replay.Row
}

func (a *app) simulateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "simulate --trace FILE",
		Short: "Plays a load trace through the controller's sizing, with no cluster",
		Args:  cobra.NoArgs,
		Example: `  kubectl tide simulate --trace=load.csv --nodes=40 --pool=pool.yaml -o html >report.html
  kubectl tide simulate --trace=load.csv --nodes=40 --pool=pool.yaml --tune=0.1% >tuned.yaml
  kubectl tide simulate --trace=load.csv --nodes=40 --jobs=jobs.csv`,
	}
	var o replay.Options
	flags, f := cmd.Flags(), addFormat(cmd, "csv", "html")
	tracePath := flags.String("trace", "", "CSV file of times and values, or the reply to a Prometheus range query.")
	poolPath := flags.String("pool", "", "Manifest of a TideNodePool. Without it, a pool of defaults.")
	flags.IntVar(&o.Nodes, "nodes", 100, "Nodes in the pool.")
	flags.Float64Var(&o.Peak, "peak", 0, "Value that needs every node. By default, the trace's highest.")
	flags.DurationVar(&o.WarmUp, "warmup", 72*time.Hour, "First part of the trace, which the figures leave out.")
	flags.DurationVar(&o.ReclaimDelay, "reclaim-delay", 0,
		"How long a node takes to come back. By default, the pool's reclaimGrace and notice, and at least 2m.")
	jobs := addJobFlags(cmd)
	var target percentage
	flags.Var(&target, "tune",
		"Print the pool that lends most while it leaves at most this much demand waiting, such as 0.1%.")
	utilruntime.Must(cmd.MarkFlagRequired("trace"))
	cmd.RunE = func(*cobra.Command, []string) error {
		if flags.Changed("peak") && o.Peak == 0 {
			return errors.New("--peak must be a positive number")
		}
		trace, err := replay.ReadFile(*tracePath)
		if err != nil {
			return err
		}
		o.Pool, err = a.readPool(cmd.Context(), *poolPath)
		if err := cmp.Or(err, jobs.read()); err != nil {
			return err
		}
		if !flags.Changed("reclaim-delay") {
			o.ReclaimDelay = replay.DelayOf(o.Pool)
		}
		var s simulation
		if flags.Changed("tune") {
			s, err = a.tune(trace, o, jobs, float64(target))
		} else {
			s, err = simulate(trace, o, jobs)
		}
		switch {
		case err != nil:
			return err
		case f.name == "csv":
			return writeRows(a.Out, s.rows)
		case f.name == "html":
			return writeSimulationPage(a.Out, filepath.Base(*tracePath), s)
		case f.name == "" && s.Tuning != nil:
			return writeTunedPool(a.Out, s, o.Peak)
		}
		return show(a, f, s, printSimulation)
	}
	return cmd
}

func simulate(trace replay.Trace, o replay.Options, jobs *jobFlags) (simulation, error) {
	run, err := replay.Simulate(trace, o)
	if err != nil {
		return simulation{}, err
	}
	reactive, err := replay.Simulate(trace, o.Reactive())
	s := simulation{
		Nodes: o.Nodes, Start: trace.Start, Minutes: len(run.Rows), WarmUpMinutes: int(math.Ceil(o.WarmUp.Minutes())),
		Pool: run.Figures, Reactive: reactive.Figures, rows: run.Rows,
		ReclaimDelayMinutes: int(math.Ceil(o.ReclaimDelay.Minutes())),
	}
	if o.Pool.Forecast.Enabled {
		s.Forecast = new(run.Forecast.Status())
	}
	if err == nil && jobs.trace != nil {
		s.Jobs = &replay.JobFigures{}
		*s.Jobs, err = replay.SimulateJobs(trace, o, run.Rows, jobs.trace, jobs.JobOptions)
	}
	return s, err
}

func (a *app) readPool(ctx context.Context, path string) (*tide.Pool, error) {
	if path == "" {
		return tide.Resolve(&v1alpha1.TideNodePool{}), nil
	}
	pools, err := a.readPools(ctx, path)
	if err != nil {
		return nil, err
	}
	if len(pools) > 1 {
		return nil, fmt.Errorf("%s must hold one TideNodePool of %s, and holds %d", path, v1alpha1.GroupVersion, len(pools))
	}
	return pools[0], nil
}

// readPools returns at least one, as if they had been made in the file's order.
func (a *app) readPools(ctx context.Context, path string) (pools tide.Pools, _ error) {
	objs, err := a.readManifests(path)
	if err != nil {
		return nil, err
	}
	objs = slices.DeleteFunc(objs, func(obj *unstructured.Unstructured) bool { return obj.GroupVersionKind() != poolKind })
	if len(objs) == 0 {
		return nil, fmt.Errorf("%s must hold one TideNodePool of %s, and holds 0", path, v1alpha1.GroupVersion)
	}
	for _, obj := range objs {
		pool := &v1alpha1.TideNodePool{}
		raw, err := obj.MarshalJSON()
		if err == nil {
			unknown, malformed := kjson.UnmarshalStrict(raw, pool)
			err = cmp.Or(malformed, errors.Join(unknown...), crdcheck.Pool(ctx, obj,
				"spec.tide", "spec.pods", "spec.nodeConfigs.reserve", "spec.nodeConfigs.nodeSelectorExpressions"))
		}
		if err == nil && pools.Named(pool.Name) != nil {
			err = fmt.Errorf("two pools are named %q", pool.Name)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		pools = append(pools, tide.Resolve(pool))
	}
	return pools, nil
}

const reactiveIs = "A purely reactive pool keeps no headroom, lends each node the moment it is idle, and takes one back only once a service waits."

func printSimulation(p *screen, s simulation) {
	p.headingf("%d nodes, %.1f days after a warm-up of %.1f, with a reclaim delay of %dm", s.Nodes,
		float64(s.Minutes-s.WarmUpMinutes)/(24*60), float64(s.WarmUpMinutes)/(24*60), s.ReclaimDelayMinutes)
	p.linef("\tTHIS POOL\tREACTIVE")
	p.linef("Idle node time lent\t%.1f%%\t%.1f%%", s.Pool.LentPercent, s.Reactive.LentPercent)
	p.linef("Demand left waiting\t%.3f%%\t%.3f%%", s.Pool.WaitingPercent, s.Reactive.WaitingPercent)
	p.linef("Nodes reclaimed a day\t%.0f\t%.0f", s.Pool.ReclaimedPerDay, s.Reactive.ReclaimedPerDay)
	p.linef("Node-hours lent a day\t%.0f\t%.0f", s.Pool.NodeHoursLentDay, s.Reactive.NodeHoursLentDay)
	if s.Forecast != nil {
		p.linef("\nForecast: %s. Recent error in nodes: %s", s.Forecast.Message, cmp.Or(s.Forecast.RecentError, "unknown"))
	}
	p.linef("\n%s", reactiveIs)
	if s.Jobs != nil {
		p.linef("")
		p.headingf("%s", describeJobs(s.Jobs))
		p.print(jobTables(s.Jobs)...)
	}
}

func writeRows(out io.Writer, rows []replay.Row) error {
	w := bufio.NewWriter(out)
	fmt.Fprintln(w, "time,needed,online,reclaiming,lent")
	for _, r := range rows {
		fmt.Fprintf(w, "%s,%d,%d,%d,%d\n", r.Time.Format(time.RFC3339), r.Needed, r.Online, r.Reclaiming, r.Lent)
	}
	return w.Flush()
}
