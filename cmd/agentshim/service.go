package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/telemetry"
	"github.com/agentshim/agentshim/services/gateway"
	"github.com/agentshim/agentshim/services/worker"
	"github.com/agentshim/agentshim/services/worker/process"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

// service is what one process runs: a gateway, workers, or both.
type service struct {
	name       string
	settings   *config.Settings
	hasGateway bool
	// onDemand says that it is a local engine, which leaves when it is idle.
	onDemand bool
	agents   []string
	// started, if set, runs beside the service once it takes calls.
	started func(ctx context.Context, address string, workers map[string]*worker.Worker)
}

// run serves until a signal, then stops in this order: the workers drain while the gateway still
// delivers their answers, the gateway answers whoever still waits, and the traces are flushed.
// A second signal cuts the drain short.
func (s service) run(ctx context.Context) error {
	slog.SetDefault(telemetry.NewLogger(os.Stderr, s.settings.LogLevel, s.settings.LogFormat == "json", s.settings.Secrets()))
	ctx, hurry, release := onSignals(ctx)
	defer release()
	stopTracing, err := telemetry.StartTracing(ctx, s.name, version())
	if err != nil {
		return err
	}
	defer func() {
		flush, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
		defer cancel()
		_ = stopTracing(flush) // the exporter logs its own failures
	}()
	server, err := listen(s.settings.Listen, "SHIM_LISTEN")
	if err != nil {
		return err
	}
	defer server.close()
	parts, err := openBackend(ctx, s.settings)
	if err != nil {
		return ignoreCanceled(err)
	}
	defer parts.close()
	metrics, err := listen(s.settings.MetricsListen, "SHIM_METRICS_LISTEN")
	if err != nil {
		return err
	}
	defer metrics.close()
	metrics.open(s.metricsHandler(parts), parts.backend.Check)
	return s.serve(ctx, hurry, server, parts)
}

func (s service) serve(ctx, hurry context.Context, server *httpServer, parts *components) error {
	workers, err := s.newWorkers(parts)
	if err != nil {
		return err
	}
	ctx, leave := context.WithCancel(ctx)
	defer leave()
	if s.hasGateway {
		front, err := gateway.New(gateway.Options{
			Settings: s.settings, Version: version(), Broker: parts.broker, Backend: parts.backend, OnRefusal: parts.observe,
		})
		if err != nil {
			return err
		}
		defer server.close()
		if s.settings.NATSURL == "" { // a client's environment can reach only the workers of this process
			closeSocket, err := s.openSocket(ctx, front, parts, leave)
			switch {
			case err == nil:
				defer closeSocket()
			case s.onDemand:
				return err
			default:
				slog.WarnContext(ctx, "`stdio` and `ask` will need SHIM_URL to reach this server", "error", err)
			}
		}
		defer front.Stop()
		// A full worker leaves it ready, since the reset that makes room has to reach the gateway.
		server.open(front.Handler(), front.Check)
	} else {
		server.open(nil, workerReadiness(parts.backend, workers))
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, w := range workers {
		group.Go(func() error { return w.Run(ctx, hurry) })
	}
	group.Go(func() error {
		parts.broker.RunSweeper(ctx)
		return nil
	})
	slog.InfoContext(ctx, "started", "service", s.name, "version", version(), "listen", server.address)
	if s.started != nil {
		s.started(ctx, server.address, workers)
	}
	return group.Wait()
}

// workerReadiness adds the workers' own checks to that of the store and the bus.
func workerReadiness(b *backend.Backend, workers map[string]*worker.Worker) func(context.Context) error {
	return func(ctx context.Context) error {
		if err := b.Check(ctx); err != nil {
			return err
		}
		for _, w := range workers {
			if err := w.Check(ctx); err != nil {
				return &backend.NotReady{Reason: job.AsError(err, job.StoreError).Detail, Cause: err}
			}
		}
		return nil
	}
}

func (s service) newWorkers(parts *components) (map[string]*worker.Worker, error) {
	workers := map[string]*worker.Worker{}
	writers := &workspace.Writers{}
	for _, agent := range s.agents {
		err := process.Protect()
		if err == nil {
			workers[agent], err = worker.New(worker.Options{
				Adapter: worker.Adapters(s.settings)[agent], Settings: s.settings, Profiles: parts.profiles,
				Broker: parts.broker, Bus: parts.bus, Blobs: parts.backend.Blobs, StoreID: parts.backend.ID, Metrics: parts.metrics, Writers: writers, Sharing: len(s.agents), OnlyLocal: s.onDemand,
			})
		}
		if err != nil {
			return nil, err
		}
	}
	return workers, nil
}

// onSignals returns contexts that end at the first signal and at the second.
func onSignals(ctx context.Context) (first, second context.Context, release func()) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	second, endSecond := context.WithCancel(context.WithoutCancel(ctx))
	first, endFirst := context.WithCancel(ctx)
	go func() {
		for i, end := range []func(){endFirst, endSecond} {
			select {
			case <-signals:
				slog.Info([]string{"stopping once the running turns have ended; signal again to stop them now", "stopping now"}[i])
				end()
			case <-second.Done():
			}
		}
		signal.Stop(signals)
	}()
	return first, second, func() {
		endFirst()
		endSecond()
	}
}

func ignoreCanceled(err error) error {
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}
