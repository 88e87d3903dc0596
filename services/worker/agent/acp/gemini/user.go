package gemini

import (
	"cmp"
	"maps"
	"path/filepath"
	"strings"

	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/egress"
)

// userSettings is what is taken from the user's own Gemini CLI: how it reaches its model, and what it tells that.
// For a confined CLI it has only the authType.
type userSettings struct {
	authType string
	// home is the folder that holds the user's .gemini.
	home         string
	settingsFile string
	// carried are the settings that the CLI gets as they are.
	carried map[string]any
	// fileNames is the setting context.fileName, which is a name or a list of them.
	fileNames any
	servers   agent.UserServers
	// loginFiles and envFile name only files that exist.
	loginFiles []string
	envFile    string
	// dotEnv has those of envFile's variables that the environment lacks.
	dotEnv map[string]string
}

// userHome returns the folder that holds the user's own .gemini.
func userHome(host agent.Host) string { return cmp.Or(host.Env["GEMINI_CLI_HOME"], host.UserHome) }

// readUser returns the path of the settings file even if it cannot read that.
func readUser(host agent.Host) (userSettings, error) {
	if host.Confined() {
		return userSettings{authType: defaultAuthType(host)}, nil
	}
	home := userHome(host)
	dir := filepath.Join(home, geminiDir)
	user := userSettings{home: home, settingsFile: filepath.Join(dir, "settings.json")}
	var saved object
	if err := agent.ReadSettings(user.settingsFile, agent.UnmarshalJSONC, &saved); err != nil {
		return user, err
	}
	section := func(in object, name string) object {
		found, _ := in[name].(object) // The CLI ignores what is no object.
		return found
	}
	user.carried = agent.Only(saved, "modelConfigs", "skills")
	if model := section(saved, "model"); model != nil {
		user.carried["model"] = agent.Only(model, "name", "compressionThreshold")
	}
	user.fileNames = section(saved, "context")["fileName"]
	user.servers = host.ChooseServers(section(saved, "mcpServers"))
	for _, name := range []string{"oauth_creds.json", "google_accounts.json", "gemini-credentials.json"} {
		if file := filepath.Join(dir, name); agent.Exists(file) {
			user.loginFiles = append(user.loginFiles, file)
		}
	}
	for _, file := range []string{filepath.Join(home, ".env"), filepath.Join(dir, ".env")} { // The CLI reads only one.
		if agent.Exists(file) {
			user.envFile = file
		}
	}
	user.dotEnv = agent.ReadDotEnv(user.envFile)
	maps.DeleteFunc(user.dotEnv, func(name, _ string) bool { return host.Env[name] != "" })
	// As in the bare CLI, the method that the user chose outranks a key in the environment.
	chosen, _ := section(section(saved, "security"), "auth")["selectedType"].(string)
	user.authType = cmp.Or(chosen, defaultAuthType(user.withDotEnv(host)))
	return user, nil
}

func (u userSettings) withDotEnv(host agent.Host) agent.Host {
	if len(u.dotEnv) > 0 {
		host.Env = maps.Clone(host.Env)
		maps.Copy(host.Env, u.dotEnv)
	}
	return host
}

// bypassesProxy implements agent.ModelAPI.Bypasses.
func bypassesProxy(host agent.Host) bool {
	user, _ := readUser(host) // Account reports a failure.
	return len(agent.Host{Env: user.dotEnv}.Pick(append(egress.Variables(), urlVariable)...)) > 0
}

// defaultAuthType returns the way to sign in for a user who has chosen none, or "" if there are no credentials.
func defaultAuthType(host agent.Host) string {
	switch {
	case host.Env["GOOGLE_GENAI_USE_VERTEXAI"] == "true":
		return authVertex
	case host.Env["GEMINI_API_KEY"] != "":
		return authAPIKey
	}
	return ""
}

// instructionNames returns the names of the files of instructions.
func (u userSettings) instructionNames() []string {
	listed, isList := u.fileNames.([]any)
	if !isList {
		listed = []any{u.fileNames}
	}
	var names []string
	for _, item := range listed {
		if name, _ := item.(string); name != "" && name != defaultInstructionsName {
			names = append(names, name)
		}
	}
	return append(names, defaultInstructionsName)
}

const defaultInstructionsName = "GEMINI.md"

// serversFor returns the user's MCP servers, for the CLI's settings.
func (u userSettings) serversFor(launch agent.Launch) object {
	servers := object{}
	for name, server := range u.servers {
		definition, _ := server.(object)
		env := object{}
		for variable, value := range serverVariables(launch) {
			env[variable] = value
		}
		own, _ := definition["env"].(object)
		maps.Copy(env, own)
		entry := object{}
		maps.Copy(entry, definition)
		entry["env"] = env
		servers[name] = entry
	}
	return servers
}

// allows implements acp.Options.IsAllowed. The CLI starts a call's ID with the tool's name.
func (u userSettings) allows(callID string) bool {
	for name := range u.servers {
		if strings.HasPrefix(callID, "mcp_"+name+"_") {
			return true
		}
	}
	// A skill has lost all that could act, and a sub-agent only reads.
	return strings.HasPrefix(callID, "activate_skill") || strings.HasPrefix(callID, "invoke_agent")
}
