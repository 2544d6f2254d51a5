package inventory

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	kjson "sigs.k8s.io/json"

	"tidegate.dev/tidegate/internal/history"
)

// These are far above what Kubernetes supports: 5,000 nodes, 150,000 pods and 1.5 MiB an object.
const (
	MaxDumpBytes   = 4 << 30
	maxObjectBytes = 16 << 20
	maxObjects     = 1_000_000
)

var dumpKinds = slices.Concat(PlannerKinds, FilterKinds)

// WriteDump writes the objects as one List in JSON. A kind that is known to have none is there as an empty list of
// its own, so that a reader need assume nothing about it.
func (inv *Inventory) WriteDump(out io.Writer) error {
	w := bufio.NewWriter(out)
	fmt.Fprint(w, `{"apiVersion": "v1", "kind": "List", "items": [`)
	separator, written := "\n", sets.New[schema.GroupVersionKind]()
	for _, obj := range inv.Objects {
		gvk, err := apiutil.GVKForObject(obj, Scheme)
		if err != nil {
			return err
		}
		obj.GetObjectKind().SetGroupVersionKind(gvk)
		raw, err := json.Marshal(obj)
		if err != nil {
			return err
		}
		fmt.Fprintf(w, "%s%s", separator, raw)
		separator, written = ",\n", written.Insert(gvk)
	}
	for _, series := range inv.History {
		raw, err := json.Marshal(series)
		if err != nil {
			return err
		}
		fmt.Fprintf(w, "%s%s", separator, raw)
		separator = ",\n"
	}
	for _, kind := range dumpKinds {
		if gvk := kind.gvk(); !written.Has(gvk) && !slices.Contains(inv.Unread, kind.Resource) {
			fmt.Fprintf(w, `%s{"apiVersion":%q,"kind":"%sList","items":[]}`, separator, gvk.GroupVersion(), gvk.Kind)
			separator = ",\n"
		}
	}
	fmt.Fprintln(w, "\n]}")
	return w.Flush()
}

// Dumps gathers the objects of one or more files.
type Dumps struct {
	loader Loader
	inv    Inventory
	kinds  map[schema.GroupKind]Kind
	seen   sets.Set[string]
}

// NewDumps returns an empty set of dumps.
func (l Loader) NewDumps() *Dumps {
	d := &Dumps{loader: l, kinds: map[schema.GroupKind]Kind{}, seen: sets.New[string]()}
	for _, kind := range dumpKinds {
		d.kinds[kind.gvk().GroupKind()] = kind
		d.inv.Unread = append(d.inv.Unread, kind.Resource) // until it has an object or a list of its own
	}
	return d
}

// Add reads what kubectl get prints as YAML or JSON: objects, or lists of them. It passes over the kinds that no
// plan reads.
func (d *Dumps) Add(in io.Reader) error {
	limited := &io.LimitedReader{R: in, N: MaxDumpBytes + 1}
	err := d.addAll(limited)
	switch {
	case limited.N <= 0:
		return ErrTooLarge
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("it is cut short after %d objects", len(d.inv.Objects))
	}
	return err
}

// addAll splits the file on one core while it decodes the objects on another.
func (d *Dumps) addAll(in io.Reader) error {
	type item struct {
		raw  []byte
		list metav1.TypeMeta
	}
	items := make(chan item, 64)
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	var splitErr, addErr error
	go func() {
		defer close(items)
		splitErr = splitObjects(in, func(raw []byte, list metav1.TypeMeta) error {
			items <- item{raw, list}
			return ctx.Err()
		})
	}()
	for item := range items {
		if addErr == nil {
			addErr = d.addObject(item.raw, item.list)
		}
		if addErr != nil {
			stop()
		}
	}
	return cmp.Or(addErr, splitErr)
}

// ErrTooLarge is for a file of more than MaxDumpBytes.
var ErrTooLarge = fmt.Errorf("it is larger than the limit of %d GiB", MaxDumpBytes>>30)

// addObject takes JSON. The items of a list such as a PodList have no kind of their own.
func (d *Dumps) addObject(raw []byte, list metav1.TypeMeta) error {
	var meta metav1.TypeMeta
	if err := kjson.UnmarshalCaseSensitivePreserveInts(raw, &meta); err != nil {
		return fmt.Errorf("%.60q is not a Kubernetes object", raw)
	}
	if meta.Kind == "" {
		meta = metav1.TypeMeta{APIVersion: list.APIVersion, Kind: strings.TrimSuffix(list.Kind, "List")}
	}
	if meta.Kind == "" || meta.APIVersion == "" {
		return fmt.Errorf("%.60q has no apiVersion and kind; the file is cut short, or is not a dump", raw)
	}
	gvk := meta.GroupVersionKind()
	if gvk == history.GroupVersionKind {
		return d.addSeries(raw)
	}
	itemKind, isList := strings.CutSuffix(gvk.Kind, "List")
	kind, known := d.kinds[schema.GroupKind{Group: gvk.Group, Kind: itemKind}]
	if !known {
		return nil
	}
	d.inv.Unread = slices.DeleteFunc(d.inv.Unread, func(resource string) bool { return resource == kind.Resource })
	if isList {
		return nil
	}

	obj := kind.newObject()
	if err := kjson.UnmarshalCaseSensitivePreserveInts(raw, obj); err != nil {
		return fmt.Errorf("%s %s, object %d: %.300w", gvk.Kind, obj.GetName(), len(d.inv.Objects)+1, err)
	}
	key := kind.Resource + "/" + obj.GetNamespace() + "/" + obj.GetName()
	switch {
	case obj.GetName() == "":
		return fmt.Errorf("a %s has no name; the file is cut short, or is not a dump", gvk.Kind)
	case d.seen.Has(key):
		return nil
	case len(d.seen) == maxObjects:
		return fmt.Errorf("it has more than the limit of %d objects", maxObjects)
	}
	d.seen.Insert(key)
	obj.GetObjectKind().SetGroupVersionKind(kind.gvk())
	// Tools that tidy manifests remove these.
	obj.SetUID(cmp.Or(obj.GetUID(), types.UID(key)))
	obj.SetResourceVersion(cmp.Or(obj.GetResourceVersion(), "1"))
	d.loader.add(&d.inv, obj)
	return nil
}

func (d *Dumps) addSeries(raw []byte) error {
	series := &history.Series{}
	if err := json.Unmarshal(raw, series); err != nil {
		return fmt.Errorf("a %s cannot be read: %.300w", history.GroupVersionKind.Kind, err)
	}
	if d.inv.History = append(d.inv.History, series); len(d.inv.History)*len(series.Replicas) > history.MaxSamples {
		return fmt.Errorf("its history has more than the limit of %d samples", history.MaxSamples)
	}
	return nil
}

// Inventory returns all that has been added. It is a copy, so that the rest of d can be freed.
func (d *Dumps) Inventory() *Inventory { return new(d.inv) }
