package modeltest

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/rollout"
	"tidegate.dev/tidegate/pkg/united"
	"tidegate.dev/tidegate/pkg/united/adapter"
)

var (
	histories = flag.Int("histories", 40, "How many random histories to run.")
	firstSeed = flag.Int("seed", 0, "The first history's seed.")
	logLines  = flag.Int("log", 12, "How many of a failed history's last steps to print.")
)

const manifests = `
united:
  metadata: {name: web, generation: 1}
  spec:
    replicas: 8
    selector: {matchLabels: {app: web}}
    topology: {subsets: [{name: a}, {name: b}]}
rollout:
  metadata: {name: web}
  spec:
    targetRevisionName: latest
    rolloutPlan: {batchPartition: 0, rolloutBatches: [{replicas: 25%}, {replicas: 25%}, {}]}`

func TestModel(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*histories; seed++ {
		runHistory(t, seed)
	}
}

// These histories reach states that few others do.
func TestRareHistories(t *testing.T) {
	for _, seed := range []int{
		261, 723, 1047, // an edit that changes no pod, while the shares are uneven
		354, 674, 1122, // a canary is held for one that is broken
		1113,       // an abort just after a new target
		1524, 1783, // a StatefulSet shrinks as it loses a pod
		814,  // a subset grows under maxSurge 0 while a pod stops
		908,  // a new target reaches an added subset that holds pods
		1614, // a broken target follows one whose canary serves
		738,  // an abort and a new target reach a run before it has found any
	} {
		runHistory(t, seed)
	}
}

func runHistory(t *testing.T, seed int) {
	t.Helper()
	t.Run(fmt.Sprint(seed), func(t *testing.T) {
		t.Parallel()
		w := newWorld(t, seed)
		u := &user{world: w, image: "v0"}
		u.writeTemplate()
		w.settle()
		for range 12 {
			u.act()
			for range w.rng.IntN(25) {
				w.randomStep()
			}
			if w.rng.IntN(2) == 0 {
				w.settle()
			}
		}
		u.releaseInFull()
	})
}

func newWorld(t *testing.T, seed int) *world {
	t.Helper()
	w := &world{
		t: t, rng: rand.New(rand.NewPCG(uint64(seed), 0)), now: time.Unix(1e9, 0),
		children: map[string]*child{}, parsed: map[*appsv1.ControllerRevision]*united.Revision{},
		rendered: map[placedRevision]string{},
		promises: promises{allowed: map[placedImage]int{}, largest: map[string]int{}, floors: map[string]int{}},
	}
	w.kind = adapter.All()[seed%len(adapter.All())]
	w.parallel, w.noSurge = w.rng.IntN(2) == 0, w.rng.IntN(2) == 0 && !w.kind.InPlace()
	var objects struct {
		United  *v1alpha1.UnitedDeployment
		Rollout *v1alpha1.Rollout
	}
	if err := yaml.UnmarshalStrict([]byte(manifests), &objects); err != nil {
		t.Fatal(err)
	}
	w.ud, w.ro = objects.United, objects.Rollout
	return w
}

// user edits the objects, and breaks pods.
type user struct {
	*world
	image           string
	minReadySeconds int
	images          int
}

func (u *user) writeTemplate() {
	var extra string
	switch {
	case u.noSurge:
		extra = `"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}},`
	case u.parallel && u.kind.Kind().Kind == "StatefulSet":
		extra = `"podManagementPolicy": "Parallel",`
	}
	template := &v1alpha1.WorkloadTemplate{Spec: runtime.RawExtension{Raw: fmt.Appendf(nil, `{%s "minReadySeconds": %d,
		"template": {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "main", "image": %q}]}}}`,
		extra, u.minReadySeconds, u.image)}}
	for _, candidate := range []v1alpha1.SubsetTemplate{
		{DeploymentTemplate: template}, {StatefulSetTemplate: template},
		{CloneSetTemplate: template}, {AdvancedStatefulSetTemplate: template},
	} {
		if u.kind.Template(&candidate) != nil {
			u.ud.Spec.Template = candidate
		}
	}
	u.ud.Generation++
}

func (u *user) newImage() string {
	u.images++
	if u.rng.IntN(3) == 0 {
		return fmt.Sprint("broken", u.images)
	}
	return fmt.Sprint("v", u.images)
}

func (u *user) newPatch() *runtime.RawExtension {
	return &runtime.RawExtension{
		Raw: fmt.Appendf(nil, `{"spec":{"containers":[{"name":"main","image":%q}]}}`, u.newImage()),
	}
}

func (u *user) ask(annotation, value string) {
	u.logf("user: %s %s", annotation, value)
	metav1.SetMetaDataAnnotation(&u.ro.ObjectMeta, annotation, value)
}

func (u *user) act() {
	subsets := &u.ud.Spec.Topology.Subsets
	switch u.rng.IntN(14) {
	case 0, 1:
		u.image = u.newImage()
		u.logf("user: image %s", u.image)
	case 2:
		s := &(*subsets)[u.rng.IntN(len(*subsets))]
		s.Patch = u.newPatch()
		u.logf("user: patch %s with %s", s.Name, s.Patch.Raw)
	case 3, 4, 5, 6:
		u.ud.Spec.Replicas = new(int32(2 + u.rng.IntN(15)))
		u.logf("user: scale to %d", *u.ud.Spec.Replicas)
	case 7, 8:
		u.ask(v1alpha1.AnnotationPromote, rollout.Promotion(u.ro, false))
	case 9:
		u.ask([]string{v1alpha1.AnnotationAbort, v1alpha1.AnnotationRetry}[u.rng.IntN(2)], rollout.RunID(u.ro))
	case 10:
		u.editNoPod()
	case 11:
		if len(*subsets) == 2 {
			added := v1alpha1.Subset{Name: "c", Patch: []*runtime.RawExtension{nil, u.newPatch()}[u.rng.IntN(2)]}
			*subsets = append(*subsets, added)
			u.logf("user: add subset %+v", added.Patch)
		}
	default:
		u.harmPod()
	}
	u.writeTemplate()
}

func (u *user) harmPod() {
	pod := u.pods[u.rng.IntN(len(u.pods))]
	u.floors[subsetOf(pod)]--
	pod.Status.Conditions = nil
	if u.rng.IntN(2) == 0 {
		u.stop(pod)
	}
	u.logf("user: harm pod %s", pod.Name)
}

func (u *user) editNoPod() {
	u.settle()
	before := slices.Clone(u.pods)
	u.minReadySeconds++
	u.logf("user: minReadySeconds %d", u.minReadySeconds)
	u.writeTemplate()
	u.settle()
	if !slices.Equal(before, u.pods) {
		u.failf("an edit of minReadySeconds has replaced pods")
	}
}

// releaseInFull shows that no history leaves the service stuck.
func (u *user) releaseInFull() {
	u.image, u.ro.Spec.RolloutPlan.BatchPartition = "last", nil
	for i := range u.ud.Spec.Topology.Subsets {
		u.ud.Spec.Topology.Subsets[i].Patch = nil
	}
	// An abort names a run. If that has yet to find its target, it finds this one, which must then be retried.
	abortPending := u.ro.Status.RollingState == v1alpha1.StateLocating &&
		u.ro.Annotations[v1alpha1.AnnotationAbort] == rollout.RunID(u.ro)
	u.logf("user: release in full")
	u.writeTemplate()
	u.settle()
	if abortPending {
		u.ask(v1alpha1.AnnotationRetry, rollout.RunID(u.ro))
		u.settle()
	}
	for _, pod := range u.pods {
		if imageOf(pod) != u.image || u.ro.Status.RollingState != v1alpha1.StateSucceeded {
			u.failf("the last release has not ended")
		}
	}
}
