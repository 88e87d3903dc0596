package codex

import (
	"maps"
	"path/filepath"
	"slices"

	"github.com/pelletier/go-toml/v2"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

const configFile = homeDir + "/config.toml"

// table is a table of config.toml. Maps serve here, since the user's own settings are carried over as they are.
type table = map[string]any

// writeConfig sets up the CLI in the conversation's own home. The user's home would bring its MCP
// servers, hooks, command rules and trusted projects, all of which outrank a turn's permission.
func writeConfig(launch agent.Launch, user userConfig) error {
	forGuidance, err := writeGuidance(launch, user)
	if err != nil {
		return job.AsError(err, job.WorkspaceError)
	}
	settings := settingsFor(launch, user)
	maps.Copy(settings, forGuidance)
	encoded, err := toml.Marshal(settings)
	if err != nil {
		return err
	}
	if err := launch.WriteFile(configFile, encoded); err != nil {
		return err
	}
	if user.authFile == "" {
		return nil
	}
	// The CLI rewrites this file in place when it refreshes the login, so the link holds.
	return launch.Link(homeDir+"/auth.json", user.authFile)
}

func settingsFor(launch agent.Launch, user userConfig) table {
	hiddenFromCommands := append(user.secretVariables(), "CODEX_HOME", "RUST_LOG", tokenURLVariable)
	forCommands := table{}
	for name, value := range launch.Rules.Env {
		if value != "" {
			forCommands[name] = value
		}
	}
	settings := table{
		"analytics":                   table{"enabled": false},
		"check_for_update_on_startup": false,
		"sqlite_home":                 filepath.Join(launch.Home, databaseDir),
		"features": table{
			"hooks":                        launch.Trusted,
			"plugins":                      false,
			"apps":                         false,
			"goals":                        false, // A goal, too, goes on after the turn.
			"memories":                     false,
			"shell_snapshot":               false,
			"unbounded_connection_retries": false,
			"mcp_lazy_stdio_startup":       false, // A server that starts during a turn is killed at its end.
			"skill_mcp_dependency_install": false,
			"network_proxy":                launch.NeedsOwnSandbox() && launch.Permission == job.Edit,
		},
		"allow_login_shell":        false, // A login shell would replace PATH.
		"shell_environment_policy": table{"inherit": "all", "exclude": hiddenFromCommands, "set": forCommands},
		"mcp_servers":              mcpServers(launch.ResolveMCPServers(), user.servers),
		"default_permissions":      readProfile,
		"permissions":              permissionProfiles(launch),
	}
	if launch.Trusted {
		settings["projects"] = table{launch.Dir: table{"trust_level": "trusted"}}
	}
	maps.Copy(settings, user.settings)
	return settings
}

func mcpServers(servers []agent.MCPServer, users agent.UserServers) table {
	byName := table{}
	for name, server := range users {
		definition, _ := server.(table)
		entry := table{"default_tools_approval_mode": "approve"}
		maps.Copy(entry, definition)
		entry["enabled"] = true
		entry["required"] = true
		if entry["command"] != nil {
			passed, _ := entry["env_vars"].([]any)
			entry["env_vars"] = append(slices.Clip(passed), job.TurnVariable)
		}
		byName[name] = entry
	}
	for _, server := range servers {
		entry := table{
			// A required server has started before the thread has, and so counts among the CLI's own processes.
			"required":                    true,
			"default_tools_approval_mode": "approve",
		}
		if server.IsRemote() {
			entry["url"] = server.URL
			entry["http_headers"] = server.Headers
		} else {
			entry["command"] = server.Program
			entry["args"] = server.Args
			entry["env"] = server.Env
			entry["env_vars"] = []string{job.TurnVariable}
		}
		byName[server.Name] = entry
	}
	return byName
}
