package codex

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/process"
)

const (
	readProfile = "agentshim-read"
	editProfile = "agentshim-edit"
)

// CheckSandbox implements agent.Adapter.
func (Adapter) CheckSandbox(ctx context.Context, probe agent.Launch) agent.Sandbox {
	if probe.WriteFile(homeDir+"/config.toml", nil) == nil {
		for _, nests := range []bool{findBubblewrap(probe) != "", false} {
			probe.Sandbox.Nests = nests
			if _, err := probe.Output(ctx, environment(probe), command(probe, "sandbox", "--", "true")...); err == nil {
				return probe.Sandbox
			}
		}
	}
	return agent.Sandbox{Problem: "it runs only with the permission full, because its sandbox cannot start here " +
		"(`codex sandbox -- true` fails): allow user namespaces, or set SHIM_ISOLATION=context"}
}

// command runs the CLI, where that is possible, in a view of the disk without our secrets.
// A rule of its own hides them too, but makes it start a sandbox for each file that it looks for,
// which on Linux costs 200 ms a turn.
func command(launch agent.Launch, args ...string) []string {
	var wrapper []string
	if launch.Sandbox.Nests {
		wrapper = []string{findBubblewrap(launch), "--dev-bind", "/", "/"}
		for _, secret := range launch.Secrets {
			if info, err := os.Stat(secret); err == nil && info.IsDir() {
				wrapper = append(wrapper, "--tmpfs", secret)
			} else if err == nil {
				wrapper = append(wrapper, "--ro-bind", os.DevNull, secret)
			}
		}
	}
	return slices.Concat(wrapper, []string{launch.Program}, args)
}

// findBubblewrap chooses as the CLI does: the system's, or else its own.
func findBubblewrap(launch agent.Launch) string {
	if path, err := launch.Find("bwrap"); err == nil {
		return path
	}
	if bundled := filepath.Join(config.RealPath(launch.Program), "../../codex-resources/bwrap"); agent.Exists(bundled) {
		return bundled
	}
	return ""
}

// profiles returns the settings for the CLI's two sandboxes.
func profiles(launch agent.Launch) object {
	// The home holds these very settings, and may lie inside a writable folder.
	// The CLI would also let every command write to /tmp, where other projects may lie.
	paths := object{launch.Home: "read", ":slash_tmp": "read"}
	for _, secret := range launch.Secrets {
		if !launch.Unrestricted() && !launch.Sandbox.Nests && agent.Exists(secret) {
			paths[secret] = "deny"
		}
	}
	return object{
		"default_permissions": readProfile,
		"permissions": object{
			readProfile: object{"extends": ":read-only", "filesystem": paths},
			editProfile: object{"extends": ":workspace", "filesystem": paths},
		},
	}
}

func mountPoints(dir string) (points []process.MountPoint) {
	for _, name := range []string{".agents", ".aws", ".codex", ".git"} {
		points = append(points, process.MountPoint{Path: filepath.Join(dir, name), Folder: true})
	}
	return points
}

// setPermission adds the launch's permission to the thread's settings.
func setPermission(params object, launch agent.Launch) {
	switch {
	case launch.Confined():
		// The CLI's own sandbox needs user namespaces, which a pod lacks.
		params["sandboxPolicy"] = object{"type": "externalSandbox", "networkAccess": "enabled"}
		params["approvalPolicy"] = "never"
	case launch.Permission == job.Full:
		params["sandboxPolicy"] = object{"type": "dangerFullAccess"}
		params["approvalPolicy"] = "never"
	case launch.Permission == job.Edit:
		// Asked rather than never, so that each refusal can be reported.
		params["permissions"] = editProfile
		params["approvalPolicy"] = "on-request"
	default:
		params["permissions"] = readProfile
		params["approvalPolicy"] = "on-request"
	}
}
