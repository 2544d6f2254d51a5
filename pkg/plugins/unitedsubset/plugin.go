// Package unitedsubset is the scheduler plugin that keeps a UnitedDeployment's pod in its subset,
// and spreads the whole service over nodes.
package unitedsubset

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	schedutil "k8s.io/kubernetes/pkg/scheduler/util"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/poolwatch"
	"tidegate.dev/tidegate/pkg/united"
)

const (
	// Name is the plugin's name in a scheduler profile.
	Name = "UnitedSubset"
	// Weight lets a first sibling outweigh the pull of a fuller tide node.
	Weight = 4
	// ErrReasonOutside is why a node is rejected.
	ErrReasonOutside = "node(s) were outside the pod's UnitedDeployment subset"

	stateKey fwk.StateKey = Name
)

// Plugin implements the UnitedSubset rule.
type Plugin struct{ owners cache.Indexer }

var (
	_ fwk.PreFilterPlugin   = &Plugin{}
	_ fwk.FilterPlugin      = &Plugin{}
	_ fwk.PreScorePlugin    = &Plugin{}
	_ fwk.ScorePlugin       = &Plugin{}
	_ fwk.EnqueueExtensions = &Plugin{}
	_ fwk.SignPlugin        = &Plugin{}
)

// New is the plugin's factory.
func New(ctx context.Context, _ runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
	lw, err := poolwatch.ListWatch(handle.KubeConfig(), "uniteddeployments")
	if err != nil {
		return nil, err
	}
	factory := handle.SharedInformerFactory()
	informer := factory.InformerFor(&v1alpha1.UnitedDeployment{},
		func(kubernetes.Interface, time.Duration) cache.SharedIndexInformer {
			return cache.NewSharedIndexInformer(lw, &v1alpha1.UnitedDeployment{}, 0,
				cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
		})
	// A queueing hint could run before this informer has an edit, so the pods are woken from here.
	wake := func(ud *v1alpha1.UnitedDeployment) {
		pods, _ := factory.Core().V1().Pods().Lister().List(selectorOf(ud)) // the scheduler keeps no index by namespace
		pending := map[string]*corev1.Pod{}
		for _, pod := range pods {
			if pod.Namespace == ud.Namespace && tide.Unschedulable(pod) && pod.Spec.SchedulerName == handle.ProfileName() {
				pending[string(pod.UID)] = pod
			}
		}
		if len(pending) > 0 {
			handle.Activate(klog.FromContext(ctx), pending)
		}
	}
	typed := cache.NewTypedSharedIndexInformer[*v1alpha1.UnitedDeployment](informer)
	if _, err := typed.AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[*v1alpha1.UnitedDeployment]{
		UpdateFunc: func(old, ud *v1alpha1.UnitedDeployment) {
			if old.Generation != ud.Generation {
				wake(ud)
			}
		},
		DeleteFunc: func(deleted cache.DeletedObject[*v1alpha1.UnitedDeployment]) {
			if deleted.OptionalObj != nil {
				wake(deleted.OptionalObj)
			}
		},
	}); err != nil {
		return nil, fmt.Errorf("watching UnitedDeployments: %w", err)
	}
	return &Plugin{informer.GetIndexer()}, nil
}

// Name returns the plugin's name.
func (*Plugin) Name() string { return Name }

// membership is what the plugin works out about a pod, once a cycle.
type membership struct {
	// siblings is nil for a pod of no UnitedDeployment, and nodes for one that may go anywhere.
	siblings labels.Selector
	nodes    *nodeaffinity.NodeSelector
}

func (m *membership) Clone() fwk.StateData { return m }

func selectorOf(ud *v1alpha1.UnitedDeployment) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(ud.Spec.Selector)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}

func (pl *Plugin) ownerOf(pod *corev1.Pod) *v1alpha1.UnitedDeployment {
	var candidates []any
	if name := pod.Labels[v1alpha1.LabelUnitedDeployment]; name != "" {
		obj, _, _ := pl.owners.GetByKey(pod.Namespace + "/" + name)
		candidates = append(candidates, obj)
	} else if pod.Labels[v1alpha1.LabelSubset] != "" {
		candidates, _ = pl.owners.ByIndex(cache.NamespaceIndex, pod.Namespace)
	}
	for _, obj := range candidates {
		if ud, ok := obj.(*v1alpha1.UnitedDeployment); ok && selectorOf(ud).Matches(labels.Set(pod.Labels)) {
			return ud
		}
	}
	return nil
}

func (pl *Plugin) membershipOf(pod *corev1.Pod) *membership {
	ud := pl.ownerOf(pod)
	if ud == nil {
		return &membership{}
	}
	m := &membership{siblings: selectorOf(ud)}
	for i := range ud.Spec.Topology.Subsets {
		subset := &ud.Spec.Topology.Subsets[i]
		if subset.Name != pod.Labels[v1alpha1.LabelSubset] {
			continue
		}
		// The pod of a child that is being replaced still serves where that child was put.
		if placement, ok := pod.Labels[v1alpha1.LabelPlacement]; !ok || placement == united.Placement(subset) {
			m.nodes, _ = united.NodeSelector(subset) // the controller reports a term that is not valid
		}
	}
	return m
}

func (pl *Plugin) cached(state fwk.CycleState, pod *corev1.Pod) *membership {
	data, _ := state.Read(stateKey)
	if m, ok := data.(*membership); ok {
		return m
	}
	return pl.membershipOf(pod)
}

// PreFilter finds the pod's subset.
func (pl *Plugin) PreFilter(
	_ context.Context, state fwk.CycleState, pod *corev1.Pod, _ []fwk.NodeInfo,
) (*fwk.PreFilterResult, *fwk.Status) {
	m := pl.membershipOf(pod)
	if state.Write(stateKey, m); m.nodes == nil {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	return nil, nil
}

// PreFilterExtensions is nil: other pods do not change a subset.
func (*Plugin) PreFilterExtensions() fwk.PreFilterExtensions { return nil }

// Filter rejects nodes outside the subset.
func (pl *Plugin) Filter(_ context.Context, state fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	if m := pl.cached(state, pod); m.nodes != nil && !m.nodes.Match(node.Node()) {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, ErrReasonOutside)
	}
	return nil
}

// EventsToRegister retries a pod when a node enters its subset.
func (pl *Plugin) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	return []fwk.ClusterEventWithHint{
		{
			Event:          fwk.ClusterEvent{Resource: fwk.Node, ActionType: fwk.Add | fwk.UpdateNodeLabel},
			QueueingHintFn: pl.afterNodeChange,
		},
		{Event: fwk.ClusterEvent{Resource: fwk.TargetPod, ActionType: fwk.UpdatePodLabel}},
	}, nil
}

func (pl *Plugin) afterNodeChange(_ klog.Logger, pod *corev1.Pod, before, after any) (fwk.QueueingHint, error) {
	old, node, err := schedutil.As[*corev1.Node](before, after)
	if err != nil {
		return fwk.Queue, err
	}
	if nodes := pl.membershipOf(pod).nodes; nodes == nil || nodes.Match(node) && (old == nil || !nodes.Match(old)) {
		return fwk.Queue, nil
	}
	return fwk.QueueSkip, nil
}

// SignPod lets upstream reuse results between pods that this plugin treats alike.
func (*Plugin) SignPod(_ context.Context, pod *corev1.Pod) ([]fwk.SignFragment, *fwk.Status) {
	return []fwk.SignFragment{
		{Key: fwk.LabelsSignerName, Value: pod.Labels},
		{Key: "v1.Pod.Namespace", Value: pod.Namespace},
	}, nil
}
