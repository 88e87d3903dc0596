package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/agentshim/agentshim/pkg/reserve"
)

const (
	// The journal is folded into the file after this long without a commit, or when it is this large.
	foldAfter = time.Second
	foldBytes = 1 << 20
	// reserveBytes is the room that is held for urgent commits. It is enough to delete several hundred jobs.
	reserveBytes = 512 << 10
)

// ErrInUse means that another process has the file open.
var ErrInUse = errors.New("in use by another agentshim process")

// Bolt is a Store in a local file, which one process at a time may open.
//
// A commit of bbolt's own takes two syncs and a dozen scattered pages. So a commit here is one
// synced record in a journal, and goes into a bbolt transaction that stays open until a lull.
type Bolt struct {
	db   *bbolt.DB
	lull *time.Timer

	mu      sync.Mutex
	journal *journal
	reserve *reserve.File
	// tx, if set, holds all that the journal does.
	tx               *bbolt.Tx
	values, counters *bbolt.Bucket
}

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
	b := &Bolt{db: db, reserve: reserve.New(path+".reserve", reserveBytes)}
	if b.journal, err = openJournal(path); err != nil {
		return nil, errors.Join(fmt.Errorf("open the store's journal: %w", err), db.Close())
	}
	_ = b.reserve.Fill() // on a full disk the store still opens, so that conversations can be reset
	// If this fails the journal stays, and the commit that finds it too large says why.
	b.lull = time.AfterFunc(foldAfter, func() { _ = b.use(b.fold) })
	return b, nil
}

// use runs work alone, in the open transaction.
func (b *Bolt) use(work func() error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.begin(); err != nil {
		return err
	}
	return work()
}

func (b *Bolt) begin() (err error) {
	if b.tx != nil {
		return nil
	}
	if b.tx, err = b.db.Begin(true); err != nil {
		return err
	}
	var valuesErr, countersErr error
	b.values, valuesErr = b.tx.CreateBucketIfNotExists([]byte("values"))
	b.counters, countersErr = b.tx.CreateBucketIfNotExists([]byte("counters"))
	changes, err := b.journal.read()
	if err = errors.Join(valuesErr, countersErr, err); err == nil {
		err = b.apply(changes)
	}
	if err != nil {
		b.abandon()
	}
	return err
}

func (b *Bolt) abandon() {
	if b.tx != nil {
		_ = b.tx.Rollback()
		b.tx = nil
	}
}

func (b *Bolt) apply(changes []change) (err error) {
	for _, c := range changes {
		switch c.kind {
		case putValue:
			err = b.values.Put(c.key, c.value)
		case deleteValue:
			err = b.values.Delete(c.key)
		case putCounter:
			err = b.setCounter(c.key, c.value)
		default:
			err = errors.New("a newer agentshim wrote the store's journal: upgrade this one")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// setCounter keeps nothing of a counter that is at zero.
func (b *Bolt) setCounter(name, value []byte) error {
	if string(value) == "0" {
		return b.counters.Delete(name)
	}
	return b.counters.Put(name, value)
}

// fold moves the journal into the file.
func (b *Bolt) fold() (err error) {
	if b.journal.size == 0 {
		return nil
	}
	err = b.tx.Commit()
	b.tx = nil
	if err == nil {
		err = b.journal.cut(0)
	}
	return errors.Join(err, b.begin())
}

// Get implements Store.
func (b *Bolt) Get(_ context.Context, keys ...string) ([]Entry, error) {
	entries := make([]Entry, len(keys))
	return entries, b.use(func() error {
		for i, key := range keys {
			entries[i] = decode(string(b.values.Get([]byte(key))))
		}
		return nil
	})
}

// Keys implements Store.
func (b *Bolt) Keys(_ context.Context, from, to string, limit int) (keys []string, err error) {
	err = b.use(func() error {
		cursor := b.values.Cursor()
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
	return counts, b.use(func() error {
		for i, name := range names {
			counts[i] = b.count(name)
		}
		return nil
	})
}

func (b *Bolt) count(name string) int64 {
	count, _ := strconv.ParseInt(string(b.counters.Get([]byte(name))), 10, 64) // missing is zero
	return count
}

// Commit implements Store.
func (b *Bolt) Commit(_ context.Context, txn Txn) error {
	err := b.use(func() error {
		if txn.Urgent {
			return b.commitUrgent(txn)
		}
		// Ordinary commits stop while there is still room for urgent ones.
		if err := b.reserve.Fill(); err != nil {
			return err
		}
		if b.journal.size > foldBytes {
			if err := b.fold(); err != nil {
				return err
			}
		}
		return b.commit(txn)
	})
	if wasRefusedForRoom(err) {
		return fmt.Errorf("%w (%w)", ErrFull, err)
	}
	return err
}

func wasRefusedForRoom(err error) bool {
	return reserve.IsDiskFull(err) && !errors.Is(err, ErrUncertain)
}

// commitUrgent finds room on a full disk: that of the journal if it can be folded, and then the reserve's.
func (b *Bolt) commitUrgent(txn Txn) error {
	if b.journal.size > foldBytes {
		_ = b.fold() // the journal can grow on without it
	}
	err := b.commit(txn)
	if wasRefusedForRoom(err) && b.begin() == nil && b.fold() == nil {
		err = b.commit(txn)
	}
	for wasRefusedForRoom(err) && b.reserve.Spend() {
		err = b.commit(txn)
	}
	return err
}

func (b *Bolt) commit(txn Txn) error {
	if err := b.begin(); err != nil { // an earlier attempt may have been abandoned
		return err
	}
	changes, err := b.plan(txn)
	if len(changes) == 0 {
		return err
	}
	if err = b.apply(changes); err == nil {
		err = b.journal.add(changes)
	}
	if err != nil {
		b.abandon()
	}
	b.lull.Reset(foldAfter)
	return err
}

// plan returns no changes for a Txn that is refused, or has been applied before.
func (b *Bolt) plan(txn Txn) (changes []change, err error) {
	for key, want := range txn.Expect {
		stored := b.values.Get([]byte(key))
		got := Version(stored[:min(len(stored), versionSize)])
		if got == txn.ID {
			return nil, nil
		}
		if got != want {
			err = ErrConflict
		}
	}
	if err != nil {
		return nil, err
	}
	for name, delta := range txn.Add {
		count := b.count(name) + delta.By
		if delta.By > 0 && delta.Limit > 0 && count > delta.Limit {
			return nil, &LimitError{Counter: name}
		}
		changes = append(changes, change{putCounter, []byte(name), strconv.AppendInt(nil, count, 10)})
	}
	for _, name := range txn.Clear {
		changes = append(changes, change{putCounter, []byte(name), []byte("0")})
	}
	for key, value := range txn.Put {
		changes = append(changes, change{putValue, []byte(key), encode(txn.ID, value)})
	}
	for _, key := range txn.Delete {
		changes = append(changes, change{deleteValue, []byte(key), nil})
	}
	return changes, nil
}

// Close implements Store.
func (b *Bolt) Close() error {
	b.lull.Stop()
	err := b.use(b.fold)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.abandon()
	return errors.Join(err, b.journal.file.Close(), b.db.Close())
}

// IsHeld reports whether a process has the file open.
func IsHeld(path string) bool {
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true, Timeout: time.Millisecond})
	if err == nil {
		_ = db.Close() // nothing was written
	}
	return errors.Is(err, bolterrors.ErrTimeout)
}
