// Package agent is the interface between the worker and a coding agent's CLI. The packages below it
// hold an adapter for each CLI, and agenttest holds the suite that they all pass.
//
// The worker describes a process in a Launch, and Adapter.Start turns that into a Session. Each
// Session.Run is one turn: it sends a prompt, emits events as the CLI works, and returns a Result.
package agent

import (
	"context"
	"net/http"
	"regexp"
	"strings"

	"github.com/agentshim/agentshim/services/worker/cloud"
	"github.com/agentshim/agentshim/services/worker/process"
)

// Adapter drives one CLI. It holds no state, so its methods may be called concurrently.
type Adapter interface {
	Describe() Description

	// Account works out from the host's environment and files how the CLI will sign in.
	// It reads them anew at each call, and the caller may change what it returns.
	Account(host Host) Account

	// CheckSandbox finds out whether the CLI can confine commands by itself on this machine, which matters only under the
	// user isolation, where the worker's sandbox does not work. The launch has folders of its own, for a short probe.
	CheckSandbox(ctx context.Context, probe Launch) Sandbox

	// Start spawns the CLI, and returns once it can take a prompt or ctx has ended. The session
	// outlives ctx. The caller kills the process in the end, also when Start fails.
	// The error wraps ErrNoSession if the CLI cannot resume launch.SessionID.
	Start(ctx context.Context, launch Launch) (Session, error)
}

// HomeMaker is implemented by an Adapter whose CLI is slow to set up an empty home.
type HomeMaker interface {
	// MakeHome has the CLI set up the probe's home. It returns, by their paths in that home, the
	// files that the worker may copy into any new one.
	MakeHome(ctx context.Context, probe Launch) (map[string][]byte, error)
}

// Description is what never changes about a CLI.
type Description struct {
	// Name is the agent's name in settings and requests, and Title its name for people.
	Name  string
	Title string
	// Provider is the vendor's name in traces.
	Provider string
	// Foreign says that we know nothing of the CLI but its protocol. It is then confined wherever
	// that can be done, and its files are not assumed to be logs that only grow.
	Foreign bool

	// Package is the npm package that installs the CLI.
	Package string
	// Program is the name of the CLI's program, if that is not Name.
	Program string
	// Native, if set, returns the binary behind npm's launcher script, which is quicker to start.
	Native func(program string) string
	// Helpers are programs that the CLI starts during a turn and needs for later ones, so they are not killed at its end.
	Helpers []string
	// MemoryMB is about how much memory a new process uses.
	MemoryMB int

	API ModelAPI
	// Reads are the variables that the adapter looks at and does not pass on to the CLI.
	Reads []string
	// Instructions are patterns for the files that are read once, as the CLI starts, in each folder from the repository's top
	// down to the working directory.
	Instructions []string
	// UserInstructions are the like for the user's own files, in each of Account.GuidanceDirs.
	UserInstructions []string
	// ListsFiles says that the CLI also reads the names of the workspace's files as it starts, to put them in its first request.
	ListsFiles bool
	// SchemaAtStart says that the CLI takes a schema for its answers in Launch.Schema, and not in Turn.Schema.
	SchemaAtStart bool
	// Steers says that the CLI takes a message while it works. Any other is stopped at its next step, and started again.
	Steers bool
	// ReportsUsage says that the CLI can tell the usage of each request as that ends, and ReportsCost that it knows the cost.
	ReportsUsage bool
	ReportsCost  bool
	// Forgets says that a new process cannot go on with a conversation, so a turn is never stopped to be started again.
	Forgets bool
	// IsQueued, if set, recognizes a line of the transcript with a message that the model has not been given yet.
	IsQueued func(line []byte) bool
	// SecretFiles are those in Launch.Home that may hold a key, such as an MCP server's. A Shell hides them.
	SecretFiles []string
	// OwnInTemp are the folders that the CLI keeps for itself in Shell.Temp. A Shell lets no command change them.
	OwnInTemp []string
	// MountPoints, if set, returns the paths in a workspace that the CLI's own sandbox creates, mostly to mount over them.
	MountPoints func(dir string) []process.MountPoint

	// TranscriptDir is the folder in Launch.Home that holds the conversation, and nothing else.
	// It may contain "{cwd}": see TranscriptIn.
	TranscriptDir string
	// AttachmentsDir is the folder in Launch.Home for attachments, if the CLI could not read them in the usual one.
	AttachmentsDir string
	// TranscriptFiles, if set, are patterns for the only files in TranscriptDir that are kept.
	TranscriptFiles []string
	// IsResult reports whether a line of the transcript holds the result of a tool call. The call's ID is the model API's or
	// that of the adapter's events, and may be empty. Without IsResult, the transcript is stored only while the CLI is at rest.
	IsResult func(line []byte, callID string) bool
}

var notAlphanumeric = regexp.MustCompile(`[^A-Za-z0-9]`)

// TranscriptIn returns TranscriptDir for a workspace. Some CLIs name that folder after the
// workspace's path, which differs from worker to worker.
func (d Description) TranscriptIn(workspace string) string {
	return strings.ReplaceAll(d.TranscriptDir, "{cwd}", notAlphanumeric.ReplaceAllString(workspace, "-"))
}

// DefaultAttachmentsDir is where attachments lie in Launch.Home, unless the Description names another folder.
const DefaultAttachmentsDir = "attachments"

// ModelAPI says how a CLI is told where its model is, so that the worker can put the key proxy in between.
type ModelAPI struct {
	// Keys are the variables that may hold a key.
	Keys []string
	// URL is the variable that holds the API's address, and DefaultURL is the address without it.
	URL        string
	DefaultURL string
	// AlwaysProxied puts the key proxy in between under the user isolation too. It is for a CLI that
	// does not report all that it spends.
	AlwaysProxied bool
	// Bypasses comes with AlwaysProxied. It reports whether the user's own files give the CLI another URL, HTTP proxy or
	// certificate authority than the host's variables do. The key proxy would not use those, and is then left out.
	Bypasses func(host Host) bool
	// KeyCheck, if set, says how to try the key that a confined CLI with those variables would use.
	KeyCheck func(env map[string]string) KeyCheck
	// Cloud, if set, returns the cloud that those variables choose in place of the vendor's own API, or nil if they choose none.
	// It asks no server. It is used only for a confined CLI.
	Cloud func(ctx context.Context, env map[string]string) (*cloud.API, error)
}

// KeyCheck describes the requests that show whether the model API accepts a key. They cost no tokens.
type KeyCheck struct {
	// Variable holds the key. It is empty if there is no key to check.
	Variable string
	// Header has the key as the CLI would send it, and whatever else the operator has the CLI send.
	Header http.Header
	// ListPath is where the API lists its models, and ModelPath is where a model is asked. Both lie below the base URL.
	ListPath  string
	ModelPath string
}

// ParseHeaders reads "Name: value" pairs, as the CLIs take them from a variable. It skips what is not such a pair.
func ParseHeaders(pairs []string) http.Header {
	header := http.Header{}
	for _, pair := range pairs {
		name, value, ok := strings.Cut(pair, ":")
		name = strings.TrimSpace(name)
		if ok && name != "" {
			header.Set(name, strings.TrimSpace(value))
		}
	}
	return header
}

// Account is how a CLI signs in.
type Account struct {
	// Login names the credentials for people, without giving them away.
	Login string
	// Problem, if set, says why there are no credentials, and how to get some.
	Problem string
	// Warnings say what may not work as the user expects. An empty one says nothing.
	Warnings []string
	// Env are the host's variables that the CLI needs in order to sign in.
	Env map[string]string
	// Files are the files that the account was read from. A spare CLI is dropped when one changes.
	Files []string
	// GuidanceDirs are the user's folders that hold their Description.UserInstructions.
	GuidanceDirs []string
}

// Sandbox is the state of a CLI's own sandbox on this machine.
type Sandbox struct {
	// Problem, if set, says that the sandbox does not work, what the agent then cannot do, and how to mend that.
	Problem string
	// Nests says that the sandbox also works inside another.
	Nests bool
}
