package acp

import (
	"cmp"
	"path/filepath"

	"github.com/agentshim/agentshim/services/worker/agent"
)

// geminiUser is what is taken from the user's own Gemini CLI: how it signs in and which model it uses.
type geminiUser struct {
	authType, model string
	settingsFile    string
	// loginFiles are those that exist, and envFile is the user's .env if there is one.
	loginFiles []string
	envFile    string
}

func readUser(host agent.Host) (geminiUser, error) {
	var user geminiUser
	if !host.Confined() {
		dir := filepath.Join(cmp.Or(host.Env["GEMINI_CLI_HOME"], host.UserHome), geminiDir)
		user.settingsFile = filepath.Join(dir, "settings.json")
		var settings struct {
			Security struct {
				Auth struct {
					SelectedType string `json:"selectedType"`
				} `json:"auth"`
			} `json:"security"`
			Model any `json:"model"`
		}
		if err := agent.ReadSettings(user.settingsFile, agent.UnmarshalJSONC, &settings); err != nil {
			return user, err
		}
		user.authType = settings.Security.Auth.SelectedType
		model, _ := settings.Model.(object)
		user.model, _ = model["name"].(string)
		for _, name := range []string{"oauth_creds.json", "google_accounts.json", "gemini-credentials.json"} {
			if file := filepath.Join(dir, name); agent.Exists(file) {
				user.loginFiles = append(user.loginFiles, file)
			}
		}
		if file := filepath.Join(dir, ".env"); agent.Exists(file) {
			user.envFile = file
		}
	}
	// As in the bare CLI, the method that the user chose outranks a key in the environment.
	switch {
	case user.authType != "":
	case host.Env["GOOGLE_GENAI_USE_VERTEXAI"] == "true":
		user.authType = "vertex-ai"
	case host.Env["GEMINI_API_KEY"] != "", user.envFile != "":
		user.authType = "gemini-api-key"
	}
	return user, nil
}

// Account implements agent.Adapter.
func (Gemini) Account(host agent.Host) agent.Account {
	user, err := readUser(host)
	account := agent.Account{
		Env: host.Pick("GEMINI_API_KEY*", "GEMINI_MODEL", "GEMINI_CLI_CUSTOM_HEADERS", "GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL",
			"GOOGLE_API_KEY", "GOOGLE_GENAI_*", "GOOGLE_CLOUD_*", "GOOGLE_APPLICATION_CREDENTIALS"),
		Files: append(user.loginFiles, user.settingsFile, user.envFile),
	}
	if host.Confined() && user.authType != "vertex-ai" {
		delete(account.Env, "GOOGLE_API_KEY") // it would reach the agent as it is
	}
	// Otherwise every start runs a second Node process, whose parent ignores signals.
	account.Env["GEMINI_CLI_NO_RELAUNCH"] = "true"
	switch {
	case err != nil:
		account.Problem = err.Error()
	case user.authType == "gemini-api-key" && host.Env["GEMINI_API_KEY"] != "":
		account.Login = "GEMINI_API_KEY"
	case user.authType != "":
		account.Login = "your Gemini login (" + user.authType + ")"
		if user.authType == "oauth-personal" {
			account.Warning = "Google no longer serves personal accounts through Gemini CLI, and Antigravity's agy cannot take its place here: " +
				"unless yours is a company account, choose a Gemini API key in the CLI's /auth"
		}
	case host.Confined():
		account.Problem = "no key: set GEMINI_API_KEY"
	default:
		account.Problem = "not signed in: run `gemini` once and sign in, or set GEMINI_API_KEY"
	}
	return account
}
