package broker

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/record"
	"github.com/agentshim/agentshim/pkg/store"
)

// txn is one attempt at a change. A rule reads records through it and edits them in place;
// the index keys, the counters and the messages then follow from what differs.
type txn struct {
	ctx    context.Context
	broker *Broker
	now    time.Time
	// full holds the counters that refused an earlier attempt.
	full          map[string]bool
	entries       map[string]store.Entry
	jobs          records[job.Job]
	conversations records[job.Conversation]
	joins         records[join]
	// rescued are keys of the trash whose bytes now have a record.
	rescued []string
	// wrote says that the attempt has been committed.
	wrote bool
	// err is the first failed read. Later reads find nothing, and the attempt is void.
	err error
}

// update runs rule until its edits are committed, then sends the messages that they call for.
// The rule may run again after a commit of its own, and has to recognise that.
// If the error is store.ErrUncertain, ctx ended before the store said whether it was applied.
// A rule with no other effects may name keys that are likely to be as this broker last wrote them.
// The first attempt then does not read them, and counts only if its commit bears that out.
func (b *Broker) update(ctx context.Context, rule func(*txn) error, likelyOurs ...string) error {
	full := map[string]bool{}
	for uncertain := false; ; likelyOurs = nil {
		t := &txn{
			ctx: ctx, broker: b, now: time.Now().UTC(), full: full,
			entries: map[string]store.Entry{}, jobs: records[job.Job]{}, conversations: records[job.Conversation]{}, joins: records[join]{},
		}
		assume(t, t.jobs, likelyOurs)
		assume(t, t.conversations, likelyOurs)
		err := rule(t)
		if t.err != nil {
			err = t.err
		} else if err == nil {
			err = t.commit(&uncertain)
		}
		limit, limited := errors.AsType[*store.LimitError](err)
		switch {
		case len(likelyOurs) > 0 && !t.wrote:
		case err == nil:
			t.publish()
			return nil
		case limited:
			full[limit.Counter] = true
		case uncertain && ctx.Err() != nil:
			return store.ErrUncertain
		case errors.Is(err, store.ErrConflict), uncertain && t.err != nil && !errors.Is(err, record.ErrNewerFormat):
		default:
			return err
		}
	}
}

// commit sends the same write until the store answers it, and notes if it ever did not.
func (t *txn) commit(uncertain *bool) error {
	write, err := t.build()
	if err != nil || len(write.Put)+len(write.Delete) == 0 {
		return err
	}
	_, err = backoff.Retry(t.ctx, func() (struct{}, error) {
		err := t.broker.store.Commit(t.ctx, write)
		*uncertain = *uncertain || errors.Is(err, store.ErrUncertain)
		if _, limited := errors.AsType[*store.LimitError](err); !*uncertain || limited || errors.Is(err, store.ErrConflict) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, retryPace(), backoff.WithMaxElapsedTime(0))
	t.wrote = err == nil
	if t.wrote {
		remember(t.broker, t.jobs, write)
		remember(t.broker, t.conversations, write)
	}
	return err
}

func retryPace() backoff.RetryOption {
	return backoff.WithBackOff(backoff.NewConstantBackOff(100 * time.Millisecond))
}

// fetch reads the keys that have not been read yet, in one round trip.
func (t *txn) fetch(keys ...string) {
	keys = slices.DeleteFunc(keys, func(key string) bool {
		_, ok := t.entries[key]
		return ok
	})
	if len(keys) == 0 || t.err != nil {
		return
	}
	var entries []store.Entry
	entries, t.err = store.GetWithRetry(t.ctx, t.broker.store, keys...)
	for i, entry := range entries {
		t.entries[keys[i]] = entry
	}
}

func (t *txn) job(id string) *job.Job { return load(t, t.jobs, jobKey(id)).new }
func (t *txn) conversation(address job.Address) *job.Conversation {
	return load(t, t.conversations, conversationKey(address)).new
}

// setJob and setContext create a record, or with nil delete it.
func (t *txn) setJob(id string, j *job.Job) { load(t, t.jobs, jobKey(id)).new = j }
func (t *txn) setConversation(address job.Address, c *job.Conversation) {
	load(t, t.conversations, conversationKey(address)).new = c
}

func load[T any](t *txn, loaded records[T], key string) *edit[T] {
	if r, ok := loaded[key]; ok {
		return r
	}
	t.fetch(key)
	r := &edit[T]{}
	loaded[key] = r
	if t.err == nil {
		r.old, t.err = decode[T](t.broker, key, t.entries[key])
	}
	if r.old != nil {
		r.new = new(*r.old)
	}
	return r
}
