// Package launcher starts one agent's CLI as the settings say: it finds the program, builds its
// environment and its sandbox, and knows whether the agent is ready.
package launcher

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/agentshim/agentshim/clis"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/redact"
	"github.com/agentshim/agentshim/pkg/repo"
	"github.com/agentshim/agentshim/pkg/schema"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/keyproxy"
	"github.com/agentshim/agentshim/services/worker/process"
	"github.com/agentshim/agentshim/services/worker/sandbox"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

// A start takes a second or two on an idle machine, and ten in a burst of starts.
const startTimeout = 90 * time.Second

// Launcher is safe for concurrent use.
type Launcher struct {
	Settings *config.Settings
	Secrets  redact.Secrets
	adapter  agent.Adapter
	about    agent.Description
	host     agent.Host
	seat     *workspace.Seat
	proxy    func() (*keyproxy.Proxy, error)

	version probe[string]
	sandbox probe[agent.Sandbox]
	home    probe[map[string][]byte]
	// lifetime bounds the probes, which belong to no one call.
	lifetime context.Context
	end      context.CancelFunc
}

// New fails if the settings ask for an isolation that cannot be given here.
func New(adapter agent.Adapter, settings *config.Settings, seat *workspace.Seat) (*Launcher, error) {
	l := &Launcher{Settings: settings, adapter: adapter, about: adapter.Describe(), seat: seat}
	l.lifetime, l.end = context.WithCancel(context.Background())
	l.host, l.proxy, l.Secrets = agent.Host{Env: settings.Env}, sync.OnceValues(l.startProxy), settings.Secrets()
	for _, secret := range settings.SecretPaths() {
		l.host.Secrets = append(l.host.Secrets, config.RealPath(secret))
	}
	if settings.Isolation == config.IsolateUser && (!l.about.Foreign || sandbox.Version(settings) == 0) {
		l.host.UserHome = settings.Home()
		return l, nil
	}
	return l, l.checkConfinement()
}

// Policy says which of the user's folders the CLI may work in, for a local client in that folder or for none.
func (l *Launcher) Policy(clientFolder string) workspace.Policy {
	policy := workspace.Policy{Root: l.Settings.Workdir}
	if clientFolder != "" && policy.Root == "" {
		// Desktop clients start their servers in these two, which are nobody's project.
		isProject := filepath.Dir(clientFolder) != clientFolder && clientFolder != config.RealPath(l.Settings.Home())
		policy = workspace.Policy{Root: clientFolder, Open: true, PrivateByDefault: !isProject}
	}
	if l.host.Confined() { // Landlock grants a folder whole
		policy.Off = l.privatePaths()
	}
	return policy
}

// KeyFor returns the key for a turn in a folder of the user's, or else in a clone of a repository or of none.
func (l *Launcher) KeyFor(request job.Request, directory, repository string) Key {
	if directory != "" {
		repository = (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(directory), "/")}).String()
	}
	key := Key{
		Launcher: l, Permission: request.Permission, Directory: directory, Depth: request.Client.Depth,
		Trusted: repo.Under(repository, l.custom().TrustedRepos),
	}
	if l.about.SchemaAtStart && request.Schema != "" {
		if compiled, err := schema.Compile(request.Schema); err == nil && compiled.Strict {
			key.Schema = request.Schema
		}
	}
	return key
}

func (l *Launcher) custom() config.Agent { return l.Settings.Custom.Agents[l.about.Name] }

// Key is all that is fixed when a CLI starts. A process serves only turns with its own key.
type Key struct {
	Launcher   *Launcher
	Permission job.Permission
	// Directory is empty for a private workspace.
	Directory string
	// Depth counts the turns that the caller itself runs inside.
	Depth   int
	Trusted bool
	Schema  string
}

// CLI is a started process with its conversation.
type CLI struct {
	agent.Session
	*process.Process
	Key Key
	// MountPoints are those of its own sandbox, if that is on.
	MountPoints []process.MountPoint
	// proxied is set if the CLI has stand-ins for its model keys.
	proxied *keyproxy.Client
	// inputs describes the files that it read as it started.
	inputs string
	dir    os.FileInfo
}

// Start starts a CLI in a context's folder. If the memory has a session, it resumes the transcript there.
func (k Key) Start(ctx context.Context, folder workspace.Folder, from job.Checkpoint) (*CLI, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, fmt.Errorf("the CLI was not ready after %v", startTimeout))
	defer cancel()
	l := k.Launcher
	if _, err := l.program(); err != nil { // before the login, which nobody has without the CLI
		return nil, err
	}
	if account := l.adapter.Account(l.host); account.Problem != "" {
		return nil, job.Errorf(job.AuthError, "%s: %s", l.about.Name, account.Problem)
	}
	host, proxied, err := l.hideKeys()
	if err != nil {
		return nil, err
	}
	cli := &CLI{Key: k, proxied: proxied, inputs: k.describeInputs()}
	launch, err := k.prepare(host, folder, func(started *process.Process) { cli.Process = started })
	if err == nil {
		err = l.furnish(launch)
	}
	if err != nil {
		return nil, job.AsError(err, job.WorkspaceError)
	}
	if proxied != nil {
		launch.LastResponse = proxied.LastResponse
		launch.ReadDocument = proxied.ReadDocument
	}
	launch.Version = l.Version
	launch.SessionID = from.SessionID
	launch.Moved = from.WorkspacePath != launch.Dir
	if !launch.Unrestricted() {
		launch.Sandbox, err = l.probeSandbox().wait(ctx)
	}
	if err == nil {
		cli.dir, err = os.Stat(launch.Dir)
	}
	if err == nil {
		cli.Session, err = l.adapter.Start(ctx, launch)
	}
	if err != nil {
		if cli.Process != nil {
			cli.Kill()
		}
		_ = os.Remove(launch.Temp) // if no keeper has
		return nil, err
	}
	if runtime.GOOS == "linux" && l.about.MountPoints != nil && !launch.Unrestricted() {
		cli.MountPoints = l.about.MountPoints(launch.Dir)
	}
	cli.Settle()
	return cli, nil
}

// Serves reports whether the CLI can take a turn with that key.
func (c *CLI) Serves(key Key) bool {
	if c == nil || c.Key != key || c.Exited() {
		return false
	}
	if key.Directory == "" {
		return true
	}
	now, err := os.Stat(key.Directory) // it may have been deleted and made again
	return err == nil && os.SameFile(c.dir, now)
}

// Fresh reports whether a CLI started now would read the same instructions and login.
func (c *CLI) Fresh() bool { return c.inputs == c.Key.describeInputs() }

func (k Key) describeInputs() string {
	l := k.Launcher
	program, _ := l.program() // its absence is a change too
	files := append([]string{program}, l.adapter.Account(l.host).Files...)
	if k.Directory != "" {
		for _, name := range l.about.Instructions {
			matches, _ := fs.Glob(os.DirFS(k.Directory), name)
			for _, match := range matches {
				files = append(files, filepath.Join(k.Directory, match))
			}
		}
	}
	var description strings.Builder
	for _, file := range files {
		if info, err := os.Stat(file); err == nil {
			fmt.Fprintln(&description, file, info.Size(), info.ModTime().UnixNano())
		}
	}
	return description.String()
}

// program is looked for at each start, so a CLI that is installed or upgraded needs no restart.
func (l *Launcher) program() (string, error) {
	name := l.Settings.ForAgent(l.about.Name, "BIN")
	path, err := l.lookPath(cmp.Or(l.Settings.ExpandHome(cmp.Or(name, l.about.Program)), l.about.Name))
	if err != nil && l.about.Foreign {
		return "", job.Errorf(job.AgentUnavailable, "%s is not installed (%v): install it, or correct its command in SHIM_AGENTS_FILE", l.about.Name, err)
	}
	if err != nil {
		return "", job.Errorf(job.AgentUnavailable, "%s is not installed (%v): run `npm install -g %s@%s`, or set %s to its path",
			l.about.Title, err, l.about.Package, clis.Tested(l.about.Package), config.AgentVariable(l.about.Name, "BIN"))
	}
	if l.about.Native != nil && filepath.Ext(config.RealPath(path)) == ".js" {
		return l.about.Native(config.RealPath(path)), nil
	}
	return path, nil
}

func (l *Launcher) lookPath(name string) (string, error) {
	return process.Find(name, l.Settings.Env["PATH"])
}
