package codex

import (
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// The names of our two profiles for the CLI's sandbox.
const (
	readProfile = "agentshim-read"
	editProfile = "agentshim-edit"
)

// permissionProfiles defines the two profiles, for config.toml.
func permissionProfiles(launch agent.Launch) table {
	paths := table{
		launch.Home:  "read", // The home holds these very settings, and may lie inside a writable folder.
		":slash_tmp": "read", // The CLI would let every command write to /tmp, where other projects may lie.
	}
	if launch.History != "" {
		paths[launch.History] = "read" // This may lie inside a writable folder too.
	}
	if !launch.Unrestricted() && !launch.Sandbox.Nests { // If it nests, commandLine hides the secrets.
		for _, secret := range launch.Secrets {
			if agent.Exists(secret) {
				paths[secret] = "deny"
			}
		}
	}
	return table{
		readProfile: table{"extends": ":read-only", "filesystem": paths},
		editProfile: table{"extends": ":workspace", "filesystem": paths},
	}
}

// threadPermission is the part of a thread's settings that says what its tools may do. It has a Profile or a Sandbox.
type threadPermission struct {
	Profile        string        `json:"permissions,omitempty"`
	Sandbox        sandboxPolicy `json:"sandboxPolicy,omitzero"`
	ApprovalPolicy string        `json:"approvalPolicy"`
}

type sandboxPolicy struct {
	Type          string `json:"type"`
	NetworkAccess string `json:"networkAccess,omitempty"`
}

// permissionFor returns the settings for a launch's permission. Under a profile, the CLI asks before
// it goes beyond that. We always decline, but each refusal can then be reported.
func permissionFor(launch agent.Launch) threadPermission {
	switch {
	case launch.Confined():
		// The worker's sandbox is enough. The CLI's own needs user namespaces, which a pod lacks.
		return threadPermission{Sandbox: sandboxPolicy{Type: "externalSandbox", NetworkAccess: "enabled"}, ApprovalPolicy: "never"}
	case launch.Permission == job.Full:
		return threadPermission{Sandbox: sandboxPolicy{Type: "dangerFullAccess"}, ApprovalPolicy: "never"}
	case launch.Permission == job.Edit:
		return threadPermission{Profile: editProfile, ApprovalPolicy: "on-request"}
	}
	return threadPermission{Profile: readProfile, ApprovalPolicy: "on-request"}
}
