// Package workertest has a fake agent for the tests of the worker's packages.
package workertest

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// Name is the fake agent's name.
const Name = "fake"

// Settings returns the settings for a worker under the user isolation, with its own data directory and no spares.
func Settings(t testing.TB, overrides map[string]string) *config.Settings {
	t.Helper()
	env := map[string]string{
		"PATH":           os.Getenv("PATH"),
		"HOME":           t.TempDir(),
		"SHIM_DATA_DIR":  t.TempDir(),
		"SHIM_ISOLATION": "user",
		"SHIM_SPARES":    "0",
	}
	maps.Copy(env, overrides)
	settings, err := config.Load(env)
	if err != nil {
		t.Fatal(err)
	}
	return settings
}

// Call is one prompt that the agent has been given.
type Call struct {
	agent.Turn
	Launch agent.Launch
	// Earlier are the prompts in the session's transcript before this one.
	Earlier []string
}

// Agent is an agent.Adapter whose turns are answered by the function itself. Like a real CLI, it has a process, and
// keeps a transcript that it can resume.
type Agent func(context.Context, Call) (agent.Result, error)

// Describe names git as the program, since that is installed and answers to --version.
func (Agent) Describe() agent.Description {
	return agent.Description{
		Name:          Name,
		Title:         "Fake",
		Program:       "git",
		TranscriptDir: "sessions",
		Instructions:  []string{"AGENTS.md"},
		MemoryMB:      1,
	}
}

// Account needs no login.
func (Agent) Account(agent.Host) agent.Account { return agent.Account{} }

// CheckSandbox finds no problem.
func (Agent) CheckSandbox(context.Context, agent.Launch) agent.Sandbox { return agent.Sandbox{} }

// Start spawns a shell that only waits.
func (a Agent) Start(ctx context.Context, launch agent.Launch) (agent.Session, error) {
	s := &session{reply: a, launch: launch, id: launch.SessionID}
	if s.id == "" {
		s.id = job.NewToken()
	} else if _, err := os.Stat(s.transcriptFile()); err != nil {
		return nil, agent.ErrNoSession
	}
	shell, err := launch.Spawn(nil, "/bin/sh", "-c", "echo ready; read line")
	if err != nil {
		return nil, err
	}
	if _, err := shell.Next(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// promptEnd follows each prompt in a transcript.
const promptEnd = "\x00"

type session struct {
	reply  Agent
	launch agent.Launch
	id     string
}

func (s *session) ID() string { return s.id }

func (s *session) Interrupt(context.Context) {}

func (s *session) transcriptFile() string { return filepath.Join(s.launch.Home, "sessions", s.id) }

func (s *session) Run(ctx context.Context, turn agent.Turn) (agent.Result, error) {
	transcript, err := os.ReadFile(s.transcriptFile())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return agent.Result{}, err
	}
	if err := os.MkdirAll(filepath.Dir(s.transcriptFile()), 0o700); err != nil {
		return agent.Result{}, err
	}
	if err := os.WriteFile(s.transcriptFile(), []byte(string(transcript)+turn.Prompt.Text()+promptEnd), 0o600); err != nil {
		return agent.Result{}, err
	}
	prompts := strings.Split(string(transcript), promptEnd)
	return s.reply(ctx, Call{Turn: turn, Launch: s.launch, Earlier: prompts[:len(prompts)-1]})
}
