package plan

import (
	"cmp"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
)

// loss is the batch work that taking a node back would destroy.
type loss struct {
	// priority is the highest among the pods lost.
	priority int64
	// gangs counts the gangs broken. One that frees several of the nodes needed is shared among them.
	gangs float64
	// work is in node-seconds.
	work float64
}

var noLoss = loss{priority: math.MinInt64}

func (l loss) none() bool { return l == noLoss }

func (l loss) compare(o loss) int {
	return cmp.Or(cmp.Compare(l.priority, o.priority), cmp.Compare(l.gangs, o.gangs), cmp.Compare(l.work, o.work))
}

// team is offline pods that are lost together: a gang, or the pods that a driver owns.
type team struct {
	loss   loss
	hosts  sets.Set[*host]
	broken bool
}

// losses indexes the teams.
type losses struct {
	gangs   map[types.NamespacedName]*team
	drivers map[types.UID]*team
}

func gangOf(pod *tide.Pod) (types.NamespacedName, bool) {
	name := pod.Labels[v1alpha1.LabelPodGroup]
	return types.NamespacedName{Namespace: pod.Namespace, Name: name}, name != ""
}

func isWorking(pod *tide.Pod) bool {
	return pod.Side == tide.OfflineSide && pod.DeletionTimestamp == nil
}

func (p *planner) teams() *losses {
	if p.losses != nil {
		return p.losses
	}
	p.losses = &losses{gangs: map[types.NamespacedName]*team{}, drivers: map[types.UID]*team{}}
	for _, h := range p.hosts {
		for _, pod := range h.Pods {
			if !isWorking(pod) {
				continue
			}
			if gang, ok := gangOf(pod); ok {
				p.losses.gangs[gang] = p.joinTeam(p.losses.gangs[gang], pod, h)
			}
			for _, owner := range pod.OwnerReferences {
				if owner.Kind == "Pod" {
					p.losses.drivers[owner.UID] = p.joinTeam(p.losses.drivers[owner.UID], pod, h)
				}
			}
		}
	}
	for _, h := range p.hosts {
		if h.next.State == tide.Reclaiming {
			p.lose(h)
		}
	}
	return p.losses
}

func (p *planner) joinTeam(t *team, pod *tide.Pod, h *host) *team {
	if t == nil {
		t = &team{loss: noLoss, hosts: sets.New[*host]()}
	}
	t.loss = t.loss.plus(p.lossOfPod(pod))
	t.hosts.Insert(h)
	return t
}

func (l loss) plus(o loss) loss {
	return loss{max(l.priority, o.priority), l.gangs + o.gangs, l.work + o.work}
}

func (p *planner) lossOfPod(pod *tide.Pod) loss {
	seconds := max(p.now.Sub(pod.Bound).Seconds(), 1)
	return loss{priority: int64(priority(pod)), work: seconds * max(pod.Requests.Share(p.unit()), 1e-3)}
}

// teamsOf returns the team that goes down with the pod, and the one that the pod goes down with.
func (l *losses) teamsOf(pod *tide.Pod) (leads, follows *team) {
	if gang, ok := gangOf(pod); ok {
		return l.gangs[gang], l.gangs[gang]
	}
	for _, owner := range pod.OwnerReferences {
		follows = cmp.Or(follows, l.drivers[owner.UID])
	}
	return l.drivers[pod.UID], follows
}

// lossOf prices a node when about need nodes are wanted.
func (p *planner) lossOf(h *host, need int) loss {
	total := noLoss
	if h.next.State == tide.Lending {
		return total
	}
	var counted []*team
	for _, pod := range h.Pods {
		if !isWorking(pod) {
			continue
		}
		leads, follows := p.teams().teamsOf(pod)
		if leads != nil && !leads.broken && !slices.Contains(counted, leads) {
			counted, total = append(counted, leads), total.plus(leads.loss)
			if leads == follows {
				total.gangs += 1 / float64(min(len(leads.hosts), need))
			}
		}
		if follows == nil || !follows.broken && !slices.Contains(counted, follows) {
			total = total.plus(p.lossOfPod(pod))
		}
	}
	return total
}

// lose records that the node's batch work is gone, and reports whether that makes others cheaper.
func (p *planner) lose(h *host) (cheaper bool) {
	for _, pod := range pick(h.Pods, isWorking) {
		if leads, _ := p.teams().teamsOf(pod); leads != nil && !leads.broken && h.next.State != tide.Lending {
			leads.broken, cheaper = true, true
		}
	}
	return cheaper
}

// rank orders candidates by loss, least first.
func (p *planner) rank(candidates []*candidate, need int) {
	for _, c := range candidates {
		if !c.taken {
			c.loss = p.lossOf(c.host, need)
		}
	}
	slices.SortStableFunc(candidates, func(a, b *candidate) int {
		return cmp.Or(a.loss.compare(b.loss), trueFirst(!a.pressured, !b.pressured))
	})
}
