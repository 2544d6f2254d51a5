package tide

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"tidegate.dev/tidegate/api/v1alpha1"
)

// undo lists the keys that the controller owns on a node and what it found under them. Because it
// is on the node, marks can be removed after the pool's keys were edited or the pool is gone.
type undo struct {
	Labels      []string `json:"labels,omitempty"`
	Annotations []string `json:"annotations,omitempty"`
	Taints      []string `json:"taints,omitempty"`

	FoundLabels map[string]string `json:"foundLabels,omitempty"`
	FoundTaints []corev1.Taint    `json:"foundTaints,omitempty"`
}

var poolOfDefaults = Resolve(&v1alpha1.TideNodePool{})

// keys is the undo list of a node on which nothing was found.
func (p *Pool) keys() undo {
	return undo{
		Labels: slices.Compact([]string{p.OnlineLabel.Key, p.OfflineLabel.Key, p.TideLabel.Key}),
		Taints: []string{p.EvictOnline.Key, p.EvictOffline.Key},
	}
}

// undoIsLost reports whether a node has been marked, and its record since removed or overwritten. What stands under our
// keys is then ours, and not the owner's.
func undoIsLost(node *corev1.Node, u *undo) bool {
	return len(u.Labels) == 0 && (node.Labels[v1alpha1.LabelPool] != "" || RecordedState(node) != "")
}

// Unmarked returns the node as it was before any pool marked it, with other writers' changes kept.
// The copy shares all but its labels, annotations and taints with the original.
//
// It takes the node's pool, or nil if that is not known. Its keys stand in for an undo list that has been lost.
func Unmarked(node *corev1.Node, p *Pool) *corev1.Node { return readStored(node).Undo.apply(node, p) }

func (u undo) apply(node *corev1.Node, p *Pool) *corev1.Node {
	if undoIsLost(node, &u) {
		u = cmp.Or(p, poolOfDefaults).keys()
	}
	out := editable(node)
	for _, key := range append(slices.Clip(u.Labels), v1alpha1.LabelPool, v1alpha1.LabelReserve, v1alpha1.LabelAboveWaterline) {
		delete(out.Labels, key)
	}
	maps.Copy(out.Labels, u.FoundLabels)
	for _, key := range append(slices.Clip(u.Annotations), v1alpha1.AnnotationRecord, v1alpha1.AnnotationState,
		v1alpha1.AnnotationEvictOfflineTaint, v1alpha1.AnnotationPressure, v1alpha1.AnnotationPin) {
		delete(out.Annotations, key)
	}
	ours := slices.Concat(u.Taints, []string{v1alpha1.TaintAvoid, v1alpha1.TaintNominated})
	out.Spec.Taints = append(withoutTaints(out.Spec.Taints, ours...), u.FoundTaints...)
	return out
}

// Mark returns the node with the labels, annotations and taints that the record calls for.
// If pressured is false, the agent's report and the taint that goes with it are dropped.
func (p *Pool) Mark(node *Node, r Record, pressured bool) *corev1.Node {
	out, u := node.undo.apply(node.Node, p), p.keys()
	steering := steeringTaints(&r)
	for _, taint := range steering {
		u.Taints = append(u.Taints, taint.Key)
	}
	if r.AboveWaterline {
		u.Labels = append(u.Labels, v1alpha1.LabelAboveWaterline)
	}
	u.remember(out)

	for _, key := range u.Labels {
		delete(out.Labels, key)
	}

	side := p.SideLabel(r.State)
	out.Labels[side.Key] = side.Value
	out.Labels[v1alpha1.LabelPool] = p.Name
	if r.Reserve == NoSide {
		out.Labels[p.TideLabel.Key] = p.TideLabel.Value
	} else {
		out.Labels[v1alpha1.LabelReserve] = "true"
	}
	if r.AboveWaterline {
		out.Labels[v1alpha1.LabelAboveWaterline] = "true"
	}
	out.Spec.Taints = slices.Concat(
		withoutTaints(out.Spec.Taints, u.Taints...), p.taints(node, r.State, pressured || r.ClosedToBatch()), steering)

	for _, key := range []string{v1alpha1.AnnotationScaleDownDisabled, v1alpha1.AnnotationKarpenterDoNotDisrupt} {
		if _, theirs := out.Annotations[key]; r.Keep && !theirs {
			out.Annotations[key] = "true"
			u.Annotations = append(u.Annotations, key)
		}
	}
	if pressured {
		out.Annotations[v1alpha1.AnnotationPressure] = node.Annotations[v1alpha1.AnnotationPressure]
	}
	if pin, ok := node.Annotations[v1alpha1.AnnotationPin]; ok {
		out.Annotations[v1alpha1.AnnotationPin] = pin
	}
	record, err := json.Marshal(stored{Record: r, Undo: u})
	utilruntime.Must(err)
	out.Annotations[v1alpha1.AnnotationRecord] = string(record)
	out.Annotations[v1alpha1.AnnotationState] = string(r.State)
	out.Annotations[v1alpha1.AnnotationEvictOfflineTaint] = p.EvictOffline.Key + "=" + p.EvictOffline.Value
	return out
}

// marking is all that Mark reads besides the node and its record.
type marking struct {
	pool      string
	labels    [3]v1alpha1.Label
	taints    [2]corev1.Taint
	pressured bool
}

// IsMarked reports whether the node has the marks that its own record calls for. Each plan asks that of every member,
// and most have not changed since the plan before.
func (p *Pool) IsMarked(node *Node, pressured bool) bool {
	question := marking{
		pool: p.Name, labels: [3]v1alpha1.Label{p.OnlineLabel, p.OfflineLabel, p.TideLabel},
		taints: [2]corev1.Taint{p.EvictOnline, p.EvictOffline}, pressured: pressured,
	}
	memo := cmp.Or(node.markedAs, &atomic.Pointer[marking]{})
	if known := memo.Load(); known != nil && *known == question {
		return true
	}
	if !SameMarks(p.Mark(node, node.Record, pressured), node.Node) {
		return false
	}
	memo.Store(new(question))
	return true
}

// Preview returns the node as a scheduler would see it once it is Online, Lending or Offline.
func (p *Pool) Preview(node *corev1.Node, state State) *corev1.Node {
	out := *node
	out.Labels = make(map[string]string, len(node.Labels)+1)
	maps.Copy(out.Labels, node.Labels)
	delete(out.Labels, p.OnlineLabel.Key)
	delete(out.Labels, p.OfflineLabel.Key)
	side := p.SideLabel(state)
	out.Labels[side.Key] = side.Value
	out.Spec.Taints = withoutTaints(node.Spec.Taints, p.EvictOnline.Key, p.EvictOffline.Key)
	if slices.ContainsFunc(out.Spec.Taints, isHard) {
		out.Spec.Taints = withoutTaints(out.Spec.Taints, markedTaints(node)...)
	}
	if state == Offline || state == Lending {
		out.Spec.Taints = append(out.Spec.Taints, p.EvictOnline)
	}
	return &out
}

// markedTaints are the keys under which the controller has tainted the node. They are not the pool's if that was
// edited a moment ago.
func markedTaints(node *corev1.Node) []string { return readStored(node).Undo.Taints }

// SideLabel is the side label of a node in that state.
func (p *Pool) SideLabel(state State) v1alpha1.Label {
	if state.Side() == OfflineSide {
		return p.OfflineLabel
	}
	return p.OnlineLabel
}

func (p *Pool) taints(node *Node, state State, closedToBatch bool) []corev1.Taint {
	var taints []corev1.Taint
	if state != Online {
		taints = append(taints, harmless(p.EvictOnline, node, state))
	}
	switch {
	case state == Reclaiming:
		taints = append(taints, harmless(p.EvictOffline, node, state))
	case closedToBatch:
		taints = append(taints,
			corev1.Taint{Key: p.EvictOffline.Key, Value: p.EvictOffline.Value, Effect: pressureEffect(state)})
	}
	return taints
}

// steeringTaints are those whose keys no pool can change.
func steeringTaints(r *Record) (taints []corev1.Taint) {
	if r.Avoid {
		taints = append(taints, corev1.Taint{Key: v1alpha1.TaintAvoid, Effect: corev1.TaintEffectPreferNoSchedule})
	}
	if r.Nomination.Holds() {
		taints = append(taints, corev1.Taint{Key: v1alpha1.TaintNominated, Effect: corev1.TaintEffectNoSchedule})
	}
	return taints
}

// harmless softens NoExecute, which deletes pods past their budgets, unless it would delete none.
func harmless(taint corev1.Taint, node *Node, state State) corev1.Taint {
	if taint.Effect != corev1.TaintEffectNoExecute {
		return taint
	}
	bystander := func(pod *Pod) bool {
		return pod.DeletionTimestamp == nil && !slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
			return t.TolerationSeconds == nil && Tolerates([]corev1.Toleration{t}, taint)
		})
	}
	if state == Lending || slices.ContainsFunc(node.Pods, bystander) {
		taint.Effect = corev1.TaintEffectNoSchedule
	}
	return taint
}

func (u *undo) remember(node *corev1.Node) {
	u.FoundLabels = map[string]string{}
	for _, key := range u.Labels {
		if value, ok := node.Labels[key]; ok {
			u.FoundLabels[key] = value
		}
	}
	for _, taint := range node.Spec.Taints {
		// Services may run on the node by the time that the taint is put back.
		if taint.Effect == corev1.TaintEffectNoExecute {
			taint.Effect, taint.TimeAdded = corev1.TaintEffectNoSchedule, nil
		}
		if slices.Contains(u.Taints, taint.Key) &&
			!slices.ContainsFunc(u.FoundTaints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }) {
			u.FoundTaints = append(u.FoundTaints, taint)
		}
	}
}

// SameMarks reports whether two versions of a node have the same labels, annotations and taints.
func SameMarks(a, b *corev1.Node) bool {
	return maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations) &&
		sameTaints(a.Spec.Taints, b.Spec.Taints)
}

func sameTaints(a, b []corev1.Taint) bool {
	for _, want := range a {
		if !slices.ContainsFunc(b, func(t corev1.Taint) bool { return t.MatchTaint(&want) && t.Value == want.Value }) {
			return false
		}
	}
	return len(a) == len(b)
}

func editable(node *corev1.Node) *corev1.Node {
	out := *node
	out.Labels, out.Annotations = make(map[string]string, len(node.Labels)), make(map[string]string, len(node.Annotations))
	maps.Copy(out.Labels, node.Labels)
	maps.Copy(out.Annotations, node.Annotations)
	return &out
}

func withoutTaints(taints []corev1.Taint, keys ...string) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(taints), func(t corev1.Taint) bool { return slices.Contains(keys, t.Key) })
}

// Avoided reports whether the controller asks schedulers to keep new pods off the node.
func Avoided(node *corev1.Node) bool { return hasTaint(node, v1alpha1.TaintAvoid) }

// Nominated reports whether the node is kept for a pod that tide-scheduler preempts for.
func Nominated(node *corev1.Node) bool { return hasTaint(node, v1alpha1.TaintNominated) }
