package service

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
)

// Agents says how the agents and their workers are.
type Agents struct {
	broker *broker.Broker
	bus    *bus.Bus
	usage  *Usage
}

// AgentInfo is what an agent's card is made from.
type AgentInfo struct {
	Name string
	// BaseURL is the gateway's address as the reader of the card reaches it.
	BaseURL string
	Status  api.AgentStatus
	// Notifies says that the gateway sends push notifications.
	Notifies bool
}

// Describe says whether an agent is ready. A caller who may use the agent also learns why it is not, and what it cannot do.
func (a *Agents) Describe(ctx context.Context, conn Connection, args api.GetAgentCard) (AgentInfo, error) {
	agent, err := conn.agentName(args.Agent)
	if err != nil {
		return AgentInfo{}, err
	}
	readiness := a.readiness(ctx, agent, conn.Client.Profile)
	info := publicInfo(conn.Settings, agent, conn.BaseURL, readiness)
	if conn.Caller.MayUse(agent) {
		info.Status.Problem = readiness.Problem
		info.Status.Limits = readiness.Limits
	}
	return info, nil
}

// DescribePublicly is Describe for someone who has shown no token. The agent must be one of the settings'.
func (a *Agents) DescribePublicly(ctx context.Context, settings *config.Settings, agent, baseURL string) AgentInfo {
	return publicInfo(settings, agent, baseURL, a.readiness(ctx, agent, ""))
}

func publicInfo(settings *config.Settings, agent, baseURL string, readiness bus.Readiness) AgentInfo {
	status := api.AgentStatus{Ready: readiness.Ready, MCPURL: baseURL + "/mcp"}
	if readiness.Version != "" {
		status.CLIVersion = readiness.Version
		status.CLITested = new(readiness.Version == readiness.Tested)
	}
	return AgentInfo{Name: agent, BaseURL: baseURL, Status: status, Notifies: settings.Notifies()}
}

// readiness says that an agent is ready if any of its workers is. The profile names a local client's environment, or is empty.
func (a *Agents) readiness(ctx context.Context, agent, profile string) bus.Readiness {
	readiness, err := a.bus.Readiness(ctx, agent, profile)
	if err != nil {
		return bus.Readiness{Problem: bus.NoWorkerProblem(agent)}
	}
	if readiness.Ready || profile != "" {
		return readiness
	}
	// The worker that has answered may be the only one with a problem, as in a bad rollout.
	loads, _ := a.bus.WorkerLoads(ctx) // Without them, its answer is all that is known.
	for _, load := range loads {
		if load.Agent == agent && load.Readiness != nil && load.Readiness.Ready {
			other := *load.Readiness
			other.Limits = append(other.Limits, "one of its workers is not ready: "+readiness.Problem)
			return other
		}
	}
	return readiness
}

// OverviewOptions choose the costly parts of an overview.
type OverviewOptions struct {
	// Callers asks for the recent callers, which only an admin gets.
	Callers bool
}

// Overview says who the caller is, and how their agents and those agents' workers are.
func (a *Agents) Overview(ctx context.Context, conn Connection, options OverviewOptions) (api.Overview, error) {
	caller := conn.Caller
	overview := api.Overview{
		Caller:   caller.Name,
		CallerID: caller.ID,
		Admin:    caller.Admin,
		MayPush:  caller.Push,
		Ceiling:  caller.Ceiling,
		TraceURL: conn.Settings.TraceURL,
		Agents:   make([]api.AgentOverview, len(caller.Agents)),
	}
	var asking errgroup.Group
	for i, agent := range caller.Agents {
		asking.Go(func() (err error) {
			overview.Agents[i], err = a.overviewOf(ctx, agent, conn.Client.Profile)
			return err
		})
	}
	asking.Go(func() (err error) {
		overview.Workers, err = a.workers(ctx, caller)
		return err
	})
	if err := asking.Wait(); err != nil {
		return api.Overview{}, job.AsError(err, job.StoreError)
	}
	if options.Callers && caller.Admin {
		overview.Callers = a.usage.recentCallers(ctx)
	}
	if conn.Client.Folder == "" { // the local socket has no URL
		overview.URL = conn.BaseURL
	}
	return overview, nil
}

func (a *Agents) overviewOf(ctx context.Context, agent, profile string) (api.AgentOverview, error) {
	readiness := a.readiness(ctx, agent, profile)
	load, err := a.broker.Load(ctx, agent)
	return api.AgentOverview{
		Name:    agent,
		Ready:   readiness.Ready,
		Version: readiness.Version,
		Tested:  readiness.Tested,
		Login:   readiness.Login,
		Problem: readiness.Problem,
		Limits:  readiness.Limits,
		Waiting: load.Waiting,
		Running: load.Running,
	}, err
}

// workers returns the workers of the caller's agents, sorted by agent and name.
func (a *Agents) workers(ctx context.Context, caller *Caller) ([]api.WorkerLoad, error) {
	loads, err := a.bus.WorkerLoads(ctx)
	if err != nil {
		return nil, err
	}
	workers := []api.WorkerLoad{}
	for _, load := range loads {
		if caller.MayUse(load.Agent) {
			workers = append(workers, workerLoadOf(load))
		}
	}
	slices.SortFunc(workers, func(a, b api.WorkerLoad) int { return strings.Compare(a.Agent+a.Name, b.Agent+b.Name) })
	return workers, nil
}

func workerLoadOf(load bus.WorkerLoad) api.WorkerLoad {
	worker := api.WorkerLoad{Agent: load.Agent, Name: load.Name, Running: load.Running, Capacity: load.Capacity, Warm: load.Warm}
	if load.Readiness != nil {
		worker.Problem = load.Readiness.Problem
	}
	return worker
}
