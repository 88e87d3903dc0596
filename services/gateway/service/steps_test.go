package service

import (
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
