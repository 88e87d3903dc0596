package gemini

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"

	"github.com/agentshim/agentshim/services/worker/agent"
)

// These paths are relative to the CLI's home.
const (
	geminiDir = ".gemini"
	chatsDir  = geminiDir + "/tmp/" + projectName + "/chats"
	// attachmentsDir lies in the one folder outside the workspace that the CLI's tools may always read.
	attachmentsDir = geminiDir + "/tmp/" + projectName + "/attachments"
	settingsFile   = geminiDir + "/settings.json"
	shellSetupFile = geminiDir + "/shell-setup.sh"
)

// projectName is the CLI's name for every workspace. Stored transcripts have it in their path.
const projectName = "context"

// prepareHome gives the CLI a home for this conversation alone. Sessions that share a home read
// each other's transcripts and memories.
func prepareHome(launch agent.Launch, user userSettings) error {
	hasSubagents, err := writeGuidance(launch, user)
	if err != nil {
		return err
	}
	errs := []error{
		launch.WriteFile(settingsFile, encode(settings(launch, user, hasSubagents))),
		// These three fix the name of the transcript's folder, wherever the workspace lies.
		launch.WriteFile(geminiDir+"/projects.json", encode(object{"projects": object{launch.Dir: projectName}})),
		launch.WriteFile(geminiDir+"/tmp/"+projectName+"/.project_root", []byte(launch.Dir)),
		launch.WriteFile(geminiDir+"/history/"+projectName+"/.project_root", []byte(launch.Dir)),
		launch.WriteFile(responsesFile, nil),
		launch.WriteFile(shellSetupFile, []byte(shellSetup(launch))),
	}
	for _, file := range user.loginFiles {
		errs = append(errs, launch.Link(geminiDir+"/"+filepath.Base(file), file))
	}
	return errors.Join(errs...)
}

// settings returns the content of the CLI's settings.json.
func settings(launch agent.Launch, user userSettings, hasSubagents bool) object {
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
		// They cost tokens, so only those who have defined some get any.
		"experimental": object{"enableAgents": hasSubagents},
		// The built-in generalist is there to edit, which a sub-agent cannot.
		"agents":     object{"overrides": object{"generalist": object{"enabled": false}}},
		"context":    object{"fileName": instructionNames(launch, user), "includeDirectories": append([]string{}, moreFolders(launch)...)},
		"mcpServers": user.serversFor(launch),
		"tools": object{"shell": object{
			"enableInteractiveShell": false,
			// By default, the CLI stops a command that prints nothing for five minutes, as tests may. The turn's timeout is enough.
			"inactivityTimeout": 0,
		}},
	}
	if runtime.GOOS == "windows" && !launch.Unrestricted() { // PowerShell does not read shellSetupFile
		all["tools"] = object{"exclude": []string{"run_shell_command"}}
	}
	maps.Copy(all, user.carried)
	return all
}

// trustsWorkspace reports whether the CLI is told to trust the workspace. The CLI starts no MCP server
// at all in a folder that it does not trust, so for their sake a workspace with no settings to run is trusted too.
func trustsWorkspace(launch agent.Launch, user userSettings) bool {
	if launch.Trusted {
		return true
	}
	_, err := os.Lstat(filepath.Join(launch.Dir, geminiDir))
	return len(launch.MCPServers)+len(user.servers) > 0 && errors.Is(err, fs.ErrNotExist)
}
