package agent

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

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
	// ModelURL is set when Env leads to the key proxy, and is where that leads.
	ModelURL string
	// Secrets are paths that the CLI's own rules must keep the agent from.
	Secrets []string
}

// Confined reports whether the worker confines the whole CLI, so that its own sandbox is not needed.
func (h Host) Confined() bool { return h.UserHome == "" }

// Pick returns the host's variables with those names. A name that ends in "*" is a prefix.
func (h Host) Pick(names ...string) map[string]string {
	picked := map[string]string{}
	for name, value := range h.Env {
		for _, wanted := range names {
			if prefix, ok := strings.CutSuffix(wanted, "*"); name == wanted || ok && strings.HasPrefix(name, prefix) {
				picked[name] = value
			}
		}
	}
	return picked
}

// Launch is all that is fixed when a CLI starts.
type Launch struct {
	Host
	Permission  job.Permission
	Instruction string
	MCPServers  map[string]config.MCPServer
	// Trusted says that the workspace's own hooks, MCP servers and settings may run.
	Trusted bool
	// Dir is the workspace, Home the context's own folder for the CLI's state, Temp the process's own.
	Dir, Home, Temp string
	// Schema is set for a CLI with SchemaAtStart, if its answers are to meet one.
	Schema string
	// SessionID, if set, is the conversation to resume from the transcript in Home.
	SessionID string
	// Moved says that the conversation last had its workspace under another path.
	Moved bool
	// Sandbox is what CheckSandbox returned. It is set unless the launch is Unrestricted.
	Sandbox Sandbox
	// Program is the CLI, and Find returns the path of another program on the PATH.
	Program string
	Find    func(name string) (string, error)
	// Version returns the CLI's, or "" if it is unknown. It waits while the worker is finding that out,
	// and is not set for a probe.
	Version func(ctx context.Context) string
	// LastResponse tells how the model API has last answered in the running turn. It is nil without the key proxy.
	LastResponse func() ModelResponse
	// ReadDocument gets a path of the model API, with the real keys for the header's stand-ins. The answer
	// may be an earlier one, and is nil if there is none. It is not set without the key proxy.
	ReadDocument func(path string, header http.Header) []byte
	// Environment is what Spawn gives the CLI, before the account's variables and the adapter's own.
	Environment map[string]string
	// Spawn starts a command with the allow-listed environment, the account's, and env.
	Spawn func(env map[string]string, command ...string) (Process, error)
	// Output is Spawn for a command that runs to its end.
	Output func(ctx context.Context, env map[string]string, command ...string) (string, error)
}

// Process is a running CLI, as its adapter sees it.
type Process = *process.Process

// ModelResponse is what the key proxy has seen of a response, which a CLI may keep to itself.
type ModelResponse struct {
	// Status is zero if there has been no response.
	Status int
	// Cut says that the response ended at the limit on output tokens.
	Cut bool
}

// Unrestricted reports whether the CLI's own rules may allow every command.
func (l Launch) Unrestricted() bool { return l.Confined() || l.Permission == job.Full }

// WriteFile replaces a file in Home. An agent may have left anything there, so no link is followed out.
func (l Launch) WriteFile(name string, data []byte) error {
	return l.replace(name, func(home *os.Root) error { return home.WriteFile(name, data, 0o600) })
}

// Link makes a name in Home stand for one of the user's files, which is then used in place.
func (l Launch) Link(name, target string) error {
	return l.replace(name, func(home *os.Root) error {
		if runtime.GOOS == "windows" { // where a symbolic link needs a privilege
			return os.Link(target, filepath.Join(l.Home, name))
		}
		return home.Symlink(target, name)
	})
}

func (l Launch) replace(name string, create func(*os.Root) error) error {
	home, err := os.OpenRoot(l.Home)
	if err != nil {
		return err
	}
	defer home.Close()
	if err := errors.Join(home.MkdirAll(path.Dir(name), 0o700), home.RemoveAll(name)); err != nil {
		return err
	}
	return create(home)
}

// WorkspaceInstructions returns the instructions in a file of the workspace, under a heading, for
// a CLI that would not read it itself. A link that leaves the workspace counts as no file.
func (l Launch) WorkspaceInstructions(name string) string {
	const maxBytes = 1 << 20
	workspace, err := os.OpenRoot(l.Dir)
	if err != nil {
		return ""
	}
	defer workspace.Close()
	text, err := ReadRegular(workspace, name, maxBytes)
	if err != nil {
		return ""
	}
	return "\n\n# The project's instructions, from " + name + "\n\n" + strings.TrimPrefix(string(text), "\ufeff")
}

// ReadRegular reads up to limit bytes of a file that an agent could have swapped for a pipe.
func ReadRegular(root *os.Root, name string, limit int64) ([]byte, error) {
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, fs.ErrInvalid
	}
	return io.ReadAll(io.LimitReader(file, limit))
}

// Exists reports whether there is a file at path.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
