package rollout

import (
	"math"
	"strconv"
	"strings"

	"tidegate.dev/tidegate/api/v1alpha1"
)

// Paused reports whether the spec or the annotation pauses a Rollout.
func Paused(r *v1alpha1.Rollout) bool {
	return r.Spec.RolloutPlan.Paused || r.Annotations[v1alpha1.AnnotationPaused] == "true"
}

// RunID is what the abort and retry annotations hold. Naming the run makes them act once, and on
// the run that their writer saw.
func RunID(r *v1alpha1.Rollout) string { return strconv.Itoa(int(r.Status.Run)) }

func asked(r *v1alpha1.Rollout, annotation string) bool { return r.Annotations[annotation] == RunID(r) }

// Promotion is the value of the promote annotation that passes the current gate, or all of them.
func Promotion(r *v1alpha1.Rollout, all bool) string {
	if all {
		return RunID(r) + "/all"
	}
	return RunID(r) + "/" + strconv.Itoa(max(int(r.Status.CurrentBatch)+1, promotedTo(r)))
}

// promotedTo is the batch before which no gate but availability holds.
func promotedTo(r *v1alpha1.Rollout) int {
	batch, ours := strings.CutPrefix(r.Annotations[v1alpha1.AnnotationPromote], RunID(r)+"/")
	if !ours {
		return 0
	}
	if batch == "all" {
		return math.MaxInt32
	}
	n, _ := strconv.Atoi(batch)
	return n
}
