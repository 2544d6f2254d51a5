package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tidegate.dev/tidegate/api/v1alpha1"
)

const (
	// version must change with the meaning of a TideLedger, and Read must go on reading every earlier one.
	version = 1
	// Retention is how long a day is kept.
	Retention = 40 * dayLength
	// Other stands for the namespaces that do not fit. No namespace can have this name.
	Other = "(other)"
	// namespaceBytes is the room for a day's namespaces, which keeps an object well under 512 KiB.
	namespaceBytes = 256 << 10

	// maxAmount is above any that is stored, and far below any whose sums could overflow.
	maxAmount = 1e20
	dayLength = 24 * time.Hour
)

// Day is one pool's day.
type Day struct {
	Pool string
	// Start is midnight in UTC.
	Start, Through time.Time
	IdleRate       Amounts
	Hours          [24]Totals
	Namespaces     map[string]*Usage
	PodsMoved      int64
	WaitSeconds    int64
	// These are as in a TideLedger.
	NodesEmptied                                  int64
	MovedByNamespace, Preempted, DaemonPodsWaited PodCounts
	Services                                      Services
}

// NewDay returns the empty day that holds a time.
func NewDay(pool string, t time.Time) *Day {
	return &Day{
		Pool: pool, Start: t.UTC().Truncate(dayLength), Namespaces: map[string]*Usage{},
		MovedByNamespace: PodCounts{}, Preempted: PodCounts{}, DaemonPodsWaited: PodCounts{}, Services: Services{},
	}
}

// Name is that of its TideLedger.
func (d *Day) Name() string { return d.Pool + "." + d.Start.Format(time.DateOnly) }

// DayLabel is the value of v1alpha1.LabelDay for a time.
func DayLabel(t time.Time) string { return t.UTC().Format("20060102") }

func (d *Day) namespace(name string) *Usage {
	if d.Namespaces[name] == nil {
		d.Namespaces[name] = &Usage{}
	}
	return d.Namespaces[name]
}

// Totals sums the hours.
func (d *Day) Totals() (sum Totals) {
	for _, hour := range d.Hours {
		sum.Add(hour)
	}
	return sum
}

// Add adds another account of the same day.
func (d *Day) Add(other *Day) {
	for i, hour := range other.Hours {
		d.Hours[i].Add(hour)
	}
	for name, usage := range other.Namespaces {
		d.namespace(name).Add(*usage)
	}
	d.PodsMoved += other.PodsMoved
	d.WaitSeconds += other.WaitSeconds
	d.NodesEmptied += other.NodesEmptied
	d.MovedByNamespace.Add(other.MovedByNamespace)
	d.Services.Add(slices.Collect(maps.Values(other.Services))...)
	d.Preempted.Add(other.Preempted)
	d.DaemonPodsWaited.Add(other.DaemonPodsWaited)
	if other.Through.After(d.Through) {
		d.Through, d.IdleRate = other.Through, other.IdleRate
	}
}

// Object is the day as it is stored.
func (d *Day) Object() *v1alpha1.TideLedger {
	obj := &v1alpha1.TideLedger{
		Version: version, Through: metav1.NewMicroTime(d.Through), IdleRate: d.IdleRate.list(),
		PodsMoved: d.PodsMoved, WaitSeconds: d.WaitSeconds,
		NodesEmptied: d.NodesEmptied, MovedByNamespace: d.MovedByNamespace.List(),
		Preempted: d.Preempted.List(), DaemonPodsWaited: d.DaemonPodsWaited.List(), Services: d.Services.List(),
	}
	obj.Name, obj.Labels = d.Name(), map[string]string{v1alpha1.LabelPool: d.Pool, v1alpha1.LabelDay: DayLabel(d.Start)}
	for _, h := range d.Hours[:min(24, int(d.Through.Sub(d.Start).Hours())+1)] {
		obj.Hours = append(obj.Hours, v1alpha1.LedgerHour{
			Idle: h.Idle.list(), Lent: h.Lent.list(), LedgerUsage: h.stored(),
		})
	}
	row := func(name string, u Usage) v1alpha1.LedgerNamespace {
		return v1alpha1.LedgerNamespace{Name: name, LedgerUsage: u.stored()}
	}
	var other Usage
	room := namespaceBytes
	for _, name := range byShare(d.Namespaces) {
		usage := *d.Namespaces[name]
		if room -= len(name) + usage.bytes(); room < 0 || name == Other {
			other.Add(usage)
		} else {
			obj.Namespaces = append(obj.Namespaces, row(name, usage))
		}
	}
	if other.Used != nil {
		obj.Namespaces = append(obj.Namespaces, row(Other, other))
	}
	return obj
}

// bytes is at least what the usage takes as JSON.
func (u Usage) bytes() int {
	const frame, number = 60, 22
	size := frame
	for _, amounts := range []Amounts{u.Used, u.Finished, u.Lost, u.Savable} {
		for name := range amounts {
			size += len(name) + number
		}
	}
	return size
}

// byShare orders namespaces by their largest share of any resource, and Other last.
func byShare(namespaces map[string]*Usage) []string {
	var all Usage
	for _, usage := range namespaces {
		all.Add(*usage)
	}
	shares := map[string]float64{Other: -1}
	for name, usage := range namespaces {
		for resource, used := range usage.Used {
			if name != Other && used > 0 {
				shares[name] = max(shares[name], used/all.Used[resource])
			}
		}
	}
	return slices.SortedFunc(maps.Keys(namespaces), func(a, b string) int {
		return cmp.Or(cmp.Compare(shares[b], shares[a]), cmp.Compare(a, b))
	})
}

// Read checks a stored day.
func Read(obj *v1alpha1.TideLedger) (*Day, error) {
	damaged := func(format string, args ...any) (*Day, error) {
		return nil, fmt.Errorf("%w: TideLedger %s %s", ErrDamaged, obj.Name, fmt.Sprintf(format, args...))
	}
	dot := strings.LastIndex(obj.Name, ".")
	start, err := time.Parse(time.DateOnly, obj.Name[dot+1:])
	switch {
	case obj.Version != version:
		return damaged("has version %d, and this release reads version %d", obj.Version, version)
	case dot < 1 || err != nil:
		return damaged("is not named after a pool and a date")
	case obj.Through.Time.Before(start) || obj.Through.After(start.Add(dayLength)) || len(obj.Hours) > 24:
		return damaged("counts past its day")
	}
	d := NewDay(obj.Name[:dot], start)
	d.Through, d.PodsMoved, d.WaitSeconds = obj.Through.Time, obj.PodsMoved, obj.WaitSeconds
	d.NodesEmptied = obj.NodesEmptied
	possible := d.PodsMoved >= 0 && d.WaitSeconds >= 0 && d.NodesEmptied >= 0
	read := func(list corev1.ResourceList) Amounts {
		amounts := Amounts{}
		for name, quantity := range list {
			amounts[name] = quantity.AsApproximateFloat64()
			possible = possible && amounts[name] >= 0 && amounts[name] <= maxAmount
		}
		return amounts
	}
	usage := func(u v1alpha1.LedgerUsage) Usage {
		return Usage{read(u.Used), read(u.Finished), read(u.Lost), read(u.Savable)}
	}
	for _, s := range obj.Services {
		d.Services.Add(s)
		possible = possible && s.PodsMoved >= 0 && s.WaitSeconds >= 0
	}
	count := func(counts PodCounts, list []v1alpha1.LedgerWorkload) {
		for _, w := range list {
			counts[w.Name], possible = counts[w.Name]+w.Pods, possible && w.Pods >= 0
		}
	}
	count(d.MovedByNamespace, obj.MovedByNamespace)
	count(d.Preempted, obj.Preempted)
	count(d.DaemonPodsWaited, obj.DaemonPodsWaited)
	d.IdleRate = read(obj.IdleRate)
	for i, h := range obj.Hours {
		d.Hours[i] = Totals{read(h.Idle), read(h.Lent), usage(h.LedgerUsage)}
	}
	for _, n := range obj.Namespaces {
		d.namespace(n.Name).Add(usage(n.LedgerUsage))
	}
	if !possible {
		return damaged("has an amount that is negative, or larger than any cluster")
	}
	return d, nil
}

// ErrDamaged marks a ledger that is left as it is.
var ErrDamaged = errors.New("a ledger cannot be read")
