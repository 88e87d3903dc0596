package launcher

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/egress"
	"github.com/agentshim/agentshim/services/worker/process"
	"github.com/agentshim/agentshim/services/worker/sandbox"
	"github.com/agentshim/agentshim/services/worker/shell/toolchain"
)

// passedVariables names the variables that a CLI inherits. It is an allow-list, since the CLIs hand their whole
// environment to the agent's commands.
func passedVariables(settings *config.Settings, host agent.Host) []string {
	names := slices.Concat(settings.PassEnv, egress.Variables())
	names = append(names, "LANG", "LANGUAGE", "LC_*", "TZ", "USER", "LOGNAME")
	if runtime.GOOS == "windows" {
		names = append(names, "SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "USERNAME", "USERPROFILE",
			"HOMEDRIVE", "HOMEPATH", "APPDATA", "LOCALAPPDATA", "PROGRAM*", "PSMODULEPATH", "CLAUDE_CODE_GIT_BASH_PATH")
	}
	if !host.Confined() {
		// The last two lead to the user's keyring.
		names = append(names, "SHELL", "XDG_*", "DBUS_SESSION_BUS_ADDRESS")
		names = append(names, toolchain.Variables()...)
	}
	return names
}

// environment returns the variables of every process of a launch. It holds no model key.
func environment(settings *config.Settings, agentConfig config.Agent, launch agent.Launch) map[string]string {
	env := launch.Pick(passedVariables(settings, launch.Host)...)
	// SHIM_PASS_ENV may hold a prefix, which must not bring our secrets or another vendor's key.
	maps.DeleteFunc(env, func(name, _ string) bool {
		return strings.HasPrefix(name, "SHIM_") || slices.Contains(config.VendorKeys(), name)
	})
	maps.Copy(env, agentConfig.Env)
	env["PATH"] = strings.Join(process.SearchPath(settings.Env["PATH"]), string(filepath.ListSeparator))
	env["HOME"] = cmp.Or(launch.UserHome, launch.Home)
	env["TMPDIR"] = launch.Temp
	if runtime.GOOS == "windows" {
		env["TEMP"] = launch.Temp
		env["TMP"] = launch.Temp
	}
	if launch.Confined() {
		pointToolsAtHome(env, settings, launch)
	}
	return env
}

// toolsFor returns an asker that runs the user's tools as an agent's commands would.
func toolsFor(settings *config.Settings, agentConfig config.Agent) *toolchain.Asker {
	launch := agent.Launch{Host: agent.Host{Env: settings.Env, UserHome: settings.Home()}, Temp: os.TempDir()}
	return &toolchain.Asker{Machine: toolchain.Machine{Env: environment(settings, agentConfig, launch)}}
}

// pointToolsAtHome sets the variables for tools that would otherwise write where a confined agent cannot.
func pointToolsAtHome(env map[string]string, settings *config.Settings, launch agent.Launch) {
	// pip's --user and many installers use this prefix too. It comes last on PATH, so that it cannot replace the CLI's own node.
	prefix := filepath.Join(launch.Home, ".local")
	env["PATH"] += string(filepath.ListSeparator) + filepath.Join(prefix, "bin")
	if env["npm_config_prefix"] == "" {
		env["NPM_CONFIG_PREFIX"] = cmp.Or(env["NPM_CONFIG_PREFIX"], prefix)
	}
	switch {
	case hasNamespaces(settings):
		env["USER"] = sandbox.UserName
		env["LOGNAME"] = sandbox.UserName
	case settings.SandboxSocket == "":
		// Java heeds neither HOME nor TMPDIR. The operator's own options come last, and so win.
		const options = "JAVA_TOOL_OPTIONS"
		env[options] = strings.TrimSpace(fmt.Sprintf(`-Duser.home="%s" -Djava.io.tmpdir="%s" %s`, launch.Home, launch.Temp, env[options]))
	}
}

// Relevant returns the part of the settings' environment that bears on how those adapters' CLIs are started.
func Relevant(settings *config.Settings, adapters map[string]agent.Adapter) map[string]string {
	host := agent.Host{Env: settings.Env, UserHome: settings.Home(), UserMCP: settings.UserMCP}
	names := slices.Concat(passedVariables(settings, host), config.VendorKeys(), toolchain.CredentialVariables())
	names = append(names, "SHIM_*", "HOME", "USERPROFILE", "PATH")
	// These say who makes the commits that a client pushes.
	names = append(names, "GIT_AUTHOR_*", "GIT_COMMITTER_*", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "EMAIL")
	for _, adapter := range adapters {
		names = append(names, adapter.Describe().Reads...)
		names = slices.AppendSeq(names, maps.Keys(adapter.Account(host).Env))
	}
	return host.Pick(names...)
}
