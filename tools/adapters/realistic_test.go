package adapters_test

import (
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
	"github.com/agentshim/agentshim/tools/scripted"
)

// The rig checks the usage of each of these turns too.
func TestAModelThatThinksAndAnswersInPartsLosesNoWords(t *testing.T) {
	forEachIsolation(t, func(t *testing.T, r *rig.Rig, agent string) {
		talk := r.Serve().Client().Talk(agent, full)
		turn := talk.Say("[[note a]] [[think a plan]] [[preface Let me look.]] [[wait 1s]] [[shell echo one]] [[and]] [[shell echo two]] " +
			"[[think the results]]")
		rig.Contains(t, turn.Output, "one", "two")
		rig.Lacks(t, turn.Output, "a plan", "the results", "Let me look.")
		if turn.Usage.OutputTokens < 2*scripted.ThoughtTokens {
			t.Errorf("the usage %+v lacks the thoughts", turn.Usage)
		}

		turn = talk.Say("[[part The first.]] [[part The second.]]")
		rig.Equal(t, strings.ReplaceAll(turn.Output, "\n", ""), "The first.The second.")
		rig.Equal(t, turn.Hint, "")

		// A CLI either has the model go on, or stops there, and the caller is told.
		turn = talk.Send("[[cut Half of]] [[say  the answer.]]")
		rig.Contains(t, turn.Output, "Half of")
		if !strings.Contains(turn.Output, "the answer.") && turn.Hint == "" && turn.RawError == "" {
			t.Errorf("the answer %q passes for a whole one", turn.Output)
		}

		turn = talk.Send("[[preface Let me look.]] [[shell true]] [[empty]]")
		if turn.Hint == "" && turn.RawError == "" {
			t.Errorf("a turn with no answer passes for success, with the output %q", turn.Output)
		}
		talk.Recalls("a")
	})
}

func TestPassingErrorsAreRiddenOut(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		talk := r.Serve().Client().Talk(agent, full)
		rig.Equal(t, talk.Say("[[note a]] [[shell true]] [[flaky 1 529]] [[say After an overload.]]").Output, "After an overload.")
		rig.Equal(t, talk.Say("[[drop After a]] [[say After a broken stream.]]").Output, "After a broken stream.")
		talk.Recalls("a")
	})
}

func TestAStatedWaitIsWaitedOutAndShown(t *testing.T) { testStatedWait(t, "5", "2") }

func TestSlowAStatedWaitOfMostOfAMinuteIsWaitedOut(t *testing.T) { testStatedWait(t, "50", "") }

func testStatedWait(t *testing.T, seconds, retrySeconds string) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		client := r.Serve(rig.Env{"SHIM_RETRY_S": retrySeconds}).Client()
		talk := client.Talk(agent, full)
		jobID := talk.Send("[[shell echo once >> log; cat log]] [[flaky 1 429 "+seconds+"]]", rig.Args{"wait_s": 0}).JobID
		testenv.Eventually(t, time.Minute, "the wait shows", func() bool {
			status := client.Status(jobID)
			if status.CompletedAt != "" {
				t.Fatalf("the job ended without showing a wait: %+v", status)
			}
			time.Sleep(100 * time.Millisecond)
			return strings.HasPrefix(status.Activity, "retrying")
		})
		client.Answer(jobID)
		rig.Equal(t, client.Status(jobID).Status, "completed")
		rig.Equal(t, strings.Count(talk.Say("[[shell cat log]]").Output, "once"), 1)

		stated, err := time.ParseDuration(seconds + "s")
		testenv.Must(t, err)
		requests := r.Model.Requests("")
		var longest time.Duration
		for i := range requests[1:] {
			longest = max(longest, requests[i+1].At.Sub(requests[i].At))
		}
		if longest < stated {
			t.Errorf("the API asked for %v, and was asked again after %v", stated, longest)
		}
	})
}

// The CLI does not know of a request that a command makes. All agents share the key proxy, so testing one is enough.
func TestWhatACommandSpendsIsCountedOnce(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Only("claude")
	talk := r.Serve(rig.Env{"SHIM_ISOLATION": "context"}).Client().Talk("claude")
	const script = `import os, urllib.request as u; ` +
		`body = b'{"model": "m", "messages": [{"role": "user", "content": "hello"}] }'; ` +
		`key = {"X-Api-Key": os.environ["ANTHROPIC_API_KEY"]}; ` +
		`print(u.urlopen(u.Request(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", body, key)).read())`
	turn := talk.Say("[[shell python3 - <<'END'\n" + script + "\nEND]]")
	rig.Contains(t, turn.Output, "end_turn")
	rig.Equal(t, turn.Usage.InputTokens, 3*scripted.InputTokens)
	if turn.Usage.CostUSD == 0 {
		t.Error("the CLI's figure for the cost is lost")
	}
}
