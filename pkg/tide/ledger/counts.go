package ledger

import (
	"cmp"
	"maps"
	"slices"

	"tidegate.dev/tidegate/api/v1alpha1"
)

// maxWorkloads bounds a stored list.
const maxWorkloads = 100

// PodCounts counts pods by the name of their workload.
type PodCounts map[string]int64

// Add adds other counts.
func (c PodCounts) Add(other PodCounts) {
	for name, pods := range other {
		c[name] += pods
	}
}

// List returns the largest counts first, and sums the rest under Other.
func (c PodCounts) List() []v1alpha1.LedgerWorkload {
	list := []v1alpha1.LedgerWorkload{}
	listed, rest := splitBySize(c, func(pods int64) int64 { return pods })
	for _, name := range listed {
		list = append(list, v1alpha1.LedgerWorkload{Name: name, Pods: c[name]})
	}
	other := v1alpha1.LedgerWorkload{Name: Other}
	for _, name := range rest {
		other.Pods += c[name]
	}
	if other.Pods > 0 {
		list = append(list, other)
	}
	return list
}

// Services holds what each service has paid, by its name.
type Services map[string]v1alpha1.LedgerService

// Add adds to the accounts of those names.
func (s Services) Add(paid ...v1alpha1.LedgerService) {
	for _, p := range paid {
		p.PodsMoved, p.WaitSeconds = p.PodsMoved+s[p.Name].PodsMoved, p.WaitSeconds+s[p.Name].WaitSeconds
		s[p.Name] = p
	}
}

// List is as that of PodCounts. A move counts as a second of waiting.
func (s Services) List() []v1alpha1.LedgerService {
	list, other := []v1alpha1.LedgerService{}, v1alpha1.LedgerService{Name: Other}
	listed, rest := splitBySize(s, func(p v1alpha1.LedgerService) int64 { return p.PodsMoved + p.WaitSeconds })
	for _, name := range listed {
		list = append(list, s[name])
	}
	for _, name := range rest {
		other.PodsMoved, other.WaitSeconds = other.PodsMoved+s[name].PodsMoved, other.WaitSeconds+s[name].WaitSeconds
	}
	if len(rest) > 0 {
		list = append(list, other)
	}
	return list
}

// splitBySize splits names into those that a stored list has room for, largest first, and the rest.
func splitBySize[T any](all map[string]T, size func(T) int64) (listed, rest []string) {
	bySize := func(a, b string) int { return cmp.Or(cmp.Compare(size(all[b]), size(all[a])), cmp.Compare(a, b)) }
	for _, name := range slices.SortedFunc(maps.Keys(all), bySize) {
		if name != Other && len(listed) < maxWorkloads {
			listed = append(listed, name)
		} else {
			rest = append(rest, name)
		}
	}
	return listed, rest
}

// Labelled holds the workloads or namespaces that have series of their own in a pool's metrics.
type Labelled map[string]bool

// LabelFor adds the name while there is room. Those that come later count as Other.
func (l Labelled) LabelFor(name string) string {
	const most = 200
	if len(l) >= most && !l[name] {
		return Other
	}
	l[name] = true
	return name
}
