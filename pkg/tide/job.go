package tide

import (
	"cmp"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tidegate.dev/tidegate/api/v1alpha1"
)

// A Job counts a pod only while that has the Job's tracking finalizer. A pod that is stopped without it is neither a
// failure nor a success, starts no back-off, and is made again at once.

// JobStop is what must be done to a pod so that its stop costs its Job nothing.
type JobStop int

const (
	// JobStopAsIs is for a pod of no Job, or of one whose policy asks to fail when a pod is disrupted.
	JobStopAsIs JobStop = iota
	// JobStopUntracked takes the finalizer off.
	JobStopUntracked
	// JobStopDisowned also takes the pod from its Job once it is terminating. A Job holds even an untracked pod's exit
	// code against its FailJob rules.
	JobStopDisowned
)

// stopExitCodes are those of a container that was told to stop: a plain error, SIGKILL and SIGTERM.
var stopExitCodes = []int32{1, 128 + 9, 128 + 15}

// JobStopFor reads a Job's failure policy in order, as the Job controller does. It takes nil for a Job that is not known.
func JobStopFor(job *batchv1.Job) JobStop {
	if job == nil || job.Spec.PodFailurePolicy == nil {
		return JobStopUntracked
	}
	stop := JobStopUntracked
	for _, rule := range job.Spec.PodFailurePolicy.Rules {
		failsJob := rule.Action == batchv1.PodFailurePolicyActionFailJob
		switch onDisruption := slices.ContainsFunc(rule.OnPodConditions, matchesDisruption); {
		case onDisruption && (failsJob || rule.Action == batchv1.PodFailurePolicyActionFailIndex):
			return JobStopAsIs
		case onDisruption:
			return stop
		case failsJob && matchesStopExitCode(rule.OnExitCodes):
			stop = JobStopDisowned
		}
	}
	return stop
}

func matchesDisruption(pattern batchv1.PodFailurePolicyOnPodConditionsPattern) bool {
	return pattern.Type == corev1.DisruptionTarget && cmp.Or(pattern.Status, corev1.ConditionTrue) == corev1.ConditionTrue
}

func matchesStopExitCode(codes *batchv1.PodFailurePolicyOnExitCodesRequirement) bool {
	return codes != nil && slices.ContainsFunc(stopExitCodes, func(code int32) bool {
		return slices.Contains(codes.Values, code) == (codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn)
	})
}

// JobOf returns the pod's controller if that is a Job, and otherwise nil.
func JobOf(pod *corev1.Pod) *metav1.OwnerReference {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || owner.Kind != "Job" || owner.APIVersion != batchv1.SchemeGroupVersion.String() {
		return nil
	}
	return owner
}

// Tracked reports whether the pod's Job will count how it ends.
func Tracked(pod *corev1.Pod) bool {
	return slices.Contains(pod.Finalizers, batchv1.JobTrackingFinalizer)
}

// Untracked reports whether Tidegate has taken the finalizer off the pod.
func Untracked(pod *corev1.Pod) bool { return pod.Annotations[v1alpha1.AnnotationUntracked] != "" }

// UntrackedSince is when it did so, or zero if that cannot be read.
func UntrackedSince(pod *corev1.Pod) time.Time {
	since, _ := time.Parse(time.RFC3339, pod.Annotations[v1alpha1.AnnotationUntracked])
	return since
}

// Untrack returns a tracked pod without the finalizer, and with the annotation that says whose doing that is.
func Untrack(pod *corev1.Pod, now time.Time) *corev1.Pod {
	out := WithAnnotation(pod, v1alpha1.AnnotationUntracked, now.UTC().Format(time.RFC3339))
	out.Finalizers = slices.DeleteFunc(slices.Clone(pod.Finalizers),
		func(finalizer string) bool { return finalizer == batchv1.JobTrackingFinalizer })
	return out
}

// Retrack undoes Untrack, for a pod that was not stopped after all.
func Retrack(pod *corev1.Pod) *corev1.Pod {
	out := WithAnnotation(pod, v1alpha1.AnnotationUntracked, "")
	if !Tracked(pod) {
		out.Finalizers = append(slices.Clip(pod.Finalizers), batchv1.JobTrackingFinalizer)
	}
	return out
}

// Disown returns the pod without its Job. The pod must be terminating, or the Job would adopt it again.
func Disown(pod *corev1.Pod) *corev1.Pod {
	out := *pod
	out.OwnerReferences = withoutController(pod.OwnerReferences)
	return &out
}

// runsOnce reports whether nobody will run the pod's work again if it is stopped.
func runsOnce(pod *corev1.Pod) bool {
	owner, labels := metav1.GetControllerOfNoCopy(pod), pod.Labels
	switch {
	case DriverOf(pod) != "" || labels["spark-role"] == "executor" || labels["ray.io/node-type"] == "worker":
		return false // its driver or head makes another
	case owner == nil:
		return true
	case slices.Contains([]string{"Job", "ReplicaSet", "StatefulSet"}, owner.Kind):
		return false
	}
	return labels["spark-role"] == "driver" || labels["ray.io/node-type"] == "head" ||
		labels["workflows.argoproj.io/workflow"] != "" || labels["tekton.dev/taskRun"] != "" || KueuePlainPod(pod) ||
		slices.Contains([]string{"Workflow", "TaskRun"}, owner.Kind)
}

// KueuePlainPod reports whether Kueue manages the pod itself, and not its owner. It deletes such a pod when its
// Workload loses its admission.
func KueuePlainPod(pod *corev1.Pod) bool { return pod.Labels["kueue.x-k8s.io/managed"] == "true" }

// FromKueue reports whether Kueue has let the pod in. It labels the pods of every workload that it admits.
func FromKueue(pod *corev1.Pod) bool {
	return pod.Labels["kueue.x-k8s.io/podset"] != "" || KueuePlainPod(pod)
}
