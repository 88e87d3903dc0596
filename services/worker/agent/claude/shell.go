package claude

import (
	"context"
	"path/filepath"

	"github.com/agentshim/agentshim/services/worker/agent"
)

// prefixScript is run by the CLI with a whole command line as its argument. The CLI starts hooks and MCP servers through it too,
// which the user or the operator has chosen. Only those are told the project's folder, and only the model's commands end by
// recording the working directory, so it takes both signs to leave the sandbox.
const prefixScript = `case $1 in
*"pwd -P >| "*) ;;
*) [ -z "$CLAUDE_PROJECT_DIR" ] || exec /bin/sh -c "$1" ;;
esac
exec "$sandbox" "$AGENTSHIM_SHELL" -c "$1"
`

// confineCommands returns the variables for whichever sandbox runs the CLI's commands.
func confineCommands(ctx context.Context, launch agent.Launch) (map[string]string, error) {
	switch {
	case launch.Shell != nil:
		return useShell(launch)
	case usesOwnSandbox(launch):
		return ownSandboxVariables(ctx, launch)
	}
	return nil, nil
}

// useShell has the CLI run its commands in the worker's sandbox.
func useShell(launch agent.Launch) (map[string]string, error) {
	// The CLI writes its command lines for one shell, which must be the one that runs them.
	shell := launch.Environment["SHELL"]
	if name := filepath.Base(shell); name != "bash" && name != "zsh" || !agent.Exists(shell) {
		var err error
		if shell, err = launch.Find("bash"); err != nil {
			return nil, err
		}
	}
	prefix, err := launch.WriteProgram("prefix", launch.ShellScript(prefixScript))
	return map[string]string{
		"CLAUDE_CODE_SHELL_PREFIX": prefix,
		"CLAUDE_CODE_SHELL":        shell,
		"AGENTSHIM_SHELL":          shell,
		// A command records its working directory there.
		"CLAUDE_CODE_TMPDIR": launch.Shell.Temp(),
	}, err
}
