// Package tide is the model of a pool that the controller, the scheduler and the agent share:
// which nodes belong to it, which side a node or pod is on, and how that is written on a Node.
package tide

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"tidegate.dev/tidegate/api/v1alpha1"
)

// Pool is a TideNodePool with its defaults filled in and its selectors parsed.
type Pool struct {
	Object *v1alpha1.TideNodePool
	Name   string
	// Problem is a fault in the spec that the CRD could not refuse. Such a pool lends nothing.
	Problem error
	// FinalizerError is why the controller could not add its finalizer. Such a pool marks no new node
	// and lends nothing, since it could be deleted with its marks left behind.
	FinalizerError error

	OnlineLabel, OfflineLabel, TideLabel v1alpha1.Label
	EvictOnline, EvictOffline            corev1.Taint
	// Watermarks holds the signals that are switched on.
	Watermarks        map[Signal]Watermarks
	Sustain, Cooldown time.Duration

	Headroom, MaxDraining                 intstr.IntOrString
	LendAfter, DrainTimeout, ReclaimGrace time.Duration
	DrainWhen                             v1alpha1.DrainPolicy
	DrainMode                             v1alpha1.DrainMode
	MoveLoneReplicas, SteerScaleIn        bool
	Backfill, Paused, DryRun              bool
	Windows                               []Window
	Forecast                              v1alpha1.Forecast
	// WindingDown is true in place of DryRun, while the pool takes back what it had lent before.
	WindingDown bool
	// ForecastZone is the forecast's time zone.
	ForecastZone *time.Location
	// Cohort is empty unless the pool serves Kueue.
	Cohort string
	// ReclaimTime is how long before a node is needed its reclaim must start. Notice comes before that.
	ReclaimTime, Notice time.Duration

	nodes, offlinePods labels.Selector
	rules              podRules
	// heights is the status's order, by node name. Only a scheduler asks for it.
	heights func() map[string]float64
}

// Resolve fills in the same defaults as the CRD, so that a pool read from a file means what it
// would in a cluster.
func Resolve(obj *v1alpha1.TideNodePool) *Pool {
	nodes, marks, tide := obj.Spec.NodeConfigs, obj.Spec.EvictStrategy.Watermark, obj.Spec.Tide
	p := &Pool{
		Object:       obj,
		Name:         obj.Name,
		OnlineLabel:  cmp.Or(nodes.OnlineLabel, v1alpha1.Label{Key: v1alpha1.LabelNodeType, Value: string(OnlineSide)}),
		OfflineLabel: cmp.Or(nodes.OfflineLabel, v1alpha1.Label{Key: v1alpha1.LabelNodeType, Value: string(OfflineSide)}),
		TideLabel:    cmp.Or(nodes.TideLabel, v1alpha1.Label{Key: v1alpha1.LabelTide, Value: "true"}),
		EvictOnline:  taintOr(marks.EvictOnlinePodTaint, v1alpha1.TaintEvictOnline),
		EvictOffline: taintOr(v1alpha1.EvictOnlineTaint(marks.EvictOfflinePodTaint), v1alpha1.TaintEvictOffline),
		Watermarks: map[Signal]Watermarks{
			CPU:    Watermarks(marks.CPU).or(80, 60),
			Memory: Watermarks(marks.Memory).or(85, 70),
		},
		Sustain:          durationOr(marks.Sustain, 3*time.Second),
		Cooldown:         durationOr(marks.Cooldown, time.Minute),
		Headroom:         ptr.Deref(tide.Headroom, intstr.FromString("10%")),
		MaxDraining:      ptr.Deref(tide.MaxDraining, intstr.FromString("10%")),
		LendAfter:        durationOr(tide.LendAfter, 5*time.Minute),
		DrainTimeout:     durationOr(tide.DrainTimeout, 10*time.Minute),
		ReclaimGrace:     durationOr(tide.ReclaimGrace, 30*time.Second),
		DrainWhen:        cmp.Or(tide.DrainWhen, v1alpha1.DrainWhenPodsWaiting),
		DrainMode:        cmp.Or(tide.DrainMode, v1alpha1.DrainReplaceFirst),
		MoveLoneReplicas: tide.MoveLoneReplicas,
		SteerScaleIn:     ptr.Deref(tide.SteerScaleIn, true),
		Backfill:         tide.Backfill,
		Paused:           tide.Paused,
		DryRun:           tide.DryRun && obj.DeletionTimestamp == nil,
		Forecast:         tide.Forecast,
	}
	p.heights = sync.OnceValue(func() map[string]float64 { return Heights(obj.Status.Order) })
	p.Cohort = ptr.Deref(tide.Kueue, v1alpha1.Kueue{}).Cohort
	p.Forecast.Confidence = cmp.Or(p.Forecast.Confidence, 90)
	p.ReclaimTime, p.Notice = p.ReclaimGrace+reclaimMargin, durationOr(tide.Notice, 0)
	for i, spec := range tide.Windows {
		window, err := parseWindow(spec)
		if err != nil {
			p.Problem = fmt.Errorf("spec.tide.windows[%d].%w", i, err)
			continue
		}
		p.Windows = append(p.Windows, window)
	}
	var err error
	if p.ForecastZone, err = parseZone(tide.Forecast.TimeZone); err != nil {
		p.Problem = fmt.Errorf("spec.tide.forecast.%w", err)
	}
	for signal, m := range map[Signal]*v1alpha1.StallMarks{CPUStall: marks.CPUStall, MemoryStall: marks.MemoryStall} {
		if m != nil {
			p.Watermarks[signal] = Watermarks(*m).or(40, 20)
		}
	}
	if p.nodes, err = nodeSelectorOf(&nodes); err != nil {
		// A typing error must neither take nodes nor let go of them.
		p.nodes, p.Problem = labels.SelectorFromValidatedSet(labels.Set{v1alpha1.LabelPool: p.Name}), err
	}
	if p.rules, err = parseRules(&obj.Spec.Pods); err != nil {
		p.Problem = err
	}
	offline := cmp.Or(obj.Spec.OfflinePods,
		&metav1.LabelSelector{MatchLabels: map[string]string{v1alpha1.LabelPodType: string(OfflineSide)}})
	p.offlinePods, err = metav1.LabelSelectorAsSelector(offline)
	if err != nil {
		p.offlinePods, p.Problem = labels.Nothing(), fmt.Errorf("spec.offlinePods: %w", err)
	}
	return p
}

func nodeSelectorOf(nodes *v1alpha1.NodeConfigs) (labels.Selector, error) {
	if _, err := labels.ValidatedSelectorFromSet(nodes.NodeSelector); err != nil {
		return nil, fmt.Errorf("spec.nodeConfigs.nodeSelector: %w", err)
	}
	all := &metav1.LabelSelector{MatchLabels: nodes.NodeSelector}
	for _, r := range nodes.NodeSelectorExpressions {
		all.MatchExpressions = append(all.MatchExpressions, metav1.LabelSelectorRequirement(r))
	}
	selector, err := metav1.LabelSelectorAsSelector(all)
	if err != nil {
		return nil, fmt.Errorf("spec.nodeConfigs.nodeSelectorExpressions: %w", err)
	}
	return selector, nil
}

func taintOr(t v1alpha1.EvictOnlineTaint, key string) corev1.Taint {
	return corev1.Taint{
		Key:    cmp.Or(t.Key, key),
		Value:  cmp.Or(t.Value, "true"),
		Effect: cmp.Or(t.Effect, corev1.TaintEffectNoSchedule),
	}
}

func durationOr(d *metav1.Duration, fallback time.Duration) time.Duration {
	return ptr.Deref(d, metav1.Duration{Duration: fallback}).Duration
}

// Scale turns a count or a percentage of total into a count. Unset or malformed is 0.
func Scale(v *intstr.IntOrString, total int, roundUp bool) int {
	n, _ := intstr.GetScaledValueFromIntOrPercent(v, total, roundUp)
	return n
}

// Reserves is how many of a pool of that many nodes stay on each side.
func (p *Pool) Reserves(nodes int) (online, offline int) {
	reserve := p.Object.Spec.NodeConfigs.Reserve
	online = min(Scale(reserve.Online, nodes, true), nodes)
	return online, min(Scale(reserve.Offline, nodes, false), nodes-online)
}

// Lead is how far ahead the forecast looks. It learns of a minute only once that is over, so it
// looks at least two ahead.
func (p *Pool) Lead() time.Duration { return p.Notice + max(p.ReclaimTime, 2*time.Minute) }

// Confidence is the forecast's, as a fraction.
func (p *Pool) Confidence() float64 {
	return float64(min(max(p.Forecast.Confidence, 50), 99)) / 100
}

// Deleting reports whether the pool is giving up its nodes.
func (p *Pool) Deleting() bool { return p.Object.DeletionTimestamp != nil }

// Lends reports whether the pool may start or go on with a lend.
func (p *Pool) Lends() bool {
	return !p.Paused && !p.WindingDown && p.Problem == nil && p.FinalizerError == nil && !p.Deleting()
}

// Selects reports whether the pool wants the node. An older pool may have it.
func (p *Pool) Selects(node *corev1.Node) bool {
	return !p.Deleting() && p.nodes.Matches(labels.Set(node.Labels))
}

// Admits reports whether the pod is batch work that may use this pool. Kueue's flavor can set no label on a pod, so
// a pod that requires the flavor's node labels is batch work too.
func (p *Pool) Admits(pod *corev1.Pod) bool {
	return p.offlinePods.Matches(labels.Set(pod.Labels)) ||
		p.Cohort != "" && requiresValue(pod, v1alpha1.LabelPool, p.Name) &&
			requiresValue(pod, p.OfflineLabel.Key, p.OfflineLabel.Value)
}

// ToleratedBy reports whether an offline pod tolerates the taint of the pool's lent nodes.
func (p *Pool) ToleratedBy(pod *corev1.Pod) bool {
	return Tolerates(pod.Spec.Tolerations, p.EvictOnline)
}

// KeepsOffOnlineNodes reports whether an offline pod's scheduler, node selector or node affinity keeps it off
// the pool's online nodes.
func (p *Pool) KeepsOffOnlineNodes(pod *corev1.Pod) bool {
	return pod.Spec.SchedulerName == v1alpha1.SchedulerName || RequiresLabel(pod, p.OfflineLabel.Key)
}

// Backfills reports whether the offline pod may use spare room on this pool's online nodes.
func (p *Pool) Backfills(pod *corev1.Pod) bool {
	return p.Backfill && ptr.Deref(pod.Spec.Priority, 0) < 0 && p.Admits(pod)
}

// Pools is every pool of a cluster, oldest first.
type Pools []*Pool

// ResolveAll resolves and orders the pools.
func ResolveAll(objs []*v1alpha1.TideNodePool) Pools {
	pools := make(Pools, len(objs))
	for i, obj := range objs {
		pools[i] = Resolve(obj)
	}
	slices.SortFunc(pools, func(a, b *Pool) int {
		return cmp.Or(a.Object.CreationTimestamp.Compare(b.Object.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return pools
}

// WindDown puts off each dry run whose pool has yet to open a usable node to services again.
func (ps Pools) WindDown(nodes iter.Seq[*corev1.Node]) {
	if !slices.ContainsFunc(ps, func(p *Pool) bool { return p.DryRun }) {
		return
	}
	for node := range nodes {
		p := ps.Of(node)
		if p == nil || !p.DryRun || !Usable(node) {
			continue
		}
		if r := RecordOf(node); r.Pool != "" && (r.State != Online || r.ClosedToBatch() || len(steeringTaints(&r)) > 0) {
			p.DryRun, p.WindingDown = false, true
		}
	}
}

// Named returns the pool of that name, or nil.
func (ps Pools) Named(name string) *Pool {
	for _, p := range ps {
		if p.Name == name {
			return p
		}
	}
	return nil
}

// Of returns the pool that a node is labelled with, or nil.
func (ps Pools) Of(node *corev1.Node) *Pool { return ps.Named(node.Labels[v1alpha1.LabelPool]) }

// Owner returns the pool that a node should belong to, or nil. Creation times are whole seconds,
// so between pools of one second the node stays where it is.
func (ps Pools) Owner(node *corev1.Node) *Pool {
	var owner *Pool
	for _, p := range ps {
		if !p.Selects(node) {
			continue
		}
		if owner == nil || p == ps.Of(node) && p.Object.CreationTimestamp.Equal(&owner.Object.CreationTimestamp) {
			owner = p
		}
	}
	return owner
}
