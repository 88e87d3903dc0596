// Package codex drives Codex through its app-server, which speaks JSON-RPC. Codex calls a conversation a thread.
package codex

import (
	"context"
	"maps"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/jsonrpc"
)

const (
	// homeDir is the CLI's folder in a home.
	homeDir    = ".codex"
	defaultURL = "https://api.openai.com/v1"
)

// Adapter is the agent.Adapter for Codex.
type Adapter struct{}

// Describe implements agent.Adapter.
func (Adapter) Describe() agent.Description {
	return agent.Description{
		Name:     "codex",
		Title:    "Codex",
		Provider: "openai",
		Package:  "@openai/codex",
		Native:   nativeBinary,
		// This runs the JavaScript through which the models call tools. The next call fails if it is killed.
		Helpers:  []string{"codex-code-mode-host"},
		MemoryMB: 40,
		API: agent.ModelAPI{
			Keys:       keyVariables(),
			URL:        "OPENAI_BASE_URL",
			DefaultURL: defaultURL,
			KeyCheck:   keyCheck,
			Cloud:      cloudAPI,
		},
		Reads: []string{"CODEX_HOME", "OPENAI_BASE_URL"},
		Instructions: []string{
			"AGENTS.md", "AGENTS.override.md", ".agents/skills/*/SKILL.md", ".codex/skills/*/SKILL.md", ".codex/agents/*",
		},
		UserInstructions: []string{"AGENTS.md", "AGENTS.override.md", "skills/*/SKILL.md", "agents/*"},
		ReportsUsage:     true,
		Steers:           true,
		SecretFiles:      []string{configFile},
		MountPoints:      mountPoints,
		TranscriptDir:    homeDir + "/sessions",
		IsResult:         isResult,
	}
}

// nativeBinary finds the binary in npm's package for this platform, which lies inside the launcher's
// package or beside it. It returns the program itself if there is none.
func nativeBinary(program string) string {
	if filepath.Base(program) != "codex.js" {
		return program
	}
	platform := "codex-" + strings.NewReplacer("amd64", "x64", "windows", "win32").Replace(runtime.GOOS+"-"+runtime.GOARCH)
	for _, scope := range []string{"../node_modules/@openai", "../.."} {
		found, _ := filepath.Glob(filepath.Join(filepath.Dir(program), scope, platform, "vendor/*/bin/codex"))
		if len(found) == 1 {
			return found[0]
		}
	}
	return program
}

// Start implements agent.Adapter.
func (Adapter) Start(ctx context.Context, launch agent.Launch) (agent.Session, error) {
	if launch.Sandbox.Problem != "" {
		// Every command and patch would fail, and the CLI would still report success.
		return nil, job.Errorf(job.AgentUnavailable, "codex: %s", launch.Sandbox.Problem)
	}
	user, err := readUser(launch.Host)
	if err != nil {
		return nil, err
	}
	if err := writeConfig(launch, user); err != nil {
		return nil, err
	}
	if err := resetDatabases(launch); err != nil {
		return nil, err
	}
	cli, err := spawn(launch, user)
	if err != nil {
		return nil, err
	}
	conn := &jsonrpc.Conn{Process: cli}
	if err := initialize(ctx, conn); err != nil {
		return nil, err
	}
	if err := conn.Notify(ctx, "initialized", nil); err != nil {
		return nil, err
	}
	if launch.Shell != nil {
		if err := useShell(ctx, conn, launch); err != nil {
			return nil, err
		}
	}
	return openSession(ctx, conn, launch, user)
}

// spawn starts the app-server. One that uses the user's login gets a refresh gate for as long as it runs.
func spawn(launch agent.Launch, user userConfig) (agent.Process, error) {
	env := environment(launch)
	command := commandLine(launch, "app-server")
	if user.authFile == "" {
		return launch.Spawn(env, command...)
	}
	gate, err := openRefreshGate(user.authFile, launch.Environment)
	if err != nil {
		return nil, err
	}
	maps.Copy(env, gate.variables)
	cli, err := launch.Spawn(env, command...)
	if err != nil {
		gate.close()
		return nil, err
	}
	go func() {
		<-cli.Done()
		gate.close()
	}()
	return cli, nil
}

func environment(launch agent.Launch) map[string]string {
	return map[string]string{
		"CODEX_HOME": filepath.Join(launch.Home, homeDir),
		"RUST_LOG":   logFilter,
	}
}

func initialize(ctx context.Context, conn *jsonrpc.Conn) error {
	params := map[string]any{
		"clientInfo": map[string]string{"name": "agentshim", "version": "1"},
		// Permission profiles and thread/settings/update are part of the experimental API.
		"capabilities": map[string]bool{"experimentalApi": true},
	}
	return conn.Call(ctx, "initialize", params, nil, nil)
}
