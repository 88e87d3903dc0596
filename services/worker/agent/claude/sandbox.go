package claude

import (
	"context"
	"path/filepath"
	"runtime"

	"github.com/agentshim/agentshim/services/worker/git/shadow"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/process"
)

// CheckSandbox implements agent.Adapter.
func (Adapter) CheckSandbox(ctx context.Context, probe agent.Launch) agent.Sandbox {
	const refused = "its shell commands are refused unless the permission is full, because "
	switch {
	case runtime.GOOS == "windows":
		return agent.Sandbox{Problem: refused + "it has no sandbox on Windows: use WSL for one"}
	case runtime.GOOS == "darwin", linuxSandboxWorks(ctx, probe):
		return agent.Sandbox{}
	}
	return agent.Sandbox{
		Problem: refused + "its sandbox needs bubblewrap, socat and user namespaces: install the two, or set SHIM_ISOLATION=context",
	}
}

func linuxSandboxWorks(ctx context.Context, probe agent.Launch) bool {
	if _, err := probe.Find("socat"); err != nil {
		return false
	}
	bwrap, err := probe.Find("bwrap")
	if err != nil {
		return false
	}
	_, err = probe.Output(ctx, nil, bwrap, "--ro-bind", "/", "/", "--unshare-net", "--unshare-pid", "--proc", "/proc", "true")
	return err == nil
}

// usesOwnSandbox reports whether the CLI's own sandbox is needed, and works.
func usesOwnSandbox(launch agent.Launch) bool {
	return !launch.Unrestricted() && launch.Sandbox.Problem == ""
}

// sandboxSettings is "sandbox" in the CLI's settings.
type sandboxSettings struct {
	Enabled                  bool `json:"enabled"`
	FailIfUnavailable        bool `json:"failIfUnavailable"`
	AllowUnsandboxedCommands bool `json:"allowUnsandboxedCommands"`
	AutoAllowBash            bool `json:"autoAllowBashIfSandboxed"`
	Filesystem               struct {
		DenyRead  []string `json:"denyRead"`
		DenyWrite []string `json:"denyWrite,omitempty"`
	} `json:"filesystem"`
}

func sandboxSettingsFor(launch agent.Launch) sandboxSettings {
	settings := sandboxSettings{Enabled: true, FailIfUnavailable: true, AutoAllowBash: true}
	settings.Filesystem.DenyRead = launch.Secrets
	if launch.Permission == job.Read {
		settings.Filesystem.DenyWrite = []string{launch.Dir}
	}
	if launch.History != "" {
		settings.Filesystem.DenyWrite = append(settings.Filesystem.DenyWrite, launch.History)
	}
	return settings
}

// mountPoints returns the paths that the sandbox keeps commands from creating. It makes an empty
// file for each, also where the name is a folder's.
func mountPoints(dir string) []process.MountPoint {
	var points []process.MountPoint
	add := func(folder string, names ...string) {
		for _, name := range names {
			points = append(points, process.MountPoint{Path: filepath.Join(folder, name)})
		}
	}
	add(dir,
		".bash_profile", ".bashrc", ".gitconfig", ".gitmodules", ".idea", ".mcp.json",
		".profile", ".ripgreprc", ".vscode", ".zprofile", ".zshrc")
	add(filepath.Join(dir, configDir),
		"agents", "commands", "hooks", "launch.json", "loop.md", "output-styles", "routines",
		"scheduled_tasks.json", "settings.json", "settings.local.json", "skills", "workflows")
	add(shadow.CommonDir(dir), "config.lock")
	return points
}
