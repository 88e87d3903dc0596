package acp

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// An agent without a state_dir has nothing to save, and this file stands in for its transcript.
const (
	noStateDir  = ".agentshim"
	noStateFile = noStateDir + "/no-state"
)

// defaultMemoryMB is assumed for an agent whose entry gives no figure.
const defaultMemoryMB = 400

// Program implements agent.Adapter for any ACP agent, from its entry in the agents file.
type Program struct {
	Name string
	config.Agent
}

// Describe implements agent.Adapter.
func (p Program) Describe() agent.Description {
	return agent.Description{
		Name:            p.Name,
		Title:           p.Name,
		Provider:        p.Name,
		Program:         p.Command[0],
		Foreign:         true,
		Forgets:         p.StateDir == "",
		MemoryMB:        cmp.Or(max(p.MemoryMB, 0), defaultMemoryMB),
		Instructions:    []string{"*.md"},
		TranscriptDir:   cmp.Or(p.StateDir, noStateDir),
		TranscriptFiles: p.StateFiles,
		API:             agent.ModelAPI{Keys: []string{p.KeyEnv}, URL: p.URLEnv},
	}
}

// Account implements agent.Adapter. It never passes on agentshim's own settings, whatever pass_env matches.
func (p Program) Account(host agent.Host) agent.Account {
	names := append([]string{p.KeyEnv, p.URLEnv}, p.PassEnv...)
	account := agent.Account{Login: cmp.Or(p.KeyEnv, "its own settings"), Env: host.Pick(names...)}
	maps.DeleteFunc(account.Env, func(name, _ string) bool { return strings.HasPrefix(name, "SHIM_") })
	if p.KeyEnv != "" && (host.Env[p.KeyEnv] == "" || host.Env[p.URLEnv] == "") {
		account.Problem = fmt.Sprintf("no key: set %s and %s", p.KeyEnv, p.URLEnv)
	}
	return account
}

// CheckSandbox implements agent.Adapter. It is called only where the worker cannot confine the agent.
func (Program) CheckSandbox(context.Context, agent.Launch) agent.Sandbox {
	return agent.Sandbox{
		Problem: "it runs only with the permission full, because nothing here could hold it to less: that needs Linux with Landlock",
	}
}

// Start implements agent.Adapter.
func (p Program) Start(ctx context.Context, launch agent.Launch) (agent.Session, error) {
	resuming := launch.SessionID != ""
	if launch.Sandbox.Problem != "" {
		return nil, job.Errorf(job.AgentUnavailable, "%s: %s", p.Name, launch.Sandbox.Problem)
	}
	if resuming && p.StateDir == "" {
		return nil, fmt.Errorf("%w: its entry in SHIM_AGENTS_FILE has no state_dir", agent.ErrNoSession)
	}
	if err := p.writeFiles(launch); err != nil {
		return nil, err
	}
	env := homeVariables(launch.Home)
	if resuming && launch.Moved && p.AfterMove != "" {
		if _, err := launch.Output(ctx, env, "/bin/sh", "-c", "exec </dev/null\n"+p.AfterMove); err != nil {
			return nil, fmt.Errorf("%w: after_move failed: %w", agent.ErrNoSession, err)
		}
	}
	process, err := launch.Spawn(env, append([]string{launch.Program}, p.Command[1:]...)...)
	if err != nil {
		return nil, err
	}
	opened, err := Open(ctx, process, launch, Options{MCPServers: launch.ResolveMCPServers(), AuthMethod: p.AuthMethod})
	if err != nil {
		return nil, err
	}
	session := &programSession{Session: opened}
	if !resuming && p.InstructionsFile == "" {
		session.instructions = job.TextPrompt("\n\n", launch.Instruction)
	}
	return session, nil
}

// writeFiles puts the instructions, and the files that the entry lists, in the agent's home.
func (p Program) writeFiles(launch agent.Launch) error {
	files := map[string]string{noStateFile: ""}
	files[cmp.Or(p.InstructionsFile, noStateFile)] = launch.Instruction
	maps.Copy(files, p.Files)
	for name, content := range files {
		if err := launch.WriteFile(name, []byte(content)); err != nil {
			return err
		}
	}
	return nil
}

// homeVariables point the agent at the conversation's own home under either isolation, since its state lies there.
func homeVariables(home string) map[string]string {
	return map[string]string{
		"HOME":            home,
		"USERPROFILE":     home,
		"XDG_DATA_HOME":   filepath.Join(home, ".local", "share"),
		"XDG_STATE_HOME":  filepath.Join(home, ".local", "state"),
		"XDG_CONFIG_HOME": filepath.Join(home, ".config"),
		"XDG_CACHE_HOME":  filepath.Join(home, ".cache"),
	}
}

// programSession implements agent.Session with nothing but the protocol.
type programSession struct {
	*Session
	// instructions go at the end of the next prompt, because the protocol has no system prompt.
	instructions job.Prompt
	// turn is the one that Run has left unfinished, or nil.
	turn *Turn
}

func (s *programSession) Run(ctx context.Context, request agent.Turn) (agent.Result, error) {
	turn, err := s.Begin(ctx, request)
	s.turn = turn
	if err != nil {
		return agent.Result{}, err
	}
	prompt := slices.Concat(request.Prompt, s.instructions)
	s.instructions = nil
	response, err := turn.Prompt(ctx, prompt)
	if err != nil {
		return agent.Result{Model: turn.Model()}, err
	}
	s.turn = nil
	turn.ReportUsage(response.Usage)
	var lastAPI agent.ModelResponse
	if s.launch.LastResponse != nil {
		lastAPI = s.launch.LastResponse()
	}
	return turn.Result(response, lastAPI)
}

func (s *programSession) Interrupt(ctx context.Context) {
	if s.turn == nil {
		return
	}
	if response, err := s.turn.Cancel(ctx); err == nil {
		s.turn.ReportUsage(response.Usage)
	}
}
