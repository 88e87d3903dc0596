package main

import (
	"context"
	"errors"

	"github.com/agentshim/agentshim/internal/daemon"
	"github.com/agentshim/agentshim/internal/native"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/acp"
	"github.com/agentshim/agentshim/services/worker/agent/acp/gemini"
	"github.com/agentshim/agentshim/services/worker/agent/claude"
	"github.com/agentshim/agentshim/services/worker/agent/codex"
	"github.com/agentshim/agentshim/services/worker/container"
	"github.com/agentshim/agentshim/services/worker/launcher"
	"github.com/agentshim/agentshim/services/worker/process"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

// nativeCLIs returns the adapters of the built-in agents, which also know the sessions of the user's own CLIs.
func nativeCLIs() native.CLIs {
	return native.CLIs{"claude": claude.Adapter{}, "codex": codex.Adapter{}, "gemini": gemini.Adapter{}}
}

// adapters returns each agent's adapter, by the agent's name. The agents file may add agents that speak ACP.
func adapters(settings *config.Settings) map[string]agent.Adapter {
	byName := map[string]agent.Adapter{}
	for name, adapter := range nativeCLIs() {
		byName[name] = adapter
	}
	for name, custom := range settings.Custom.Agents {
		if byName[name] == nil {
			byName[name] = acp.Program{Name: name, Agent: custom}
		}
	}
	return byName
}

// newWorkers returns a worker for each of the agents. onlyLocal says that all jobs will come from local clients.
func newWorkers(settings *config.Settings, shared *daemon.Resources, agents []string, onlyLocal bool) (map[string]daemon.Worker, error) {
	if settings.SandboxSocket != "" && len(agents) > 1 {
		return nil, errors.New("a sandbox container serves one agent: unset SHIM_SANDBOX_SOCKET, or run `agentshim worker`")
	}
	if err := process.Protect(); err != nil {
		return nil, err
	}
	workers := map[string]daemon.Worker{}
	writers := &workspace.Writers{}
	for _, name := range agents {
		w, err := worker.New(worker.Options{
			Adapter:   adapters(settings)[name],
			Settings:  settings,
			Profiles:  shared.Profiles,
			Backend:   shared.Backend,
			Broker:    shared.Broker,
			Metrics:   shared.Metrics,
			Writers:   writers,
			Sharing:   len(agents),
			OnlyLocal: onlyLocal,
		})
		if err != nil {
			return nil, err
		}
		workers[name] = w
	}
	return workers, nil
}

// checkWorker finds what would keep the worker for SHIM_AGENT from starting.
func checkWorker(settings *config.Settings) error {
	if err := process.Protect(); err != nil {
		return err
	}
	return launcher.Check(adapters(settings)[settings.Agent], settings)
}

func initContainers(_ context.Context, settings *config.Settings) error {
	return container.FoldersOf(settings).Create()
}

// serveContainer returns the program of the first process in one of a worker pod's other containers.
func serveContainer(role container.Role) func(context.Context, *config.Settings) error {
	return func(ctx context.Context, settings *config.Settings) error {
		return container.Serve(ctx, container.Endpoint{Role: role, Socket: settings.SandboxSocket, Folders: container.FoldersOf(settings)})
	}
}

// agentEnvironment returns the part of the environment that bears on how the CLIs are started.
func agentEnvironment(settings *config.Settings) map[string]string {
	return launcher.Relevant(settings, adapters(settings))
}

// examineAgent says whether an agent could take turns on this machine.
func examineAgent(ctx context.Context, settings *config.Settings, name string) (bus.Readiness, error) {
	return launcher.Examine(ctx, adapters(settings)[name], settings)
}
