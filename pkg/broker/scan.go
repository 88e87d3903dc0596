package broker

import (
	"context"

	"github.com/agentshim/agentshim/pkg/store"
)

// eachRecord reads records in one round trip, and visits those that exist.
func eachRecord[T any](ctx context.Context, b *Broker, keys []string, visit func(key string, record *T) error) (failure error) {
	entries, err := store.GetWithRetry(ctx, b.store, keys...)
	if err != nil {
		return err
	}
	for i, entry := range entries {
		record, err := decode[T](b, keys[i], entry)
		if record != nil {
			err = visit(keys[i], record)
		}
		if err != nil {
			failure = err
		}
	}
	return failure
}
