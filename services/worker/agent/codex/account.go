package codex

import (
	"cmp"
	"maps"
	"path/filepath"

	"github.com/pelletier/go-toml/v2"

	"github.com/agentshim/agentshim/services/worker/agent"
)

// user is what is taken from the user's own Codex: how it signs in and which model it uses.
type user struct {
	settings object
	// authFile is the user's login, if there is one.
	authFile string
	// provider is nil for the CLI's built-in ones.
	providerName string
	provider     object
	login        string
	files        []string
	inKeyring    bool
}

func readUser(host agent.Host) (user, error) {
	var u user
	all := object{}
	if !host.Confined() {
		dir := cmp.Or(host.Env["CODEX_HOME"], filepath.Join(host.UserHome, homeDir))
		configFile := filepath.Join(dir, "config.toml")
		authFile := filepath.Join(dir, "auth.json")
		u.files = []string{configFile, authFile}
		if err := agent.ReadSettings(configFile, toml.Unmarshal, &all); err != nil {
			return u, err
		}
		if agent.Exists(authFile) {
			u.authFile = authFile
		}
	}
	u.settings = agent.Only(all, "model", "model_reasoning_effort", "model_reasoning_summary", "model_verbosity",
		"model_context_window", "model_auto_compact_token_limit", "model_catalog_json", "service_tier",
		"openai_base_url", "chatgpt_base_url", "forced_login_method", "forced_chatgpt_workspace_id")
	u.inKeyring = all["cli_auth_credentials_store"] == "keyring" || all["cli_auth_credentials_store"] == "auto"
	chosen, _ := all["model_provider"].(string)
	providers, _ := all["model_providers"].(object)

	// The bare CLI ignores OPENAI_API_KEY, so the user's provider and login come first.
	switch key := keyVariable(host); {
	case chosen != "" && chosen != "openai":
		u.login = "your model provider " + chosen
		u.providerName = chosen
		u.provider, _ = providers[chosen].(object)
		if u.provider == nil {
			u.settings["model_provider"] = chosen
		}
	case u.authFile != "":
		u.login = "your Codex login"
	case key != "":
		configured, _ := all["openai_base_url"].(string)
		u.login = key
		u.providerName = "agentshim"
		u.provider = keyProvider(key, cmp.Or(host.Env["OPENAI_BASE_URL"], configured))
		if cmp.Or(host.ModelURL, u.provider["base_url"].(string)) == defaultURL {
			u.provider["name"] = "OpenAI" // under this name the CLI has the server compact a conversation, which few others can
		}
	}
	return u, nil
}

func keyProvider(keyVariable, baseURL string) object {
	return object{
		"name": "OpenAI-compatible", "base_url": cmp.Or(baseURL, defaultURL), "wire_api": "responses", "env_key": keyVariable,
		"env_http_headers": object{"OpenAI-Organization": "OPENAI_ORGANIZATION", "OpenAI-Project": "OPENAI_PROJECT"},
	}
}

func keyVariable(host agent.Host) string {
	for _, name := range []string{"OPENAI_API_KEY", "CODEX_API_KEY"} {
		if host.Env[name] != "" {
			return name
		}
	}
	return ""
}

// secretVariables are those that the provider reads, and that its commands must not get.
func (u user) secretVariables() (names []string) {
	headers, _ := u.provider["env_http_headers"].(object)
	all := object{"": u.provider["env_key"]}
	maps.Copy(all, headers)
	for _, variable := range all {
		if name, ok := variable.(string); ok {
			names = append(names, name)
		}
	}
	return names
}

// Account implements agent.Adapter.
func (Adapter) Account(host agent.Host) agent.Account {
	u, err := readUser(host)
	account := agent.Account{Login: u.login, Env: host.Pick(u.secretVariables()...), Files: u.files}
	switch {
	case err != nil:
		account.Problem = err.Error()
	case u.login != "":
	case host.Confined():
		account.Problem = "no key: set OPENAI_API_KEY"
	case u.inKeyring:
		account.Problem = `a login in the keyring serves only your own Codex folder: set cli_auth_credentials_store = "file" ` +
			"in its config.toml and run `codex login`, or set OPENAI_API_KEY"
	default:
		account.Problem = "not signed in: run `codex login`, or set OPENAI_API_KEY"
	}
	return account
}
