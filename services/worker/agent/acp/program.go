package acp

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// Without a state_dir there is nothing to save, and this file stands in for it.
const (
	noStateDir  = ".agentshim"
	noStateFile = noStateDir + "/no-state"
)

// Program implements agent.Adapter for any ACP program, from its entry in the agents file.
type Program struct {
	Name string
	config.Agent
}

// Describe implements agent.Adapter.
func (p Program) Describe() agent.Description {
	return agent.Description{
		Name: p.Name, Title: p.Name, Provider: p.Name, Program: p.Command[0], Foreign: true, MemoryMB: cmp.Or(max(p.MemoryMB, 0), 400),
		Instructions: []string{"*.md"}, TranscriptDir: cmp.Or(p.StateDir, noStateDir), TranscriptFiles: p.StateFiles,
		API: agent.ModelAPI{Keys: []string{p.KeyEnv}, URL: p.URLEnv},
	}
}

// Account implements agent.Adapter.
func (p Program) Account(host agent.Host) agent.Account {
	names := append([]string{p.KeyEnv, p.URLEnv}, p.PassEnv...)
	account := agent.Account{Login: cmp.Or(p.KeyEnv, "its own settings"), Env: host.Pick(names...)}
	maps.DeleteFunc(account.Env, func(name, _ string) bool { return strings.HasPrefix(name, "SHIM_") })
	if p.KeyEnv != "" && (host.Env[p.KeyEnv] == "" || host.Env[p.URLEnv] == "") {
		account.Problem = fmt.Sprintf("no key: set %s and %s", p.KeyEnv, p.URLEnv)
	}
	return account
}

// CheckSandbox implements agent.Adapter. It is asked only where the worker cannot confine the program.
func (Program) CheckSandbox(context.Context, agent.Launch) agent.Sandbox {
	return agent.Sandbox{
		Problem: "it runs only with the permission full, because nothing here could hold it to less: that needs Linux with Landlock",
	}
}

// Start implements agent.Adapter.
func (p Program) Start(ctx context.Context, launch agent.Launch) (agent.Session, error) {
	switch {
	case launch.Sandbox.Problem != "":
		return nil, job.Errorf(job.AgentUnavailable, "%s: %s", p.Name, launch.Sandbox.Problem)
	case p.StateDir == "" && launch.SessionID != "":
		return nil, fmt.Errorf("%w: its entry in SHIM_AGENTS_FILE has no state_dir", agent.ErrNoSession)
	}
	files := map[string]string{noStateFile: ""}
	files[cmp.Or(p.InstructionsFile, noStateFile)] = launch.Instruction
	maps.Copy(files, p.Files)
	for name, content := range files {
		if err := launch.WriteFile(name, []byte(content)); err != nil {
			return nil, err
		}
	}
	// Its HOME is the context's own under either isolation, since that is where its state lies.
	env := map[string]string{"HOME": launch.Home, "USERPROFILE": launch.Home}
	for name, dir := range map[string]string{"DATA": ".local/share", "STATE": ".local/state", "CONFIG": ".config", "CACHE": ".cache"} {
		env["XDG_"+name+"_HOME"] = filepath.Join(launch.Home, dir)
	}
	if p.AfterMove != "" && launch.SessionID != "" && launch.Moved {
		if _, err := launch.Output(ctx, env, "/bin/sh", "-c", "exec </dev/null\n"+p.AfterMove); err != nil {
			return nil, fmt.Errorf("%w: after_move failed: %w", agent.ErrNoSession, err)
		}
	}
	started, err := launch.Spawn(env, append([]string{launch.Program}, p.Command[1:]...)...)
	if err != nil {
		return nil, err
	}
	first := p.InstructionsFile == "" && launch.SessionID == ""
	opened, err := open(ctx, started, launch, quirks{authMethod: p.AuthMethod, escape: func(prompt string) string {
		if first { // the protocol has no system prompt
			first = false
			prompt += "\n\n" + launch.Instruction
		}
		return escape(prompt)
	}})
	if err != nil {
		return nil, err
	}
	return opened, nil
}
