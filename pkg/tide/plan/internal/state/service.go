package state

import (
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/types"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/workload"
)

// Service is the online pods under one top owner.
type Service struct {
	Name string
	// Size is what the owner asks for if Sized, and otherwise the most pods that it is known to have had.
	// It counts pods, also where the replicas are groups.
	Size  int
	Sized bool
	// Pods are not terminating. Hosts has the node of each that is bound.
	Pods  []*tide.Pod
	Hosts []*Node
	// Groups holds the pods that are in one.
	Groups map[tide.Group][]*tide.Pod

	// Ready are on usable nodes, and not evicted by the plan.
	Ready []*tide.Pod
	// counted is nil until Spread is first called, since a plan moves few of the services.
	counted *Spread
	// Moves are those under way, the plan's own among them, oldest first.
	Moves []*Move
	// Rest is the latest, and may have ended.
	Rest   tide.Rest
	Quorum *plan.Quorum
}

// Spread counts a service's replicas by where the plan has them. Only move.Vacate changes it.
type Spread struct {
	Nodes map[*Node]int
	Zones map[string]int
}

// Spread counts its replicas at the first call.
func (s *Service) Spread() *Spread {
	if s.counted == nil {
		s.counted = &Spread{Nodes: make(map[*Node]int, len(s.Hosts)), Zones: map[string]int{}}
		for _, n := range s.Hosts {
			s.counted.Nodes[n]++
			s.counted.Zones[n.Zone]++
		}
	}
	return s.counted
}

// Add counts so many more replicas on a node.
func (s *Spread) Add(c *Cluster, n *Node, replicas int) {
	Adjust(c, s.Nodes, n, replicas)
	Adjust(c, s.Zones, n.Zone, replicas)
}

// Move is a stored move with what it refers to.
type Move struct {
	tide.Move
	From *Node
	// Old is nil once it is terminating or gone.
	Old *tide.Pod
}

// ServiceIndex holds the services, and their pods' owners. A plan for a surge does not need it.
type ServiceIndex struct {
	*workload.Index
	byName       map[string]*Service
	byController map[types.UID]*Service
	deployments  map[types.UID]*Deployment
	replacements map[*tide.Pod]*tide.Pod
	// byNamespace holds every pod, once a quota is full.
	byNamespace map[string][]*tide.Pod
}

// ServiceOf takes a pod that has a controller.
func (c *Cluster) ServiceOf(pod *tide.Pod) *Service { return c.Services().byController[pod.Workload] }

// OwnerOf returns nil for a pod that has no controller.
func (c *Cluster) OwnerOf(pod *tide.Pod) *workload.Owner { return c.Services().OwnerOf(pod) }

// ReplacementOf is the pod that the owner would make in this one's place.
func (c *Cluster) ReplacementOf(pod *tide.Pod) *tide.Pod {
	x := c.Services()
	if x.replacements[pod] == nil {
		x.replacements[pod] = pod
		if next := workload.Replacement(pod.Pod, x.OwnerOf(pod)); next != pod.Pod {
			x.replacements[pod] = c.Snapshot.Pools.NewPod(next)
		}
	}
	return x.replacements[pod]
}

// PodsIn returns every pod of a namespace.
func (c *Cluster) PodsIn(namespace string) []*tide.Pod {
	x := c.Services()
	if x.byNamespace == nil {
		x.byNamespace = map[string][]*tide.Pod{}
		for pod := range c.Pods() {
			x.byNamespace[pod.Namespace] = append(x.byNamespace[pod.Namespace], pod)
		}
	}
	return x.byNamespace[namespace]
}

func indexServices(c *Cluster) *ServiceIndex {
	x := &ServiceIndex{
		Index: workload.NewIndex(c.Workloads), byName: map[string]*Service{}, byController: map[types.UID]*Service{},
		deployments: map[types.UID]*Deployment{}, replacements: map[*tide.Pod]*tide.Pod{},
	}
	for _, pod := range c.Pending {
		if pod.Side == tide.OnlineSide && pod.DeletionTimestamp == nil {
			x.addPod(pod, nil)
		}
	}
	for _, n := range c.Nodes {
		for _, pod := range n.OnlinePods {
			x.addPod(pod, n)
		}
		for _, pod := range n.TerminatingPods {
			if pod.Side == tide.OnlineSide && pod.Workload != "" {
				x.serviceOf(pod)
			}
		}
	}
	for _, n := range c.Nodes {
		x.addRecord(n)
	}
	for _, s := range x.byName {
		s.computeSize()
	}
	return x
}

// Named returns the service of that name, which may have no pod.
func (x *ServiceIndex) Named(name string) *Service {
	if x.byName[name] == nil {
		x.byName[name] = &Service{Name: name}
	}
	return x.byName[name]
}

func (x *ServiceIndex) serviceOf(pod *tide.Pod) *Service {
	s := x.byController[pod.Workload]
	if s == nil {
		owner := x.OwnerOf(pod)
		s = x.Named(owner.Service)
		s.Size, s.Sized = owner.Size, owner.Sized
		x.byController[pod.Workload] = s
	}
	return s
}

// addPod takes nil for the node of a pending pod.
func (x *ServiceIndex) addPod(pod *tide.Pod, n *Node) {
	if pod.Workload == "" {
		return
	}
	s := x.serviceOf(pod)
	s.Pods = append(s.Pods, pod)
	if pod.Group.Name != "" {
		if s.Groups == nil {
			s.Groups = map[tide.Group][]*tide.Pod{}
		}
		s.Groups[pod.Group] = append(s.Groups[pod.Group], pod)
	}
	if n == nil {
		return
	}
	s.Hosts = append(s.Hosts, n)
	if pod.Ready && n.Usable {
		s.Ready = append(s.Ready, pod)
	}
}

func (x *ServiceIndex) addRecord(n *Node) {
	for _, stored := range n.Record.Moves {
		m := &Move{Move: stored, From: n}
		if i := slices.IndexFunc(n.OnlinePods, func(pod *tide.Pod) bool { return pod.UID == m.UID }); i >= 0 {
			m.Old = n.OnlinePods[i]
		}
		s := x.Named(m.Service)
		s.Moves = append(s.Moves, m)
	}
	for _, rest := range n.Record.Rests {
		if rest.Service != "" && rest.Until.After(x.Named(rest.Service).Rest.Until) {
			x.Named(rest.Service).Rest = rest
		}
	}
}

func (s *Service) computeSize() {
	slices.SortStableFunc(s.Moves, func(a, b *Move) int { return a.Since.Compare(b.Since) })
	if s.Sized {
		s.Size *= s.PodsPerReplica()
		return
	}
	s.Size = max(len(s.Pods), s.Rest.Available)
	for _, m := range s.Moves {
		s.Size = max(s.Size, m.Scheduled)
	}
}

// MoveOf returns the pod's stored move, or nil.
func (s *Service) MoveOf(pod *tide.Pod) *Move {
	for _, m := range s.Moves {
		if m.UID == pod.UID {
			return m
		}
	}
	return nil
}

// PodsPerReplica is the size of a LeaderWorkerSet's groups, and otherwise 1.
func (s *Service) PodsPerReplica() int {
	size := 1
	for _, pods := range s.Groups {
		if pods[0].Labels[tide.LabelLeaderWorkerSet] != "" {
			stated, _ := strconv.Atoi(pods[0].Annotations[tide.AnnotationLeaderWorkerSet])
			size = max(size, stated, len(pods))
		}
	}
	return size
}
