package release

import (
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/internal/sandbox"
	"tidegate.dev/tidegate/manifests"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/test/rig"
)

// TestUpgrade lets a release's servers lend nodes and hold a Rollout at its gate, and then swaps in these.
func TestUpgrade(t *testing.T) {
	for _, released := range rig.Releases(t) {
		for _, template := range []string{"deploymentTemplate", "statefulSetTemplate"} {
			t.Run(filepath.Base(released)+"/"+template, func(t *testing.T) {
				t.Parallel()
				upgrade(t, released, template)
			})
		}
	}
}

func upgrade(t *testing.T, released, template string) {
	t.Helper()
	current := filepath.Join(rig.Root(), "bin")
	r := rig.Bare(t, sandbox.Options{BinDir: current, WithoutManifests: true})
	r.Must(r.Apply(t.Context(), []byte(r.Kubectl("kustomize", filepath.Join(released, "manifests")))))
	r.Scheduler = r.StartReleased(released, r.StartScheduler)
	r.Controller = r.StartReleased(released, r.StartControllerWithoutWebhook)

	r.AddNodes(6, 4, rig.InZones("a", "b"))
	r.AddPool("2", "0")
	r.AwaitSides(2, 4)
	r.Deploy(4, r.Offline("batch", "4"))
	patched := rig.Zone("b")
	patched.Patch = &runtime.RawExtension{Raw: []byte(`{"metadata":{"annotations":{"zone":"b"}}}`)}
	ud := r.United(8, r.Online("web", "500m"), rig.Zone("a"), patched)
	if template == "statefulSetTemplate" {
		spec := rig.Raw(r, appsv1.StatefulSetSpec{Template: r.Online("web", "500m")})
		ud.Spec.Template = v1alpha1.SubsetTemplate{StatefulSetTemplate: &v1alpha1.WorkloadTemplate{Spec: spec}}
	}
	r.Create(ud)
	r.AwaitReady("web", 8)
	ro := &v1alpha1.Rollout{ObjectMeta: r.Meta("web")}
	ro.Spec.ComponentName, ro.Spec.TargetRevisionName = "web", v1alpha1.LatestRevision
	ro.Spec.RolloutPlan.BatchPartition = new(int32(0))
	for _, share := range []string{"25%", "100%"} {
		ro.Spec.RolloutPlan.RolloutBatches = append(ro.Spec.RolloutPlan.RolloutBatches,
			v1alpha1.RolloutBatch{Replicas: new(intstr.Parse(share))})
	}
	r.Create(ro)
	status := func() v1alpha1.RolloutStatus { return rig.Get[v1alpha1.Rollout](r, "web").Status }
	r.Until("the Rollout governs", func() bool { return status().RollingState == v1alpha1.StateSucceeded })
	r.SetImage(ud, template, "v2")
	r.Until("the Rollout is at its gate", func() bool { return status().Message == "held by batchPartition 0" })
	r.AwaitPods("web", rig.ByImage, map[string]int{"v1": 6, "v2": 2})
	r.AwaitReady("batch", 4)
	web, batch, lent := r.Follow("web"), r.Follow("batch"), r.NodesIn(tide.Offline)

	r.Controller.Kill()
	r.Scheduler.Kill()
	all, err := manifests.Joined()
	r.Must(err)
	r.Must(r.Apply(t.Context(), all))
	r.Scheduler, err = r.StartScheduler(t.Context())
	r.Must(err)
	r.Controller, err = r.StartController(t.Context())
	r.Must(err)
	r.Replan()
	r.Patch(ud, `{"spec":{"revisionHistoryLimit":7}}`)
	r.Until("the UnitedDeployment is reconciled", func() bool {
		return rig.Get[v1alpha1.UnitedDeployment](r, "web").Status.ObservedGeneration == ud.Generation
	})
	r.Kubectl("rollout", "status", strings.ToLower(strings.TrimSuffix(template, "Template")))
	rig.Equal(r, "the run", 2, status().Run)
	for app, history := range map[string]*rig.History{"web": web, "batch": batch} {
		rig.Equal(r, "pods of "+app+" made or stopped", 0, history.Seen().Created+len(history.Seen().Stopped))
	}
	rig.Equal(r, "lent nodes", lent, r.NodesIn(tide.Offline))

	t.Log("both go on")
	r.Patch(ro, `{"spec":{"rolloutPlan":{"batchPartition":null}}}`)
	r.AwaitPods("web", rig.ByImage, map[string]int{"v2": 8})
	r.Run("large", "", r.Online("large", "4"))
	r.AwaitReady("large", 1)
	r.AwaitSides(3, 3)
	r.AwaitUnschedulable("batch", 1)
	r.Kubectl("delete", "tnp", r.Name)
	for _, node := range r.Nodes() {
		rig.Equal(r, "taints of "+node.Name, []corev1.Taint(nil), node.Spec.Taints)
	}
}
