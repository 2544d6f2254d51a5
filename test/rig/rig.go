// Package rig is what the end-to-end tests and the benchmarks share: a sandbox, and short ways to
// set it up and wait on it. Every helper fails the test instead of returning an error.
package rig

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/internal/sandbox"
	"tidegate.dev/tidegate/pkg/tide/tidetest"
)

// Root is the root of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Cluster is a sandbox with the controller and the scheduler.
type Cluster struct {
	*sandbox.Sandbox
	Controller, Scheduler *sandbox.Process
	// MetricsAddress serves the controller's metrics over plain HTTP.
	MetricsAddress string
}

// StartCluster runs the binaries that make has built. TIDEGATE_KUBE_DIR picks another Kubernetes.
func StartCluster(ctx context.Context, controllerArgs ...string) (*Cluster, error) {
	log.SetLogger(klog.Background())
	s, err := sandbox.Start(ctx,
		sandbox.Options{BinDir: filepath.Join(Root(), "bin"), KubeDir: os.Getenv("TIDEGATE_KUBE_DIR")})
	if err != nil {
		return nil, err
	}
	c := &Cluster{Sandbox: s}
	addresses, err := sandbox.FreeAddresses(ctx, 1)
	if err == nil {
		c.MetricsAddress = addresses[0]
		c.Controller, err = s.StartController(ctx,
			append([]string{"--metrics-bind-address=" + c.MetricsAddress, "--metrics-secure=false"}, controllerArgs...)...)
	}
	if err == nil {
		c.Scheduler, err = s.StartScheduler(ctx)
	}
	if err != nil {
		s.Stop()
		return nil, err
	}
	return c, nil
}

// Rig is one test's part of a cluster: a namespace, and a pool of the same name.
type Rig struct {
	*Cluster
	T    testing.TB
	Name string
	// Patience is how long a condition may take. Unset, it is far above what a test needs, for slow machines.
	Patience time.Duration
}

var (
	serial   atomic.Int32
	notLabel = regexp.MustCompile(`[^a-z0-9]+`)
)

// Alone gives a test a cluster of its own.
func Alone(tb testing.TB, controllerArgs ...string) *Rig {
	tb.Helper()
	c, err := StartCluster(tb.Context(), controllerArgs...)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(c.Stop)
	return newRig(tb, c)
}

// Bare gives a test a cluster on which none of Tidegate's binaries runs yet.
func Bare(tb testing.TB, o sandbox.Options) *Rig {
	tb.Helper()
	log.SetLogger(klog.Background())
	s, err := sandbox.Start(tb.Context(), o)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(s.Stop)
	return newRig(tb, &Cluster{Sandbox: s})
}

// On gives a test a namespace in a sandbox that outlives it, and removes nothing.
func On(tb testing.TB, s *sandbox.Sandbox) *Rig {
	tb.Helper()
	return newRig(tb, &Cluster{Sandbox: s})
}

// StartTidegate starts the controller and the scheduler on a Bare cluster.
func (r *Rig) StartTidegate() {
	r.T.Helper()
	var err error
	r.Controller, err = r.StartController(r.T.Context())
	r.Must(err)
	r.Scheduler, err = r.StartScheduler(r.T.Context())
	r.Must(err)
}

// In gives a test its part of a cluster that others use too.
func In(tb testing.TB, c *Cluster) *Rig {
	tb.Helper()
	var r *Rig
	tb.Cleanup(func() {
		if r != nil {
			r.clear() // after a failure has been described
		}
	})
	r = newRig(tb, c)
	return r
}

func newRig(tb testing.TB, c *Cluster) *Rig {
	tb.Helper()
	name := notLabel.ReplaceAllString(strings.ToLower(strings.TrimPrefix(tb.Name(), "Test")), "")
	r := &Rig{Cluster: c, T: tb, Name: fmt.Sprintf("%.16s%d", name, serial.Add(1))}
	r.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: r.Name}})
	tb.Cleanup(func() {
		if tb.Failed() {
			tb.Log(r.describe())
		}
	})
	return r
}

// clear removes what would otherwise keep the shared cluster busy.
func (r *Rig) clear() {
	ctx := context.Background()
	for _, kind := range []client.Object{&v1alpha1.Rollout{}, &v1alpha1.UnitedDeployment{}, &appsv1.Deployment{}, &appsv1.ReplicaSet{}, &appsv1.StatefulSet{}, &appsv1.DaemonSet{}, &batchv1.Job{}} {
		r.Must(r.Client.DeleteAllOf(ctx, kind, client.InNamespace(r.Name),
			client.PropagationPolicy(metav1.DeletePropagationBackground)))
	}
	r.Must(r.Client.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(r.Name), client.GracePeriodSeconds(0)))
	r.Must(r.Client.DeleteAllOf(ctx, &corev1.Node{}, client.MatchingLabels{tidetest.PoolLabel: r.Name}))
	r.Must(
		client.IgnoreNotFound(r.Client.Delete(ctx, &v1alpha1.TideNodePool{ObjectMeta: metav1.ObjectMeta{Name: r.Name}})))
}

// describe is what a failed test prints.
func (r *Rig) describe() string {
	pods, _ := r.kubectl(context.Background(), "get", "pods,deployments,statefulsets", "-o=wide", "--no-headers")
	events, _ := r.kubectl(context.Background(), "get", "events", "--field-selector=type=Warning")
	nodes, _ := r.kubectl(context.Background(), "get", "nodes", "-l", tidetest.PoolLabel+"="+r.Name,
		`-o=custom-columns=NAME:.metadata.name,TAINTS:.spec.taints[*].key,RECORD:.metadata.annotations.tidegate\.dev/record`)
	passed, _ := r.kubectl(context.Background(), "get", "tnp", r.Name, "-o=jsonpath={.status.passedOver}")
	statuses, _ := r.kubectl(context.Background(), "get", "ud,rollouts",
		`-o=jsonpath={range .items[*]}{.metadata.annotations}{.status}{"\n"}{end}`)
	if r.Controller == nil || r.Scheduler == nil {
		return fmt.Sprintf("\n%.4000s\n%.2000s\n%.4000s", pods, events, nodes)
	}
	var logged []string
	for line := range strings.Lines(r.Controller.Tail(5000)) {
		if strings.Contains(line, r.Name) {
			logged = append(logged, fmt.Sprintf("%.300s\n", strings.TrimSpace(line)))
		}
	}
	return fmt.Sprintf("\n%.4000s\n%.2000s\n%.4000s\n%s\n%.6000s\ncontroller:\n%s\nscheduler:\n%s",
		pods, events, nodes, passed, statuses, strings.Join(logged[max(0, len(logged)-12):], ""), r.Scheduler.Tail(3))
}

// Must fails the test on an error.
func (r *Rig) Must(err error) {
	r.T.Helper()
	if err != nil {
		r.T.Fatal(err)
	}
}

// Create creates objects.
func (r *Rig) Create(objs ...client.Object) {
	r.T.Helper()
	for _, obj := range objs {
		r.Must(r.Client.Create(r.T.Context(), obj))
	}
}

// Delete deletes an object.
func (r *Rig) Delete(obj client.Object) {
	r.T.Helper()
	r.Must(r.Client.Delete(r.T.Context(), obj))
}

// Patch applies a merge patch, made from a format.
func (r *Rig) Patch(obj client.Object, format string, args ...any) {
	r.T.Helper()
	r.Must(r.Client.Patch(r.T.Context(), obj, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))))
}

// Meta names an object in the test's namespace.
func (r *Rig) Meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: r.Name, Name: name}
}

// Get reads the object of that name, in the test's namespace if its kind has one.
func Get[T any, P interface {
	*T
	client.Object
}](r *Rig, name string) P {
	r.T.Helper()
	obj := P(new(T))
	r.Must(r.Client.Get(r.T.Context(), client.ObjectKey{Namespace: r.Name, Name: name}, obj))
	return obj
}

func (r *Rig) patience() time.Duration { return max(r.Patience, time.Minute) }

// Await waits until get returns want.
func Await[T any](r *Rig, what string, want T, get func() T) {
	r.T.Helper()
	patience := r.patience()
	deadline := time.Now().Add(patience)
	for pause := 20 * time.Millisecond; ; pause = min(pause*5/4, 250*time.Millisecond) {
		diff := cmp.Diff(want, get(), cmpopts.EquateEmpty())
		if diff == "" {
			return
		}
		if time.Now().After(deadline) {
			r.T.Fatalf("%s, after %s (-want +got):\n%s", what, patience, diff)
		}
		if r.Cluster != nil && r.Controller != nil {
			r.Must(r.Controller.Failed())
		}
		time.Sleep(pause)
	}
}

// Until waits until a condition holds.
func (r *Rig) Until(what string, holds func() bool) {
	r.T.Helper()
	Await(r, what, true, holds)
}

// Equal checks a value now.
func Equal[T any](r *Rig, what string, want, got T) {
	r.T.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		r.T.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
