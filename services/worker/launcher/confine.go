package launcher

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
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
	if err := sandbox.Check(c.settings); err != nil && c.settings.Isolation == config.IsolateContext {
		return err
	}
	for _, path := range append(sandbox.SystemPaths(), c.settings.ReadPaths...) {
		if private := c.exposedBy(path); private != "" {
			return fmt.Errorf("every agent may read %s, which holds %s: move that elsewhere, or take the folder out of SHIM_READ_PATHS",
				path, private)
		}
	}
	return nil
}

// rules returns the sandbox for the processes of a launch.
func (c confinement) rules(launch agent.Launch) *sandbox.Rules {
	needed := c.neededPaths(launch.Program)
	rules := &sandbox.Rules{
		Version: sandbox.Version(c.settings),
		Public:  slices.Concat(needed, c.settings.ReadPaths),
		Write:   []string{launch.Home, launch.Temp},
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
		rules.Read = append(rules.Read, launch.Dir)
	} else {
		rules.Write = append(rules.Write, launch.Dir)
	}
	return rules
}

// neededPaths guesses what a program needs to read. As they are guesses, it passes over those that would give too much away.
func (c confinement) neededPaths(program string) []string {
	searchPath := c.settings.Env["PATH"]
	paths := slices.Concat(
		process.SearchPath(searchPath),
		process.Installation(searchPath, program),
		process.Installation(searchPath, "node"),
	)
	for _, name := range caFileVariables() {
		if path := c.settings.Env[name]; filepath.IsAbs(path) {
			paths = append(paths, path)
		}
	}
	userHome := config.RealPath(c.settings.Home())
	return slices.DeleteFunc(paths, func(path string) bool {
		return c.exposedBy(path) != "" || config.Contains(config.RealPath(path), userHome)
	})
}
