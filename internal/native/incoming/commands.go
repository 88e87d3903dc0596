package incoming

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/agentshim/agentshim/services/worker/agent"
)

// maxSettingsBytes bounds a file of settings that is searched for commands.
const maxSettingsBytes = 1 << 20

var (
	// commandKey matches the keys under which the CLIs take a command, such as a hook's "command" or "apiKeyHelper".
	commandKey = regexp.MustCompile(`(?i)(command|args|helper|refresh|export|notify)$`)
	// folderVariable matches how a command names the folder that it runs in, such as "$CLAUDE_PROJECT_DIR"/ or $(pwd)/.
	folderVariable = regexp.MustCompile(`\$(\w+|\{[^}]*\}|\([^)]*\))["']?/`)
)

// wordsInCommands returns the words of the commands in a file of settings, or in those at the top of a folder.
// Any of them may be the path of a script.
func wordsInCommands(workspace *os.Root, setting string) []string {
	files := []string{setting}
	entries, _ := fs.ReadDir(workspace.FS(), setting) // It may be a file.
	for _, entry := range entries {
		files = append(files, path.Join(setting, entry.Name()))
	}
	var words []string
	for _, file := range files {
		for _, command := range commandsIn(readSettings(workspace, file), false) {
			command = folderVariable.ReplaceAllString(command, "")
			words = append(words, strings.FieldsFunc(command, func(r rune) bool { return strings.ContainsRune(" \t\n\"'`;|&()<>=", r) })...)
		}
	}
	return words
}

// readSettings returns nil for a file that is neither JSON nor TOML.
func readSettings(workspace *os.Root, file string) any {
	decode := agent.UnmarshalJSONC
	if extension := path.Ext(file); extension == ".toml" {
		decode = toml.Unmarshal
	} else if extension != ".json" {
		return nil
	}
	var settings any
	text, err := agent.ReadRegular(workspace, file, maxSettingsBytes)
	if err != nil || decode(text, &settings) != nil {
		return nil
	}
	return settings
}

func commandsIn(value any, isCommand bool) (commands []string) {
	switch value := value.(type) {
	case string:
		if isCommand {
			return []string{value}
		}
	case []any:
		for _, item := range value {
			commands = append(commands, commandsIn(item, isCommand)...)
		}
	case map[string]any:
		for key, item := range value {
			commands = append(commands, commandsIn(item, commandKey.MatchString(key))...)
		}
	}
	return commands
}
