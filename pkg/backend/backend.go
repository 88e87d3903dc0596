// Package backend joins the three places that hold a deployment's state, and checks that they belong together.
package backend

import (
	"context"
	"errors"
	"fmt"

	"github.com/agentshim/agentshim/pkg/blob/chunk"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

// IDKey is where the store holds its ID.
const IDKey = "store-id"

// ConversationPrefix starts the key of each conversation's record.
const ConversationPrefix = "context/"

var (
	// ErrMismatch means that the store and the bus do not belong together.
	ErrMismatch = errors.New("the store and NATS do not belong together")
	// ErrWiped is an ErrMismatch that has come about since Open.
	ErrWiped = fmt.Errorf("%w: one of them was wiped. Restart agentshim to see the choices", ErrMismatch)
)

// Backend is what all gateways and workers of a deployment share.
type Backend struct {
	// Store holds the records, Bus carries the messages, and Blobs holds the bytes that records refer to.
	Store store.Store
	Bus   *bus.Bus
	Blobs *chunk.Store
	// ID is kept in both the store and the bus, which shows when either was wiped.
	ID string
}

// Open pairs a store with a bus. If acceptID is the store's ID, it accepts a bus that holds another store's blobs.
func Open(ctx context.Context, s store.Store, b *bus.Bus, acceptID string) (*Backend, error) {
	if err := b.Prepare(ctx); err != nil {
		return nil, err
	}
	// A new pair is marked first in the store and then in the bus, so it is read the other way round.
	busID, err := b.StoreID(ctx)
	if err != nil {
		return nil, err
	}
	conversations, err := s.Keys(ctx, ConversationPrefix, store.End(ConversationPrefix), 1)
	if err != nil {
		return nil, err
	}
	id, err := ensureID(ctx, s)
	if err != nil {
		return nil, err
	}
	if busID != id {
		isNewPair := busID == "" && len(conversations) == 0
		if !isNewPair && acceptID != id {
			return nil, fmt.Errorf("%w: one of them was wiped, or its address is wrong. Correct the address or restore "+
				"a backup; to go on without the conversations that were lost, set SHIM_ACCEPT_STORE_ID=%s", ErrMismatch, id)
		}
		if err := b.SetStoreID(ctx, id); err != nil {
			return nil, fmt.Errorf("mark NATS with the store's ID: %w", err)
		}
	}
	return &Backend{Store: s, Bus: b, Blobs: b.Blobs(), ID: id}, nil
}

// ensureID returns the store's ID, and gives it one if it has none.
func ensureID(ctx context.Context, s store.Store) (string, error) {
	err := s.Commit(ctx, store.Txn{
		ID:     store.NewVersion(),
		Urgent: true,
		Expect: map[string]store.Version{IDKey: ""},
		Put:    map[string][]byte{IDKey: []byte(job.NewToken())},
	})
	if err != nil && !errors.Is(err, store.ErrConflict) {
		return "", err
	}
	entries, err := s.Get(ctx, IDKey)
	if err != nil {
		return "", err
	}
	return string(entries[0].Value), nil
}

// NotReady is the error of a failed readiness check.
type NotReady struct {
	// Reason is fit for anyone to read. Cause may name addresses and paths.
	Reason string
	Cause  error
}

func (e *NotReady) Error() string { return e.Cause.Error() }

func (e *NotReady) Unwrap() error { return e.Cause }

// Check reports whether the store and the bus answer, can write, and still hold what they held at the start.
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
	return nil
}
