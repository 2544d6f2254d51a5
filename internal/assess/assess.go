// Package assess says what a pool would lend, by running the planner on a copy of a cluster until nothing changes.
package assess

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/internal/inventory"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/ledger"
	"tidegate.dev/tidegate/pkg/tide/plan"
	"tidegate.dev/tidegate/pkg/tide/plan/planner"
)

// Options say what to assess.
type Options struct {
	Pools tide.Pools
	// ScalePercent is the size of each autoscaled service. Zero leaves them as they are.
	ScalePercent int
	Now          time.Time
	// Progress is told of each stage.
	Progress func(stage string)
	// Played is told the share of the history that has been played.
	Played func(share float64)
	// Prices are for an hour of each resource.
	Prices ledger.Amounts
}

// Assessment is the steady state that the pools would reach.
type Assessment struct {
	// Nodes counts those in the pools.
	Nodes int `json:"nodes"`
	// Lend names the nodes that would be lent, and Lent is what they can allocate.
	Lend []string            `json:"lend"`
	Lent corev1.ResourceList `json:"lent,omitempty"`
	CPUs float64             `json:"cpus"`
	GPUs float64             `json:"gpus"`
	// Moves counts the service pods that would be moved.
	Moves int `json:"moves"`
	// Fixes each free more nodes, the most first. AllFixes is how many they free together.
	Fixes    []Fix `json:"fixes"`
	AllFixes int   `json:"allFixes"`
	// NotLent counts the other nodes by the planner's reason.
	NotLent     []v1alpha1.NodesByReason `json:"notLent"`
	Assumptions []string                 `json:"assumptions"`

	// Backtest is set if the inventory has a history.
	Backtest *Backtest `json:"backtest,omitempty"`

	Before, After []NodeUse `json:"-"`
}

// NodeUse is a node in a picture.
type NodeUse struct {
	Name string
	Lent bool
	// Pods counts its service pods, and Percent is how much of it they ask for.
	Pods, Percent int
}

// WorkerNodes selects all but the control plane's.
const WorkerNodes = "!node-role.kubernetes.io/control-plane,!node-role.kubernetes.io/master"

// PoolOver returns a pool of defaults over the nodes that a selector matches.
func PoolOver(selector string) (*tide.Pool, error) {
	parsed, err := labels.ParseToRequirements(selector)
	pool := &v1alpha1.TideNodePool{ObjectMeta: metav1.ObjectMeta{Name: "main"}}
	nodes := &pool.Spec.NodeConfigs
	for _, r := range parsed {
		operator := operators[r.Operator()]
		switch _, repeated := nodes.NodeSelector[r.Key()]; {
		case operator == "":
			return nil, fmt.Errorf("a pool cannot select nodes by %s", &r)
		case operator == metav1.LabelSelectorOpIn && r.Values().Len() == 1 && !repeated:
			nodes.NodeSelector = labels.Merge(nodes.NodeSelector, labels.Set{r.Key(): r.ValuesUnsorted()[0]})
		default:
			nodes.NodeSelectorExpressions = append(nodes.NodeSelectorExpressions,
				v1alpha1.NodeRequirement{Key: r.Key(), Operator: operator, Values: r.ValuesUnsorted()})
		}
	}
	return tide.Resolve(pool), err
}

var operators = map[selection.Operator]metav1.LabelSelectorOperator{
	selection.Equals:       metav1.LabelSelectorOpIn,
	selection.DoubleEquals: metav1.LabelSelectorOpIn,
	selection.In:           metav1.LabelSelectorOpIn,
	selection.NotEquals:    metav1.LabelSelectorOpNotIn,
	selection.NotIn:        metav1.LabelSelectorOpNotIn,
	selection.Exists:       metav1.LabelSelectorOpExists,
	selection.DoesNotExist: metav1.LabelSelectorOpDoesNotExist,
}

// player plays snapshots of one inventory.
type player struct {
	Options
	startTrial func([]*tide.Node) plan.Trial
}

func (p player) settle(s plan.Snapshot) planner.Settled {
	return planner.Settle(s, p.startTrial, p.Now)
}

// Run changes the inventory.
func Run(ctx context.Context, inv *inventory.Inventory, o Options) (*Assessment, error) {
	if err := checkPools(inv, o.Pools); err != nil {
		return nil, err
	}
	a := &Assessment{Assumptions: assume(inv, o.ScalePercent != 0)}
	startTrial, err := inv.Trials(ctx)
	if err != nil {
		return nil, err
	}
	p := player{o, startTrial}
	s := inv.Snapshot(eager(o.Pools))
	forgetRests(&s)
	if o.ScalePercent != 0 {
		scaled := scale(&s, o.ScalePercent, o.Now)
		a.Assumptions = append(a.Assumptions, fmt.Sprintf(
			"%d services under an HPA run at %d%% of their size, within the HPA's bounds.", scaled, o.ScalePercent))
	}

	o.Progress("Running the planner")
	settled := p.settle(s)
	a.describe(&s, &settled)
	a.Fixes, a.AllFixes = p.rankFixes(&settled)
	if len(inv.History) > 0 {
		a.Backtest, err = p.backtest(ctx, inv)
	}
	return a, cmp.Or(ctx.Err(), err)
}

// forgetRests ends the backoffs that the nodes' records hold, which a steady state has outlasted.
func forgetRests(s *plan.Snapshot) {
	for i, node := range s.Nodes {
		if r := node.Record; len(r.Rests) > 0 || !r.RetryAfter.IsZero() {
			s.Nodes[i] = node.With(node.Node, node.Pods)
			s.Nodes[i].Record.Rests, s.Nodes[i].Record.RetryAfter = nil, time.Time{}
		}
	}
}

func checkPools(inv *inventory.Inventory, pools tide.Pools) error {
	nodes := inventory.Of[*corev1.Node](inv)
	if len(nodes) == 0 {
		return errors.New("there are no nodes; a dump must hold them, as in kubectl get nodes,pods -A -o yaml")
	}
	for _, pool := range pools {
		if pool.Problem != nil {
			return fmt.Errorf("pool %s: %w", pool.Name, pool.Problem)
		}
	}
	if !slices.ContainsFunc(nodes, func(node *corev1.Node) bool { return pools.Owner(node) != nil }) {
		return fmt.Errorf("none of the %d nodes is selected", len(nodes))
	}
	return nil
}

func eager(pools tide.Pools) (eager tide.Pools) {
	for _, pool := range pools {
		pool = planner.Eager(pool)
		pool.Paused, eager = false, append(eager, pool)
	}
	return eager
}

func (a *Assessment) describe(before *plan.Snapshot, after *planner.Settled) {
	a.Lend, a.NotLent = []string{}, []v1alpha1.NodesByReason{}
	for i, node := range after.Nodes {
		if node.Record.Pool != "" {
			a.Nodes++
			a.Before, a.After = append(a.Before, useOf(before.Nodes[i])), append(a.After, useOf(node))
		}
	}
	lent := lentNodes(after)
	for _, node := range lent {
		a.Lend = append(a.Lend, node.Name)
	}
	a.Lent = tide.Offered(lent).List()
	a.CPUs = a.Lent.Cpu().AsApproximateFloat64()
	a.GPUs = tide.Offered(lent).GPUs()
	for _, pod := range after.Stopped {
		if pod.Side == tide.OnlineSide && after.Node(pod.Spec.NodeName).Usable {
			a.Moves++
		}
	}
	for _, pool := range after.Pools {
		a.NotLent = append(a.NotLent, after.Plan.Pools[pool.Name].NotLent...)
	}
	slices.SortStableFunc(a.NotLent, func(x, y v1alpha1.NodesByReason) int { return int(y.Count - x.Count) })
}

func lentNodes(s *planner.Settled) []*tide.Node {
	return tide.Filter(s.Nodes, func(node *tide.Node) bool { return node.Record.State == tide.Offline })
}

func useOf(node *tide.Node) NodeUse {
	return NodeUse{
		Name: node.Name, Lent: node.Record.State.Side() == tide.OfflineSide,
		Pods: len(node.OnlinePods), Percent: min(int(100*node.OnlineRequests.Share(node.Size)), 100),
	}
}
