package adapters_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func geminiRig(t *testing.T) *rig.Rig {
	t.Parallel()
	return rig.New(t).Only("gemini")
}

// A change of permission starts a new process, which has only the transcript to go by.
var readOnly = rig.Args{"permission": "read"}

func TestGeminiRemembersAcrossRestartsAndASummary(t *testing.T) {
	r := geminiRig(t)
	talk := r.Serve().Client().Talk("gemini", full)
	talk.Say("[[note a]] [[think hm]] [[shell echo one]] [[and]] [[shell echo two]]")
	talk.Say("[[note b]] [[shell echo three]]")
	talk.Recalls("a, b", readOnly)
	rig.Equal(t, len(lastRequest(t, r).Results), 3)

	// At half of its context window the CLI summarises the history, and from then on it records its tool calls wrongly.
	talk.Say("[[note c]] [[tokens 600000]] [[count 2000]]")
	talk.Say("[[note d]] [[shell echo four]] [[shell echo five]]")
	before := lastRequest(t, r)
	rig.Contains(t, before.Body, "state_snapshot")
	talk.Recalls("a, b, c, d", readOnly)
	rig.Equal(t, lastRequest(t, r).Results, before.Results)
}

// withKeyInFile leaves the key to the CLI, so that no key proxy sees the requests.
func withKeyInFile(r *rig.Rig) *rig.Rig {
	testenv.Write(r.T, filepath.Join(r.Home, ".gemini", ".env"), "GEMINI_API_KEY=dummy-gemini-key\n")
	r.Env["GEMINI_API_KEY"] = ""
	return r
}

// stopAt sends a prompt, and stops the turn when the condition holds.
func stopAt(t *testing.T, talk *rig.Conversation, prompt string, condition func() bool) rig.Turn {
	t.Helper()
	done := talk.Go(prompt)
	testenv.Eventually(t, time.Minute, "the turn has come that far", condition)
	talk.Client.Call("kill_job", rig.Args{"job_id": talk.Client.Jobs(rig.Args{"status_filter": "active"})[0]})
	return <-done
}

func TestGeminiRemembersWhatAStoppedTurnDid(t *testing.T) {
	r := withKeyInFile(geminiRig(t))
	started := filepath.Join(withWorkdir(r), "started")
	talk := r.Serve().Client().Talk("gemini", full)
	stopped := stopAt(t, talk, "[[note a]] [[think hm]] [[shell echo one]] [[shell echo two]] [[wait 1h]]", func() bool {
		return len(r.Model.Requests("[[note a]]")) == 3
	})
	spent := r.Model.Usage()
	talk.Recalls("a")
	rig.Equal(t, stopped.Usage, spent)
	rig.Contains(t, strings.Join(lastRequest(t, r).Results, ""), "one", "two")

	stopAt(t, talk, "[[note b]] [[shell echo three]] [[and]] [[shell touch started; sleep 1000]]", func() bool { return exists(started) })
	talk.Recalls("a, b")
	results := lastRequest(t, r).Results
	rig.Equal(t, len(results), 4)
	rig.Contains(t, results[2], "three")
	// On a busy machine, the CLI sometimes gets to record that it has ended the command.
	if !strings.Contains(results[3], "Signal: 15") {
		rig.Contains(t, results[3], "outcome of this call is unknown")
	}
}

func TestSlowGeminiLetsACommandBeSilentForOverFiveMinutes(t *testing.T) {
	client := geminiRig(t).Serve().Client()
	jobID := client.Ask("gemini", "[[shell sleep 305 && echo slept-$((6*7))]]", full)
	time.Sleep(5 * time.Minute) // One call may not wait that long.
	rig.Contains(t, client.Answer(jobID), "slept-42")
}

func TestGeminiSaysHowAnAnswerEnded(t *testing.T) {
	t.Parallel()
	for name, check := range map[string]func(t *testing.T, r *rig.Rig, talk *rig.Conversation){
		"bookkeeping and empty endings": func(t *testing.T, r *rig.Rig, talk *rig.Conversation) {
			const topic = `[[preface It is 42.]] [[tool update_topic {"title":"Done","summary":"s","strategic_intent":"i"}]]`
			rig.Equal(t, talk.Say("[[note a]]"+topic+"[[say Done.]]").Output, "It is 42.\n\nDone.")
			rig.Lacks(t, lastRequest(t, r).Body, `{"name":"update_topic","description"`)
			turn := talk.Say(topic + "[[empty]]")
			rig.Equal(t, []string{turn.Output, turn.Hint}, []string{"It is 42.", ""})
			talk.Recalls("a")
			talk.Send("[[shell true]] [[say \n]]").Want(t, "failed", "model_error")
			turn = talk.Say("[[preface I will look.]] [[shell true]] [[empty]]")
			rig.Equal(t, turn.Output, "I will look.")
			rig.Contains(t, turn.Hint, "without a closing message")
			talk.Recalls("a")
		},
		"cut and stopped answers": func(t *testing.T, _ *rig.Rig, talk *rig.Conversation) {
			turn := talk.Say("[[think hm]] [[say half]] [[cut]]")
			rig.Contains(t, turn.Output+" "+turn.Hint, "half The answer was cut short")
			turn = talk.Send("[[say It was the best of]] [[finish RECITATION]]")
			turn.Want(t, "failed", "model_error")
			rig.Contains(t, turn.RawError+turn.Output, "RECITATION", "It was the best of")
			rig.Equal(t, talk.Say("[[malformed 1]] [[say once]]").Output, "once")
		},
		"malformed calls": func(t *testing.T, _ *rig.Rig, talk *rig.Conversation) {
			turn := talk.Send("[[note a]] [[shell true]] [[preface I will edit it.]] [[malformed 9]] [[write file x]]")
			turn.Want(t, "failed", "model_error")
			rig.Contains(t, turn.RawError, "MALFORMED_FUNCTION_CALL")
			talk.Recalls("a")
		},
		"repetition": func(t *testing.T, r *rig.Rig, talk *rig.Conversation) {
			r.UncheckedUsage() // only the key proxy sees what a reply that broke off has cost
			talk.Say("[[note a]]")
			// The CLI's warning takes the place of the prompt, so the model answers the one before.
			turn := talk.Send(strings.Repeat("[[part The same words come again and again, without any end. ]]", 40))
			turn.Want(t, "failed", "model_error")
			rig.Contains(t, turn.RawError+turn.Hint, "repeat", "send it again")
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := withKeyInFile(geminiRig(t))
			check(t, r, r.Serve().Client().Talk("gemini", full))
		})
	}
}

func TestGeminiCountsUsageWithoutTheKeyProxy(t *testing.T) {
	r := withKeyInFile(geminiRig(t))
	talk := r.Serve().Client().Talk("gemini", full)
	for _, prompt := range []string{
		"[[think hm]] [[shell true]] [[think more]]", "[[shell true]] [[fail 404]]", "[[malformed 1]]",
		"[[tokens 600000]] [[count 2000]]", "after a summary",
	} {
		before := r.Model.Usage()
		turn := talk.Send(prompt)
		rig.Equal(t, turn.Usage, r.Model.UsageSince(before))
	}
	rig.Contains(t, lastRequest(t, r).Body, "state_snapshot")
}

func TestGeminiTellsAKeyOrAQuotaFromARefusal(t *testing.T) {
	r := geminiRig(t)
	talk := r.Serve().Client().Talk("gemini", full)
	daily := talk.Send("[[note a]] [[shell true]] [[daily]]", rig.Args{"timeout_s": 60})
	daily.Want(t, "failed", "rate_limited")
	rig.Contains(t, daily.RawError, "daily quota", "try again in")
	rig.Contains(t, talk.Send("[[note lost]] [[noquota]]").Hint, "send it again")
	talk.Send("[[note b]] [[shell true]] [[badkey]]").Want(t, "failed", "auth_error")
	talk.Recalls("a, b")

	// The CLI itself refuses to send results that it estimates to be too long.
	talk = talk.Client.Talk("gemini", full)
	tooLong := talk.Send("[[note c]] [[tokens 1048570]] [[shell seq 1000]]")
	tooLong.Want(t, "failed", "model_error")
	rig.Contains(t, tooLong.Hint, "set aside")
	talk.Recalls("c") // a new process estimates the length again
}

func TestGeminiReportsEachRefusedCallOnce(t *testing.T) {
	r := geminiRig(t)
	file := filepath.Join(withWorkdir(r), "file")
	talk := r.Serve(ownSandbox).Client().Talk("gemini", readOnly)
	turn := talk.Say("[[shell touch file]] [[and]] [[write file x]] [[and]] [[shell echo $(touch file)]]")
	rig.Equal(t, []any{len(turn.Denied), exists(file)}, []any{3, false})
}

// From 0.72 the CLI gives up if the API asks it to wait for more than 30 s.
func TestSlowGeminiWaitsAsLongAsTheAPIAsks(t *testing.T) {
	const limit, work = "[[flaky 1 429 31]]", "[[shell echo x >> log; cat log]]"
	for _, prompt := range []string{limit + work, work + limit} {
		t.Run("", func(t *testing.T) {
			r := geminiRig(t)
			turn := r.Serve().Client().Talk("gemini", full).Say(prompt)
			requests := r.Model.Requests("")
			rig.Equal(t, []any{len(requests), lastRequest(t, r).Prompts, strings.Count(turn.Output, "x\n")}, []any{3, []string{prompt}, 1})
			if waited := requests[2].At.Sub(requests[0].At); waited < 31*time.Second {
				t.Errorf("it waited for %v", waited)
			}
		})
	}
}

func TestGeminiNamesTheModelThatItFellBackOn(t *testing.T) {
	r := geminiRig(t)
	talk := r.Serve().Client().Talk("gemini", rig.Args{"model": "flash-lite"})
	turn := talk.Say("[[daily lite]]")
	rig.Contains(t, r.Model.Requests("")[0].Model, "lite")
	rig.Equal(t, turn.Model, lastRequest(t, r).Model)
	rig.Contains(t, turn.Hint, "turned to "+turn.Model)
	turn = talk.Say("again")
	rig.Equal(t, []string{turn.Model, turn.Hint}, []string{r.Model.Requests("")[0].Model, ""})
}

func TestGeminiGoesOnInAMovedDataFolder(t *testing.T) {
	r := geminiRig(t)
	from := filepath.Join(testenv.Dir(t), "data")
	to := filepath.Join(testenv.Dir(t), "moved")
	serve := r.Serve(rig.Env{"SHIM_DATA_DIR": from})
	talk := serve.Client().Talk("gemini", full)
	// The key proxy would refuse a program that has a key of its own.
	rig.Contains(t, talk.Say("[[note a]] [[shell echo kept > file; echo $GOOGLE_GEMINI_BASE_URL]]").Output, r.Env["GOOGLE_GEMINI_BASE_URL"])
	serve.Stop()
	testenv.Must(t, os.Rename(from, to))
	talk = talk.Via(r.Serve(rig.Env{"SHIM_DATA_DIR": to}).Client())
	talk.Recalls("a")
	rig.Contains(t, talk.Say("[[shell cat file]]").Output, "kept")
}

// During an upgrade, workers with either version take turns.
func TestSlowGeminiCrossesVersionsBothWaysWithASummaryAndAStoppedTurn(t *testing.T) {
	r := geminiRig(t).Split()
	talk := r.Gateway().Client().Talk("gemini")
	var notes, results []string
	for i, clis := range []rig.Env{r.PreviousCLIs(), r.NewestCLIs(), r.PreviousCLIs(), r.NewestCLIs()} {
		worker := r.Worker("gemini", clis)
		if i > 0 {
			talk.Recalls(strings.Join(notes, ", "))
			rig.Equal(t, lastRequest(t, r).Results, results)
		}
		note := strconv.Itoa(i)
		notes = append(notes, note)
		talk.Say("[[shell echo summed up]] [[tokens 600000]] [[count 2000]]")
		stopAt(t, talk, "[[note "+note+"]] [[shell echo one]] [[shell echo two]] [[wait 1h]]", func() bool {
			return len(r.Model.Requests("[[note "+note+"]]")) == 3
		})
		results = lastRequest(t, r).Results
		worker.Stop()
	}
}

func TestAConfinedGeminiSaysThatItsAnswerWasCut(t *testing.T) {
	r := geminiRig(t)
	withWorkdir(r)
	talk := r.Serve(rig.Env{"SHIM_ISOLATION": "context"}).Client().Talk("gemini")
	rig.Contains(t, talk.Say("[[say half]] [[cut]]").Hint, "cut short")
}
