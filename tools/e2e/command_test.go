package e2e_test

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
	"github.com/agentshim/agentshim/tools/scripted"
)

func TestAskPrintsTheAnswerAndExitsByOutcome(t *testing.T) {
	r, prompts := standInRig(t)
	r.Local()
	ran := r.Run(nil, "ask", "claude", "[[shell true]]", "[[say answer]]")
	rig.Equal(t, ran, rig.Ran{Out: "answer\n", Err: "> Bash: true\n"})
	long := r.Run(rig.Env{"SHIM_MAX_REPLY_BYTES": "100"}, "ask", "-q", "claude", "[[count 500]]")
	rig.Equal(t, long, rig.Ran{Out: scripted.Count(500) + "\n"})
	piped := r.Command(nil, "ask", "claude", "-", "--json", "--context", "notes")
	piped.Stdin = strings.NewReader("\ufeff[[note piped]]\r\n")
	rig.Run(t, piped).Want(t, 0, `"state":"completed"`, `"contextId":"notes"`, `"agent":"claude"`)
	rig.Equal(t, prompts.all()[2], "[[note piped]]\r\n")
	r.Run(nil, "ask", "claude", "-c", "notes", "[[recall]]").Want(t, 0, "You told me: piped")
	r.Run(nil, "ask", "claude", "[[crash]]").Want(t, 1, "cli_error")
	r.Run(nil, "ask", "claude", "--timeout", "300ms", "[[say so far]] [[stall]]").Want(t, 124, "so far", "timeout")
	r.Run(nil, "ask", "gpt", "hello").Want(t, 2, `no agent "gpt"`)
	r.Run(nil, "ask", "claude").Want(t, 2, "prompt is empty")
	r.Run(nil, "ask", "claude,codex", "[[say left]]").Want(t, 1, "## claude\n\nleft", "npm install -g @openai/codex")
	side := r.Run(rig.Env{"COLUMNS": "80"}, "ask", "claude,claude", "[[say same]]").Want(t, 0)
	if !regexp.MustCompile(`same +same`).MatchString(side) {
		t.Errorf("the answers are not side by side:\n%s", side)
	}

	id := strings.TrimSpace(r.Run(nil, "ask", "claude", "-b", "[[shell true]] [[wait 500ms]] [[say later]]").Want(t, 0))
	rig.Equal(t, r.Run(nil, "jobs", "wait", id), rig.Ran{Out: "later\n"})
	r.Run(nil, "jobs", "follow", id).Want(t, 0, "later", "> Bash: true")
	r.Run(nil, "jobs").Want(t, 0, id+"  claude  completed")
	r.Run(nil, "jobs", "show", id).Want(t, 0, `"status": "completed"`)
	r.Run(nil, "jobs", "show", "00000000").Want(t, 2, "job not found")
	r.Run(nil, "__complete", "jobs", "kill", "").Want(t, 0, id)
	r.Run(nil, "completion", "zsh").Want(t, 0, "compdef")
	r.Run(nil, "jobs", "kill", strings.TrimSpace(r.Run(nil, "ask", "claude", "-b", "[[wait 1m]]").Out)).Want(t, 0, "killed by user")
	r.Run(nil, "sessions").Want(t, 0, "notes    claude  2")
	r.Run(nil, "sessions", "reset", "notes").Want(t, 0)
	r.Run(nil, "sessions", "reset", "notes").Want(t, 2, "no conversation")
}

func TestAskStreamsOnATerminalAndCtrlCStopsTheJob(t *testing.T) {
	r, _ := standInRig(t)
	serve := r.Serve()
	for _, noColor := range []string{"", "1"} {
		env := rig.Env{"SHIM_URL": serve.URL, "TERM": "xterm-256color", "NO_COLOR": noColor}
		cmd := r.Command(env, "ask", "claude", "[[shell true]] [[say \x1b]0;title\a so far]] [[stall]]")
		terminal, err := pty.Start(cmd)
		testenv.Must(t, err)
		shown := ""
		reader := bufio.NewReader(terminal)
		for !strings.Contains(shown, "so far") {
			piece, err := reader.ReadString('r')
			testenv.Must(t, err)
			shown += piece
		}
		_, err = terminal.WriteString("\x03")
		testenv.Must(t, err)
		rest, _ := io.ReadAll(reader) // a terminal ends with an error
		_ = cmd.Wait()
		_ = terminal.Close()
		shown += string(rest)
		if cmd.ProcessState.ExitCode() != 130 || strings.Contains(shown, "\x1b]0;") || strings.Contains(shown, "\x1b[") != (noColor == "") {
			t.Errorf("it ended with %v, and showed %q", cmd.ProcessState, shown)
		}
		rig.Equal(t, len(serve.Client().Jobs(nil)), 0)
	}
}

func TestDoctorSaysHowToMendEachFault(t *testing.T) {
	r, _ := standInRig(t)
	other := testenv.Dir(t)
	testenv.Must(t, os.WriteFile(filepath.Join(other, "codex-mcp"), []byte("#!/bin/sh\n"), 0o755))
	r.Run(rig.Env{"STANDIN_VERSION": "9.9.9", "PATH": other + ":" + r.Env["PATH"]}, "doctor").Want(t, 0,
		"version 9.9.9 is untested", "npm install -g @openai/codex", "codex-mcp is another program", "ok   store")
	rig.Lacks(t, r.Run(rig.Env{"PATH": filepath.Dir(rig.Binary(t)) + ":" + r.Env["PATH"]}, "doctor").Want(t, 0), "another program")
	testenv.Write(t, r.Home+"/.gemini/settings.json", `{"security": {"auth": {"selectedType": "oauth-personal"}}}`)
	r.Run(rig.Env{"SHIM_GEMINI_BIN": r.Env["SHIM_CLAUDE_BIN"]}, "doctor").Want(t, 0, "personal accounts", "agy")
	closed := testenv.FreeAddress()
	r.Run(rig.Env{
		"ANTHROPIC_API_KEY":           "",
		"SHIM_NATS_URL":               "nats://" + closed,
		"SHIM_REDIS_URL":              "redis://" + closed,
		"OTEL_EXPORTER_OTLP_ENDPOINT": "http://" + closed,
	}, "doctor").Want(t, 1, "claude auth login", "correct SHIM_NATS_URL", "correct SHIM_REDIS_URL", "check OTEL_EXPORTER_OTLP_ENDPOINT")
	gateway := r.Split().Gateway()
	r.Run(nil, "doctor").Want(t, 0, "ok   NATS", "Redis")
	r.Run(rig.Env{"SHIM_URL": gateway.URL}, "doctor").Want(t, 0, "you are owner", "no worker for claude")
	r.Run(rig.Env{"SHIM_URL": gateway.URL, "SHIM_TOKEN": "wrong"}, "doctor").Want(t, 1, "SHIM_TOKEN")
}
