// Package doctor finds the settings in a cluster that work against the tide.
package doctor

import (
	"iter"
	"reflect"
	"slices"
	"time"

	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/workload"
)

// Cluster is what is examined.
type Cluster struct {
	plan.Snapshot
	// Plan is what the controller would make of the snapshot.
	Plan plan.Plan
	// Denials are the API server's answers to a dry run of a lend, by node.
	Denials map[string]string
	Vitals  Vitals
	Now     time.Time
}

// Finding is one problem, with all the objects that have it.
type Finding struct {
	Check   string   `json:"check"`
	Objects []string `json:"objects"`
	Problem string   `json:"problem"`
	Fix     string   `json:"fix"`
	// PoolLines, if set, is the part of a TideNodePool that settles it.
	PoolLines string `json:"poolLines,omitempty"`
}

// exam is one pool's part of the cluster.
type exam struct {
	*Cluster
	pool   *tide.Pool
	owners *workload.Index
	// nodes are the pool's, or would be.
	nodes []*tide.Node
}

// Examine runs every check for every pool.
func Examine(c *Cluster) []Finding {
	findings := append([]Finding{}, c.Vitals.findings()...)
	for _, pool := range c.Pools {
		e := &exam{Cluster: c, pool: pool, owners: workload.NewIndex(c.Workloads)}
		e.nodes = tide.Filter(c.Nodes, func(node *tide.Node) bool { return c.Pools.Owner(node.Node) == pool })
		for _, check := range []func() Finding{
			e.latePods, e.spec, e.passedWindows, e.overlaps, e.agents, e.tolerations, e.steering,
			e.checkpoints, e.runTimes, e.spreads, e.denials, e.clusterAutoscaler, e.managedAutoscaler, e.balancing, e.autoscaledLabels,
			e.karpenter, e.drift, e.kueue,
		} {
			f := check()
			slices.Sort(f.Objects)
			f.Objects = slices.Compact(f.Objects)
			if len(f.Objects) > 0 && !slices.ContainsFunc(findings, func(o Finding) bool { return reflect.DeepEqual(o, f) }) {
				findings = append(findings, f)
			}
		}
		findings = append(findings, e.heldNodes()...)
	}
	return findings
}

// workloads names the owners of the pods that have a fault.
func (e *exam) workloads(pods iter.Seq[*tide.Pod], faulty func(*tide.Pod) bool) (names []string) {
	for pod := range pods {
		if pod.DeletionTimestamp == nil && faulty(pod) {
			names = append(names, e.owners.NameOf(pod))
		}
	}
	return names
}
