package foldercopy

import (
	"path/filepath"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// PreferCopy changes an environment so that commands run the code in work, which is a copy of origin.
func PreferCopy(env map[string]string, origin, work string) {
	// These name the original if the user has activated an environment in it.
	for _, name := range []string{"PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "NODE_PATH", "GOWORK"} {
		paths := filepath.SplitList(env[name])
		for i, path := range paths {
			inside, err := filepath.Rel(origin, config.RealPath(path))
			if err == nil && filepath.IsLocal(inside) && agent.Exists(filepath.Join(work, inside)) {
				paths[i] = filepath.Join(work, inside)
			}
		}
		if len(paths) > 0 {
			env[name] = strings.Join(paths, string(filepath.ListSeparator))
		}
	}
	overrideEditables(env, origin, work)
}
