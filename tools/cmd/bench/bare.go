package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/google/uuid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

type object = map[string]any

// bare runs a CLI with its quickest settings and none of agentshim's code.
type bare struct {
	t              testenv.T
	agent, program string
	env            rig.Env
}

func newBare(r *rig.Rig, agent string) bare {
	home := testenv.Dir(r.T)
	b := bare{t: r.T, agent: agent, program: filepath.Join(rig.CLIDir(r.T), agent), env: r.Env.With(rig.Env{
		"HOME": home, "TMPDIR": testenv.Dir(r.T), "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
		"GEMINI_CLI_NO_RELAUNCH": "true", "GEMINI_CLI_TRUST_WORKSPACE": "true",
	})}
	if native, _ := filepath.Glob(filepath.Join(rig.CLIDir(r.T), "../@openai/codex-*/vendor/*/bin/codex")); agent == "codex" {
		b.program = native[0]
	}
	testenv.Write(r.T, filepath.Join(home, ".codex/config.toml"), b.codexSettings()+"agents.enabled = false")
	testenv.Write(r.T, filepath.Join(home, ".gemini/settings.json"), `{"security":{"auth":{"selectedType":"gemini-api-key"}},"experimental":{"enableAgents":false},
		"privacy":{"usageStatisticsEnabled":false},"general":{"sessionRetention":{"enabled":false},"plan":{"enabled":false}}}`)
	return b
}

func (b bare) codexSettings() string {
	return `model_provider = "scripted"
analytics.enabled = false
skills.bundled.enabled = false
features = { plugins = false, apps = false, hooks = false, goals = false, shell_snapshot = false }
model_providers.scripted = { name = "scripted", env_key = "OPENAI_API_KEY", base_url = "` + b.env["OPENAI_BASE_URL"] + `" }
`
}

// line has the fields that any of the CLIs' lines is recognised by.
type line struct {
	Type, Method, Role, Content string
	ID                          int
	ThreadID                    string `json:"thread_id"`
	Result                      json.RawMessage
	Item                        struct{ Text string }
	Params                      struct {
		Delta  string
		Update struct{ Content struct{ Text string } }
	}
}

type running struct {
	t     testenv.T
	cmd   *exec.Cmd
	stdin io.WriteCloser
	lines *bufio.Scanner
}

func (b bare) start(dir string, args ...string) *running {
	if b.agent == "claude" {
		args = append(args, "-p", "--output-format", "stream-json", "--verbose", "--setting-sources", "", "--strict-mcp-config", "--tools", "Bash,Read,Edit,Write,Glob,Grep")
	}
	cmd := exec.Command(b.program, args...)
	cmd.Dir = dir
	cmd.Env = b.env.List()
	return launch(b.t, cmd)
}

func launch(t testenv.T, cmd *exec.Cmd) *running {
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	testenv.Must(t, errors.Join(inErr, outErr, cmd.Start()))
	p := &running{t: t, cmd: cmd, stdin: stdin, lines: bufio.NewScanner(stdout)}
	p.lines.Buffer(nil, 64<<20)
	return p
}

func (p *running) end() {
	_ = p.stdin.Close()
	_ = p.cmd.Wait()
}

// until returns the first line that isLast accepts, and the answer's text in the lines up to it.
func (p *running) until(isLast func(line) bool) (last line, text string) {
	for p.lines.Scan() {
		var l line
		_ = json.Unmarshal(p.lines.Bytes(), &l) // what does not fit is left empty
		text += l.Params.Delta + l.Params.Update.Content.Text + l.Item.Text
		if l.Role == "assistant" {
			text += l.Content
		}
		if isLast(l) {
			_ = json.Unmarshal(l.Result, &text) // only Claude's is a string
			return l, text
		}
	}
	p.t.Fatalf("%s ended before its answer", p.cmd.Path)
	return last, text
}

func (p *running) send(message object) { testenv.Must(p.t, json.NewEncoder(p.stdin).Encode(message)) }

// call returns the ID of the session that a request has opened, if any, and the text on the way.
func (p *running) call(method string, params object) (sessionID, text string) {
	p.send(object{"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
	response, text := p.until(func(l line) bool { return l.ID == 1 && l.Method == "" })
	var result struct {
		SessionID string
		Thread    struct{ ID string }
	}
	_ = json.Unmarshal(response.Result, &result)
	return result.SessionID + result.Thread.ID, text
}

func isResult(l line) bool {
	return l.Type == "result" || l.Type == "turn.completed" || l.Method == "turn/completed"
}

// open starts the CLI in its persistent mode, and returns when it can take a prompt.
func (b bare) open(dir string) conversation {
	var p *running
	var say func(prompt string) string
	switch b.agent {
	case "claude":
		p = b.start(dir, "--input-format", "stream-json")
		p.send(object{"type": "control_request", "request_id": "1", "request": object{"subtype": "initialize"}})
		p.until(func(l line) bool { return l.Type == "control_response" })
		say = func(prompt string) string {
			p.send(object{"type": "user", "client_composed": true, "message": object{"role": "user", "content": prompt}})
			_, text := p.until(isResult)
			return text
		}
	case "codex":
		p = b.start(dir, "app-server")
		p.call("initialize", object{"clientInfo": object{"name": "bench", "version": "1"}})
		id, _ := p.call("thread/start", object{"cwd": dir})
		say = func(prompt string) string {
			p.send(object{"id": 2, "method": "turn/start", "params": object{"threadId": id, "input": []object{{"type": "text", "text": prompt}}}})
			_, text := p.until(isResult)
			return text
		}
	default:
		p = b.start(dir, "--acp", "-m", geminiModel)
		p.call("initialize", object{"protocolVersion": 1, "clientCapabilities": object{}})
		id, _ := p.call("session/new", object{"cwd": dir, "mcpServers": []object{}})
		say = func(prompt string) string {
			_, text := p.call("session/prompt", object{"sessionId": id, "prompt": []object{{"type": "text", "text": prompt}}})
			return text
		}
	}
	return conversation{say: say, end: p.end}
}

// ahead has the CLI ready before the first prompt, which is the floor for a spare.
func (b bare) ahead() conversation { return b.open(testenv.Dir(b.t)) }

// onDemand starts the CLI with the first prompt.
func (b bare) onDemand() conversation {
	dir := testenv.Dir(b.t)
	opened := sync.OnceValue(func() conversation { return b.open(dir) })
	return conversation{say: func(prompt string) string { return opened().say(prompt) }, end: func() { opened().end() }}
}

// oneShot starts a process for each turn and waits for its exit, as a wrapper must before it resumes.
func (b bare) oneShot() conversation {
	dir, id, flag := testenv.Dir(b.t), uuid.NewString(), "--session-id"
	return conversation{end: func() {}, say: func(prompt string) string {
		args := map[string][]string{
			"claude": {flag, id}, "gemini": {flag, id, "-m", geminiModel, "-o", "stream-json"}, "codex": {"exec", "--json", "--skip-git-repo-check"},
		}[b.agent]
		if b.agent == "codex" && flag == "--resume" {
			args = append(args, "resume", id, "-")
		}
		p := b.start(dir, args...)
		defer p.end()
		_, err := io.WriteString(p.stdin, prompt)
		testenv.Must(b.t, errors.Join(err, p.stdin.Close()))
		_, text := p.until(func(l line) bool {
			id = cmp.Or(l.ThreadID, id)
			return isResult(l)
		})
		flag = "--resume"
		return text
	}}
}
