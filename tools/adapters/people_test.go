package adapters_test

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/tools/rig"
)

var (
	interactive = rig.Args{"interactive": true}
	allow       = rig.Args{"allow": true}
)

// twoGateways returns a client of each of two gateways, and the one worker behind them.
func twoGateways(r *rig.Rig, agent string) (asker, answerer *rig.Client, worker *rig.Service) {
	worker = r.Split().Worker(agent)
	return r.Gateway().Client(), r.Gateway().Client(), worker
}

// saidOnce checks that the model's last request has each of the texts once, and in that order.
func saidOnce(t *testing.T, r *rig.Rig, texts ...string) {
	t.Helper()
	body := lastRequest(t, r).Body
	last := 0
	for _, text := range texts {
		if strings.Count(body, text) != 1 || strings.Index(body, text) < last {
			t.Fatalf("%q is there %d times, or out of order, in %q", text, strings.Count(body, text), lastRequest(t, r).Prompts)
		}
		last = strings.Index(body, text)
	}
}

func TestAQuestionIsAnsweredThroughAnotherGatewayAndStopsTheClock(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		asker, answerer, _ := twoGateways(r, agent)
		talk := asker.Talk(agent)
		talk.Say("[[note a]]")
		rig.Lacks(t, lastRequest(t, r).Prompt(), "ask_user")

		waiting := talk.Send(rig.Question("Which database?", "Postgres", "SQLite"), interactive, rig.Args{"timeout_s": 3})
		waiting.Want(t, "waiting", "")
		input := *waiting.Input
		rig.Equal(t, []any{input.Kind, input.Text, input.Options}, []any{job.Question, "Which database?", []string{"Postgres", "SQLite"}})
		rig.Equal(t, input.Preface, "I need to know.")
		status := answerer.Status(waiting.JobID)
		rig.Equal(t, []any{status.Status, *status.Input}, []any{"running", input})
		time.Sleep(3 * time.Second)

		done := answerer.Reply(waiting, with(attach(api.NewAttachment("schema.png", rig.PNG())), rig.Args{"answer": "SQLite [[recall]]"}))
		done.Want(t, "completed", "")
		rig.Equal(t, []any{done.Output, done.Turn, done.Resumed}, []any{"You told me: a", 2, 0})
		rig.Equal(t, len(lastRequest(t, r).Images), 1)
		events := asker.ReadAll("read_job", rig.Args{"job_id": done.JobID, "part": "events"})
		rig.Contains(t, events, `"kind":"input"`, `"kind":"message"`)
		rig.Lacks(t, events, "ask_user")

		rig.Contains(t, talk.Say(rig.Question("Anybody?")).Output, "Anybody?")
	})
}

func TestAWaitGivesItsSlotBackAndOutlivesItsWorker(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		r.Env["SHIM_ISOLATION"] = "context"
		r.Env["SHIM_LEASE_S"] = "2"
		asker, answerer, first := twoGateways(r, agent)
		talk := asker.Talk(agent, interactive)
		waiting := talk.Send("[[shell echo before >> log]]" + rig.Question("First?"))
		first.Kill()
		first.LoseDisk()
		second := r.Worker(agent, rig.Env{"SHIM_INPUT_SLOT_S": "0.2"})

		waiting = answerer.Reply(waiting, rig.Args{"answer": "tulip " + rig.Question("Second?")})
		rig.Equal(t, waiting.Input.Text, "Second?")
		testenv.Eventually(t, time.Minute, "the turn has no process", func() bool { return len(second.Reapers()) == 0 })

		done := asker.Reply(waiting, rig.Args{"answer": "thistle [[shell cat log]]"})
		done.Want(t, "completed", "")
		rig.Equal(t, []any{strings.Count(done.Output, "before"), done.Resumed, done.ChangedFiles}, []any{1, 2, []string{"log"}})
		saidOnce(t, r, "tulip", "thistle")
	})
}

func TestAnEditUnderReadIsPutToTheCallerForThatOneCall(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		dir := withWorkdir(r)
		testenv.Commit(t, dir, map[string]string{"a": "a\n"})
		r.Env["SHIM_ISOLATION"] = "user"
		asker, answerer, _ := twoGateways(r, agent)
		write := func(name string) string { return "[[write " + filepath.Join(dir, name) + " fresh \u202e" + name + "]]" }

		waiting := asker.Talk(agent, interactive, readOnly).Send(write("yes.txt") + write("no.txt"))
		waiting.Want(t, "waiting", "")
		rig.Equal(t, []any{waiting.Input.Kind, waiting.Input.Permission}, []any{job.Approval, job.Edit})
		rig.Contains(t, waiting.Input.Text, filepath.Join(dir, "yes.txt"), "\n+fresh <U+202E>yes.txt")
		rig.Equal(t, exists(filepath.Join(dir, "yes.txt")), false)

		waiting = answerer.Reply(waiting, allow)
		rig.Contains(t, waiting.Input.Text, "no.txt")
		done := answerer.Reply(waiting, rig.Args{"allow": false, "answer": "leave the tulips alone"})
		done.Want(t, "completed", "")
		rig.Equal(t, done.ChangedFiles, []string{"yes.txt"})
		if len(done.Denied) != 1 {
			t.Errorf("the denials are %+v, want that of no.txt", done.Denied)
		}
		rig.Lacks(t, done.Hint, "yes.txt")
		saidOnce(t, r, "leave the tulips alone")
	})
}

func TestSlowACallThatIsAllowedAfterALongWaitGoesThroughOnce(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		dir := withWorkdir(r)
		testenv.Commit(t, dir, map[string]string{"a": "a\n"})
		serve := r.Serve(rig.Env{"SHIM_INPUT_SLOT_S": "0.2"})
		client := serve.Client()
		write := "[[write " + filepath.Join(dir, "late.txt") + " late]]"

		waiting := client.Talk(agent, interactive, readOnly).Send(write)
		testenv.Eventually(t, time.Minute, "the turn has no process", func() bool { return len(serve.Reapers()) == 0 })
		rig.Equal(t, exists(filepath.Join(dir, "late.txt")), false)

		// The scripted model makes the call again only if the message says so.
		other := "[[write " + filepath.Join(dir, "other.txt") + " late]]"
		waiting = client.Reply(waiting, rig.Args{"allow": true, "answer": write + other})
		rig.Contains(t, lastRequest(t, r).Prompt(), "make exactly the same call again")
		rig.Equal(t, exists(filepath.Join(dir, "late.txt")), true)
		rig.Contains(t, waiting.Input.Text, "other.txt")
		rig.Equal(t, client.Reply(waiting, rig.Args{"allow": false, "answer": "[[say fine]]"}).ChangedFiles, []string{"late.txt"})
	})
}

func TestAnApprovedCommandRunsOnceWithThePermissionThatWasShown(t *testing.T) {
	forEachIsolation(t, func(t *testing.T, r *rig.Rig, agent string) {
		outside := filepath.Join(r.Home, "outside")
		client := r.Serve().Client()
		talk := client.Talk(agent, interactive, readOnly)
		command := "echo made | tee -a log; touch " + outside + "; echo key=$ANTHROPIC_API_KEY$OPENAI_API_KEY$GEMINI_API_KEY.; exit 3"

		waiting := talk.Send(rig.AskToRun("edit", command))
		waiting.Want(t, "waiting", "")
		rig.Equal(t, []any{waiting.Input.Tool, waiting.Input.Text, waiting.Input.Permission}, []any{"command", command, job.Edit})
		done := client.Reply(waiting, rig.Args{"allow": true, "answer": "[[shell echo more >> log; cat log]]"})

		done.Want(t, "completed", "")
		rig.Contains(t, lastRequest(t, r).Prompt(), "exit status 3", "<output>\nmade\n", "key=.")
		rig.Equal(t, client.ReadAll("read_file", with(talk.Args, rig.Args{"path": "log"})), "made\n")
		rig.Equal(t, []any{done.ChangedFiles, exists(outside)}, []any{[]string{"log"}, false})
	})
}

func TestSteersReachTheModelOnceAndInOrderWithinTheTurn(t *testing.T) {
	forEachIsolation(t, func(t *testing.T, r *rig.Rig, agent string) {
		dir := withWorkdir(r)
		asker, steerer, _ := twoGateways(r.UncheckedUsage(), agent) // Codex cuts a request off for a steer, and never learns its usage.
		// Codex asks its model at once, and leaves the command running. So each message waits for the gate anew.
		const atGate = "[[shell touch began; until test -e gate; do sleep 0.05; done]]"
		id := asker.Talk(agent, rig.Args{"wait_s": 0}).Send(atGate + "[[shell touch wrong]]").JobID
		testenv.Eventually(t, time.Minute, "the command runs", func() bool { return exists(filepath.Join(dir, "began")) })
		image := attach(api.NewAttachment("shot.png", rig.PNG()))

		rig.Equal(t, steerer.Steer(id, "tulip"+atGate, image, rig.Args{"request_id": "t"}).Status, "taken")
		rig.Equal(t, asker.Steer(id, "tulip"+atGate, image, rig.Args{"request_id": "t"}).Joined, true)
		rig.Equal(t, asker.Steer(id, "thistle"+atGate).Message, 2)
		rig.Equal(t, steerer.Steer(id, "teasel"+atGate+"[[say turned]]", image).Message, 3)
		time.Sleep(300 * time.Millisecond) // A CLI takes a moment to read an image.
		testenv.Write(t, filepath.Join(dir, "gate"), "")

		done := asker.Outcome(id)
		done.Want(t, "completed", "")
		rig.Equal(t, []any{done.Output, done.Turn, exists(filepath.Join(dir, "wrong"))}, []any{"turned", 1, false})
		rig.Equal(t, len(lastRequest(t, r).Images) > 0, true)
		saidOnce(t, r, "tulip", "thistle", "teasel")
		steerer.Refuses("steer_job", rig.Args{"job_id": id, "text": "late"}, "the turn has ended", "not delivered")
	})
}

func TestASteerDuringTheLastAnswerIsStillAnswered(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		client := r.UncheckedUsage().Serve().Client()
		id := client.Talk(agent, rig.Args{"wait_s": 0}).Send("[[wait 1s]] [[say first]]").JobID
		testenv.Eventually(t, time.Minute, "the model is asked", func() bool { return len(r.Model.Requests("")) > 0 })

		client.Steer(id, "tulip [[say second]]")
		done := client.Outcome(id)
		done.Want(t, "completed", "")
		rig.Equal(t, strings.HasSuffix(done.Output, "second"), true)
		saidOnce(t, r, "tulip")
	})
}

func TestSlowASteerIsDeliveredOnceThoughTheWorkerIsKilledBeforeAndAfter(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		r.Env["SHIM_ISOLATION"] = "context"
		r.Env["SHIM_LEASE_S"] = "2"
		effects := rig.NewEffects(t)
		client, _, worker := twoGateways(r.UncheckedUsage(), agent) // A killed worker's last count is lost.
		replaceWorker := func() {
			worker.Kill()
			worker.LoseDisk()
			worker = r.Worker(agent)
		}
		defer effects.Hold(2)()
		defer effects.Hold(4)()
		id := client.Talk(agent, rig.Args{"wait_s": 0}).Send(effects.Steps(1, 2)).JobID
		effects.WaitFor(2)

		client.Steer(id, "tulip "+effects.Steps(3, 4))
		replaceWorker()
		effects.WaitFor(4)
		replaceWorker()

		client.Outcome(id).Want(t, "completed", "")
		saidOnce(t, r, "tulip")
	})
}
