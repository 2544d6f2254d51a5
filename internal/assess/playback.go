package assess

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/internal/inventory"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/forecast"
	"tidegate.dev/tidegate/pkg/tide/ledger"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/planner"
	"tidegate.dev/tidegate/pkg/tide/replay"
)

// playback is a copy of the cluster that lives through a history. Each round of the planner takes effect at once, and the
// time that its handovers would take is charged afterwards.
type playback struct {
	*Backtest
	player   player
	snapshot plan.Snapshot
	scaler   *scaler
	now      time.Time
	random   *rand.Rand

	services []*service
	// serviceOf and startTimes are by the pods' controller.
	serviceOf  map[types.UID]*service
	startTimes map[types.UID]time.Duration
	pools      []*playedPool
	// turns holds when each node's last handover ends, by index.
	turns []time.Time
	// wake is when to plan again, or zero.
	wake time.Time

	paid ledger.Services
	// waited is until when a service waits, and unplaced the pod hours for which even the whole cluster had no room.
	waited   time.Time
	unplaced float64
}

// playedPool is what the controller would keep of a pool.
type playedPool struct {
	object   *v1alpha1.TideNodePool
	summary  *plan.PoolSummary
	forecast *forecast.Model
}

// moveOverhead is what the controllers and the scheduler add to the time that a moved pod takes to start.
const moveOverhead = time.Second

// plansPerStep bounds how often the planner is woken between two steps of the history.
const plansPerStep = 5

func newPlayback(pl player, inv *inventory.Inventory, b *Backtest) *playback {
	p := &playback{
		Backtest: b, player: pl, now: b.Start, wake: b.Start, random: rand.New(rand.NewPCG(1, 1)), paid: ledger.Services{},
		snapshot: inv.Snapshot(eager(pl.Pools)), serviceOf: map[types.UID]*service{},
	}
	for _, pool := range pl.Pools {
		obj := &v1alpha1.TideNodePool{ObjectMeta: metav1.ObjectMeta{Name: pool.Name}, Spec: pool.Object.Spec}
		obj.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("TideNodePool"))
		obj.Spec.Tide.Paused, obj.Spec.Tide.DryRun = false, false
		b.Pools, obj = append(b.Pools, obj), obj.DeepCopy()
		// chargeDrains paces the drains. The first pool has the nodes that several select.
		obj.Spec.Tide.DrainWhen, obj.Spec.Tide.MaxDraining = v1alpha1.DrainAlways, new(intstr.FromString("100%"))
		obj.CreationTimestamp.Time = b.Start.Add(time.Duration(len(p.pools)))
		p.pools = append(p.pools, &playedPool{obj, &plan.PoolSummary{}, forecast.New(pool.Lead(), pool.ForecastZone)})
	}
	s := &p.snapshot
	p.startTimes, p.turns = startTimes(s), make([]time.Time, len(s.Nodes))
	for i, node := range s.Nodes {
		var pods []*tide.Pod
		for _, pod := range node.Pods {
			if pod.Side != tide.OfflineSide && pod.DeletionTimestamp == nil && !pod.Moving {
				pods = append(pods, p.longReady(pod))
			}
		}
		unmarked := node.Node
		if node.Record.Pool != "" {
			unmarked = tide.Unmarked(unmarked, s.Pools.Of(unmarked))
		}
		s.Nodes[i] = tide.NewNode(tide.WithReport(unmarked, nil), pods, node.Devices.Other...)
	}
	s.Pending, s.Jobs, s.Surplus, s.Forecasts = nil, nil, map[string]plan.Surplus{}, map[string]plan.Forecast{}
	for _, budget := range s.Budgets {
		budget.Status.CurrentHealthy = budget.Status.ExpectedPods
		recountBudget(budget, 0)
	}
	p.scaler = newScaler(s)
	p.resolvePools()
	s.Nodes = planner.PlayRound(*s, pl.startTrial(s.Nodes), p.now).Nodes // in which the nodes join
	return p
}

// startTimes finds how long each controller's pods take from their node to being ready. It takes the quickest, since one
// that has been unready since shows a later time.
func startTimes(s *plan.Snapshot) map[types.UID]time.Duration {
	const longest = 30 * time.Minute
	times := map[types.UID]time.Duration{}
	for pod := range s.Pods() {
		took := min(max(tide.Condition(pod.Pod, corev1.PodReady).LastTransitionTime.Sub(pod.Bound), 0), longest)
		if least, known := times[pod.Workload]; pod.Ready && (!known || took < least) {
			times[pod.Workload] = took
		}
	}
	return times
}

// longReady returns the pod as if it had served since before the history.
func (p *playback) longReady(pod *tide.Pod) *tide.Pod {
	since := metav1.NewTime(p.Start.Add(-24 * time.Hour))
	ready, obj := *pod, *pod.Pod
	obj.CreationTimestamp, obj.Status.StartTime, obj.Status.Phase = since, &since, corev1.PodRunning
	obj.Status.Conditions = []corev1.PodCondition{
		{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: since},
	}
	ready.Pod, ready.Bound, ready.Ready = &obj, since.Time, true
	return &ready
}

// resolvePools gives the snapshot the pools with their status and forecast as of now.
func (p *playback) resolvePools() {
	p.snapshot.Pools = nil
	for _, played := range p.pools {
		pool := tide.Resolve(played.object)
		p.snapshot.Pools = append(p.snapshot.Pools, pool)
		if pool.Forecast.Enabled {
			p.snapshot.Forecasts[pool.Name] = plan.Forecast{
				Outlook: played.forecast.Outlook(pool.Confidence()),
				Peak:    func(from, to time.Time) float64 { return played.forecast.Peak(from, to, pool.Confidence()) },
			}
		}
	}
}

// step sets the services to their size, and plays until the next step.
func (p *playback) step(step int, until time.Time, gap bool) {
	forecasts := slices.ContainsFunc(p.snapshot.Pools, func(pool *tide.Pool) bool { return pool.Forecast.Enabled })
	if p.resize(step) || forecasts {
		p.wake = p.now
	}
	pause := until.Sub(p.now) / plansPerStep
	for p.now.Before(until) {
		next := tide.Earliest(p.wake, until)
		if !next.After(p.now) {
			p.plan()
			next = tide.Earliest(p.wake, until)
		}
		// A plan that is due within a moment of the next step is that step's.
		if next = p.now.Add(max(next.Sub(p.now), pause)); until.Sub(next) < pause {
			next = until
		}
		p.pass(next, gap)
	}
}

func (p *playback) plan() {
	s := &p.snapshot
	p.resolvePools()
	p.schedule()
	r := planner.PlayRound(*s, p.player.startTrial(s.Nodes), p.now)
	p.wake = r.Plan.Wake
	var draining []int
	for i, node := range r.Nodes {
		switch from := s.Nodes[i]; {
		case from.Record.State == tide.Offline && node.Record.State != tide.Offline:
			p.turns[i] = p.now.Add(s.Pools.Named(node.Record.Pool).ReclaimGrace)
		case from.Record.State != tide.Offline && node.Record.State == tide.Offline && len(from.OnlinePods) > 0:
			draining = append(draining, i)
		case from.Record.State != node.Record.State:
			p.turns[i] = p.now
		}
	}
	p.chargeDrains(draining, r.Stopped)
	if len(r.Pending) < len(s.Pending) {
		waiting := sets.New[types.UID]()
		for _, pod := range s.Pending {
			waiting.Insert(pod.UID)
		}
		for i, node := range r.Nodes {
			if node != s.Nodes[i] {
				p.chargeWaits(i, tide.Filter(node.OnlinePods, func(pod *tide.Pod) bool { return waiting.Has(pod.UID) }))
			}
		}
		if len(r.Pending) > 0 {
			p.wake = p.now // they may fit beside those that have been placed
		}
	}
	s.Nodes, s.Pending = r.Nodes, r.Pending
	for i, played := range p.pools {
		pool, status := s.Pools[i], &played.object.Status
		played.summary = r.Plan.Pools[pool.Name]
		s.Surplus[pool.Name], status.NextReclaims = played.summary.Surplus, played.summary.NextReclaims
		status.Peaks = v1alpha1.DemandPeaks(plan.Peaks(status.Peaks).Observe(played.summary.Wanted, p.now))
		if r.Changed || status.Order == nil {
			status.Order = pool.Order(tide.Filter(s.Nodes, func(n *tide.Node) bool { return n.Record.Pool == pool.Name }))
		}
	}
}

// chargeDrains spreads the nodes' turns over the time that their drains take. A service moves a quarter of its pods at a
// time, and a pool drains maxDraining nodes.
func (p *playback) chargeDrains(nodes []int, stopped []*tide.Pod) {
	var slowestPod, slowestService time.Duration
	moved := map[types.UID]int{}
	for _, pod := range stopped {
		owner := p.scaler.owners.OwnerOf(pod)
		if owner == nil || !p.snapshot.Node(pod.Spec.NodeName).Usable {
			continue
		}
		p.add(p.now, Figures{PodsMoved: 1})
		p.paid.Add(v1alpha1.LedgerService{Name: owner.Service, PodsMoved: 1})
		start := moveOverhead + p.startTimes[pod.Workload] + time.Duration(owner.MinReadySeconds)*time.Second
		waves := moved[pod.Workload]/max(owner.Size/4, 1) + 1
		slowestPod, slowestService = max(slowestPod, start), max(slowestService, time.Duration(waves)*start)
		moved[pod.Workload]++
	}
	begun := map[string]int{}
	for i, node := range nodes {
		name := p.snapshot.Nodes[node].Record.Pool
		pool := p.player.Pools.Named(name)
		if pool == nil {
			continue // it has only just joined
		}
		slots := max(tide.Scale(&pool.MaxDraining, len(p.snapshot.Pools.Named(name).Object.Status.Order), false), 1)
		took := max(time.Duration(begun[name]/slots+1)*slowestPod,
			slowestService*time.Duration(i+1)/time.Duration(len(nodes)))
		p.turns[node] = p.now.Add(took)
		p.wake = tide.Earliest(p.wake, p.turns[node]) // the pods' new places may free more
		begun[name]++
	}
}

// chargeWaits takes new pods that have been given a node, which may still be on its way back.
func (p *playback) chargeWaits(node int, pods []*tide.Pod) {
	wait := p.turns[node].Sub(p.now)
	for _, pod := range pods {
		s := p.serviceOf[pod.Workload]
		if wait <= 0 || s == nil {
			continue
		}
		figures := Figures{PodsWaited: 1, WaitSeconds: wait.Seconds()}
		if !s.waited.Equal(p.now) {
			s.waited, figures.Waits = p.now, 1
		}
		p.add(p.now, figures)
		p.paid.Add(v1alpha1.LedgerService{Name: s.owner.Service, WaitSeconds: int64(math.Ceil(wait.Seconds()))})
		p.LongestWaitSeconds, p.waited = max(p.LongestWaitSeconds, wait.Seconds()), p.turns[node]
	}
}

// pass counts the time until then, in which nothing changes.
func (p *playback) pass(until time.Time, gap bool) {
	row, lent, load := replay.Row{}, Figures{}, 0.0
	for i, node := range p.snapshot.Nodes {
		switch {
		case node.Record.Pool == "" || !node.Usable:
		case node.Record.State == tide.Offline && p.turns[i].Before(until) && !gap:
			hours := min(until.Sub(p.now), until.Sub(p.turns[i])).Hours()
			row.Lent++
			lent.add(Figures{LentNodeHours: hours, LentGPUHours: hours * node.Size.GPUs(), Worth: hours * p.priceOf(node)})
		default:
			row.Online++
		}
	}
	p.add(p.now, lent)
	if !gap {
		p.NodeHours += until.Sub(p.now).Hours() * float64(row.Lent+row.Online)
	}
	p.unplaced += until.Sub(p.now).Hours() * float64(len(p.snapshot.Pending))

	for _, played := range p.pools {
		load, row.Wanted = load+played.summary.Load, row.Wanted+played.summary.Wanted
	}
	row.Needed = plan.Size{Capacity: load}.Count()
	for {
		row.Time = p.Start.Truncate(time.Minute).Add(time.Duration(len(p.Rows)) * time.Minute)
		if !row.Time.Before(until) {
			break
		}
		row.Waiting = p.waited.After(row.Time)
		p.Rows, p.Load.Values = append(p.Rows, row), append(p.Load.Values, load)
		for _, played := range p.pools {
			played.forecast.Observe(row.Time, played.summary.Load)
		}
	}
	p.now = until
}

func (p *playback) priceOf(node *tide.Node) (price float64) {
	if len(p.player.Prices) > 0 {
		for name, amount := range ledger.AmountsOf(node.Size) {
			price += amount * p.player.Prices[name]
		}
	}
	return price
}

func (p *playback) sumUp() {
	p.Services, p.Load.Start, p.Forecasts = p.paid.List(), p.Start.Truncate(time.Minute), map[string]forecast.History{}
	for _, played := range p.pools {
		p.Forecasts[played.object.Name] = played.forecast.History()
	}
	if p.unplaced > 0 {
		p.assumef(
			"For %.1f pod hours, no reclaim could make room. The cluster may have had more nodes then. Those count as no wait.",
			p.unplaced,
		)
	}
}
