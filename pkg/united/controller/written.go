package controller

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/united/adapter"
)

// written remembers this process's writes, so that it neither acts on a cache that lacks them nor
// repeats them. Losing it costs one apply of each child, which changes nothing.
type written struct {
	byOwner sync.Map // of client.ObjectKey to *writes
}

// writes is only used by its owner's reconcile, of which one runs at a time.
type writes struct {
	statusVersion string
	children      map[childKey]childWrite
}

type childKey struct {
	kind adapter.Adapter
	name string
}

type childWrite struct {
	uid        types.UID
	generation int64
	// hash stands for what was applied.
	hash string
}

func (w *written) of(ud *v1alpha1.UnitedDeployment) *writes {
	v, _ := w.byOwner.LoadOrStore(client.ObjectKeyFromObject(ud), &writes{children: map[childKey]childWrite{}})
	return v.(*writes) //nolint:forcetypeassert // nothing else is stored
}

func (w *written) forget(ud client.ObjectKey) { w.byOwner.Delete(ud) }

func (w *written) status(ud *v1alpha1.UnitedDeployment) { w.of(ud).statusVersion = ud.ResourceVersion }

// ahead reports whether a later status has been written than this copy has.
func (w *written) ahead(ud *v1alpha1.UnitedDeployment) bool {
	return tide.OlderVersion(ud.ResourceVersion, w.of(ud).statusVersion)
}
