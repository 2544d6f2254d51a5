package inventory

import (
	"errors"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/kueue"
)

// Kind is one resource that a plan reads.
type Kind struct {
	Resource string
	list     client.ObjectList
	// required is true if no plan can be made without it.
	required bool
}

// PlannerKinds are read by the planner itself. Pods come after nodes, so that a node is judged empty
// only once its taint is on.
var PlannerKinds = []Kind{
	{"tidenodepools", &v1alpha1.TideNodePoolList{}, true},
	{"nodes", &corev1.NodeList{}, true},
	{"pods", &corev1.PodList{}, true},
	{"poddisruptionbudgets", &policyv1.PodDisruptionBudgetList{}, true},
	{"replicasets", &appsv1.ReplicaSetList{}, false},
	{"deployments", &appsv1.DeploymentList{}, false},
	{"statefulsets", &appsv1.StatefulSetList{}, false},
	{"daemonsets", &appsv1.DaemonSetList{}, false},
	{"jobs", &batchv1.JobList{}, false},
	{"uniteddeployments", &v1alpha1.UnitedDeploymentList{}, false},
	{"horizontalpodautoscalers", &autoscalingv2.HorizontalPodAutoscalerList{}, false},
	{"resourcequotas", &corev1.ResourceQuotaList{}, false},
	podGroups(tide.SystemSchedulerPlugins), podGroups(tide.SystemKubernetes),
	podGroups(tide.SystemVolcano), podGroups(tide.SystemKAI),
}

func podGroups(system string) Kind {
	return unstructuredKind(tide.PodGroupResources[system].GroupVersion().WithKind("PodGroup"))
}

func unstructuredKind(gvk schema.GroupVersionKind) Kind {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(gvk.GroupVersion().WithKind(gvk.Kind + "List"))
	resource, _ := meta.UnsafeGuessKindToResource(gvk)
	return Kind{Resource: resource.GroupResource().String(), list: list}
}

// KueueKinds bear only on whether batch work waits. They hold pod templates, and are never written to a dump.
func KueueKinds() (kinds []Kind) {
	for _, gvk := range kueue.Kinds {
		kinds = append(kinds, unstructuredKind(gvk))
	}
	return kinds
}

// PublicKinds are what a team may read that can list no other team's pods.
var PublicKinds = []Kind{
	{"tidenodepools", &v1alpha1.TideNodePoolList{}, true},
	{"nodes", &corev1.NodeList{}, false},
}

// FilterKinds are read by the scheduler's filters.
var FilterKinds = []Kind{
	{"namespaces", &corev1.NamespaceList{}, false},
	{"persistentvolumes", &corev1.PersistentVolumeList{}, false},
	{"persistentvolumeclaims", &corev1.PersistentVolumeClaimList{}, false},
	{"storageclasses", &storagev1.StorageClassList{}, false},
	{"csinodes", &storagev1.CSINodeList{}, false},
	{"csidrivers", &storagev1.CSIDriverList{}, false},
	{"csistoragecapacities", &storagev1.CSIStorageCapacityList{}, false},
	{"volumeattachments", &storagev1.VolumeAttachmentList{}, false},
	{"resourceclaims", &resourcev1.ResourceClaimList{}, false},
	{"resourceslices", &resourcev1.ResourceSliceList{}, false},
	{"deviceclasses", &resourcev1.DeviceClassList{}, false},
	{"devicetaintrules", &resourcev1.DeviceTaintRuleList{}, false},
}

// Optional returns the kinds with none required but nodes and pods.
func Optional(kinds []Kind) []Kind {
	kinds = slices.Clone(kinds)
	for i, kind := range kinds {
		kinds[i].required = kind.Resource == "nodes" || kind.Resource == "pods"
	}
	return kinds
}

// Scheme has Kubernetes' kinds and Tidegate's.
var Scheme = func() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)))
	return scheme
}()

// gvk is that of the kind's objects.
func (k Kind) gvk() schema.GroupVersionKind {
	gvk, err := apiutil.GVKForObject(k.list, Scheme)
	utilruntime.Must(err)
	gvk.Kind = strings.TrimSuffix(gvk.Kind, "List")
	return gvk
}

func (k Kind) newObject() client.Object {
	if _, ok := k.list.(*unstructured.UnstructuredList); ok {
		return &unstructured.Unstructured{}
	}
	obj, err := Scheme.New(k.gvk())
	utilruntime.Must(err)
	typed, _ := obj.(client.Object)
	return typed
}
