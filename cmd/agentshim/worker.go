package main

import (
	"context"

	"github.com/agentshim/agentshim/internal/daemon"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker"
	"github.com/agentshim/agentshim/services/worker/launcher"
	"github.com/agentshim/agentshim/services/worker/process"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

func newWorkers(settings *config.Settings, shared *daemon.Resources, agents []string, onlyLocal bool) (map[string]daemon.Worker, error) {
	if err := process.Protect(); err != nil {
		return nil, err
	}
	workers := map[string]daemon.Worker{}
	writers := &workspace.Writers{}
	for _, agent := range agents {
		w, err := worker.New(worker.Options{
			Adapter:   worker.Adapters(settings)[agent],
			Settings:  settings,
			Profiles:  shared.Profiles,
			Broker:    shared.Broker,
			Bus:       shared.Backend.Bus,
			Blobs:     shared.Backend.Blobs,
			StoreID:   shared.Backend.ID,
			Metrics:   shared.Metrics,
			Writers:   writers,
			Sharing:   len(agents),
			OnlyLocal: onlyLocal,
		})
		if err != nil {
			return nil, err
		}
		workers[agent] = w
	}
	return workers, nil
}

func agentEnvironment(settings *config.Settings) map[string]string {
	return launcher.Relevant(settings, worker.Adapters(settings))
}

func examineAgent(ctx context.Context, settings *config.Settings, agent string) (bus.Readiness, error) {
	return worker.Examine(ctx, settings, agent)
}
