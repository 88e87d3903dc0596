// Package native moves conversations between a gateway and the CLIs that the user runs by hand on this machine.
//
// Open makes a native session of a conversation, and Import makes a conversation of a native session. Each adapter knows where
// its CLI keeps sessions. Package incoming makes the files safe to work in, and package outgoing packs them.
package native

import (
	"maps"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/agentshim/agentshim/internal/client"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
)

// CLIs has the adapter of each agent whose conversations can move, by the agent's name.
type CLIs map[string]agent.Native

// Machine is the user's machine, with the gateway that it uses.
type Machine struct {
	Settings *config.Settings
	CLIs     CLIs
	Gateway  *client.Client
}

func (m Machine) host() agent.Host {
	return agent.Host{Env: m.Settings.Env, UserHome: m.Settings.Home()}
}

func (m Machine) agents() []string { return slices.Sorted(maps.Keys(m.CLIs)) }

// SessionFinder returns a function that gives the agent whose own CLI has a session with an ID on this machine, or "".
// It remembers the IDs that none has, so only a conversation's first message waits for the disk. It is safe for concurrent use.
func (m Machine) SessionFinder() func(id string) string {
	const maxRemembered = 1000
	unknown, _ := lru.New[string, bool](maxRemembered) // The size is positive.
	return func(id string) string {
		id = strings.ToLower(id)
		if !agent.IsSessionID(id) || unknown.Contains(id) {
			return ""
		}
		for _, name := range m.agents() {
			if _, found := m.CLIs[name].FindSession(m.host(), id); found {
				return name
			}
		}
		unknown.Add(id, true)
		return ""
	}
}

// usersGit returns a git that reads the user's repositories as their own git does, and may fetch what a partial clone lacks.
// It takes no repository above the home folder, or in it, for a project's.
func (m Machine) usersGit() gitcmd.Runner {
	env := maps.Clone(m.Settings.Env)
	maps.DeleteFunc(env, func(name, _ string) bool {
		// The others may name another repository, as they do inside a hook.
		isKept := slices.Contains([]string{"GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_SSH_COMMAND"}, name)
		return name == "LC_ALL" || name == "LANGUAGE" || strings.HasPrefix(name, "GIT_") && !isKept
	})
	return gitcmd.New(m.Settings).WithGlobalConfig(env).WithEnv(map[string]string{
		"GIT_NO_LAZY_FETCH":       "",
		"GIT_ALLOW_PROTOCOL":      "",
		"GIT_CEILING_DIRECTORIES": config.RealPath(m.Settings.Home()),
	})
}
