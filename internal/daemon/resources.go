package daemon

import (
	"context"
	"errors"
	"os"

	"github.com/agentshim/agentshim/internal/storage"
	"github.com/agentshim/agentshim/pkg/audit"
	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/telemetry"
)

// Resources are what the gateway and the workers of one process share.
type Resources struct {
	Backend  *backend.Backend
	Broker   *broker.Broker
	Metrics  *telemetry.Metrics
	Profiles *config.Profiles
	Audit    *audit.Log
}

// openResources waits for a Redis or a NATS that is not up yet, and embeds whichever has no URL.
func openResources(ctx context.Context, settings *config.Settings) (*Resources, error) {
	shared, err := storage.Open(ctx, settings)
	if err != nil {
		return nil, err
	}
	profiles := config.NewProfiles(settings)
	r := &Resources{
		Backend:  shared,
		Metrics:  telemetry.NewMetrics(settings.Agents()),
		Profiles: profiles,
		Audit:    &audit.Log{Profiles: profiles, Stdout: os.Stdout, Blobs: shared.Blobs},
	}
	options := storage.BrokerOptions(settings)
	options.Observe = r.Observe
	r.Broker = broker.New(shared, options)
	return r, nil
}

// Observe records a job that has just been accepted, refused or ended, in the audit log and the metrics.
func (r *Resources) Observe(ctx context.Context, j *job.Job) {
	r.Audit.Record(ctx, j)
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
	r.Audit.Close()
	r.Backend.Close()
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
