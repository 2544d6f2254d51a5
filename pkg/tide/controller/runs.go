package controller

import (
	"context"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/retry"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/act"
	"tidegate.dev/tidegate/pkg/tide/batch"
)

// runLog keeps on Jobs and CronJobs what is learned of their run times. It writes apart from the plans, and after a surge.
type runLog struct {
	// client must read past any cache.
	client   client.Client
	clock    clock.PassiveClock
	recorder events.EventRecorder
	reclaims *tide.ReclaimActivity
	queue    workqueue.TypedDelayingInterface[corev1.ObjectReference]

	mu    sync.Mutex
	notes map[corev1.ObjectReference][]runNote
}

type runNote struct {
	at    time.Time
	write func(metav1.Object)
}

const (
	// gatherRuns lets the pods of one Job that end together cost one write.
	gatherRuns = time.Second
	// A write that fails is tried again after retryRuns, until its first note is as old as forgetRuns.
	retryRuns, forgetRuns = 10 * time.Second, 5 * time.Minute
)

func (l *runLog) add(owner corev1.ObjectReference, write func(metav1.Object)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.notes[owner] = append(l.notes[owner], runNote{l.clock.Now(), write})
	l.queue.AddAfter(owner, gatherRuns)
}

// stopped notes a pod that has lost its work. One that saves has lost little, and tells nothing of its run time.
func (l *runLog) stopped(pod *tide.Pod) {
	owner, now := tide.JobOf(pod.Pod), l.clock.Now()
	if owner != nil && pod.CheckpointInterval == 0 {
		stop := batch.Stop{Created: pod.CreationTimestamp.Time, At: now, Ran: pod.Unsaved(now)}
		l.add(referenceTo(owner, pod.Namespace), func(job metav1.Object) { batch.NoteStop(job, stop) })
	}
}

// Start implements manager.Runnable.
func (l *runLog) Start(ctx context.Context) error {
	context.AfterFunc(ctx, l.queue.ShutDown)
	for {
		owner, shutDown := l.queue.Get()
		if shutDown {
			return nil
		}
		l.flush(ctx, owner)
		l.queue.Done(owner)
	}
}

func (l *runLog) flush(ctx context.Context, owner corev1.ObjectReference) {
	l.mu.Lock()
	notes := l.notes[owner]
	l.mu.Unlock()
	if len(notes) == 0 {
		return
	}
	if wait := l.reclaims.Wait(notes[0].at, l.clock.Now()); wait > 0 {
		l.queue.AddAfter(owner, wait)
		return
	}
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error { return l.write(ctx, owner, notes) })
	if client.IgnoreNotFound(err) != nil {
		log.FromContext(ctx).
			Error(err, "Noting a run time", "kind", owner.Kind, "owner", klog.KRef(owner.Namespace, owner.Name))
		if l.clock.Since(notes[0].at) < forgetRuns {
			l.queue.AddAfter(owner, retryRuns)
			return
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.notes[owner] = l.notes[owner][len(notes):]; len(l.notes[owner]) == 0 {
		delete(l.notes, owner)
	}
}

func (l *runLog) write(ctx context.Context, owner corev1.ObjectReference, notes []runNote) error {
	ctx, cancel := context.WithTimeout(ctx, act.CallTimeout)
	defer cancel()
	old := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: owner.APIVersion, Kind: owner.Kind}}
	key := client.ObjectKey{Namespace: owner.Namespace, Name: owner.Name}
	if err := l.client.Get(ctx, key, old); err != nil || old.UID != owner.UID {
		return err
	}
	noted := old.DeepCopy()
	for _, note := range notes {
		note.write(noted)
	}
	if maps.Equal(old.Annotations, noted.Annotations) {
		return nil
	}
	patch := client.MergeFromWithOptions(old, client.MergeFromWithOptimisticLock{})
	if err := l.client.Patch(ctx, noted, patch); err != nil {
		return err
	}
	if advice := batch.Advice(noted); advice != "" {
		l.recorder.Eventf(&owner, nil, corev1.EventTypeWarning, "KeepsLosingWork", "Evict", cutNote, advice)
	}
	return nil
}

// recordSuccess accounts for an offline pod that has just finished its work on a pool's node.
func (r *reconciler) recordSuccess(obj *corev1.Pod) {
	pools, pool := r.poolUnder(obj)
	if pool == nil || pools.SideOf(obj) != tide.OfflineSide {
		return
	}
	pod := pools.NewPod(obj)
	r.ledger.Succeeded(pool.Name, pod)
	owner := tide.JobOf(obj)
	if owner == nil {
		return
	}
	job, err := r.factory.Batch().V1().Jobs().Lister().Jobs(pod.Namespace).Get(owner.Name)
	if ran := r.clock.Since(pod.Bound); err == nil && batch.CronJobOf(job) != "" {
		cronJob := referenceTo(metav1.GetControllerOfNoCopy(job), pod.Namespace)
		r.runs.add(cronJob, func(obj metav1.Object) { batch.NoteRun(obj, ran) })
	}
}
