package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/redis/go-redis/v9/logging"

	"github.com/agentshim/agentshim/pkg/audit"
	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
	"github.com/agentshim/agentshim/pkg/telemetry"
)

// components is the store and the bus, remote or embedded, with the broker on them.
type components struct {
	store    store.Store
	bus      *bus.Bus
	backend  *backend.Backend
	broker   *broker.Broker
	metrics  *telemetry.Metrics
	profiles *config.Profiles
	audit    *audit.Log
}

// openBackend waits for a Redis or a NATS that is not up yet, and embeds what has no URL.
func openBackend(ctx context.Context, settings *config.Settings) (_ *components, err error) {
	b := &components{profiles: config.NewProfiles(settings), metrics: telemetry.NewMetrics(settings.Agents())}
	b.audit = &audit.Log{Profiles: b.profiles, Stdout: os.Stdout}
	defer func() {
		if err != nil {
			b.close()
		}
	}()
	if b.store, err = openStore(ctx, settings); err != nil {
		return nil, err
	}
	if settings.NATSURL == "" {
		b.bus, err = bus.Embed(settings.BusDir())
	} else {
		b.bus, err = waitFor(ctx, func() (*bus.Bus, error) { return bus.Connect(bus.RemoteOf(settings)) })
	}
	if err != nil {
		return nil, err
	}
	b.backend, err = waitFor(ctx, func() (*backend.Backend, error) {
		return backend.Open(ctx, b.store, b.bus, settings.AcceptStoreID)
	})
	if err != nil {
		return nil, err
	}
	b.audit.Blobs = b.backend.Blobs
	b.broker = broker.New(b.backend, broker.Options{
		Lease:               settings.Lease.Duration,
		QueueTime:           settings.QueueTime.Duration,
		WorkerWait:          settings.WorkerWait.Duration,
		KeepJobs:            settings.KeepJobs.Duration,
		KeepConversations:   settings.KeepContexts.Duration,
		CallerBytes:         int(settings.MaxStoredMB) << 20,
		ConversationJobs:    int(settings.MaxContextJobs),
		CallerJobs:          int(settings.MaxCallerJobs),
		CallerConversations: int(settings.MaxContexts),
		Observe:             b.observe,
	})
	return b, nil
}

func (b *components) observe(ctx context.Context, j *job.Job) {
	b.audit.Record(ctx, j)
	if j.State.Final() {
		b.metrics.Ended(j)
	}
}

func openStore(ctx context.Context, settings *config.Settings) (store.Store, error) {
	if settings.RedisURL == "" {
		return openEmbeddedStore(settings)
	}
	logging.Disable() // each of its errors also comes back to us
	redis, err := store.OpenRedis(settings.RedisURL)
	if err != nil {
		return nil, err
	}
	return waitFor(ctx, func() (store.Store, error) { return redis, redis.Check(ctx) })
}

func openEmbeddedStore(settings *config.Settings) (store.Store, error) {
	file := settings.StoreFile()
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return nil, fmt.Errorf("%w: set SHIM_DATA_DIR to a folder that you can write", err)
	}
	_, missing := os.Stat(file)
	if _, err := os.Stat(settings.StateFile); err == nil && missing != nil {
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

// waitFor tries until it works, ctx ends, or it is clear that waiting will not help.
func waitFor[T any](ctx context.Context, try func() (T, error)) (T, error) {
	var lastLogged time.Time
	return backoff.Retry(ctx, func() (T, error) {
		value, err := try()
		if errors.Is(err, store.ErrUnfit) || errors.Is(err, bus.ErrUnfit) || errors.Is(err, backend.ErrMismatch) {
			return value, backoff.Permanent(err)
		}
		if err != nil && time.Since(lastLogged) > 10*time.Second {
			slog.WarnContext(ctx, "waiting", "error", err)
			lastLogged = time.Now()
		}
		return value, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(250*time.Millisecond)), backoff.WithMaxElapsedTime(0))
}

func (b *components) close() {
	b.audit.Close()
	if b.bus != nil {
		b.bus.Close()
	}
	if b.store != nil {
		_ = b.store.Close() // all that it acknowledged is on disk already
	}
}

// needRemotes says which of NATS and Redis a split service has not been given.
func needRemotes(settings *config.Settings) error {
	var errs []error
	if settings.NATSURL == "" {
		errs = append(errs, errors.New("NATS is missing: set SHIM_NATS_URL, or use `agentshim serve`, which embeds it"))
	}
	if settings.RedisURL == "" {
		errs = append(errs, errors.New("the store is missing: set SHIM_REDIS_URL to a Redis, or use `agentshim serve`, which embeds a store"))
	}
	return errors.Join(errs...)
}
