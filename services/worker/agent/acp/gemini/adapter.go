// Package gemini drives Gemini CLI over the Agent Client Protocol.
//
// The protocol does not show all that a turn needs, so this package also reads two of the CLI's
// files: its record of the model API's responses, which says how a reply ended and what it cost,
// and its transcript, which must sometimes be repaired before the CLI loads it.
package gemini

import (
	"bytes"
	"context"
	"maps"
	"path/filepath"
	"strconv"

	"github.com/agentshim/agentshim/clis"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/acp"
)

const (
	npmPackage  = "@google/gemini-cli"
	urlVariable = "GOOGLE_GEMINI_BASE_URL"
)

// Adapter implements agent.Adapter for Gemini CLI.
type Adapter struct{}

// Describe implements agent.Adapter.
func (Adapter) Describe() agent.Description {
	return agent.Description{
		Name:     "gemini",
		Title:    "Gemini CLI",
		Provider: "gcp.gemini",
		Package:  npmPackage,
		Instructions: []string{
			"GEMINI.md", "AGENTS.md", ".agents/skills/*/SKILL.md", ".gemini/skills/*/SKILL.md", ".gemini/agents/*",
			".gitignore", ".geminiignore",
		},
		UserInstructions: []string{".gemini/*.md", ".agents/skills/*/SKILL.md", ".gemini/skills/*/SKILL.md", ".gemini/agents/*"},
		ListsFiles:       true,
		SecretFiles:      []string{settingsFile},
		TranscriptDir:    chatsDir,
		AttachmentsDir:   attachmentsDir,
		IsResult:         func(line []byte, _ string) bool { return bytes.Contains(line, []byte(`"functionResponse"`)) },
		MemoryMB:         180,
		Reads:            []string{"GEMINI_CLI_HOME"},
		API: agent.ModelAPI{
			Keys:          []string{"GEMINI_API_KEY"},
			URL:           urlVariable,
			DefaultURL:    "https://generativelanguage.googleapis.com",
			AlwaysProxied: true, // nothing in the CLI shows the usage of a response that broke off
			Bypasses:      bypassesProxy,
			KeyCheck:      keyCheck,
			Cloud:         cloudAPI,
		},
	}
}

// CheckSandbox implements agent.Adapter.
func (Adapter) CheckSandbox(context.Context, agent.Launch) agent.Sandbox {
	return agent.Sandbox{Problem: "its shell commands are refused unless the permission is full, because nothing here could " +
		"confine them: that needs Linux, with user namespaces or SHIM_ISOLATION=context"}
}

// Start implements agent.Adapter.
func (Adapter) Start(ctx context.Context, launch agent.Launch) (agent.Session, error) {
	if err := checkSecrets(launch); err != nil {
		return nil, err
	}
	user, err := readUser(launch.Host)
	if err != nil {
		return nil, err
	}
	if err := prepareHome(launch, user); err != nil {
		return nil, job.AsError(err, job.WorkspaceError)
	}
	env := environment(launch, user)
	if launch.Shell != nil {
		if env["PATH"], err = pathWithOwnBash(launch); err != nil {
			return nil, err
		}
	}
	process, err := launch.Spawn(env, commandLine(launch)...)
	if err != nil {
		return nil, err
	}
	var opened *acp.Session
	opened, err = acp.Open(ctx, process, launch, acp.Options{
		MCPServers:    mcpServers(launch),
		IsAllowed:     user.allows,
		BeforeLoad:    func(version string) (string, error) { return prepareToLoad(ctx, launch, version) },
		ShellDenied:   launch.NeedsOwnSandbox(),
		ExitCode:      func(id string) *int { return transcript{home: launch.Home, sessionID: opened.ID()}.exitCode(id) },
		ParseRetry:    parseRetry,
		IsRetryNotice: retryNotice.MatchString,
	})
	if err != nil {
		return nil, err
	}
	return &session{Session: opened, process: process, launch: launch}, nil
}

// checkSecrets refuses a workspace that holds credentials, since the CLI's read and search
// tools reach the whole workspace without asking.
func checkSecrets(launch agent.Launch) error {
	if launch.Unrestricted() {
		return nil
	}
	for _, secret := range launch.Hidden() {
		if config.Contains(launch.Dir, secret) {
			return job.Errorf(job.WorkspaceError,
				"%s holds the credentials in %s, which Gemini could read: choose a folder inside it", launch.Dir, secret)
		}
	}
	return nil
}

func environment(launch agent.Launch, user userSettings) map[string]string {
	return map[string]string{
		"GEMINI_CLI_HOME": launch.Home,
		"NO_COLOR":        "1",
		"BASH_ENV":        filepath.Join(launch.Home, shellSetupFile),
		// In ACP mode, only the debug log tells of a failed model request.
		"GEMINI_DEBUG_LOG_FILE": "/dev/stderr",
		// The CLI runs a trusted folder's hooks, MCP servers and discovery command without asking.
		"GEMINI_CLI_TRUST_WORKSPACE": strconv.FormatBool(trustsWorkspace(launch, user)),
	}
}

func commandLine(launch agent.Launch) []string {
	command := []string{launch.Program, "--acp", "--record-responses"}
	if !launch.Confined() {
		return append(command, filepath.Join(launch.Home, responsesFile))
	}
	// Other agents can read a command line, and must not learn the home's path. So a file descriptor stands for it.
	const script = `exec 9<"$GEMINI_CLI_HOME" && exec "$@" "/proc/$$/fd/9/` + responsesFile + `"`
	return append([]string{"/bin/sh", "-c", script, "sh"}, command...)
}

// mcpServers gives the operator's servers the serverVariables that they do not set themselves.
func mcpServers(launch agent.Launch) []agent.MCPServer {
	servers := launch.ResolveMCPServers()
	for i, server := range servers {
		servers[i].Env = serverVariables(launch)
		maps.Copy(servers[i].Env, server.Env)
	}
	return servers
}

// directURL returns the address that the user's own programs should use in place of the key proxy's,
// or "". The proxy would refuse a program that has a key of its own.
func directURL(launch agent.Launch) string {
	if launch.Confined() {
		return ""
	}
	return launch.ModelURL
}

// prepareToLoad implements acp.Options.BeforeLoad.
func prepareToLoad(ctx context.Context, launch agent.Launch, version string) (lastMessage string, err error) {
	// The worker must agree on the version, since it will not store a transcript that an untested CLI has shortened.
	isTested := func() bool { return clis.IsTested(npmPackage, version) && launch.Version(ctx) == version }
	return transcript{home: launch.Home, sessionID: launch.SessionID}.prepare(version, isTested)
}
