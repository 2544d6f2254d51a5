package plan

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
)

const onlyReplica = "is its service's only replica and has no PodDisruptionBudget"

// pinned says why an online pod may never be moved, or returns "".
func (p *planner) pinned(pod *tide.Pod, pl *pool) string {
	switch {
	case pod.Workload == "":
		return "has no controller"
	case pod.Spec.RestartPolicy == corev1.RestartPolicyNever || pod.Spec.RestartPolicy == corev1.RestartPolicyOnFailure:
		return "runs to completion"
	case slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.HostPath != nil }):
		return "uses a hostPath volume"
	case tide.Tolerates(pod.Spec.Tolerations, corev1.Taint{Key: pl.EvictOnline.Key, Value: pl.EvictOnline.Value, Effect: corev1.TaintEffectNoSchedule}),
		tide.Tolerates(pod.Spec.Tolerations, pl.EvictOnline):
		return "tolerates the evict-online taint"
	case p.optedOut(pod):
		return "asks not to be disrupted"
	}
	switch budgets := p.budgets.of(pod); {
	case len(budgets) > 1:
		return "is selected by more than one PodDisruptionBudget"
	case len(budgets) == 0 && p.workloadOf(pod).replicas < 2:
		return onlyReplica
	}
	return ""
}

func (p *planner) optedOut(pod *tide.Pod) bool {
	karpenter := pod.Annotations[v1alpha1.AnnotationKarpenterDoNotDisrupt]
	if pod.Annotations[v1alpha1.AnnotationDoNotDisrupt] == "true" || pod.Annotations[v1alpha1.AnnotationSafeToEvict] == "false" || karpenter == "true" {
		return true
	}
	if karpenter == "" {
		return false
	}
	d, err := time.ParseDuration(karpenter)
	return err == nil && (pod.Status.StartTime == nil || !p.passed(pod.Status.StartTime.Add(d)))
}

// budgets matches pods to their PodDisruptionBudgets, and counts what the plan spends of each.
type budgets struct {
	byNamespace map[string][]*budget
	byShape     map[tide.Shape][]*budget
}

type budget struct {
	*policyv1.PodDisruptionBudget
	selector labels.Selector
	left     int32
}

func newBudgets(all []*policyv1.PodDisruptionBudget) *budgets {
	bs := &budgets{byNamespace: map[string][]*budget{}, byShape: map[tide.Shape][]*budget{}}
	for _, pdb := range all {
		b := &budget{PodDisruptionBudget: pdb}
		if pdb.Status.ObservedGeneration >= pdb.Generation {
			b.left = pdb.Status.DisruptionsAllowed
		}
		bs.byNamespace[pdb.Namespace] = append(bs.byNamespace[pdb.Namespace], b)
	}
	return bs
}

func (bs *budgets) of(pod *tide.Pod) []*budget {
	matched, ok := bs.byShape[pod.Shape]
	if !ok {
		matched = pick(bs.byNamespace[pod.Namespace], func(b *budget) bool { return b.selects(pod) })
		bs.byShape[pod.Shape] = matched
	}
	return matched
}

func (b *budget) selects(pod *tide.Pod) bool {
	if b.selector == nil {
		var err error
		if b.selector, err = metav1.LabelSelectorAsSelector(b.Spec.Selector); err != nil {
			b.selector = labels.Nothing() // as the Eviction API reads it
		}
	}
	return b.selector.Matches(labels.Set(pod.Labels))
}

// admitsUnready mirrors the Eviction API's rule for pods that do not serve.
func (b *budget) admitsUnready(pod *tide.Pod) bool {
	return pod.Status.Phase == corev1.PodPending || ptr.Deref(b.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow ||
		b.Status.CurrentHealthy >= b.Status.DesiredHealthy && b.Status.DesiredHealthy > 0
}

// workload is the online pods of one controller.
type workload struct {
	replicas int
	ready    []*tide.Pod
	// draining counts pods that are stopping on Lending nodes, whose replacements may not exist yet.
	draining int
	// evicted counts the ready pods that this plan evicts.
	evicted int
	// hosts and zones count the replicas by where the trial has them.
	hosts map[*host]int
	zones map[string]int
}

func (p *planner) workloadOf(pod *tide.Pod) *workload {
	if p.workloads == nil {
		p.indexWorkloads()
	}
	return p.workloads[pod.Workload]
}

func (p *planner) indexWorkloads() {
	p.workloads = map[types.UID]*workload{}
	get := func(pod *tide.Pod) *workload {
		w := p.workloads[pod.Workload]
		if w == nil {
			w = &workload{hosts: map[*host]int{}, zones: map[string]int{}}
			p.workloads[pod.Workload] = w
		}
		return w
	}
	for _, pod := range pick(p.Pending, isServing) {
		get(pod).replicas++
	}
	for _, h := range p.hosts {
		for _, pod := range h.Pods {
			if pod.Side != tide.OnlineSide {
				continue
			}
			switch w := get(pod); {
			case pod.DeletionTimestamp == nil:
				w.replicas++
				w.move(nil, h)
				if pod.Ready && h.Usable {
					w.ready = append(w.ready, pod)
				}
			case h.Record.State == tide.Lending && p.leaving(pod):
				w.draining++
			}
		}
	}
}

// move records that a replica changes node. Either end may be nil.
func (w *workload) move(from, to *host) {
	if from != nil {
		decrement(w.hosts, from)
		decrement(w.zones, from.Zone)
	}
	if to != nil {
		w.hosts[to]++
		w.zones[to.Zone]++
	}
}

func decrement[K comparable](counts map[K]int, key K) {
	if counts[key]--; counts[key] == 0 {
		delete(counts, key)
	}
}

// spare is how many ready pods a workload without a budget can lose now: a quarter, as in a
// Deployment's default rollout, and never the last.
func (w *workload) spare() int {
	down := max(w.replicas-len(w.ready), w.draining)
	return min(len(w.ready)-1, max(1, w.replicas/4)-down) - w.evicted
}

// held says why a pod may not be evicted at this moment, or returns "".
func (p *planner) held(pod *tide.Pod) string {
	if budgets := p.budgets.of(pod); len(budgets) > 0 {
		if b := budgets[0]; b.left <= 0 && (pod.Ready || !b.admitsUnready(pod)) {
			return fmt.Sprintf("is held by PodDisruptionBudget %s", b.Name)
		}
		return ""
	}
	if pod.Side == tide.OfflineSide {
		return ""
	}
	if w := p.workloadOf(pod); pod.Ready && w.spare() <= 0 || len(w.ready) == 0 {
		return "has no PodDisruptionBudget, and too few of its replicas are ready"
	}
	return ""
}

// spend charges an eviction to the pod's budget. With none, it returns a ready replica that stays.
func (p *planner) spend(pod *tide.Pod) (witness *tide.Pod) {
	if budgets := p.budgets.of(pod); len(budgets) > 0 {
		if pod.Ready {
			budgets[0].left--
		}
		return nil
	}
	w := p.workloadOf(pod)
	if !pod.Ready {
		return w.ready[len(w.ready)-1]
	}
	// Evicted pods gather at the front of the list, so that the last is never one of them.
	if i := slices.Index(w.ready, pod); i >= 0 {
		w.ready[i], w.ready[w.evicted] = w.ready[w.evicted], pod
		w.evicted++
	}
	return w.ready[len(w.ready)-1]
}
