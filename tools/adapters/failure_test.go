package adapters_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestModelFailuresAreNamedAndLeaveTheContextUsable(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		talk := r.Serve(rig.Env{"SHIM_RETRY_S": "4"}).Client().Talk(agent, rig.Args{"timeout_s": 60})
		// The first turn fails too, since a CLI may then have no session to resume.
		talk.Send("[[fail 401]]", rig.Args{"timeout_s": 10}).Want(t, "failed", "auth_error")
		talk.Say("[[note a]]")
		limited := talk.Send("[[fail 429 50]]", rig.Args{"timeout_s": 30})
		limited.Want(t, "failed", "rate_limited")
		if !regexp.MustCompile(`try again in (5\d|6\d) s`).MatchString(limited.RawError) { // the CLIs add jitter
			t.Errorf("the error %q lacks the delay", limited.RawError)
		}
		talk.Send("[[fail 500]]").Want(t, "failed", "model_error")
		talk.Send("[[fail 400]]").Want(t, "failed", "model_error")
		blocked := talk.Send("[[block]]")
		blocked.Want(t, "failed", "model_error")
		if blocked.Output != "" {
			t.Errorf("a blocked turn has the output %q", blocked.Output)
		}
		talk.Recalls("a")
	})
}

func TestSlowAModelThatRefusesConnectionsFailsWithinAMinuteByDefault(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		nobody := "http://" + testenv.FreeAddress()
		serve := r.Serve(rig.Env{"ANTHROPIC_BASE_URL": nobody, "OPENAI_BASE_URL": nobody, "GOOGLE_GEMINI_BASE_URL": nobody})
		serve.Client().Talk(agent).Send("hello", rig.Args{"timeout_s": 60}).Want(t, "failed", "model_error")
	})
}

func TestACLIThatExitsFailsWithTheEndOfItsStderr(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		program := filepath.Join(testenv.Dir(t), agent)
		testenv.Must(t, os.WriteFile(program, []byte("#!/bin/sh\nseq 100000 >&2\necho the last words >&2\nexit 3\n"), 0o755))
		turn := r.Serve(rig.Env{"SHIM_" + strings.ToUpper(agent) + "_BIN": program}).Client().Talk(agent, full).Send("hello")
		turn.Want(t, "failed", "cli_error")
		rig.Contains(t, turn.RawError, "exit status 3", "100000\nthe last words")
	})
}

func TestNothingOutlivesItsTurn(t *testing.T) {
	forEachIsolation(t, func(t *testing.T, r *rig.Rig, agent string) {
		serve := r.Serve()
		strays := rig.NewStrays(t)
		talk := serve.Client().Talk(agent, full)

		rig.Contains(t, talk.Say("[[note a]] [[shell "+strays.Detach()+"]]").Output, "left 2")
		if count := strays.Count(); count != 0 {
			t.Fatalf("%d commands outlived a completed turn", count)
		}

		done := talk.Go("[[shell "+strays.Hang()+"]]", rig.Args{"timeout_s": 4})
		strays.WaitFor(3, 4*time.Second)
		if turn := <-done; turn.State != "timeout" || turn.RawError != "timeout" || strays.Count() != 0 {
			t.Fatalf("the turn is %+v, and %d commands outlived it", turn, strays.Count())
		}

		talk.Recalls("a")
		request := lastRequest(t, r)
		calls := regexp.MustCompile(`"tool_use"|"custom_tool_call"|"functionCall"`).FindAllString(request.Body, -1)
		if len(calls) != len(request.Results) {
			t.Errorf("%d tool calls have the results %q, and a real API refuses a call without one", len(calls), request.Results)
		}
		talk.Go("[[shell " + strays.Hang() + "]]")
		strays.WaitFor(3, 20*time.Second)
		serve.Kill()
		strays.WaitFor(0, 5*time.Second)
	})
}

func TestATimedOutTurnKeepsWhatItHadSaid(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		talk := r.Serve().Client().Talk(agent)
		turn := talk.Send("[[say half an ans]] [[stall]]", rig.Args{"timeout_s": 3})
		turn.Want(t, "timeout", "timeout")
		if turn.Output != "half an ans" {
			t.Errorf("the output is %q", turn.Output)
		}
		talk.Say("[[note a]]")
		talk.Recalls("a")
	})
}
