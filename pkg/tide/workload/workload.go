// Package workload answers what the planner asks about a pod's owners: which service the pod belongs to,
// how large that is, what pod would replace it, and whether the two may run at once.
package workload

import (
	"cmp"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
)

// Objects are a cluster's owners of pods, and what bears on the pods that they make.
type Objects struct {
	ReplicaSets       []*appsv1.ReplicaSet
	Deployments       []*appsv1.Deployment
	StatefulSets      []*appsv1.StatefulSet
	DaemonSets        []*appsv1.DaemonSet
	Jobs              []*batchv1.Job
	UnitedDeployments []*v1alpha1.UnitedDeployment
	Autoscalers       []*autoscalingv2.HorizontalPodAutoscaler
	Quotas            []*corev1.ResourceQuota
	Claims            []*corev1.PersistentVolumeClaim
}

// Add passes over an object of any other kind.
func (o *Objects) Add(obj runtime.Object) {
	switch obj := obj.(type) {
	case *appsv1.ReplicaSet:
		o.ReplicaSets = append(o.ReplicaSets, obj)
	case *appsv1.Deployment:
		o.Deployments = append(o.Deployments, obj)
	case *appsv1.StatefulSet:
		o.StatefulSets = append(o.StatefulSets, obj)
	case *appsv1.DaemonSet:
		o.DaemonSets = append(o.DaemonSets, obj)
	case *batchv1.Job:
		o.Jobs = append(o.Jobs, obj)
	case *v1alpha1.UnitedDeployment:
		o.UnitedDeployments = append(o.UnitedDeployments, obj)
	case *autoscalingv2.HorizontalPodAutoscaler:
		o.Autoscalers = append(o.Autoscalers, obj)
	case *corev1.ResourceQuota:
		o.Quotas = append(o.Quotas, obj)
	case *corev1.PersistentVolumeClaim:
		o.Claims = append(o.Claims, obj)
	}
}

// JobsByUID indexes the Jobs.
func (o *Objects) JobsByUID() map[types.UID]*batchv1.Job { return byUID(o.Jobs) }

// Owner is a pod's controller with the chain above it.
type Owner struct {
	// Service names the top of the chain, such as "Deployment shop/web".
	Service string
	// Top refers to the last object of the chain that is known.
	Top *metav1.OwnerReference
	// Size is how many replicas the top asks for, if Sized. A LeaderWorkerSet's replicas are groups.
	Size  int
	Sized bool
	// Component is true if the top is of a kind that we do not know, and may run unlike workloads. The pod's
	// own Deployment or StatefulSet must then keep a ready pod too.
	Component bool

	// Missing is true if the controller, or a ReplicaSet's Deployment, is not there or is being deleted.
	Missing bool
	// These are set as far as the pod has them. A pod that is being replaced first has no ReplicaSet.
	ReplicaSet  *appsv1.ReplicaSet
	Deployment  *appsv1.Deployment
	StatefulSet *appsv1.StatefulSet
	// Replicas and MinReadySeconds are those of the last of these, or 0.
	Replicas        int
	MinReadySeconds int32
	// Ordered is true if the controller makes no pod while an earlier one is not ready.
	Ordered bool
}

// Index finds owners. It is not safe for concurrent use.
type Index struct {
	replicaSets  map[types.UID]*appsv1.ReplicaSet
	deployments  map[types.UID]*appsv1.Deployment
	statefulSets map[types.UID]*appsv1.StatefulSet
	// children holds each controller's ReplicaSets, and childReplicas what its workloads ask for together.
	children      map[types.UID][]*appsv1.ReplicaSet
	childReplicas map[types.UID]int
	// sizes are those of the services that a label names.
	sizes       map[string]int
	autoscalers map[string][]*autoscalingv2.HorizontalPodAutoscaler
	quotas      map[string][]*corev1.ResourceQuota
	claims      map[types.NamespacedName]*corev1.PersistentVolumeClaim

	owners map[types.UID]*Owner
}

// ServiceName is the form of Owner.Service.
func ServiceName(kind, namespace, name string) string { return kind + " " + namespace + "/" + name }

func replicas(count *int32) int { return int(ptr.Deref(count, 1)) }

// NewIndex indexes the objects.
func NewIndex(objects *Objects) *Index {
	x := &Index{
		replicaSets: byUID(objects.ReplicaSets), deployments: byUID(objects.Deployments),
		statefulSets: byUID(objects.StatefulSets), owners: map[types.UID]*Owner{},
	}
	x.indexChildren(objects)
	x.autoscalers = map[string][]*autoscalingv2.HorizontalPodAutoscaler{}
	for _, hpa := range objects.Autoscalers {
		target := ServiceName(hpa.Spec.ScaleTargetRef.Kind, hpa.Namespace, hpa.Spec.ScaleTargetRef.Name)
		x.autoscalers[target] = append(x.autoscalers[target], hpa)
	}
	x.quotas = map[string][]*corev1.ResourceQuota{}
	for _, quota := range objects.Quotas {
		x.quotas[quota.Namespace] = append(x.quotas[quota.Namespace], quota)
	}
	x.claims = make(map[types.NamespacedName]*corev1.PersistentVolumeClaim, len(objects.Claims))
	for _, claim := range objects.Claims {
		x.claims[types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}] = claim
	}
	return x
}

func byUID[T metav1.Object](objs []T) map[types.UID]T {
	index := make(map[types.UID]T, len(objs))
	for _, obj := range objs {
		index[obj.GetUID()] = obj
	}
	return index
}

func (x *Index) indexChildren(objects *Objects) {
	x.children, x.childReplicas, x.sizes = map[types.UID][]*appsv1.ReplicaSet{}, map[types.UID]int{}, map[string]int{}
	for _, rs := range objects.ReplicaSets {
		if parent := metav1.GetControllerOfNoCopy(rs); parent != nil {
			x.children[parent.UID] = append(x.children[parent.UID], rs)
			x.childReplicas[parent.UID] += replicas(rs.Spec.Replicas)
		}
	}
	for _, d := range objects.Deployments {
		if parent := metav1.GetControllerOfNoCopy(d); parent != nil {
			x.childReplicas[parent.UID] += replicas(d.Spec.Replicas)
		}
	}
	for _, sts := range objects.StatefulSets {
		if parent := metav1.GetControllerOfNoCopy(sts); parent != nil {
			x.childReplicas[parent.UID] += replicas(sts.Spec.Replicas)
			if parent.Kind == "LeaderWorkerSet" { // this StatefulSet runs one leader for each group
				x.sizes[ServiceName(parent.Kind, sts.Namespace, parent.Name)] = replicas(sts.Spec.Replicas)
			}
		}
	}
	for _, ud := range objects.UnitedDeployments {
		var allocated int32
		for _, n := range ud.Status.SubsetReplicas {
			allocated += n
		}
		x.sizes[ServiceName("UnitedDeployment", ud.Namespace, ud.Name)] = int(ptr.Deref(ud.Spec.Replicas, allocated))
	}
}

// OwnerOf returns nil for a pod that has no controller.
func (x *Index) OwnerOf(pod *tide.Pod) *Owner {
	if pod.Workload == "" {
		return nil
	}
	owner := x.owners[pod.Workload]
	if owner == nil {
		owner = x.resolve(pod.Pod)
		x.owners[pod.Workload] = owner
	}
	return owner
}

func (x *Index) resolve(pod *corev1.Pod) *Owner {
	ref := metav1.GetControllerOfNoCopy(pod)
	// Kruise's StatefulSet is ordered by default too.
	o := &Owner{Ordered: ref.Kind == "StatefulSet"}
	for ref != nil {
		o.Service, o.Top = ServiceName(ref.Kind, pod.Namespace, ref.Name), ref
		ref = x.climb(o, ref)
	}

	// A LeaderWorkerSet's workers hang from their leader's pod, and a UnitedDeployment's children may be of
	// kinds that are not read. Their labels say the same as the chain would.
	if name := pod.Labels[tide.LabelLeaderWorkerSet]; name != "" {
		o.Service, o.Component = ServiceName("LeaderWorkerSet", pod.Namespace, name), false
		o.Size, o.Sized = x.sizes[o.Service]
	}
	if name := pod.Labels[v1alpha1.LabelUnitedDeployment]; name != "" {
		service := ServiceName("UnitedDeployment", pod.Namespace, name)
		if size, ok := x.sizes[service]; ok {
			o.Service, o.Size, o.Sized, o.Component = service, size, true, false
		}
	}
	return o
}

// climb notes the object that ref names, and returns its own controller.
func (x *Index) climb(o *Owner, ref *metav1.OwnerReference) *metav1.OwnerReference {
	var obj metav1.Object
	switch rs, d, sts := x.replicaSets[ref.UID], x.deployments[ref.UID], x.statefulSets[ref.UID]; {
	case rs != nil && o.ReplicaSet == nil:
		obj, o.ReplicaSet, o.Replicas, o.MinReadySeconds = rs, rs, replicas(rs.Spec.Replicas), rs.Spec.MinReadySeconds
	case d != nil && o.Deployment == nil:
		obj, o.Deployment, o.Replicas, o.MinReadySeconds = d, d, replicas(d.Spec.Replicas), d.Spec.MinReadySeconds
	case sts != nil && o.StatefulSet == nil:
		obj, o.StatefulSet, o.Replicas, o.MinReadySeconds = sts, sts, replicas(sts.Spec.Replicas), sts.Spec.MinReadySeconds
		o.Ordered = sts.Spec.PodManagementPolicy != appsv1.ParallelPodManagement
	case strings.HasPrefix(ref.APIVersion, appsv1.GroupName+"/"):
		o.Missing = true
		return nil
	default:
		o.Size, o.Component = cmp.Or(x.childReplicas[ref.UID], o.Size), o.Deployment != nil || o.StatefulSet != nil
		return nil
	}
	o.Size, o.Sized, o.Missing = o.Replicas, true, o.Missing || obj.GetDeletionTimestamp() != nil
	return metav1.GetControllerOfNoCopy(obj)
}

// NameOf names the pod's service, or the pod itself if it has no controller.
func (x *Index) NameOf(pod *tide.Pod) string {
	if owner := x.OwnerOf(pod); owner != nil {
		return owner.Service
	}
	return ServiceName("Pod", pod.Namespace, pod.Name)
}
