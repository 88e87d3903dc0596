package adapters_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
	"github.com/agentshim/agentshim/tools/scripted"
)

func TestFollowUpsGoToTheSameProcessWithTheirOwnModelAndUsage(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		serve := r.Serve()
		talk := serve.Client().Talk(agent, full)
		first := talk.Say("[[note a]] [[say hello]]")
		byDefault := lastRequest(t, r)
		rig.Contains(t, byDefault.Body, "nobody can answer questions")
		testenv.Eventually(t, 20*time.Second, "the start-up checks have ended", func() bool { return len(serve.Reapers()) == 1 })
		process := serve.Reapers()

		other := map[string]string{"claude": "claude-sonnet-5", "codex": "gpt-6-luna", "gemini": "gemini-2.5-pro"}[agent]
		second := talk.Recalls("a", rig.Args{"model": other, "reasoning_effort": "high"})
		if got := lastRequest(t, r); got.Model != other || second.Model != other || agent != "gemini" && got.Effort != "high" {
			t.Errorf("asked for %s at high effort; the API got %s at %q, and the result says %s",
				other, got.Model, got.Effort, second.Model)
		}
		third := talk.Say("[[shell echo one]] [[shell echo two]]")
		rig.Contains(t, third.Output, "one", "two")
		if got := lastRequest(t, r); got.Model != byDefault.Model || got.Effort != byDefault.Effort {
			t.Errorf("the turn after had %s at %q, want the default %s at %q", got.Model, got.Effort, byDefault.Model, byDefault.Effort)
		}
		rig.Contains(t, talk.Say("[[shell echo again]]").Output, "again")

		if first.Output != "hello" || first.SessionID == "" || third.SessionID != first.SessionID || first.Turn != 1 || third.Turn != 3 {
			t.Errorf("the first turn is %+v and the third %+v", first, third)
		}
		if now := serve.Reapers(); !slices.Equal(now, process) {
			t.Errorf("the processes were %v and are %v", process, now)
		}
		if third.Usage.InputTokens < 3*scripted.InputTokens || (third.Usage.CostUSD > 0) != (agent == "claude") {
			t.Errorf("the usage of three requests is %+v", third.Usage)
		}

		talk.Say("hi", rig.Args{"model": other, "reasoning_effort": "high"})
		serve.Stop()
		serve.Start()
		talk.Via(serve.Client()).Recalls("a")
		if got := lastRequest(t, r); got.Model != byDefault.Model || got.Effort != byDefault.Effort {
			t.Errorf("after a resume the turn had %s at %q, want the default %s at %q",
				got.Model, got.Effort, byDefault.Model, byDefault.Effort)
		}
	})
}

func TestPromptsAreWordsAndStayInTheHistory(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		outside := filepath.Join(testenv.Dir(t), "hostname")
		testenv.Write(t, outside, "outside-content")
		testenv.Write(t, filepath.Join(withWorkdir(r), "note.txt"), "inside-content")
		prompts := []string{
			"--version", "- [ ] fix it", "---\na: b", "/config language=French", " /init", "$help", "? why", "!ls", "/compact",
			"see @" + outside + " and @note.txt", "a b & \"c\" %PATH%\nand a second line", "nul \x00 and \u2028 and 😀",
		}
		serve := r.Serve()
		talk := serve.Client().Talk(agent)
		for _, prompt := range prompts {
			if turn := talk.Say(prompt); turn.Output != "ok" {
				t.Errorf("the answer to %q is %q, which is not the model's", prompt, turn.Output)
			}
		}
		serve.Stop()
		testenv.Must(t, os.RemoveAll(filepath.Join(serve.DataDir, "workers", agent+"-1", contextFolder(t, serve, agent))))
		serve.Start()
		talk.Via(serve.Client()).Say("last")

		request := lastRequest(t, r)
		var history []string
		for _, prompt := range request.Prompts {
			history = append(history, strings.TrimSuffix(strings.TrimPrefix(prompt, "\u200b"), "\n"))
		}
		if want := slices.Concat(prompts, []string{"last"}); !slices.Equal(history, want) {
			t.Errorf("after a restore the history is\n%q, want\n%q", history, want)
		}
		rig.Lacks(t, request.Body, "outside-content", "inside-content")
	})
}

func contextFolder(t *testing.T, serve *rig.Service, agent string) string {
	labels, _ := filepath.Glob(filepath.Join(serve.DataDir, "workers", agent+"-1", "*", "label.json"))
	if len(labels) != 1 {
		t.Fatalf("the contexts' folders are %v, want one", labels)
	}
	return filepath.Base(filepath.Dir(labels[0]))
}

func TestLongPromptsArriveWholeOrAreRefusedInTheOpen(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		client := r.Serve().Client()
		prompt := "start" + strings.Repeat("0123456789", 14_000) + "end"
		client.Talk(agent).Say(prompt)
		if got := lastRequest(t, r).Prompt(); got != prompt {
			t.Errorf("the model got %d bytes of %d", len(got), len(prompt))
		}

		prompt = strings.Repeat("한글과 ", 225_000)
		turn := client.Talk(agent).Send(prompt)
		if turn.State != "completed" {
			rig.Contains(t, turn.RawError, "model_error", "too long")
		} else if got := lastRequest(t, r).Prompt(); strings.TrimSpace(got) != strings.TrimSpace(prompt) {
			t.Errorf("the turn completed, but the model got %d bytes of %d", len(got), len(prompt))
		}
	})
}

func TestGarbledOutputGivesACleanAnswer(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		talk := r.Serve(rig.Env{
			"SHIM_" + strings.ToUpper(agent) + "_BIN": testenv.Program(t, "standin"),
			"SHIM_MAX_LINE_BYTES":                     "1000000",
			"STANDIN_WRAPS":                           filepath.Join(rig.CLIDir(t), agent),
			"SHIM_PASS_ENV":                           "STANDIN_WRAPS",
		}).Client().Talk(agent, full)
		if turn := talk.Say("[[shell true]] [[say 한]]"); turn.Output != "한" || turn.Hint != "" {
			t.Errorf("the answer is %q with the hint %q", turn.Output, turn.Hint)
		}
		// Where the answer's own line is over the limit, the turn still ends, and says that it was cut.
		turn := talk.Say("[[count 170000]]", rig.Args{"timeout_s": 60})
		if !strings.Contains(turn.Hint, "cut") || !strings.HasPrefix(turn.Output, "1 2 3 ") {
			t.Errorf("the answer has %d bytes and the hint %q", len(turn.Output), turn.Hint)
		}
	})
}
