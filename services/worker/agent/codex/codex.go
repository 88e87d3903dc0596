// Package codex drives Codex through its app-server.
package codex

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/jsonrpc"
)

const (
	homeDir    = ".codex"
	defaultURL = "https://api.openai.com/v1"
)

type object = jsonrpc.Object

// Adapter implements agent.Adapter.
type Adapter struct{}

// Describe implements agent.Adapter.
func (Adapter) Describe() agent.Description {
	return agent.Description{
		Name: "codex", Title: "Codex", Provider: "openai", Package: "@openai/codex", Native: native,
		Instructions: []string{"AGENTS.md", "AGENTS.override.md"}, TranscriptDir: homeDir + "/sessions", MemoryMB: 40,
		Reads:       []string{"CODEX_HOME", "OPENAI_BASE_URL"},
		API:         agent.ModelAPI{Keys: []string{"OPENAI_API_KEY", "CODEX_API_KEY"}, URL: "OPENAI_BASE_URL", DefaultURL: defaultURL},
		MountPoints: mountPoints,
		// This runs the JavaScript through which the models call tools. The next call fails if it is killed.
		Helpers: []string{"codex-code-mode-host"},
	}
}

// native finds npm's platform package, which lies inside the launcher's package or beside it.
func native(program string) string {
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
	if err := prepareHome(launch, user); err != nil {
		return nil, err
	}
	if err := renewDatabases(launch); err != nil {
		return nil, err
	}
	started, err := spawn(launch, user)
	if err != nil {
		return nil, err
	}
	s := &session{conn: jsonrpc.Conn{Process: started}, launch: launch}
	if err := initialize(ctx, &s.conn); err != nil {
		return nil, err
	}
	if err := s.conn.Notify(ctx, "initialized", nil); err != nil {
		return nil, err
	}
	return s, s.openThread(ctx, user)
}

// spawn starts the CLI, behind a gate for as long as it runs if it uses the user's login.
func spawn(launch agent.Launch, user user) (agent.Process, error) {
	env := environment(launch)
	if user.authFile == "" {
		return launch.Spawn(env, command(launch, "app-server")...)
	}
	gate, err := openRefreshGate(launch, user.authFile, env)
	if err != nil {
		return nil, err
	}
	started, err := launch.Spawn(env, command(launch, "app-server")...)
	if err != nil {
		gate.close()
		return nil, err
	}
	go func() {
		<-started.Done()
		gate.close()
	}()
	return started, nil
}

func initialize(ctx context.Context, conn *jsonrpc.Conn) error {
	return conn.Call(ctx, "initialize", object{
		"clientInfo": object{"name": "agentshim", "version": "1"},
		// Permission profiles and thread/settings/update are part of the experimental API.
		"capabilities": object{"experimentalApi": true},
	}, nil, nil)
}

func environment(launch agent.Launch) map[string]string {
	return map[string]string{
		"CODEX_HOME": filepath.Join(launch.Home, homeDir),
		"RUST_LOG":   logFilter,
	}
}

// prepareHome gives the CLI a home of the context's own. The user's would bring its MCP servers,
// hooks, command rules and trusted projects, all of which outrank a turn's permission.
func prepareHome(launch agent.Launch, user user) error {
	hidden := append(user.secretVariables(), "CODEX_HOME", "RUST_LOG", tokenURLVariable)
	settings := object{
		"analytics": object{"enabled": false}, "check_for_update_on_startup": false,
		"sqlite_home": filepath.Join(launch.Home, databaseDir),
		// Sub-agents and goals go on working after the turn has ended.
		"agents": object{"enabled": false},
		"features": object{
			"plugins": false, "apps": false, "hooks": launch.Trusted, "goals": false, "memories": false,
			"shell_snapshot": false, "unbounded_connection_retries": false,
			"mcp_lazy_stdio_startup": false, // a server that starts during a turn is killed at its end
		},
		"skills":                   object{"bundled": object{"enabled": false}},
		"allow_login_shell":        false, // a login shell would replace PATH
		"shell_environment_policy": object{"inherit": "all", "exclude": hidden},
	}
	settings["mcp_servers"] = mcpServers(launch)
	if launch.Trusted {
		settings["projects"] = object{launch.Dir: object{"trust_level": "trusted"}}
	}
	maps.Copy(settings, user.settings)
	maps.Copy(settings, profiles(launch))
	encoded, err := toml.Marshal(settings)
	if err == nil {
		err = launch.WriteFile(homeDir+"/config.toml", encoded)
	}
	if err == nil && user.authFile != "" {
		// The CLI rewrites this file in place when it refreshes the login, so the link holds.
		err = launch.Link(homeDir+"/auth.json", user.authFile)
	}
	return err
}

func mcpServers(launch agent.Launch) object {
	servers := object{}
	for name, server := range launch.MCPServers {
		entry := object{"url": server.URL, "http_headers": agent.OrEmpty(server.Headers)}
		if server.URL == "" {
			entry = object{
				"command": server.Command[0], "args": server.Command[1:],
				"env": agent.OrEmpty(server.Env), "env_vars": []string{job.TurnVariable},
			}
		}
		// A server that is required has started before the thread has, and so counts among the CLI's own processes.
		entry["required"] = true
		entry["default_tools_approval_mode"] = "approve"
		servers[name] = entry
	}
	return servers
}

// openThread always starts read-only, and widens that afterwards. A thread that starts writable
// trusts its repository by itself, and then runs the MCP servers that the repository names.
func (s *session) openThread(ctx context.Context, user user) error {
	params := object{
		"cwd": s.launch.Dir, "approvalPolicy": "on-request", "developerInstructions": s.launch.Instruction,
		"modelProvider": cmp.Or(user.providerName, "openai"),
	}
	if user.provider != nil {
		// Through the pipe and not the file, since a provider's settings may hold its key.
		params["config"] = object{"model_providers." + user.providerName: user.provider}
	}
	var opened openedThread
	var err error
	if s.launch.SessionID == "" {
		s.usage.isKnown = true
		err = s.conn.Call(ctx, "thread/start", params, &opened, nil)
	} else {
		opened, err = s.resumeThread(ctx, params)
	}
	if err != nil {
		return err
	}
	s.id = opened.Thread.ID
	s.transcript = transcript{home: s.launch.Home, path: opened.Thread.Path}
	if err := s.readDefaults(ctx, user); err != nil {
		return err
	}
	return s.configure(ctx)
}

type openedThread struct {
	Thread struct {
		ID   string `json:"id"`
		Path string `json:"path"`
	} `json:"thread"`
}

// resumeThread blames the transcript for a failure only if a new thread would have started. The
// CLI's error does not tell a lost conversation from an MCP server that is down or an expired login.
func (s *session) resumeThread(ctx context.Context, params object) (opened openedThread, err error) {
	resume := object{"threadId": s.launch.SessionID, "excludeTurns": true, "permissions": readProfile}
	maps.Copy(resume, params)
	err = s.conn.Call(ctx, "thread/resume", resume, &opened, s.observe)
	if err != nil && strings.Contains(err.Error(), "model provider") {
		// A thread keeps to its provider, as after a change from a key to a login. A fork takes its history to the new one.
		err = s.conn.Call(ctx, "thread/fork", resume, &opened, s.observe)
	}
	if _, refused := errors.AsType[*jsonrpc.Error](err); !refused {
		return opened, err
	}
	trial := object{"ephemeral": true}
	maps.Copy(trial, params)
	if trialErr := s.conn.Call(ctx, "thread/start", trial, nil, nil); trialErr != nil {
		return opened, trialErr
	}
	return opened, fmt.Errorf("%w: %w", agent.ErrNoSession, err)
}
