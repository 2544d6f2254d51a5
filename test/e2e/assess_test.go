package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/internal/assess"
	"tidegate.dev/tidegate/internal/sandbox"
	"tidegate.dev/tidegate/manifests"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/test/rig"
)

// deployMixed runs 30 services of 1 to 12 replicas, and returns how many pods they have.
func deployMixed(r *rig.Rig, edit func(int, *corev1.PodTemplateSpec)) (pods int) {
	for i := range 30 {
		size := []int{2, 3, 2, 4, 1, 6, 2, 12, 3, 2}[i%10]
		template := r.Online(fmt.Sprint("service-", i), fmt.Sprint(250*(1+i%4), "m"))
		template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "TOKEN", Value: "private"}}
		template.Spec.Containers[0].Command, template.Annotations["note"] = []string{"private"}, "private"
		edit(i, &template)
		r.Deploy(int32(size), template)
		pods += size
	}
	return pods
}

var assessedClusters = map[string]func(*rig.Rig) (pods int){
	"mixed services": func(r *rig.Rig) int {
		r.AddNodes(12, 16)
		return deployMixed(r, func(int, *corev1.PodTemplateSpec) {})
	},
	"zones, volumes and GPUs": func(r *rig.Rig) int {
		r.AddNodes(12, 16, rig.InZones("a", "b", "c"), func(i int, node *corev1.Node) {
			if i >= 6 {
				withGPUs(4)(i, node)
			}
		})
		for _, zone := range []string{"a", "b"} {
			r.Must(r.Apply(r.T.Context(), fmt.Appendf(nil, zonalVolume, r.Name, zone)))
			template := r.Online("db-"+zone, "1")
			source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: zone}}
			template.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}}
			r.DeployStateful("db-"+zone, 2, appsv1.ParallelPodManagement, template)
		}
		return 4 + deployMixed(r, func(i int, t *corev1.PodTemplateSpec) {
			switch {
			case i == 1 || i == 3:
				limit(t, gpuResource, 1)
			case i%10 == 5:
				t.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
					MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule,
					LabelSelector: &metav1.LabelSelector{MatchLabels: t.Labels},
				}}
			}
		})
	},
}

const zonalVolume = `
apiVersion: v1
kind: PersistentVolume
metadata: {name: %[2]s}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteMany]
  csi: {driver: example.com, volumeHandle: %[2]s, volumeAttributes: {key: private}}
  nodeAffinity:
    required: {nodeSelectorTerms: [{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [%[2]s]}]}]}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {namespace: %[1]s, name: %[2]s}
spec: {volumeName: %[2]s, accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}`

func assessed(r *rig.Rig, args ...string) (a assess.Assessment) {
	r.T.Helper()
	r.Must(json.Unmarshal([]byte(r.Tide(append([]string{"assess", "-o=json"}, args...)...)), &a))
	return a
}

func TestAssessSaysWhatThePoolThenDoes(t *testing.T) {
	t.Parallel()
	for name, build := range assessedClusters {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.Bare(t, sandbox.Options{BinDir: filepath.Join(rig.Root(), "bin"), WithoutManifests: true})
			r.Patience = 3 * time.Minute
			pods := build(r)
			r.Kubectl("create", "clusterrole", "reader", "--verb=list", "--resource=*.*")
			r.Kubectl("create", "clusterrolebinding", "reader", "--clusterrole=reader", "--user=reader")
			readyPods := func() (ready []corev1.Pod) {
				var list corev1.PodList
				r.Must(r.Client.List(t.Context(), &list))
				return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return !tide.Ready(&pod) })
			}
			rig.Await(r, "ready pods", pods, func() int { return len(readyPods()) })
			before := readyPods()

			t.Log("with nothing installed and only the right to list, the cluster and its dumps give one answer")
			dump, saved := filepath.Join(t.TempDir(), "dump.json"), filepath.Join(t.TempDir(), "saved.yaml")
			selector := "--selector=pool=" + r.Name
			live := assessed(r, selector, "--as=reader", "--dump="+dump)
			rig.Equal(r, "the dump's answer", live, assessed(r, selector, "-f", dump))
			r.WriteFile(saved, "%s", r.Kubectl("get", "nodes,pods,deploy,rs,sts,pv,pvc", "-A", "-o=yaml"))
			fromKubectl := assessed(r, selector, "-f", saved)
			rig.Equal(r, "nodes by kubectl's dump", live.Lend, fromKubectl.Lend)
			r.Contains(strings.Join(fromKubectl.Assumptions, ""), "no PodDisruptionBudget")
			written, err := os.ReadFile(dump)
			r.Must(err)
			rig.Equal(r, "private words in the dump", 0, strings.Count(string(written), "private"))
			findings, _ := r.TryTide("doctor", "--as=reader")
			r.Contains(findings, "Tidegate is not installed")

			all, err := manifests.Joined()
			r.Must(errors.Join(err, r.Apply(t.Context(), all)))
			r.StartTidegate()
			r.AddPool("0", "0", func(s *v1alpha1.TideNodePoolSpec) {
				s.NodeConfigs.Reserve, s.Tide.Headroom = v1alpha1.Reserve{}, nil
				s.Tide.DrainWhen, s.Tide.DryRun = v1alpha1.DrainAlways, true
			})
			r.AwaitCondition(v1alpha1.PoolReady, "DryRun")
			would := r.Pool().Status.DryRun
			rig.Equal(r, "the dry run's nodes", live.Lend, would.Lend)
			rig.Equal(r, "the dry run's moves", live.Moves, int(would.Evictions))

			r.Patch(r.Pool(), `{"spec":{"tide":{"dryRun":false}}}`)
			r.Until("the pool has lent all that it can", func() bool {
				r.Replan()
				status := r.Pool().Status
				return status.Counts.Offline > 0 && status.Lendable.Cpu().IsZero() &&
					status.Counts.Lending+int32(len(r.NodesIn(tide.Lending))) == 0
			})
			after := readyPods()
			moved := len(slices.DeleteFunc(before, func(old corev1.Pod) bool {
				return slices.ContainsFunc(after, func(pod corev1.Pod) bool { return pod.UID == old.UID })
			}))
			lent := len(r.NodesIn(tide.Offline))
			t.Logf("assess: %d nodes and %d moves; the pool: %d and %d", len(live.Lend), live.Moves, lent, moved)
			if math.Abs(float64(lent-len(live.Lend))) > 1 || math.Abs(float64(moved-live.Moves)) > float64(moved)/10 {
				t.Errorf("assess is off by more than a node or a tenth of the moves. It keeps %+v, and the pool %+v",
					live.NotLent, r.Pool().Status.NotLent)
			}
		})
	}
}
