package explain

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/planner"
	"tidegate.dev/tidegate/pkg/tide/status"
)

// maxNodes is how many nodes are explained for one pod.
const maxNodes = 3

// Pod says what Tidegate makes of a pod, and why it waits if it does.
func Pod(c *Cluster, pod *tide.Pod) []string {
	if pod.Side == tide.NoSide {
		return []string{"It belongs to its node, and is never moved."}
	}
	lines := []string{fmt.Sprintf("It is an %s pod.", pod.Side)}
	if pod.Group.Name != "" {
		lines[0] = fmt.Sprintf("It is an %s pod, in the group %s.", pod.Side, pod.Group)
	}
	switch disruption := tide.Condition(pod.Pod, corev1.DisruptionTarget); {
	case disruption.Status == corev1.ConditionTrue:
		return append(lines, "It was told to stop: "+disruption.Message+".")
	case tide.Finished(pod.Pod):
		return append(lines, "It has ended.")
	case pod.Spec.NodeName != "":
		lines = append(append(lines, c.whereItRuns(pod)), c.whatItIsToItsNode(pod)...)
		if pod.Side == tide.OfflineSide && pod.RunsOnce {
			lines = append(lines, "Nobody would run it again, so a reclaim takes its node last.")
		}
		if at := tide.ReclaimAt(pod.Pod); at != "" {
			lines = append(lines, "It has been given notice, and will be told to stop at "+at+".")
		}
		return append(lines, c.decisionsOn(pod)...)
	case tide.Gated(pod.Pod) && !tide.GatedByOthers(pod.Pod):
		lines = append(lines, "It could preempt a service, so the gate "+v1alpha1.GateAwaitsReclaim+
			" holds it until there is room, or no reclaim can make any.")
		return append(lines, c.decisionsOn(pod)...)
	case len(pod.Spec.SchedulingGates) > 0:
		return append(lines, "It waits for its scheduling gate "+pod.Spec.SchedulingGates[0].Name+".")
	case !pod.Unschedulable:
		lines = append(lines, "Scheduler "+pod.Spec.SchedulerName+" has yet to try it.")
		return append(lines, c.rightOfWay(pod)...)
	}
	lines = append(lines, "The scheduler says: "+tide.Condition(pod.Pod, corev1.PodScheduled).Message)
	if pod.Side == tide.OnlineSide {
		return slices.Concat(lines, c.reclaimsFor(pod), c.decisionsOn(pod), c.reportedWaits())
	}
	lines = append(lines, slices.Compact(c.decisionsOn(pod))...)
	for _, pool := range c.Pools {
		if pool.Admits(pod.Pod) {
			lines = slices.Concat(lines, c.offlineWait(pool, pod), c.usageByNamespace(pool))
		}
	}
	return lines
}

// rightOfWay tells of TideRightOfWay, which leaves no trace on the pods that it holds. It gives the plugin's rule
// what the nodes' records show.
func (c *Cluster) rightOfWay(pod *tide.Pod) []string {
	if pod.Side != tide.OfflineSide || pod.Spec.SchedulerName != v1alpha1.SchedulerName {
		return nil
	}
	nodes, reclaiming := []*corev1.Node{}, sets.New[string]()
	for _, node := range c.Nodes {
		nodes = append(nodes, node.Node)
		if node.Record.State != tide.Reclaiming && node.Record.Reason != string(plan.ReasonReclaimed) {
			continue
		}
		var activity tide.ReclaimActivity
		activity.Note(node.Record.Since)
		if activity.Wait(pod.CreationTimestamp.Time, c.Now) > 0 {
			reclaiming.Insert(node.Record.Pool)
		}
	}
	isReclaiming := func(pool *tide.Pool) bool { return reclaiming.Has(pool.Name) }
	var lines []string
	for _, pool := range c.Pools.HoldingBack(pod.Pod, isReclaiming, slices.Values(nodes)) {
		lines = append(lines, "TideRightOfWay holds it back for a moment, while pool "+pool.Name+" reclaims nodes.")
	}
	return lines
}

func (c *Cluster) whereItRuns(pod *tide.Pod) string {
	if len(c.Nodes) == 0 {
		return fmt.Sprintf("It is on node %s.", pod.Spec.NodeName)
	}
	if node := c.Node(pod.Spec.NodeName); node != nil && node.Record.Pool != "" {
		return fmt.Sprintf("It is on node %s, which is %s in pool %s.", node.Name, node.Record.State, node.Record.Pool)
	}
	return fmt.Sprintf("It is on node %s, which is in no pool.", pod.Spec.NodeName)
}

// whatItIsToItsNode says whether an online pod of a pool keeps its node from being lent.
func (c *Cluster) whatItIsToItsNode(pod *tide.Pod) []string {
	node := c.Node(pod.Spec.NodeName)
	if c.Partial || pod.Side != tide.OnlineSide || node == nil || c.Pools.Named(node.Record.Pool) == nil {
		return nil
	}
	if node.Record.State == tide.Reclaiming {
		return []string{"The node is being taken back, because " + node.Record.Cause + "."}
	}
	if node.Record.State == tide.Offline {
		if c.Pools.Named(node.Record.Pool).IsGuest(pod, node.Record) {
			return []string{"It is a guest there: it has asked to run anywhere, or was sent to that node. The node stays lent."}
		}
		return []string{"The node is taken back for it."}
	}
	if tide.IsDrainsGuest(pod, node.Record) {
		return []string{"It is a guest there: it asks for nothing, so the node is lent with it."}
	}
	if i := slices.IndexFunc(c.obstacles, func(d plan.Decision) bool { return d.Pod.UID == pod.UID }); i >= 0 {
		return []string{"It keeps its node from being lent: " + c.obstacles[i].Message + "."}
	}
	return []string{"It may be moved to lend its node."}
}

func (c *Cluster) decisionsOn(pod *tide.Pod) []string {
	var lines []string
	for _, d := range c.Plan.ForPod(pod) {
		if d.Eviction != nil {
			lines = append(lines, "The controller's next plan evicts it: "+d.Message+".")
		} else if d.Message != "" {
			lines = append(lines, sentence(d.Message))
		}
	}
	return lines
}

// WhyItWaits is the planner's word on a pending pod, or "".
func (c *Cluster) WhyItWaits(pod *tide.Pod) string {
	decisions := c.Plan.ForPod(pod)
	if len(decisions) == 0 {
		return ""
	}
	d := decisions[0]
	if d.Reason == plan.ReasonRoomOnItsWay && d.Node.Record.State == tide.Offline {
		return "the controller has yet to take node " + d.Node.Name + " back for it"
	}
	return d.Message
}

func (c *Cluster) suitableNodes(pool *tide.Pool, pod *tide.Pod) (byState map[tide.State][]*tide.Node, refusals string) {
	nodes, refusals := planner.SuitableNodes(&c.Snapshot, pod, pool.Name, c.startTrial(c.Nodes), c.Now)
	byState = map[tide.State][]*tide.Node{}
	for _, node := range nodes {
		state := pool.StateOf(node.Node)
		byState[state] = append(byState[state], node)
	}
	return byState, refusals
}

func (c *Cluster) reclaimsFor(pod *tide.Pod) []string {
	var reclaiming int
	for _, pool := range c.Pools {
		nodes, _ := c.suitableNodes(pool, pod)
		reclaiming += len(nodes[tide.Reclaiming])
	}
	if reclaiming == 0 {
		return nil
	}
	return []string{fmt.Sprintf("%d nodes that suit it are being reclaimed.", reclaiming)}
}

func (c *Cluster) offlineWait(pool *tide.Pool, pod *tide.Pod) []string {
	if !pool.ToleratedBy(pod.Pod) {
		return []string{
			fmt.Sprintf("It does not tolerate %s, which every lent node of pool %s has.", pool.EvictOnline.Key, pool.Name),
		}
	}
	if len(c.Nodes) == 0 {
		return notLent(pool)
	}
	nodes, refusals := c.suitableNodes(pool, pod)
	if len(nodes) == 0 {
		return []string{fmt.Sprintf("No node of pool %s could hold it once lent%s.", pool.Name, refusals)}
	}
	lines := []string{fmt.Sprintf("Of the nodes of pool %s that suit it, %d are lent, %d are being lent, and %d serve.",
		pool.Name, len(nodes[tide.Offline]), len(nodes[tide.Lending]), len(nodes[tide.Online])+len(nodes[tide.Reclaiming]))}
	if c.Partial {
		return append(lines, notLent(pool)...)
	}
	tideNodes := tide.Filter(nodes[tide.Online], func(node *tide.Node) bool { return node.Record.Reserve == tide.NoSide })
	for _, node := range tideNodes[:min(len(tideNodes), maxNodes)] {
		lines = append(lines, fmt.Sprintf("Node %s is not lent: %s.", node.Name, strings.Join(c.WhyNotLent(node), "; and ")))
	}
	return lines
}

func notLent(pool *tide.Pool) []string {
	var lines []string
	for _, n := range pool.Object.Status.NotLent {
		lines = append(lines,
			fmt.Sprintf("Pool %s does not lend %d nodes, such as %s: %s.", pool.Name, n.Count, n.Node, n.Message))
	}
	return lines
}

// reportedWaits stands in for the plan's decisions about an online pod.
func (c *Cluster) reportedWaits() []string {
	var lines []string
	for _, pool := range c.Pools {
		waiting := meta.FindStatusCondition(pool.Object.Status.Conditions, v1alpha1.PoolServicesWaiting)
		if c.Partial && waiting != nil && waiting.Status == metav1.ConditionTrue {
			lines = append(lines, fmt.Sprintf("Pool %s says: %s.", pool.Name, waiting.Message))
		}
	}
	return lines
}

func (c *Cluster) usageByNamespace(pool *tide.Pool) []string {
	holders := pool.Object.Status.Holders
	if !c.Partial {
		holders = status.Holders(tide.Filter(c.Nodes, func(n *tide.Node) bool { return n.Record.Pool == pool.Name }))
	}
	var lines []string
	for _, h := range holders {
		lines = append(lines, fmt.Sprintf("Namespace %s holds %s of pool %s.", h.Namespace, Amounts(h.Requests), pool.Name))
	}
	return lines
}
