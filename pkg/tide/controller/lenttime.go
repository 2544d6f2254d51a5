package controller

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

var (
	lentSeconds = prometheus.NewDesc("tidegate_lent_node_seconds_total", "Time that nodes have spent Offline.", []string{"pool"}, nil)
	lentTime    = &lentClock{loans: map[string]loan{}}
)

func init() { metrics.Registry.MustRegister(lentTime) }

// lentClock counts at each scrape, since an idle pool makes no plans to count in.
type lentClock struct {
	mu    sync.Mutex
	loans map[string]loan
}

type loan struct {
	// seconds were lent before since, and nodes have been from then on.
	seconds float64
	nodes   int32
	since   time.Time
}

func (l loan) until(t time.Time) float64 {
	return l.seconds + float64(l.nodes)*t.Sub(l.since).Seconds()
}

func (c *lentClock) set(pool string, nodes int32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	c.loans[pool] = loan{c.loans[pool].until(now), nodes, now}
}

func (c *lentClock) forget(pool string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.loans, pool)
}

func (*lentClock) Describe(out chan<- *prometheus.Desc) { out <- lentSeconds }

func (c *lentClock) Collect(out chan<- prometheus.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for pool, l := range c.loans {
		out <- prometheus.MustNewConstMetric(lentSeconds, prometheus.CounterValue, l.until(time.Now()), pool)
	}
}
