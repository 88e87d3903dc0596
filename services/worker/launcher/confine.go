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

// privatePaths hold the service's secrets and the other contexts' files.
func (l *Launcher) privatePaths() []string {
	return append(slices.Clone(l.host.Secrets), config.RealPath(l.Settings.WorkersDir()))
}

// exposed returns a private path that granting path would give away, if there is one.
func (l *Launcher) exposed(path string) string {
	path = config.RealPath(path)
	for _, private := range append(l.privatePaths(), config.RealPath(os.TempDir())) {
		if config.Contains(path, private) {
			return private
		}
	}
	return ""
}

func (l *Launcher) checkConfinement() error {
	if err := sandbox.Check(l.Settings); err != nil && l.Settings.Isolation == config.IsolateContext {
		return err
	}
	for _, path := range append(sandbox.SystemPaths(), l.Settings.ReadPaths...) {
		if private := l.exposed(path); private != "" {
			return fmt.Errorf("every agent may read %s, which holds %s: move that elsewhere, or take the folder out of SHIM_READ_PATHS", path, private)
		}
	}
	return nil
}

func (l *Launcher) rules(launch agent.Launch) *sandbox.Rules {
	path := l.Settings.Env["PATH"]
	wanted := slices.Concat(process.SearchPath(path), process.Installation(path, launch.Program), process.Installation(path, "node"))
	for _, name := range caFileVariables() {
		if path := l.Settings.Env[name]; filepath.IsAbs(path) {
			wanted = append(wanted, path)
		}
	}
	// These are guesses at what the CLI needs, so one that is too wide is passed over.
	wanted = slices.DeleteFunc(wanted, func(path string) bool {
		return l.exposed(path) != "" || config.Contains(config.RealPath(path), config.RealPath(l.Settings.Home()))
	})
	rules := &sandbox.Rules{
		Version: sandbox.Version(l.Settings),
		Public:  append(wanted, l.Settings.ReadPaths...),
		Write:   []string{launch.Home, launch.Temp},
	}
	// Packages hold no secret, and root may have installed the CLI's under a strict umask.
	for _, path := range wanted {
		if filepath.Base(path) == "node_modules" {
			rules.Read = append(rules.Read, path)
		}
	}
	if launch.Permission == job.Read {
		rules.Read = append(rules.Read, launch.Dir)
	} else {
		rules.Write = append(rules.Write, launch.Dir)
	}
	return rules
}
