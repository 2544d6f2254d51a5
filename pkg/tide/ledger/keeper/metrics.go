package keeper

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"tidegate.dev/tidegate/pkg/tide/ledger"
)

const useUsed, useFinished, useLost = "used", "finished", "lost"

var (
	register = promauto.With(metrics.Registry)

	poolHours = register.NewCounterVec(prometheus.CounterOpts{
		Name: "tidegate_pool_resource_hours_total", Help: "Hours of a core, a GiB or a unit that were idle or lent.",
	}, []string{"pool", "resource", "use"})
	batchHours = register.NewCounterVec(prometheus.CounterOpts{
		Name: "tidegate_batch_resource_hours_total",
		Help: "Hours of a core, a GiB or a unit that batch work used, finished or lost.",
	}, []string{"pool", "batch_namespace", "resource", "use"})
	movedPods = register.NewCounterVec(prometheus.CounterOpts{
		Name: "tidegate_moved_pods_total", Help: "Service pods that were moved to lend their node.",
	}, []string{"pool", "service_namespace"})
	emptiedNodes = register.NewCounterVec(prometheus.CounterOpts{
		Name: "tidegate_emptied_nodes_total", Help: "Nodes that were lent with no pod moved.",
	}, []string{"pool"})
)

func (a *account) exportRates(hours float64) {
	for use, amounts := range map[string]ledger.Amounts{"idle": a.rates.Idle, "lent": a.rates.Lent} {
		for resource, amount := range amounts {
			poolHours.WithLabelValues(a.pool.Name, string(resource), use).Add(amount * hours)
		}
	}
	for namespace, used := range a.rates.Used {
		a.export(namespace, useUsed, used, hours)
		a.export(namespace, useFinished, used, 0)
		a.export(namespace, useLost, used, 0) // a counter that first appears above zero hides that from rate()
	}
}

func (a *account) export(namespace, use string, amounts ledger.Amounts, times float64) {
	namespace = a.namespaces.LabelFor(namespace)
	for resource, amount := range amounts {
		batchHours.WithLabelValues(a.pool.Name, namespace, string(resource), use).Add(amount * times)
	}
}

func forgetMetrics(pool string) {
	for _, vec := range []*prometheus.CounterVec{poolHours, batchHours, movedPods, emptiedNodes} {
		vec.DeletePartialMatch(prometheus.Labels{"pool": pool})
	}
}
