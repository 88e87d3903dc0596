package claude

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
	"github.com/agentshim/agentshim/services/worker/git/shadow"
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
	return launch.NeedsOwnSandbox() && launch.Sandbox.Problem == ""
}

// sandboxSettings is "sandbox" in the CLI's settings.
type sandboxSettings struct {
	Enabled                  bool `json:"enabled"`
	FailIfUnavailable        bool `json:"failIfUnavailable"`
	AllowUnsandboxedCommands bool `json:"allowUnsandboxedCommands"`
	AutoAllowBash            bool `json:"autoAllowBashIfSandboxed"`
	Filesystem               struct {
		AllowWrite []string `json:"allowWrite,omitempty"`
		DenyRead   []string `json:"denyRead"`
		DenyWrite  []string `json:"denyWrite,omitempty"`
	} `json:"filesystem"`
	Network struct {
		AllowedDomains []string `json:"allowedDomains,omitempty"`
		// AllowLocalBinding is for macOS, where it also lets commands reach this machine's ports.
		AllowLocalBinding bool `json:"allowLocalBinding,omitempty"`
	} `json:"network"`
}

func sandboxSettingsFor(launch agent.Launch) sandboxSettings {
	rules := launch.Rules
	settings := sandboxSettings{Enabled: true, FailIfUnavailable: true, AutoAllowBash: true}
	settings.Filesystem.AllowWrite = append([]string{rules.Temp}, rules.Write...)
	settings.Filesystem.DenyRead = launch.Hidden()
	settings.Filesystem.DenyWrite = slices.Clone(rules.Protect)
	if launch.Permission == job.Read {
		settings.Filesystem.DenyWrite = []string{launch.Dir}
	}
	if launch.History != "" {
		settings.Filesystem.DenyWrite = append(settings.Filesystem.DenyWrite, launch.History)
	}
	settings.Network.AllowedDomains = rules.Hosts()
	settings.Network.AllowLocalBinding = launch.Permission == job.Edit
	return settings
}

// ownSandboxVariables returns those for a CLI that uses its own sandbox.
func ownSandboxVariables(ctx context.Context, launch agent.Launch) (map[string]string, error) {
	const setupFile = configDir + "/command-setup.sh"
	var setup strings.Builder
	for _, name := range slices.Sorted(maps.Keys(launch.Rules.Env)) {
		if value := launch.Rules.Env[name]; value == "" {
			fmt.Fprintf(&setup, "unset %s\n", shellescape.Quote(name))
		} else {
			fmt.Fprintf(&setup, "export %s=%s\n", shellescape.Quote(name), shellescape.Quote(value))
		}
	}
	gitConfig, err := writeGitConfig(ctx, launch)
	env := map[string]string{"CLAUDE_ENV_FILE": filepath.Join(launch.Home, setupFile), "GIT_CONFIG_GLOBAL": gitConfig}
	return env, errors.Join(err, launch.WriteFile(setupFile, []byte(setup.String())))
}

// writeGitConfig returns the path of global settings that are the user's, except that git also ignores the sandbox's litter.
// Unless git does, the CLI adds a line to the user's own ignore file.
func writeGitConfig(ctx context.Context, launch agent.Launch) (string, error) {
	const (
		configFile = configDir + "/gitconfig"
		ignoreFile = configDir + "/gitignore"
	)
	gitDir := filepath.Join(cmp.Or(launch.Environment["XDG_CONFIG_HOME"], filepath.Join(launch.UserHome, ".config")), "git")
	var named string
	if git, err := launch.Find("git"); err == nil {
		named, _ = launch.Output(ctx, nil, git, "config", "--global", "--includes", "--path", "core.excludesFile") // It may be unset.
	}
	ignored, _ := config.ReadText(cmp.Or(strings.TrimSpace(named), filepath.Join(gitDir, "ignore"))) // It may be missing.
	ignored += "\n**/" + scratchDir + "/\n"
	for _, point := range mountPoints(launch.Dir) {
		name, err := filepath.Rel(cmp.Or(launch.Rules.Top, launch.Dir), point.Path)
		if err == nil && !point.Folder && !agent.Exists(point.Path) && runtime.GOOS == "linux" {
			ignored += "/" + name + "\n"
		}
	}
	inHome := filepath.Join(launch.UserHome, ".gitconfig")
	settings := gitcmd.ConfigSection("include", "", "path", filepath.Join(gitDir, "config"), "path", inHome) +
		gitcmd.ConfigSection("core", "", "excludesFile", filepath.Join(launch.Home, ignoreFile))
	err := errors.Join(launch.WriteFile(ignoreFile, []byte(ignored)), launch.WriteFile(configFile, []byte(settings)))
	return filepath.Join(launch.Home, configFile), err
}

// scratchDir is where the CLI prepares its edits, in the workspace, while its sandbox is on.
const scratchDir = configDir + "/.cc-writes"

// mountPoints returns the paths that the sandbox keeps commands from creating. On Linux it makes an empty
// file for each, also where the name is a folder's. The two folders at the end it makes on any system.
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
	for _, folder := range []string{scratchDir, configDir} {
		points = append(points, process.MountPoint{Path: filepath.Join(dir, folder), Folder: true})
	}
	return points
}
