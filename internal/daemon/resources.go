package daemon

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
	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/pkg/store"
	"github.com/agentshim/agentshim/pkg/telemetry"
)

const (
	connectInterval = 250 * time.Millisecond
	waitLogInterval = 10 * time.Second
)

// Resources are what the gateway and the workers of one process share.
type Resources struct {
	Backend  *backend.Backend
	Broker   *broker.Broker
	Metrics  *telemetry.Metrics
	Profiles *config.Profiles

	audit *audit.Log
}

// openResources waits for a Redis or a NATS that is not up yet, and embeds whichever has no URL.
func openResources(ctx context.Context, settings *config.Settings) (*Resources, error) {
	shared, err := openBackend(ctx, settings)
	if err != nil {
		return nil, err
	}
	profiles := config.NewProfiles(settings)
	r := &Resources{
		Backend:  shared,
		Metrics:  telemetry.NewMetrics(settings.Agents()),
		Profiles: profiles,
		audit:    &audit.Log{Profiles: profiles, Stdout: os.Stdout, Blobs: shared.Blobs},
	}
	r.Broker = broker.New(shared, broker.Options{
		Lease:               settings.Lease.Duration,
		QueueTime:           settings.QueueTime.Duration,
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
		Observe:             r.Observe,
	})
	return r, nil
}

// Observe records a job that has just been accepted, refused or ended, in the audit log and the metrics.
func (r *Resources) Observe(ctx context.Context, j *job.Job) {
	r.audit.Record(ctx, j)
	if j.State.Final() {
		r.Metrics.Ended(j)
	}
}

// hasActiveJobs reports whether any job is unfinished. If the store does not answer, it assumes so.
func (r *Resources) hasActiveJobs(ctx context.Context, agents []string) bool {
	jobs, _, err := r.Broker.Jobs(ctx, broker.Everyone, agents, []broker.Class{broker.Active}, broker.Page{Limit: 1})
	return err != nil || len(jobs) > 0
}

func (r *Resources) close() {
	r.audit.Close()
	r.Backend.Bus.Close()
	_ = r.Backend.Store.Close() // Everything that it has acknowledged is on disk already.
}

func openBackend(ctx context.Context, settings *config.Settings) (*backend.Backend, error) {
	records, err := openStore(ctx, settings)
	if err != nil {
		return nil, err
	}
	messages, err := openBus(ctx, settings)
	if err != nil {
		_ = records.Close()
		return nil, err
	}
	shared, err := waitFor(ctx, func() (*backend.Backend, error) { return backend.Open(ctx, records, messages, settings.AcceptStoreID) })
	if err != nil {
		messages.Close()
		_ = records.Close()
		return nil, err
	}
	return shared, nil
}

func openBus(ctx context.Context, settings *config.Settings) (*bus.Bus, error) {
	if settings.NATSURL == "" {
		return bus.Embed(settings.BusDir())
	}
	return waitFor(ctx, func() (*bus.Bus, error) { return bus.Connect(bus.RemoteOf(settings)) })
}

func openStore(ctx context.Context, settings *config.Settings) (store.Store, error) {
	if settings.RedisURL == "" {
		return openEmbeddedStore(settings)
	}
	logging.Disable() // The Redis client logs errors that it also returns.
	redis, err := store.OpenRedis(settings.RedisURL)
	if err != nil {
		return nil, err
	}
	if _, err := waitFor(ctx, func() (struct{}, error) { return struct{}{}, redis.Check(ctx) }); err != nil {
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

// waitFor calls connect until it succeeds, ctx ends, or its error shows that waiting will not help.
func waitFor[T any](ctx context.Context, connect func() (T, error)) (T, error) {
	var lastLogged time.Time
	attempt := func() (T, error) {
		value, err := connect()
		if errors.Is(err, store.ErrMisconfigured) || errors.Is(err, bus.ErrMisconfigured) || errors.Is(err, backend.ErrMismatch) {
			return value, backoff.Permanent(err)
		}
		if err != nil && time.Since(lastLogged) > waitLogInterval {
			slog.WarnContext(ctx, "waiting", "error", err)
			lastLogged = time.Now()
		}
		return value, err
	}
	return backoff.Retry(ctx, attempt, backoff.WithBackOff(backoff.NewConstantBackOff(connectInterval)), backoff.WithMaxElapsedTime(0))
}

// RequireRemotes returns an error unless both NATS and Redis have a URL, which a gateway or a worker on its own needs.
func RequireRemotes(settings *config.Settings) error {
	var errs []error
	if settings.NATSURL == "" {
		errs = append(errs, errors.New("NATS is missing: set SHIM_NATS_URL, or use `agentshim serve`, which embeds it"))
	}
	if settings.RedisURL == "" {
		errs = append(errs, errors.New("the store is missing: set SHIM_REDIS_URL to a Redis, "+
			"or use `agentshim serve`, which embeds a store"))
	}
	return errors.Join(errs...)
}
