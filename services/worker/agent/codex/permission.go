package codex

import (
	"maps"
	"path/filepath"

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
	if launch.Shell != nil {
		return profilesForShell(launch)
	}
	paths := table{
		launch.Home:  "read", // The home holds these very settings, and may lie inside a writable folder.
		":slash_tmp": "read", // The CLI would let every command write to /tmp, where other projects may lie.
	}
	if launch.History != "" {
		paths[launch.History] = "read" // This may lie inside a writable folder too.
	}
	if !launch.Unrestricted() && !launch.Sandbox.Nests { // If it nests, commandLine hides the secrets.
		for _, secret := range launch.Hidden() {
			if agent.Exists(secret) {
				paths[secret] = "deny"
			}
		}
	}
	if launch.NeedsOwnSandbox() && settingsMayHoldKeys(launch) {
		paths[filepath.Join(launch.Home, configFile)] = "deny"
	}
	edit := table{"extends": ":workspace", "filesystem": paths}
	if launch.NeedsOwnSandbox() && launch.Permission == job.Edit {
		edit["filesystem"] = withRules(paths, launch)
		edit["network"] = networkFor(launch.Rules)
	}
	return table{readProfile: table{"extends": ":read-only", "filesystem": paths}, editProfile: edit}
}

// settingsMayHoldKeys reports whether config.toml is worth the time that a rule to deny it costs.
func settingsMayHoldKeys(launch agent.Launch) bool {
	user, _ := readUser(launch.Host) // Start reports a failure.
	return len(user.servers) > 0 || chosenProvider(user.saved).definition != nil
}

// withRules returns a profile's paths with what the launch's rules add to them. The CLI would keep all of .git from commands.
func withRules(paths table, launch agent.Launch) table {
	all := table{}
	for _, path := range append([]string{launch.Rules.Temp}, launch.Rules.Write...) {
		all[path] = "write"
	}
	if gitDir := filepath.Join(launch.Dir, ".git"); agent.IsDir(gitDir) {
		all[gitDir] = "write"
	}
	for _, path := range launch.Rules.Protect {
		all[path] = "read"
	}
	maps.Copy(all, paths)
	return all
}

// networkFor needs the feature network_proxy, without which it would allow every host.
func networkFor(rules agent.Rules) table {
	domains := table{}
	for _, host := range rules.Hosts() {
		domains[host] = "allow"
	}
	return table{"enabled": true, "domains": domains, "allow_local_binding": true}
}

// profilesForShell only describe the worker's sandbox, to the model and to the CLI's check of a patch.
func profilesForShell(launch agent.Launch) table {
	paths := table{":root": "read"}
	for _, path := range append([]string{"/tmp", filepath.Join(launch.Dir, ".git")}, launch.Rules.Write...) {
		paths[path] = "write"
	}
	return table{
		readProfile: table{"extends": ":read-only"},
		editProfile: table{"filesystem": paths, "network": table{"enabled": true}},
	}
}

// threadPermission is the part of a thread's settings that says what its tools may do. It has a Profile or a Sandbox.
type threadPermission struct {
	Profile string        `json:"permissions,omitempty"`
	Sandbox sandboxPolicy `json:"sandboxPolicy,omitzero"`
	// ApprovalPolicy is a name, or a table that says what the CLI may ask about.
	ApprovalPolicy any `json:"approvalPolicy"`
}

type sandboxPolicy struct {
	Type          string `json:"type"`
	NetworkAccess string `json:"networkAccess,omitempty"`
}

// asksOnlyAboutRisk reports whether the CLI is set to refuse by itself whatever would leave the sandbox. It then asks only about
// commands that it finds risky, such as `rm -rf`, and runs them in the sandbox. Otherwise its requests do not tell the two apart.
func asksOnlyAboutRisk(launch agent.Launch) bool {
	return launch.Shell != nil && launch.Permission == job.Edit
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
	case asksOnlyAboutRisk(launch):
		asksAbout := table{"rules": true, "sandbox_approval": false, "mcp_elicitations": false}
		return threadPermission{Profile: editProfile, ApprovalPolicy: table{"granular": asksAbout}}
	case launch.Permission == job.Edit:
		return threadPermission{Profile: editProfile, ApprovalPolicy: "on-request"}
	}
	return threadPermission{Profile: readProfile, ApprovalPolicy: "on-request"}
}
