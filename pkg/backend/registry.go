package backend

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"github.com/agentshim/agentshim/pkg/store"
)

// registryKey holds the registry.
const registryKey = "buckets"

// registry has the address of each bucket that may hold some of the deployment's chunks, by the bucket's ID.
// A bucket is entered before anything is written to it, and is taken out once a move has emptied it.
type registry map[string]string

// register does nothing for the empty ID, which stands for NATS.
func (b *buckets) register(ctx context.Context, id string) error {
	if id == "" {
		return nil
	}
	return b.editRegistry(ctx, func(r registry) {
		if _, ok := r[id]; !ok {
			r[id] = b.byID[id].String()
		}
	})
}

func (b *buckets) unregister(ctx context.Context, id string) error {
	return b.editRegistry(ctx, func(r registry) { delete(r, id) })
}

func (b *buckets) readRegistry(ctx context.Context) (registry, store.Version, error) {
	registered := registry{}
	version, err := readJSON(ctx, b.store, registryKey, &registered)
	return registered, version, err
}

func (b *buckets) editRegistry(ctx context.Context, edit func(registry)) error {
	for {
		before, version, err := b.readRegistry(ctx)
		if err != nil {
			return err
		}
		after := maps.Clone(before)
		edit(after)
		if maps.Equal(before, after) {
			return nil
		}
		if err := replaceJSON(ctx, b.store, registryKey, version, after); !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}

// readJSON leaves value as it is if the key is missing.
func readJSON(ctx context.Context, s store.Store, key string, value any) (store.Version, error) {
	entries, err := s.Get(ctx, key)
	if err != nil || entries[0].Version == "" {
		return "", err
	}
	if err := json.Unmarshal(entries[0].Value, value); err != nil {
		return "", fmt.Errorf("read the store's key %q: %w", key, err)
	}
	return entries[0].Version, nil
}

// replaceJSON writes a key that still has that version.
func replaceJSON(ctx context.Context, s store.Store, key string, version store.Version, value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return s.Commit(ctx, store.Txn{
		ID:     store.NewVersion(),
		Urgent: true,
		Expect: map[string]store.Version{key: version},
		Put:    map[string][]byte{key: encoded},
	})
}
