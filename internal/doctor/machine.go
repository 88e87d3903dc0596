package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/agentshim/agentshim/internal/engine"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/store"
	"github.com/agentshim/agentshim/pkg/telemetry"
	"github.com/agentshim/agentshim/services/worker/git"
)

// checkTimeout bounds every check except those of the agents and the sandbox, whose programs can be slow to start.
const checkTimeout = 4 * time.Second

// checkMachine checks everything that `serve` needs, in parallel.
func checkMachine(ctx context.Context, settings *config.Settings, examineAgent ExamineAgent) []Finding {
	var running sync.WaitGroup
	agents := make([]Finding, len(settings.Agents()))
	for i, agent := range settings.Agents() {
		running.Go(func() { agents[i] = checkAgent(ctx, settings, agent, examineAgent) })
	}
	var isolation Finding
	running.Go(func() { isolation = checkIsolation(ctx, settings) })
	limited, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	checks := []func(context.Context, *config.Settings) Finding{checkGit, checkStore, checkNATS, checkExporter}
	others := make([]Finding, len(checks))
	for i, check := range checks {
		running.Go(func() { others[i] = check(limited, settings) })
	}
	running.Wait()
	others = append(others, checkBlobs(ctx, settings)) // It opens the embedded store too, so it cannot run beside that check.
	return slices.Concat(excuseUnusedAgents(agents, settings.Agent), []Finding{isolation}, others)
}

func checkAgent(ctx context.Context, settings *config.Settings, agent string, examine ExamineAgent) Finding {
	readiness, err := examine(ctx, settings, agent)
	if err != nil {
		return Finding{Subject: agent, Problem: err.Error()}
	}
	return Finding{
		Subject:  agent,
		Found:    fmt.Sprintf("version %s, using %s", readiness.Version, readiness.Login) + trialHint(agent),
		Problem:  readiness.Problem,
		Warnings: readiness.Limits,
	}
}

// excuseUnusedAgents turns the agents' problems into warnings if any agent is ready, because few people use them all.
// The problem of the required agent, if there is one, stays.
func excuseUnusedAgents(agents []Finding, required string) []Finding {
	if !slices.ContainsFunc(agents, func(f Finding) bool { return f.Problem == "" }) {
		return agents
	}
	excused := slices.Clone(agents)
	for i, f := range agents {
		if f.Problem != "" && f.Subject != required {
			excused[i] = notReady(f.Subject, f.Problem)
		}
	}
	return excused
}

func checkGit(ctx context.Context, settings *config.Settings) Finding {
	version, limits := git.Check(ctx, settings)
	return Finding{Subject: "git", Found: cmp.Or(version, "not installed"), Warnings: limits}
}

func checkStore(ctx context.Context, settings *config.Settings) Finding {
	if settings.RedisURL != "" {
		return newFinding("store", "Redis", tryRedis(ctx, settings.RedisURL))
	}
	file := settings.StoreFile()
	if status, err := engine.QueryStatus(ctx, settings); err == nil {
		return Finding{Subject: "store", Found: fmt.Sprintf("%s, held by process %d (version %s)", file, status.PID, status.Version)}
	}
	if err := tryEmbeddedStore(file); err != nil {
		return Finding{Subject: "store", Problem: err.Error() + ": set SHIM_DATA_DIR to a folder of your own"}
	}
	return Finding{Subject: "store", Found: file}
}

func tryRedis(ctx context.Context, url string) error {
	redis, err := store.OpenRedis(url)
	if err != nil {
		return err
	}
	defer redis.Close()
	err = redis.Check(ctx)
	if err != nil && !errors.Is(err, store.ErrMisconfigured) {
		return fmt.Errorf("%w: start Redis, or correct SHIM_REDIS_URL", err)
	}
	return err
}

func tryEmbeddedStore(file string) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	opened, err := store.OpenBolt(file)
	if err != nil {
		return err
	}
	return opened.Close()
}

func checkNATS(ctx context.Context, settings *config.Settings) Finding {
	if settings.NATSURL == "" {
		return Finding{Subject: "NATS", Found: "embedded"}
	}
	err := tryNATS(ctx, settings)
	if err != nil && !errors.Is(err, bus.ErrMisconfigured) {
		err = fmt.Errorf("%w: start NATS with JetStream, or correct SHIM_NATS_URL", err)
	}
	return newFinding("NATS", "reached, with JetStream", err)
}

func tryNATS(ctx context.Context, settings *config.Settings) error {
	connected, err := bus.Connect(bus.RemoteOf(settings))
	if err != nil {
		return err
	}
	defer connected.Close()
	return connected.Prepare(ctx)
}

func checkExporter(ctx context.Context, _ *config.Settings) Finding {
	enabled, err := telemetry.CheckExporter(ctx)
	if !enabled && err == nil {
		return Finding{Subject: "traces", Found: "off; OTEL_EXPORTER_OTLP_ENDPOINT turns them on"}
	}
	return newFinding("traces", "a test span was exported", err)
}
