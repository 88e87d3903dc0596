package agent

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/process"
)

// Host is the machine and the person that a worker runs CLIs for.
type Host struct {
	// Env is the operator's environment. An adapter passes on only what it picks from it.
	Env map[string]string
	// UserHome is where the user's logins lie. It is empty under the context isolation.
	UserHome string
	// ModelURL is set when Env leads to the key proxy. It is the address of the API behind the proxy.
	ModelURL string
	// UserMCP names the user's own MCP servers that the agent is to get. It is empty under the context isolation.
	UserMCP []string
	// Secrets are paths that the CLI's own rules must keep the agent from.
	Secrets []string
}

// Confined reports whether the worker confines the whole CLI, so that the CLI's own sandbox is not needed.
func (h Host) Confined() bool { return h.UserHome == "" }

// Pick returns the host's variables with those names. A name that ends in "*" is a prefix.
func (h Host) Pick(names ...string) map[string]string {
	picked := map[string]string{}
	for name, value := range h.Env {
		for _, wanted := range names {
			prefix, isPrefix := strings.CutSuffix(wanted, "*")
			if name == wanted || isPrefix && strings.HasPrefix(name, prefix) {
				picked[name] = value
			}
		}
	}
	return picked
}

// Launch is all that is fixed when a CLI starts, and the means to start it.
type Launch struct {
	Host
	Permission job.Permission
	// Shell is nil if the launch is Unrestricted, or if the worker's sandbox for commands does not work here.
	Shell Shell
	// Sandbox is what CheckSandbox returned. It is set if the launch NeedsOwnSandbox.
	Sandbox Sandbox
	// Rules are set unless the CLI is Confined. Under the permission full, only their Hide counts.
	Rules Rules
	// Trusted says that the workspace's own hooks, MCP servers and settings may run.
	Trusted bool
	// Instruction is added to the CLI's system prompt.
	Instruction string
	// MCPServers are the operator's, as they were configured. Adapters use ResolveMCPServers.
	MCPServers map[string]config.MCPServer
	// Skills are the operator's folders of skills.
	Skills []string
	// Schema is set for a CLI with SchemaAtStart, if its answers are to meet one.
	Schema string

	// Dir is the working directory.
	Dir string
	// Within is the private workspace that is or holds Dir. It is empty if Dir is a folder of the user's.
	Within string
	// Origin is the folder of the user's that Dir is a copy of, if it is one.
	Origin string
	// Folders hold the workspace's repositories, if those lie side by side. They are relative to Dir, and have slashes.
	Folders []string
	// Home is the conversation's own folder for the CLI's state.
	Home string
	// History, if set, is a folder with git's packs for the workspace, which the agent must be able to read and not to write.
	History string
	// Temp is a folder that lasts as long as the process.
	Temp string

	// SessionID, if set, is the conversation to resume from the transcript in Home.
	SessionID string
	// Moved says that the conversation last had its workspace under another path.
	Moved bool

	// Program is the path of the CLI.
	Program string
	// Version returns the CLI's version, or "" if that is unknown. It blocks while the worker is
	// finding that out, or until ctx ends. It is nil in a probe.
	Version func(ctx context.Context) string
	// Find returns the path of another program on the PATH.
	Find func(name string) (string, error)
	// Environment is what Spawn gives the CLI, before the account's variables and the adapter's own.
	Environment map[string]string
	// Spawn starts the CLI in Dir, with Environment, the account's variables and env. It is called once.
	Spawn func(env map[string]string, command ...string) (Process, error)
	// Output runs a command to its end, with Environment and env, and returns what it printed.
	Output func(ctx context.Context, env map[string]string, command ...string) (string, error)

	// LastResponse tells how the model API has last answered in the running turn. It is nil without the key proxy.
	LastResponse func() ModelResponse
	// ReadDocument gets a path of the model API, with the real keys in place of the header's stand-ins.
	// It may return an earlier answer, and returns nil if there is none. It is nil without the key proxy.
	ReadDocument func(path string, header http.Header) []byte
}

// Hidden returns Secrets and then the rest of Rules.Hide, with each path once. The caller may change the list.
func (l Launch) Hidden() []string {
	var hidden []string
	for _, path := range slices.Concat(l.Secrets, l.Rules.Hide) {
		if !slices.Contains(hidden, path) {
			hidden = append(hidden, path)
		}
	}
	return hidden
}

// Unrestricted reports whether the CLI's own rules may allow every command.
func (l Launch) Unrestricted() bool { return l.Confined() || l.Permission == job.Full }

// NeedsOwnSandbox reports whether only the CLI's own sandbox could confine its commands.
func (l Launch) NeedsOwnSandbox() bool { return !l.Unrestricted() && l.Shell == nil }

// Process is a running CLI that speaks in lines. In the worker it is a *process.Process, and in
// tests it is played from a transcript. Only one goroutine at a time may call Send and Next.
type Process interface {
	// Send queues a message as one line of JSON. If the CLI has exited, that shows in Next.
	Send(ctx context.Context, message any) error
	// Next blocks until the CLI prints a line or ctx ends. Once the CLI is gone and its output has
	// been read, the error wraps process.ErrExited.
	Next(ctx context.Context) (process.Line, error)
	// Kill ends the CLI and all that it started, and returns when they are gone. It unblocks Next,
	// and may be called from any goroutine, and more than once.
	Kill()
	// Done returns a channel that closes when the CLI and all that it started are gone.
	Done() <-chan struct{}
}

// ModelResponse is what the key proxy has seen of a response, which a CLI may not report.
type ModelResponse struct {
	// Status is the HTTP status, or zero if there has been no response.
	Status int
	// Cut says that the response ended at the limit on output tokens.
	Cut bool
}
