package codex

import (
	"cmp"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/egress"
)

// Account implements agent.Adapter.
func (Adapter) Account(host agent.Host) agent.Account {
	user, err := readUser(host)
	account := agent.Account{Login: user.login, Env: user.host.Pick(user.secretVariables()...), Files: user.files}
	if !host.Confined() {
		maps.Copy(account.Env, agent.Host{Env: user.dotEnv}.Pick(egress.Variables()...))
		account.GuidanceDirs = []string{user.dir}
		account.Warnings = []string{user.servers.Missing(host, filepath.Join(user.dir, "config.toml"))}
	}
	switch {
	case err != nil:
		account.Problem = err.Error()
	case user.login != "":
		// Nothing is missing.
	case host.Confined():
		account.Problem = "no key: set OPENAI_API_KEY"
	case user.usesKeyring:
		account.Problem = `a login in the keyring serves only your own Codex folder: set cli_auth_credentials_store = "file" ` +
			"in its config.toml and run `codex login`, or set OPENAI_API_KEY"
	default:
		account.Problem = "not signed in: run `codex login`, or set OPENAI_API_KEY"
	}
	return account
}

// keyCheck implements agent.ModelAPI.KeyCheck.
func keyCheck(env map[string]string) agent.KeyCheck {
	variable := firstKeyVariable(agent.Host{Env: env})
	header := http.Header{"Authorization": {"Bearer " + env[variable]}}
	for name, headerVariable := range headerVariables() {
		if value := env[headerVariable.(string)]; value != "" {
			header.Set(name, value)
		}
	}
	return agent.KeyCheck{Variable: variable, Header: header, ListPath: "/models", ModelPath: "/responses"}
}

// userConfig is what is taken from the user's own Codex: how it reaches its model, and what it tells that.
type userConfig struct {
	// dir is the user's own CODEX_HOME, and saved their whole config.toml. Both are empty for a confined CLI.
	dir   string
	saved table
	// host has the variables of the user's .env laid over its own, as the CLI would have.
	host    agent.Host
	dotEnv  map[string]string
	servers agent.UserServers
	// login names the credentials for people. It is empty if there are none.
	login string
	// authFile is the user's saved login, if there is one.
	authFile    string
	usesKeyring bool
	provider    provider
	settings    table
	// awsVariables are what the CLI needs for Bedrock.
	awsVariables map[string]string
	// files are those whose change makes this configuration stale.
	files []string
}

// provider is a model provider. The zero provider is the CLI's default one.
type provider struct {
	name string
	// definition is nil for a provider that is built into the CLI.
	definition table
}

// userConfigDir returns the folder of the user's own CLI.
func userConfigDir(host agent.Host) string {
	return cmp.Or(host.Env["CODEX_HOME"], filepath.Join(host.UserHome, homeDir))
}

// readUser reads the user's configuration. With an error, it returns only the files that it tried.
func readUser(host agent.Host) (userConfig, error) {
	user := userConfig{host: host}
	var saved table
	if !host.Confined() {
		dir := userConfigDir(host)
		configPath := filepath.Join(dir, "config.toml")
		authPath := filepath.Join(dir, "auth.json")
		envPath := filepath.Join(dir, ".env")
		user.dir = dir
		user.files = []string{configPath, authPath, envPath}
		if err := agent.ReadSettings(configPath, toml.Unmarshal, &saved); err != nil {
			return user, err
		}
		user.saved = saved
		user.dotEnv = agent.ReadDotEnv(envPath)
		host.Env = maps.Clone(host.Env)
		maps.Copy(host.Env, user.dotEnv)
		user.host = host
		servers, _ := saved["mcp_servers"].(table)
		user.servers = host.ChooseServers(servers)
		if agent.Exists(authPath) {
			user.authFile = authPath
		}
	}
	user.settings = agent.Only(saved,
		"model", "model_reasoning_effort", "model_reasoning_summary", "model_verbosity",
		"model_context_window", "model_auto_compact_token_limit", "model_catalog_json", "service_tier",
		"openai_base_url", "chatgpt_base_url", "forced_login_method", "forced_chatgpt_workspace_id", "personality")
	if file, ok := saved["model_instructions_file"].(string); ok {
		if inHome, ok := strings.CutPrefix(file, "~/"); ok {
			file = filepath.Join(host.UserHome, inHome)
		} else if !filepath.IsAbs(file) {
			file = filepath.Join(user.dir, file)
		}
		user.settings["model_instructions_file"] = file
	}
	store := saved["cli_auth_credentials_store"]
	user.usesKeyring = store == "keyring" || store == "auto"

	// The bare CLI ignores OPENAI_API_KEY, so the user's provider and login come before it.
	chosen := chosenProvider(saved)
	key := firstKeyVariable(host)
	switch {
	case host.Env[config.CodexProviderVariable] != "":
		user.useBedrock(host)
	case chosen.name != "":
		user.login = "your model provider " + chosen.name
		user.provider = chosen
		if chosen.definition == nil {
			user.settings["model_provider"] = chosen.name
		}
	case user.authFile != "":
		user.login = "your Codex login"
	case key != "":
		user.login = key
		user.provider = providerForKey(key, host, saved)
	}
	return user, nil
}

// instructions returns what the user's settings add to the system prompt.
func (u userConfig) instructions() string {
	text, _ := u.saved["developer_instructions"].(string)
	return text
}

// chosenProvider returns the provider that the user's config.toml selects.
func chosenProvider(saved table) provider {
	name, _ := saved["model_provider"].(string)
	if name == "" || name == "openai" {
		return provider{}
	}
	definitions, _ := saved["model_providers"].(table)
	definition, _ := definitions[name].(table)
	return provider{name: name, definition: definition}
}

// providerForKey defines a provider that reads its key from that variable.
func providerForKey(variable string, host agent.Host, saved table) provider {
	configuredURL, _ := saved["openai_base_url"].(string)
	baseURL := cmp.Or(host.Env["OPENAI_BASE_URL"], configuredURL, defaultURL)
	title := "OpenAI-compatible"
	if cmp.Or(host.ModelURL, baseURL) == defaultURL {
		title = "OpenAI" // Under this name the CLI has the server compact a conversation, which few other servers can.
	}
	return provider{
		name: "agentshim",
		definition: table{
			"name":             title,
			"base_url":         baseURL,
			"wire_api":         "responses",
			"env_key":          variable,
			"env_http_headers": headerVariables(),
		},
	}
}

// headerVariables returns, by the name of a header, the variable whose value is sent in it.
func headerVariables() table {
	return table{"OpenAI-Organization": "OPENAI_ORGANIZATION", "OpenAI-Project": "OPENAI_PROJECT"}
}

func keyVariables() []string { return []string{"OPENAI_API_KEY", "CODEX_API_KEY"} }

// firstKeyVariable returns the name of the first variable that holds a key, or "".
func firstKeyVariable(host agent.Host) string {
	for _, name := range keyVariables() {
		if host.Env[name] != "" {
			return name
		}
	}
	return ""
}

// secretVariables returns the names of the variables that the provider and the user's MCP servers read.
// The CLI gets them, and its commands must not.
func (u userConfig) secretVariables() []string {
	names := append(slices.Collect(maps.Keys(u.awsVariables)), variablesOf(u.provider.definition)...)
	for _, server := range u.servers {
		definition, _ := server.(table)
		names = append(names, variablesOf(definition)...)
	}
	slices.Sort(names)
	return slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, "SHIM_") })
}

// variablesOf returns the names of the variables that a provider's or a server's definition refers to.
func variablesOf(definition table) []string {
	headers, _ := definition["env_http_headers"].(table)
	passed, _ := definition["env_vars"].([]any)
	keys := []any{definition["env_key"], definition["bearer_token_env_var"]}
	var names []string
	for _, value := range slices.Concat(slices.Collect(maps.Values(headers)), passed, keys) {
		if name, ok := value.(string); ok {
			names = append(names, name)
		}
	}
	return names
}
