// Package broker is the only place that changes a job or a context.
//
// The store decides and the bus only wakes: each change is one compare-and-set, and the messages
// that follow from it may be lost. Every job therefore has a due time, and Sweep redoes or fails
// whatever is overdue. Gateways and workers each run a Broker; none is special.
package broker

import (
	"context"
	"errors"
	"fmt"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

// Options are the broker's limits. All processes of one deployment should be given the same.
type Options struct {
	// Lease is how long a worker may be silent before its job is taken from it. Too short and a
	// hiccup of the store ends turns; too long and a dead worker's callers wait.
	Lease time.Duration
	// QueueTime is how long a job may wait to start.
	QueueTime time.Duration
	// WorkerWait is how long a job waits while its agent has no worker.
	WorkerWait time.Duration
	// KeepJobs is how long a finished job can be read.
	KeepJobs time.Duration
	// KeepConversations, unless zero, is how long a context is kept after its last turn.
	KeepConversations time.Duration
	// CallerBytes, unless zero, is what a caller may have stored and still begin a turn.
	CallerBytes int
	// ConversationJobs and CallerJobs bound the unfinished jobs of each; CallerContexts the contexts.
	ConversationJobs, CallerJobs, CallerConversations int
	// AcceptStoreID, if it is the store's ID, allows a bus that holds another store's bytes.
	AcceptStoreID string
	// Observe, if set, is told of each job that this broker has accepted, refused or ended.
	Observe func(context.Context, *job.Job)
}

// Broker is safe for concurrent use.
type Broker struct {
	store   store.Store
	bus     *bus.Bus
	blobs   blob.Store
	options Options
	storeID string
	written *lru.Cache[string, written]
}

var (
	// ErrNotFound means that there is no such job or context.
	ErrNotFound = errors.New("not found")
	// ErrMismatch means that the store and the bus do not belong together.
	ErrMismatch = errors.New("the store and NATS do not belong together")
)

// Open pairs a store with a bus. The two carry one ID, which shows when either was wiped.
func Open(ctx context.Context, s store.Store, b *bus.Bus, options Options) (*Broker, error) {
	if err := b.Prepare(ctx); err != nil {
		return nil, err
	}
	// A fresh pair is marked in the order store, bus, so it is read the other way round.
	busID, err := b.StoreID(ctx)
	if err != nil {
		return nil, err
	}
	id, used, err := identify(ctx, s)
	if err != nil {
		return nil, err
	}
	if busID != id {
		if (busID != "" || used) && options.AcceptStoreID != id {
			return nil, fmt.Errorf("%w: one of them was wiped, or its address is wrong. Correct the address or restore "+
				"a backup; to go on without the conversations that were lost, set SHIM_ACCEPT_STORE_ID=%s", ErrMismatch, id)
		}
		if err := b.SetStoreID(ctx, id); err != nil {
			return nil, fmt.Errorf("mark NATS with the store's ID: %w", err)
		}
	}
	last, err := lru.New[string, written](writtenRecords)
	return &Broker{store: s, bus: b, blobs: b.Blobs(), options: options, storeID: id, written: last}, err
}

// identify returns the store's ID, giving it one if need be, and whether it holds conversations.
func identify(ctx context.Context, s store.Store) (id string, used bool, err error) {
	contexts, err := s.Keys(ctx, conversationPrefix, store.End(conversationPrefix), 1)
	if err != nil {
		return "", false, err
	}
	err = s.Commit(ctx, store.Txn{
		ID:     store.NewVersion(),
		Urgent: true,
		Expect: map[string]store.Version{storeIDKey: ""},
		Put:    map[string][]byte{storeIDKey: []byte(job.NewToken())},
	})
	if err != nil && !errors.Is(err, store.ErrConflict) {
		return "", false, err
	}
	entries, err := s.Get(ctx, storeIDKey)
	if err != nil {
		return "", false, err
	}
	return string(entries[0].Value), len(contexts) > 0, nil
}

// StoreID identifies the data that this broker works on.
func (b *Broker) StoreID() string { return b.storeID }

// NotReady is why Check has failed.
type NotReady struct {
	// Reason is fit for anyone to read. Cause may name addresses and paths.
	Reason string
	Cause  error
}

func (e *NotReady) Error() string { return e.Cause.Error() }

func (e *NotReady) Unwrap() error { return e.Cause }

// Check reports whether the store and the bus answer, can write, and still hold what they held at the start.
// One that is merely full passes, since a reset has to reach it.
func (b *Broker) Check(ctx context.Context) error {
	entries, err := b.store.Get(ctx, storeIDKey)
	if err != nil {
		return &NotReady{Reason: "the store does not answer", Cause: err}
	}
	if err := b.store.Commit(ctx, store.Txn{ID: store.NewVersion(), Urgent: true}); err != nil {
		return &NotReady{Reason: "Redis takes no writes: it may be a replica, or its disk may be full", Cause: err}
	}
	busID, err := b.bus.StoreID(ctx)
	if err == nil {
		err = b.bus.CheckWrites(ctx)
	}
	switch {
	case errors.Is(err, bus.ErrStoppedWriting):
		return &NotReady{Reason: bus.ErrStoppedWriting.Error(), Cause: err}
	case errors.Is(err, bus.ErrDiskFull):
		return &NotReady{Reason: bus.ErrDiskFull.Error(), Cause: err}
	case err != nil:
		return &NotReady{Reason: "NATS does not answer, or has lost its streams, or has turned JetStream off for want of room", Cause: err}
	case string(entries[0].Value) != b.storeID || busID != b.storeID:
		return &NotReady{Reason: errWiped.Error(), Cause: errWiped}
	}
	return nil
}

var errWiped = fmt.Errorf("%w: one of them was wiped. Restart agentshim to see the choices", ErrMismatch)

// Readiness asks a worker of the agent how it is.
func (b *Broker) Readiness(ctx context.Context, agent, profile string) bus.Readiness {
	readiness, err := b.bus.Readiness(ctx, agent, profile)
	if err != nil {
		return bus.Readiness{Problem: noWorker(agent)}
	}
	return readiness
}

// Workers asks every worker how busy it is.
func (b *Broker) Workers(ctx context.Context) ([]bus.WorkerLoad, error) {
	return b.bus.WorkerLoads(ctx)
}

func noWorker(agent string) string {
	return fmt.Sprintf("no worker for %s answers: start one with SHIM_AGENT=%[1]s agentshim worker", agent)
}
