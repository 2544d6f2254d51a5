package ledger

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
)

// Report sums ledgers.
type Report struct {
	Pools []string `json:"pools"`
	// Since is the first day that was asked for and has a ledger.
	Since   time.Time `json:"since"`
	Through time.Time `json:"through,omitzero"`
	// Resource is the one that the headline is about: GPUs if the pools have any, or else CPU.
	Resource corev1.ResourceName `json:"resource"`
	// FinishedPercent is the share of its idle time that ended as finished work. KeptPercent is all that was not lost,
	// which has the work that still runs too.
	FinishedPercent float64 `json:"finishedPercent"`
	KeptPercent     float64 `json:"keptPercent"`
	Totals
	PodsMoved   int64 `json:"podsMoved"`
	WaitSeconds int64 `json:"waitSeconds"`
	// These five are as in a TideLedger.
	Services         []v1alpha1.LedgerService  `json:"services"`
	NodesEmptied     int64                     `json:"nodesEmptied"`
	MovedByNamespace []v1alpha1.LedgerWorkload `json:"movedByNamespace"`
	Preempted        []v1alpha1.LedgerWorkload `json:"preempted"`
	DaemonPodsWaited []v1alpha1.LedgerWorkload `json:"daemonPodsWaited"`
	Namespaces       []NamespaceReport         `json:"namespaces"`
	Days             []DayReport               `json:"days"`
	// Value is set if there are prices.
	Value *Value `json:"value,omitempty"`
}

// NamespaceReport is one namespace's part.
type NamespaceReport struct {
	Name string `json:"name"`
	Usage
	Value *Value `json:"value,omitempty"`
}

// DayReport is one day of all the pools.
type DayReport struct {
	Date string `json:"date"`
	Totals
	Hours [24]Totals `json:"-"`
}

// Value is hours in money.
type Value struct {
	Idle     float64 `json:"idle,omitempty"`
	Used     float64 `json:"used"`
	Finished float64 `json:"finished"`
	Lost     float64 `json:"lost"`
	Kept     float64 `json:"kept"`
}

func valueOf(t Totals, prices Amounts) *Value {
	if len(prices) == 0 {
		return nil
	}
	v := &Value{}
	for name, price := range prices {
		v.Idle, v.Used, v.Lost = v.Idle+t.Idle[name]*price, v.Used+t.Used[name]*price, v.Lost+t.Lost[name]*price
		v.Finished += t.Finished[name] * price
	}
	v.Kept = max(v.Used-v.Lost, 0)
	return v
}

// NewReport sums the days from the one that holds since. Prices are for an hour of each resource.
func NewReport(days []*Day, since, now time.Time, prices Amounts) Report {
	r := Report{Since: since.UTC().Truncate(dayLength), Namespaces: []NamespaceReport{}, Days: []DayReport{}}
	all, newest := NewBook(""), map[string]*Day{}
	for _, d := range days {
		if d.Start.Before(r.Since) {
			continue
		}
		all.Day(d.Start).Add(d)
		if newest[d.Pool] == nil || d.Through.After(newest[d.Pool].Through) {
			newest[d.Pool] = d
		}
	}
	// A pool with nothing lent is written hourly, and has been idle since.
	for _, d := range newest {
		if now.Sub(d.Through) <= time.Hour+time.Minute {
			all.Count(Rates{Idle: d.IdleRate}, d.Through, now)
		}
		r.Through = tide.Later(d.Through, r.Through)
	}
	r.Pools = slices.Sorted(maps.Keys(newest))

	sum := NewDay("", since)
	r.Add(Totals{})
	starts := slices.SortedFunc(maps.Keys(all.Days), time.Time.Compare)
	for _, start := range starts {
		d := all.Days[start]
		sum.Add(d)
		r.Add(d.Totals())
		r.Days = append(r.Days, DayReport{Date: start.Format(time.DateOnly), Totals: d.Totals(), Hours: d.Hours})
	}
	for _, name := range byShare(sum.Namespaces) {
		usage := *sum.Namespaces[name]
		r.Namespaces = append(r.Namespaces, NamespaceReport{name, usage, valueOf(Totals{Usage: usage}, prices)})
	}
	r.PodsMoved, r.WaitSeconds, r.Value = sum.PodsMoved, sum.WaitSeconds, valueOf(r.Totals, prices)
	r.NodesEmptied, r.MovedByNamespace = sum.NodesEmptied, sum.MovedByNamespace.List()
	r.Preempted, r.DaemonPodsWaited = sum.Preempted.List(), sum.DaemonPodsWaited.List()
	r.Services, r.Resource = sum.Services.List(), corev1.ResourceCPU
	if len(starts) > 0 {
		r.Since = starts[0]
	}
	if resources := r.Resources(); len(resources) > 0 && (r.Idle[resources[0]] > 0 || r.Used[resources[0]] > 0) {
		r.Resource = resources[0]
	}
	r.FinishedPercent, r.KeptPercent = r.Totals.FinishedPercent(r.Resource), r.Totals.KeptPercent(r.Resource)
	return r
}

// Resources lists those worth a column: GPUs first, then CPU, then memory, other vendors' and what batch work used.
func (r Report) Resources() []corev1.ResourceName {
	var all Amounts
	all.Add(r.Idle, 1)
	all.Add(r.Used, 1)
	rank := func(name corev1.ResourceName) int {
		switch {
		case tide.IsGPU(name):
			return 0
		case name == corev1.ResourceCPU:
			return 1
		case name == corev1.ResourceMemory || strings.Contains(string(name), "/") || r.Used[name] > 0:
			return 2
		}
		return -1
	}
	maps.DeleteFunc(all, func(name corev1.ResourceName, _ float64) bool { return rank(name) < 0 })
	return slices.SortedFunc(maps.Keys(all), func(a, b corev1.ResourceName) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b))
	})
}
