package broker_test

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
)

var stepEvents = []job.Event{{Kind: job.EventText, Text: "first"}, {Kind: job.EventToolCall, Tool: "Bash", Text: "migrate"}}

// someStep has a little of everything, and a call that may have run.
func someStep() job.Step {
	return job.Step{
		Checkpoint: &job.Checkpoint{Revision: "step", SessionID: "session"},
		HasPrompt:  true,
		Changes:    &job.Changes{Partial: true},
		Calls:      []job.Call{{Tool: "Bash", Input: "migrate"}},
		Gated:      true,
		Usage:      job.Usage{InputTokens: 7},
		Notes:      []string{"A note."},
	}
}

// submitSurvivor submits a turn that outlives its worker, from a caller with one slot.
func (f *fixture) submitSurvivor(conversationID string) *job.Job {
	f.t.Helper()
	survivor := submission(conversationID, "")
	survivor.Request.OnWorkerLost = ""
	survivor.Slots = 1
	j, _, err := f.Submit(f.t.Context(), survivor)
	testenv.Must(f.t, err)
	return j
}

// begin claims a job, and begins it or goes on with it.
func (f *fixture) begin(j *job.Job) *broker.Claim {
	f.t.Helper()
	claim := f.mustClaim(j, cold)
	testenv.Must(f.t, claim.Begin(f.t.Context(), job.Workspace{}))
	return claim
}

// beginAndSave begins a job, and saves someStep.
func (f *fixture) beginAndSave(j *job.Job) *broker.Claim {
	f.t.Helper()
	claim := f.begin(j)
	_, err := claim.SaveStep(f.t.Context(), someStep(), stepEvents)
	testenv.Must(f.t, err)
	return claim
}

// handOver begins a job, and gives it back with someStep.
func (f *fixture) handOver(j *job.Job, cause job.Interruption, notBefore time.Time) *broker.Claim {
	f.t.Helper()
	claim := f.begin(j)
	testenv.Must(f.t, claim.HandOver(f.t.Context(), broker.Move{Cause: cause, NotBefore: notBefore, Step: someStep(), Events: stepEvents}))
	return claim
}

func (f *fixture) crash(j *job.Job) {
	f.t.Helper()
	testenv.Must(f.t, f.TakeBack(f.t.Context(), j.ID))
}

func (f *fixture) checkpointOf(j *job.Job) job.Checkpoint {
	f.t.Helper()
	c, err := f.Conversation(f.t.Context(), j.Conversation)
	testenv.Must(f.t, err)
	return c.Checkpoint
}

// wantEndedWithStep sees that a job has failed with that code, and that nothing of someStep is lost. It returns the error's detail.
func (f *fixture) wantEndedWithStep(j *job.Job, code job.Code) string {
	f.t.Helper()
	ended := f.wantState(j, job.Failed)
	wantCode(f.t, ended.Result.Error, code)
	wantSame(f.t, "the step", ended.Step, nil)
	wantSame(f.t, "the events", eventsIn(f.t.Context(), f.t, f.backend.Blobs, ended.Result.EventTexts()), stepEvents)
	wantSame(f.t, "the usage", ended.Result.Usage, someStep().Usage)
	wantSame(f.t, "the notes", ended.Result.Notes, someStep().Notes)
	wantSame(f.t, "the changes", ended.Result.Changes, someStep().Changes)
	wantSame(f.t, "the session", ended.Result.SessionID, "session")

	afterTurn, err := f.CheckpointAfter(f.t.Context(), j.Conversation, ended.Turn)
	testenv.Must(f.t, err)
	for _, checkpoint := range []job.Checkpoint{f.checkpointOf(j), afterTurn} {
		if checkpoint.SessionID != "session" || !strings.Contains(checkpoint.Notice, "Bash: migrate") {
			f.t.Errorf("the checkpoint is %+v, want the step's, with a notice of its call", checkpoint)
		}
	}
	return ended.Result.Error.Detail
}

func wantSame[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// wantFenced sees that a claim can change nothing.
func wantFenced(t *testing.T, claim *broker.Claim) {
	t.Helper()
	ctx := t.Context()
	_, saveErr := claim.SaveStep(ctx, job.Step{}, nil)
	for name, err := range map[string]error{
		"SaveStep": saveErr,
		"HandOver": claim.HandOver(ctx, broker.Move{Cause: job.Drained}),
		"Postpone": claim.Postpone(ctx),
		"Condemn":  claim.Condemn(ctx, &job.Error{Code: job.Killed}),
	} {
		if !errors.Is(err, broker.ErrFenced) {
			t.Errorf("%s gave %v, want %v", name, err, broker.ErrFenced)
		}
	}
}

func TestAStepLiesInItsJobUntilTheTurnEnds(t *testing.T) {
	f := setUp(t)
	j := f.submitSurvivor("c")
	claim := f.beginAndSave(j)
	step := f.wantState(j, job.Running).Step
	wantSame(t, "the step's checkpoint", step.Checkpoint, someStep().Checkpoint)
	wantSame(t, "the step's events", eventsIn(t.Context(), t, f.backend.Blobs, step.EventTexts()), stepEvents)
	wantSame(t, "the conversation's checkpoint", f.checkpointOf(j), job.Checkpoint{})

	last := job.Checkpoint{Revision: "last"}
	testenv.Must(t, claim.Finish(t.Context(), broker.Outcome{State: job.Completed, Checkpoint: &last, Ran: true}))
	ended := f.wantState(j, job.Completed)
	wantSame(t, "the step", ended.Step, nil)
	wantSame(t, "the notes", ended.Result.Notes, nil)
	wantSame(t, "the conversation's checkpoint", f.checkpointOf(j), last)
	wantFenced(t, claim)
}

func TestATurnThatIsHandedOverGoesOnAsTheSameTurn(t *testing.T) {
	f := setUp(t)
	j := f.submitSurvivor("c")
	behind := f.submitSurvivor("c")
	first := f.handOver(j, job.Drained, time.Time{})
	began := f.wantState(j, job.Dispatched).StartedAt
	f.wantState(behind, job.Queued)
	wantFenced(t, first)

	// A warm CLI has the conversation as it was before the turn.
	second := f.mustClaim(j, warm)
	wantSame(t, "the state", second.Job.State, job.Claimed)
	wantSame(t, "the calls", second.Job.Step.Calls, someStep().Calls)
	testenv.Must(t, second.Begin(t.Context(), job.Workspace{}))
	wantFenced(t, first)
	running := f.wantState(j, job.Running)
	wantSame(t, "the turn", running.Turn, 1)
	wantSame(t, "the start", running.StartedAt, began)
	wantSame(t, "the resumption", running.Resumption, job.Resumption{Cause: job.Drained, Count: 1})
}

func TestHandOversAreNotCountedAsLostWorkers(t *testing.T) {
	f := setUp(t)
	j := f.submitSurvivor("c")
	for range 10 {
		f.handOver(j, job.Drained, time.Time{})
	}
	f.mustClaim(j, cold)
	f.crash(j) // before it went on
	f.begin(j)
	f.crash(j)
	want := job.Resumption{Cause: job.Crashed, Count: 10, Crashes: 1, KeptEvents: len(stepEvents)}
	wantSame(t, "the resumption", f.wantState(j, job.Dispatched).Resumption, want)
}

func TestADeferredTurnTakesNoSlotAndWaitsForOneWhenItIsDue(t *testing.T) {
	f := setUp(t)
	j := f.submitSurvivor("c")
	other := f.submitSurvivor("other")
	f.wantState(other, job.Parked)
	due := time.Now().Add(time.Second)
	f.handOver(j, job.Throttled, due)
	f.wantState(other, job.Dispatched)
	if _, err := f.claim(j, cold); !errors.Is(err, broker.ErrFenced) {
		t.Errorf("the claim of a deferred job gave %v, want %v", err, broker.ErrFenced)
	}

	f.sweepUntil(j, job.Parked)
	if early := time.Until(due); early > 0 {
		t.Errorf("the job woke %v early", early)
	}
	f.complete(other, job.Usage{})
	wantSame(t, "the calls", f.wantState(j, job.Dispatched).Step.Calls, someStep().Calls)
}

func TestATurnMayBePostponedOftenAndKeepsItsStep(t *testing.T) {
	f := setUp(t, func(o *broker.Options) { o.Lease = 100 * time.Millisecond })
	j := f.submitSurvivor("c")
	f.handOver(j, job.Drained, time.Time{})
	for range 7 {
		claim := f.mustClaim(j, cold)
		testenv.Must(t, claim.Postpone(t.Context()))
		f.wantState(j, job.Deferred)
		wantFenced(t, claim)
		f.sweepUntil(j, job.Dispatched)
	}
	f.mustClaim(j, cold)
	f.crash(j)
	waiting := f.wantState(j, job.Dispatched)
	wantSame(t, "the resumption", waiting.Resumption, job.Resumption{Cause: job.Drained})
	wantSame(t, "the calls", waiting.Step.Calls, someStep().Calls)
}

func TestACondemnedTurnNeverGoesOn(t *testing.T) {
	for name, interrupt := range map[string]func(*fixture, *broker.Claim){
		"AfterACrash": func(f *fixture, claim *broker.Claim) { f.crash(&claim.Job) },
		"AfterADrain": func(f *fixture, claim *broker.Claim) {
			testenv.Must(f.t, claim.HandOver(f.t.Context(), broker.Move{Cause: job.Drained, Step: someStep(), Events: stepEvents}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			j := f.submitSurvivor("c")
			claim := f.beginAndSave(j)
			testenv.Must(t, claim.Condemn(t.Context(), job.Errorf(job.LimitExceeded, "too much")))
			f.wantState(j, job.Running)
			interrupt(f, claim)
			f.wantEndedWithStep(j, job.LimitExceeded)
		})
	}
}

func TestTheThirdCrashEndsATurnAndKeepsItsWork(t *testing.T) {
	f := setUp(t)
	j := f.submitSurvivor("c")
	behind := f.submitSurvivor("c")
	lost := f.beginAndSave(j)
	for range 2 {
		f.crash(j)
		f.wantState(j, job.Dispatched)
		wantFenced(t, lost)
		lost = f.begin(j)
	}
	f.crash(j)
	if failure := f.wantEndedWithStep(j, job.WorkerLost); !strings.Contains(failure, "3 workers") {
		t.Errorf("the error is %v, want it to count the workers", failure)
	}
	wantSame(t, "the next turn", f.mustClaim(behind, warm).Job.Turn, 2)
}

func TestATurnThatIsNotToOutliveItsWorkerKeepsItsWork(t *testing.T) {
	for name, request := range map[string]job.Request{
		"ByChoice":         {Kind: job.KindTurn, OnWorkerLost: job.FailTurn},
		"WithALocalClient": {Kind: job.KindTurn, Client: job.Client{Profile: "profile"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			j, _, err := f.Submit(t.Context(), broker.Submission{Conversation: address("c"), Request: request})
			testenv.Must(t, err)
			f.beginAndSave(j)
			f.crash(j)
			f.wantEndedWithStep(j, job.WorkerLost)
			if f.checkpointOf(j).Revision == someStep().Checkpoint.Revision {
				t.Error("the checkpoint has the revision of the lost worker's copy, which may hold more")
			}
		})
	}
}

func TestATurnBetweenWorkersIsKilledAtOnceAndKeepsItsWork(t *testing.T) {
	for name, notBefore := range map[string]time.Time{"Dispatched": {}, "Deferred": time.Now().Add(time.Hour)} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			j := f.submitSurvivor("c")
			other := f.submitSurvivor("other")
			f.handOver(j, job.Drained, notBefore)
			_, err := f.Kill(t.Context(), j.ID, job.Errorf(job.Killed, "enough"))
			testenv.Must(t, err)
			f.wantEndedWithStep(j, job.Killed)
			f.wantState(other, job.Dispatched)
		})
	}
}

func TestAWorkerThatCannotGoOnWithATurnEndsItWithItsWork(t *testing.T) {
	f := setUp(t)
	j := f.submitSurvivor("c")
	f.handOver(j, job.Drained, time.Time{})
	outcome := broker.Outcome{State: job.Failed, Result: job.Result{Error: job.Errorf(job.AgentUnavailable, "no CLI")}}
	testenv.Must(t, f.mustClaim(j, cold).Finish(t.Context(), outcome))
	f.wantEndedWithStep(j, job.AgentUnavailable)
}

func TestAnInterruptedTurnWaitsForAWorkerUntilItsPauseTimeIsUp(t *testing.T) {
	const pauseTime = time.Second
	f := setUp(t, func(o *broker.Options) {
		o.Lease = 50 * time.Millisecond
		o.PauseTime = pauseTime
		o.QueueTime = time.Millisecond
		o.WorkerWait = time.Millisecond
	})
	j := f.submitSurvivor("c")
	f.handOver(j, job.Drained, time.Time{})
	ended := f.sweepUntil(j, job.Failed)
	if waited := ended.EndedAt.Sub(ended.StartedAt); waited < pauseTime {
		t.Errorf("the turn was given up after %v, want %v", waited, pauseTime)
	}
	if failure := f.wantEndedWithStep(j, job.WorkerLost); !strings.Contains(failure, "SHIM_PAUSE_S") {
		t.Errorf("the error is %v, want it to name the setting", failure)
	}
}

func TestTheDailyLimitLetsABegunTurnGoOn(t *testing.T) {
	f := setUp(t)
	limited := submission("c", "")
	limited.DailyTokens = 5
	j, _, err := f.Submit(t.Context(), limited)
	testenv.Must(t, err)
	f.handOver(j, job.Drained, time.Time{})
	f.complete(f.submit("other", ""), job.Usage{InputTokens: 10})
	f.begin(j)
}

func TestOnlyACrashWithUnrecordedCallsLeavesUnreportedWorkInAUsersFolder(t *testing.T) {
	f := setUp(t)
	for id, gated := range map[string]bool{"gated": true, "ungated": false} {
		j := f.submit(id, "")
		claim := f.mustClaim(j, cold)
		testenv.Must(t, claim.Begin(t.Context(), job.Workspace{Directory: "/home/ann/app"}))
		step := someStep()
		step.Gated = gated
		_, err := claim.SaveStep(t.Context(), step, nil)
		testenv.Must(t, err)
		f.crash(j)
		checkpoint := f.checkpointOf(j)
		wantSame(t, id+": there is unreported work", checkpoint.History.UnreportedWork != nil, !gated)
		if !strings.Contains(checkpoint.Notice, "as they left them") {
			t.Errorf("the notice is %q, want it to say that the files were not put back", checkpoint.Notice)
		}
	}
}

// survivor is message for a turn that outlives its worker.
func survivor(id string) broker.Submission {
	submission := message(id)
	submission.Request.OnWorkerLost = ""
	return submission
}

func TestAResetBetweenWorkersLeavesNothing(t *testing.T) {
	w := setUpWorld(t)
	running := w.start(survivor("c"))
	running.mustMount("chosen", "")
	w.must(running.save().HandOver(w.ctx, broker.Move{Cause: job.Drained, Step: running.step()}))
	w.settle()
	w.wantStored(w.neededBy(running.checkpoint))

	w.reset("c")
	ended, err := w.Job(w.ctx, running.Job.ID)
	w.must(err)
	wantCode(t, ended.Result.Error, job.Killed)
	w.wantNothingLeft()
}

func TestAOneShotJobsStepsAreKeptUntilItEnds(t *testing.T) {
	w := setUpWorld(t)
	task := survivor("task")
	task.Request.Kind = job.KindTask
	lost := w.start(task).save().saveStep()
	w.must(w.TakeBack(w.ctx, lost.Job.ID))
	w.settle()
	w.wantWhole("the step", w.neededBy(lost.checkpoint))

	next, err := w.claim(w.ctx, workFor(&lost.Job))
	w.must(err)
	next.save().saveStep().finish()
	w.must(w.collect(w.ctx, time.Now().Add(time.Second)))
	w.wantStored()
	lost.save() // It does not know yet that it has lost the job.
	w.wantNothingLeft()
}

func TestAForkDuringATurnGoesOnFromTheTurnBeforeAndNotFromAStep(t *testing.T) {
	w := setUpWorld(t)
	before := w.turn(message("source"))
	running := w.start(survivor("source")).compact().saveStep()
	fork := w.start(forkOf("source", "fork")).finish()
	wantSame(t, "the fork's chains", fork.Chains(), before.Chains())

	running.save().finish()
	w.reset("source")
	w.settle()
	w.wantStored(w.neededBy(before))
}

func TestAFirstTurnThatHasCrashedIsNotYetATurnToFork(t *testing.T) {
	w := setUpWorld(t)
	lost := w.start(survivor("source")).save().saveStep()
	w.must(w.TakeBack(w.ctx, lost.Job.ID))
	_, _, err := w.Submit(w.ctx, forkOf("source", "fork"))
	wantCode(t, err, job.Busy)
}

func TestPacksThatOnlyAStepNeededAreDeletedWhenTheTurnEnds(t *testing.T) {
	for name, run := range map[string]func(*worker){
		"AfterACompaction": func(running *worker) {
			running.save().saveStep().compact().saveStep()
			running.save().saveStep().save().finish()
		},
		"AfterASaveThatFailed": func(running *worker) {
			running.world.write(broker.WorkspaceOwner(running.Conversation.UID), links{})
			running.checkpoint.Unsaved = true
			running.saveStep()
			running.checkpoint.Unsaved = false
			running.save().saveStep().finish()
		},
		"WithNoCheckpointOfItsOwn": func(running *worker) {
			running.save().saveStep()
			running.world.must(running.Finish(running.world.ctx, broker.Outcome{State: job.Failed, Ran: true}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := setUpWorld(t)
			before := w.turn(message("c"))
			run(w.start(survivor("c")))
			w.settle()
			changeSets := slices.DeleteFunc(slices.Clone(w.written), func(ref *blob.Ref) bool {
				return ref.Owner() != broker.ChangesOwner(w.conversation("c").UID)
			})
			w.wantStored(w.neededBy(before), w.neededBy(w.conversation("c").Checkpoint), changeSets)
		})
	}
}

func TestAStepIsClosedOnlyUntilTheTurnGoesOn(t *testing.T) {
	f := setUp(t)
	closed := someStep()
	closed.Closed = true
	for id, wentOn := range map[string]bool{"waiting": false, "resumed": true} {
		j := f.submitSurvivor(id)
		testenv.Must(t, f.begin(j).HandOver(t.Context(), broker.Move{Cause: job.Drained, Step: closed}))
		if wentOn {
			f.begin(j)
			f.crash(j)
		}
		_, err := f.Kill(t.Context(), j.ID, job.Errorf(job.Killed, "enough"))
		testenv.Must(t, err)
		checkpoint := f.checkpointOf(j)
		wantSame(t, id+": the worker's copy is still good", checkpoint.Revision == closed.Checkpoint.Revision, !wentOn)
		wantSame(t, id+": the files were put back", strings.Contains(checkpoint.Notice, "put back"), wentOn)
	}
}
