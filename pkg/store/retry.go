package store

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// GetWithRetry is Get that rides out two seconds of the store's absence.
func GetWithRetry(ctx context.Context, s Store, keys ...string) ([]Entry, error) {
	get := func() ([]Entry, error) { return s.Get(ctx, keys...) }
	pace := backoff.NewConstantBackOff(100 * time.Millisecond)
	return backoff.Retry(ctx, get, backoff.WithBackOff(pace), backoff.WithMaxElapsedTime(2*time.Second))
}
