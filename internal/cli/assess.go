package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"tidegate.dev/tidegate/internal/assess"
	"tidegate.dev/tidegate/internal/inventory"
	"tidegate.dev/tidegate/pkg/tide"
)

// progressEvery is how many objects are read between two lines of progress. A smaller cluster needs none.
const progressEvery = 10_000

type assessOptions struct {
	*app
	format                *format
	selector, pool, scale string
	files                 []string
	dump, seedForecast    string
	prometheus            *prometheusFlags
	jobs                  *jobFlags
	price                 *priceFlags
	changed               func(flag string) bool
	// large is set once the cluster has turned out to be so.
	large bool
}

func (a *app) assessCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "assess",
		Short: "Says what a pool would lend and what holds the rest, with nothing installed",
		Long: "Runs the planner on a copy of the cluster, or of a dump, until nothing changes. It only reads.\n" +
			"With --prometheus, it plays the services' own history through the pool, and says what that would have given.\n" +
			"With neither --selector nor --pool, it takes the cluster's own pools, or else all worker nodes.",
		Example: "  kubectl tide assess --selector=pool=main --prometheus=service/monitoring/prometheus-operated:9090 --since=14d\n" +
			"  kubectl tide assess --selector=pool=main --scale=30%\n" +
			"  kubectl tide assess --dump=cluster.json\n" +
			"  kubectl tide assess -f cluster.json --pool=pool.yaml -o html >assessment.html",
		Args: cobra.NoArgs,
	}
	o, flags := &assessOptions{app: a, format: addFormat(cmd, "html")}, cmd.Flags()
	flags.StringVarP(&o.selector, "selector", "l", "", "Label selector of the nodes, for a pool of defaults.")
	flags.StringVar(&o.pool, "pool", "", "Manifest of one or more TideNodePools.")
	flags.StringVar(&o.scale, "scale", "", "Size of each service under an HPA, such as 30% for the night.")
	flags.StringArrayVarP(&o.files, "filename", "f", nil, "Dump to read in place of the cluster, or - for standard input.")
	flags.StringVar(&o.dump, "dump", "", "File to write a dump to, with no environment variables, commands or unread "+
		"annotations. With -, it is all the output.")
	flags.StringVar(&o.seedForecast, "seed-forecast", "",
		"File to write the ConfigMap to from which a new pool's forecast starts.")
	o.prometheus, o.jobs, o.price = addPrometheusFlags(flags), addJobFlags(cmd), addPriceFlags(cmd)
	o.changed = flags.Changed
	cmd.MarkFlagsMutuallyExclusive("selector", "pool")
	cmd.MarkFlagsMutuallyExclusive("scale", "prometheus")
	cmd.MarkFlagsMutuallyExclusive("prometheus-token-file", "prometheus-basic-auth-file")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context()) }
	return cmd
}

func (o *assessOptions) run(ctx context.Context) error {
	percent, scaleErr := parseScale(o.scale)
	prices, priceErr := o.price.parse()
	pools, err := o.poolsOfFlags(ctx)
	if err := cmp.Or(scaleErr, priceErr, err, o.jobs.read()); err != nil {
		return err
	}
	inv, err := o.loadWithHistory(ctx)
	if err != nil {
		return err
	}
	if o.dump == "-" {
		return inv.WriteDump(o.Out)
	} else if o.dump != "" {
		if err := writeDump(inv, o.dump); err != nil {
			return fmt.Errorf("--dump: %w", err)
		}
	}
	if percent != 0 {
		inv.History = nil
	}
	if len(inv.History) == 0 && slices.ContainsFunc([]string{"jobs", "price", "seed-forecast"}, o.changed) {
		return errors.New("--jobs, --price and --seed-forecast need a history, from --prometheus or in the dump")
	}
	if own := inv.Pools(); len(own) > 0 && o.pool == "" && o.selector == "" {
		pools = own
	}
	bar := o.newProgressBar("Playing the history")
	result, err := assess.Run(ctx, inv, assess.Options{
		Pools: pools, ScalePercent: percent, Now: time.Now(), Prices: prices, Progress: o.progress, Played: bar.show,
	})
	bar.end()
	switch {
	case err != nil:
		return err
	case result.Backtest != nil:
		return o.showBacktest(result)
	case o.format.name == "html":
		return writeAssessmentPage(o.Out, result, o.source())
	}
	return show(o.app, o.format, result, printAssessment)
}

// source names the cluster, or its dumps.
func (o *assessOptions) source() string {
	if len(o.files) == 0 {
		return o.clusterName()
	}
	if o.files[0] == "-" {
		return "a dump"
	}
	return filepath.Base(o.files[0])
}

// loadWithHistory asks Prometheus first, which is the more likely to fail.
func (o *assessOptions) loadWithHistory(ctx context.Context) (*inventory.Inventory, error) {
	if !o.changed("prometheus") {
		if i := slices.IndexFunc(needPrometheus, o.changed); i >= 0 {
			return nil, fmt.Errorf("--%s needs --prometheus", needPrometheus[i])
		}
		return o.load(ctx)
	}
	h, err := o.readHistory(ctx, o.prometheus)
	if err != nil {
		return nil, err
	}
	inv, err := o.load(ctx)
	if err == nil {
		inv.History = h
	}
	return inv, err
}

func parseScale(text string) (percent int, err error) {
	if text == "" {
		return 0, nil
	}
	digits, isPercent := strings.CutSuffix(text, "%")
	percent, err = strconv.Atoi(strings.TrimSpace(digits))
	if err != nil || !isPercent || percent < 1 || percent > assess.MaxScalePercent {
		return 0, fmt.Errorf("--scale must be a whole percentage from 1%% to %d%%, such as 30%%", assess.MaxScalePercent)
	}
	return percent, nil
}

// poolsOfFlags checks the flags before the cluster is read, which may take a while.
func (o *assessOptions) poolsOfFlags(ctx context.Context) (tide.Pools, error) {
	if o.pool != "" {
		pools, err := o.readPools(ctx, o.pool)
		if err == nil && pools.Named("") != nil {
			return nil, fmt.Errorf("%s: the pool has no name", o.pool)
		}
		return pools, err
	}
	pool, err := assess.PoolOver(cmp.Or(o.selector, assess.WorkerNodes))
	if err != nil {
		return nil, fmt.Errorf("--selector: %w", err)
	}
	return tide.Pools{pool}, nil
}

func (o *assessOptions) load(ctx context.Context) (*inventory.Inventory, error) {
	loader := inventory.Loader{Scrub: true, Progress: func(objects int) {
		if objects%progressEvery == 0 {
			o.large = true
			o.progress(fmt.Sprintf("Read %d objects", objects))
		}
	}}
	if len(o.files) == 0 {
		if err := o.connect(); err != nil {
			return nil, err
		}
		return loader.Read(ctx, o.client, inventory.Optional(inventory.PlannerKinds), inventory.FilterKinds)
	}
	dumps := loader.NewDumps()
	for _, path := range o.files {
		if err := o.readDump(dumps, path); err != nil {
			return nil, fmt.Errorf("%s: %s", path, plain(err.Error()))
		}
	}
	return dumps.Inventory(), nil
}

func (o *assessOptions) readDump(dumps *inventory.Dumps, path string) error {
	if path == "-" {
		return dumps.Add(o.In)
	}
	file, err := os.Open(path)
	if err != nil {
		return errors.Unwrap(err)
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size() > inventory.MaxDumpBytes {
		return inventory.ErrTooLarge
	}
	return dumps.Add(file)
}

func writeDump(inv *inventory.Inventory, path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(inv.WriteDump(file), file.Close())
}

func (o *assessOptions) progress(stage string) {
	if o.large {
		fmt.Fprintln(o.ErrOut, stage+"...")
	}
}
