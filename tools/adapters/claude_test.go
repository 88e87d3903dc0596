package adapters_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
	"github.com/agentshim/agentshim/tools/scripted"
)

// delegate has a subagent follow one directive, whose brackets are escaped to hide it from its parent.
func delegate(directive string) string {
	return `[[tool Agent {"description":"a task","prompt":"\u005b\u005b` + directive + `\u005d\u005d"}]]`
}

func talkToClaude(r *rig.Rig, env ...rig.Env) *rig.Conversation {
	return r.Only("claude").Serve(env...).Client().Talk("claude", full)
}

func TestClaudesAnswerComesWholeOrTheHintSaysWhyNot(t *testing.T) {
	t.Parallel()
	talk := talkToClaude(rig.New(t))
	for _, test := range []struct{ prompt, answer, hint string }{
		{"[[think hm]] [[part one, ]] [[part two]]", "one, two", ""},
		{"[[cut one, t]] [[cut wo, ]] [[think hm]] [[say three]]", "one, two, three", ""},
		{"[[stop model_context_window_exceeded one, ]] [[say two]]", "one, two", ""},
		{"[[preface Let me look.]] [[shell true]] [[and]] [[shell false]] [[say done]]", "done", ""},
		{"[[cut Let me ]] [[preface look.]] [[shell true]] [[say done]]", "done", ""},
		{"[[drop half]] [[say whole]]", "whole", ""},
		{"[[overload half]] [[part who]] [[part le]]", "whole", ""},
		{"[[think hm]] [[overload half]] [[say whole]]", "whole", ""},
		{"[[say more.]] [[cut]]", "more.more.more.more.", "cut short"},
		{"[[stop pause_turn]] [[say so far]]", "so far", "cut short"},
		{"[[stop refusal forbidden]] [[say allowed]]", "allowed", "safety"},
		{"[[preface Let me look.]] [[shell true]] [[empty]]", "Let me look.", "without a final message"},
	} {
		turn := talk.Send(test.prompt)
		hinted := strings.Contains(turn.Hint, test.hint) && (test.hint != "" || turn.Hint == "")
		if turn.State != "completed" || turn.Output != test.answer || !hinted {
			t.Errorf("%s is %s (%s) with %q and the hint %q, want %q and %q",
				test.prompt, turn.State, turn.RawError, turn.Output, turn.Hint, test.answer, test.hint)
		}
	}
	talk.Send("[[empty]]").Want(t, "failed", "model_error")

	// The CLI retries without streaming. The output of a failed turn has everything that the model said.
	rig.Equal(t, talk.Send("[[overload half]] [[preface whole]] [[shell true]] [[fail 403]]").Output, "half\n\nwhole")
}

func TestClaudeSaysWhenAnotherModelAnswered(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	talk := talkToClaude(r)
	talk.Say("hi")
	usual := lastRequest(t, r).Model

	turn := talk.Send("[[retired " + usual + "]]")
	other := lastRequest(t, r).Model
	if other == usual { // older versions have no model to fall back on
		turn.Want(t, "failed", "model_error")
	} else if turn.Model != other || !strings.Contains(turn.Hint, "is not available") {
		t.Errorf("%s answered in place of %s, but the result names %s with the hint %q", other, usual, turn.Model, turn.Hint)
	}

	turn = talk.Send("hi", rig.Args{"model": "a-gateways-model"})
	rig.Equal(t, lastRequest(t, r).Model, "a-gateways-model")
	rig.Equal(t, turn.Hint, "")
	talk.Send("[[retired no-such-model]]", rig.Args{"model": "no-such-model"}).Want(t, "failed", "model_error")
}

// The rig checks the usage of each turn.
func TestClaudesUsageCoversWhatItDoesOutOfSight(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	dir := withWorkdir(r)
	talk := talkToClaude(r)
	talk.Say("[[note a]] " + delegate("shell echo inner"))
	talk.Say(`[[tool WebSearch {"query":"anything"}]]`)
	talk.Say(delegate("say one") + " [[overload half]] [[say whole]]")
	talk.Say("[[full]] [[shell true]]")
	if len(r.Model.Requests("CRITICAL: Respond with TEXT ONLY")) == 0 {
		t.Error("the conversation was not compacted")
	}
	talk.Recalls("a")
	talk.Send("[[shell true]] [[fail 403]]").Want(t, "failed", "auth_error")
	talk.Recalls("a")

	// The CLI itself would guess at the output of a stream that it cuts.
	talk.Send("[[shell true]] [[count 500]] [[stall]]", rig.Args{"timeout_s": 4}).Want(t, "timeout", "timeout")

	strays := rig.NewStrays(t)
	done := talk.Go(delegate("say one") + " [[think hm]] [[shell sleep 0.5; " + strays.Sleep() + "]] [[and]] [[shell true]]")
	strays.WaitFor(1, time.Minute)
	rig.SignalIn(dir, "stream-json", syscall.SIGKILL)
	(<-done).Want(t, "failed", "cli_error")
	talk.Recalls("a")
}

func TestClaudeWaitsOutAnOverloadedOrLimitedAPI(t *testing.T) {
	t.Parallel()
	t.Run("overloaded", func(t *testing.T) {
		t.Parallel()
		talk := talkToClaude(rig.New(t))
		talk.Say("[[flaky 3 529]] [[say at last]]")
	})
	t.Run("limited", func(t *testing.T) {
		t.Parallel()
		talk := talkToClaude(rig.New(t), rig.Env{"SHIM_RETRY_S": "1", "SHIM_ISOLATION": "context"})
		talk.Say("[[shell true]] [[flaky 1 429 2]]")
		talk.Say(delegate("flaky 1 429 2"))

		for _, prompt := range []string{"[[fail 429 600]]", delegate("fail 429 600")} {
			turn := talk.Send(prompt, rig.Args{"timeout_s": 60})
			turn.Want(t, "failed", "rate_limited")
			rig.Contains(t, turn.RawError, "try again in")
		}
		turn := talk.Send("[[fail 529]]")
		turn.Want(t, "failed", "model_error")
		rig.Lacks(t, turn.RawError, "gateway")
	})
}

// By default the CLI gives up on a wait of over a minute, and it reports a long one anew every 30 s.
func TestSlowClaudeWaitsOutAStatedDelayOfOverAMinute(t *testing.T) {
	t.Parallel()
	talk := talkToClaude(rig.New(t), rig.Env{"SHIM_RETRY_S": "1"})
	talk.Say("[[shell true]] [[flaky 1 429 61]]", rig.Args{"timeout_s": 150, "wait_s": 150})
}

func TestClaudeGoesBackOnlyWhenTheContentIsRefused(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Model.LimitContext(200_000)
	talk := talkToClaude(r)
	talk.Say("[[note a]]")
	talk.Say("[[note b]]")
	for _, prompt := range []string{
		strings.Repeat("long ", 180_000),
		"[[fail 413]]",
		"[[shell " + scripted.PoisonCommand + "]]",
		"[[stop refusal]] [[say some text]]",
	} {
		turn := talk.Send("[[note dropped]] " + prompt)
		turn.Want(t, "failed", "model_error")
		if turn.Hint == "" {
			t.Errorf("no hint says what became of %.50q", prompt)
		}
		talk.Recalls("a, b")
	}

	// These errors are temporary, so the work that came before them is kept.
	talk.Send("[[note c]] [[invalid Your credit balance is too low to access the Anthropic API.]]").Want(t, "failed", "model_error")
	talk.Send("[[note d]] [[invalid You have reached your specified API usage limits.]]").Want(t, "failed", "model_error")
	talk.Recalls("a, b, c, d")
}

func TestClaudeGoesOnInAMovedDataFolder(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Only("claude")
	from := filepath.Join(testenv.Dir(t), "data")
	to := filepath.Join(testenv.Dir(t), "moved")
	serve := r.Serve(rig.Env{"SHIM_DATA_DIR": from})
	talk := serve.Client().Talk("claude")
	talk.Say("[[note a]] [[think hm]] [[shell echo kept > file]]")
	serve.Stop()
	testenv.Must(t, os.Rename(from, to))

	talk = talk.Via(r.Serve(rig.Env{"SHIM_DATA_DIR": to}).Client())
	rig.Contains(t, talk.Say("[[shell cat file]]").Output, "kept")
	talk.Recalls("a")
}

func TestATrustedHookThatStopsClaudeIsNoAnswer(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	dir := withWorkdir(r)
	hook := func(command string) string { return `[{"hooks":[{"type":"command","command":"` + command + `"}]}]` }
	testenv.Commit(t, dir, map[string]string{
		".claude/settings.json": `{"hooks":{"UserPromptSubmit":` + hook("sh check.sh") + `,"PostToolUse":` + hook("cat stop.json") + `}}`,
		"check.sh":              "if grep -q forbidden; then echo not-that >&2; exit 2; fi\n",
		"stop.json":             `{"continue":false}`,
	})
	agents := filepath.Join(testenv.Dir(t), "agents.yaml")
	testenv.Write(t, agents, "agents:\n  claude:\n    trusted_repos: ['file://"+dir+"']\n")
	talk := talkToClaude(r, rig.Env{"SHIM_AGENTS_FILE": agents})

	rig.Contains(t, talk.Say("[[note a]] [[preface Let me look.]] [[shell true]]").Hint, "hook")
	blocked := talk.Send("something forbidden")
	blocked.Want(t, "failed", "cli_error")
	rig.Contains(t, blocked.RawError, "not-that")
	talk.Recalls("a")
}

// The CLI makes a subagent's worktree itself: outside its sandbox, and without asking.
func TestClaudeMakesNoWorktreeWithRead(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	dir := withWorkdir(r)
	testenv.Commit(t, dir, map[string]string{"a": "x"})
	talk := talkToClaude(r)
	read := rig.Args{"permission": "read"}
	for _, isolation := range []string{"worktree", "remote"} {
		turn := talk.Say(`[[tool Agent {"description":"a task","prompt":"look","isolation":"`+isolation+`"}]]`, read)
		if made := exists(filepath.Join(dir, ".claude", "worktrees")); made || len(turn.Denied) != 1 {
			t.Errorf("with %s, a worktree was made: %v; the refused calls are %v", isolation, made, turn.Denied)
		}
	}
	rig.Contains(t, talk.Say(delegate("say from the subagent"), read).Output, "from the subagent")
}
