package modeltest

import (
	"maps"
	"math"

	corev1 "k8s.io/api/core/v1"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/united"
	"tidegate.dev/tidegate/pkg/united/adapter"
)

// promises are the loosest bounds since the world was last at rest, since each party may lag behind the others.
type promises struct {
	// allowed is how many pods may run each image. They are told by image, so that no label is trusted.
	allowed map[placedImage]int
	// largest is each subset's allocation with what it holds.
	largest map[string]int
	// floors are how many pods of each subset must serve, less the strategy's allowance.
	floors map[string]int
}

type (
	placedImage    struct{ subset, image string }
	placedRevision struct{ subset, revision string }
)

func subsetOf(pod *corev1.Pod) string { return pod.Labels[v1alpha1.LabelSubset] }

func (w *world) podsIn(subset string) []*corev1.Pod {
	return where(w.pods, func(pod *corev1.Pod) bool { return subsetOf(pod) == subset })
}

// imageIn is what a revision runs in a subset, or "".
func (w *world) imageIn(revision string, s *v1alpha1.Subset) string {
	rev := w.revisions()[revision]
	if !rev.Knows(s.Name) {
		return ""
	}
	key := placedRevision{s.Name, revision}
	if w.rendered[key] == "" {
		child, err := united.Render(w.ud, s, rev, adapter.Settings{})
		w.must(err)
		var spec corev1.PodSpec
		w.must(adapter.Decode(child, &spec, "spec", "template", "spec"))
		w.rendered[key] = spec.Containers[0].Image
	}
	return w.rendered[key]
}

func (w *world) granted(grant *united.Grant) {
	for _, s := range w.ud.Spec.Topology.Subsets {
		target := placedImage{s.Name, w.imageIn(grant.Revision, &s)}
		w.allowed[target] = max(w.allowed[target], grant.Replicas[s.Name])
		w.allowed[placedImage{s.Name, w.imageIn(grant.Source, &s)}] = math.MaxInt
	}
}

func (w *world) allocated(status v1alpha1.UnitedDeploymentStatus) {
	for name, n := range status.SubsetReplicas {
		w.floors[name] = min(w.floors[name], int(n))
		w.largest[name] = max(w.largest[name], int(n+status.HeldReplicas[name]))
	}
	if grant, _ := united.GrantOf(w.ud); grant != nil {
		w.granted(grant) // a subset may have been added
	} else if w.history != nil {
		w.granted(&united.Grant{Revision: status.CurrentRevision, Source: status.CurrentRevision})
	}
}

// checkNewPod holds a pod that has just been made against the grant, and against maxSurge.
func (w *world) checkNewPod(pod *corev1.Pod) {
	subset := subsetOf(pod)
	alike := where(w.podsIn(subset), func(other *corev1.Pod) bool { return live(other) && imageOf(other) == imageOf(pod) })
	if allowed := w.allowed[placedImage{subset, imageOf(pod)}]; len(alike) > allowed {
		w.failf("%d pods of subset %s run %s, and %d may", len(alike), subset, imageOf(pod), allowed)
	}
	// A ReplicaSet replaces a pod that a user deletes without waiting for it.
	present := where(w.podsIn(subset), func(other *corev1.Pod) bool { return live(other) || hashOf(other) != hashOf(pod) })
	if w.noSurge && len(present) > w.largest[subset] {
		w.failf("subset %s has %d pods with maxSurge 0, and its size is %d", subset, len(present), w.largest[subset])
	}
}

func (w *world) checkServing() {
	for subset, floor := range w.floors {
		serves, allowance := tide.Ready, 0
		if w.kind.InPlace() {
			// Such a canary takes the place of a pod, and the grant bounds their number.
			serves = func(pod *corev1.Pod) bool { return tide.Ready(pod) || broken(pod) }
			allowance = 1
		} else if w.noSurge {
			allowance = 1
		}
		if serving := len(where(w.podsIn(subset), serves)); serving < floor-allowance {
			w.failf("%d pods of subset %s serve, and %d must", serving, subset, floor-allowance)
		}
	}
}

func (w *world) checkAtRest() {
	grant, err := united.GrantOf(w.ud)
	w.must(err)
	w.promises = promises{allowed: map[placedImage]int{}, largest: map[string]int{}, floors: map[string]int{}}
	anyBroken := len(where(w.pods, broken)) > 0
	if size := int(*w.ud.Spec.Replicas); len(w.pods) < size || len(w.pods) > size && !anyBroken {
		w.failf("at rest there are %d pods, and the size is %d", len(w.pods), size)
	}
	for _, s := range w.ud.Spec.Topology.Subsets {
		source, target := w.imageIn(grant.Source, &s), w.imageIn(grant.Revision, &s)
		images := map[string]int{}
		for _, pod := range w.podsIn(s.Name) {
			images[imageOf(pod)]++
		}
		maps.DeleteFunc(images, func(image string, _ int) bool { return image == source })
		want := map[string]int{target: grant.Replicas[s.Name]}
		maps.DeleteFunc(want, func(image string, n int) bool { return n == 0 || image == source })
		if !anyBroken && !maps.Equal(images, want) || images[target] > want[target] {
			w.failf("at rest subset %s runs %v besides %s, and the grant is %v", s.Name, images, source, want)
		}
		w.floors[s.Name] = len(where(w.podsIn(s.Name), tide.Ready))
	}
	w.allocated(w.ud.Status)
}
