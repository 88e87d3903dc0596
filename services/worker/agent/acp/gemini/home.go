package gemini

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"al.essio.dev/pkg/shellescape"

	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/gitproxy"
)

// These paths are relative to the CLI's home.
const (
	geminiDir      = ".gemini"
	chatsDir       = geminiDir + "/tmp/" + projectName + "/chats"
	shellSetupFile = geminiDir + "/shell-setup.sh"
)

// projectName is the CLI's name for every workspace. Stored transcripts have it in their path.
const projectName = "context"

// prepareHome gives the CLI a home for this conversation alone. Sessions that share a home read
// each other's transcripts and memories.
func prepareHome(launch agent.Launch) error {
	user, err := readUser(launch.Host)
	if err != nil {
		return err
	}
	instructions := launch.Instruction
	if !trustsWorkspace(launch) { // the CLI does not read the GEMINI.md of a folder that it does not trust
		instructions += launch.WorkspaceInstructions("GEMINI.md")
	}
	instructions += launch.FolderInstructions("GEMINI.md")
	errs := []error{
		launch.WriteFile(geminiDir+"/settings.json", encode(settings(launch, user))),
		// These three fix the name of the transcript's folder, wherever the workspace lies.
		launch.WriteFile(geminiDir+"/projects.json", encode(object{"projects": object{launch.Dir: projectName}})),
		launch.WriteFile(geminiDir+"/tmp/"+projectName+"/.project_root", []byte(launch.Dir)),
		launch.WriteFile(geminiDir+"/history/"+projectName+"/.project_root", []byte(launch.Dir)),
		launch.WriteFile(geminiDir+"/GEMINI.md", []byte(instructions)),
		launch.WriteFile(responsesFile, nil),
		launch.WriteFile(shellSetupFile, []byte(shellSetup(launch))),
	}
	for _, file := range user.loginFiles {
		errs = append(errs, launch.Link(geminiDir+"/"+filepath.Base(file), file))
	}
	if user.envFile != "" {
		// While the workspace is not trusted, this is the only file that the CLI takes a key from.
		errs = append(errs, launch.Link(".env", user.envFile))
	}
	return errors.Join(errs...)
}

// settings returns the content of the CLI's settings.json.
func settings(launch agent.Launch, user userSettings) object {
	all := object{
		"security": object{
			"auth":        object{"selectedType": user.authType},
			"folderTrust": object{"enabled": true},
		},
		"general": object{
			"enableAutoUpdate": false,
			// Retention would delete the transcript of a resumed session.
			"sessionRetention": object{"enabled": false},
			// Leaving plan mode would allow every tool.
			"plan": object{"enabled": false},
			// With narration, the model puts its answer beside, or in, a call that only a terminal shows.
			"topicUpdateNarration": false,
		},
		"privacy":     object{"usageStatisticsEnabled": false},
		"advanced":    object{"ignoreLocalEnv": true},
		"hooksConfig": object{"enabled": launch.Trusted},
		// A sub-agent's tool calls do not come to us for permission.
		"experimental": object{"enableAgents": false},
		"tools": object{"shell": object{
			"enableInteractiveShell": false,
			// By default, the CLI stops a command that prints nothing for five minutes, as tests may. The turn's timeout is enough.
			"inactivityTimeout": 0,
		}},
	}
	if runtime.GOOS == "windows" && !launch.Unrestricted() { // PowerShell does not read shellSetupFile
		all["tools"] = object{"exclude": []string{"run_shell_command"}}
	}
	if user.model != "" {
		all["model"] = object{"name": user.model}
	}
	return all
}

// shellSetup returns the script that bash runs before each of the agent's commands.
func shellSetup(launch agent.Launch) string {
	if !launch.Unrestricted() {
		// The CLI runs commands that it considers harmless without asking us, and nothing would confine them.
		return "echo \"This turn's permission does not allow commands.\"; exit 126\n"
	}
	// The CLI hides the user's git settings and sets an empty diff.external, which breaks `git commit` and
	// `git diff`. The keys are unset here because the CLI's own redaction would also remove the operator's variables.
	script := "unset GIT_CONFIG_COUNT GIT_CONFIG_GLOBAL GIT_CONFIG_SYSTEM GIT_CONFIG_NOSYSTEM " +
		"GEMINI_API_KEY GOOGLE_API_KEY GEMINI_CLI_HOME GEMINI_DEBUG_LOG_FILE BASH_ENV\n"
	for _, name := range []string{gitproxy.Variable, gitproxy.ObjectsVariable} { // The CLI removes variables of git's.
		if value := launch.Environment[name]; value != "" {
			script += "export " + name + "=" + shellescape.Quote(value) + "\n"
		}
	}
	if url := directURL(launch); url != "" {
		script += "export " + urlVariable + "=" + shellescape.Quote(url) + "\n"
	}
	return script
}

// trustsWorkspace reports whether the CLI is told to trust the workspace. The CLI starts no MCP server
// at all in a folder that it does not trust, so for their sake a workspace with no settings to run is trusted too.
func trustsWorkspace(launch agent.Launch) bool {
	if launch.Trusted {
		return true
	}
	_, err := os.Lstat(filepath.Join(launch.Dir, geminiDir))
	return len(launch.MCPServers) > 0 && errors.Is(err, fs.ErrNotExist)
}
