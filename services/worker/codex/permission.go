package codex

import (
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

const (
	readProfile = "agentshim-read"
	editProfile = "agentshim-edit"
)

// profiles returns the settings for the CLI's two sandboxes, with our secrets hidden in both.
func profiles(launch agent.Launch) object {
	hidden := object{}
	for _, secret := range launch.Secrets {
		if !launch.Confined() && agent.Exists(secret) {
			hidden[secret] = "deny"
		}
	}
	return object{
		"default_permissions": readProfile,
		"permissions": object{
			readProfile: object{"extends": ":read-only", "filesystem": hidden},
			editProfile: object{"extends": ":workspace", "filesystem": hidden},
		},
	}
}

// setPermission adds the launch's permission to the parameters of a turn.
func setPermission(params object, launch agent.Launch) {
	switch {
	case launch.Confined():
		// The CLI's own sandbox needs user namespaces, which a pod lacks.
		params["sandboxPolicy"], params["approvalPolicy"] = object{"type": "externalSandbox", "networkAccess": "enabled"}, "never"
	case launch.Permission == job.Full:
		params["sandboxPolicy"], params["approvalPolicy"] = object{"type": "dangerFullAccess"}, "never"
	case launch.Permission == job.Edit:
		// Asked rather than never, so that each refusal can be reported.
		params["permissions"], params["approvalPolicy"] = editProfile, "on-request"
	default:
		params["permissions"], params["approvalPolicy"] = readProfile, "on-request"
	}
}
