// Package agent is what the worker needs of a CLI. Each CLI has an adapter that provides it.
package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/process"
)

// Adapter knows one CLI. It holds no state.
type Adapter interface {
	Describe() Description
	// Account works out from the host's environment and files how the CLI will sign in.
	Account(host Host) Account
	// CheckSandbox finds out whether the CLI can confine commands by itself here, which matters
	// only under the user isolation. The launch is for a short probe.
	CheckSandbox(ctx context.Context, probe Launch) Sandbox
	// Start returns once the CLI can take a prompt. The caller kills what was spawned.
	Start(ctx context.Context, launch Launch) (Session, error)
}

// HomeMaker is an Adapter whose CLI is slow to set up an empty home.
type HomeMaker interface {
	// MakeHome has the CLI do that in the probe's, and returns the files that any new home may begin with.
	MakeHome(ctx context.Context, probe Launch) (map[string][]byte, error)
}

// Description is what never changes about a CLI.
type Description struct {
	// Name is the agent's, and also its program's.
	Name  string
	Title string
	// Provider is the vendor's name in traces.
	Provider string
	// Package is what npm installs.
	Package string
	// Native, if set, returns the binary behind npm's launcher script, which starts quicker.
	Native func(program string) string
	// Instructions are patterns for the files in a workspace that the CLI reads once, as it starts.
	Instructions []string
	// TranscriptDir is the folder in Launch.Home that holds the conversation, and nothing else.
	TranscriptDir string
	// Helpers are programs beside the CLI that it starts during a turn, and needs for later ones.
	Helpers []string
	// MountPoints, if set, returns those of the CLI's own sandbox on Linux, for a workspace.
	MountPoints func(dir string) []process.MountPoint
	// Reads are the variables that the adapter looks at and does not pass on.
	Reads []string
	// SchemaAtStart says that the CLI takes a schema for its answers only as it starts.
	SchemaAtStart bool
	// Foreign says that we know nothing of the CLI but its protocol. So it is confined wherever that
	// can be done, and its files are not taken for logs.
	Foreign bool
	// TranscriptFiles, if set, are patterns for the only names in TranscriptDir that are kept.
	TranscriptFiles []string
	// Program is the CLI's, if that is not Name.
	Program string
	API     ModelAPI
	// MemoryMB is about what a new process uses.
	MemoryMB int
}

var notAlphanumeric = regexp.MustCompile(`[^A-Za-z0-9]`)

// TranscriptIn returns TranscriptDir for a workspace. Some CLIs name that folder after the
// workspace's path, which is another on each worker.
func (d Description) TranscriptIn(workspace string) string {
	return strings.ReplaceAll(d.TranscriptDir, "{cwd}", notAlphanumeric.ReplaceAllString(workspace, "-"))
}

// ModelAPI says how a CLI is told where its model is, so that the worker can put itself in between.
type ModelAPI struct {
	// Keys are the variables that may hold a key, and URL the one that replaces DefaultURL.
	Keys            []string
	URL, DefaultURL string
	// AlwaysProxied puts the key proxy in between under the user isolation too, for a CLI that does
	// not report all that it spends.
	AlwaysProxied bool
}

// Account is how a CLI signs in.
type Account struct {
	// Login names the credentials for people, without giving them away.
	Login string
	// Problem, if set, says why there are none and how to get some.
	Problem string
	// Warning, if set, says why they may not work.
	Warning string
	// Env are the CLI's own variables.
	Env map[string]string
	// Files are those that the account was read from. A spare is dropped when one changes.
	Files []string
}

// Sandbox is the state of a CLI's own sandbox on this machine.
type Sandbox struct {
	// Problem, if set, says what the agent cannot do without it, and how to mend that.
	Problem string
	// Nests says that it also works inside another.
	Nests bool
}

// Session is one conversation in one process. Its methods are called one at a time.
type Session interface {
	// ID is the CLI's own name for the conversation.
	ID() string
	// Run sends the prompt and returns at the turn's end. After a *job.Error the session can take
	// another turn; after any other error, such as ctx ending, it cannot.
	Run(ctx context.Context, turn Turn) (Result, error)
	// Interrupt stops the turn that Run left, and waits for the CLI to write down how far it got.
	Interrupt(ctx context.Context)
}

// Turn is one prompt. An empty Model or Effort means the CLI's default, not the last turn's.
type Turn struct {
	// Prompt has its parts in memory.
	Prompt        job.Prompt
	Model, Effort string
	// Schema, if set, is a strict one that the CLI may hold the model to.
	Schema json.RawMessage
	Emit   func(job.Event)
}

// Result is what a turn came to, also when it failed.
type Result struct {
	// Answer is the agent's last message.
	Answer string
	Model  string
	// Cut says that the answer is not whole.
	Cut bool
	// HiddenTools says that a tool may have run without an event to show for it.
	HiddenTools bool
	// Refused comes with an error. It says that the model API, or the CLI on its behalf, refused the
	// request for what the conversation holds, such as too long a prompt or a tool result that it
	// cannot take, and would refuse it again. The worker then takes that out of the conversation.
	Refused bool
	// Restart says that the process must take no more turns. The next one resumes from the transcript.
	Restart bool
	// Notes are whole sentences for the caller's hint.
	Notes []string
}

// ErrNoSession means that the CLI found no conversation to resume.
var ErrNoSession = errors.New("the CLI cannot load the conversation")

// CodeForStatus classifies a model API's HTTP status.
func CodeForStatus(status int) job.Code {
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden:
		return job.AuthError
	case http.StatusTooManyRequests:
		return job.RateLimited
	}
	return job.ModelError
}

// RefusesContent reports whether a model API's HTTP status blames the request itself, so that
// sending it again cannot help.
func RefusesContent(status int) bool {
	return status == http.StatusBadRequest || status == http.StatusRequestEntityTooLarge || status == http.StatusUnprocessableEntity
}

// DescribeStatus puts a model API's HTTP status in words. Zero means that no response came.
func DescribeStatus(status int) string {
	if status == 0 {
		return "the model API cannot be reached"
	}
	return strings.TrimSpace(fmt.Sprintf("the model API answered %d %s", status, http.StatusText(status)))
}
