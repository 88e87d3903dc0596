package broker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

// A store that has not answered for this long is reported to the caller, if nothing was written.
const storePatience = 2 * time.Second

// txn is one attempt at a change. A rule reads records through it and edits them in place;
// the index keys, the counters and the messages then follow from what differs.
type txn struct {
	ctx    context.Context
	broker *Broker
	now    time.Time
	// full holds the counters that refused an earlier attempt.
	full     map[string]bool
	entries  map[string]store.Entry
	jobs     records[job.Job]
	contexts records[job.Context]
	joins    records[join]
	// rescued are keys of the trash whose bytes now have a record.
	rescued []string
	// err is the first failed read. Later reads find nothing, and the attempt is void.
	err error
}

// record is a value as it was read and as it is to be. Nil stands for none.
type record[T any] struct{ old, new *T }

type records[T any] map[string]*record[T]

func (r *record[T]) changed() bool { return !reflect.DeepEqual(r.old, r.new) }

// update runs rule until its edits are committed, then sends the messages that they call for.
// The rule may run again after a commit of its own, and has to recognise that.
// If the error is store.ErrUncertain, ctx ended before the store said whether it was applied.
func (b *Broker) update(ctx context.Context, rule func(*txn) error) error {
	full := map[string]bool{}
	for uncertain := false; ; {
		t := &txn{
			ctx: ctx, broker: b, now: time.Now().UTC(), full: full,
			entries: map[string]store.Entry{}, jobs: records[job.Job]{}, contexts: records[job.Context]{}, joins: records[join]{},
		}
		err := rule(t)
		if t.err != nil {
			err = t.err
		} else if err == nil {
			err = t.commit(&uncertain)
		}
		limit, limited := errors.AsType[*store.LimitError](err)
		switch {
		case err == nil:
			t.publish()
			return nil
		case limited:
			full[limit.Counter] = true
		case uncertain && ctx.Err() != nil:
			return store.ErrUncertain
		case errors.Is(err, store.ErrConflict), uncertain && t.err != nil && !errors.Is(err, errNewerFormat):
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
	return err
}

func retryPace() backoff.RetryOption {
	return backoff.WithBackOff(backoff.NewConstantBackOff(100 * time.Millisecond))
}

// get reads keys, and rides out a short absence of the store.
func (b *Broker) get(ctx context.Context, keys ...string) ([]store.Entry, error) {
	return backoff.Retry(ctx, func() ([]store.Entry, error) { return b.store.Get(ctx, keys...) },
		retryPace(), backoff.WithMaxElapsedTime(storePatience))
}

// fetch reads the keys that have not been read yet, in one round trip.
func (t *txn) fetch(keys ...string) {
	keys = slices.DeleteFunc(keys, func(key string) bool { _, ok := t.entries[key]; return ok })
	if len(keys) == 0 || t.err != nil {
		return
	}
	var entries []store.Entry
	entries, t.err = t.broker.get(t.ctx, keys...)
	for i, entry := range entries {
		t.entries[keys[i]] = entry
	}
}

func (t *txn) job(id string) *job.Job { return load(t, t.jobs, jobKey(id)).new }
func (t *txn) context(address job.Address) *job.Context {
	return load(t, t.contexts, contextKey(address)).new
}

// setJob and setContext create a record, or with nil delete it.
func (t *txn) setJob(id string, j *job.Job) { load(t, t.jobs, jobKey(id)).new = j }
func (t *txn) setContext(address job.Address, c *job.Context) {
	load(t, t.contexts, contextKey(address)).new = c
}

func load[T any](t *txn, loaded records[T], key string) *record[T] {
	if r, ok := loaded[key]; ok {
		return r
	}
	t.fetch(key)
	r := &record[T]{}
	loaded[key] = r
	if t.err == nil {
		r.old, t.err = decode[T](t.entries[key])
	}
	if r.old != nil {
		// A shallow copy: rules replace a record's slices and pointers, and never write through them.
		r.new = new(*r.old)
	}
	return r
}

var errNewerFormat = errors.New("a newer agentshim wrote this record: upgrade this one")

// decode returns nil for a missing record.
func decode[T any](entry store.Entry) (*T, error) {
	if entry.Version == "" {
		return nil, nil
	}
	value := new(T)
	err := json.Unmarshal(entry.Value, value)
	if reflect.ValueOf(value).Elem().FieldByName("Format").Int() > job.Format {
		return nil, errNewerFormat
	}
	if err != nil {
		return nil, fmt.Errorf("read a stored record: %w", err)
	}
	return value, nil
}
