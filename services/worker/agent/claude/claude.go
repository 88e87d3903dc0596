// Package claude drives Claude Code through its stream-json mode.
package claude

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/process"
)

const (
	apiHost     = "api.anthropic.com"
	configDir   = ".claude"
	projectName = "context"
	serversFile = configDir + "/servers.json"
	// The tools that act within a turn. The others schedule work or talk to other sessions.
	tools = "Agent,Bash,Edit,Glob,Grep,NotebookEdit,Read,WebFetch,WebSearch,Write"
)

// Adapter implements agent.Adapter.
type Adapter struct{}

// Describe implements agent.Adapter.
func (Adapter) Describe() agent.Description {
	return agent.Description{
		Name: "claude", Title: "Claude Code", Provider: "anthropic", Package: "@anthropic-ai/claude-code",
		Instructions:  []string{"CLAUDE.md", ".claude/CLAUDE.md", ".claude/rules/*", ".claude/rules/*/*", "AGENTS.md"},
		TranscriptDir: configDir + "/projects/" + projectName,
		Reads:         []string{"CLAUDE_CONFIG_DIR"},
		API: agent.ModelAPI{
			Keys:       []string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"},
			URL:        "ANTHROPIC_BASE_URL",
			DefaultURL: "https://" + apiHost,
		},
		MountPoints:   mountPoints,
		SchemaAtStart: true,
		MemoryMB:      130,
	}
}

// Start implements agent.Adapter.
func (Adapter) Start(ctx context.Context, launch agent.Launch) (agent.Session, error) {
	user, err := readUser(launch.Host)
	if err != nil {
		return nil, err
	}
	settings, err := json.Marshal(settingsFor(launch, user.settings))
	if err != nil {
		return nil, err
	}
	servers, err := json.Marshal(mcpConfig(launch))
	if err := errors.Join(err, launch.WriteFile(configDir+"/settings.json", settings), launch.WriteFile(serversFile, servers)); err != nil {
		return nil, err
	}
	firstParty, err := prepareFirstParty(launch, user)
	if err != nil {
		return nil, err
	}
	s := &session{id: cmp.Or(launch.SessionID, uuid.NewString()), launch: launch}
	s.defaultEffort, _ = user.settings["effortLevel"].(string)
	s.defaultModel, _ = user.settings["model"].(string)
	s.defaultModel = cmp.Or(user.env["ANTHROPIC_MODEL"], s.defaultModel, "default")
	s.model = s.defaultModel
	if s.process, err = launch.Spawn(environment(launch, firstParty), s.command()...); err != nil {
		return nil, err
	}
	initialize := object{"subtype": "initialize", "appendSystemPrompt": instructions(launch)}
	if launch.Schema != "" {
		initialize["jsonSchema"] = json.RawMessage(launch.Schema)
	}
	err = s.control(ctx, initialize)
	if errors.Is(err, process.ErrExited) && strings.Contains(err.Error(), "No conversation found") {
		return nil, fmt.Errorf("%w: %w", agent.ErrNoSession, err)
	}
	return s, err
}

func (s *session) command() []string {
	sessionFlag := "--session-id"
	if s.launch.SessionID != "" {
		sessionFlag = "--resume"
	}
	// "user" is the file that Start wrote. A repository's settings could run commands and redirect the API.
	sources := []string{"--setting-sources", "user", "--strict-mcp-config"}
	if s.launch.Trusted {
		sources = []string{"--setting-sources", "user,project"}
	}
	if len(s.launch.MCPServers) > 0 {
		sources = append(sources, "--mcp-config", filepath.Join(s.launch.Home, serversFile))
	}
	return slices.Concat([]string{s.launch.Program}, sources, []string{
		"-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose", "--include-partial-messages",
		"--tools", tools,
		// With the repository's settings off, its CLAUDE.md loads only as that of an added folder.
		"--add-dir", ".",
		"--permission-mode", permissionMode(s.launch), "--permission-prompt-tool", "stdio",
		// Otherwise a resumed session keeps the instruction and the model of its earlier turns.
		"--system-prompt-snapshot", "off", "--model=" + s.defaultModel,
		sessionFlag, s.id,
	})
}

func mcpConfig(launch agent.Launch) object {
	servers := object{}
	for name, server := range launch.MCPServers {
		if server.URL != "" {
			servers[name] = object{"type": "http", "url": server.URL, "headers": agent.OrEmpty(server.Headers)}
		} else {
			servers[name] = object{"command": server.Command[0], "args": server.Command[1:], "env": agent.OrEmpty(server.Env)}
		}
	}
	return object{"mcpServers": servers}
}

func environment(launch agent.Launch, firstParty bool) map[string]string {
	env := map[string]string{
		"CLAUDE_CONFIG_DIR":                            filepath.Join(launch.Home, configDir),
		"CLAUDE_CODE_PROJECT_DIR_NAME":                 projectName,
		"CLAUDE_CODE_TMPDIR":                           launch.Temp,
		"CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1",
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC":     "1",
		"CLAUDE_CODE_DISABLE_AUTO_MEMORY":              "1",
		// Work in the background would end the turn before its answer, and start turns unasked.
		"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
		"CLAUDE_CODE_DISABLE_CRON":             "1",
		// The worker decides how long to retry. Left alone, the CLI gives up at the third 529, or on a wait of over a minute.
		"CLAUDE_CODE_RETRY_WATCHDOG": "1",
		// It reports no wait of over six hours. For a limit that lasts longer, its own error gives the time.
		"CLAUDE_CODE_RETRY_WATCHDOG_MAX_USAGE_LIMIT_WAIT_MS": strconv.FormatInt((6 * time.Hour).Milliseconds(), 10),
	}
	if firstParty {
		env["_CLAUDE_CODE_ASSUME_FIRST_PARTY_BASE_URL"] = "1"
	}
	return env
}

// instructions adds AGENTS.md where the CLI would fall back on it if its project settings were on.
func instructions(launch agent.Launch) string {
	if agent.Exists(filepath.Join(launch.Dir, "CLAUDE.md")) {
		return launch.Instruction
	}
	return launch.Instruction + launch.WorkspaceInstructions("AGENTS.md")
}
