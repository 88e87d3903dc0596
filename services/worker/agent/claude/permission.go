package claude

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// permissionMode returns the CLI's mode for a permission. In either mode the CLI allows what its
// own rules allow, and asks us about the rest.
func permissionMode(permission job.Permission) string {
	if permission == job.Read {
		return "default"
	}
	return "acceptEdits"
}

// permissionRules is "permissions" in the CLI's settings.
type permissionRules struct {
	Deny []string `json:"deny"`
	Ask  []string `json:"ask,omitempty"`
}

// permissionRulesFor returns the rules for a CLI that the worker does not confine.
func permissionRulesFor(launch agent.Launch) permissionRules {
	var rules permissionRules
	for _, secret := range launch.Secrets {
		path := rulePath(secret)
		rules.Deny = append(rules.Deny, "Read("+path+")", "Read("+path+"/**)", "Edit("+path+")", "Edit("+path+"/**)")
	}
	if launch.History != "" {
		rules.Deny = append(rules.Deny, "Edit("+rulePath(launch.History)+"/**)")
	}
	if launch.Permission == job.Read {
		// For an isolated subagent, the CLI itself would add a branch and a worktree.
		rules.Deny = append(rules.Deny, "Agent(isolation:*)")
	}
	if !launch.Unrestricted() && !usesOwnSandbox(launch) {
		// Nothing would confine a command, so the CLI must ask even about those that it takes for harmless.
		rules.Ask = []string{"Bash"}
	}
	return rules
}

// rulePath writes an absolute path as the CLI's rules do: /x as //x, and C:\x as //c/x.
func rulePath(path string) string {
	drive := filepath.VolumeName(path)
	if drive == "" {
		return "/" + path
	}
	return "//" + strings.ToLower(strings.TrimSuffix(drive, ":")) + filepath.ToSlash(path[len(drive):])
}

// allows answers the CLI's question whether a tool may run.
func allows(launch agent.Launch, tool string) bool {
	if launch.Permission == job.Read && slices.Contains([]string{"Edit", "Write", "NotebookEdit"}, tool) {
		return false
	}
	// The only MCP servers are the operator's, and those of a repository that the operator trusts.
	return launch.Unrestricted() || tool == "WebSearch" || strings.HasPrefix(tool, "mcp__")
}
