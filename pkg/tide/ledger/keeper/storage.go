package keeper

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/ledger"
)

const day = 24 * time.Hour

// read returns nil for a day that has not been stored.
func (k *Keeper) read(ctx context.Context, name string) (*v1alpha1.TideLedger, *ledger.Day, error) {
	obj := &v1alpha1.TideLedger{}
	if err := k.Client.Get(ctx, client.ObjectKey{Name: name}, obj); err != nil {
		return nil, nil, client.IgnoreNotFound(err)
	}
	d, err := ledger.Read(obj)
	return obj, d, err
}

// open goes on from where the stored ledger ends, if that was today or yesterday.
func (k *Keeper) open(ctx context.Context, pool *tide.Pool, members []*tide.Node, now time.Time) (*account, error) {
	a := &account{
		pool: pool, book: ledger.NewBook(pool.Name), counted: now,
		namespaces: ledger.Labelled{}, serviceNamespaces: ledger.Labelled{},
	}
	for _, t := range []time.Time{now, now.Add(-day)} {
		_, stored, err := k.read(ctx, ledger.NewDay(pool.Name, t).Name())
		if errors.Is(err, ledger.ErrDamaged) {
			break // save reports it
		}
		if err != nil {
			return nil, fmt.Errorf("reading the ledger: %w", err)
		}
		if stored != nil {
			a.saved = stored.Through
			a.book.Day(stored.Start).Add(stored)
			a.book.CountUnseen(members, stored.Through, now)
			break
		}
	}
	return a, nil
}

// save stores the open days, and closes those that are over.
func (k *Keeper) save(ctx context.Context, a *account, now time.Time) {
	a.count(now)
	today := a.today()
	today.Through, today.IdleRate = a.counted, a.rates.Idle
	a.saved, a.busy = now, false
	for start, d := range a.book.Days {
		err := k.write(ctx, d)
		if err != nil {
			k.warn(ctx, a.pool, err)
			a.busy = true
		}
		if d != today && (err == nil || errors.Is(err, ledger.ErrDamaged)) {
			delete(a.book.Days, start)
		}
	}
}

// write looks at what it replaces, so that a damaged ledger is never overwritten.
func (k *Keeper) write(ctx context.Context, d *ledger.Day) error {
	stored, _, err := k.read(ctx, d.Name())
	obj := d.Object()
	switch {
	case errors.Is(err, ledger.ErrDamaged):
		return fmt.Errorf("%w; it is left alone, and deleting it lets that day be stored again", err)
	case err != nil:
	case stored == nil:
		err = k.Client.Create(ctx, obj)
	default:
		obj.ResourceVersion = stored.ResourceVersion
		err = k.Client.Update(ctx, obj)
	}
	if err != nil {
		return fmt.Errorf("storing the ledger: %w", err)
	}
	return nil
}

// expire deletes old days once a day, also those of pools that are gone.
func (k *Keeper) expire(ctx context.Context, now time.Time) {
	if now.Before(k.expireAfter) || len(k.accounts) == 0 {
		return
	}
	k.expireAfter = now.Add(day)
	old, err := labels.Parse(v1alpha1.LabelDay + "<" + ledger.DayLabel(now.Add(-ledger.Retention)))
	var list v1alpha1.TideLedgerList
	if err == nil {
		err = k.Client.List(ctx, &list, client.MatchingLabelsSelector{Selector: old})
	}
	for i := range list.Items {
		err = errors.Join(err, client.IgnoreNotFound(k.Client.Delete(ctx, &list.Items[i])))
	}
	if err != nil {
		klog.FromContext(ctx).Error(err, "Deleting old ledgers")
	}
}

func (k *Keeper) warn(ctx context.Context, pool *tide.Pool, err error) {
	reason := "LedgerNotSaved"
	if errors.Is(err, ledger.ErrDamaged) {
		reason = "LedgerDamaged"
	}
	klog.FromContext(ctx).Error(err, "Keeping the ledger", "pool", pool.Name)
	k.Recorder.Eventf(pool.Object, nil, corev1.EventTypeWarning, reason, "Account", "%.900s", err.Error())
}
