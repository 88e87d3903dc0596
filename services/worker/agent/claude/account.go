package claude

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/guidance"
	"github.com/agentshim/agentshim/services/worker/egress"
)

// Account implements agent.Adapter.
func (Adapter) Account(host agent.Host) agent.Account {
	user, err := readUser(host)
	account := agent.Account{Login: user.explicitLogin(), Env: user.env, Files: user.files}
	if !host.Confined() {
		account.GuidanceDirs = []string{user.dir}
		account.Warnings = []string{user.allServers(host).Missing(host, user.statePath)}
	}
	switch {
	case err != nil:
		account.Problem = err.Error()
	case account.Login != "":
		// A key or a token is enough.
	case user.loggedIn:
		account.Login = "your Claude login"
	case host.Confined():
		account.Problem = "no key: set ANTHROPIC_API_KEY, or CLAUDE_CODE_OAUTH_TOKEN from `claude setup-token`"
	default:
		account.Problem = "not signed in: run `claude auth login`, or set ANTHROPIC_API_KEY"
	}
	return account
}

// keyCheck implements agent.ModelAPI.KeyCheck.
func keyCheck(env map[string]string) agent.KeyCheck {
	header := http.Header{"Anthropic-Version": {"2023-06-01"}}
	variable := userConfig{env: env}.explicitLogin()
	switch variable {
	case "ANTHROPIC_API_KEY":
	case "ANTHROPIC_AUTH_TOKEN":
		header.Set("Authorization", "Bearer "+env[variable])
	case "CLAUDE_CODE_OAUTH_TOKEN":
		header.Set("Authorization", "Bearer "+env[variable])
		header.Set("Anthropic-Beta", oauthBeta)
	default:
		return agent.KeyCheck{}
	}
	if key := env["ANTHROPIC_API_KEY"]; key != "" { // The CLI sends it beside a token too.
		header.Set("X-Api-Key", key)
	}
	maps.Copy(header, customHeaders(env))
	return agent.KeyCheck{Variable: variable, Header: header, ListPath: "/v1/models", ModelPath: "/v1/messages"}
}

func customHeaders(env map[string]string) http.Header {
	return agent.ParseHeaders(strings.Split(env[customHeadersVariable], "\n"))
}

// userConfig is what is taken from the user's own Claude Code: how it reaches its model, and what it tells that.
type userConfig struct {
	// dir is the user's config folder, and statePath their .claude.json. Both are empty for a confined CLI.
	dir       string
	statePath string
	env       map[string]string
	settings  map[string]any
	// denied are the user's rules against tool calls, which can only narrow a turn.
	denied []string
	// servers has the user's MCP servers, and projectServers those for one folder.
	servers        map[string]any
	projectServers map[string]projectState
	// loggedIn says that the user has signed in with `claude auth login`.
	loggedIn bool
	// files are those whose change makes this configuration stale.
	files []string
}

// projectState is what .claude.json has for one folder.
type projectState struct {
	Servers map[string]any `json:"mcpServers"`
}

// serversFor returns those of the user's MCP servers that a launch gets.
func (u userConfig) serversFor(launch agent.Launch) agent.UserServers {
	dir := cmp.Or(launch.Origin, launch.Dir)
	return launch.ChooseServers(u.servers, u.projectServers[guidance.Repository(dir, "")].Servers, u.projectServers[dir].Servers)
}

// allServers returns those that a launch in some folder would get.
func (u userConfig) allServers(host agent.Host) agent.UserServers {
	var defined []map[string]any
	for _, project := range u.projectServers {
		defined = append(defined, project.Servers)
	}
	return host.ChooseServers(append(defined, u.servers)...)
}

// userConfigDir returns the folder of the user's own CLI.
func userConfigDir(host agent.Host) string {
	return cmp.Or(host.Env["CLAUDE_CONFIG_DIR"], filepath.Join(host.UserHome, configDir))
}

// readUser reads the user's configuration. With an error, it still returns all that it could read.
func readUser(host agent.Host) (userConfig, error) {
	if host.Confined() {
		return userConfig{env: cliVariables(host)}, nil
	}
	customDir := host.Env["CLAUDE_CONFIG_DIR"]
	dir := userConfigDir(host)
	settingsPath := filepath.Join(dir, "settings.json")
	credentialsPath := filepath.Join(dir, ".credentials.json")
	statePath := filepath.Join(cmp.Or(customDir, host.UserHome), ".claude.json")

	var settings map[string]any
	settingsErr := agent.ReadSettings(settingsPath, agent.UnmarshalJSONC, &settings)
	var state struct {
		ConsoleKey string `json:"primaryApiKey"`
		// OAuthAccount is the only sign of a login that lies in a keychain.
		OAuthAccount any                     `json:"oauthAccount"`
		Servers      map[string]any          `json:"mcpServers"`
		Projects     map[string]projectState `json:"projects"`
	}
	stateErr := agent.ReadSettings(statePath, agent.UnmarshalJSONC, &state)

	user := userConfig{
		dir:       dir,
		statePath: statePath,
		env:       cliVariables(withSettingsEnv(host, settings)),
		settings: agent.Only(settings,
			"apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "forceLoginMethod", "forceLoginOrgUUID",
			"model", "modelOverrides", "effortLevel", "alwaysThinkingEnabled",
			"language", "outputStyle", "attribution", "includeCoAuthoredBy", "includeGitInstructions", "skillOverrides"),
		denied:         deniedCalls(settings),
		servers:        state.Servers,
		projectServers: state.Projects,
		loggedIn:       state.OAuthAccount != nil || agent.Exists(credentialsPath),
		files:          []string{settingsPath, credentialsPath},
	}
	maps.Copy(user.env, withSettingsEnv(agent.Host{Env: map[string]string{}}, settings).Pick(egress.Variables()...))
	maps.Copy(user.env, withSettingsEnv(host, settings).Pick(user.allServers(host).Variables()...))
	if state.ConsoleKey != "" && user.explicitLogin() == "" {
		user.env["ANTHROPIC_API_KEY"] = state.ConsoleKey
	}
	// The config folder is ours, while the login and its refresh lock stay where they are. A copy
	// would break, since a refresh token works once. Empty means the CLI's usual place.
	user.env["CLAUDE_SECURESTORAGE_CONFIG_DIR"] = customDir
	return user, errors.Join(settingsErr, stateErr)
}

func deniedCalls(settings map[string]any) []string {
	permissions, _ := settings["permissions"].(map[string]any)
	rules, _ := permissions["deny"].([]any)
	var denied []string
	for _, rule := range rules {
		denied = append(denied, fmt.Sprint(rule))
	}
	return denied
}

// withSettingsEnv returns the host with the "env" of the user's settings laid over its variables.
func withSettingsEnv(host agent.Host, settings map[string]any) agent.Host {
	host.Env = maps.Clone(host.Env)
	variables, _ := settings["env"].(map[string]any)
	for name, value := range variables {
		host.Env[name] = fmt.Sprint(value)
	}
	return host
}

// cliVariables picks the host's variables that configure the CLI. It leaves out those that a
// Claude Code that started us has set for its own children.
func cliVariables(host agent.Host) map[string]string {
	names := []string{
		"ANTHROPIC_*", "CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_USE_*", "CLAUDE_CODE_SKIP_*", "CLAUDE_CODE_MAX_*",
		"CLAUDE_CODE_CLIENT_*", "CLAUDE_CODE_SUBAGENT_MODEL", "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS",
		"API_TIMEOUT_MS", "MAX_THINKING_TOKENS", "DISABLE_PROMPT_CACHING*", "BASH_DEFAULT_TIMEOUT_MS", "BASH_MAX_TIMEOUT_MS",
		"CLAUDE_CODE_API_KEY_HELPER_TTL_MS", "CLAUDE_CODE_EXTRA_BODY", "CLAUDE_CODE_CERT_STORE", "CLAUDE_CODE_PROXY_RESOLVES_HOSTS",
	}
	if config.IsOn(host.Env[useBedrock]) || config.IsOn(host.Env[useMantle]) {
		names = append(names, "AWS_*")
	}
	if config.IsOn(host.Env[useVertex]) {
		names = append(names, "CLOUD_ML_REGION", "VERTEX_REGION_*", "GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_PROJECT")
	}
	if config.IsOn(host.Env[useFoundry]) && !host.Confined() {
		names = append(names, "AZURE_*")
	}
	return host.Pick(names...)
}

// explicitLogin names the credential that the CLI would use in place of a login, or returns "". The order is the CLI's own.
func (u userConfig) explicitLogin() string {
	for _, name := range []string{useBedrock, useMantle, useVertex, useFoundry} {
		if config.IsOn(u.env[name]) {
			return name
		}
	}
	for _, name := range []string{"ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"} {
		if u.env[name] != "" {
			return name
		}
	}
	if u.settings["apiKeyHelper"] != nil {
		return "your apiKeyHelper"
	}
	if u.env["CLAUDE_CODE_OAUTH_TOKEN"] != "" {
		return "CLAUDE_CODE_OAUTH_TOKEN"
	}
	return ""
}

// defaults returns the model and the effort of a turn that names none.
func (u userConfig) defaults() modelChoice {
	model, _ := u.settings["model"].(string)
	effort, _ := u.settings["effortLevel"].(string)
	return modelChoice{model: cmp.Or(u.env["ANTHROPIC_MODEL"], model, "default"), effort: effort}
}
