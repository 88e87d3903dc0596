package broker

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

// How often a waiter reads its job, in case the announcement of its end was lost.
const rereadInterval = 10 * time.Second

func read[T any](ctx context.Context, b *Broker, key string) (*T, error) {
	found, err := readAll[T](ctx, b, []string{key})
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, ErrNotFound
	}
	return found[0], nil
}

// readAll leaves out the records that do not exist.
func readAll[T any](ctx context.Context, b *Broker, keys []string) ([]*T, error) {
	entries, err := b.get(ctx, keys...)
	if err != nil {
		return nil, err
	}
	found := make([]*T, 0, len(entries))
	for _, entry := range entries {
		value, err := decode[T](entry)
		if err != nil {
			return nil, err
		}
		if value != nil {
			found = append(found, value)
		}
	}
	return found, nil
}

// Job reads a job, whoever's it is.
func (b *Broker) Job(ctx context.Context, id string) (*job.Job, error) {
	return read[job.Job](ctx, b, jobKey(id))
}

// Context reads a context.
func (b *Broker) Context(ctx context.Context, address job.Address) (*job.Context, error) {
	return read[job.Context](ctx, b, contextKey(address))
}

// Wait returns the job once it has ended. It outlasts any absence of the store or the bus,
// and fails only with ErrNotFound or because ctx ended.
func (b *Broker) Wait(ctx context.Context, id string) (*job.Job, error) {
	ends, stop, err := b.bus.WatchEnd(id)
	if err != nil {
		return nil, err
	}
	defer stop()
	for {
		reconnected := b.bus.Reconnected()
		j, err := b.Job(ctx, id)
		if errors.Is(err, ErrNotFound) && len(ends) > 0 {
			return <-ends, nil // a reset has deleted it since
		}
		if errors.Is(err, ErrNotFound) || err == nil && j.State.Final() {
			return j, err
		}
		select {
		case ended := <-ends:
			return ended, nil
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-reconnected:
		case <-time.After(rereadInterval):
		}
	}
}

// Contexts lists a caller's contexts with those agents, most recently used first.
// The cursor is empty for the first page, and next is empty on the last.
func (b *Broker) Contexts(ctx context.Context, caller string, agents []string, cursor string, limit int) (page []*job.Context, next string, err error) {
	type hit struct{ position, key string }
	var hits []hit
	for _, agent := range agents {
		scope := agentScope(caller, agent)
		prefix := recentPrefix + scope
		keys, err := b.store.Keys(ctx, prefix+cursor, store.End(prefix), limit+1)
		if err != nil {
			return nil, "", err
		}
		for _, key := range keys {
			hits = append(hits, hit{position: key[len(prefix):], key: contextPrefix + scope + lastPart(key)})
		}
	}
	slices.SortFunc(hits, func(a, b hit) int { return strings.Compare(a.position, b.position) })
	if len(hits) > limit {
		hits, next = hits[:limit], hits[limit].position
	}
	keys := make([]string, len(hits))
	for i, hit := range hits {
		keys[i] = hit.key
	}
	page, err = readAll[job.Context](ctx, b, keys)
	return page, next, err
}
