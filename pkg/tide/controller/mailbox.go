package controller

import (
	"context"
	"sync"
	"time"

	"tidegate.dev/tidegate/pkg/tide/plan"
)

// mailbox holds the newest snapshot that a worker has not taken yet.
type mailbox chan plan.Snapshot

func newMailbox() mailbox { return make(mailbox, 1) }

// put has one caller, and never blocks.
func (m mailbox) put(s plan.Snapshot) {
	m.clear()
	m <- s
}

func (m mailbox) clear() {
	select {
	case <-m:
	default:
	}
}

// serve works on each snapshot, and then pauses for as long as work says.
func (m mailbox) serve(ctx context.Context, work func(context.Context, plan.Snapshot) time.Duration) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case s := <-m:
			select {
			case <-ctx.Done():
			case <-time.After(work(ctx, s)):
			}
		}
	}
}

// inbox gathers what happens between two plans, for the second to deal with. It is safe for concurrent use.
type inbox[T any] struct {
	mu    sync.Mutex
	items []T
}

func (in *inbox[T]) add(item T) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.items = append(in.items, item)
}

func (in *inbox[T]) take() (items []T) {
	in.mu.Lock()
	defer in.mu.Unlock()
	items, in.items = in.items, nil
	return items
}
