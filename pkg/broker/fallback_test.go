package broker_test

import (
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/usage"
)

func withFallback(submission broker.Submission, agents ...string) broker.Submission {
	submission.Request.Fallback = agents
	return submission
}

// fallBack has the turn reach a rate limit after that many input tokens in all, and returns the job as it is then.
func (w *worker) fallBack(inputTokens int64) *job.Job {
	w.world.t.Helper()
	step := w.step()
	step.Usage.InputTokens = inputTokens
	step.Elapsed = time.Minute
	step.Closed = true
	w.world.must(w.HandOver(w.world.ctx, broker.Move{
		Cause:  job.FellBack,
		Limit:  job.Errorf(job.RateLimited, "try again tomorrow"),
		Step:   step,
		Events: []job.Event{{Kind: job.EventToolCall, Tool: "Bash", Text: "make"}},
	}))
	return w.world.job(w.Job.ID)
}

func (w *world) takeOver(j *job.Job) *worker {
	w.t.Helper()
	next, err := w.claim(w.ctx, workFor(j))
	w.must(err)
	return next
}

func TestATurnThatFallsBackGoesOnInAForkWithItsFiles(t *testing.T) {
	w := setUpWorld(t)
	w.turn(saying(message("c"), "one"))
	submission := withFallback(saying(message("c"), "two"), "second", "third")
	submission.Request.Model = "the first agent's"
	submission.Request.Effort = "high"
	submission.FallbackReserves = []job.Reserve{{Agent: "third", Slots: 3}, {Agent: "second", Slots: 2}}
	first := w.start(submission).save()
	first.checkpoint.SessionID = "session"
	behind, _, err := w.Submit(w.ctx, message("c"))
	w.must(err)

	moved := first.fallBack(10)
	wantFenced(t, first.Claim)
	wantSame(t, "the job", []any{moved.State, moved.Conversation.Agent, moved.Turn}, []any{job.Dispatched, "second", 1})
	wantSame(t, "its reserve", moved.ReservedSlots, 2)
	wantSame(t, "its model and effort", moved.Request.Model+moved.Request.Effort, "")
	wantSame(t, "its further agents", moved.Request.Fallback, []string{"third"})
	wantSame(t, "its step", []any{moved.Step.HasPrompt, moved.Step.Elapsed, moved.Step.EventCount()}, []any{false, time.Minute, 1})

	fork := w.takeOver(moved).Conversation
	wantSame(t, "the step's checkpoint", *moved.Step.Checkpoint, fork.Checkpoint)
	wantSame(t, "the fork's files", fork.Checkpoint.Files, first.checkpoint.Files)
	wantSame(t, "the fork's session", []any{fork.Checkpoint.SessionID, fork.Checkpoint.Transcript}, []any{"", job.Chain{}})
	wantRecapOf(t, fork, "one")
	wantSame(t, "its last turn", *fork.Recap.Unfinished, job.RecapTurn{Agent: "agent", Prompt: "two", Calls: []string{"Bash: make"}})
	wantSame(t, "the turns that the recap lacks", fork.Recap.Missing, 0)

	wantSame(t, "the first conversation's checkpoint", w.takeOver(behind).checkpoint, first.checkpoint)
	after, err := w.CheckpointAfter(w.ctx, address("c"), 2)
	w.must(err)
	wantSame(t, "its files after that turn", after.Files, first.checkpoint.Files)
}

func TestEachAgentOfATurnCountsItsOwnUsage(t *testing.T) {
	w := setUpWorld(t)
	first := w.start(withFallback(message("c"), "second", "third"))
	last := w.takeOver(w.takeOver(first.fallBack(10)).fallBack(30))
	total := job.Result{Usage: job.Usage{InputTokens: 70}}
	w.must(last.Finish(w.ctx, broker.Outcome{State: job.Completed, Result: total, Ran: true}))

	rows, err := usage.Read(w.ctx, w.store, "caller", 2)
	w.must(err)
	got := map[string][3]int64{}
	for _, row := range rows {
		got[row.Agent] = [3]int64{row.Turns, row.Failed, row.InputTokens}
	}
	wantSame(t, "turns, failures and tokens", got, map[string][3]int64{"agent": {1, 1, 10}, "second": {1, 1, 20}, "third": {1, 0, 40}})
	for _, counter := range []string{"running/caller", "unfinished/caller", "working/agent", "waiting/second", "working/third"} {
		w.wantCounter(counter, 0)
	}
}

func TestAFallbackOutlivesTheResetOfItsFirstConversation(t *testing.T) {
	w := setUpWorld(t)
	first := w.start(withFallback(message("c"), "second"))
	first.mustMount("chosen", "")
	moved := first.save().fallBack(0)
	w.reset("c")
	w.settle()
	w.wantStored(w.neededBy(*moved.Step.Checkpoint))

	w.takeOver(moved).save().finish()
	_, err := w.Reset(w.ctx, moved.Conversation)
	w.must(err)
	w.wantNothingLeft()
}

func TestAOneShotJobKeepsItsFilesThroughTwoFallbacksAndThenLeavesNothing(t *testing.T) {
	w := setUpWorld(t)
	task := withFallback(message("task"), "second", "third")
	task.Request.Kind = job.KindTask
	running := w.start(task)
	running.mustMount("chosen", "")
	for range 2 {
		moved := running.save().fallBack(0)
		w.settle()
		w.wantStored(w.neededBy(*moved.Step.Checkpoint))
		w.wantCounter("contexts/caller", 0)
		running = w.takeOver(moved)
	}
	running.save().saveStep().finish()
	w.wantNothingLeft()
}

func TestAFallbackInAUsersFolderNamesThatFolder(t *testing.T) {
	w := setUpWorld(t)
	j, _, err := w.Submit(w.ctx, withFallback(message("c"), "second"))
	w.must(err)
	offer, err := w.Inspect(w.ctx, workFor(j))
	w.must(err)
	claim, err := offer.Claim(w.ctx, "worker", cold)
	w.must(err)
	w.must(claim.Begin(w.ctx, job.Workspace{Folder: "own", Directory: "/project"}))

	moved := (&worker{Claim: claim, world: w}).fallBack(0)
	wantSame(t, "the job's folder", moved.Request.Directory, "/project")
	wantSame(t, "the fork's workspace", w.takeOver(moved).Conversation.Workspace, job.Workspace{})
}

func TestATurnThatNoAgentCanTakeOverEndsRateLimitedWithItsWork(t *testing.T) {
	for cause, limit := range map[string]func(*broker.Options){
		"SHIM_MAX_CONTEXTS":  func(o *broker.Options) { o.CallerConversations = 1 },
		"could not be saved": func(*broker.Options) {},
	} {
		t.Run(cause, func(t *testing.T) {
			w := setUpWorld(t, limit)
			first := w.start(withFallback(message("c"), "second")).save()
			first.checkpoint.Unsaved = cause == "could not be saved"
			ended := first.fallBack(10)
			wantCode(t, ended.Result.Error, job.RateLimited)
			if notes := strings.Join(ended.Result.Notes, " "); !strings.Contains(notes, cause) {
				t.Errorf("the notes are %q", notes)
			}
			wantSame(t, "the job", []any{ended.Conversation, ended.Result.Usage.InputTokens}, []any{address("c"), int64(10)})
			wantSame(t, "the conversation's files", w.conversation("c").Checkpoint.Files, first.checkpoint.Files)
			w.wantCounter("contexts/caller", 1)
		})
	}
}

func TestAKilledTurnDoesNotFallBack(t *testing.T) {
	w := setUpWorld(t)
	first := w.start(withFallback(message("c"), "second"))
	_, err := w.Kill(w.ctx, first.Job.ID, &job.Error{Code: job.Killed})
	w.must(err)
	wantCode(t, first.fallBack(0).Result.Error, job.Killed)
	w.wantCounter("contexts/caller", 1)
}

func TestAFallbackPassesOverAgentsThatAreNotReadyAndPutsSilentOnesLast(t *testing.T) {
	t.Parallel()
	messages := preparedBus(t)
	w := newWorld(t.Context(), t, messages)
	for agent, readiness := range map[string]bus.Readiness{"broken": {Problem: "it has no key"}, "ready": {Ready: true}} {
		stop, err := messages.OnReadiness(agent, func(string) bus.Readiness { return readiness })
		w.must(err)
		t.Cleanup(stop)
	}

	moved := w.start(withFallback(message("c"), "silent", "broken", "ready")).fallBack(0)
	wantSame(t, "the agents", append([]string{moved.Conversation.Agent}, moved.Request.Fallback...), []string{"ready", "silent"})
	wantSame(t, "the first note", moved.Step.Notes[0], "The fallback broken is not ready: it has no key.")
	wantCode(t, w.start(withFallback(message("c"), "broken")).fallBack(0).Result.Error, job.RateLimited)
}

func TestAFallbackWaitsForAWorkerOnlyAsLongAsANewJobWould(t *testing.T) {
	f := setUp(t, func(o *broker.Options) {
		o.Lease = 200 * time.Millisecond
		o.WorkerWait = 200 * time.Millisecond
	})
	j, _, err := f.Submit(t.Context(), withFallback(submission("c", "hello"), "second"))
	testenv.Must(t, err)
	move := broker.Move{Cause: job.FellBack, Step: job.Step{Checkpoint: &job.Checkpoint{Revision: "1"}}}
	testenv.Must(t, f.mustClaim(j, warm).HandOver(t.Context(), move))
	wantCode(t, f.sweepUntil(j, job.Failed).Result.Error, job.AgentUnavailable)
}
