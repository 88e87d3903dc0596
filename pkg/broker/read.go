package broker

import (
	"context"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

// Job reads any caller's job, or fails with ErrNotFound.
func (b *Broker) Job(ctx context.Context, id string) (*job.Job, error) {
	return read[job.Job](ctx, b, jobKey(id))
}

// Conversation reads a conversation, or fails with ErrNotFound.
func (b *Broker) Conversation(ctx context.Context, address job.Address) (*job.Conversation, error) {
	return read[job.Conversation](ctx, b, conversationKey(address))
}

// Load counts the jobs that an agent's workers have to do now. It leaves out those that wait for an earlier turn
// or for a slot of their caller's, since more workers would not help them.
type Load struct {
	Waiting int64 `json:"waiting"`
	Running int64 `json:"running"`
	// Reserved is how many slots the workers need beyond one for each job, since a caller must leave those to others.
	Reserved int64 `json:"reserved,omitempty"`
}

// Load reads an agent's load.
func (b *Broker) Load(ctx context.Context, agent string) (Load, error) {
	counts, err := b.store.Counts(ctx, waitingCounter(agent), workingCounter(agent))
	if err != nil {
		return Load{}, err
	}
	load := Load{Waiting: counts[0], Running: counts[1]}
	if load.Waiting+load.Running < 2 { // a caller's first job may take any slot
		return load, nil
	}
	// The newest job stands for all. If it cannot be read, the counts are still worth having.
	if newest, _, _ := b.Jobs(ctx, Everyone, []string{agent}, []Class{Active}, Page{Limit: 1}); len(newest) > 0 {
		load.Reserved = int64(newest[0].ReservedSlots)
	}
	return load, nil
}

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

// readAll returns those of the records that exist.
func readAll[T any](ctx context.Context, b *Broker, keys []string) ([]*T, error) {
	found := make([]*T, 0, len(keys))
	err := eachRecord(ctx, b, keys, func(value *T) error {
		found = append(found, value)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return found, nil
}

// eachRecord reads records in one round trip, and visits those that exist.
// It goes on after a failure, so that one bad record does not hold up the rest, and returns the last failure.
func eachRecord[T any](ctx context.Context, b *Broker, keys []string, visit func(*T) error) error {
	entries, err := store.GetWithRetry(ctx, b.store, keys...)
	if err != nil {
		return err
	}
	var failure error
	for i, entry := range entries {
		value, err := decode[T](b.cache, keys[i], entry)
		if value != nil {
			err = visit(value)
		}
		if err != nil {
			failure = err
		}
	}
	return failure
}

// eachIndexedJob visits the jobs that the index keys with from <= key < to point at.
func (b *Broker) eachIndexedJob(ctx context.Context, from, to string, visit func(*job.Job) error) error {
	return store.EachPage(ctx, b.store, from, to, func(indexKeys []string) error {
		return eachRecord(ctx, b, jobKeysOf(indexKeys), visit)
	})
}
