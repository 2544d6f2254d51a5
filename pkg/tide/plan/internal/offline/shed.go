package offline

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/internal/state"
)

// A workload that was shed from overloadedNodes nodes within overloadMemory would only overload the next one
// too. It is left alone for a while.
const (
	overloadedNodes = 3
	overloadMemory  = 15 * time.Minute
)

// Shed answers each fresh pressure report once, so a dead agent causes no further evictions.
func Shed(c *state.Cluster, p *state.Pool) []plan.Decision {
	var decisions []plan.Decision
	for _, n := range p.Members {
		if !n.Pressured || !n.Report.Over() || n.Report.Time.Equal(n.Next().Shed.Report) {
			continue
		}
		if n.State() != tide.Reclaiming && n.State() == n.Record.State && len(n.Evicted) == 0 {
			decisions = append(decisions, answerReport(c, n)...)
		}
	}
	return decisions
}

func answerReport(c *state.Cluster, n *state.Node) []plan.Decision {
	var decisions []plan.Decision
	var workloads []types.UID
	for _, reading := range tide.Filter(n.Report.Readings, func(r tide.Reading) bool { return r.Over }) {
		for _, pod := range heaviestPods(c, n, reading) {
			if cause := whyBackedOff(c, n, pod); !cause.None() {
				decisions = append(decisions, plan.Decision{Node: n.Node, Pod: pod, Cause: cause})
				continue
			}
			workloads = append(workloads, pod.Workload)
			decisions = append(decisions, c.Evict(n, plan.Eviction{
				Pod: pod, Reason: plan.ReasonPressure, GraceSeconds: graceSeconds(pod, n.Pool.ReclaimGrace),
				// Where services suffer, a batch budget holds no longer than reclaimGrace.
				Force:   n.RunsServices() && c.Reached(n.Report.Since.Add(n.Pool.ReclaimGrace)),
				Message: fmt.Sprintf("Evicted from %s because its %s is at %d%%", n.Name, reading.Signal, reading.Percent),
			}))
		}
	}
	if len(workloads) > 0 {
		slices.Sort(workloads)
		c.SetShed(n, tide.Shed{Report: n.Report.Time, Workloads: slices.Compact(workloads)})
	}
	return decisions
}

// heaviestPods picks the fewest offline pods that bring one signal below its low mark.
func heaviestPods(c *state.Cluster, n *state.Node, reading tide.Reading) []*tide.Pod {
	excess := reading.Excess
	measured := map[types.UID]int64{}
	for _, u := range n.Report.Pods {
		measured[u.UID] = u.Of(reading.Signal)
		if !slices.ContainsFunc(n.Pods, func(pod *tide.Pod) bool { return pod.UID == u.UID }) {
			excess -= measured[u.UID] // it has gone since the report
		}
	}
	usage := func(pod *tide.Pod) int64 { return cmp.Or(measured[pod.UID], pod.Requests.Of(reading.Signal)) }

	for _, pod := range n.Pods {
		if !c.GoneSoon(n, pod) && !n.Evicts(pod) {
			continue
		}
		excess -= usage(pod)
		if pod.Side == tide.OfflineSide && (usage(pod) == 0 || reading.Excess == 0) {
			return nil // a pod of unknown size is going, and may be enough
		}
	}
	if excess <= 0 && reading.Excess > 0 {
		return nil
	}
	allowed := func(pod *tide.Pod) bool { return state.WhyBudgetRefuses(c, pod).None() }
	pods := tide.Filter(n.OfflinePods,
		func(pod *tide.Pod) bool { return !n.Evicts(pod) && !pod.Bound.After(n.Report.Time) })
	slices.SortStableFunc(pods, func(a, b *tide.Pod) int {
		return cmp.Or(
			tide.TrueFirst(allowed(a), allowed(b)),
			cmp.Compare(usage(b), usage(a)),
			state.LossOfPod(c, a).Compare(state.LossOfPod(c, b)))
	})

	var victims []*tide.Pod
	for len(pods) > 0 {
		victim := pods[0]
		enough := tide.Filter(pods, func(pod *tide.Pod) bool { return excess > 0 && usage(pod) >= excess && allowed(pod) })
		if len(enough) > 0 {
			victim = slices.MinFunc(enough, func(a, b *tide.Pod) int {
				return cmp.Or(state.LossOfPod(c, a).CompareKind(state.LossOfPod(c, b)), cmp.Compare(usage(b), usage(a)))
			})
		}
		pods = slices.DeleteFunc(pods, func(pod *tide.Pod) bool { return pod == victim })
		victims = append(victims, victim)
		excess -= usage(victim)
		// A pod of unknown size may have been enough. The next report will tell.
		if excess <= 0 || usage(victim) == 0 {
			break
		}
	}
	return victims
}

// whyBackedOff never spares a pod that runs beside services.
func whyBackedOff(c *state.Cluster, n *state.Node, pod *tide.Pod) plan.Cause {
	if pod.Workload == "" || n.RunsServices() {
		return plan.Cause{}
	}
	var nodes int
	var last time.Time
	for _, other := range c.Nodes {
		shed := other.Record.Shed
		if c.Now.Sub(shed.Report) < overloadMemory && slices.Contains(shed.Workloads, pod.Workload) {
			nodes, last = nodes+1, tide.Later(last, shed.Report)
		}
	}
	until := last.Add(state.ShedBackoff.After(nodes - overloadedNodes))
	if nodes < overloadedNodes || c.Reached(until) {
		return plan.Cause{}
	}
	return plan.Because(plan.ReasonPressureBackOff, "its workload overloads each node that it reaches").Lasting(until)
}
