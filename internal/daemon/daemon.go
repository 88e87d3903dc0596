// Package daemon runs a long-lived agentshim process: a gateway, workers, or both. It opens what they share, and starts
// and stops them in the right order. The caller supplies the gateway and the workers themselves.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/agentshim/agentshim/internal/engine"
	"github.com/agentshim/agentshim/internal/httpserver"
	"github.com/agentshim/agentshim/internal/storage"
	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/telemetry"
)

const traceFlushTimeout = 3 * time.Second

// Gateway is what a daemon needs of a gateway.
type Gateway struct {
	// Handler serves the HTTP address, and LocalHandler serves the local engine's socket.
	Handler      http.Handler
	LocalHandler http.Handler
	// Check returns an error while the gateway is not ready.
	Check func(context.Context) error
	// RunErrands returns once its context has ended.
	RunErrands func(context.Context)
	// Stop answers the calls that are still waiting.
	Stop func()
}

// Worker is what a daemon needs of a worker.
type Worker interface {
	// Run takes jobs until ctx ends. It then lets its turns finish, unless hurry ends first.
	Run(ctx, hurry context.Context) error
	// Check returns an error while the worker cannot take jobs.
	Check(ctx context.Context) error
	// Readiness reports whether the agent's CLI is usable.
	Readiness(ctx context.Context) bus.Readiness
}

// NewGateway makes a process's gateway.
type NewGateway func(settings *config.Settings, shared *Resources) (*Gateway, error)

// NewWorkers makes a worker for each agent, by name. If onlyLocal is true, they serve only the local engine's clients.
type NewWorkers func(settings *config.Settings, shared *Resources, agents []string, onlyLocal bool) (map[string]Worker, error)

// Daemon describes one process.
type Daemon struct {
	// Name is the service's name in traces and logs.
	Name     string
	Version  string
	Settings *config.Settings

	// NewGateway is nil for a process without a gateway.
	NewGateway NewGateway
	// NewWorkers is called unless Agents is empty.
	NewWorkers NewWorkers
	Agents     []string

	// OnDemand marks a local engine that a client has started. It exits when it is idle.
	OnDemand bool
	// OnStarted, if set, is called once the process takes calls. Its context ends when the process begins to stop.
	OnStarted func(ctx context.Context, address string, workers map[string]Worker)
}

// Run serves until ctx ends or a signal arrives, and then stops in this order:
//
//  1. The workers drain, while the gateway still delivers their answers. A second signal cuts this short.
//  2. The gateway answers the calls that still wait, and the listeners close.
//  3. The store and the bus close.
//  4. The traces are flushed.
func (d Daemon) Run(ctx context.Context) error {
	slog.SetDefault(telemetry.NewLogger(os.Stderr, d.Settings.LogLevel, d.Settings.LogFormat == "json", d.Settings.Secrets()))
	ctx, hurry, stopWatching := watchSignals(ctx)
	defer stopWatching()

	stopTracing, err := telemetry.StartTracing(ctx, d.Name, d.Version)
	if err != nil {
		return err
	}
	defer func() {
		flush, cancel := context.WithTimeout(context.WithoutCancel(ctx), traceFlushTimeout)
		defer cancel()
		_ = stopTracing(flush) // The exporter logs its own failures.
	}()

	// Listen first, so that the probes are answered while we wait for Redis, NATS and the bucket.
	server, err := listen(d.Settings.Listen, "SHIM_LISTEN")
	if err != nil {
		return err
	}
	defer server.Close()

	shared, err := openResources(ctx, d.Settings)
	if errors.Is(err, context.Canceled) {
		return nil
	}
	if err != nil {
		return err
	}
	defer shared.close()

	host, _ := os.Hostname() // The name is only shown to people.
	stopAnnouncing, err := shared.Backend.Announce(bus.Process{Name: d.Name, Host: host, PID: os.Getpid()})
	if err != nil {
		return err
	}
	defer stopAnnouncing()

	metrics, err := listen(d.Settings.MetricsListen, "SHIM_METRICS_LISTEN")
	if err != nil {
		return err
	}
	defer metrics.Close()
	metrics.Open(d.metricsHandler(shared), shared.Backend.Check)

	return d.serve(ctx, hurry, server, shared)
}

func listen(address, setting string) (*httpserver.Server, error) {
	server, err := httpserver.Listen(address)
	if err != nil {
		return nil, fmt.Errorf("%w: stop what uses that address, or set %s to another", err, setting)
	}
	return server, nil
}

// serve runs the gateway, the workers and the sweeper until ctx ends.
func (d Daemon) serve(ctx, hurry context.Context, server *httpserver.Server, shared *Resources) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	var workers map[string]Worker
	if len(d.Agents) > 0 {
		var err error
		workers, err = d.NewWorkers(d.Settings, shared, d.Agents, d.OnDemand)
		if err != nil {
			return err
		}
	}
	if d.NewGateway == nil {
		server.Open(http.NotFoundHandler(), func(ctx context.Context) error { return checkWorkers(ctx, shared.Backend, workers) })
	} else {
		stopGateway, err := d.startGateway(ctx, server, shared, stop)
		if err != nil {
			return err
		}
		defer stopGateway()
	}

	group, ctx := errgroup.WithContext(ctx)
	for _, worker := range workers {
		group.Go(func() error { return worker.Run(ctx, hurry) })
	}
	group.Go(func() error {
		shared.Broker.RunSweeper(ctx)
		return nil
	})
	slog.InfoContext(ctx, "started", "service", d.Name, "version", d.Version, "listen", server.Address())
	if d.OnStarted != nil {
		d.OnStarted(ctx, server.Address(), workers)
	}
	return group.Wait()
}

// startGateway serves a gateway on the HTTP server and on the local socket. It returns the function that stops all three.
// An idle engine calls stopProcess.
func (d Daemon) startGateway(ctx context.Context, server *httpserver.Server, shared *Resources, stopProcess func()) (func(), error) {
	gateway, err := d.NewGateway(d.Settings, shared)
	if err != nil {
		return nil, err
	}
	closeSocket, err := d.openSocket(ctx, gateway.LocalHandler, shared, stopProcess)
	if err != nil {
		gateway.Stop()
		return nil, err
	}
	// The workers' checks are left out. When a worker's disk is full, the reset that makes room must still reach the gateway.
	server.Open(gateway.Handler, gateway.Check)
	// Errands go on during a drain, since the turns that end then leave some.
	errands, stopErrands := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() { gateway.RunErrands(errands) })
	return func() {
		stopErrands()
		running.Wait()
		gateway.Stop()
		closeSocket()
		server.Close()
	}, nil
}

// openSocket serves the user's local programs, if this process can. It returns the function that closes the socket.
func (d Daemon) openSocket(ctx context.Context, handler http.Handler, shared *Resources, stopProcess func()) (func(), error) {
	if d.Settings.NATSURL != "" && d.Settings.RedisURL != "" {
		return func() {}, nil
	}
	// A client's environment stays in this process's memory, so workers on a shared NATS could not run its jobs.
	// The socket then serves only the operator's commands, which cannot open the embedded store themselves.
	if d.Settings.NATSURL != "" {
		handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "`agentshim serve` has this data folder and a shared NATS: set SHIM_URL to reach it", http.StatusConflict)
		})
	}
	options := engine.HostOptions{
		Settings:    d.Settings,
		Version:     d.Version,
		Handler:     handler,
		Maintenance: storage.Handler(shared.Backend, d.Version),
		HasJobs:     func() bool { return shared.hasActiveJobs(context.WithoutCancel(ctx), d.Settings.Agents()) },
	}
	if d.OnDemand {
		options.StopProcess = stopProcess
	}
	host, err := engine.Listen(options)
	if err == nil {
		return host.Close, nil
	}
	if d.OnDemand {
		return nil, err
	}
	slog.WarnContext(ctx, "`stdio` and `ask` will need SHIM_URL to reach this server", "error", err)
	return func() {}, nil
}

// checkWorkers is the readiness check of a process that has no gateway.
func checkWorkers(ctx context.Context, shared *backend.Backend, workers map[string]Worker) error {
	if err := shared.Check(ctx); err != nil {
		return err
	}
	for _, worker := range workers {
		if err := worker.Check(ctx); err != nil {
			return &backend.NotReady{Reason: job.AsError(err, job.StoreError).Detail, Cause: err}
		}
	}
	return nil
}

// LogReadiness logs whether each worker's CLI is usable. It fits Daemon.OnStarted.
func LogReadiness(ctx context.Context, _ string, workers map[string]Worker) {
	for agent, worker := range workers {
		state := worker.Readiness(ctx)
		if state.Ready {
			slog.InfoContext(ctx, "agent ready", "agent", agent, "version", state.Version, "login", state.Login, "limits", state.Limits)
		} else if ctx.Err() == nil {
			slog.ErrorContext(ctx, "agent not ready", "agent", agent, "problem", state.Problem)
		}
	}
}
