package workload

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	deploymentutil "k8s.io/kubernetes/pkg/controller/deployment/util"
	"k8s.io/utils/ptr"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
)

// MaxSurge is a Deployment's, with the default and the rounding of its controller.
func MaxSurge(d *appsv1.Deployment) int {
	if d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return 0
	}
	rolling := cmp.Or(d.Spec.Strategy.RollingUpdate, &appsv1.RollingUpdateDeployment{})
	return tide.Scale(cmp.Or(rolling.MaxSurge, new(intstr.FromString("25%"))), replicas(d.Spec.Replicas), true)
}

// ReplicaSetOf returns the Deployment's ReplicaSet of that name, or nil if it is gone or going.
func (x *Index) ReplicaSetOf(d *appsv1.Deployment, name string) *appsv1.ReplicaSet {
	for _, rs := range x.children[d.UID] {
		if rs.Name == name && rs.DeletionTimestamp == nil {
			return rs
		}
	}
	return nil
}

// HasOtherRevision reports whether the owner of a ReplicaSet wants or has pods in another. It takes nil for none.
func (x *Index) HasOtherRevision(rs *appsv1.ReplicaSet) bool {
	if rs == nil {
		return false
	}
	owner := metav1.GetControllerOfNoCopy(rs)
	return owner != nil && slices.ContainsFunc(x.children[owner.UID], func(other *appsv1.ReplicaSet) bool {
		return other.UID != rs.UID && (replicas(other.Spec.Replicas) > 0 || other.Status.Replicas > 0)
	})
}

// Releasing reports whether the owner is replacing its pods itself, or has yet to act on an edit.
func (x *Index) Releasing(o *Owner) bool {
	if x.HasOtherRevision(o.ReplicaSet) {
		return true // under any owner, such as the active and the preview pods of a blue-green release
	}
	if d := o.Deployment; d != nil && o.ReplicaSet != nil {
		return d.Status.ObservedGeneration < d.Generation || replicas(o.ReplicaSet.Spec.Replicas) != replicas(d.Spec.Replicas)
	}
	sts := o.StatefulSet
	if sts == nil {
		return false
	}
	unobserved := sts.Status.ObservedGeneration < sts.Generation
	revised := sts.Status.CurrentRevision != sts.Status.UpdateRevision
	if sts.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		// A revision is staged, and each pod that is evicted would come back upgraded.
		return unobserved || revised && sts.Status.UpdatedReplicas < sts.Status.Replicas
	}
	rolling := ptr.Deref(sts.Spec.UpdateStrategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{})
	held := ptr.Deref(rolling.Partition, 0)
	return unobserved || revised && int(sts.Status.UpdatedReplicas+held) < replicas(sts.Spec.Replicas)
}

// PodsToCome counts the online pods that each Deployment is about to make. A release that has made no progress since
// then is about to make none.
func (x *Index) PodsToCome(pools tide.Pools, since time.Time) map[*appsv1.Deployment]int {
	counts := map[*appsv1.Deployment]int{}
	for uid, d := range x.deployments {
		count := podsToCome(d, since)
		if count <= 0 || len(x.children[uid]) == 0 {
			continue
		}
		template := &x.children[uid][0].Spec.Template
		pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		if pod.Namespace = d.Namespace; pools.SideOf(pod) == tide.OnlineSide {
			counts[d] = count
		}
	}
	return counts
}

func podsToCome(d *appsv1.Deployment, since time.Time) int {
	if d.Status.ObservedGeneration < d.Generation {
		return replicas(d.Spec.Replicas) // the edit may be a release
	}
	refused := deploymentutil.GetDeploymentCondition(d.Status, appsv1.DeploymentReplicaFailure) != nil
	progress := LastProgress(d)
	stalled := d.Status.Replicas > d.Status.UpdatedReplicas && progress.Before(since)
	if refused || stalled || progress.IsZero() {
		return 0
	}
	return replicas(d.Spec.Replicas) - int(d.Status.UpdatedReplicas)
}

// LastProgress is when a Deployment's release last got further, or zero if its status does not say.
func LastProgress(d *appsv1.Deployment) time.Time {
	progressing := deploymentutil.GetDeploymentCondition(d.Status, appsv1.DeploymentProgressing)
	return ptr.Deref(progressing, appsv1.DeploymentCondition{}).LastUpdateTime.Time
}

// AwaitsRollback reports whether the pod is of a revision that its StatefulSet has gone back on. The status then names
// one revision as both current and next, so that Releasing sees none.
func AwaitsRollback(pod *corev1.Pod, o *Owner) bool {
	sts, revision := o.StatefulSet, pod.Labels[appsv1.ControllerRevisionHashLabelKey]
	return sts != nil && revision != "" && revision != sts.Status.UpdateRevision &&
		sts.Status.CurrentRevision == sts.Status.UpdateRevision
}

// ReplicaFailure returns the condition in which a ReplicaSet says that it cannot make a pod, or nil.
func ReplicaFailure(rs *appsv1.ReplicaSet) *appsv1.ReplicaSetCondition {
	for i, c := range rs.Status.Conditions {
		if c.Type == appsv1.ReplicaSetReplicaFailure && c.Status == corev1.ConditionTrue && c.Reason == "FailedCreate" {
			return &rs.Status.Conditions[i]
		}
	}
	return nil
}

// MayRunTwice reports whether the pod's replacement may run beside it for a while. The planner looks at
// affinity and quotas besides, which depend on other pods.
func (x *Index) MayRunTwice(pod *corev1.Pod, o *Owner) bool {
	// Under any other owner of ReplicaSets, such as an Argo Rollout, a budget would count the service twice.
	if o.Deployment == nil || o.ReplicaSet == nil || o.ReplicaSet.Spec.Template.Spec.NodeName != "" {
		return false
	}
	// A claim that is not from a template stays allocated to the old pod's node for as long as that pod runs.
	named := func(claim corev1.PodResourceClaim) bool { return claim.ResourceClaimName != nil }
	// A WorkloadSpread would count the old pod, and send its replacement to the overflow subset.
	return MaxSurge(o.Deployment) > 0 && pod.Annotations[v1alpha1.AnnotationWorkloadSpread] == "" &&
		!slices.ContainsFunc(pod.Spec.ResourceClaims, named) &&
		!slices.ContainsFunc(x.AutoscalersOf(o), scalesUpForAnExtraPod) &&
		!slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return x.heldByOneNode(pod, v) })
}

// scalesUpForAnExtraPod reports whether an autoscaler has a metric that may not divide among pods. It multiplies
// such a metric by the pods that it finds, so one more would raise the service's size for good.
func scalesUpForAnExtraPod(hpa *autoscalingv2.HorizontalPodAutoscaler) bool {
	return slices.ContainsFunc(hpa.Spec.Metrics, func(m autoscalingv2.MetricSpec) bool {
		switch {
		case m.Resource != nil:
			return m.Resource.Name != corev1.ResourceCPU
		case m.ContainerResource != nil:
			return m.ContainerResource.Name != corev1.ResourceCPU
		case m.Object != nil:
			return m.Object.Target.Type == autoscalingv2.ValueMetricType
		case m.External != nil:
			return m.External.Target.Type == autoscalingv2.ValueMetricType
		}
		return m.Pods != nil // it may count requests, which divide, or latency, which does not
	})
}

// AutoscalersOf returns those that scale the owner's service, or its Deployment.
func (x *Index) AutoscalersOf(o *Owner) []*autoscalingv2.HorizontalPodAutoscaler {
	if d := o.Deployment; d != nil {
		return slices.Concat(x.autoscalers[o.Service], x.autoscalers[ServiceName("Deployment", d.Namespace, d.Name)])
	}
	return x.autoscalers[o.Service]
}
