package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"tidegate.dev/tidegate/pkg/tide"
)

// A workload that was shed from hogNodes nodes within hogMemory would only overload the next one
// too. It is left alone for firstBackoff, and twice as long for each further node.
const (
	hogNodes     = 3
	hogMemory    = 15 * time.Minute
	firstBackoff = 30 * time.Second
	lastBackoff  = 5 * time.Minute
)

// shed answers each fresh pressure report once, so a dead agent causes no further evictions.
func (p *planner) shed(pl *pool) {
	for _, h := range pl.members {
		if !h.pressured || !h.Report.Over() || h.next.State == tide.Reclaiming || h.Report.Time.Equal(h.next.Shed.Report) ||
			h.next.State != h.Record.State || len(h.evictions) > 0 {
			continue
		}
		var workloads []types.UID
		for _, reading := range h.Report.Readings {
			if !reading.Over {
				continue
			}
			for _, pod := range p.victims(h, reading) {
				workloads = append(workloads, pod.Workload)
				h.evictions = append(h.evictions, Eviction{
					Pod: pod, Reason: ReasonPressure, GraceSeconds: graceSeconds(pod, pl.ReclaimGrace),
					// Where services suffer, a batch budget holds no longer than in a reclaim.
					Force:   slices.ContainsFunc(h.Pods, isServing) && !p.now.Before(h.Report.Since.Add(pl.ReclaimGrace)),
					Message: fmt.Sprintf("Evicted from %s because its %s is at %d%%", h.Name, reading.Signal, reading.Percent),
				})
			}
		}
		if len(workloads) > 0 {
			slices.Sort(workloads)
			h.next.Shed = tide.Shed{Report: h.Report.Time, Workloads: slices.Compact(workloads)}
		}
	}
}

// victims picks the fewest offline pods that bring one signal below its low mark.
func (p *planner) victims(h *host, reading tide.Reading) []*tide.Pod {
	excess := reading.Excess
	measured := map[types.UID]int64{}
	var relieved bool
	for _, u := range h.Report.Pods {
		measured[u.UID] = u.Of(reading.Signal)
		if !slices.ContainsFunc(h.Pods, func(pod *tide.Pod) bool { return pod.UID == u.UID }) {
			excess -= measured[u.UID] // it has gone since the report
		}
	}
	usage := func(pod *tide.Pod) int64 { return cmp.Or(measured[pod.UID], pod.Requests.Of(reading.Signal)) }

	var pods []*tide.Pod
	for _, pod := range h.Pods {
		switch {
		case p.leavingSoon(h, pod) || h.evicts(pod):
			excess -= usage(pod)
			relieved = relieved || pod.Side == tide.OfflineSide && (usage(pod) == 0 || reading.Excess == 0)
		case isWorking(pod) && !pod.Bound.After(h.Report.Time):
			pods = append(pods, pod)
		}
	}
	if relieved || excess <= 0 && reading.Excess > 0 {
		return nil
	}
	slices.SortStableFunc(pods, func(a, b *tide.Pod) int {
		return cmp.Or(trueFirst(p.held(a) == "", p.held(b) == ""), cmp.Compare(usage(b), usage(a)), p.lossOfPod(a).compare(p.lossOfPod(b)))
	})

	var victims []*tide.Pod
	for len(pods) > 0 {
		pod := pods[0]
		if enough := pick(pods, func(o *tide.Pod) bool { return excess > 0 && usage(o) >= excess && p.held(o) == "" }); len(enough) > 0 {
			pod = slices.MinFunc(enough, func(a, b *tide.Pod) int {
				return cmp.Or(cmp.Compare(priority(a), priority(b)), cmp.Compare(usage(b), usage(a)))
			})
		}
		pods = slices.DeleteFunc(pods, func(o *tide.Pod) bool { return o == pod })
		if p.backedOff(h, pod) {
			h.pool.Spared = append(h.pool.Spared, pod)
		} else {
			victims = append(victims, pod)
		}
		// A pod of unknown size may have been enough. The next report will tell.
		if excess -= usage(pod); excess <= 0 || usage(pod) == 0 {
			break
		}
	}
	return victims
}

// backedOff never spares a pod that runs beside services.
func (p *planner) backedOff(h *host, pod *tide.Pod) bool {
	if pod.Workload == "" || slices.ContainsFunc(h.Pods, isServing) {
		return false
	}
	var nodes int
	var last time.Time
	for _, o := range p.hosts {
		if shed := o.Record.Shed; p.now.Sub(shed.Report) < hogMemory && slices.Contains(shed.Workloads, pod.Workload) {
			nodes, last = nodes+1, later(last, shed.Report)
		}
	}
	return nodes >= hogNodes && !p.passed(last.Add(min(firstBackoff<<min(nodes-hogNodes, 10), lastBackoff)))
}
