package adapters_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/tools/rig"
)

const (
	startOfRecap = "This conversation began with another agent"
	endOfRecap   = "</earlier_conversation>"
)

// relayRig has a model that follows no directive which a recap quotes. Of a prompt such as "A || B", it follows A if there is
// no recap, and B if there is one. So the first agent and the one that takes over act differently on the same prompt.
func relayRig(t *testing.T) *rig.Rig {
	r := rig.New(t)
	r.Model.Interpret = func(prompt string) string {
		_, own, hasRecap := strings.Cut(prompt, endOfRecap)
		if !hasRecap {
			first, _, _ := strings.Cut(prompt, "||")
			return first
		}
		if _, second, isRelay := strings.Cut(own, "||"); isRelay {
			return second
		}
		return own
	}
	return r
}

// limited is a rate limit that outlasts any turn of these tests.
const limited = "[[fail 429 3000]]"

func fallingBackTo(agent string) rig.Args {
	return rig.Args{"fallback": []string{agent}, "timeout_s": 120}
}

func TestCodexFinishesATurnOfClaudes(t *testing.T) {
	t.Parallel()
	testFallback(t, "claude", "codex")
}

func TestSlowEachAgentFinishesATurnOfEachOther(t *testing.T) {
	for _, first := range config.BuiltInAgents() {
		for _, second := range config.BuiltInAgents() {
			if first != second && (first != "claude" || second != "codex") {
				t.Run(first+" to "+second, func(t *testing.T) { testFallback(t, first, second) })
			}
		}
	}
}

func testFallback(t *testing.T, first, second string) {
	r := relayRig(t)
	origin := testenv.Dir(t)
	testenv.Commit(t, origin, map[string]string{"log": "start\n"})
	r.Env["SHIM_ALLOWED_REPOS"] = "file://" + origin
	client := r.Serve(rig.Env{"SHIM_ISOLATION": "context"}).Client()
	talk := client.Talk(first)
	talk.Say("[[note tulip]] [[say I have noted the flower.]]", rig.Args{"repo": "file://" + origin})

	turn := talk.Say("[[shell echo first >> log; touch a]] "+limited+" || [[shell echo second >> log; cat log]]", fallingBackTo(second))
	rig.Contains(t, turn.Output, "start\nfirst\nsecond")
	rig.Equal(t, []any{turn.Agent, turn.Resumed, turn.ChangedFiles}, []any{second, 1, []string{"a", "log"}})
	rig.Contains(t, turn.Hint, first+" reached its rate limit, so "+second+" took the turn over")
	rig.Contains(t, lastRequest(t, r).Body, "tulip", `agentSaid\":\"I have noted the flower.`, "toolCalls")
	rig.Contains(t, client.ReadAll("read_job", rig.Args{"job_id": turn.JobID, "part": "diff"}), " start\n+first\n+second\n")
	events := client.ReadAll("read_job", rig.Args{"job_id": turn.JobID, "part": "events"})
	rig.Contains(t, events, "echo first", `"kind":"resumed"`, "echo second")

	fork := client.Talk(second, rig.Args{"context_id": turn.ContextID})
	rig.Equal(t, fork.Say("[[shell touch b]]").ChangedFiles, []string{"b"})
	rig.Equal(t, strings.Count(lastRequest(t, r).Body, startOfRecap), 1)

	talk.Recalls("tulip")
	own := talk.Say("[[shell touch c; cat log]]")
	rig.Contains(t, own.Output, "start\nfirst")
	rig.Lacks(t, own.Output, "first\nsecond")
	rig.Equal(t, own.ChangedFiles, []string{"c"})
}

func TestSlowAFallbackCrossesToAnotherWorkerUnlessThatMayNotSeeTheFolder(t *testing.T) {
	const prompt = "[[shell echo first >> log]] " + limited + " || [[shell cat log]]"
	send := func(r *rig.Rig) rig.Turn {
		client := r.Split().Gateway().Client()
		r.Worker("claude")
		r.Worker("codex")
		return client.Talk("claude", full).Send(prompt, fallingBackTo("codex"))
	}
	t.Run("a private workspace", func(t *testing.T) {
		turn := send(relayRig(t))
		rig.Equal(t, []any{turn.State, turn.Agent, turn.ChangedFiles}, []any{"completed", "codex", []string{"log"}})
		rig.Contains(t, turn.Output, "first")
	})
	t.Run("a folder of the user's", func(t *testing.T) {
		r := relayRig(t)
		withWorkdir(r)
		turn := send(r)
		turn.Want(t, "failed", "rate_limited")
		rig.Contains(t, turn.Hint, "No other agent has taken the turn over", "SHIM_WORKDIR_SHARED")
	})
}

func TestSlowAFirstTurnThatIsLimitedAtOnceFallsBack(t *testing.T) {
	for first, second := range map[string]string{"claude": "codex", "codex": "gemini", "gemini": "claude"} {
		t.Run(first, func(t *testing.T) {
			talk := relayRig(t).Serve().Client().Talk(first)
			turn := talk.Say(limited+" || [[say done]]", fallingBackTo(second))
			rig.Equal(t, []string{turn.Agent, turn.Output}, []string{second, "done"})
			talk.Recalls("nothing")

			last := talk.Send(limited+" || "+limited, fallingBackTo(second))
			last.Want(t, "failed", "rate_limited")
			rig.Equal(t, last.Agent, second)
		})
	}
}

func TestSlowOneShotJobsFallBackInAFolderACopyAndAClone(t *testing.T) {
	r := relayRig(t)
	dir := withWorkdir(r)
	testenv.Commit(t, dir, map[string]string{"log": "start\n"})
	r.Env["SHIM_ALLOWED_REPOS"] = "file://" + dir
	client := r.Serve().Client()
	wantLog := func(want string) {
		t.Helper()
		content, err := os.ReadFile(filepath.Join(dir, "log"))
		testenv.Must(t, err)
		rig.Equal(t, string(content), want)
	}
	runTask := func(args rig.Args) string {
		t.Helper()
		const prompt = "[[shell echo first >> log]] " + limited + " || [[shell echo second >> log]]"
		id := client.Ask("claude", prompt, with(with(fallingBackTo("codex"), full), args))
		rig.Contains(t, client.Answer(id), "codex took the turn over")
		rig.Contains(t, client.ReadAll("read_job", rig.Args{"job_id": id, "part": "diff"}), "\n+first\n+second\n")
		return id
	}

	runTask(rig.Args{"repo": "file://" + dir})
	inCopy := runTask(rig.Args{"isolate": true})
	wantLog("start\n")
	client.Call("apply_changes", rig.Args{"job_id": inCopy})
	wantLog("start\nfirst\nsecond\n")
	runTask(rig.Args{})
	wantLog("start\nfirst\nsecond\nfirst\nsecond\n")

	const instructions = limited + ` || [[json {"summary": "fine", "findings": []}]]`
	for _, workspace := range []rig.Args{{}, {"repo": "file://" + dir, "base": "HEAD~1"}} {
		args := with(fallingBackTo("codex"), rig.Args{"agent": "claude", "instructions": instructions})
		var review struct{ Summary string }
		client.Decode("review", with(args, workspace), &review)
		rig.Equal(t, review.Summary, "fine")
		rig.Contains(t, lastRequest(t, r).Body, "+second")
		testenv.Commit(t, dir, map[string]string{"other": review.Summary + lastRequest(t, r).At.String()})
	}
	rig.Contains(t, client.Call("list_sessions", rig.Args{}).Text, `"sessions":[]`)
}

func TestAForkWithHistoryIsToldOfItsSourceThoughItsFirstTurnFails(t *testing.T) {
	t.Parallel()
	r := relayRig(t)
	client := r.Serve(rig.Env{"SHIM_ISOLATION": "context"}).Client()
	client.Talk("codex", rig.Args{"context_id": "source"}).Say("[[shell echo tulip > flower]] [[say It is planted.]]")

	fork := client.Talk("claude")
	fork.Send("[[fail 400]]", rig.Args{"fork_from": "source", "fork_agent": "codex", "fork_history": true}).Want(t, "failed", "model_error")
	rig.Contains(t, fork.Say("[[shell cat flower]]").Output, "tulip")
	fork.Say("[[say ok]]")
	body := lastRequest(t, r).Body
	rig.Contains(t, body, `agentSaid\":\"It is planted.`, "toolCalls")
	rig.Equal(t, strings.Count(body, startOfRecap), 1)
}
