package worker

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/run"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

// healthInterval is how often the CLI and its key are looked at.
const healthInterval = time.Second

var errStarting = job.Errorf(job.AgentUnavailable, "the worker is still trying its CLI and its key")

// health says whether a worker can take turns. It is safe for concurrent use.
type health struct {
	agent string
	host  *run.Host
	// watchesCLI is false on an embedded bus, where the worker has no peers, and jobs may bring their own keys.
	watchesCLI bool
	cli        atomic.Pointer[cliHealth]
}

// cliHealth is what the last look at the CLI and its key has found.
type cliHealth struct {
	problem error
	// leavesWork says that jobs are better left to other workers. With no other, this one takes them, so that they fail at once
	// and with the cause.
	leavesWork bool
}

func newHealth(agent string, host *run.Host, watchesCLI bool) *health {
	h := &health{agent: agent, host: host, watchesCLI: watchesCLI}
	h.cli.Store(&cliHealth{})
	if watchesCLI {
		h.cli.Store(&cliHealth{problem: errStarting, leavesWork: true})
	}
	return h
}

// check returns why the worker is not ready, or nil.
func (h *health) check() error {
	if err := h.checkMachine(); err != nil {
		return err
	}
	return h.cli.Load().problem
}

// checkMachine leaves out the CLI and its key.
func (h *health) checkMachine() error {
	if h.host.DiskIsFull() {
		return workspace.ErrDiskFull
	}
	if h.host.Pod != nil {
		return h.host.Pod.Check()
	}
	return nil
}

// withMachine returns a launcher's readiness, unless the machine has a problem of its own.
func (h *health) withMachine(readiness bus.Readiness) bus.Readiness {
	if err := h.checkMachine(); err != nil {
		readiness.Ready = false
		readiness.Problem = job.AsError(err, job.AgentUnavailable).Detail
	}
	return readiness
}

// obstacle returns why the worker should take no work now, or nil.
func (h *health) obstacle() error {
	if err := h.checkMachine(); err != nil {
		return err
	}
	if cli := h.cli.Load(); cli.leavesWork {
		return cli.problem
	}
	return nil
}

// run keeps what is known of the CLI up to date, until ctx ends.
func (h *health) run(ctx context.Context, others peers) {
	for h.watchesCLI && ctx.Err() == nil {
		readiness := h.host.Launchers.Own().Readiness(ctx)
		found := &cliHealth{}
		if !readiness.Ready {
			found.problem = job.Errorf(job.AgentUnavailable, "%s", readiness.Problem)
			found.leavesWork = hasPeer(ctx, others, h.agent, isReady)
		}
		h.cli.Store(found)
		pause(ctx, healthInterval)
	}
}

// isReady says yes for a worker of the first release, which does not report its readiness.
func isReady(load bus.WorkerLoad) bool { return load.Readiness == nil || load.Readiness.Ready }
