package gemini

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/egress"
)

// The CLI's names for the ways to sign in.
const (
	authAPIKey   = "gemini-api-key"
	authVertex   = "vertex-ai"
	authPersonal = "oauth-personal"
)

// apiVariables say how the CLI reaches its model.
var apiVariables = []string{
	"GEMINI_API_KEY*", "GEMINI_MODEL", "GEMINI_CLI_CUSTOM_HEADERS", urlVariable, "GOOGLE_VERTEX_BASE_URL",
	"GOOGLE_API_KEY", "GOOGLE_GENAI_*", "GOOGLE_CLOUD_*", "GOOGLE_APPLICATION_CREDENTIALS",
}

// Account implements agent.Adapter.
func (Adapter) Account(host agent.Host) agent.Account {
	user, err := readUser(host)
	host = user.withDotEnv(host)
	account := agent.Account{
		Env:   host.Pick(slices.Concat(apiVariables, user.servers.Variables())...),
		Files: append(user.loginFiles, user.settingsFile, user.envFile),
	}
	if !host.Confined() {
		maps.Copy(account.Env, agent.Host{Env: user.dotEnv}.Pick(egress.Variables()...))
		account.GuidanceDirs = []string{user.home}
		account.Warnings = []string{user.servers.Missing(host, user.settingsFile)}
	}
	if host.Confined() && user.authType != authVertex {
		delete(account.Env, "GOOGLE_API_KEY") // the key proxy does not replace it, so the agent would see the real key
	}
	// Otherwise every start runs a second Node process, whose parent ignores signals.
	account.Env["GEMINI_CLI_NO_RELAUNCH"] = "true"
	switch {
	case err != nil:
		account.Problem = err.Error()
	case user.authType == authAPIKey && host.Env["GEMINI_API_KEY"] != "" && user.dotEnv["GEMINI_API_KEY"] == "":
		account.Login = "GEMINI_API_KEY"
	case user.authType != "":
		account.Login = "your Gemini login (" + user.authType + ")"
		if user.authType == authPersonal {
			account.Warnings = append(account.Warnings, "Google no longer serves personal accounts through Gemini CLI, "+
				"and Antigravity's agy cannot take its place here: "+
				"unless yours is a company account, choose a Gemini API key in the CLI's /auth")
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
	if defaultAuthType(agent.Host{Env: env}) != authAPIKey {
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
