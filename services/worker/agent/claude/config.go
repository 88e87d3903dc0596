package claude

import (
	"encoding/json"
	"maps"

	"github.com/agentshim/agentshim/services/worker/agent"
)

const (
	settingsFile = configDir + "/settings.json"
	serversFile  = configDir + "/servers.json"
	// keepTranscriptsDays is long enough that the CLI never deletes a conversation.
	keepTranscriptsDays = 36500
)

// writeConfig writes the CLI's settings and its MCP servers into the conversation's home.
func writeConfig(launch agent.Launch, user userConfig) error {
	if err := writeJSON(launch, settingsFile, settingsFor(launch, user)); err != nil {
		return err
	}
	return writeJSON(launch, serversFile, mcpConfig(launch.ResolveMCPServers(), user.serversFor(launch)))
}

func writeJSON(launch agent.Launch, name string, value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return launch.WriteFile(name, encoded)
}

// settingsFor returns a map and not a struct, since it carries some of the user's settings over as they are.
func settingsFor(launch agent.Launch, user userConfig) map[string]any {
	settings := map[string]any{
		"disableAllHooks":            !launch.Trusted,
		"disableSkillShellExecution": !launch.Trusted,
		"disableBundledSkills":       true, // They grant tools, and most are for a person at a terminal.
		"cleanupPeriodDays":          keepTranscriptsDays,
	}
	maps.Copy(settings, user.settings)
	if !launch.Confined() {
		settings["permissions"] = permissionRulesFor(launch, user)
	}
	if usesOwnSandbox(launch) {
		settings["sandbox"] = sandboxSettingsFor(launch)
	}
	return settings
}

// mcpServer is an entry of the file that --mcp-config names.
type mcpServer struct {
	Type    string            `json:"type,omitzero"`
	URL     string            `json:"url,omitzero"`
	Headers map[string]string `json:"headers,omitzero"`

	Command string            `json:"command,omitzero"`
	Args    []string          `json:"args,omitzero"`
	Env     map[string]string `json:"env,omitzero"`
}

func mcpConfig(servers []agent.MCPServer, users agent.UserServers) map[string]any {
	byName := map[string]any{}
	maps.Copy(byName, users)
	for _, server := range servers {
		if server.IsRemote() {
			byName[server.Name] = mcpServer{Type: "http", URL: server.URL, Headers: server.Headers}
		} else {
			byName[server.Name] = mcpServer{Command: server.Program, Args: server.Args, Env: server.Env}
		}
	}
	return map[string]any{"mcpServers": byName}
}
