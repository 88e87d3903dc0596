package launcher

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/process"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

// A confined agent has no git identity of its own, and the operator's folder may be another user's.
const gitConfig = "[user]\n\tname = agentshim\n\temail = agentshim@localhost\n[safe]\n\tdirectory = *\n"

// prepare makes the folders for one CLI, and returns what its adapter needs to start it.
func (k Key) prepare(host agent.Host, folder workspace.Folder, onSpawn func(*process.Process)) (agent.Launch, error) {
	l := k.Launcher
	launch := agent.Launch{
		Host: host, MCPServers: l.custom().MCPServers, Trusted: k.Trusted, Schema: k.Schema,
		Permission: k.Permission, Instruction: strings.TrimSpace(l.Settings.Instruction + "\n\n" + l.custom().Instructions),
		Dir: cmp.Or(k.Directory, folder.Work()), Home: folder.Home(), Find: l.lookPath,
	}
	var err error
	if launch.Program, err = l.program(); err != nil {
		return launch, err
	}
	if err := folder.Create(); err != nil {
		return launch, err
	}
	if l.host.Confined() && !agent.Exists(filepath.Join(launch.Home, ".gitconfig")) {
		if err := launch.WriteFile(".gitconfig", []byte(gitConfig)); err != nil {
			return launch, err
		}
	}
	// Not inside the folder: the CLIs put sockets here, whose paths may have about 100 bytes.
	temp, err := os.MkdirTemp("", "agentshim")
	if err != nil {
		return launch, err
	}
	launch.Temp = config.RealPath(temp)
	launch.Environment = l.environment(launch)
	launch.Spawn = func(env map[string]string, command ...string) (agent.Process, error) {
		account := l.adapter.Account(host).Env
		maps.Copy(account, env)
		spec := l.spec(launch, account, command)
		spec.Env = append(spec.Env, job.TurnVariable+"="+job.EncodeTurn(k.Permission, k.Depth+1))
		spec.Scratch = launch.Temp
		started, err := process.Start(spec)
		onSpawn(started)
		return started, err
	}
	launch.Output = func(ctx context.Context, env map[string]string, command ...string) (string, error) {
		return process.Output(ctx, l.spec(launch, env, command))
	}
	return launch, nil
}

func (l *Launcher) spec(launch agent.Launch, extra map[string]string, command []string) process.Spec {
	env := l.environment(launch)
	maps.Copy(env, extra)
	spec := process.Spec{Path: command[0], Args: command[1:], Dir: launch.Dir, MaxLine: int(l.Settings.MaxLineBytes)}
	for name, value := range env {
		spec.Env = append(spec.Env, name+"="+value)
	}
	if l.host.Confined() {
		spec.Confine = l.rules(launch)
	}
	return spec
}

// caFileVariables name files that a TLS client must be able to read.
func caFileVariables() []string {
	return []string{"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "CODEX_CA_CERTIFICATE"}
}

// passedVariables is an allow-list, since the CLIs hand all that they get to the agent's commands.
func passedVariables(settings *config.Settings, confined bool) []string {
	names := slices.Concat(settings.PassEnv, caFileVariables(), []string{
		"LANG", "LANGUAGE", "LC_*", "TZ", "USER", "LOGNAME",
		"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy",
	})
	if runtime.GOOS == "windows" {
		names = append(names, "SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "USERNAME", "USERPROFILE", "HOMEDRIVE", "HOMEPATH",
			"APPDATA", "LOCALAPPDATA", "PROGRAM*", "PSMODULEPATH", "CLAUDE_CODE_GIT_BASH_PATH")
	}
	if !confined {
		names = append(names, "SHELL", "XDG_*", "DBUS_SESSION_BUS_ADDRESS") // the last two lead to the keyring
	}
	return names
}

// Relevant returns the part of the settings' environment that bears on how those CLIs are started.
func Relevant(settings *config.Settings, adapters map[string]agent.Adapter) map[string]string {
	host := agent.Host{Env: settings.Env, UserHome: settings.Home()}
	names := slices.Concat(passedVariables(settings, false), config.VendorKeys(), []string{"SHIM_*", "HOME", "USERPROFILE", "PATH"})
	// These say who makes the commits that a client pushes.
	names = append(names, "GIT_AUTHOR_*", "GIT_COMMITTER_*", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "EMAIL")
	for _, adapter := range adapters {
		names = slices.Concat(names, adapter.Describe().Reads, slices.Collect(maps.Keys(adapter.Account(host).Env)))
	}
	return host.Pick(names...)
}

func (l *Launcher) environment(launch agent.Launch) map[string]string {
	env := launch.Pick(passedVariables(l.Settings, l.host.Confined())...)
	// SHIM_PASS_ENV may hold a prefix, which must not bring our secrets or another vendor's key.
	maps.DeleteFunc(env, func(name, _ string) bool {
		return strings.HasPrefix(name, "SHIM_") || slices.Contains(config.VendorKeys(), name)
	})
	maps.Copy(env, l.custom().Env)
	env["PATH"] = strings.Join(process.SearchPath(l.Settings.Env["PATH"]), string(filepath.ListSeparator))
	env["HOME"] = cmp.Or(l.host.UserHome, launch.Home)
	env["TMPDIR"] = launch.Temp
	if runtime.GOOS == "windows" {
		env["TEMP"] = launch.Temp
		env["TMP"] = launch.Temp
	}
	return env
}
