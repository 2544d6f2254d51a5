package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/url"
	"slices"
	"strings"
	"time"

	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"tidegate.dev/tidegate/pkg/tide"
)

// metric is one of kube-state-metrics', whose label of that kind in lower case has the workload's name.
type metric struct{ name, kind string }

var metrics = []metric{{"kube_deployment_spec_replicas", "Deployment"}, {"kube_statefulset_replicas", "StatefulSet"}}

const (
	// pointsPerQuery is far below Prometheus' limit of 11,000, and keeps an answer for 10,000 workloads under 100 MB.
	pointsPerQuery = 500
	queryTimeout   = 2 * time.Minute
	// scraperLabels tell apart the replicas of kube-state-metrics and of Prometheus, which all say the same.
	scraperLabels = "instance, pod, pod_template_hash, uid, node, container, endpoint, prometheus_replica, replica"
)

// clusterLabels are the usual names for a cluster in a server that holds several.
var clusterLabels = []model.LabelName{
	"cluster", "cluster_name", "cluster_id", "k8s_cluster", "k8s_cluster_name", "kubernetes_cluster",
}

// Query says which history to read.
type Query struct {
	Start, End time.Time
	Step       time.Duration
	Match      []string
	// Progress is told the share that has been read.
	Progress func(share float64)
}

// Read asks Prometheus for the history of every Deployment and StatefulSet. An error may quote the server at any
// length, so that the caller can find a whole credential in it.
func Read(ctx context.Context, api promv1.API, q Query) (History, error) {
	r := reader{Query: q, api: api, steps: int(q.End.Sub(q.Start)/q.Step) + 1, sources: map[Workload][]*source{}}
	if err := r.check(); err != nil {
		return nil, err
	}
	for from := 0; from < r.steps; from += pointsPerQuery {
		q.Progress(float64(from) / float64(r.steps))
		for _, m := range metrics {
			if err := r.read(ctx, m, from, min(from+pointsPerQuery, r.steps)); err != nil {
				return nil, err
			}
		}
	}
	if len(r.sources) == 0 {
		return nil, fmt.Errorf("it has no series %s since %s; does it scrape kube-state-metrics",
			selector(metrics[0].name, q.Match), q.Start.UTC().Format(time.RFC3339))
	}
	return r.merge()
}

type reader struct {
	Query
	api     promv1.API
	steps   int
	sources map[Workload][]*source
}

// source is one of the series that tell of a workload.
type source struct {
	labels   model.Metric
	replicas []int32
}

// check runs between queries, so that a server with a whole fleet's series is refused before they are all read.
func (r *reader) check() error {
	all := slices.Concat(slices.Collect(maps.Values(r.sources))...)
	for _, label := range clusterLabels {
		if err := oneValueOf(label, all); err != nil {
			return err
		}
	}
	return checkSize(r.steps, r.Step, len(r.sources))
}

func (r *reader) read(ctx context.Context, m metric, from, to int) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	query := fmt.Sprintf("max without (%s) (%s)", scraperLabels, selector(m.name, r.Match))
	at := func(step int) time.Time { return r.Start.Add(time.Duration(step) * r.Step) }
	value, warnings, _, err := r.api.QueryRange(ctx, query, promv1.Range{Start: at(from), End: at(to - 1), Step: r.Step})
	matrix, isMatrix := value.(model.Matrix)
	switch {
	case err != nil:
		return describe(err)
	case len(warnings) > 0:
		return fmt.Errorf("it gave a partial answer, which would hide load, with the warnings: %s",
			strings.Join(warnings, "; "))
	case !isMatrix || slices.Contains(matrix, nil):
		return errors.New("its answer is not that of a range query")
	}
	for _, stream := range matrix {
		// Prometheus renames a label that its target has too.
		label := func(name model.LabelName) string {
			return string(cmp.Or(stream.Metric["exported_"+name], stream.Metric[name]))
		}
		w := Workload{m.kind, label("namespace"), label(model.LabelName(strings.ToLower(m.kind)))}
		if w.Namespace == "" || w.Name == "" {
			return fmt.Errorf("a series of %s does not name its workload: %.300s", m.name, stream.Metric)
		}
		s := r.sourceOf(w, stream.Metric)
		for _, sample := range stream.Values {
			step := int(sample.Timestamp.Time().Sub(r.Start).Round(r.Step) / r.Step)
			if step >= 0 && step < r.steps && sample.Value >= 0 {
				s.replicas[step] = int32(min(math.Round(float64(sample.Value)), MaxReplicas+1))
			}
		}
	}
	return r.check()
}

func (r *reader) sourceOf(w Workload, labels model.Metric) *source {
	for _, s := range r.sources[w] {
		if s.labels.Equal(labels) {
			return s
		}
	}
	s := &source{labels, slices.Repeat([]int32{Missing}, r.steps)}
	r.sources[w] = append(r.sources[w], s)
	return s
}

// merge makes one series of each workload's sources, unless those are of several clusters.
func (r *reader) merge() (h History, _ error) {
	for _, w := range slices.SortedFunc(maps.Keys(r.sources), func(a, b Workload) int { return cmp.Compare(a.String(), b.String()) }) {
		sources := r.sources[w]
		replicas := sources[0].replicas
		for _, other := range sources[1:] {
			if disagree(replicas, other.replicas) {
				return nil, fmt.Errorf(
					"two series of %s disagree, as if they were of two clusters; choose one with --match: %.200s and %.200s",
					w, sources[0].labels, other.labels)
			}
			for i, n := range other.replicas {
				replicas[i] = max(replicas[i], n)
			}
		}
		s := &Series{Workload: w, Start: r.Start.UTC(), Step: metav1.Duration{Duration: r.Step}, Replicas: replicas}
		s.SetGroupVersionKind(GroupVersionKind)
		h = append(h, s)
	}
	return h, h.Check()
}

func oneValueOf(label model.LabelName, sources []*source) error {
	values := sets.New[string]()
	for _, s := range sources {
		values.Insert(string(s.labels[label]))
	}
	if names := sets.List(values.Delete("")); len(names) > 1 {
		return fmt.Errorf("it holds several clusters: %s; choose one, as in --match=%s=%s", tide.Some(names), label, names[0])
	}
	return nil
}

// disagree allows for two scrapes of one cluster, which see each change at different steps.
func disagree(a, b []int32) bool {
	var shared, different int
	for i := 1; i < len(a)-1; i++ {
		if a[i] != Missing && b[i] != Missing {
			shared++
			if b[i] < slices.Min(a[i-1:i+2]) || b[i] > slices.Max(a[i-1:i+2]) {
				different++
			}
		}
	}
	return shared >= leastSteps && different > shared/2
}

// describe leaves out the URL and the body of the answer, which may hold a credential.
func describe(err error) error {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("it cannot be reached: %w", urlErr.Err)
	}
	apiErr, ok := errors.AsType[*promv1.Error](err)
	switch {
	case !ok:
		return err
	case strings.HasSuffix(apiErr.Msg, ": 401"):
		return errors.New(
			"it answered 401 Unauthorized; check --prometheus-token-file, --prometheus-basic-auth-file or the tenant's header")
	case strings.HasSuffix(apiErr.Msg, ": 403"):
		return errors.New("it answered 403 Forbidden, so these credentials may not query it")
	case strings.HasSuffix(apiErr.Msg, ": 404"):
		return errors.New("it answered 404 Not Found; check its name and its path prefix, which ends before /api/v1")
	case apiErr.Type == promv1.ErrBadResponse:
		return fmt.Errorf("its answer is not one of Prometheus' API, and may be a login page: %.100s", apiErr.Msg)
	}
	return fmt.Errorf("the query failed: %w", apiErr)
}
