// Command controller reconciles Tidegate's kinds.
package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	_ "golang.org/x/crypto/x509roots/fallback"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/component-base/cli"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/internal/version"
	"tidegate.dev/tidegate/pkg/inuse"
	rolloutcontroller "tidegate.dev/tidegate/pkg/rollout/controller"
	tidecontroller "tidegate.dev/tidegate/pkg/tide/controller"
	"tidegate.dev/tidegate/pkg/tide/store"
	unitedcontroller "tidegate.dev/tidegate/pkg/united/controller"
)

var allControllers = []string{"tidenodepool", "uniteddeployment", "rollout"}

type options struct {
	kubeconfig       string
	controllers      []string
	qps              float32
	leaderElect      bool
	leaseNamespace   string
	historyNamespace string
	leaseDuration    time.Duration
	metricsAddress   string
	metricsSecure    bool
	probeAddress     string
	pprofAddress     string
	webhookAddress   string
	allowedHosts     []string
}

func main() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(30) // the heap is mostly the cache of pods, which need not be given room to double
	}
	var o options
	cmd := &cobra.Command{
		Use: "controller", Short: "Reconciles Tidegate's kinds", Version: version.Version, Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return o.run(signals.SetupSignalHandler()) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "Path to a kubeconfig. In a cluster, leave it out.")
	flags.StringSliceVar(&o.controllers, "controllers", allControllers, "Controllers to run.")
	flags.Float32Var(&o.qps, "kube-api-qps", 1000, "Most requests a second to the API server.")
	flags.BoolVar(&o.leaderElect, "leader-elect", true, "Act only while holding the lease.")
	flags.StringVar(&o.leaseNamespace, "leader-elect-resource-namespace", "tidegate-system", "Namespace of the lease.")
	flags.DurationVar(&o.leaseDuration, "leader-elect-lease-duration", 15*time.Second,
		"How long a silent leader keeps the lease.")
	flags.StringVar(&o.historyNamespace, "history-namespace", "tidegate-system",
		"Namespace of the ConfigMaps that hold the forecasts' history.")
	flags.StringVar(&o.metricsAddress, "metrics-bind-address", ":8443", "Address for metrics, or 0 for none.")
	flags.BoolVar(&o.metricsSecure, "metrics-secure", true, "Serve metrics over HTTPS, to callers that may get /metrics.")
	flags.StringVar(&o.probeAddress, "health-probe-bind-address", ":8081",
		"Address for /healthz and /readyz, or 0 for none.")
	flags.StringVar(&o.webhookAddress, "webhook-bind-address", "0",
		"Address for the webhook that holds back pods which could preempt a service, or 0 for none.")
	flags.StringVar(&o.pprofAddress, "pprof-bind-address", "0",
		"Address for profiles, which are not authenticated, or 0 for none.")
	flags.StringSliceVar(
		&o.allowedHosts,
		"rollout-allowed-hosts",
		nil,
		"Hosts that any Rollout's webhooks and metrics may call, as host, host:port or *.suffix, besides the Services of its own namespace.",
	)
	os.Exit(cli.Run(cmd))
}

func (o *options) run(ctx context.Context) error {
	log.SetLogger(klog.Background())
	for _, name := range o.controllers {
		if !slices.Contains(allControllers, name) {
			return fmt.Errorf("--controllers: %q is not one of %v", name, allControllers)
		}
	}
	config, err := clientcmd.BuildConfigFromFlags("", o.kubeconfig)
	if err != nil {
		return fmt.Errorf("--kubeconfig: %w", err)
	}
	config.QPS, config.Burst, config.UserAgent = o.qps, int(2*o.qps), "tidegate-controller/"+version.Version
	config.DisableCompression = true // within a cluster it costs both ends more than it saves
	mgr, err := o.newManager(config)
	if err != nil {
		return err
	}
	protobuf := rest.CopyConfig(config)
	protobuf.ContentType = runtime.ContentTypeProtobuf
	clientset, err := kubernetes.NewForConfig(protobuf)
	if err != nil {
		return err
	}
	// The scheduler's filters need a client-go factory, so pods and nodes are cached there alone.
	factory := informers.NewSharedInformerFactoryWithOptions(clientset, 0, informers.WithTransform(store.NewStripper()))

	setups := map[string]func() error{
		"tidenodepool": func() error {
			return tidecontroller.Add(ctx, mgr, tidecontroller.Config{
				Clientset: clientset, Factory: factory, Namespace: o.historyNamespace, Clock: clock.RealClock{},
				WebhookAddress: o.webhookAddress,
			})
		},
		"uniteddeployment": func() error { return unitedcontroller.Setup(ctx, mgr, factory, clock.RealClock{}) },
		"rollout":          func() error { return rolloutcontroller.Setup(mgr, factory, clock.RealClock{}, o.allowedHosts) },
	}
	for name := range sets.New(o.controllers...) {
		if err := setups[name](); err != nil {
			return fmt.Errorf("setting up the %s controller: %w", name, err)
		}
	}

	if err := inuse.Setup(mgr); err != nil {
		return err
	}
	// A standby fills its caches too, so that it can reclaim as soon as it leads.
	factory.Start(ctx.Done())
	var synced atomic.Bool
	go func() {
		factory.WaitForCacheSync(ctx.Done())
		synced.Store(true)
	}()
	if err := mgr.AddHealthzCheck("ping", healthz.Ping); err != nil {
		return err
	}
	if err := mgr.AddReadyzCheck("caches", func(*http.Request) error {
		if !synced.Load() {
			return fmt.Errorf("caches are still filling")
		}
		return nil
	}); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func (o *options) newManager(config *rest.Config) (manager.Manager, error) {
	if err := v1alpha1.AddToScheme(clientgoscheme.Scheme); err != nil {
		return nil, err
	}
	metrics := metricsserver.Options{BindAddress: o.metricsAddress, SecureServing: o.metricsSecure}
	if o.metricsSecure {
		metrics.FilterProvider = filters.WithAuthenticationAndAuthorization
	}
	return manager.New(config, manager.Options{
		Cache:                         cache.Options{DefaultTransform: cache.TransformStripManagedFields()},
		Metrics:                       metrics,
		HealthProbeBindAddress:        o.probeAddress,
		PprofBindAddress:              o.pprofAddress,
		LeaderElection:                o.leaderElect,
		LeaderElectionID:              "tidegate-controller",
		LeaderElectionNamespace:       o.leaseNamespace,
		LeaderElectionReleaseOnCancel: true,
		LeaseDuration:                 &o.leaseDuration,
		RenewDeadline:                 new(o.leaseDuration * 2 / 3),
		RetryPeriod:                   new(o.leaseDuration * 2 / 15),
	})
}
