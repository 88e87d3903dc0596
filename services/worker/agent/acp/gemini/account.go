package gemini

import (
	"cmp"
	"path/filepath"
	"strings"

	"github.com/agentshim/agentshim/services/worker/agent"
)

// The CLI's names for the ways to sign in.
const (
	authAPIKey   = "gemini-api-key"
	authVertex   = "vertex-ai"
	authPersonal = "oauth-personal"
)

// Account implements agent.Adapter.
func (Adapter) Account(host agent.Host) agent.Account {
	user, err := readUser(host)
	account := agent.Account{
		Env: host.Pick(
			"GEMINI_API_KEY*", "GEMINI_MODEL", "GEMINI_CLI_CUSTOM_HEADERS", urlVariable, "GOOGLE_VERTEX_BASE_URL",
			"GOOGLE_API_KEY", "GOOGLE_GENAI_*", "GOOGLE_CLOUD_*", "GOOGLE_APPLICATION_CREDENTIALS",
		),
		Files: append(user.loginFiles, user.settingsFile, user.envFile),
	}
	if host.Confined() && user.authType != authVertex {
		delete(account.Env, "GOOGLE_API_KEY") // the key proxy does not replace it, so the agent would see the real key
	}
	// Otherwise every start runs a second Node process, whose parent ignores signals.
	account.Env["GEMINI_CLI_NO_RELAUNCH"] = "true"
	switch {
	case err != nil:
		account.Problem = err.Error()
	case user.authType == authAPIKey && host.Env["GEMINI_API_KEY"] != "":
		account.Login = "GEMINI_API_KEY"
	case user.authType != "":
		account.Login = "your Gemini login (" + user.authType + ")"
		if user.authType == authPersonal {
			account.Warning = "Google no longer serves personal accounts through Gemini CLI, " +
				"and Antigravity's agy cannot take its place here: " +
				"unless yours is a company account, choose a Gemini API key in the CLI's /auth"
		}
	case host.Confined():
		account.Problem = "no key: set GEMINI_API_KEY"
	default:
		account.Problem = "not signed in: run `gemini` once and sign in, or set GEMINI_API_KEY"
	}
	return account
}

// keyCheck implements agent.ModelAPI.KeyCheck.
func keyCheck(env map[string]string) agent.KeyCheck {
	const variable = "GEMINI_API_KEY"
	if defaultAuthType(agent.Host{Env: env}, "") != authAPIKey {
		return agent.KeyCheck{}
	}
	header := agent.ParseHeaders(strings.Split(env["GEMINI_CLI_CUSTOM_HEADERS"], ","))
	header.Set("X-Goog-Api-Key", env[variable])
	if env["GEMINI_API_KEY_AUTH_MECHANISM"] == "bearer" {
		header.Set("Authorization", "Bearer "+env[variable])
	}
	models := "/" + cmp.Or(env["GOOGLE_GENAI_API_VERSION"], "v1beta") + "/models"
	model := cmp.Or(env["GEMINI_MODEL"], "gemini-flash-latest")
	return agent.KeyCheck{Variable: variable, Header: header, ListPath: models, ModelPath: models + "/" + model + ":streamGenerateContent"}
}

// userSettings is what is taken from the user's own Gemini CLI: how it signs in and which model it uses.
type userSettings struct {
	authType     string
	model        string
	settingsFile string
	// loginFiles and envFile name only files that exist.
	loginFiles []string
	envFile    string
}

// readUser returns the path of the settings file even if it cannot read that.
func readUser(host agent.Host) (userSettings, error) {
	if host.Confined() {
		return userSettings{authType: defaultAuthType(host, "")}, nil
	}
	dir := filepath.Join(cmp.Or(host.Env["GEMINI_CLI_HOME"], host.UserHome), geminiDir)
	user := userSettings{settingsFile: filepath.Join(dir, "settings.json")}
	var saved struct {
		Security struct {
			Auth struct {
				SelectedType string `json:"selectedType"`
			} `json:"auth"`
		} `json:"security"`
		// Model is ignored unless it is an object.
		Model any `json:"model"`
	}
	if err := agent.ReadSettings(user.settingsFile, agent.UnmarshalJSONC, &saved); err != nil {
		return user, err
	}
	model, _ := saved.Model.(object)
	user.model, _ = model["name"].(string)
	for _, name := range []string{"oauth_creds.json", "google_accounts.json", "gemini-credentials.json"} {
		if file := filepath.Join(dir, name); agent.Exists(file) {
			user.loginFiles = append(user.loginFiles, file)
		}
	}
	if file := filepath.Join(dir, ".env"); agent.Exists(file) {
		user.envFile = file
	}
	// As in the bare CLI, the method that the user chose outranks a key in the environment.
	user.authType = cmp.Or(saved.Security.Auth.SelectedType, defaultAuthType(host, user.envFile))
	return user, nil
}

// defaultAuthType returns the way to sign in for a user who has chosen none, or "" if there are no credentials.
func defaultAuthType(host agent.Host, envFile string) string {
	switch {
	case host.Env["GOOGLE_GENAI_USE_VERTEXAI"] == "true":
		return authVertex
	case host.Env["GEMINI_API_KEY"] != "", envFile != "":
		return authAPIKey
	}
	return ""
}
