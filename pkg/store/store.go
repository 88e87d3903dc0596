// Package store is a small ordered key-value store with multi-key compare-and-set, on Redis or
// on a local file. It knows nothing of jobs: their rules are the broker's.
package store

import (
	"context"
	"crypto/rand"
	"errors"
)

// Store is safe for concurrent use. What Commit has acknowledged is durable.
type Store interface {
	// Get reads the keys at one instant. A missing key gives the zero Entry.
	Get(ctx context.Context, keys ...string) ([]Entry, error)
	// Keys lists up to limit keys with from <= key < to, in byte order.
	Keys(ctx context.Context, from, to string, limit int) ([]string, error)
	// Counts reads counters. One that was never changed is 0.
	Counts(ctx context.Context, names ...string) ([]int64, error)
	// Commit applies all of txn or none of it. It fails with ErrConflict, a *LimitError,
	// ErrFull, ErrUncertain, or any other error when nothing was written.
	Commit(ctx context.Context, txn Txn) error
	// Snapshot calls read with the store's content as it is now. Commits go on meanwhile, however long that takes.
	// Only one snapshot may be taken at a time.
	Snapshot(ctx context.Context, read func(Snapshot) error) error
	Close() error
}

// Snapshot is the content of a store at one instant.
type Snapshot interface {
	// EachValue visits each key once, in byte order. The value is valid only during the visit.
	EachValue(ctx context.Context, visit func(key string, value []byte) error) error
	// Counters returns the counters that are not zero.
	Counters(ctx context.Context) (map[string]int64, error)
}

// Version identifies the commit that wrote a key. The empty Version stands for a missing key.
type Version string

// Both stores keep a value after its version with nothing between, so all versions have the same length.
const versionSize = 12

// NewVersion draws the ID of a Txn.
func NewVersion() Version { return Version(rand.Text()[:versionSize]) }

// Entry is a stored value.
type Entry struct {
	Value   []byte
	Version Version
}

// Txn is a conditional write.
type Txn struct {
	// ID becomes the version of every key in Put. A Txn that finds its own ID on a key of Expect
	// has been applied before, and succeeds without being applied again.
	ID     Version
	Expect map[string]Version
	Put    map[string][]byte
	Delete []string
	// Add changes counters, which are kept apart from the keys. They are atomic, so concurrent commits do not conflict on them.
	Add map[string]Delta
	// Clear deletes counters, after Add.
	Clear []string
	// Urgent asks that the commit be applied even when the store is full.
	// It is for commits that end or delete work, since those are how a full store is emptied.
	Urgent bool
	// Replicated asks that Commit succeed only once the store's replicas have the write, and all that Expect names.
	// It is for commits that allow something to happen that must not happen twice. A store without replicas ignores it.
	Replicated bool
}

func (t *Txn) isEmpty() bool { return len(t.Put)+len(t.Delete)+len(t.Add)+len(t.Clear) == 0 }

// Increment adds to the change that the Txn makes to a counter. A limit of 0 is none.
func (t *Txn) Increment(counter string, by, limit int64) {
	total := t.Add[counter].By + by
	if total == 0 {
		delete(t.Add, counter)
		return
	}
	if t.Add == nil {
		t.Add = map[string]Delta{}
	}
	t.Add[counter] = Delta{By: total, Limit: limit}
}

// Require makes the commit fail if a counter is above the limit, which must be positive. The Txn must not change that counter.
func (t *Txn) Require(counter string, limit int64) {
	if t.Add == nil {
		t.Add = map[string]Delta{}
	}
	t.Add[counter] = Delta{Limit: limit}
}

// Delta changes a counter. With a Limit, the commit fails if it would leave the counter above that, unless it lowers the counter.
type Delta struct {
	By    int64
	Limit int64
}

// LimitError names the counter that refused a commit.
type LimitError struct{ Counter string }

func (e *LimitError) Error() string { return "counter " + e.Counter + " is at its limit" }

var (
	// ErrConflict means that a key of Expect had another version.
	ErrConflict = errors.New("another write came first")
	// ErrFull means that the store has no room for a commit.
	ErrFull = errors.New("the store is full: reset conversations that are no longer needed, or give it more room")
	// ErrUncertain means that a commit was sent and no answer came, or none from a replica: it may have been applied.
	ErrUncertain = errors.New("no answer to a write")
)

// End returns the first key after all that start with prefix.
func End(prefix string) string { return prefix + "\xff" }

func encode(version Version, value []byte) []byte {
	return append([]byte(version), value...)
}

func decode(stored string) Entry {
	if len(stored) < versionSize {
		return Entry{}
	}
	return Entry{Version: Version(stored[:versionSize]), Value: []byte(stored[versionSize:])}
}
