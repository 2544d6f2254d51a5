// Command sandbox runs Tidegate on a real control plane on this machine.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/component-base/cli"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"tidegate.dev/tidegate/internal/demo"
	"tidegate.dev/tidegate/internal/sandbox"
	"tidegate.dev/tidegate/internal/sandbox/kubelets"
	"tidegate.dev/tidegate/internal/version"
	"tidegate.dev/tidegate/pkg/tide/replay"
	"tidegate.dev/tidegate/pkg/tide/tidetest"
)

func main() {
	log.SetLogger(klog.Background())
	var options sandbox.Options
	var nodes, cpus int
	var kueue bool
	root := &cobra.Command{
		Use:     "sandbox",
		Short:   "Runs a local cluster with Tidegate until it is interrupted",
		Version: version.Version,
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if nodes < 1 || cpus < 1 {
				return errors.New("--nodes and --cpus must be at least 1")
			}
			return with(options, func(ctx context.Context, s *sandbox.Sandbox) error {
				if kueue {
					if err := s.StartKueue(ctx); err != nil {
						return err
					}
				}
				return serve(ctx, s, nodes, cpus)
			})
		},
	}
	self, _ := os.Executable()
	root.PersistentFlags().
		StringVar(&options.BinDir, "bin-dir", filepath.Dir(self), "Folder with Tidegate's binaries, and the control plane in kube/.")
	root.PersistentFlags().
		StringVar(&options.KubeDir, "kube-dir", "", "Folder with another kube-apiserver, kube-controller-manager and kube-scheduler.")
	root.Flags().IntVar(&nodes, "nodes", 6, "Nodes to make, labelled pool=main.")
	root.Flags().IntVar(&cpus, "cpus", 4, "CPUs of each node.")
	root.Flags().BoolVar(&kueue, "kueue", false, "Run Kueue too. make kueue builds it.")
	root.AddCommand(demoCommand(&options), nodesDemoCommand(&options))
	os.Exit(cli.Run(root))
}

func demoCommand(options *sandbox.Options) *cobra.Command {
	var trace string
	day := demo.Day{Load: demo.Generated()}
	cmd := &cobra.Command{
		Use: "demo", Short: "Plays a day of service load beside a standing batch queue", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if trace != "" {
				t, err := replay.ReadFile(trace)
				if err != nil {
					return err
				}
				if len(t.Values) < demo.MinutesPerDay || slices.Max(t.Values[:demo.MinutesPerDay]) == 0 {
					return fmt.Errorf("%s: the demo needs a whole first day with some load", trace)
				}
				day.Load = t.Values[:demo.MinutesPerDay]
			}
			return with(*options, func(ctx context.Context, s *sandbox.Sandbox) error {
				_, err := demo.Play(ctx, s, day, cmd.OutOrStdout())
				return err
			})
		},
	}
	cmd.Flags().StringVar(&trace, "trace", "", "Load trace whose first day is played. Without it, a day is generated.")
	cmd.Flags().DurationVar(&day.Length, "length", 2*time.Minute, "How long the day takes to play.")
	return cmd
}

func nodesDemoCommand(options *sandbox.Options) *cobra.Command {
	return &cobra.Command{
		Use: "demo-nodes", Short: "Plays a rise and a fall of a real HTTP service on real kubelets", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := kubelets.Isolate(); err != nil {
				return err
			}
			ctx := cmd.Context()
			fmt.Println("Starting three nodes with containerd and a kubelet each, and installing Tidegate's image on them.")
			s, err := kubelets.Start(ctx, *options)
			if err == nil {
				err = kubelets.Install(ctx, s)
			}
			if err != nil {
				return err
			}
			failed, err := demo.RiseAndFall(ctx, s, cmd.OutOrStdout())
			if err == nil && failed > 0 {
				return errors.New("requests failed")
			}
			return err
		},
	}
}

// with runs a function on a sandbox with the controller and the scheduler.
func with(options sandbox.Options, run func(context.Context, *sandbox.Sandbox) error) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	fmt.Println("Starting etcd, Kubernetes, KWOK and Tidegate on loopback.")
	s, err := sandbox.Start(ctx, options)
	if err != nil {
		return err
	}
	defer s.Stop()
	_, controllerErr := s.StartController(ctx)
	_, schedulerErr := s.StartScheduler(ctx)
	if err := errors.Join(controllerErr, schedulerErr); err != nil {
		return err
	}
	if err := s.AwaitWebhook(ctx); err != nil {
		return err
	}
	fmt.Printf("To look inside:\n  export KUBECONFIG=%s PATH=%s:%s:$PATH\n", s.Kubeconfig, options.BinDir,
		filepath.Dir(s.Kubectl()))
	if err := run(ctx, s); ctx.Err() == nil {
		return err
	}
	return nil
}

func serve(ctx context.Context, s *sandbox.Sandbox, count, cpus int) error {
	nodes := tidetest.Nodes("main", count, cpus)
	if err := s.AddNodes(ctx, nodes...); err != nil {
		return err
	}
	if _, err := s.StartAgent(ctx, nodes[0].Name); err != nil {
		return err
	}
	fmt.Printf("Ready, with %d nodes labelled pool=main. The agent of %s measures this machine.\n", count, nodes[0].Name)
	fmt.Printf("Logs are in %s. Ctrl-C removes everything.\n", s.Dir)
	<-ctx.Done()
	return nil
}
