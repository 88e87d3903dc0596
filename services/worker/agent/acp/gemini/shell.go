package gemini

import (
	"path/filepath"

	"al.essio.dev/pkg/shellescape"

	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/gitproxy"
)

// The CLI runs each command with `bash -c`, and bash first runs the file that BASH_ENV names.

// shellSetup returns that file. It leaves scripts alone, such as the shim through which a version manager starts the CLI.
func shellSetup(launch agent.Launch) string {
	script := `[ -n "$BASH_EXECUTION_STRING" ] || return 0` + "\n"
	if launch.NeedsOwnSandbox() {
		// The CLI runs commands that it considers harmless without asking us, and nothing would confine them.
		return script + "echo \"This turn's permission does not allow commands.\"; exit 126\n"
	}
	// The CLI hides the user's git settings and sets an empty diff.external, which breaks `git commit` and
	// `git diff`. The keys are unset here because the CLI's own redaction would also remove the operator's variables.
	script += "unset GIT_CONFIG_COUNT GIT_CONFIG_GLOBAL GIT_CONFIG_SYSTEM GIT_CONFIG_NOSYSTEM " +
		"GEMINI_API_KEY GOOGLE_API_KEY GEMINI_CLI_HOME GEMINI_DEBUG_LOG_FILE BASH_ENV\n"
	export := func(name, value string) {
		if value != "" {
			script += "export " + name + "=" + shellescape.Quote(value) + "\n"
		}
	}
	for _, name := range []string{gitproxy.Variable, gitproxy.ObjectsVariable} { // The CLI removes variables of git's.
		export(name, launch.Environment[name])
	}
	if launch.Shell == nil {
		export(urlVariable, directURL(launch))
		return script
	}
	export("PATH", launch.Environment["PATH"])
	// The CLI has a command list its background jobs in a file that the sandbox cannot write. Their IDs would mean nothing outside.
	const command = `"${BASH_EXECUTION_STRING/_bgpids_file=/_bgpids_file=/dev/null _=}"`
	return script + "exec " + shellescape.Quote(launch.Shell.Program()) + ` "$BASH" -c ` + command + "\n"
}

// pathWithOwnBash returns a PATH whose bash is sure to run shellSetup. Only that keeps a command in the sandbox, and
// it would be skipped by a version of the CLI that took BASH_ENV out, or that gave bash a socket for its input.
func pathWithOwnBash(launch agent.Launch) (string, error) {
	bash, err := launch.Find("bash")
	if err != nil {
		return "", err
	}
	setup := filepath.Join(launch.Home, shellSetupFile)
	script := "#!/bin/sh\nBASH_ENV=" + shellescape.Quote(setup) + " exec " + shellescape.Quote(bash) + ` --norc "$@"` + "\n"
	program, err := launch.WriteProgram("bash", []byte(script))
	return filepath.Dir(program) + string(filepath.ListSeparator) + launch.Environment["PATH"], err
}

// serverVariables returns what an MCP server needs in place of the variables that are meant for the CLI and its commands.
func serverVariables(launch agent.Launch) map[string]string {
	env := map[string]string{}
	if url := directURL(launch); url != "" {
		env[urlVariable] = url
	}
	if !launch.Unrestricted() {
		env["BASH_ENV"] = ""
		env["PATH"] = launch.Environment["PATH"]
	}
	return env
}
