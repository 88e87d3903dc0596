package broker

import (
	"context"
	"errors"
	"time"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/store"
)

// Sweep makes one pass of RunSweeper's two frequent loops.
func (b *Broker) Sweep(ctx context.Context) error {
	rescuer := &rescuer{broker: b, isSettled: func(time.Time) bool { return true }}
	return errors.Join(rescuer.rescue(ctx), newCleaner(b).deleteExpired(ctx))
}

// Collector returns a function that makes one pass of a collector of its own, over what is due at that time.
func (b *Broker) Collector() func(context.Context, time.Time) error {
	return newCollector(b).collectDue
}

// DeleteOldRecords makes one pass of RunSweeper's rare loop.
func (b *Broker) DeleteOldRecords(ctx context.Context) error {
	return newCleaner(b).deleteOldRecords(ctx)
}

// UseBlobs makes a broker keep its blobs in another store.
func (b *Broker) UseBlobs(blobs blob.Store) { b.blobs = blobs }

// TakeBack takes a job from its worker, if it has one, as the rescuer does when the lease has run out.
func (b *Broker) TakeBack(ctx context.Context, id string) error {
	return b.update(ctx, func(t *txn) error {
		if j := t.job(id); j != nil && j.State.Leased() {
			t.takeBack(j)
		}
		return nil
	})
}

// UseStore makes a broker reach its records through another store.
func (b *Broker) UseStore(s store.Store) { b.store = s }
