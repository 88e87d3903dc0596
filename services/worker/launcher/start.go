package launcher

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/foldercopy"
	"github.com/agentshim/agentshim/services/worker/gitproxy"
	"github.com/agentshim/agentshim/services/worker/keyproxy"
	"github.com/agentshim/agentshim/services/worker/process"
)

// A confined agent gets GitConfig as the GitConfigFile in its HOME, since it has no git identity of its own, and its working
// directory may belong to another user.
const (
	GitConfigFile = ".gitconfig"
	GitConfig     = "[user]\n\tname = agentshim\n\temail = agentshim@localhost\n[safe]\n\tdirectory = *\n"
)

// repackInForeground is a setting for gitproxy.Variable. A checkpoint that is taken while git repacks in the background
// could hold neither the old objects nor the new pack.
const repackInForeground = "'gc.autoDetach=false' 'maintenance.autoDetach=false'"

// Dirs are the directories that a CLI may write in.
type Dirs struct {
	// Home holds the CLI's state. It is also the HOME of a confined CLI.
	Home string
	// Work is the working directory, unless the key names a user's directory.
	Work string
	// History holds the git history that the repositories in Work borrow. An agent may read it, and must never write it,
	// since its files are shared with other conversations. It is empty if there is no such directory.
	History string
}

// Create makes the directories that are missing.
func (d Dirs) Create() error {
	for _, dir := range []string{d.Home, d.Work, d.History} {
		if dir == "" {
			continue
		}
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	return nil
}

// Start starts a CLI, and returns when it can take a prompt. If from has a session ID, the CLI resumes that session
// from the transcript in dirs.Home.
func Start(ctx context.Context, key Key, dirs Dirs, from job.SavedSession) (*CLI, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, fmt.Errorf("the CLI was not ready after %v", startTimeout))
	defer cancel()
	l := key.Launcher
	// The program is checked before the login, which nobody has without it.
	if _, err := l.program(); err != nil {
		return nil, err
	}
	if account := l.adapter.Account(l.host); account.Problem != "" {
		return nil, job.Errorf(job.AuthError, "%s: %s", l.Agent.Name, account.Problem)
	}
	host, proxy, err := l.hideKeys()
	if err != nil {
		return nil, err
	}
	inputs := key.fingerprintInputs()
	launch, err := newLaunch(ctx, key, host, dirs)
	if err != nil {
		return nil, job.AsError(err, job.WorkspaceError)
	}
	launch.SessionID = from.SessionID
	launch.Moved = from.WorkspacePath != launch.Dir
	cli, err := startSession(ctx, key, launch, proxy)
	if err != nil {
		l.site.removeTemp(launch) // If a process was spawned, it took the directory with it.
		return nil, err
	}
	cli.inputs = inputs
	cli.dirs = dirs
	return cli, nil
}

// startSession completes the launch and has the adapter start the CLI. It leaves no process behind if it fails.
func startSession(ctx context.Context, key Key, launch agent.Launch, proxy *keyproxy.Client) (*CLI, error) {
	l := key.Launcher
	if err := l.seedHome(launch); err != nil {
		return nil, job.AsError(err, job.WorkspaceError)
	}
	launch.Version = l.Version
	if proxy != nil {
		launch.LastResponse = proxy.LastResponse
		launch.ReadDocument = proxy.ReadDocument
	}
	dir, err := os.Stat(launch.Dir)
	if err != nil {
		return nil, err
	}

	cli := &CLI{key: key, proxy: proxy, dir: dir}
	if !launch.Confined() {
		cli.shellOptions = shellOptions(key, launch)
		if cli.shell, err = confineCommands(ctx, key, cli.shellOptions, &launch); err != nil {
			return nil, job.AsError(err, job.WorkspaceError)
		}
	}
	launch.Spawn = spawnFunc(key, launch, func(spawned *process.Process) { cli.process = spawned })
	cli.launch = launch
	cli.session, err = l.adapter.Start(ctx, launch)
	if err != nil {
		if cli.process != nil {
			cli.Kill()
		}
		cli.closeListeners()
		return nil, err
	}
	if l.Agent.MountPoints != nil && launch.NeedsOwnSandbox() {
		cli.mountPoints = l.Agent.MountPoints(launch.Dir)
		cli.forbidden = launch.Rules.Remove
	}
	if usesGitProxy(key, launch) {
		cli.gitProxy = gitproxy.New(launch.Temp)
	}
	go func() {
		<-cli.process.Done()
		cli.closeListeners()
	}()
	cli.process.Settle()
	return cli, nil
}

// newLaunch makes the directories for one process, and returns what an adapter needs to start it.
func newLaunch(ctx context.Context, key Key, host agent.Host, dirs Dirs) (agent.Launch, error) {
	l := key.Launcher
	program, err := l.program()
	if err != nil {
		return agent.Launch{}, err
	}
	launch := agent.Launch{
		Host:        host,
		Permission:  key.Permission,
		Instruction: instructionFor(key),
		MCPServers:  l.agentConfig().MCPServers,
		Skills:      l.skills(),
		Trusted:     key.Trusted,
		Schema:      key.Schema,
		Dir:         cmp.Or(key.Directory, filepath.Join(dirs.Work, key.Subfolder)),
		Folders:     key.Folders(),
		Home:        dirs.Home,
		History:     dirs.History,
		Program:     program,
		Find:        l.lookPath,
	}
	if key.Directory == "" {
		launch.Within = dirs.Work
	}
	if key.Origin != "" {
		launch.Origin = filepath.Join(key.Origin, key.Subfolder)
	}
	if err := dirs.Create(); err != nil {
		return agent.Launch{}, err
	}
	if err := l.SeedGitConfig(dirs.Home); err != nil {
		return agent.Launch{}, err
	}
	launch.Temp, err = l.site.makeTemp(ctx, dirs.Home, key.Permission)
	if err != nil {
		return agent.Launch{}, err
	}
	launch.Environment = environment(l.Settings, l.agentConfig(), launch)
	if key.Origin != "" {
		foldercopy.PreferCopy(launch.Environment, key.Origin, dirs.Work)
	}
	if err := addGitVariables(key, launch); err != nil {
		l.site.removeTemp(launch)
		return agent.Launch{}, err
	}
	launch.Spawn = spawnFunc(key, launch, func(*process.Process) {})
	launch.Output = func(ctx context.Context, extra map[string]string, command ...string) (string, error) {
		return process.Output(ctx, l.processSpec(launch, extra, command))
	}
	return launch, nil
}

// addGitVariables adds to the launch's Environment what git needs in a private workspace.
func addGitVariables(key Key, launch agent.Launch) error {
	if key.Directory != "" {
		return nil
	}
	env := launch.Environment
	env[gitproxy.Variable] = strings.TrimSpace(env[gitproxy.Variable] + " " + repackInForeground)
	if !usesGitProxy(key, launch) {
		return nil
	}
	env[gitproxy.Variable] = gitproxy.Parameters(env[gitproxy.Variable], launch.Temp)
	if key.Permission != job.Read {
		return nil
	}
	objects, err := gitproxy.MakeObjectsDir(launch.Temp)
	env[gitproxy.ObjectsVariable] = objects
	return err
}

// SeedGitConfig gives a confined agent's HOME our git config, unless it has one.
func (l *Launcher) SeedGitConfig(home string) error {
	if !l.host.Confined() || agent.Exists(filepath.Join(home, GitConfigFile)) {
		return nil
	}
	return agent.Launch{Home: home}.WriteFile(GitConfigFile, []byte(GitConfig))
}

// usesGitProxy reports whether the agent's git fetches through the worker. A user's directory has the user's own way to its
// remotes, and a sandbox for commands keeps them from this machine's ports.
func usesGitProxy(key Key, launch agent.Launch) bool {
	return key.Directory == "" && launch.Unrestricted()
}

// instructionFor returns what the operator adds to the CLI's system prompt, and where the workspace's repositories lie.
func instructionFor(key Key) string {
	l := key.Launcher
	instruction := l.Settings.Instruction + "\n\n" + l.agentConfig().Instructions
	if folders := key.Folders(); len(folders) > 0 {
		instruction += fmt.Sprintf("\n\nThe working directory is not a git repository. It holds one in each of these folders: %q. "+
			"A repository's instructions apply to the files in its folder.", folders)
	}
	return strings.TrimSpace(instruction)
}

// spawnFunc returns a launch's Spawn function, which passes each process to onSpawn. Only such a process gets the account's
// variables, and its end deletes the temporary directory.
func spawnFunc(key Key, launch agent.Launch, onSpawn func(*process.Process)) func(map[string]string, ...string) (agent.Process, error) {
	return func(extra map[string]string, command ...string) (agent.Process, error) {
		env := map[string]string{}
		maps.Copy(env, key.Launcher.adapter.Account(launch.Host).Env)
		maps.Copy(env, extra)
		spec := key.Launcher.processSpec(launch, env, command)
		spec.Env = append(spec.Env, job.TurnVariable+"="+job.EncodeTurn(key.Permission, key.Depth+1))
		spec.Scratch = launch.Temp
		spawned, err := process.Start(spec)
		if err != nil {
			return nil, err
		}
		onSpawn(spawned)
		return spawned, nil
	}
}

// processSpec describes a command that runs in the launch's directory and sandbox, with extra added to its environment.
func (l *Launcher) processSpec(launch agent.Launch, extra map[string]string, command []string) process.Spec {
	spec := process.Spec{
		Path:    command[0],
		Args:    command[1:],
		Dir:     launch.Dir,
		MaxLine: int(l.Settings.MaxLineBytes),
	}
	env := maps.Clone(launch.Environment)
	maps.Copy(env, extra)
	for name, value := range env {
		spec.Env = append(spec.Env, name+"="+value)
	}
	if launch.Confined() {
		l.confine(&spec, launch)
	}
	return spec
}
