package plan

import (
	"time"

	"tidegate.dev/tidegate/pkg/tide"
)

// A reclaim cannot start while a plan is being made, so the search for drains is bounded. What one plan leaves
// undone, later ones do.
const (
	// maxEffort bounds one pool's search for surplus. The unit is the placing of one plain pod.
	maxEffort = 15_000
	// coupledEffort is the least for a pod whose rules depend on other pods. The filters also read its siblings' nodes.
	coupledEffort = 4
	// maxScannedNodes bounds the nodes that are looked at to steer the replacements that one plan begins.
	maxScannedNodes = 250_000
	// searchPause is how long after a search that has deferred more nodes the next one begins.
	searchPause = 5 * time.Second
)

// effortToVacate estimates what it takes to place the node's online pods elsewhere.
func effortToVacate(c *cluster, n *node) int {
	effort := len(n.OnlinePods)
	for _, pod := range n.OnlinePods {
		if pod.Coupled && pod.Workload != "" {
			effort += coupledEffort + len(c.serviceOf(pod).spread().nodes)/8
		}
	}
	return effort
}

// whyNoMoreSteering makes a move wait once the plan has looked at as many nodes as it may.
func whyNoMoreSteering(c *cluster, pod *tide.Pod) Cause {
	if c.scannedNodes < maxScannedNodes {
		return Cause{}
	}
	return becausePod(pod, ReasonAwaitsItsTurn, "waits for other moves, since one plan begins only so many")
}
