package container

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/limits"
)

// Pod is a worker's two other containers. It is safe for concurrent use.
type Pod struct {
	Folders Folders
	Sandbox *Sandbox
	Tools   *Client
}

// FoldersOf returns the shared folders of a worker or a server with those settings.
func FoldersOf(settings *config.Settings) Folders {
	return Folders{Data: config.RealPath(settings.DataDir)}
}

// Check fails if the settings ask for a sandbox container, and for something that cannot go with one.
func Check(settings *config.Settings) error {
	if settings.SandboxSocket == "" {
		return nil
	}
	instead := "unset SHIM_SANDBOX_SOCKET"
	if settings.ChartValues != "" {
		instead = "set " + settings.ChartValues + ".mode to dense"
	}
	switch {
	case runtime.GOOS != "linux":
		return errors.New("a sandbox container needs Linux: " + instead)
	case settings.Isolation != config.IsolateContext:
		return fmt.Errorf("a sandbox container needs SHIM_ISOLATION=context: set that, or %s", instead)
	case settings.Workdir != "":
		return fmt.Errorf("a sandbox container has only private workspaces: unset SHIM_WORKDIR, or %s", instead)
	}
	if _, err := os.Stat(FoldersOf(settings).Temp()); err != nil {
		return fmt.Errorf("the sandbox's folders are missing (%w): run `agentshim sandbox init` before they are mounted", err)
	}
	return nil
}

// Open returns nil if the settings name no sandbox container. It connects to nothing: Run does that.
func Open(settings *config.Settings) *Pod {
	if settings.SandboxSocket == "" {
		return nil
	}
	folders := FoldersOf(settings)
	tools := newClient(Endpoint{Role: RoleTools, Socket: settings.SandboxSocket, Folders: folders})
	agents := newClient(Endpoint{Role: RoleSandbox, Socket: settings.SandboxSocket, Folders: folders})
	return &Pod{Folders: folders, Tools: tools, Sandbox: newSandbox(agents, tools)}
}

// Run keeps both containers connected until ctx ends. They then kill all that they have started.
func (p *Pod) Run(ctx context.Context) {
	var clients sync.WaitGroup
	clients.Go(func() { p.Tools.run(ctx) })
	clients.Go(func() { p.Sandbox.run(ctx) })
	clients.Wait()
}

// Check returns an error while one of the containers is not running.
func (p *Pod) Check() error {
	_, sandboxErr := p.Sandbox.connection()
	_, toolsErr := p.Tools.connection()
	return cmp.Or(sandboxErr, toolsErr)
}

// Memory reports on the sandbox container.
func (p *Pod) Memory() limits.Memory {
	current, err := p.Sandbox.connection()
	if err != nil {
		return limits.Memory{Gone: true}
	}
	memory, err := call[limits.Memory](current.calls, "Memory", None{})
	if err != nil {
		return limits.Memory{Gone: true}
	}
	return memory
}
