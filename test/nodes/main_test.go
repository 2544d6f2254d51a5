// Package nodes tests the release's image and install.yaml on real kubelets. Run it with make test-nodes.
package nodes

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/internal/sandbox"
	"tidegate.dev/tidegate/internal/sandbox/kubelets"
	"tidegate.dev/tidegate/pkg/tide/tidetest"
	"tidegate.dev/tidegate/test/rig"
)

var cluster *sandbox.Sandbox

func TestMain(m *testing.M) {
	log.SetLogger(klog.Background())
	ctx := context.Background()
	err := kubelets.Isolate()
	if err == nil {
		cluster, err = kubelets.Start(ctx, sandbox.Options{BinDir: filepath.Join(rig.Root(), "bin")})
	}
	if err == nil {
		err = kubelets.Install(ctx, cluster)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(m.Run())
}

// onNodes labels the nodes for the test's pool, and leaves them without pods or pools. The tests take turns.
func onNodes(t *testing.T) *rig.Rig {
	t.Helper()
	var r *rig.Rig
	t.Cleanup(func() { // after a failure has been described
		ctx, own := context.Background(), client.InNamespace(r.Name)
		for _, kind := range []client.Object{&appsv1.Deployment{}, &batchv1.Job{}, &corev1.Pod{}, &v1alpha1.TideNodePool{}} {
			r.Must(r.Client.DeleteAllOf(ctx, kind, own, client.PropagationPolicy(metav1.DeletePropagationBackground)))
		}
		r.Until("the pods and the pool have gone", func() bool {
			var pods corev1.PodList
			var pools v1alpha1.TideNodePoolList
			r.Must(errors.Join(r.Client.List(ctx, &pods, own), r.Client.List(ctx, &pools)))
			return len(pods.Items)+len(pools.Items) == 0
		})
	})
	r = rig.On(t, cluster)
	r.Patience = kubelets.Patience
	r.Kubectl("label", "nodes", "--all", "--overwrite", tidetest.PoolLabel+"="+r.Name)
	r.Until("the namespace has its account", func() bool { return r.Kubectl("get", "serviceaccounts", "-o=name") != "" })
	return r
}

// ownPods lists Tidegate's.
func ownPods(r *rig.Rig) []corev1.Pod {
	var list corev1.PodList
	r.Must(r.Client.List(r.T.Context(), &list, client.InNamespace(sandbox.Namespace)))
	return list.Items
}
