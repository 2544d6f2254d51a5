package kueue

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/workqueue"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
)

const (
	parallelAnswers = 16
	writeTimeout    = 15 * time.Second
	retryAfter      = 2 * time.Second
)

var errNameTaken = errors.New("is not this pool's, and is left alone")

// poolUpdate is what one plan wants for one pool.
type poolUpdate struct {
	pool    *tide.Pool
	quota   corev1.ResourceList
	answers []answer
}

type answer struct {
	workload *workload
	state    checkState
}

// hadKueue reports whether the pool may have objects left from an earlier spec.
func hadKueue(pool *tide.Pool) bool {
	return meta.FindStatusCondition(pool.Object.Status.Conditions, v1alpha1.PoolKueueReady) != nil
}

// Condition is the pool's KueueReady, or nil if it has none.
func (b *Bridge) Condition(pool *tide.Pool) *metav1.Condition {
	b.mu.Lock()
	defer b.mu.Unlock()
	c, known := b.conditions[pool.Object.UID]
	switch {
	case !known || pool.DryRun:
		return meta.FindStatusCondition(pool.Object.Status.Conditions, v1alpha1.PoolKueueReady)
	case c.Type == "":
		return nil
	}
	return &c
}

func (b *Bridge) apply(ctx context.Context, updates []poolUpdate) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	for _, w := range updates {
		c := b.applyOne(ctx, w)
		b.mu.Lock()
		old, known := b.conditions[w.pool.Object.UID]
		b.conditions[w.pool.Object.UID] = c
		b.mu.Unlock()
		if !known || old != c {
			b.changed()
		}
	}
}

// applyOne returns the pool's condition, which is empty once the pool has nothing to do with Kueue.
func (b *Bridge) applyOne(ctx context.Context, w poolUpdate) metav1.Condition {
	c := metav1.Condition{Type: v1alpha1.PoolKueueReady, Status: metav1.ConditionFalse}
	if !b.synced() {
		c.Reason, c.Message = "NoKueue", "The cluster does not serve "+groupVersion.String()+", or it cannot be listed yet"
		if w.pool.Cohort == "" && !b.served() {
			return metav1.Condition{}
		}
		return c
	}
	var err error
	if w.pool.Cohort == "" {
		if err = b.remove(ctx, w.pool); err == nil {
			return metav1.Condition{}
		}
	} else {
		// The quota goes first, so that a Workload which is sent back does not get it again.
		err = errors.Join(b.ensureObjects(ctx, w), b.answerAll(ctx, w))
	}
	switch {
	case errors.Is(err, errNameTaken):
		c.Reason, c.Message = "NameTaken", fmt.Sprintf("%.1000v", err)
	case err != nil:
		c.Reason, c.Message = "WriteFailed", fmt.Sprintf("%.1000v", err)
		time.AfterFunc(retryAfter, b.changed)
	default:
		c.Status, c.Reason = metav1.ConditionTrue, "Ready"
		c.Message = fmt.Sprintf("Queues of cohort %s may borrow flavor %s", w.pool.Cohort, NameFor(w.pool.Name))
	}
	return c
}

// ignoreStale drops the errors after which the cache changes, and so a new plan is made.
func ignoreStale(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func (b *Bridge) ensureObjects(ctx context.Context, w poolUpdate) error {
	checkErr := b.ensure(ctx, b.checks, w.pool, spec{ControllerName: ControllerName})
	flavorErr := b.ensure(ctx, b.flavors, w.pool, flavorSpec(w.pool))
	// A quota for another's flavor would send pods to nodes that we know nothing of.
	if errors.Is(flavorErr, errNameTaken) {
		return errors.Join(flavorErr, checkErr)
	}
	queueErr := b.ensure(ctx, b.queues, w.pool, queueSpec(w.pool, w.quota))
	return errors.Join(flavorErr, checkErr, queueErr, b.activate(ctx, w.pool))
}

func (b *Bridge) ensure(ctx context.Context, k *kind, pool *tide.Pool, s spec) error {
	want, have := newObject(k.name, pool, s), k.Get(NameFor(pool.Name))
	var err error
	switch {
	case have == nil && pool.Deleting():
	case have == nil:
		u := &unstructured.Unstructured{}
		if u.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(want); err == nil {
			_, err = b.resource(k.resource).Create(ctx, u, metav1.CreateOptions{})
		}
	case !have.ownedBy(pool):
		err = errNameTaken
	case !equality.Semantic.DeepEqual(have.Spec, s) || !metav1.IsControlledBy(have, pool.Object):
		ops := []operation{{"add", "/metadata/ownerReferences", want.OwnerReferences}}
		err = b.patch(ctx, k.resource, have, append(ops, s.operations()...))
	}
	if err = ignoreStale(err); err != nil {
		return fmt.Errorf("%s %s %w", k.name, want.Name, err)
	}
	return nil
}

// activate tells Kueue that the check has a controller. Until then it stops the queues that list it.
func (b *Bridge) activate(ctx context.Context, pool *tide.Pool) error {
	check := b.checks.Get(NameFor(pool.Name))
	if check == nil || !check.ownedBy(pool) || meta.IsStatusConditionTrue(check.Status.Conditions, "Active") {
		return nil
	}
	status := check.Status
	status.Conditions = slices.Clone(status.Conditions)
	meta.SetStatusCondition(&status.Conditions, metav1.Condition{
		Type: "Active", Status: metav1.ConditionTrue, Reason: "Active", Message: "Answered by pool " + pool.Name,
	})
	return ignoreStale(b.patch(ctx, b.checks.resource, check, []operation{{"add", "/status", status}}, "status"))
}

func (b *Bridge) remove(ctx context.Context, pool *tide.Pool) error {
	var errs []error
	for _, k := range []*kind{b.queues, b.checks, b.flavors} {
		if have := k.Get(NameFor(pool.Name)); have != nil && have.ownedBy(pool) && have.DeletionTimestamp == nil {
			options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(have.UID))}
			if err := b.resource(k.resource).Delete(ctx, have.Name, options); !apierrors.IsNotFound(err) {
				errs = append(errs, err)
			}
		}
	}
	return errors.Join(errs...)
}

func (b *Bridge) answerAll(ctx context.Context, w poolUpdate) error {
	errs := make([]error, len(w.answers))
	workqueue.ParallelizeUntil(ctx, parallelAnswers, len(w.answers), func(i int) {
		before, state := w.answers[i].workload, w.answers[i].state
		index := before.checkIndex(w.pool.Name)
		op := operation{"replace", fmt.Sprint("/status/admissionChecks/", index), state}
		err := b.patch(ctx, "workloads", before, []operation{op}, "status")
		if err == nil {
			after := *before
			after.Status.AdmissionChecks = slices.Clone(after.Status.AdmissionChecks)
			after.Status.AdmissionChecks[index] = state
			b.mu.Lock()
			defer b.mu.Unlock()
			b.answered[before.UID] = answered{before, &after}
		} else if ignoreStale(err) != nil && !apierrors.IsNotFound(err) {
			errs[i] = fmt.Errorf("answering Workload %s/%s: %w", before.Namespace, before.Name, err)
		}
	})
	return cmp.Or(errs...)
}

// operation is one of a JSON patch.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// operations set the fields that are ours, and leave those that Kueue fills in.
func (s spec) operations() []operation {
	switch {
	case s.NodeLabels != nil:
		return []operation{{"add", "/spec/nodeLabels", s.NodeLabels}, {"add", "/spec/tolerations", s.Tolerations}}
	case s.CohortName != "":
		return []operation{{"add", "/spec/cohortName", s.CohortName}, {"add", "/spec/resourceGroups", s.ResourceGroups}}
	}
	return nil
}

// patch conflicts if the object has changed since it was read.
func (b *Bridge) patch(ctx context.Context, resource string, obj metav1.Object, ops []operation, part ...string) error {
	raw, err := json.Marshal(append(ops, operation{"replace", "/metadata/resourceVersion", obj.GetResourceVersion()}))
	if err == nil {
		objects := b.resource(resource).Namespace(obj.GetNamespace())
		_, err = objects.Patch(ctx, obj.GetName(), types.JSONPatchType, raw, metav1.PatchOptions{}, part...)
	}
	return err
}

func (b *Bridge) resource(name string) dynamic.NamespaceableResourceInterface {
	return b.client.Resource(groupVersion.WithResource(name))
}
