package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
)

// A call that may not wait for its turn still waits this long for the store to accept it.
const submitPatience = 10 * time.Second

// waiting returns a context that ends when the call should answer with what it has: wait_s is
// over, the client has gone, or the gateway is stopping. None of these touches a job.
func (g *Gateway) waiting(ctx context.Context, conn *connection, waitS *float64) (context.Context, context.CancelFunc) {
	var cancel context.CancelFunc
	if waitS != nil {
		ctx, cancel = context.WithTimeout(ctx, seconds(*waitS))
	} else {
		ctx, cancel = context.WithCancel(ctx)
	}
	forgetClient := context.AfterFunc(conn.alive, cancel)
	forgetGateway := context.AfterFunc(g.stopping, cancel)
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

// await returns the job as it ended, or as it was known if waiting ends first. With delivers, the
// caller is about to be given the outcome.
func (g *Gateway) await(waiting context.Context, c *call, j *job.Job, delivers bool) *job.Job {
	if j.State.Final() || waiting.Err() != nil {
		return j
	}
	if c.progress != nil {
		defer g.reportProgress(waiting, c, j.ID)()
	}
	wait := g.broker.Wait
	if delivers && c.requested(j) {
		wait = g.broker.Await
	}
	ended, err := wait(waiting, j.ID)
	if errors.Is(err, broker.ErrNotFound) {
		gone := job.Errorf(job.Killed, "the job is gone: its context was reset, or the store has lost it")
		return &job.Job{ID: j.ID, Conversation: j.Conversation, Request: j.Request, State: job.Failed, Result: job.Result{Error: gone}}
	}
	return cmp.Or(ended, j)
}

// reportProgress tells the client what the agent is doing, when that changes and at least every ten
// seconds or so, until stop is called. A turn that ends at once costs nothing.
func (g *Gateway) reportProgress(ctx context.Context, c *call, jobID string) (stop func()) {
	const firstAfter, pace, repeatAfter = 250 * time.Millisecond, 500 * time.Millisecond, 5 * time.Second
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	start := time.AfterFunc(firstAfter, func() {
		defer close(done)
		var last string
		var lastAt time.Time
		_, _ = g.follow(ctx, jobID, noEvents, pace, func(j *job.Job, progress job.Progress) error { // the waiter sees any failure
			message := fmt.Sprintf("%s, job %s: %s", j.Conversation.Agent, j.ID, activityOf(j, progress))
			if message != last || time.Since(lastAt) > repeatAfter {
				last = message
				lastAt = time.Now()
				c.progress(message)
			}
			return nil
		})
	})
	return func() {
		cancel()
		if !start.Stop() {
			<-done
		}
	}
}
