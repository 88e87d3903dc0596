package service

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/gatewaytest"
)

func (f *fixture) status(j *job.Job) api.JobStatus {
	f.t.Helper()
	status, err := f.Jobs.Status(f.t.Context(), f.ann, api.JobRef{JobID: j.ID})
	testenv.Must(f.t, err)
	return status
}

func TestOnlyTheChoiceToFailWithTheWorkerIsStored(t *testing.T) {
	f := newFixture(t)
	for given, want := range map[string]job.OnWorkerLost{"": "", "continue": "", "Fail": job.FailTurn} {
		args := message("", "hello")
		args.OnWorkerLost = given
		wantEqual(t, "on_worker_lost "+given, f.start(f.ann, args).Request.OnWorkerLost, want)
	}
	_, err := f.Turns.Review(t.Context(), f.ann, api.Review{Agent: "claude", RunOptions: api.RunOptions{OnWorkerLost: "retry"}})
	wantError(t, err, "on_worker_lost must be one of continue, fail")
}

func TestATurnBetweenWorkersIsRunningAndSaysWhatItWaitsFor(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	j := f.start(f.ann, message("c", "hello"))
	testenv.Must(t, f.Begin(j).HandOver(ctx, broker.Move{Cause: job.Drained}))
	status := f.status(j)
	wantEqual(t, "after a drain", []string{status.Status, status.Activity}, []string{"running", "waiting for a worker, to go on"})

	reset := time.Now().Add(time.Minute)
	testenv.Must(t, f.Begin(j).HandOver(ctx, broker.Move{Cause: job.Throttled, NotBefore: reset}))
	status = f.status(j)
	want := []string{"running", "waiting for a rate limit until " + job.Timestamp(reset)}
	wantEqual(t, "after a rate limit", []string{status.Status, status.Activity}, want)
	wantEqual(t, "resumed", status.Resumed, 1)
}

func TestAResultSaysHowOftenItsTurnWasResumed(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	j := f.start(f.ann, message("c", "hello"))
	testenv.Must(t, f.Begin(j).HandOver(ctx, broker.Move{Cause: job.Drained}))
	testenv.Must(t, f.Begin(j).Finish(ctx, gatewaytest.Answer("ok")))
	waited, err := f.Waits.ForJobs(ctx, f.ann, api.WaitForJobs{JobIDs: []string{j.ID}})
	testenv.Must(t, err)
	wantEqual(t, "resumed", waited.Done[0].Resumed, 1)
}

func said(texts ...string) []job.Event {
	var events []job.Event
	for _, text := range texts {
		events = append(events, job.Event{Kind: job.EventText, Text: text})
	}
	return events
}

func (f *fixture) readJob(j *job.Job, part string) string {
	f.t.Helper()
	page, err := f.Texts.Read(f.t.Context(), f.ann, api.ReadJob{JobRef: api.JobRef{JobID: j.ID}, Part: part})
	testenv.Must(f.t, err)
	return page.Text
}

func TestAnUnfinishedTurnIsReadAtItsLastStep(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	f.finishWithFiles(f.start(f.ann, message("c", "one")), map[string]string{"a.txt": "before"})
	j := f.start(f.ann, message("c", "two"))
	claim := f.Begin(j)
	step := job.Step{
		Checkpoint: f.checkpointWith(j, map[string]string{"a.txt": "at the step"}),
		Changes:    &job.Changes{Files: []string{"a.txt"}},
		Usage:      job.Usage{InputTokens: 7},
	}
	for isUnsaved, want := range map[bool]string{false: "at the step", true: "before"} {
		step.Checkpoint = new(*step.Checkpoint)
		step.Checkpoint.Unsaved = isUnsaved
		_, err := claim.SaveStep(ctx, step, nil)
		testenv.Must(t, err)
		file, err := f.readFile("c", "a.txt")
		testenv.Must(t, err)
		wantEqual(t, "the file", file.Page.Text, want)
	}
	list, err := f.Jobs.List(ctx, f.ann, api.ListJobs{})
	testenv.Must(t, err)
	for _, status := range []api.JobStatus{f.status(j), list.Jobs[0]} {
		wantEqual(t, "the changed files", status.ChangedFiles, []string{"a.txt"})
		wantEqual(t, "the usage", status.Usage, step.Usage)
	}
}

func TestTheFilesOfAStepNeedTheRightToItsRepository(t *testing.T) {
	f := newFixture(t)
	j := f.start(f.ann, message("c", "hello"))
	checkpoint := f.checkpointWith(j, map[string]string{"a.txt": "secret"})
	checkpoint.Bases = []job.Mount{{Base: job.Base{Repo: "https://example.com/team/app", Credentials: true}}}
	_, err := f.Begin(j).SaveStep(t.Context(), job.Step{Checkpoint: checkpoint}, nil)
	testenv.Must(t, err)
	_, err = f.readFile("c", "a.txt")
	wantError(t, err, "example.com/team/app")
}

func TestTheEventsOfAStepOutlastItsWorker(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	j := f.start(f.ann, message("c", "hello"))
	claim := f.Begin(j)
	long := strings.Repeat("x", 2*eventPageBytes)
	events := said(long, "b", "c")
	step, err := claim.SaveStep(ctx, job.Step{}, events[:2])
	testenv.Must(t, err)
	wantEqual(t, "the output while the worker is silent", f.readJob(j, "output")[:3], "xxx")

	testenv.Must(t, claim.HandOver(ctx, broker.Move{Cause: job.Drained, Step: step, Events: events}))
	offset := api.TextRange{Offset: float64(len(long))}
	page, err := f.Texts.Read(ctx, f.ann, api.ReadJob{JobRef: api.JobRef{JobID: j.ID}, TextRange: offset})
	testenv.Must(t, err)
	wantEqual(t, "the output between workers", page.Text, "bc")

	_, err = f.Jobs.Cancel(ctx, f.ann, j)
	testenv.Must(t, err)
	offset.Offset = float64(len(job.EncodeEvents(events[:1])))
	page, err = f.Texts.Read(ctx, f.ann, api.ReadJob{JobRef: api.JobRef{JobID: j.ID}, Part: "events", TextRange: offset})
	testenv.Must(t, err)
	wantEqual(t, "the events of a job that no worker ended", page.Text, job.EncodeEvents(events[1:]))
}

func TestAFollowerGetsTheEventsOfATurnBetweenWorkers(t *testing.T) {
	f := newFixture(t)
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second) // a follower that is not woken looks again after ten
	defer cancel()
	j := f.start(f.ann, message("c", "hello"))
	claim := f.Begin(j)
	handOver := sync.OnceFunc(func() {
		testenv.Must(t, claim.HandOver(ctx, broker.Move{Cause: job.Drained, Events: said("a", "b", "c")}))
	})
	var events []job.Event
	err := f.Waits.Stream(ctx, f.ann, j, api.Position{Next: 1}, func(update api.JobUpdate) error {
		handOver()
		events = append(events, update.Events...)
		if len(update.Events) > 0 {
			_, err := f.Jobs.Cancel(ctx, f.ann, j)
			return err
		}
		return nil
	})
	testenv.Must(t, err)
	wantEqual(t, "the events", events, said("b", "c"))
}

func TestAFollowerGoesBackToTheEventsThatACrashHasReplaced(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	j := f.start(f.ann, message("c", "hello"))
	testenv.Must(t, f.Begin(j).HandOver(ctx, broker.Move{Cause: job.Crashed, Events: said("kept")}))
	outcome := gatewaytest.Answer("done")
	outcome.Ran = true
	outcome.Events = said("kept", "new 1", "new 2")
	testenv.Must(t, f.Begin(j).Finish(ctx, outcome))

	for from, want := range map[api.Position][]job.Event{
		{Next: 2}:             said("new 1", "new 2"),
		{Next: 2, Crashes: 1}: said("new 2"),
		{Next: api.NoEvents}:  nil,
	} {
		var events []job.Event
		testenv.Must(t, f.Waits.Stream(ctx, f.ann, j, from, func(update api.JobUpdate) error {
			events = append(events, update.Events...)
			if len(update.Events) > 0 {
				wantEqual(t, "the position", update.Position, api.Position{Next: 3, Crashes: 1})
			}
			return nil
		}))
		wantEqual(t, fmt.Sprintf("the events from %+v", from), events, want)
	}
}
