// Package rollout holds a Rollout's arithmetic and its state machine. It has no client and no clock.
package rollout

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/utils/ptr"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
)

// Goals returns how many target pods there are after each batch, on the way from start to size.
// There is always at least one batch.
func Goals(plan *v1alpha1.RolloutPlan, start, size int) []int {
	distance, direction := max(size-start, start-size), cmp.Compare(size, start)
	count := cmp.Or(len(plan.RolloutBatches), int(ptr.Deref(plan.NumBatches, 1)))
	goals := make([]int, max(count, 1))
	var done int
	for i := range goals {
		switch {
		case len(plan.RolloutBatches) > 0:
			done += len(plan.RolloutBatches[i].PodList) + tide.Scale(plan.RolloutBatches[i].Replicas, distance, true)
		case i >= len(goals)-distance%len(goals):
			done += distance/len(goals) + 1
		default:
			done += distance / len(goals)
		}
		goals[i] = start + direction*min(done, distance)
	}
	goals[len(goals)-1] = size
	return goals
}

// Available reports whether a batch's goal is met.
func Available(batch v1alpha1.RolloutBatch, start, size, goal, ready int) bool {
	if size < start {
		return ready <= goal
	}
	return ready+tide.Scale(batch.MaxUnavailable, size-start, true) >= goal
}

// Share divides a goal among subsets in proportion to their sizes. It starts from what they have,
// and takes from none while the goal grows, so that no pod is replaced twice. The subsets in first
// get the next pods, one for each time that they are named.
func Share(goal int, sizes, have map[string]int, first []string) map[string]int {
	names, shares := slices.Sorted(maps.Keys(sizes)), map[string]int{}
	var given, total int
	for _, name := range names {
		shares[name] = min(have[name], sizes[name])
		given, total = given+shares[name], total+sizes[name]
	}
	goal = min(goal, total)
	for _, name := range first {
		if given < goal && shares[name] < sizes[name] {
			shares[name]++
			given++
		}
	}
	// Sainte-Laguë: each pod goes to the subset that is furthest behind, and leaves the one furthest ahead.
	progress := func(offset int) func(a, b string) int {
		return func(a, b string) int {
			return cmp.Compare((2*shares[a]+offset)*sizes[b], (2*shares[b]+offset)*sizes[a])
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return sizes[name] == 0 })
	for ; given < goal; given++ {
		shares[slices.MinFunc(names, progress(1))]++
	}
	for ; given > goal; given-- {
		shares[slices.MaxFunc(names, progress(-1))]--
	}
	return shares
}

// IsUpgrade reports whether a run replaces pods. Otherwise it only changes their number.
func IsUpgrade(s *v1alpha1.RolloutStatus) bool {
	return s.LastSourceRevision != "" && s.LastSourceRevision != s.LastTargetRevision
}

// Start is how many target pods a run counts from.
func Start(s *v1alpha1.RolloutStatus) int {
	if IsUpgrade(s) {
		return 0
	}
	return int(s.RolloutOriginalSize)
}

// batchAt returns a batch of the list, or an empty one.
func batchAt(plan *v1alpha1.RolloutPlan, i int32) v1alpha1.RolloutBatch {
	if int(i) < len(plan.RolloutBatches) {
		return plan.RolloutBatches[i]
	}
	return v1alpha1.RolloutBatch{}
}
