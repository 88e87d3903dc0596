package backend

import (
	"context"
	"errors"

	"github.com/agentshim/agentshim/pkg/blob/bucket"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/store"
)

// NotReady is the error of a failed readiness check.
type NotReady struct {
	// Reason is fit for anyone to read. Cause may name addresses and paths.
	Reason string
	Cause  error
}

func (e *NotReady) Error() string { return e.Cause.Error() }

func (e *NotReady) Unwrap() error { return e.Cause }

// Check reports whether the store, the bus and the buckets answer, can write, and still hold what they held at the start.
// One that is merely full passes, since a reset has to reach it.
func (b *Backend) Check(ctx context.Context) error {
	entries, err := b.Store.Get(ctx, IDKey)
	if err != nil {
		return &NotReady{Reason: "the store does not answer", Cause: err}
	}
	if err := b.Store.Commit(ctx, store.Txn{ID: store.NewVersion(), Urgent: true}); err != nil {
		return &NotReady{Reason: "Redis takes no writes: it may be a replica, or its disk may be full", Cause: err}
	}
	busID, err := b.Bus.StoreID(ctx)
	if err == nil {
		err = b.Bus.CheckWrites(ctx)
	}
	switch {
	case errors.Is(err, bus.ErrStoppedWriting):
		return &NotReady{Reason: bus.ErrStoppedWriting.Error(), Cause: err}
	case errors.Is(err, bus.ErrDiskFull):
		return &NotReady{Reason: bus.ErrDiskFull.Error(), Cause: err}
	case err != nil:
		return &NotReady{Reason: "NATS does not answer, or has lost its streams, or has turned JetStream off for want of room", Cause: err}
	case string(entries[0].Value) != b.ID || busID != b.ID:
		return &NotReady{Reason: ErrWiped.Error(), Cause: ErrWiped}
	}
	return b.checkBuckets(ctx)
}

// CheckWhole fails if NATS or a bucket has been wiped since Open, or if the deployment now has a bucket that this process lacks.
func (b *Backend) CheckWhole(ctx context.Context) error {
	busID, err := b.Bus.StoreID(ctx)
	if err != nil {
		return err
	}
	if busID != b.ID {
		return ErrWiped
	}
	return b.buckets.check(ctx)
}

func (b *Backend) checkBuckets(ctx context.Context) error {
	err := b.buckets.check(ctx)
	if err == nil && b.Bucket != nil {
		err = b.Bucket.CheckWrites(ctx)
	}
	switch {
	case errors.Is(err, ErrWrongBucket):
		return &NotReady{Reason: "the bucket was wiped, or this process lacks its setting: restart it to see the choices", Cause: err}
	case errors.Is(err, bucket.ErrMisconfigured):
		return &NotReady{Reason: "the bucket is gone, or refuses this process's requests", Cause: err}
	case err != nil:
		return &NotReady{Reason: "the bucket does not answer", Cause: err}
	}
	return nil
}
