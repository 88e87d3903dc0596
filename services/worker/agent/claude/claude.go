// Package claude drives Claude Code through its stream-json mode, in which each line of stdin and
// stdout is one JSON message.
package claude

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/process"
)

const (
	apiHost = "api.anthropic.com"
	// configDir is the CLI's folder, in a home or in a workspace.
	configDir = ".claude"
	// projectName names the transcript's folder, wherever the workspace lies. Stored conversations depend on it.
	projectName = "context"
	// enabledTools are those that act within a turn. The others schedule work or talk to other sessions.
	enabledTools = "Agent,Bash,Edit,Glob,Grep,NotebookEdit,Read,WebFetch,WebSearch,Write"
)

// Adapter is the agent.Adapter for Claude Code.
type Adapter struct{}

// Describe implements agent.Adapter.
func (Adapter) Describe() agent.Description {
	return agent.Description{
		Name:     "claude",
		Title:    "Claude Code",
		Provider: "anthropic",
		Package:  "@anthropic-ai/claude-code",
		MemoryMB: 130,
		API: agent.ModelAPI{
			Keys:       []string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"},
			URL:        "ANTHROPIC_BASE_URL",
			DefaultURL: "https://" + apiHost,
			KeyCheck:   keyCheck,
			Cloud:      cloudAPI,
		},
		Reads: []string{"CLAUDE_CONFIG_DIR"},
		Instructions: []string{
			"CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude/CLAUDE.md", ".claude/rules/*", ".claude/rules/*/*",
			".claude/agents/*", ".claude/agents/*/*", ".claude/commands/*", ".claude/commands/*/*", ".claude/skills/*/SKILL.md",
		},
		UserInstructions: []string{
			"CLAUDE.md", "rules/*", "rules/*/*", "agents/*", "agents/*/*", "commands/*", "commands/*/*", "skills/*/SKILL.md",
		},
		SchemaAtStart: true,
		ReportsUsage:  true,
		ReportsCost:   true,
		Steers:        true,
		IsQueued:      func(line []byte) bool { return bytes.Contains(line, []byte(`"type":"queue-operation"`)) },
		SecretFiles:   []string{settingsFile, serversFile},
		OwnInTemp:     []string{"claude-" + strconv.Itoa(os.Getuid()), "cc-socks"},
		MountPoints:   mountPoints,
		TranscriptDir: configDir + "/projects/" + projectName,
		IsResult:      isResult,
	}
}

func isResult(line []byte, callID string) bool {
	return bytes.Contains(line, []byte(`"tool_use_id":"`+callID+`"`))
}

// Start implements agent.Adapter.
func (Adapter) Start(ctx context.Context, launch agent.Launch) (agent.Session, error) {
	user, err := readUser(launch.Host)
	if err != nil {
		return nil, err
	}
	if err := writeConfig(launch, user); err != nil {
		return nil, err
	}
	written, err := writeGuidance(launch, user)
	if err != nil {
		return nil, job.AsError(err, job.WorkspaceError)
	}
	firstParty, err := prepareFirstParty(launch, user)
	if err != nil {
		return nil, err
	}
	env := environment(launch)
	forCommands, err := confineCommands(ctx, launch)
	if err != nil {
		return nil, err
	}
	maps.Copy(env, forCommands)
	if firstParty {
		env[firstPartyVariable] = "1"
	}
	sessionID := cmp.Or(launch.SessionID, uuid.NewString())
	defaults := user.defaults()
	cli, err := launch.Spawn(env, commandLine(launch, user, written, sessionID)...)
	if err != nil {
		return nil, err
	}

	s := &session{
		id:       sessionID,
		launch:   launch,
		conn:     conn{cli: cli},
		defaults: defaults,
		nested:   &nestedInstructions{launch: launch},
		choice:   modelChoice{model: defaults.model},
	}
	initialize := controlRequest{Subtype: "initialize", SystemPrompt: &launch.Instruction, Schema: json.RawMessage(launch.Schema)}
	if !launch.Trusted {
		initialize.Hooks = afterEachRead()
	}
	err = s.conn.call(ctx, initialize)
	if errors.Is(err, process.ErrExited) && strings.Contains(err.Error(), "No conversation found") {
		return nil, fmt.Errorf("%w: %w", agent.ErrNoSession, err)
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

func commandLine(launch agent.Launch, user userConfig, written writtenGuidance, sessionID string) []string {
	command := []string{launch.Program}
	// The "user" settings are those of writeConfig. A repository's could run commands and redirect the API.
	if launch.Trusted {
		command = append(command, "--setting-sources", "user,project")
	} else {
		command = append(command, "--setting-sources", "user", "--strict-mcp-config")
	}
	if len(launch.MCPServers)+len(user.serversFor(launch)) > 0 {
		command = append(command, "--mcp-config", filepath.Join(launch.Home, serversFile))
	}
	if written.instructionsDir != "" {
		command = append(command, "--add-dir", written.instructionsDir)
	}
	tools := enabledTools
	if written.hasSkills {
		tools += ",Skill"
	}
	command = append(command,
		"-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose", "--include-partial-messages",
		"--tools", tools,
		"--permission-mode", permissionMode(launch), "--permission-prompt-tool", "stdio",
		// Without these two, a resumed session keeps the instruction and the model of its earlier turns.
		"--system-prompt-snapshot", "off", "--model="+user.defaults().model,
	)
	if launch.SessionID != "" {
		return append(command, "--resume", sessionID)
	}
	return append(command, "--session-id", sessionID)
}

func environment(launch agent.Launch) map[string]string {
	const longestCommand = "BASH_MAX_TIMEOUT_MS"
	anHour := strconv.FormatInt(time.Hour.Milliseconds(), 10)
	return map[string]string{
		"CLAUDE_CONFIG_DIR":                            filepath.Join(launch.Home, configDir),
		"CLAUDE_CODE_PROJECT_DIR_NAME":                 projectName,
		"CLAUDE_CODE_TMPDIR":                           launch.Temp,
		"CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1",
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC":     "1",
		"CLAUDE_CODE_DISABLE_AUTO_MEMORY":              "1",
		// Work in the background would end the turn before its answer, and start turns unasked.
		"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
		"CLAUDE_CODE_DISABLE_CRON":             "1",
		// Left alone, the CLI lets the model ask for 10 minutes at most, and a project's tests may take longer.
		longestCommand: cmp.Or(launch.Env[longestCommand], launch.Environment[longestCommand], anHour),
		// The worker decides how long to retry. Left alone, the CLI gives up at the third 529, or on a wait of over a minute.
		"CLAUDE_CODE_RETRY_WATCHDOG": "1",
		// The CLI reports no wait of over six hours. For a limit that lasts longer, its own error gives the time.
		"CLAUDE_CODE_RETRY_WATCHDOG_MAX_USAGE_LIMIT_WAIT_MS": strconv.FormatInt((6 * time.Hour).Milliseconds(), 10),
	}
}
