package gateway

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
	"github.com/agentshim/agentshim/pkg/telemetry"
)

// A call that may not wait for its turn still waits this long for the store to accept it.
const submitPatience = 10 * time.Second

// authorize says why the caller may not ask for a turn.
func authorize(caller *Caller, agent string, permission job.Permission) error {
	switch {
	case !caller.mayUse(agent):
		return &job.Error{Code: job.ForbiddenAgent}
	case permission.Exceeds(caller.Ceiling):
		return job.Errorf(job.ForbiddenPermission, "you may ask for at most %s", caller.Ceiling)
	}
	return nil
}

// waiting returns a context that ends when the call should answer with what it has: wait_s is
// over, the client has gone, or the gateway is stopping. None of these touches a job.
func (g *Gateway) waiting(ctx context.Context, c *call, waitS *float64) (context.Context, context.CancelFunc) {
	var cancel context.CancelFunc
	if waitS != nil {
		ctx, cancel = context.WithTimeout(ctx, seconds(*waitS))
	} else {
		ctx, cancel = context.WithCancel(ctx)
	}
	forgetClient, forgetGateway := context.AfterFunc(c.alive, cancel), context.AfterFunc(g.stopping, cancel)
	return ctx, func() {
		forgetClient()
		forgetGateway()
		cancel()
	}
}

// beyond returns a context for a write, which lasts submitPatience longer than waiting does.
func beyond(waiting context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(waiting))
	forget := context.AfterFunc(waiting, func() { time.AfterFunc(submitPatience, cancel) })
	return ctx, func() {
		forget()
		cancel()
	}
}

// submit returns the job, or why it will never run.
func (g *Gateway) submit(waiting context.Context, submission broker.Submission) (*job.Job, error) {
	ctx, cancel := beyond(waiting)
	defer cancel()
	j, err := g.broker.Submit(ctx, submission)
	if errors.Is(err, store.ErrUncertain) {
		j.Result.Notes = []string{"The store has not confirmed this job, so it may or may not run: look it up before you send it again."}
		err = nil
	}
	if err != nil {
		slog.InfoContext(ctx, "turn refused", "caller", submission.Context.Caller, "error", err)
		return nil, err
	}
	trace.SpanFromContext(ctx).SetAttributes(telemetry.JobID(j.ID))
	return j, nil
}

// await returns the job as it ended, or as it was known if waiting ends first.
func (g *Gateway) await(waiting context.Context, j *job.Job) *job.Job {
	if j.State.Final() || waiting.Err() != nil {
		return j
	}
	ended, err := g.broker.Wait(waiting, j.ID)
	if errors.Is(err, broker.ErrNotFound) {
		return refused(j.Context, job.Errorf(job.Killed, "the job is gone: its context was reset, or the store has lost it"))
	}
	if err != nil {
		return j
	}
	return ended
}

// refused stands in for a job that does not exist, so that one kind of result reports both.
func refused(address job.Address, cause error) *job.Job {
	return &job.Job{Context: address, State: job.Failed, Result: job.Result{Error: job.AsError(cause, job.StoreError)}}
}
