package broker

import (
	"context"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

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
	entries, err := store.GetWithRetry(ctx, b.store, keys...)
	if err != nil {
		return nil, err
	}
	found := make([]*T, 0, len(entries))
	for i, entry := range entries {
		value, err := decode[T](b, keys[i], entry)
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

// Conversation reads a context.
func (b *Broker) Conversation(ctx context.Context, address job.Address) (*job.Conversation, error) {
	return read[job.Conversation](ctx, b, conversationKey(address))
}

// Load is the jobs that an agent's workers have to do now. It leaves out those that wait for an
// earlier turn or for their caller's slots, which more workers would not help.
type Load struct {
	Waiting int64 `json:"waiting"`
	Running int64 `json:"running"`
}

// Load reads an agent's load.
func (b *Broker) Load(ctx context.Context, agent string) (Load, error) {
	counts, err := b.store.Counts(ctx, waitingCounter(agent), workingCounter(agent))
	if err != nil {
		return Load{}, err
	}
	return Load{Waiting: counts[0], Running: counts[1]}, nil
}
