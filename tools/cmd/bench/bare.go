package main

import (
	"cmp"
	"io"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/google/uuid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

const bareGeminiSettings = `{
	"security": {"auth": {"selectedType": "gemini-api-key"}},
	"experimental": {"enableAgents": false},
	"privacy": {"usageStatisticsEnabled": false},
	"general": {"sessionRetention": {"enabled": false}, "plan": {"enabled": false}}
}`

// bareCLI runs a CLI with its quickest settings and none of agentshim's code.
type bareCLI struct {
	t       testenv.T
	agent   string
	program string
	env     rig.Env
}

func newBareCLI(r *rig.Rig, agent string) bareCLI {
	home := testenv.Dir(r.T)
	b := bareCLI{
		t:       r.T,
		agent:   agent,
		program: filepath.Join(rig.CLIDir(r.T), agent),
		env: r.Env.With(rig.Env{
			"HOME":   home,
			"TMPDIR": testenv.Dir(r.T),

			"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
			"CLAUDE_CODE_DISABLE_AUTO_MEMORY":          "1",
			"GEMINI_CLI_NO_RELAUNCH":                   "true",
			"GEMINI_CLI_TRUST_WORKSPACE":               "true",
		}),
	}
	if agent == "codex" {
		// The native binary starts sooner than npm's script, which would start Node first.
		b.program = findFile(r.T, filepath.Join(rig.CLIDir(r.T), "../@openai/codex-*/vendor/*/bin/codex"))
	}
	testenv.Write(r.T, filepath.Join(home, ".codex/config.toml"), b.codexSettings()+"agents.enabled = false")
	testenv.Write(r.T, filepath.Join(home, ".gemini/settings.json"), bareGeminiSettings)
	return b
}

// findFile returns the first path that matches a pattern.
func findFile(t testenv.T, pattern string) string {
	matches, err := filepath.Glob(pattern)
	testenv.Must(t, err)
	if len(matches) == 0 {
		t.Fatalf("no file matches %s", pattern)
	}
	return matches[0]
}

func (b bareCLI) codexSettings() string {
	return `model_provider = "scripted"
analytics.enabled = false
skills.bundled.enabled = false
features = { plugins = false, apps = false, hooks = false, goals = false, shell_snapshot = false }
model_providers.scripted = { name = "scripted", env_key = "OPENAI_API_KEY", base_url = "` + b.env["OPENAI_BASE_URL"] + `" }
`
}

// startedAhead begins a conversation whose CLI is ready before the first prompt. No spare can be quicker than this.
func (b bareCLI) startedAhead() conversation { return b.open(testenv.Dir(b.t)) }

// startedOnDemand begins a conversation that starts its CLI at the first prompt.
func (b bareCLI) startedOnDemand() conversation {
	dir := testenv.Dir(b.t)
	opened := sync.OnceValue(func() conversation { return b.open(dir) })
	return conversation{
		say: func(prompt string) string { return opened().say(prompt) },
		end: func() { opened().end() },
	}
}

// startedForEachTurn begins a conversation that starts a process for each turn. A turn includes the wait
// for the process's exit, because a wrapper has to wait for that before it can resume the session.
func (b bareCLI) startedForEachTurn() conversation {
	session := &resumedSession{cli: b, dir: testenv.Dir(b.t), id: uuid.NewString()}
	return conversation{say: session.say, end: func() {}}
}

func (b bareCLI) start(dir string, args ...string) *stdioProcess {
	if b.agent == "claude" {
		args = append(args, "-p", "--output-format", "stream-json", "--verbose")
		args = append(args, "--setting-sources", "", "--strict-mcp-config", "--tools", "Bash,Read,Edit,Write,Glob,Grep")
	}
	cmd := exec.Command(b.program, args...)
	cmd.Dir = dir
	cmd.Env = b.env.List()
	return startStdio(b.t, cmd)
}

// open starts the CLI in its persistent mode, and returns once it can take a prompt.
func (b bareCLI) open(dir string) conversation {
	switch b.agent {
	case "claude":
		return b.openClaude(dir)
	case "codex":
		return b.openCodex(dir)
	}
	return b.openGemini(dir)
}

func (b bareCLI) openClaude(dir string) conversation {
	cli := b.start(dir, "--input-format", "stream-json")
	cli.send(object{"type": "control_request", "request_id": "1", "request": object{"subtype": "initialize"}})
	cli.readUntil(func(l outputLine) bool { return l.Type == "control_response" })
	say := func(prompt string) string {
		cli.send(object{"type": "user", "client_composed": true, "message": object{"role": "user", "content": prompt}})
		return cli.readAnswer()
	}
	return conversation{say: say, end: cli.close}
}

func (b bareCLI) openCodex(dir string) conversation {
	cli := b.start(dir, "app-server")
	cli.call("initialize", object{"clientInfo": object{"name": "bench", "version": "1"}})
	threadID := cli.openSession("thread/start", object{"cwd": dir})
	say := func(prompt string) string {
		cli.send(object{"id": 2, "method": "turn/start", "params": object{"threadId": threadID, "input": textBlocks(prompt)}})
		return cli.readAnswer()
	}
	return conversation{say: say, end: cli.close}
}

func (b bareCLI) openGemini(dir string) conversation {
	cli := b.start(dir, "--acp", "-m", geminiModel)
	cli.call("initialize", object{"protocolVersion": 1, "clientCapabilities": object{}})
	sessionID := cli.openSession("session/new", object{"cwd": dir, "mcpServers": []object{}})
	say := func(prompt string) string {
		_, answer := cli.call("session/prompt", object{"sessionId": sessionID, "prompt": textBlocks(prompt)})
		return answer
	}
	return conversation{say: say, end: cli.close}
}

func textBlocks(text string) []object { return []object{{"type": "text", "text": text}} }

// resumedSession is a CLI's session that a new process resumes for each turn.
type resumedSession struct {
	cli   bareCLI
	dir   string
	id    string
	begun bool
}

func (s *resumedSession) say(prompt string) string {
	cli := s.cli.start(s.dir, s.args()...)
	defer cli.close()
	_, err := io.WriteString(cli.stdin, prompt)
	testenv.Must(s.cli.t, err)
	testenv.Must(s.cli.t, cli.stdin.Close())
	_, answer := cli.readUntil(func(l outputLine) bool {
		s.id = cmp.Or(l.ThreadID, s.id) // Codex chooses the id itself.
		return endsTurn(l)
	})
	s.begun = true
	return answer
}

func (s *resumedSession) args() []string {
	if s.cli.agent == "codex" {
		args := []string{"exec", "--json", "--skip-git-repo-check"}
		if s.begun {
			args = append(args, "resume", s.id, "-")
		}
		return args
	}
	args := []string{"--session-id", s.id}
	if s.begun {
		args = []string{"--resume", s.id}
	}
	if s.cli.agent == "gemini" {
		args = append(args, "-m", geminiModel, "-o", "stream-json")
	}
	return args
}
