// Package storage opens the backend that the settings name, and has the operator's commands on it: backup, restore and move.
package storage

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/redis/go-redis/v9/logging"

	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/blob/bucket"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/pkg/store"
)

const (
	connectInterval = 250 * time.Millisecond
	waitLogInterval = 10 * time.Second
)

// These say how long to wait for a server that is not up yet. A service waits until it is stopped, and a command only briefly.
const (
	waitForever time.Duration = 0
	waitBriefly               = 2 * time.Second
)

// Open returns the backend of a long-running process. It waits for the servers, and embeds Redis's or NATS's part if that has no URL.
func Open(ctx context.Context, settings *config.Settings) (*backend.Backend, error) {
	parts, err := connect(ctx, settings, waitForever)
	if err != nil {
		return nil, err
	}
	shared, err := waitFor(ctx, waitForever, func() (*backend.Backend, error) { return parts.Open(ctx, settings.AcceptStoreID) })
	if err != nil {
		parts.Close()
		return nil, err
	}
	return shared, nil
}

// BrokerOptions returns the broker's limits as the settings give them.
func BrokerOptions(settings *config.Settings) broker.Options {
	return broker.Options{
		Lease:               settings.Lease.Duration,
		QueueTime:           settings.QueueTime.Duration,
		PauseTime:           settings.PauseTime.Duration,
		WorkerWait:          settings.WorkerWait.Duration,
		KeepJobs:            settings.KeepJobs.Duration,
		KeepConversations:   settings.KeepConversations.Duration,
		KeepBases:           settings.KeepBases.Duration,
		CallerBytes:         int(settings.MaxStoredMB) << 20,
		ConversationJobs:    int(settings.MaxConversationJobs),
		CallerJobs:          int(settings.MaxCallerJobs),
		CallerConversations: int(settings.MaxConversations),
		PackLinks:           snapshot.Links,
		ChangeSetLinks:      diff.Links,
	}
}

func connect(ctx context.Context, settings *config.Settings, maxWait time.Duration) (backend.Parts, error) {
	parts, err := OpenBuckets(settings)
	if err == nil {
		parts.Store, err = openStore(ctx, settings, maxWait)
	}
	if err == nil {
		parts.Bus, err = openBus(ctx, settings, maxWait)
	}
	if err != nil {
		parts.Close()
		return backend.Parts{}, err
	}
	return parts, nil
}

// OpenBuckets returns parts that have only the buckets. It sends no request.
func OpenBuckets(settings *config.Settings) (backend.Parts, error) {
	var parts backend.Parts
	var err error
	if settings.Bucket != nil {
		parts.Bucket, err = bucket.Open(*settings.Bucket)
	}
	if settings.FallbackBucket != nil && err == nil {
		parts.Fallback, err = bucket.Open(*settings.FallbackBucket)
	}
	return parts, err
}

func openBus(ctx context.Context, settings *config.Settings, maxWait time.Duration) (*bus.Bus, error) {
	if settings.NATSURL == "" {
		return bus.Embed(settings.BusDir())
	}
	return waitFor(ctx, maxWait, func() (*bus.Bus, error) { return bus.Connect(bus.RemoteOf(settings)) })
}

func openStore(ctx context.Context, settings *config.Settings, maxWait time.Duration) (store.Store, error) {
	if settings.RedisURL == "" {
		return openEmbeddedStore(settings)
	}
	logging.Disable() // The Redis client logs errors that it also returns.
	redis, err := store.OpenRedisWithPassword(settings.RedisURL, settings.RedisPasswordFile.Reader(settings.RedisPassword))
	if err != nil {
		return nil, err
	}
	if _, err := waitFor(ctx, maxWait, func() (struct{}, error) { return struct{}{}, redis.Check(ctx) }); err != nil {
		_ = redis.Close()
		return nil, err
	}
	return redis, nil
}

func openEmbeddedStore(settings *config.Settings) (store.Store, error) {
	file := settings.StoreFile()
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return nil, fmt.Errorf("%w: set SHIM_DATA_DIR to a folder that you can write", err)
	}
	if exists(settings.StateFile) && !exists(file) {
		slog.Warn("SHIM_STATE_FILE is cc-codex-a2a-shim's. It is left as it is, and its conversations are not carried over", "store", file)
	}
	opened, err := store.OpenBolt(file)
	if errors.Is(err, store.ErrInUse) {
		return nil, fmt.Errorf("%w: stop that one, or set SHIM_DATA_DIR to another folder", err)
	}
	if err != nil {
		return nil, err
	}
	return opened, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// waitFor calls connect until it succeeds, ctx ends, maxWait has passed, or its error shows that waiting will not help.
func waitFor[T any](ctx context.Context, maxWait time.Duration, connect func() (T, error)) (T, error) {
	var lastLogged time.Time
	attempt := func() (T, error) {
		value, err := connect()
		if isPermanent(err) {
			return value, backoff.Permanent(err)
		}
		if err != nil && maxWait == waitForever && time.Since(lastLogged) > waitLogInterval {
			slog.WarnContext(ctx, "waiting", "error", err)
			lastLogged = time.Now()
		}
		return value, err
	}
	pace := backoff.NewConstantBackOff(connectInterval)
	return backoff.Retry(ctx, attempt, backoff.WithBackOff(pace), backoff.WithMaxElapsedTime(maxWait))
}

func isPermanent(err error) bool {
	causes := []error{
		store.ErrMisconfigured, bus.ErrMisconfigured, bucket.ErrMisconfigured,
		backend.ErrMismatch, backend.ErrWrongBucket, backend.ErrRestoring,
	}
	return slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) })
}
