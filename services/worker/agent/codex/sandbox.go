package codex

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/process"
)

// CheckSandbox implements agent.Adapter. It first tries the CLI's sandbox inside bubblewrap: see commandLine.
func (Adapter) CheckSandbox(ctx context.Context, probe agent.Launch) agent.Sandbox {
	broken := agent.Sandbox{Problem: "it runs only with the permission full, because its sandbox cannot start here " +
		"(`codex sandbox -- true` fails): allow user namespaces, or set SHIM_ISOLATION=context"}
	if err := probe.WriteFile(configFile, nil); err != nil {
		return broken
	}
	candidates := []agent.Sandbox{{Nests: findBubblewrap(probe) != ""}, {Nests: false}}
	for _, candidate := range candidates {
		probe.Sandbox = candidate
		if _, err := probe.Output(ctx, environment(probe), commandLine(probe, "sandbox", "--", "true")...); err == nil {
			return candidate
		}
	}
	return broken
}

// commandLine runs the CLI with those arguments. If its sandbox nests, it runs inside bubblewrap, in
// a view of the disk without our secrets. A rule of its own hides them too, but makes it start a
// sandbox for each file that it looks for, which on Linux costs 200 ms a turn.
func commandLine(launch agent.Launch, args ...string) []string {
	command := append([]string{launch.Program}, args...)
	if !launch.Sandbox.Nests {
		return command
	}
	wrapper := []string{findBubblewrap(launch), "--dev-bind", "/", "/"}
	for _, secret := range slices.Concat(launch.Secrets, hiddenFromCLI(launch)) {
		info, err := os.Stat(secret)
		if err != nil {
			continue // There is nothing to hide.
		}
		if info.IsDir() {
			wrapper = append(wrapper, "--tmpfs", secret)
		} else {
			wrapper = append(wrapper, "--ro-bind", os.DevNull, secret)
		}
	}
	return slices.Concat(wrapper, command)
}

// hiddenFromCLI returns the hidden paths that the CLI itself has no use for.
func hiddenFromCLI(launch agent.Launch) []string {
	user, _ := readUser(launch.Host) // Start reports a failure.
	return slices.DeleteFunc(slices.Clone(launch.Rules.Hide), func(path string) bool {
		isCloudLogin := len(user.awsVariables) > 0 && filepath.Base(path) == ".aws"
		isNeeded := isCloudLogin || path == config.RealPath(user.authFile) || config.Contains(launch.Home, path)
		return isNeeded || slices.Contains(launch.Secrets, path)
	})
}

// findBubblewrap chooses as the CLI does: the system's, or else the one that comes with it. It returns "" if there is neither.
func findBubblewrap(launch agent.Launch) string {
	if path, err := launch.Find("bwrap"); err == nil {
		return path
	}
	if bundled := filepath.Join(config.RealPath(launch.Program), "../../codex-resources/bwrap"); agent.Exists(bundled) {
		return bundled
	}
	return ""
}

// mountPoints returns the folders that the sandbox keeps commands from creating.
func mountPoints(dir string) []process.MountPoint {
	var points []process.MountPoint
	for _, name := range []string{".agents", ".aws", ".codex", ".git"} {
		points = append(points, process.MountPoint{Path: filepath.Join(dir, name), Folder: true})
	}
	return points
}
