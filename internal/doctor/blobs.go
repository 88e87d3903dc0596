package doctor

import (
	"context"
	"errors"
	"fmt"

	"github.com/agentshim/agentshim/internal/storage"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/store"
)

// checkBlobs checks that the buckets work, and that they are those which the deployment uses.
func checkBlobs(ctx context.Context, settings *config.Settings) Finding {
	found := "in NATS"
	if settings.Bucket != nil {
		found = "in " + settings.Bucket.String()
	}
	if settings.FallbackBucket != nil {
		found += ", and read from " + settings.FallbackBucket.String()
	}
	return newFinding("blobs", found, tryBuckets(ctx, settings))
}

func tryBuckets(ctx context.Context, settings *config.Settings) error {
	parts, err := storage.OpenBuckets(settings)
	if err != nil {
		return err
	}
	parts.Store = workingStore(ctx, settings)
	defer parts.Close()
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	err = parts.CheckBuckets(ctx, settings.AcceptStoreID)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%w: the bucket does not answer, so check its endpoint", err)
	}
	return err
}

// workingStore returns nil if the store is held by a running process, or has a problem that its own check reports.
func workingStore(ctx context.Context, settings *config.Settings) store.Store {
	if settings.RedisURL == "" {
		embedded, err := store.OpenBolt(settings.StoreFile())
		if err != nil {
			return nil
		}
		return embedded
	}
	redis, err := store.OpenRedis(settings.RedisURL)
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	if redis.Check(ctx) != nil {
		_ = redis.Close()
		return nil
	}
	return redis
}
