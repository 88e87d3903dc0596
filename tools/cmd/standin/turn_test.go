package main

import (
	"context"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/agentshim/agentshim/tools/scripted"
)

// send takes a prompt to its end in a new process's view of the one conversation in CLAUDE_CONFIG_DIR.
func send(ctx context.Context, t *testing.T, prompt string) {
	t.Helper()
	history := newTranscript("session")
	_ = history.load() // The first prompt finds no transcript.
	var in input
	in.Message.Content = prompt
	if err := runTurn(ctx, history, in); err != nil {
		t.Fatal(err)
	}
}

func inNewFolder(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("CLAUDE_CONFIG_DIR", filepath.Join(dir, "config"))
}

func wantLog(t *testing.T, want string) {
	t.Helper()
	got, err := os.ReadFile("log")
	if string(got) != want {
		t.Fatalf("the commands wrote %q (%v), want %q", got, err, want)
	}
}

func TestAResumedTurnGoesOnAfterItsLastResult(t *testing.T) {
	inNewFolder(t)
	resumeAfterOneStep(t)
}

func TestTheModelAPIGetsEachStepOfAResumedTurn(t *testing.T) {
	inNewFolder(t)
	model := &scripted.Model{}
	server := httptest.NewServer(model)
	defer server.Close()
	t.Setenv("ANTHROPIC_BASE_URL", server.URL)
	t.Setenv("STANDIN_ASKS_MODEL", "1")
	resumeAfterOneStep(t)
	if got := len(model.Requests("echo one")); got != 3 {
		t.Errorf("the model got %d requests, want 3", got)
	}
}

func resumeAfterOneStep(t *testing.T) {
	const prompt = "[[shell echo one >> log]] [[shell echo two >> log]] [[shell echo three >> log]]"
	first := call{id: "a", command: "echo one >> log"}
	second := call{id: "b", command: "echo two >> log"}
	history := newTranscript("session")
	for _, err := range []error{history.addPrompt(prompt), history.addCall(first), history.addResult(first, ""), history.addCall(second)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	send(t.Context(), t, "[System: go on]")
	wantLog(t, "two\nthree\n")
}

func TestAnInterruptEndsATurnInTheMiddleOfACommand(t *testing.T) {
	inNewFolder(t)
	ctx, interrupt := context.WithCancel(t.Context())
	go func() {
		defer interrupt()
		for ctx.Err() == nil {
			if log, _ := os.ReadFile("log"); len(log) > 0 {
				return
			}
			time.Sleep(time.Millisecond)
		}
	}()
	send(ctx, t, "[[shell echo one >> log; exec sleep 3600]] [[shell echo two >> log]]")
	wantLog(t, "one\n")
	send(t.Context(), t, "[System: go on]")
	wantLog(t, "one\ntwo\n")
}
