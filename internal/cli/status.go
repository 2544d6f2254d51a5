package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/internal/doctor"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/batch"
	"tidegate.dev/tidegate/pkg/tide/ledger"
	"tidegate.dev/tidegate/pkg/tide/plan"
)

type poolView struct {
	Name string `json:"name"`
	doctor.Vitals
	// These are unset for a caller who may not list pods.
	ServicesWaiting *waitingPods `json:"servicesWaiting,omitempty"`
	BatchWaiting    *waitingPods `json:"batchWaiting,omitempty"`
	// Nodes are the members' names, by state.
	Nodes     map[tide.State][]string `json:"nodes"`
	Handovers []handover              `json:"handovers,omitempty"`
	Pinned    map[tide.Side][]string  `json:"pinned,omitempty"`
	Windows   []comingWindow          `json:"windows,omitempty"`
	Loans     []loan                  `json:"loans,omitempty"`
	Next      []string                `json:"next,omitempty"`
	// Today is unset for a caller who may not read the ledgers.
	Today  *movesToday                 `json:"today,omitempty"`
	Status v1alpha1.TideNodePoolStatus `json:"status"`
}

// movesToday is what lending has cost the services since midnight in UTC.
type movesToday struct {
	PodsMoved        int64                     `json:"podsMoved"`
	MovedByNamespace []v1alpha1.LedgerWorkload `json:"movedByNamespace,omitempty"`
	NodesEmptied     int64                     `json:"nodesEmptied"`
}

// waitingPods counts pods that have no node, and tells of the one that has waited longest.
type waitingPods struct {
	Pods    int       `json:"pods"`
	Longest string    `json:"longest,omitempty"`
	Since   time.Time `json:"since,omitzero"`
	Cause   string    `json:"cause,omitempty"`
}

// loan is some lent nodes, and when they are expected back. Zero is not within a day.
type loan struct {
	Until time.Time `json:"until,omitzero"`
	Nodes []string  `json:"nodes"`
}

// comingWindow is the next time that one of a pool's windows is open.
type comingWindow struct {
	Opens     time.Time          `json:"opens"`
	Closes    time.Time          `json:"closes"`
	MinOnline intstr.IntOrString `json:"minOnline"`
}

type handover struct {
	Node     string     `json:"node"`
	State    tide.State `json:"state"`
	Deadline time.Time  `json:"deadline"`
	Cause    string     `json:"cause"`
	HeldBy   string     `json:"heldBy,omitempty"`
}

func (a *app) statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "status [POOL...]",
		Short:             "Shows who waits, whether Tidegate works, and each pool's nodes and handovers",
		ValidArgsFunction: a.names(poolKind),
	}
	f, watch := addFormat(cmd), cmd.Flags().BoolP("watch", "w", false, "Show it again at each change.")
	cmd.RunE = a.connected(func(ctx context.Context, args []string) error {
		err := follow(ctx, a, f, func(ctx context.Context) ([]poolView, bool, error) {
			views, err := a.viewPools(ctx, args)
			return views, !*watch, err
		}, statusPrinter{watch: *watch}.print)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // Ctrl-C is how a watch ends
		}
		return err
	})
	return cmd
}

func (a *app) viewPools(ctx context.Context, names []string) ([]poolView, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pools, all, err := a.choose(ctx, names)
	if err != nil || len(pools) == 0 {
		return []poolView{}, err
	}
	s, err := a.readSituation(ctx, all)
	if err != nil {
		return nil, err
	}
	vitals := a.vitals(ctx, all, s.pending, s.plan())
	var views []poolView
	for _, pool := range pools {
		nodes, err := a.nodesOf(ctx, pool)
		if err != nil {
			return nil, err
		}
		v := poolView{
			Name: pool.Name, Vitals: vitals, Nodes: map[tide.State][]string{}, Pinned: map[tide.Side][]string{},
			Windows: comingWindows(pool, time.Now()), Loans: loansOf(pool, nodes), Next: next(pool), Status: pool.Object.Status,
		}
		var day v1alpha1.TideLedger
		if a.client.Get(ctx, client.ObjectKey{Name: ledger.NewDay(pool.Name, time.Now()).Name()}, &day) == nil {
			v.Today = &movesToday{day.PodsMoved, day.MovedByNamespace, day.NodesEmptied}
		}
		if s.seesPods {
			v.ServicesWaiting, v.BatchWaiting = s.servicesWaiting(pool, nodes), s.batchWaiting(pool, nodes)
		}
		for _, node := range nodes {
			state, record := pool.StateOf(node), tide.RecordOf(node)
			v.Nodes[state] = append(v.Nodes[state], node.Name)
			if state.InHandover() {
				v.Handovers = append(v.Handovers,
					handover{node.Name, state, pool.Deadline(record), record.Cause, s.whatBlocks(node.Name)})
			}
			if pin := tide.PinOf(node); pin != tide.NoSide {
				v.Pinned[pin] = append(v.Pinned[pin], node.Name)
			}
		}
		views = append(views, v)
	}
	return views, nil
}

// nodesOf lists a pool's members, or for a dry run, which marks none, the nodes that it selects.
func (a *app) nodesOf(ctx context.Context, pool *tide.Pool) ([]*corev1.Node, error) {
	if !pool.DryRun {
		return a.direct.Members(ctx, pool.Name)
	}
	var list corev1.NodeList
	err := a.client.List(ctx, &list)
	return tide.Filter(tide.Pointers(list.Items), pool.Selects), err
}

func loansOf(pool *tide.Pool, nodes []*corev1.Node) (loans []loan) {
	byEnd, now := map[time.Time][]string{}, time.Now()
	for _, node := range nodes {
		if until := pool.LentUntil(node); pool.StateOf(node) == tide.Offline {
			byEnd[until] = append(byEnd[until], node.Name)
		}
	}
	for until, names := range byEnd {
		loans = append(loans, loan{until, names})
	}
	slices.SortFunc(loans, func(a, b loan) int {
		return cmp.Or(cmp.Compare(batch.Loan(a.Until, now), batch.Loan(b.Until, now)), a.Until.Compare(b.Until))
	})
	return loans
}

func comingWindows(pool *tide.Pool, now time.Time) (coming []comingWindow) {
	for _, w := range pool.Windows {
		if opens, closes, ok := w.Next(now); ok {
			coming = append(coming, comingWindow{opens, closes, w.MinOnline})
		}
	}
	slices.SortStableFunc(coming, func(a, b comingWindow) int { return a.Opens.Compare(b.Opens) })
	return coming
}

func next(pool *tide.Pool) (lines []string) {
	s := &pool.Object.Status
	if s.ObservedGeneration != pool.Object.Generation {
		lines = append(lines, "The controller has yet to see this spec.")
	}
	if d := s.DryRun; d != nil {
		return append(lines, "Would lend: "+tide.Some(d.Lend), "Would reclaim: "+tide.Some(d.Reclaim),
			fmt.Sprintf("Would evict %d pods: %s", d.Evictions, tide.Some(d.Evict)))
	}
	paced := slices.ContainsFunc(s.NotLent,
		func(n v1alpha1.NodesByReason) bool { return n.Reason == string(plan.ReasonLendAfter) })
	at, known := plan.Surplus(s.Surplus).LendableAt(int(s.Counts.Online), pool.LendAfter)
	if paced && known && time.Until(at) > 0 {
		lines = append(lines,
			fmt.Sprintf("%d spare nodes may be lent from %s", s.Counts.Online-s.Cluster.Scaling.DesiredCapacity, clock(at)))
	}
	for _, r := range s.NextReclaims[:min(len(s.NextReclaims), 3)] {
		lines = append(lines, fmt.Sprintf("%d of the lent nodes are expected back by %s", r.Nodes, clock(r.Time.Time)))
	}
	return lines
}
