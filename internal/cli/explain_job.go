package cli

import (
	"cmp"
	"context"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	jobutil "k8s.io/kubernetes/pkg/controller/job/util"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidegate.dev/tidegate/internal/explain"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/batch"
)

// maxPodsExplained is how many of a Job's waiting pods are explained, and how many of its running ones.
const maxPodsExplained = 2

func (a *app) explainJob(ctx context.Context, name string) (e explanation, err error) {
	job, cronJob, err := a.readJob(ctx, name)
	if err != nil {
		return e, err
	}
	selector, err := metav1.LabelSelectorAsSelector(job.Spec.Selector)
	if err != nil {
		return e, err
	}
	var pods corev1.PodList
	listErr := a.client.List(ctx, &pods, client.InNamespace(a.namespace),
		client.MatchingLabelsSelector{Selector: selector})
	events, eventsErr := a.events(ctx, a.namespace, about(jobKind.Kind, name))
	c, err := a.planOrStatus(ctx)
	if err := cmp.Or(listErr, eventsErr, err); err != nil {
		return e, err
	}

	var running, waiting []*tide.Pod
	for _, pod := range tide.Pointers(pods.Items) {
		switch {
		case tide.Finished(pod) || pod.DeletionTimestamp != nil:
		case pod.Spec.NodeName != "":
			running = append(running, c.Pools.NewPod(pod))
		default:
			waiting = append(waiting, c.Pools.NewPod(pod))
		}
	}
	e = explanation{Object: "Job " + a.namespace + "/" + name, Events: newest(events), Reasons: []string{
		fmt.Sprintf("Of its pods, %d run, %d wait and %d have succeeded.", len(running), len(waiting), job.Status.Succeeded),
	}}
	switch {
	case jobutil.IsJobFinished(job):
		e.Reasons = append(e.Reasons, "It has ended.")
		return e, nil
	case ptr.Deref(job.Spec.Suspend, false):
		e.Reasons = append(e.Reasons, "It is suspended. Under Kueue, its Workload says what it waits for.")
	}
	e.Reasons = append(e.Reasons, advice(job)...)
	for _, pods := range [][]*tide.Pod{running, waiting} {
		for _, pod := range pods[:min(len(pods), maxPodsExplained)] {
			e.Reasons = append(e.Reasons, "Pod "+pod.Name+":")
			for _, line := range append(explain.Pod(c, pod), explain.Outlook(c, pod, job, cronJob)...) {
				e.Reasons = append(e.Reasons, "  "+line)
			}
		}
	}
	return e, nil
}

// readJob returns nil for a CronJob that the Job lacks, or that cannot be read.
func (a *app) readJob(ctx context.Context, name string) (*batchv1.Job, *batchv1.CronJob, error) {
	job, cronJob := &batchv1.Job{}, &batchv1.CronJob{}
	if err := a.client.Get(ctx, client.ObjectKey{Namespace: a.namespace, Name: name}, job); err != nil {
		return nil, nil, err
	}
	key := client.ObjectKey{Namespace: a.namespace, Name: batch.CronJobOf(job)}
	if key.Name == "" || a.client.Get(ctx, key, cronJob) != nil {
		cronJob = nil
	}
	return job, cronJob, nil
}

func advice(job *batchv1.Job) []string {
	if job == nil || batch.Advice(job) == "" {
		return nil
	}
	return []string{batch.Advice(job)}
}
