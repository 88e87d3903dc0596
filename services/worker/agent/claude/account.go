package claude

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"

	"github.com/agentshim/agentshim/services/worker/agent"
)

// user is what is taken from the user's own Claude Code: how it signs in and which model it uses.
type user struct {
	env      map[string]string
	settings map[string]any
	loggedIn bool
	files    []string
}

func readUser(host agent.Host) (user, error) {
	if host.Confined() {
		return user{env: ownVariables(host)}, nil
	}
	custom := host.Env["CLAUDE_CONFIG_DIR"]
	dir := cmp.Or(custom, filepath.Join(host.UserHome, configDir))
	settingsFile := filepath.Join(dir, "settings.json")
	credentials := filepath.Join(dir, ".credentials.json")
	var settings map[string]any
	var state struct {
		ConsoleKey   string `json:"primaryApiKey"`
		OAuthAccount any    `json:"oauthAccount"` // the only sign of a login that lies in a keychain
	}
	err := errors.Join(
		agent.ReadSettings(settingsFile, agent.UnmarshalJSONC, &settings),
		agent.ReadSettings(filepath.Join(cmp.Or(custom, host.UserHome), ".claude.json"), agent.UnmarshalJSONC, &state))

	host.Env = maps.Clone(host.Env)
	fromSettings, _ := settings["env"].(map[string]any)
	for name, value := range fromSettings {
		host.Env[name] = fmt.Sprint(value)
	}
	u := user{
		env:      ownVariables(host),
		settings: agent.Only(settings, "apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "forceLoginMethod", "forceLoginOrgUUID", "model", "modelOverrides", "effortLevel"),
		loggedIn: state.OAuthAccount != nil || agent.Exists(credentials),
		files:    []string{settingsFile, credentials},
	}
	if state.ConsoleKey != "" && u.explicitLogin() == "" {
		u.env["ANTHROPIC_API_KEY"] = state.ConsoleKey
	}
	// The config folder is ours, while the login and its refresh lock stay where they are. A copy
	// would break, since a refresh token works once. Empty means the CLI's usual place.
	u.env["CLAUDE_SECURESTORAGE_CONFIG_DIR"] = custom
	return u, err
}

// ownVariables leaves out what a Claude Code that started us has set for its own children.
func ownVariables(host agent.Host) map[string]string {
	names := []string{
		"ANTHROPIC_*", "CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_USE_*", "CLAUDE_CODE_SKIP_*", "CLAUDE_CODE_MAX_*",
		"CLAUDE_CODE_CLIENT_*", "CLAUDE_CODE_SUBAGENT_MODEL", "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS",
		"API_TIMEOUT_MS", "MAX_THINKING_TOKENS", "DISABLE_PROMPT_CACHING", "BASH_DEFAULT_TIMEOUT_MS", "BASH_MAX_TIMEOUT_MS",
	}
	if host.Env["CLAUDE_CODE_USE_BEDROCK"] != "" {
		names = append(names, "AWS_*")
	}
	if host.Env["CLAUDE_CODE_USE_VERTEX"] != "" {
		names = append(names, "CLOUD_ML_REGION", "VERTEX_REGION_*", "GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_PROJECT")
	}
	return host.Pick(names...)
}

// explicitLogin names what outranks a login, in the CLI's own order.
func (u user) explicitLogin() string {
	for _, name := range []string{"CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"} {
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

// Account implements agent.Adapter.
func (Adapter) Account(host agent.Host) agent.Account {
	u, err := readUser(host)
	account := agent.Account{Login: u.explicitLogin(), Env: u.env, Files: u.files}
	switch {
	case err != nil:
		account.Problem = err.Error()
	case account.Login != "":
	case u.loggedIn:
		account.Login = "your Claude login"
	case host.Confined():
		account.Problem = "no key: set ANTHROPIC_API_KEY, or CLAUDE_CODE_OAUTH_TOKEN from `claude setup-token`"
	default:
		account.Problem = "not signed in: run `claude auth login`, or set ANTHROPIC_API_KEY"
	}
	return account
}
