package controller

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/flowcontrol"

	"tidegate.dev/tidegate/pkg/tide"
)

const (
	// heraldBacklog holds the events of a reclaim of thousands of nodes.
	heraldBacklog = 50_000
	// heraldRate is in events a second. The recorder drops what comes faster than it can send.
	heraldRate = 200
)

// herald sends the events of moves and evictions, in order, once a reclaim is over. They would
// otherwise be a fifth of the writes that a surge waits behind.
type herald struct {
	recorder events.EventRecorder
	rush     tide.Rush
	backlog  chan notice
}

type notice struct {
	regarding, related         runtime.Object
	kind, reason, action, note string
	at                         time.Time
}

func newHerald(recorder events.EventRecorder) *herald {
	return &herald{recorder: recorder, backlog: make(chan notice, heraldBacklog)}
}

func (h *herald) tell(n notice) {
	n.at = time.Now()
	select {
	case h.backlog <- n:
	default:
		h.send(n)
	}
}

func (h *herald) send(n notice) {
	h.recorder.Eventf(n.regarding, n.related, n.kind, n.reason, n.action, "%.900s", n.note)
}

// Start sends until the context ends.
func (h *herald) Start(ctx context.Context) error {
	pace := flowcontrol.NewTokenBucketRateLimiter(heraldRate, heraldRate)
	for {
		select {
		case <-ctx.Done():
			return nil
		case n := <-h.backlog:
			for ctx.Err() == nil && h.rush.Wait(n.at, time.Now()) > 0 {
				time.Sleep(h.rush.Wait(n.at, time.Now()))
			}
			pace.Accept()
			h.send(n)
		}
	}
}
