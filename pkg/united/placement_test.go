package united_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/united"
	"tidegate.dev/tidegate/pkg/united/adapter"
)

const manifest = `
metadata: {name: web, namespace: shop}
spec:
  selector: {matchLabels: {app: web}}
  template:
    deploymentTemplate:
      metadata: {annotations: {team: a}}
      spec:
        minReadySeconds: 7
        fromTheFuture: true
        template:
          metadata: {labels: {app: web}}
          spec:
            containers: [{name: main, image: v1}, {name: side, image: s1}]
            tolerations: [{key: own}]
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms:
                    - matchExpressions: [{key: x, operator: Exists}]
                    - matchExpressions: [{key: w, operator: Exists}]
  topology:
    subsets:
      - name: a
        tolerations: [{key: subset}]
        nodeSelectorTerm:
          matchExpressions: [{key: zone, operator: In, values: [a]}]
          matchFields: [{key: metadata.name, operator: NotIn, values: [bad]}]
        patch: {spec: {containers: [{name: side, image: s2}]}}
`

func render(t *testing.T) (*v1alpha1.UnitedDeployment, *unstructured.Unstructured) {
	t.Helper()
	ud := &v1alpha1.UnitedDeployment{}
	if err := yaml.UnmarshalStrict([]byte(manifest), ud); err != nil {
		t.Fatal(err)
	}
	revision, err := united.NewRevision(united.RevisionName(ud), &ud.Spec.Template)
	if err != nil {
		t.Fatal(err)
	}
	child, err := united.Render(ud, &ud.Spec.Topology.Subsets[0], revision, adapter.Settings{Replicas: 3})
	if err != nil {
		t.Fatal(err)
	}
	return ud, child
}

func TestRenderCarriesTheWholeSpecAndPlacesIt(t *testing.T) {
	_, child := render(t)
	var got appsv1.DeploymentSpec
	var want corev1.PodSpec
	const placed = `{key: zone, operator: In, values: [a]}], matchFields: [{key: metadata.name, operator: NotIn, values: [bad]}]}`
	if err := errors.Join(adapter.Decode(child, &got, "spec"), yaml.UnmarshalStrict([]byte(`
containers: [{name: main, image: v1}, {name: side, image: s2}]
tolerations: [{key: own}, {key: subset}]
affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
  {matchExpressions: [{key: x, operator: Exists}, `+placed+`, {matchExpressions: [{key: w, operator: Exists}, `+placed+`]}}}`), &want)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got.Template.Spec); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
	unknown, _, _ := unstructured.NestedBool(child.Object, "spec", "fromTheFuture")
	if !unknown || got.MinReadySeconds != 7 || *got.Replicas != 3 || child.GetAnnotations()["team"] != "a" {
		t.Errorf("a field was lost: %v", child)
	}
}

// These names are stored in clusters. If one changed, an upgrade would replace every pod.
func TestStoredNamesNeverChange(t *testing.T) {
	ud, child := render(t)
	got := []string{united.RevisionName(ud), united.Placement(&ud.Spec.Topology.Subsets[0]), child.GetName()}
	if want := []string{"web-c65d54118f", "ed8403b4d0", "web-a-8e883d3409"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
