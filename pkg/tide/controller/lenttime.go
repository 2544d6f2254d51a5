package controller

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/utils/clock"
)

var lentSeconds = prometheus.NewDesc("tidegate_lent_node_seconds_total", "Time that nodes have spent Offline.",
	[]string{"pool"}, nil)

// lentTimeCollector counts at each scrape, since an idle pool makes no plans to count in.
type lentTimeCollector struct {
	mu    sync.Mutex
	clock clock.PassiveClock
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

// set counts from now, and not from the plan's time: a scrape since then would have seen more, and a counter
// that falls reads as a restart.
func (c *lentTimeCollector) set(pool string, nodes int32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.clock.Now()
	c.loans[pool] = loan{c.loans[pool].until(now), nodes, now}
}

func (c *lentTimeCollector) forget(pool string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.loans, pool)
}

func (*lentTimeCollector) Describe(out chan<- *prometheus.Desc) { out <- lentSeconds }

func (c *lentTimeCollector) Collect(out chan<- prometheus.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for pool, l := range c.loans {
		out <- prometheus.MustNewConstMetric(lentSeconds, prometheus.CounterValue, l.until(c.clock.Now()), pool)
	}
}
