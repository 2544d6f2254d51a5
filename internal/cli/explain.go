package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidegate.dev/tidegate/internal/explain"
	"tidegate.dev/tidegate/pkg/tide"
)

type explanation struct {
	Object  string   `json:"object"`
	Reasons []string `json:"reasons"`
	// Events are the last few, oldest first.
	Events []event `json:"events,omitempty"`
}

type event struct {
	Time    time.Time `json:"time"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
}

func (a *app) explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain",
		Short: "Says why a pod or a Job waits or was evicted, or why a node is or is not lent",
		Args:  cobra.NoArgs,
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	cmd.AddCommand(
		a.explainKind(podKind, "Says why a pod waits or was evicted", a.explainPod),
		a.explainKind(jobKind, "Says when a Job will find room, and whether it will finish", a.explainJob),
		a.explainKind(nodeKind, "Says why a node is or is not lent", a.explainNode))
	return cmd
}

func (a *app) explainKind(
	kind schema.GroupVersionKind, short string, run func(context.Context, string) (explanation, error),
) *cobra.Command {
	name := strings.ToLower(kind.Kind)
	cmd := &cobra.Command{
		Use:               name + " NAME",
		Aliases:           []string{name + "s", name[:2]},
		Short:             short,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.names(kind),
	}
	f := addFormat(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, args []string) error {
		e, err := run(ctx, args[0])
		if err != nil {
			return err
		}
		return show(a, f, e, func(p *screen, e explanation) {
			p.headingf("%s", e.Object)
			for _, reason := range e.Reasons {
				p.linef("  %s", reason)
			}
			if len(e.Events) > 0 {
				p.headingf("Events")
			}
			for _, event := range e.Events {
				p.linef("  %s\t%s\t%s", clock(event.Time), event.Reason, event.Message)
			}
		})
	})
	return cmd
}

func (a *app) explainNode(ctx context.Context, name string) (e explanation, err error) {
	c, err := a.planNow(ctx)
	if err != nil {
		return e, err
	}
	if c.Node(name) == nil {
		return e, fmt.Errorf("there is no node %q", name)
	}
	e = explanation{Object: "Node " + name, Reasons: explain.Node(c, c.Node(name))}
	events, err := a.events(ctx, metav1.NamespaceDefault, about(nodeKind.Kind, name))
	e.Events = newest(events)
	if err != nil || !c.Node(name).Record.State.InHandover() {
		return e, err
	}
	refusals, err := a.refusedEvictions(ctx, c.Node(name))
	e.Reasons = append(e.Reasons, refusals...)
	return e, ignoreForbidden(err)
}

// refusedEvictions quotes the API server. Only the controller has heard its answers, and tells each pod.
func (a *app) refusedEvictions(ctx context.Context, node *tide.Node) (lines []string, _ error) {
	var list corev1.EventList
	if err := a.client.List(ctx, &list, client.MatchingFields{"reason": "EvictionFailed"}); err != nil {
		return nil, err
	}
	for _, pod := range slices.Concat(node.OnlinePods, node.OfflinePods) {
		if i := slices.IndexFunc(list.Items, func(e corev1.Event) bool { return e.InvolvedObject.UID == pod.UID }); i >= 0 {
			lines = append(lines, fmt.Sprintf("The eviction of pod %s was refused: %s", pod.Key(), list.Items[i].Message))
		}
	}
	return lines[:min(len(lines), 3)], nil
}

func (a *app) explainPod(ctx context.Context, name string) (e explanation, err error) {
	e.Object = "Pod " + a.namespace + "/" + name
	e.Events, err = a.podEvents(ctx, name)
	if err != nil {
		return e, err
	}
	var pod corev1.Pod
	err = a.client.Get(ctx, client.ObjectKey{Namespace: a.namespace, Name: name}, &pod)
	switch {
	case apierrors.IsNotFound(err) && len(e.Events) == 0:
		return e, fmt.Errorf("there is no pod %s/%s, and no event of one; events are usually kept for an hour", a.namespace,
			name)
	case apierrors.IsNotFound(err):
		e.Reasons = []string{"It is gone."}
	case err != nil:
		return e, err
	default:
		c, err := a.planOrStatus(ctx)
		if err != nil {
			return e, err
		}
		var job *batchv1.Job
		var cronJob *batchv1.CronJob
		if owner := tide.JobOf(&pod); owner != nil {
			job, cronJob, _ = a.readJob(ctx, owner.Name) // the rest holds without them
		}
		digest := c.Pools.NewPod(&pod)
		e.Reasons = slices.Concat(explain.Pod(c, digest), explain.Outlook(c, digest, job, cronJob), advice(job))
	}
	for _, event := range e.Events {
		if strings.HasPrefix(event.Reason, "EvictedFor") {
			e.Reasons = append(e.Reasons, event.Message+".")
		}
	}
	return e, nil
}

func about(kind, name string) client.MatchingFields {
	return client.MatchingFields{"involvedObject.kind": kind, "involvedObject.name": name}
}

// podEvents adds to the pod's own events the one that told its owner of its eviction.
func (a *app) podEvents(ctx context.Context, name string) ([]event, error) {
	own, err := a.events(ctx, a.namespace, about(podKind.Kind, name))
	if err != nil {
		return nil, err
	}
	others, err := a.events(ctx, a.namespace, client.MatchingFields{"reportingComponent": "tidegate-controller"})
	others = tide.Filter(others, func(e event) bool {
		named := strings.HasPrefix(e.Reason, "EvictedFor") && slices.Contains(strings.Fields(e.Message), name)
		return named && !slices.Contains(own, e)
	})
	return newest(append(own, others...)), err
}

func newest(events []event) []event {
	slices.SortStableFunc(events, func(a, b event) int { return a.Time.Compare(b.Time) })
	return events[max(0, len(events)-8):]
}

func (a *app) events(ctx context.Context, namespace string, matching client.MatchingFields) ([]event, error) {
	var list corev1.EventList
	if err := a.client.List(ctx, &list, client.InNamespace(namespace), matching); err != nil {
		return nil, fmt.Errorf("listing events: %w", err)
	}
	var events []event
	for _, e := range list.Items {
		at := cmp.Or(e.LastTimestamp.Time, e.EventTime.Time)
		if e.Series != nil {
			at = e.Series.LastObservedTime.Time
		}
		events = append(events, event{at, e.Reason, e.Message})
	}
	return events, nil
}
