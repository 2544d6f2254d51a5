package assess

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/internal/history"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/scalein"
	"tidegate.dev/tidegate/pkg/tide/workload"
)

// service is a Deployment or a StatefulSet that follows a history.
type service struct {
	history.Workload
	created time.Time
	owner   *workload.Owner
	// prototype is what its new pods are copies of.
	prototype *tide.Pod
	// removed are the pods that a StatefulSet would make again, with their volumes. The next is last.
	removed []*tide.Pod
	// replicas has a size for each step.
	replicas   []int32
	size, made int
	// waited is when it last began to wait for a reclaim.
	waited time.Time
}

// follow pairs the workloads with their histories, and says what it assumes where one of the two is lacking.
func (p *playback) follow(h history.History) error {
	today := p.findServices()
	var gone []*history.Series
	for _, series := range h {
		if s := today[series.Workload]; s != nil {
			s.replicas = fill(series, func(from, to int) bool {
				// A series begins a scrape after its workload does. If it begins later, the history is missing, and not the load.
				return to < h.Steps() && s.created.After(h.Time(to).Add(-h.Step()-10*time.Minute)) &&
					(from == 0 || !s.created.After(h.Time(to)))
			})
			p.services = append(p.services, s)
		} else if !p.exists(series.Workload) {
			gone = append(gone, series)
		}
	}
	if len(p.services) == 0 {
		return fmt.Errorf("none of the %d workloads in the history is a service of this cluster; is it that of another one",
			len(h))
	}
	p.nameThoseWithoutHistory()
	p.addStandIns(gone, h)
	for step := range h.Steps() {
		var pods int
		for _, s := range p.services {
			pods += int(s.replicas[step])
		}
		if pods > history.MaxReplicas {
			return fmt.Errorf("at %s the history has more than the limit of %d pods",
				h.Time(step).Format(time.RFC3339), history.MaxReplicas)
		}
	}
	p.endReleases()
	return nil
}

// fill gives each step the last size that was seen. It asks absent of each run of steps that have no sample, and gives
// those none if the workload did not exist.
func fill(series *history.Series, absent func(from, to int) bool) []int32 {
	first, _ := series.Seen()
	replicas, size := slices.Clone(series.Replicas), series.Replicas[first]
	for from := 0; from < len(replicas); from++ {
		to := from
		for to < len(replicas) && replicas[to] == history.Missing {
			to++
		}
		if to > from && absent(from, to) {
			size = 0
		}
		for ; from < to; from++ {
			replicas[from] = size
		}
		if to < len(replicas) {
			size = replicas[to]
		}
	}
	return replicas
}

// findServices takes a pod of each, or for one that has none now, makes it from the newest template.
func (p *playback) findServices() map[history.Workload]*service {
	s, services := &p.snapshot, map[history.Workload]*service{}
	add := func(pod *tide.Pod) {
		owner := p.scaler.owners.OwnerOf(pod)
		// The replicas of a service that has groups cannot be told apart from those.
		if owner == nil || pod.Side != tide.OnlineSide || pod.Essential ||
			owner.Deployment == nil && owner.StatefulSet == nil {
			return
		}
		kind, obj := "Deployment", metav1.Object(owner.Deployment)
		if owner.StatefulSet != nil {
			kind, obj = "StatefulSet", owner.StatefulSet
		}
		if w := (history.Workload{Kind: kind, Namespace: pod.Namespace, Name: obj.GetName()}); services[w] == nil {
			services[w] = &service{Workload: w, created: obj.GetCreationTimestamp().Time, owner: owner, prototype: pod}
		}
	}
	for pod := range s.Pods() {
		add(pod)
	}
	newestFirst := func(a, b *appsv1.ReplicaSet) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) }
	for _, rs := range slices.SortedStableFunc(slices.Values(s.Workloads.ReplicaSets), newestFirst) {
		add(p.podOf(rs, "ReplicaSet", rs.Spec.Template))
	}
	for _, sts := range s.Workloads.StatefulSets {
		add(p.podOf(sts, "StatefulSet", sts.Spec.Template))
	}
	return services
}

func (p *playback) podOf(owner metav1.Object, kind string, template corev1.PodTemplateSpec) *tide.Pod {
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: *template.Spec.DeepCopy()}
	pod.Namespace = owner.GetNamespace()
	pod.OwnerReferences = []metav1.OwnerReference{
		*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind(kind)),
	}
	tide.DefaultRequests(&pod.Spec)
	return p.longReady(p.snapshot.Pools.NewPod(pod))
}

// exists is also true for a workload that is no service, such as one of batch work.
func (p *playback) exists(w history.Workload) bool {
	named := func(obj metav1.Object) bool { return obj.GetNamespace() == w.Namespace && obj.GetName() == w.Name }
	if w.Kind == "StatefulSet" {
		return slices.ContainsFunc(p.snapshot.Workloads.StatefulSets,
			func(sts *appsv1.StatefulSet) bool { return named(sts) })
	}
	return slices.ContainsFunc(p.snapshot.Workloads.Deployments, func(d *appsv1.Deployment) bool { return named(d) })
}

func (p *playback) nameThoseWithoutHistory() {
	without := sets.New[string]()
	for _, node := range p.snapshot.Nodes {
		if p.snapshot.Pools.Owner(node.Node) == nil {
			continue
		}
		for _, pod := range node.OnlinePods {
			if owner := p.scaler.owners.OwnerOf(pod); owner != nil {
				without.Insert(owner.Service)
			}
		}
	}
	for _, s := range p.services {
		without.Delete(s.owner.Service)
	}
	if len(without) > 0 {
		p.assumef("%d services have no history, and keep today's size: %s.", len(without), tide.Some(sets.List(without)))
	}
}

// addStandIns plays the workloads that have been deleted. Nothing tells the size of their pods, so each takes that of the
// service which appeared as it went, or else of the middle one of its namespace or of the cluster.
func (p *playback) addStandIns(gone []*history.Series, h history.History) {
	bySize := slices.SortedStableFunc(slices.Values(p.services), func(a, b *service) int {
		return cmp.Compare(a.prototype.Requests.MilliCPU, b.prototype.Requests.MilliCPU)
	})
	var deleted, renamed []string
	for _, series := range gone {
		_, last := series.Seen()
		alike := tide.Filter(bySize, func(s *service) bool { return s.Namespace == series.Workload.Namespace })
		i := slices.IndexFunc(alike, func(s *service) bool {
			first := slices.IndexFunc(s.replicas, func(n int32) bool { return n > 0 })
			return first > 0 && h.Time(first).Sub(h.Time(last)).Abs() <= max(time.Hour, h.Step())
		})
		if len(alike) == 0 {
			alike = bySize
		}
		if i >= 0 {
			renamed = append(renamed, series.Workload.String()+" to "+alike[i].Name)
		} else {
			i, deleted = len(alike)/2, append(deleted, series.Workload.String())
		}
		p.addStandIn(series, alike[i].prototype)
	}
	if len(renamed) > 0 {
		p.assumef("%d services were renamed, and had the same pods before: %s.", len(renamed), tide.Some(renamed))
	}
	if len(deleted) > 0 {
		p.assumef("%d services have been deleted, and had pods of a middling size: %s.", len(deleted), tide.Some(deleted))
	}
	p.scaler = newScaler(&p.snapshot)
}

func (p *playback) addStandIn(series *history.Series, like *tide.Pod) {
	w := series.Workload
	template := corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		SchedulerName: like.Spec.SchedulerName, NodeSelector: like.Spec.NodeSelector, Tolerations: like.Spec.Tolerations,
		Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: tide.Requests(like.Pod)}}},
	}}
	if affinity := like.Spec.Affinity; affinity != nil {
		template.Spec.Affinity = &corev1.Affinity{NodeAffinity: affinity.NodeAffinity}
	}
	d := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: w.Name, UID: types.UID(w.String())},
	}
	rs := &appsv1.ReplicaSet{ObjectMeta: d.ObjectMeta, Spec: appsv1.ReplicaSetSpec{Template: template}}
	rs.UID += "/pods"
	rs.OwnerReferences = []metav1.OwnerReference{
		*metav1.NewControllerRef(d, appsv1.SchemeGroupVersion.WithKind("Deployment")),
	}
	p.snapshot.Workloads.Add(d)
	p.snapshot.Workloads.Add(rs)
	p.startTimes[rs.UID] = p.startTimes[like.Workload]
	replicas := fill(series, func(from, to int) bool { return from == 0 || to == len(series.Replicas) })
	standIn := &service{Workload: w, prototype: p.podOf(rs, "ReplicaSet", template), replicas: replicas}
	p.services = append(p.services, standIn)
}

// endReleases leaves each service the pods of one revision, and counts those.
func (p *playback) endReleases() {
	kept, removed := map[types.UID]types.UID{}, sets.New[types.UID]()
	for _, s := range p.services {
		s.owner, p.serviceOf[s.prototype.Workload] = p.scaler.owners.OwnerOf(s.prototype), s
		if d := s.owner.Deployment; d != nil {
			kept[d.UID], d.Status.ObservedGeneration = s.prototype.Workload, d.Generation
		} else {
			sts := s.owner.StatefulSet
			sts.Status.ObservedGeneration, sts.Status.CurrentRevision = sts.Generation, sts.Status.UpdateRevision
		}
	}
	old := sets.New[types.UID]()
	for _, rs := range p.snapshot.Workloads.ReplicaSets {
		if d := appsOwner(rs, "Deployment"); d != nil && kept[d.UID] != "" && kept[d.UID] != rs.UID {
			rs.Spec.Replicas, rs.Status = new(int32(0)), appsv1.ReplicaSetStatus{}
			old.Insert(rs.UID)
		}
	}
	for pod := range p.snapshot.Pods() {
		if s := p.serviceOf[pod.Workload]; s != nil {
			s.size++
		} else if old.Has(pod.Workload) {
			removed.Insert(pod.UID)
			p.scaler.recountBudgets(pod, -1)
		}
	}
	withoutPods(&p.snapshot, removed)
	for _, s := range p.services {
		setReplicas(s.owner, s.size)
	}
}

// resize reports whether any service has changed.
func (p *playback) resize(step int) (changed bool) {
	shrinking := map[*service][]*tide.Pod{}
	for _, s := range p.services {
		if int(s.replicas[step]) < s.size {
			shrinking[s] = nil
		}
	}
	if len(shrinking) > 0 {
		for pod := range p.snapshot.Pods() {
			s := p.serviceOf[pod.Workload]
			if pods, shrinks := shrinking[s]; shrinks {
				shrinking[s] = append(pods, pod)
			}
		}
		steering, removed := scalein.NewPreview(&p.snapshot, p.scaler.owners), sets.New[types.UID]()
		for s, pods := range shrinking {
			for _, pod := range p.firstToGo(steering, pods, len(pods)-int(s.replicas[step])) {
				if removed.Insert(pod.UID); s.owner.StatefulSet != nil {
					s.removed = append(s.removed, pod)
				}
			}
		}
		withoutPods(&p.snapshot, removed)
	}
	for _, s := range p.services {
		if size := int(s.replicas[step]); size != s.size {
			for ordinal := s.size; ordinal < size; ordinal++ {
				p.snapshot.Pending = append(p.snapshot.Pending, p.newPod(s, ordinal))
			}
			p.scaler.recountBudgets(s.prototype, size-s.size)
			setReplicas(s.owner, size)
			s.size, changed = size, true
		}
	}
	return changed
}

func (p *playback) firstToGo(steering scalein.Preview, pods []*tide.Pod, count int) []*tide.Pod {
	if count <= 0 {
		return nil
	}
	if !slices.ContainsFunc(pods, func(pod *tide.Pod) bool { return !pod.HasNode() }) {
		if going := steering.FirstToGo(pods, count); going != nil {
			return going
		}
	}
	return p.scaler.inOrderOfDeletion(pods, p.now)[:count]
}

func (p *playback) newPod(s *service, ordinal int) *tide.Pod {
	s.made++
	like, known := s.prototype, len(s.removed) > 0
	if known {
		like, s.removed = s.removed[len(s.removed)-1], s.removed[:len(s.removed)-1]
	}
	pod, obj := *like, *like.Pod
	obj.Name, obj.UID = s.Name+"-"+strconv.Itoa(s.made), types.UID(string(pod.Workload)+"-"+strconv.Itoa(s.made))
	obj.CreationTimestamp.Time, obj.Spec.NodeName = p.now, ""
	pod.Pod, pod.Ready, pod.Unschedulable = &obj, false, true
	if s.owner.StatefulSet != nil {
		obj.Name = s.Name + "-" + strconv.Itoa(ordinal)
		if !known && slices.ContainsFunc(obj.Spec.Volumes, tide.BearsOnPlacement) {
			obj.Spec.Volumes = nil // it would get volumes of its own, wherever it runs
			pod.Shape = p.snapshot.Pools.NewPod(&obj).Shape
		}
	}
	return &pod
}

func setReplicas(owner *workload.Owner, size int) {
	replicas := new(int32(size))
	if owner.Size, owner.Replicas = size, size; owner.StatefulSet != nil {
		owner.StatefulSet.Spec.Replicas = replicas
	} else {
		owner.Deployment.Spec.Replicas, owner.ReplicaSet.Spec.Replicas = replicas, replicas
	}
}
