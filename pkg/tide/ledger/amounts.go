// Package ledger keeps account of what pools lend, and of what becomes of it. It has no client and no clock.
package ledger

import (
	"math"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
)

// Amounts are so much of each resource, or so many hours of it: cores, GiB, or units such as GPUs.
type Amounts map[corev1.ResourceName]float64

// AmountsOf leaves out pod slots, which nobody pays for.
func AmountsOf(r tide.Resources) Amounts {
	amounts := Amounts{}
	for name, value := range r.All() {
		if name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage ||
			strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) {
			value /= 1 << 30
		}
		if name != corev1.ResourcePods && value > 0 {
			amounts[name] = value
		}
	}
	return amounts
}

// Times returns a multiple.
func (a Amounts) Times(factor float64) (multiple Amounts) {
	multiple.Add(a, factor)
	return multiple
}

// Add adds a multiple of other.
func (a *Amounts) Add(other Amounts, times float64) {
	if *a == nil {
		*a = Amounts{}
	}
	for name, value := range other {
		(*a)[name] += value * times
	}
}

func (a Amounts) list() corev1.ResourceList {
	list := corev1.ResourceList{}
	for name, value := range a {
		switch micros := math.Round(value * 1e6); {
		case micros >= math.MaxInt64: // an extended resource that is counted in bytes
			list[name] = *resource.NewQuantity(int64(value), resource.DecimalSI)
		case micros != 0:
			list[name] = *resource.NewScaledQuantity(int64(micros), resource.Micro)
		}
	}
	return list
}

// Usage is as a v1alpha1.LedgerUsage.
type Usage struct {
	Used     Amounts `json:"usedHours"`
	Finished Amounts `json:"finishedHours"`
	Lost     Amounts `json:"lostHours"`
	Savable  Amounts `json:"savableHours"`
}

// Add adds other.
func (u *Usage) Add(other Usage) {
	u.Used.Add(other.Used, 1)
	u.Finished.Add(other.Finished, 1)
	u.Lost.Add(other.Lost, 1)
	u.Savable.Add(other.Savable, 1)
}

func (u Usage) stored() v1alpha1.LedgerUsage {
	return v1alpha1.LedgerUsage{
		Used: u.Used.list(), Finished: u.Finished.list(), Lost: u.Lost.list(), Savable: u.Savable.list(),
	}
}

// Totals are a pool's over some time.
type Totals struct {
	Idle Amounts `json:"idleHours"`
	Lent Amounts `json:"lentHours"`
	Usage
}

// Add adds other.
func (t *Totals) Add(other Totals) {
	t.Idle.Add(other.Idle, 1)
	t.Lent.Add(other.Lent, 1)
	t.Usage.Add(other.Usage)
}

// FinishedPercent is the share of a resource's idle time that ended as finished work.
func (t Totals) FinishedPercent(name corev1.ResourceName) float64 {
	return percent(t.Finished[name], t.Idle[name])
}

// KeptPercent is the share of a resource's idle time that became batch work which was not lost.
func (t Totals) KeptPercent(name corev1.ResourceName) float64 {
	return percent(max(t.Used[name]-t.Lost[name], 0), t.Idle[name])
}

func percent(part, whole float64) float64 {
	if whole <= 0 {
		return 0
	}
	return 100 * part / whole
}
