package store

import (
	"context"
	"errors"
	"fmt"
	"os"

	"go.etcd.io/bbolt"
)

func (b *Bolt) snapshotPath() string { return b.db.Path() + ".snapshot" }

// Snapshot implements Store. It reads from a copy of the file, since an open transaction would stop any commit that grows the file.
func (b *Bolt) Snapshot(_ context.Context, read func(Snapshot) error) error {
	path := b.snapshotPath()
	defer os.Remove(path)
	if err := b.copyTo(path); err != nil {
		return fmt.Errorf("copy the store, which needs as much free space beside it as it takes: %w", err)
	}
	copied, err := bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true})
	if err != nil {
		return err
	}
	defer copied.Close()
	return copied.View(func(tx *bbolt.Tx) error { return read(boltSnapshot(bucketsOf(tx))) })
}

func (b *Bolt) copyTo(path string) error {
	b.mu.RLock()
	tx, err := b.db.Begin(false)
	b.mu.RUnlock()
	if err != nil {
		return err
	}
	return errors.Join(tx.CopyFile(path, 0o600), tx.Rollback())
}

type boltSnapshot buckets

func (s boltSnapshot) EachValue(ctx context.Context, visit func(key string, value []byte) error) error {
	return s.values.ForEach(func(key, stored []byte) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return visit(string(key), stored[min(len(stored), versionSize):])
	})
}

func (s boltSnapshot) Counters(context.Context) (map[string]int64, error) {
	counts := map[string]int64{}
	err := s.counters.ForEach(func(name, _ []byte) error {
		counts[string(name)] = buckets(s).count(string(name))
		return nil
	})
	return counts, err
}
