package broker

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

// txn is one attempt at a change. A rule reads records through it and edits them in place.
// The index keys, the counters and the messages then follow from what differs.
type txn struct {
	ctx    context.Context
	broker *Broker
	now    time.Time
	// atLimit holds the counters whose limit refused an earlier attempt.
	atLimit map[string]bool
	// required holds the most that some counters, which the rule does not change, may be at for the commit to pass.
	required map[string]int64
	// locks are keys that the commit writes, so that it conflicts with any other that has locked one of them.
	locks []string
	// entries holds all that was read. The commit expects each to be unchanged.
	entries       map[string]store.Entry
	jobs          edits[job.Job]
	conversations edits[job.Conversation]
	links         edits[job.IdempotencyLink]
	accounts      edits[account]
	bases         edits[baseRecord]
	baseLinks     edits[baseLink]
	errands       edits[job.Errand]
	// collectKeys call the collector. The commit adds them beside those that follow from the holds that it drops.
	collectKeys []string
	// cancelledTrash are trash keys to delete, since a record now refers to the blobs that they would have had deleted.
	cancelledTrash []string
	// importer is the caller for whom the transaction adds an imported conversation, if any.
	importer string
	// replicated says that the commit allows something that must not happen twice, so it has to outlast a failover of the store.
	replicated bool
	// readErr is the first read that failed. Later reads find nothing, and the attempt is void.
	readErr error
}

// edit is a record before and after a transaction. Nil stands for no record.
type edit[T any] struct{ before, after *T }

// edits holds a transaction's records of one type, by key.
type edits[T any] map[string]*edit[T]

func (e *edit[T]) changed() bool { return !reflect.DeepEqual(e.before, e.after) }

// newTxn starts an attempt that takes the assumed records as read.
func newTxn(ctx context.Context, b *Broker, atLimit map[string]bool, assumed map[string]versioned) *txn {
	t := &txn{
		ctx:           ctx,
		broker:        b,
		now:           time.Now().UTC(),
		atLimit:       atLimit,
		required:      map[string]int64{},
		entries:       map[string]store.Entry{},
		jobs:          edits[job.Job]{},
		conversations: edits[job.Conversation]{},
		links:         edits[job.IdempotencyLink]{},
		accounts:      edits[account]{},
		bases:         edits[baseRecord]{},
		baseLinks:     edits[baseLink]{},
		errands:       edits[job.Errand]{},
	}
	for key, known := range assumed {
		t.entries[key] = store.Entry{Version: known.version}
		switch value := known.value.(type) {
		case job.Job:
			t.jobs[key] = &edit[job.Job]{before: &value, after: new(value)}
		case job.Conversation:
			t.conversations[key] = &edit[job.Conversation]{before: &value, after: new(value)}
		}
	}
	return t
}

// fetch reads the keys that have not been read yet, in one round trip.
func (t *txn) fetch(keys ...string) {
	keys = slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
		_, isRead := t.entries[key]
		return isRead
	})
	if len(keys) == 0 || t.readErr != nil {
		return
	}
	entries, err := store.GetWithRetry(t.ctx, t.broker.store, keys...)
	t.readErr = err
	for i, entry := range entries {
		t.entries[keys[i]] = entry
	}
}

// lock makes the commit fail if another with the same lock comes between now and then.
func (t *txn) lock(key string) {
	t.fetch(key)
	t.locks = append(t.locks, key)
}

// job returns a job for editing, or nil.
func (t *txn) job(id string) *job.Job {
	return load(t, t.jobs, jobKey(id)).after
}

// conversation returns a conversation for editing, or nil.
func (t *txn) conversation(address job.Address) *job.Conversation {
	return load(t, t.conversations, conversationKey(address)).after
}

// setJob creates a job, or deletes it if j is nil.
func (t *txn) setJob(id string, j *job.Job) {
	load(t, t.jobs, jobKey(id)).after = j
}

// setConversation creates or replaces a conversation, or deletes it if c is nil.
func (t *txn) setConversation(address job.Address, c *job.Conversation) {
	load(t, t.conversations, conversationKey(address)).after = c
}

// load reads a record at most once in a transaction.
func load[T any](t *txn, loaded edits[T], key string) *edit[T] {
	if e, ok := loaded[key]; ok {
		return e
	}
	t.fetch(key)
	e := &edit[T]{}
	loaded[key] = e
	if t.readErr == nil {
		e.before, t.readErr = decode[T](t.broker.cache, key, t.entries[key])
	}
	if e.before != nil {
		e.after = new(*e.before)
	}
	return e
}
