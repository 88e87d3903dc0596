package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const (
	valueBucket   = "values"
	counterBucket = "counters"
)

// ErrInUse means that another process has the file open.
var ErrInUse = errors.New("in use by another agentshim process")

// Bolt is a Store in one local file, which one process at a time may open.
type Bolt struct{ db *bbolt.DB }

// OpenBolt opens the file at path, or creates it.
func OpenBolt(path string) (*Bolt, error) {
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{
		Timeout: time.Millisecond,
		// The free list is rebuilt on opening instead, which keeps commits flat as the file grows.
		NoFreelistSync: true,
		FreelistType:   bbolt.FreelistMapType,
	})
	if errors.Is(err, bolterrors.ErrTimeout) {
		err = ErrInUse
	}
	if err != nil {
		return nil, fmt.Errorf("open the store %s: %w", path, err)
	}
	err = db.Update(func(tx *bbolt.Tx) error {
		_, valuesErr := tx.CreateBucketIfNotExists([]byte(valueBucket))
		_, countersErr := tx.CreateBucketIfNotExists([]byte(counterBucket))
		return errors.Join(valuesErr, countersErr)
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("prepare the store %s: %w", path, err), db.Close())
	}
	return &Bolt{db: db}, nil
}

// Get implements Store.
func (b *Bolt) Get(_ context.Context, keys ...string) ([]Entry, error) {
	entries := make([]Entry, len(keys))
	return entries, b.db.View(func(tx *bbolt.Tx) error {
		values := tx.Bucket([]byte(valueBucket))
		for i, key := range keys {
			entries[i] = decode(string(values.Get([]byte(key))))
		}
		return nil
	})
}

// Keys implements Store.
func (b *Bolt) Keys(_ context.Context, from, to string, limit int) ([]string, error) {
	var keys []string
	err := b.db.View(func(tx *bbolt.Tx) error {
		cursor := tx.Bucket([]byte(valueBucket)).Cursor()
		for key, _ := cursor.Seek([]byte(from)); key != nil && string(key) < to && len(keys) < limit; key, _ = cursor.Next() {
			keys = append(keys, string(key))
		}
		return nil
	})
	return keys, err
}

// Counts implements Store.
func (b *Bolt) Counts(_ context.Context, names ...string) ([]int64, error) {
	counts := make([]int64, len(names))
	return counts, b.db.View(func(tx *bbolt.Tx) error {
		for i, name := range names {
			counts[i], _ = strconv.ParseInt(string(tx.Bucket([]byte(counterBucket)).Get([]byte(name))), 10, 64) // missing is zero
		}
		return nil
	})
}

// Commit implements Store.
func (b *Bolt) Commit(_ context.Context, txn Txn) error {
	return b.db.Update(func(tx *bbolt.Tx) error {
		values := tx.Bucket([]byte(valueBucket))
		if applied, err := checkVersions(values, txn); applied || err != nil {
			return err
		}
		if err := addToCounters(tx.Bucket([]byte(counterBucket)), txn.Add); err != nil {
			return err
		}
		for key, value := range txn.Put {
			if err := values.Put([]byte(key), encode(txn.ID, value)); err != nil {
				return err
			}
		}
		for _, key := range txn.Delete {
			if err := values.Delete([]byte(key)); err != nil {
				return err
			}
		}
		return nil
	})
}

func checkVersions(values *bbolt.Bucket, txn Txn) (applied bool, err error) {
	for key, want := range txn.Expect {
		stored := values.Get([]byte(key))
		got := Version(stored[:min(len(stored), versionSize)])
		if got == txn.ID {
			return true, nil
		}
		if got != want {
			err = ErrConflict
		}
	}
	return false, err
}

func addToCounters(counters *bbolt.Bucket, deltas map[string]Delta) error {
	for name, delta := range deltas {
		count, _ := strconv.ParseInt(string(counters.Get([]byte(name))), 10, 64) // missing is zero
		count += delta.By
		if delta.By > 0 && delta.Limit > 0 && count > delta.Limit {
			return &LimitError{Counter: name}
		}
		if err := counters.Put([]byte(name), strconv.AppendInt(nil, count, 10)); err != nil {
			return err
		}
	}
	return nil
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
