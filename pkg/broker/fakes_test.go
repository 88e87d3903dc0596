package broker_test

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
	"github.com/agentshim/agentshim/pkg/store"
	"github.com/agentshim/agentshim/pkg/store/storetest"
)

// memoryStore is a store.Store for tests that commit too often for a disk.
type memoryStore struct {
	mu       sync.Mutex
	entries  map[string]store.Entry
	counters map[string]int64
}

func newMemoryStore() *memoryStore {
	return &memoryStore{entries: map[string]store.Entry{}, counters: map[string]int64{}}
}

func TestTheStoreInMemoryBehavesAsTheRealOnesDo(t *testing.T) {
	storetest.Run(t, func(*testing.T) store.Store { return newMemoryStore() })
}

func (s *memoryStore) Get(_ context.Context, keys ...string) ([]store.Entry, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	entries := make([]store.Entry, len(keys))
	for i, key := range keys {
		entries[i] = s.entries[key]
	}
	return entries, nil
}

func (s *memoryStore) Keys(_ context.Context, from, to string, limit int) ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var keys []string
	for key := range s.entries {
		if from <= key && key < to {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys[:min(len(keys), limit)], nil
}

func (s *memoryStore) Counts(_ context.Context, names ...string) ([]int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	counts := make([]int64, len(names))
	for i, name := range names {
		counts[i] = s.counters[name]
	}
	return counts, nil
}

func (s *memoryStore) Commit(_ context.Context, txn store.Txn) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	expected := slices.Collect(maps.Keys(txn.Expect))
	if slices.ContainsFunc(expected, func(key string) bool { return s.entries[key].Version == txn.ID }) {
		return nil
	}
	if slices.ContainsFunc(expected, func(key string) bool { return s.entries[key].Version != txn.Expect[key] }) {
		return store.ErrConflict
	}
	for name, delta := range txn.Add {
		if delta.By >= 0 && delta.Limit > 0 && s.counters[name]+delta.By > delta.Limit {
			return &store.LimitError{Counter: name}
		}
	}
	for name, delta := range txn.Add {
		s.counters[name] += delta.By
	}
	for key, value := range txn.Put {
		s.entries[key] = store.Entry{Value: value, Version: txn.ID}
	}
	for _, key := range txn.Delete {
		delete(s.entries, key)
	}
	for _, name := range txn.Clear {
		delete(s.counters, name)
	}
	return nil
}

func (s *memoryStore) Snapshot(_ context.Context, read func(store.Snapshot) error) error {
	s.mu.Lock()
	copied := memorySnapshot{entries: maps.Clone(s.entries), counters: maps.Clone(s.counters)}
	s.mu.Unlock()
	maps.DeleteFunc(copied.counters, func(_ string, count int64) bool { return count == 0 })
	return read(copied)
}

func (s *memoryStore) Close() error { return nil }

type memorySnapshot struct {
	entries  map[string]store.Entry
	counters map[string]int64
}

func (s memorySnapshot) EachValue(_ context.Context, visit func(key string, value []byte) error) error {
	for _, key := range slices.Sorted(maps.Keys(s.entries)) {
		if err := visit(key, s.entries[key].Value); err != nil {
			return err
		}
	}
	return nil
}

func (s memorySnapshot) Counters(context.Context) (map[string]int64, error) { return s.counters, nil }

// interrupter is called between the steps of an operation. It may run other operations, or cancel this one as a crash would.
type interrupter func(ctx context.Context)

// interruptedStore calls an interrupter before each request, and before the answer to a commit.
type interruptedStore struct {
	store.Store
	interrupt interrupter
}

func (i interrupter) step(ctx context.Context) error {
	i(ctx)
	return ctx.Err()
}

func (s interruptedStore) Get(ctx context.Context, keys ...string) ([]store.Entry, error) {
	if err := s.interrupt.step(ctx); err != nil {
		return nil, err
	}
	return s.Store.Get(ctx, keys...)
}

func (s interruptedStore) Keys(ctx context.Context, from, to string, limit int) ([]string, error) {
	if err := s.interrupt.step(ctx); err != nil {
		return nil, err
	}
	return s.Store.Keys(ctx, from, to, limit)
}

func (s interruptedStore) Commit(ctx context.Context, txn store.Txn) error {
	if err := s.interrupt.step(ctx); err != nil {
		return err
	}
	err := s.Store.Commit(ctx, txn)
	if s.interrupt.step(ctx) != nil {
		return store.ErrUncertain
	}
	return err
}

// interruptedBlobs calls an interrupter before each listing and each deletion.
type interruptedBlobs struct {
	*blobtest.Memory
	interrupt interrupter
}

func (b interruptedBlobs) Delete(ctx context.Context, owner string) error {
	if err := b.interrupt.step(ctx); err != nil {
		return err
	}
	return b.Memory.Delete(ctx, owner)
}

func (b interruptedBlobs) List(ctx context.Context, owner string) (blob.Listing, error) {
	if err := b.interrupt.step(ctx); err != nil {
		return nil, err
	}
	listing, err := b.Memory.List(ctx, owner)
	return interruptedListing{Listing: listing, interrupt: b.interrupt}, err
}

type interruptedListing struct {
	blob.Listing
	interrupt interrupter
}

func (l interruptedListing) DeleteExcept(ctx context.Context, kept []*blob.Ref) error {
	if err := l.interrupt.step(ctx); err != nil {
		return err
	}
	return l.Listing.DeleteExcept(ctx, kept)
}

// links is all that a pack or a change set holds in these tests.
type links struct {
	Parent *blob.Ref
	Data   []*blob.Ref
}

func readLinks(ctx context.Context, blobs blob.Store, head *blob.Ref) (*blob.Ref, []*blob.Ref, error) {
	content, err := blob.Read(ctx, blobs, head)
	if err != nil {
		return nil, nil, err
	}
	var found links
	err = json.Unmarshal(content, &found)
	return found.Parent, found.Data, err
}
