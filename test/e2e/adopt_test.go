package e2e

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/test/rig"
)

// These tests bring what already runs under a UnitedDeployment.

const webInGit = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 8
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, annotations: {sandbox.tidegate.dev/start-after: 1s}}
    spec: {containers: [{name: main, image: v1, resources: {requests: {cpu: "1"}}}]}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 20
  metrics: [{type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: "100"}}}]
`

// converted returns a file with what convert prints for a manifest.
func converted(r *rig.Rig, manifest string, flags ...string) string {
	r.T.Helper()
	in, out := filepath.Join(r.T.TempDir(), "in.yaml"), filepath.Join(r.T.TempDir(), "out.yaml")
	r.WriteFile(in, "%s", manifest)
	text := r.Tide(append([]string{"convert", "-f", in}, flags...)...)
	r.WriteFile(out, "%s", regexp.MustCompile(`(?m)^Warning: .*\n`).ReplaceAllString(text, ""))
	return out
}

func TestADeploymentIsTakenOverAndHandedBack(t *testing.T) {
	r := alone(t)
	r.Patience = 2 * time.Minute
	serveMetrics(r, 800)
	r.AddNodes(4, 4)
	r.AddPool("1", "0", func(s *v1alpha1.TideNodePoolSpec) { s.Tide.Paused = true })
	r.AwaitSides(4, 0)
	inGit, deployment := filepath.Join(t.TempDir(), "web.yaml"), filepath.Join(t.TempDir(), "deployment.yaml")
	manifest, _, _ := strings.Cut(webInGit, "---")
	r.WriteFile(inGit, "%s", webInGit)
	r.WriteFile(deployment, "%s", manifest)
	// No old pod runs on the reserve. One that left it could make room for a pod just as that subset gives it up.
	r.Kubectl("taint", "nodes", "-l", v1alpha1.LabelReserve, "later:NoSchedule")
	r.Kubectl("apply", "-f", inGit)
	r.Kubectl("set", "image", "deployment/web", "main=v0")
	r.Kubectl("apply", "-f", inGit) // so it has an earlier revision too
	r.Kubectl("rollout", "status", "deployment/web")
	r.AwaitPods("web", rig.ByImage, counts{"v1": 8})
	r.Kubectl("taint", "nodes", "-l", v1alpha1.LabelReserve, "later-")
	r.Protect("web", 7)
	web, united := r.Follow("web"), converted(r, manifest, "--adopt")

	r.Kubectl("apply", "-f", united)
	var crashed bool
	r.Until("it is adopted, while GitOps goes on applying the Deployment", func() bool {
		r.Kubectl("apply", "-f", deployment)
		ud := rig.Get[v1alpha1.UnitedDeployment](r, "web")
		if !crashed && ud.Status.UpdatedReplicas > 2 {
			crashed = true
			r.Must(r.Controller.Restart())
		}
		return meta.IsStatusConditionTrue(ud.Status.Conditions, v1alpha1.UnitedAdopted)
	})
	r.Kubectl("apply", "-f", deployment)
	r.Until("the Deployment has seen that", func() bool {
		d := rig.Get[appsv1.Deployment](r, "web")
		return d.Status.ObservedGeneration == d.Generation && *d.Spec.Replicas == 8
	})
	r.AwaitReady("web", 8)
	seen := web.Seen()
	rig.Equal(r, "crashed", true, crashed)
	rig.Equal(r, "fewest ready pods, most pods and pods stopped with a node",
		[3]int{8, 10, 8}, [3]int{seen.LeastReady, seen.MostPods, len(seen.Stopped)})
	rig.Equal(r, "subsets", "reserved tide", r.Kubectl("get", "ud/web", "-o=jsonpath={..subsets[*].name}"))
	rig.Equal(r, "the HPA's target", "UnitedDeployment",
		r.Kubectl("get", "hpa/web", "-o=jsonpath={.spec.scaleTargetRef.kind}"))
	r.Wait("hpa/web", "--for=jsonpath={.status.desiredReplicas}=8")

	t.Log("applying it again changes nothing, and neither does deleting the Deployment")
	before := rig.Get[v1alpha1.UnitedDeployment](r, "web").Generation
	r.Kubectl("apply", "-f", united)
	r.Kubectl("delete", "deployment/web")
	r.AwaitUnited("web", v1alpha1.UnitedAdopted, "NoDeployment")
	rig.Equal(r, "generation", before, rig.Get[v1alpha1.UnitedDeployment](r, "web").Generation)

	t.Log("the guide's restart, set image, logs and way back")
	r.Tide("rollout", "restart", "web")
	r.AwaitPods("web", func(pod *corev1.Pod) string {
		return fmt.Sprint(len(pod.Annotations["kubectl.kubernetes.io/restartedAt"]) > 0)
	}, counts{"true": 8})
	r.SetImage(rig.Get[v1alpha1.UnitedDeployment](r, "web"), "deploymentTemplate", "v2")
	r.AwaitPods("web", rig.ByImage, counts{"v2": 8})
	rig.Equal(r, "pods for logs", 8,
		len(strings.Fields(r.Kubectl("get", "pods", "-l", v1alpha1.LabelUnitedDeployment+"=web", "-o=name"))))
	web = r.Follow("web")
	r.Kubectl("patch", "ud/web", "--type=merge", `-p={"spec":{"adoptDeployment":null}}`)
	r.Kubectl("apply", "-f", deployment)
	r.Kubectl("rollout", "status", "deployment/web")
	r.Kubectl("delete", "ud/web")
	r.Kubectl("apply", "-f", inGit)
	r.Until("the Deployment serves alone", func() bool {
		return len(r.Children("web")) == 0 &&
			len(r.Pods("web", func(pod *corev1.Pod) bool { return rig.ByImage(pod) == "v2" })) == 0
	})
	rig.Equal(r, "never under 8 ready pods", true, web.Seen().LeastReady >= 8)
}

func TestReplicasMayBeLeftOutAndTheSelectorStays(t *testing.T) {
	r := shared(t)
	ud := twoZones(r, 0, func(ud *v1alpha1.UnitedDeployment) { ud.Spec.Replicas = nil })
	r.AwaitReady("web", 1)
	r.Scale(ud, 4)
	r.AwaitPods("web", rig.BySubset, counts{"a": 2, "b": 2})
	r.Patch(ud, `{"spec":{"replicas":null}}`)
	r.Wait("ud/web", "--for=jsonpath={.spec.replicas}=4")

	out, _ := r.TryKubectl("patch", "ud/web", "--type=merge", `-p={"spec":{"selector":{"matchLabels":{"tier":"front"}}}}`)
	r.Contains(out, "spec.selector: Invalid value")
	r.Contains(out, "is immutable")

	r.Deploy(1, r.Online("other", "100m"))
	r.Patch(ud, `{"spec":{"adoptDeployment":"other"}}`)
	r.Contains(r.AwaitUnited("web", v1alpha1.UnitedAdopted, "NotAdoptable"), "its selector is not")
	rig.Equal(r, "paused", false, rig.Get[appsv1.Deployment](r, "other").Spec.Paused)
}

const kruiseUnitedCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: uniteddeployments.apps.kruise.io}
spec:
  group: apps.kruise.io
  scope: Namespaced
  names: {kind: UnitedDeployment, plural: uniteddeployments}
  versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`

// The test makes the StatefulSets as Kruise's controller does.
func TestKruisesStatefulSetsKeepTheirVolumes(t *testing.T) {
	r := alone(t)
	r.Patience = 2 * time.Minute // the garbage collector learns of a new kind within 30 s
	r.AddNodes(2, 4, rig.InZones("a", "b"))
	r.Must(r.Apply(t.Context(), []byte(kruiseUnitedCRD)))
	size := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	modes := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	for i := range 5 {
		r.Create(&corev1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("disk-", i)},
			Spec: corev1.PersistentVolumeSpec{
				Capacity:    size,
				AccessModes: modes,
				PersistentVolumeSource: corev1.PersistentVolumeSource{
					NFS: &corev1.NFSVolumeSource{Server: "example.com", Path: "/"},
				},
			},
		})
	}
	spec := appsv1.StatefulSetSpec{Template: r.Online("db", "100m"), VolumeClaimTemplates: []corev1.PersistentVolumeClaim{
		{
			ObjectMeta: metav1.ObjectMeta{Name: "data"},
			Spec: corev1.PersistentVolumeClaimSpec{
				AccessModes: modes,
				Resources:   corev1.VolumeResourceRequirements{Requests: size},
			},
		},
	}}
	ud := r.United(3, spec.Template, rig.Zone("a"), rig.Zone("b"))
	ud.APIVersion, ud.Kind = "apps.kruise.io/v1alpha1", "UnitedDeployment"
	ud.Spec.Template = v1alpha1.SubsetTemplate{StatefulSetTemplate: &v1alpha1.WorkloadTemplate{Spec: rig.Raw(r, spec)}}
	manifest, kruise := rig.Raw(r, ud).Raw, &unstructured.Unstructured{}
	r.Must(kruise.UnmarshalJSON(manifest))
	r.Until("Kruise's kind is served", func() bool { return r.Client.Create(t.Context(), kruise) == nil })
	file := filepath.Join(t.TempDir(), "kruise.json")
	r.WriteFile(file, "%s", manifest)
	refusal, _ := r.TryTide("convert", "-f", file)
	r.Contains(refusal, `has 0 StatefulSets of Kruise's for subset "a"`)

	for subset, replicas := range map[string]int32{"a": 2, "b": 1} {
		own := map[string]string{"app": "db", "apps.kruise.io/subset-name": subset}
		sts := &appsv1.StatefulSet{Spec: *spec.DeepCopy(), ObjectMeta: metav1.ObjectMeta{
			Namespace: r.Name, GenerateName: "db-" + subset + "-", Labels: own,
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(kruise, kruise.GroupVersionKind())},
		}}
		sts.Spec.Replicas, sts.Spec.Selector, sts.Spec.Template.Labels = &replicas, &metav1.LabelSelector{
			MatchLabels: own,
		}, own
		r.Create(sts)
	}
	r.AwaitReady("db", 3)
	volumes := func() string {
		return r.Kubectl("get", "pods,pvc", "-o=jsonpath={..claimName} {..volumeName}")
	}
	before, db := volumes(), r.Follow("db")

	r.Kubectl("apply", "-f", converted(r, string(manifest)))
	r.Contains(r.AwaitUnited("db", v1alpha1.UnitedValid, "InvalidSpec"), "--cascade=orphan")
	r.Kubectl("delete", "uniteddeployments.apps.kruise.io", "db", "--cascade=orphan")
	r.AwaitPods("db", rig.BySubset, counts{"a": 2, "b": 1})
	rig.Equal(r, "the pods' claims and their volumes", before, volumes())
	rig.Equal(r, "a pod served throughout", true, db.Seen().LeastReady >= 1)

	t.Log("a child that is deleted comes back under its name")
	r.Kubectl("delete", "statefulsets", "--all", "--cascade=foreground")
	r.AwaitPods("db", rig.BySubset, counts{"a": 2, "b": 1})
	rig.Equal(r, "the pods' claims and their volumes", before, volumes())
}
