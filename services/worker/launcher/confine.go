package launcher

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/egress"
	"github.com/agentshim/agentshim/services/worker/process"
	"github.com/agentshim/agentshim/services/worker/sandbox"
)

// confinement decides which files a process in the worker's sandbox can reach.
type confinement struct {
	settings *config.Settings
	// secretPaths are the real paths of the service's secrets.
	secretPaths []string
}

// privatePaths hold the service's secrets and the other conversations' files.
func (c confinement) privatePaths() []string {
	return append(slices.Clone(c.secretPaths), config.RealPath(c.settings.WorkersDir()))
}

// exposedBy returns a private path that granting path would give away, or "" if there is none.
func (c confinement) exposedBy(path string) string {
	path = config.RealPath(path)
	for _, private := range append(c.privatePaths(), config.RealPath(os.TempDir())) {
		if config.Contains(path, private) {
			return private
		}
	}
	return ""
}

// check fails if the sandbox that the settings ask for does not work here, or would let agents read a private path.
func (c confinement) check() error {
	if c.settings.SandboxSocket != "" {
		return nil // Agents run in another container, which has none of these paths.
	}
	if err := sandbox.Check(c.settings); err != nil && c.settings.Isolation == config.IsolateContext {
		return err
	}
	for _, path := range append(sandbox.SystemPaths(), c.settings.ReadPaths...) {
		if private := c.exposedBy(path); private != "" {
			return fmt.Errorf("every agent may read %s, which holds %s: move that elsewhere, or take the folder out of SHIM_READ_PATHS",
				path, private)
		}
	}
	_ = namespacesError() // Find out now, so that no turn waits for it.
	return nil
}

// rules returns the sandbox for the processes of a launch.
func (c confinement) rules(launch agent.Launch) *sandbox.Rules {
	needed := c.neededPaths(launch.Program)
	rules := &sandbox.Rules{
		Version: sandbox.Version(c.settings),
		Public:  slices.Concat(needed, c.settings.ReadPaths, []string{launch.Program}),
		Write:   []string{launch.Home, launch.Temp},
	}
	if hasNamespaces(c.settings) {
		rules.Own = &sandbox.Own{Temp: launch.Temp, Home: launch.Home}
	} else {
		rules.Share = c.whyNotShare(launch.Program, launch.Dir) == ""
	}
	// Packages hold no secret, and root may have installed the CLI's under a strict umask.
	for _, path := range needed {
		if filepath.Base(path) == "node_modules" {
			rules.Read = append(rules.Read, path)
		}
	}
	if launch.History != "" {
		rules.Packs = []string{launch.History}
	}
	if launch.Permission == job.Read {
		rules.Read = append(rules.Read, cmp.Or(launch.Within, launch.Dir))
	} else {
		rules.Write = append(rules.Write, cmp.Or(launch.Within, launch.Dir))
	}
	return rules
}

// namespacesError says why a sandbox cannot have namespaces here. It tries one out, since Ubuntu's AppArmor lets
// any program make a namespace, and then refuses its mounts.
var namespacesError = sync.OnceValue(func() error {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	temp, err := os.MkdirTemp(config.RealPath(os.TempDir()), tempPrefix)
	if err != nil {
		return err
	}
	defer os.RemoveAll(temp)
	rules := &sandbox.Rules{Own: &sandbox.Own{Temp: temp, Home: temp}, Write: []string{temp}}
	_, err = process.Output(ctx, process.Spec{Path: "/bin/sh", Args: []string{"-c", ":"}, Dir: "/", Confine: rules, MaxLine: 1 << 10})
	return err
})

// hasNamespaces reports whether each confined process gets its own /tmp, /dev/shm, terminals, IPC and passwd entry.
func hasNamespaces(settings *config.Settings) bool {
	return settings.SandboxSocket == "" && namespacesError() == nil
}

// whyNotShare returns what the operator would have to do for agents to share the machine's /tmp and the like, or "" if they may.
// more are paths that must not lie there, besides those of the settings and the program.
func (c confinement) whyNotShare(program string, more ...string) string {
	if sandbox.IsRoot() {
		return "run agentshim as an ordinary user, with SHIM_TRUSTED_CALLERS=true if the callers trust each other"
	}
	if !c.settings.TrustedCallers {
		return "set SHIM_TRUSTED_CALLERS=true if the callers trust each other"
	}
	// An agent must not get to read the private paths, or to write those that it may at times only read.
	binary, _ := os.Executable()
	guarded := slices.Concat(c.privatePaths(), c.settings.ReadPaths, c.neededPaths(program), more,
		[]string{c.settings.DataDir, c.settings.Home(), c.settings.Workdir, c.settings.AuditDir(), program, binary})
	for _, path := range guarded {
		for _, common := range sandbox.CommonFolders() {
			// A link there could be swapped, wherever it leads.
			if config.Contains(common, path) || config.Contains(config.RealPath(common), config.RealPath(path)) {
				return fmt.Sprintf("move %s out of %s", path, common)
			}
		}
	}
	return ""
}

// SandboxLimit returns a sentence for the agent's readiness about what its commands lack in the worker's sandbox, or "".
func (l *Launcher) SandboxLimit() string {
	// Without Landlock, nothing keeps a command from the machine's own.
	if !l.host.Confined() || l.Settings.SandboxSocket != "" || sandbox.Version(l.Settings) == 0 || hasNamespaces(l.Settings) {
		return ""
	}
	program, _ := l.program() // Readiness reports a missing one.
	return describeLimit(l.confinement.whyNotShare(program), l.Settings.ChartValues)
}

// describeLimit takes the result of whyNotShare.
func describeLimit(remedy, chartValues string) string {
	if remedy == "" {
		return ""
	}
	if chartValues != "" {
		remedy = fmt.Sprintf("set the chart's value %s.mode=pod, or %s", chartValues, strings.ReplaceAll(remedy, "SHIM_", "settings.SHIM_"))
	} else {
		remedy = "allow user namespaces, or " + remedy
	}
	return "commands have no /tmp, /dev/shm, terminal or System V IPC, so PostgreSQL, tmux and Python's multiprocessing fail: " + remedy
}

// neededPaths guesses what a program needs to read. As they are guesses, it passes over those that would give too much away.
func (c confinement) neededPaths(program string) []string {
	searchPath := c.settings.Env["PATH"]
	paths := slices.Concat(
		process.SearchPath(searchPath),
		process.Installation(searchPath, program),
		process.Installation(searchPath, "node"),
	)
	for _, name := range egress.CAVariables() {
		if path := c.settings.Env[name]; filepath.IsAbs(path) {
			paths = append(paths, path)
		}
	}
	userHome := config.RealPath(c.settings.Home())
	return slices.DeleteFunc(paths, func(path string) bool {
		return c.exposedBy(path) != "" || config.Contains(config.RealPath(path), userHome)
	})
}
