package store

import (
	"context"
	"strings"
)

// The scans in this file go on after a visit that fails, so that one bad record does not hold up the rest.
// They return the last failure.

// PageSize is how many keys a scan reads in one round trip.
const PageSize = 100

// EachPage visits the keys with from <= key < to, a page at a time.
func EachPage(ctx context.Context, s Store, from, to string, visit func(keys []string) error) error {
	var failure error
	for ctx.Err() == nil {
		keys, err := s.Keys(ctx, from, to, PageSize)
		if err != nil {
			return err
		}
		if err := visit(keys); err != nil {
			failure = err
		}
		if len(keys) < PageSize {
			return failure
		}
		from = After(keys[len(keys)-1])
	}
	return ctx.Err()
}

// EachKey visits the keys with from <= key < to.
func EachKey(ctx context.Context, s Store, from, to string, visit func(key string) error) error {
	return EachPage(ctx, s, from, to, func(keys []string) error {
		var failure error
		for _, key := range keys {
			if err := visit(key); err != nil {
				failure = err
			}
		}
		return failure
	})
}

// EachGroup visits each distinct prefix that is made of the given one and that many more parts. A slash ends each part.
func EachGroup(ctx context.Context, s Store, prefix string, parts int, visit func(group string) error) error {
	var failure error
	from := prefix
	for ctx.Err() == nil {
		keys, err := s.Keys(ctx, from, End(prefix), 1)
		if err != nil {
			return err
		}
		if len(keys) == 0 {
			return failure
		}
		rest := strings.SplitAfter(strings.TrimPrefix(keys[0], prefix), "/")
		group := prefix + strings.Join(rest[:parts], "")
		if err := visit(group); err != nil {
			failure = err
		}
		from = End(group)
	}
	return ctx.Err()
}

// After returns the first key that follows key.
func After(key string) string { return key + "\x00" }
