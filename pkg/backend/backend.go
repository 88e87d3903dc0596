// Package backend joins the places that hold a deployment's state, and checks that they belong together.
package backend

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/agentshim/agentshim/pkg/blob/bucket"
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
	// ErrWrongBucket means that the buckets in the settings are not the deployment's.
	ErrWrongBucket = errors.New("the store and the bucket do not belong together")
	// ErrRestoring means that the store holds only a part of a backup.
	ErrRestoring = errors.New("a restore is running, or was cut short: let it end, or run `agentshim restore` again")
	// ErrWiped is an ErrMismatch that has come about since Open.
	ErrWiped = fmt.Errorf("%w: one of them was wiped. Restart agentshim to see the choices", ErrMismatch)
)

// Parts are what a Backend is made of.
type Parts struct {
	// Store holds the records, and Bus carries the messages.
	Store store.Store
	Bus   *bus.Bus
	// Bucket takes the new blobs in place of NATS, and Fallback is only read and deleted from. Either may be nil.
	Bucket, Fallback *bucket.Bucket
}

// Backend is what all gateways and workers of a deployment share.
type Backend struct {
	Parts
	// Blobs holds the bytes that records refer to.
	Blobs *chunk.Store
	// ID is kept in the store, the bus and each bucket, which shows when one of them was wiped.
	ID string

	buckets *buckets
}

// Open is Parts.Open for a deployment that keeps its blobs in NATS.
func Open(ctx context.Context, s store.Store, b *bus.Bus, acceptID string) (*Backend, error) {
	return Parts{Store: s, Bus: b}.Open(ctx, acceptID)
}

// Open joins the parts, unless they do not belong together. The error then gives the acceptID with which it joins them anyway.
func (p Parts) Open(ctx context.Context, acceptID string) (*Backend, error) {
	shared, err := p.Visit(ctx, acceptID)
	if err != nil {
		return nil, err
	}
	return shared, shared.buckets.takeIntoUse(ctx)
}

// Visit is Open for a command that runs beside the service. It takes no bucket into use, which would shut the service's processes out.
func (p Parts) Visit(ctx context.Context, acceptID string) (*Backend, error) {
	restoring, err := p.isRestoring(ctx)
	if err != nil {
		return nil, err
	}
	if restoring {
		return nil, ErrRestoring
	}
	return p.join(ctx, acceptID)
}

func (p Parts) join(ctx context.Context, acceptID string) (*Backend, error) {
	id, err := pair(ctx, p.Store, p.Bus, acceptID)
	if err != nil {
		return nil, err
	}
	own, err := identifyBuckets(ctx, p, id, acceptID)
	if err != nil {
		return nil, err
	}
	places := p.places()
	return &Backend{Parts: p, Blobs: chunk.NewStore(guard{own}, places[0], places[1:]...), ID: id, buckets: own}, nil
}

// places begins with the place that new blobs go to.
func (p Parts) places() []chunk.Place {
	var places []chunk.Place
	if p.Bucket != nil {
		places = append(places, p.Bucket)
	}
	places = append(places, p.Bus.Chunks())
	if p.Fallback != nil {
		places = append(places, p.Fallback)
	}
	return places
}

func (p Parts) givenBuckets() []*bucket.Bucket {
	return slices.DeleteFunc([]*bucket.Bucket{p.Bucket, p.Fallback}, func(b *bucket.Bucket) bool { return b == nil })
}

// Close closes the parts that are set.
func (p Parts) Close() {
	for _, b := range p.givenBuckets() {
		b.Close()
	}
	if p.Bus != nil {
		p.Bus.Close()
	}
	if p.Store != nil {
		_ = p.Store.Close() // Everything that it has acknowledged is on disk already.
	}
}

// IsNew reports whether no process has ever used the store.
func (p Parts) IsNew(ctx context.Context) (bool, error) {
	found, err := hasKey(ctx, p.Store, IDKey)
	return !found, err
}

func hasKey(ctx context.Context, s store.Store, key string) (bool, error) {
	entries, err := s.Get(ctx, key)
	return err == nil && entries[0].Version != "", err
}

// pair returns the ID that the store and the bus share. If acceptID is the store's, it accepts a bus that holds another store's blobs.
func pair(ctx context.Context, s store.Store, b *bus.Bus, acceptID string) (string, error) {
	if err := b.Prepare(ctx); err != nil {
		return "", err
	}
	// A new pair is marked first in the store and then in the bus, so it is read the other way round.
	busID, err := b.StoreID(ctx)
	if err != nil {
		return "", err
	}
	conversations, err := s.Keys(ctx, ConversationPrefix, store.End(ConversationPrefix), 1)
	if err != nil {
		return "", err
	}
	id, err := ensureID(ctx, s)
	if err != nil {
		return "", err
	}
	if busID == id {
		return id, nil
	}
	isNewPair := busID == "" && len(conversations) == 0
	if !isNewPair && acceptID != id {
		return "", fmt.Errorf("%w: one of them was wiped, or its address is wrong. Correct the address or restore "+
			"a backup; to go on without the conversations that were lost, set SHIM_ACCEPT_STORE_ID=%s", ErrMismatch, id)
	}
	// A bucket may still hold chunks that a lost NATS has named.
	hasUsedBucket, err := hasKey(ctx, s, registryKey)
	if err == nil && hasUsedBucket {
		err = b.RenumberChunks(ctx)
	}
	if err != nil {
		return "", fmt.Errorf("prepare the new NATS: %w", err)
	}
	if err := b.SetStoreID(ctx, id); err != nil {
		return "", fmt.Errorf("mark NATS with the store's ID: %w", err)
	}
	return id, nil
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
