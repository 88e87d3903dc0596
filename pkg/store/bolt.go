package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/agentshim/agentshim/pkg/reserve"
)

// reserveBytes is the disk space that is held back for urgent commits. It is enough to delete several hundred jobs.
const reserveBytes = 512 << 10

// ErrInUse means that another process has the file open.
var ErrInUse = errors.New("in use by another agentshim process")

// Bolt is a Store in a local bbolt file, which one process at a time may open.
type Bolt struct {
	db *bbolt.DB

	// mu is held for writing until a commit is on disk. bbolt alone would show it to readers before its last sync.
	mu      sync.RWMutex
	reserve *reserve.File
	// unsynced says that the last sync of a write has failed. That write can be read, but may not be on disk.
	unsynced bool
	// waiting are the commits that the next write will take.
	waiting commitQueue
}

// OpenBolt opens the file at path, or creates it.
func OpenBolt(path string) (*Bolt, error) {
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{
		Timeout: time.Millisecond,
		// The free list is rebuilt on opening instead, so that commits do not slow down as the file grows.
		NoFreelistSync: true,
		FreelistType:   bbolt.FreelistMapType,
	})
	if errors.Is(err, bolterrors.ErrTimeout) {
		err = ErrInUse
	}
	if err != nil {
		return nil, fmt.Errorf("open the store %s: %w", path, err)
	}
	b := &Bolt{db: db, reserve: reserve.New(path+".reserve", reserveBytes)}
	if err := b.prepare(path); err != nil {
		return nil, errors.Join(fmt.Errorf("open the store %s: %w", path, err), db.Close())
	}
	_ = os.Remove(b.snapshotPath()) // a crash during a backup leaves one
	_ = b.reserve.Fill()            // on a full disk the store still opens, so that conversations can be reset
	return b, nil
}

// prepare creates the buckets of a new file, and takes in a journal that the first release has left.
func (b *Bolt) prepare(path string) error {
	if err := b.spendingReserve(func() error { return b.update(createBuckets) }); err != nil {
		return err
	}
	return b.spendingReserve(func() error { return b.replayJournal(path + ".journal") })
}

// view runs read on the store as it is on disk.
func (b *Bolt) view(read func(buckets)) error {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.db.View(func(tx *bbolt.Tx) error {
		read(bucketsOf(tx))
		return nil
	})
}

// Get implements Store.
func (b *Bolt) Get(_ context.Context, keys ...string) ([]Entry, error) {
	entries := make([]Entry, len(keys))
	err := b.view(func(stored buckets) {
		for i, key := range keys {
			entries[i] = decode(string(stored.values.Get([]byte(key))))
		}
	})
	return entries, err
}

// Keys implements Store.
func (b *Bolt) Keys(_ context.Context, from, to string, limit int) ([]string, error) {
	var keys []string
	err := b.view(func(stored buckets) {
		cursor := stored.values.Cursor()
		key, _ := cursor.Seek([]byte(from))
		for key != nil && string(key) < to && len(keys) < limit {
			keys = append(keys, string(key))
			key, _ = cursor.Next()
		}
	})
	return keys, err
}

// Counts implements Store.
func (b *Bolt) Counts(_ context.Context, names ...string) ([]int64, error) {
	counts := make([]int64, len(names))
	err := b.view(func(stored buckets) {
		for i, name := range names {
			counts[i] = stored.count(name)
		}
	})
	return counts, err
}

// Close implements Store.
func (b *Bolt) Close() error { return b.db.Close() }

// IsHeld reports whether a process has the file open.
func IsHeld(path string) bool {
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true, Timeout: time.Millisecond})
	if err == nil {
		_ = db.Close() // nothing was written
	}
	return errors.Is(err, bolterrors.ErrTimeout)
}
