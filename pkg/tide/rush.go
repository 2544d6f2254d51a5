package tide

import (
	"sync/atomic"
	"time"
)

const (
	// rushLull is how long after a reclaim's last move its pods are still being bound and started.
	rushLull = 2 * time.Second
	// rushPatience keeps a pool that reclaims without pause from starving what waits.
	rushPatience = 30 * time.Second
)

// Rush tells whether nodes are being reclaimed right now, so that API writes which no service waits
// for can stand back. Its zero value is ready, and it is safe for concurrent use.
type Rush struct{ last atomic.Int64 }

// Note records that a node entered or left Reclaiming.
func (r *Rush) Note(now time.Time) { r.last.Store(now.UnixNano()) }

// Wait is how long work that arose at since should wait before it asks again. Zero or less is not at all.
func (r *Rush) Wait(since, now time.Time) time.Duration {
	return min(time.Unix(0, r.last.Load()).Add(rushLull).Sub(now), since.Add(rushPatience).Sub(now))
}
