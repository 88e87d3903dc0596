package broker

import (
	"context"
	"strings"

	"github.com/agentshim/agentshim/pkg/store"
)

// All of these go on after a visit that fails, so that one bad record does not hold up the rest. They return the last failure.

const pageSize = 100

// eachGroup visits the prefixes that keys have, made of that many more parts than the given one.
func (b *Broker) eachGroup(ctx context.Context, prefix string, parts int, visit func(prefix string) error) (failure error) {
	for from := prefix; ctx.Err() == nil; {
		keys, err := b.store.Keys(ctx, from, store.End(prefix), 1)
		if err != nil {
			return err
		}
		if len(keys) == 0 {
			return failure
		}
		group := prefix + strings.Join(strings.SplitAfter(keys[0][len(prefix):], "/")[:parts], "")
		if err := visit(group); err != nil {
			failure = err
		}
		from = store.End(group)
	}
	return ctx.Err()
}

// eachPage visits the keys in a range, a page at a time.
func (b *Broker) eachPage(ctx context.Context, from, to string, visit func(keys []string) error) (failure error) {
	for ctx.Err() == nil {
		keys, err := b.store.Keys(ctx, from, to, pageSize)
		if err != nil {
			return err
		}
		if err := visit(keys); err != nil {
			failure = err
		}
		if len(keys) < pageSize {
			return failure
		}
		from = keys[len(keys)-1] + "\x00"
	}
	return ctx.Err()
}

// eachKey visits the keys in a range.
func (b *Broker) eachKey(ctx context.Context, from, to string, visit func(key string) error) error {
	return b.eachPage(ctx, from, to, func(keys []string) (failure error) {
		for _, key := range keys {
			if err := visit(key); err != nil {
				failure = err
			}
		}
		return failure
	})
}

// eachRecord reads records in one round trip, and visits those that exist.
func eachRecord[T any](ctx context.Context, b *Broker, keys []string, visit func(key string, record *T) error) (failure error) {
	entries, err := b.get(ctx, keys...)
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
