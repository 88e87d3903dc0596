package claude

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// CheckSandbox implements agent.Adapter. On Linux the sandbox is bubblewrap and socat.
func (Adapter) CheckSandbox(ctx context.Context, probe agent.Launch) agent.Sandbox {
	if runtime.GOOS == "darwin" {
		return agent.Sandbox{}
	}
	if runtime.GOOS == "windows" {
		return agent.Sandbox{Problem: "its shell commands are refused unless the permission is full, because it has no sandbox on Windows: use WSL for one"}
	}
	_, socatErr := probe.Find("socat")
	bwrap, err := probe.Find("bwrap")
	if err = errors.Join(err, socatErr); err == nil {
		_, err = probe.Output(ctx, nil, bwrap, "--ro-bind", "/", "/", "--unshare-net", "--unshare-pid", "--proc", "/proc", "true")
	}
	if err != nil {
		return agent.Sandbox{Problem: "its shell commands are refused unless the permission is full, because its sandbox " +
			"needs bubblewrap, socat and user namespaces: install the two, or set SHIM_ISOLATION=context"}
	}
	return agent.Sandbox{}
}

// In either mode the CLI allows what its own rules allow, and asks us about the rest.
func permissionMode(launch agent.Launch) string {
	if launch.Permission == job.Read {
		return "default"
	}
	return "acceptEdits"
}

func settingsFor(launch agent.Launch, fromUser map[string]any) object {
	settings := object{"disableAllHooks": !launch.Trusted, "cleanupPeriodDays": 36500}
	maps.Copy(settings, fromUser)
	if launch.Confined() {
		return settings
	}
	var deny []string
	for _, secret := range launch.Secrets {
		if drive := filepath.VolumeName(secret); drive != "" { // its rules write C:\x as /c/x
			secret = "/" + strings.ToLower(strings.TrimSuffix(drive, ":")) + filepath.ToSlash(secret[len(drive):])
		}
		for _, tool := range []string{"Read", "Edit"} {
			// A rule's path is absolute when it starts with two slashes.
			deny = append(deny, tool+"(/"+secret+")", tool+"(/"+secret+"/**)")
		}
	}
	if launch.Permission == job.Read {
		deny = append(deny, "Agent(isolation:*)") // for which the CLI itself adds a branch and a worktree
	}
	rules := object{"deny": deny}
	settings["permissions"] = rules
	switch {
	case launch.Permission == job.Full:
	case launch.Sandbox.Problem != "":
		rules["ask"] = []string{"Bash"} // even those commands that the CLI would take for harmless
	default:
		filesystem := object{"denyRead": launch.Secrets}
		if launch.Permission == job.Read {
			filesystem["denyWrite"] = []string{launch.Dir}
		}
		settings["sandbox"] = object{
			"enabled": true, "failIfUnavailable": true, "allowUnsandboxedCommands": false,
			"autoAllowBashIfSandboxed": true, "filesystem": filesystem,
		}
	}
	return settings
}

// allows answers the CLI's question whether a tool may run.
func allows(launch agent.Launch, tool string) bool {
	if launch.Permission == job.Read && slices.Contains([]string{"Edit", "Write", "NotebookEdit"}, tool) {
		return false
	}
	// The only MCP servers are the operator's, and those of a repository that the operator trusts.
	return launch.Unrestricted() || tool == "WebSearch" || strings.HasPrefix(tool, "mcp__")
}
