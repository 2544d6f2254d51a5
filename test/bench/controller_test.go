package bench

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/internal/sandbox"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/tidetest"
	"tidegate.dev/tidegate/test/rig"
)

// large is the real controller beside an API server alone, which holds the night cluster of 5,000 nodes. The
// benchmark plays the scheduler and the kubelets, so that what it times is Tidegate's own part.
type large struct {
	*rig.Rig
	nodes []*corev1.Node
	// changes brings each write to a node.
	changes <-chan watch.Event
	serial  int
}

const largeNodes = 5000

func newLarge(b *testing.B) *large {
	b.Helper()
	l := &large{Rig: rig.Alone(b, "--leader-elect")}
	l.Patience = 15 * time.Minute
	for _, name := range []string{"kwok", "kube-scheduler", "kube-controller-manager", "scheduler", "controller"} {
		l.Processes()[name].Kill()
	}
	l.Must(client.IgnoreNotFound(l.Client.Delete(b.Context(), l.lease())))
	l.Name = metav1.NamespaceDefault
	c := newNightCluster(l.Name, largeNodes)
	l.nodes = c.nodes
	l.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: batchNamespace}})
	l.fillEtcd(c.Objects)
	awaitQuiet(l.Rig)
	return l
}

func (*large) lease() *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.Namespace, Name: "tidegate-controller"}}
}

// fillEtcd stores objects directly. Going through the API server would take many minutes and measure nothing.
func (l *large) fillEtcd(objects []runtime.Object) {
	etcd, err := clientv3.New(clientv3.Config{Endpoints: []string{l.Etcd()}})
	l.Must(err)
	defer etcd.Close()
	codec := protobuf.NewSerializer(l.Client.Scheme(), l.Client.Scheme())
	for chunk := range slices.Chunk(objects, 100) {
		var ops []clientv3.Op
		for _, item := range chunk {
			obj, _ := item.(client.Object)
			gvk, err := apiutil.GVKForObject(obj, l.Client.Scheme())
			l.Must(err)
			obj.GetObjectKind().SetGroupVersionKind(gvk)
			obj.SetCreationTimestamp(metav1.Now())
			raw, err := runtime.Encode(codec, obj)
			l.Must(err)
			resource := strings.Replace(strings.ToLower(gvk.Kind)+"s", "nodes", "minions", 1)
			ops = append(ops, clientv3.OpPut(path.Join("/registry", resource, obj.GetNamespace(), obj.GetName()), string(raw)))
		}
		_, err := etcd.Txn(l.T.Context()).Then(ops...).Commit()
		l.Must(err)
	}
}

// refusePod makes a pod that needs a whole node, and says that a scheduler has refused it.
func (l *large) refusePod() *corev1.Pod {
	l.serial++
	name := fmt.Sprint("whole-", l.serial)
	pod := l.Run(name, "", tidetest.OnlinePod(name, fmt.Sprint(nodeCPUs)))
	pod.Status.Conditions = unschedulable
	l.Must(l.Client.Status().Update(l.T.Context(), pod))
	return pod
}

// awaitNode returns the next node that enters a state for a pod's sake.
func (l *large) awaitNode(state tide.State, pod *corev1.Pod) string {
	for change := range l.changes {
		if node, ok := change.Object.(*corev1.Node); ok {
			if record := tide.RecordOf(node); record.State == state && strings.Contains(record.Cause, pod.Name+" ") {
				return node.Name
			}
		}
	}
	l.T.Fatal("the watch of the nodes has ended")
	return ""
}

func (l *large) watchNodes() {
	list, err := l.Clientset.CoreV1().Nodes().List(l.T.Context(), metav1.ListOptions{Limit: 1})
	l.Must(err)
	w, err := watchtools.NewRetryWatcherWithContext(l.T.Context(), list.ResourceVersion,
		&cache.ListWatch{WatchFuncWithContext: l.Clientset.CoreV1().Nodes().Watch})
	l.Must(err)
	l.T.Cleanup(w.Stop)
	l.changes = w.ResultChan()
}

// added is the time that Tidegate adds to a reclaim, in seconds.
type added struct {
	// choosing lasts until the node is Reclaiming, and evicting from then until the last eviction.
	choosing, evicting float64
	// opening lasts from the last pod's end until the node is Online.
	opening float64
}

func (a added) total() float64 { return a.choosing + a.evicting + a.opening }

// serve stops the batch pods as they are evicted, and binds the pod once its node is back.
func (l *large) serve(pod *corev1.Pod, since time.Time) (a added) {
	ctx, node := l.T.Context(), l.awaitNode(tide.Reclaiming, pod)
	a.choosing = time.Since(since).Seconds()
	var batch corev1.PodList
	l.Until("the batch pods are evicted", func() bool {
		l.Must(l.Client.List(ctx, &batch, client.MatchingFields{"spec.nodeName": node}))
		return !slices.ContainsFunc(batch.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp == nil })
	})
	a.evicting = time.Since(since).Seconds() - a.choosing
	workqueue.ParallelizeUntil(ctx, podsPerNode, len(batch.Items), func(i int) {
		if err := l.Client.Delete(ctx, &batch.Items[i], client.GracePeriodSeconds(0)); err != nil {
			l.T.Error(err)
		}
	})
	stopped := time.Now()
	l.awaitNode(tide.Online, pod)
	a.opening = time.Since(stopped).Seconds()
	binding := &corev1.Binding{ObjectMeta: l.Meta(pod.Name), Target: corev1.ObjectReference{Name: node}}
	l.Must(l.Clientset.CoreV1().Pods(l.Name).Bind(ctx, binding, metav1.CreateOptions{}))
	return a
}

// churn edits a node ten times a second, which keeps the controller searching for drains.
func (l *large) churn(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"churn":"%d"}}}`, time.Now().UnixNano())
		_, _ = l.Clientset.CoreV1().Nodes().Patch(ctx, l.nodes[0].Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}, 100*time.Millisecond)
}

// serveInTurn times 20 pods, each at another point of the controller's cycle.
func (l *large) serveInTurn(b *testing.B, unit string) {
	b.Helper()
	var runs, choosing, evicting, opening []float64
	for i := range 20 {
		time.Sleep(time.Second + time.Duration(i)*97*time.Millisecond)
		pod := l.refusePod()
		a := l.serve(pod, time.Now())
		runs, choosing = append(runs, a.total()), append(choosing, a.choosing)
		evicting, opening = append(evicting, a.evicting), append(opening, a.opening)
	}
	b.Logf("%s, medians: choosing %.2f s, evicting %.2f s, opening %.2f s",
		unit, median(choosing), median(evicting), median(opening))
	report(b, unit+"-s", runs)
	atMost(b, unit+"-p95-s", slices.Sorted(slices.Values(runs))[len(runs)*95/100-1], 1)
}

func BenchmarkController(b *testing.B) {
	l := newLarge(b)
	l.Must(l.Controller.Restart())
	l.Until("the controller has planned", func() bool {
		return l.Metric(l.MetricsAddress, "tidegate_plan_duration_seconds_count") > 0
	})
	l.watchNodes()
	pool := poolAtNight()
	pool.Spec.Tide.LendAfter.Duration = time.Hour // the drains are searched for in every plan, and none starts
	start := time.Now()
	l.Create(pool)
	<-l.changes
	pod := l.refusePod()
	b.ReportMetric(l.serve(pod, time.Now()).total(), "while-marking-s")
	served := time.Now()
	l.Must(l.Client.Get(b.Context(), client.ObjectKeyFromObject(pool), pool))
	if meta.IsStatusConditionTrue(pool.Status.Conditions, v1alpha1.PoolReady) {
		b.Error("the reclaim waited until every node was marked")
	}
	l.Kubectl("wait", "tnp/"+nightPool, "--for=condition=Ready", "--timeout=15m")
	b.ReportMetric(time.Since(start).Seconds(), "marking-s")
	time.Sleep(time.Until(served.Add(2*time.Minute + 5*time.Second))) // a plan looks at the reclaimed node once more
	for patches := -1.0; patches != apiWrites(l.Rig)["PATCH pods"]; time.Sleep(30 * time.Second) {
		patches = apiWrites(l.Rig)["PATCH pods"] // a new pool is not idle until its services have their deletion costs
	}
	if strings.Contains(l.Controller.Tail(100), "Updating the pod failed") {
		b.Fatal("the deletion costs are refused:", l.Controller.Tail(1))
	}
	awaitQuiet(l.Rig)
	b.ReportMetric(apiWrites(l.Rig)["PATCH pods"], "costs")
	l.measureIdle(b)
	atMost(b, "live-MiB", l.Metric(l.MetricsAddress, "go_gc_heap_live_bytes")/(1<<20), 512)

	l.watchNodes()
	l.serveInTurn(b, "one-pod")
	ctx, stop := context.WithCancel(b.Context())
	go l.churn(ctx)
	l.serveInTurn(b, "one-pod-busy")
	stop()
	atMost(b, "peak-MiB", peakMiB(l.Rig, l.Controller), 1024)
	l.Must(l.Client.Get(b.Context(), client.ObjectKeyFromObject(pool), pool))
	atMost(b, "pool-KiB", float64(len(rig.Raw(l.Rig, pool).Raw))/1024, 512)
	l.measureTakeover(b)
}

// measureIdle lasts long enough to hold one of the collections that Go forces every two minutes.
func (l *large) measureIdle(b *testing.B) {
	b.Helper()
	const idle = 2 * time.Minute
	cpu, writes, start := cpuSeconds(l.Rig, l.Controller), apiWrites(l.Rig), time.Now()
	// A kubelet with nothing new to say writes its Node every five minutes.
	for ticks, i := time.Tick(5*time.Minute/largeNodes), 0; time.Since(start) < idle; i++ {
		patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Ready","lastHeartbeatTime":%q}]}}`,
			(<-ticks).Format(time.RFC3339))
		_, err := l.Clientset.CoreV1().Nodes().PatchStatus(b.Context(), l.nodes[i].Name, patch)
		l.Must(err)
	}
	atMost(b, "idle-%core", 100*(cpuSeconds(l.Rig, l.Controller)-cpu)/idle.Seconds(), 2)
	writes = since(writes, apiWrites(l.Rig))
	delete(writes, "PATCH nodes status")
	b.Log("idle writes:", ranked(writes))
	b.ReportMetric(total(writes), "idle-writes")
}

// measureTakeover kills the leader while a pod waits, three times.
func (l *large) measureTakeover(b *testing.B) {
	b.Helper()
	var runs []float64
	for leader := l.Controller; len(runs) < 3; {
		standby, err := l.StartController(b.Context(), "--leader-elect")
		l.Must(err)
		l.Until("the standby has its caches", func() bool { return peakMiB(l.Rig, standby) > 400 })
		awaitQuiet(l.Rig)
		leader.Kill()
		lease, pod := l.lease(), l.refusePod()
		holder := func() string {
			l.Must(l.Client.Get(b.Context(), client.ObjectKeyFromObject(lease), lease))
			return *lease.Spec.HolderIdentity
		}
		dead := holder()
		l.Until("the standby has the lease", func() bool { return holder() != dead })
		runs, leader = append(runs, l.serve(pod, lease.Spec.AcquireTime.Time).total()), standby
	}
	report(b, "takeover-s", runs)
	atMost(b, "takeover-s", median(runs), 2)
}
