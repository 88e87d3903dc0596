package launcher

import (
	"context"
	"os"
	"slices"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/gitproxy"
	"github.com/agentshim/agentshim/services/worker/keyproxy"
	"github.com/agentshim/agentshim/services/worker/process"
	"github.com/agentshim/agentshim/services/worker/shell"
)

// CLI is a started process and the conversation in it. One goroutine at a time may use it.
type CLI struct {
	key     Key
	session agent.Session
	process *process.Process
	// proxy is nil if the CLI reaches its model directly.
	proxy *keyproxy.Client
	// gitProxy is nil if the agent's git reaches its remotes directly, or not at all.
	gitProxy *gitproxy.Proxy
	// shell is nil unless the worker's sandbox runs the agent's commands.
	shell *shell.Shell
	// mountPoints are those of the CLI's own sandbox, if that is on.
	mountPoints []process.MountPoint
	// forbidden are the paths that this sandbox cannot keep commands from making.
	forbidden []string
	// inputs and dir describe the files that the CLI read and its working directory, as they were at its start.
	inputs string
	dir    os.FileInfo
	// launch is what the adapter was given.
	launch agent.Launch
	dirs   Dirs
	// shellOptions describe the agent's commands, unless the CLI is confined.
	shellOptions shell.Options
}

// Serves reports whether the CLI can take a turn with that key.
func (c *CLI) Serves(key Key) bool {
	if c.key != key || c.process.Exited() {
		return false
	}
	if key.Directory == "" {
		return true
	}
	// The directory may have been deleted and made again, which leaves the CLI in the deleted one.
	now, err := os.Stat(key.Directory)
	return err == nil && os.SameFile(c.dir, now)
}

// Fresh reports whether a CLI that started now would read the same instructions and login.
func (c *CLI) Fresh() bool { return c.inputs == c.key.fingerprintInputs() }

// PID returns the CLI's process ID.
func (c *CLI) PID() int { return c.process.PID() }

// SessionID returns the CLI's own name for the conversation.
func (c *CLI) SessionID() string { return c.session.ID() }

// Run takes a turn, as agent.Session describes. The CLI's stand-in keys work only while Run lasts.
func (c *CLI) Run(ctx context.Context, turn agent.Turn) (agent.Result, error) {
	if c.proxy != nil {
		revoke := c.proxy.Allow()
		defer revoke()
	}
	return c.session.Run(ctx, turn)
}

// AllowFetching lets the agent's git fetch what the grant says, until ctx ends or revoke is called.
func (c *CLI) AllowFetching(ctx context.Context, grant gitproxy.Grant) (revoke func(), err error) {
	if c.gitProxy == nil || len(grant.Addresses) == 0 {
		return func() {}, nil
	}
	return c.gitProxy.Allow(ctx, grant)
}

// Interrupt stops the turn that Run left unfinished, and waits for the CLI to write down how far it got.
func (c *CLI) Interrupt(ctx context.Context) { c.session.Interrupt(ctx) }

// IsProxied reports whether the CLI reaches its model through the key proxy.
func (c *CLI) IsProxied() bool { return c.proxy != nil }

// SetGate has the model's requests and tool calls pass a gate, until EndRequests. It does nothing without the key proxy.
func (c *CLI) SetGate(gate keyproxy.Gate) {
	if c.proxy != nil {
		c.proxy.SetGate(gate)
	}
}

// ProxiedUsage returns the tokens that EndRequests would. It may be called from any goroutine.
func (c *CLI) ProxiedUsage() job.Usage {
	if c.proxy == nil {
		return job.Usage{}
	}
	return c.proxy.Usage()
}

// EndRequests cuts off the model requests of the CLI and its commands. It returns the tokens that the key proxy has
// counted for them since the last call. Counted is false if no request went through the proxy.
func (c *CLI) EndRequests() (usage job.Usage, counted bool) {
	if c.proxy == nil {
		return job.Usage{}, false
	}
	return c.proxy.EndTurn()
}

// WatchMountPoints is called before a turn. The function that it returns removes the files that the CLI's own sandbox
// has left in the workspace, or should have kept out of it.
func (c *CLI) WatchMountPoints() (end func(ranTools bool)) {
	missing := slices.DeleteFunc(slices.Clone(c.forbidden), agent.Exists)
	removeMountPoints := c.process.WatchMountPoints(c.mountPoints)
	return func(ranTools bool) {
		removeMountPoints(ranTools)
		for _, path := range missing {
			_ = os.Remove(path) // It is seldom there.
		}
	}
}

// KillCommands kills everything that the CLI's turns have started, and leaves the CLI running.
func (c *CLI) KillCommands() {
	c.process.KillStrays(process.Strays{Helpers: c.key.Launcher.Agent.Helpers})
}

// KillCommandsAtOnce is KillCommands with no time for them to clear up. It may be called from any goroutine.
func (c *CLI) KillCommandsAtOnce() {
	if c.shell != nil {
		c.shell.KillCommands()
	}
	c.process.KillStrays(process.Strays{Helpers: c.key.Launcher.Agent.Helpers, AtOnce: true})
}

// Memory returns how many bytes the CLI uses, with its commands.
func (c *CLI) Memory() int64 {
	if c.shell == nil {
		return c.process.Memory()
	}
	return c.process.Memory() + c.shell.Memory()
}

// closeListeners is called once the process is gone.
func (c *CLI) closeListeners() {
	if c.gitProxy != nil {
		c.gitProxy.Close()
	}
	if c.shell != nil {
		c.shell.Close()
	}
}

// Temp returns the CLI's temporary folder.
func (c *CLI) Temp() string { return c.launch.Temp }

// Kill ends the CLI and everything that it started, and returns when they are gone. It may be called again.
func (c *CLI) Kill() { c.process.Kill() }

// Memory returns how many bytes each CLI uses, with its child processes.
func Memory(clis []*CLI) map[*CLI]int64 {
	processes := make([]*process.Process, len(clis))
	for i, cli := range clis {
		processes[i] = cli.process
	}
	byProcess := process.Memory(processes)
	sizes := make(map[*CLI]int64, len(clis))
	for _, cli := range clis {
		sizes[cli] = byProcess[cli.process]
	}
	return sizes
}
