package service

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
)

const (
	// writeGrace is how long a write may go on after its call has stopped waiting. Even a call with wait_s 0 needs its job accepted.
	writeGrace = 10 * time.Second

	// Progress is first reported after progressDelay, so a quick turn costs nothing.
	progressDelay    = 250 * time.Millisecond
	progressInterval = 500 * time.Millisecond
	// An unchanged message is sent again at the first update after progressRepeat, since clients give up on a silent call.
	progressRepeat = 5 * time.Second
)

// waiter decides how long a call waits, and does the waiting. The end of a wait never touches a job.
type waiter struct {
	broker *broker.Broker
	events *eventReader
	// stopping ends when the gateway stops.
	stopping context.Context
}

// limit returns a context that ends when the call has to answer with what it has:
// the client has gone, the gateway is stopping, or the timeout has passed. The timeout may be noTimeout.
func (w *waiter) limit(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	var cancel context.CancelFunc
	if timeout == noTimeout {
		ctx, cancel = context.WithCancel(ctx)
	} else {
		ctx, cancel = context.WithTimeout(ctx, timeout)
	}
	unregister := context.AfterFunc(w.stopping, cancel)
	return ctx, func() {
		unregister()
		cancel()
	}
}

// withWriteGrace returns a context for a write, which ends writeGrace after waiting does.
func withWriteGrace(waiting context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(waiting))
	unregister := context.AfterFunc(waiting, func() { time.AfterFunc(writeGrace, cancel) })
	return ctx, func() {
		unregister()
		cancel()
	}
}

// wait returns the job once it has ended or waits for an answer. If waiting ends first, it returns j.
func (w *waiter) wait(waiting context.Context, conn Connection, j *job.Job) *job.Job {
	return w.waitWith(waiting, conn, j, w.broker.Wait)
}

// waitToDeliver is wait for a call that will hand over the outcome.
// The write that ends the job can then mark it as delivered, which saves Results a write of its own.
func (w *waiter) waitToDeliver(waiting context.Context, conn Connection, j *job.Job) *job.Job {
	if !conn.requested(j) {
		return w.wait(waiting, conn, j)
	}
	return w.waitWith(waiting, conn, j, w.broker.Await)
}

type waitFunc func(ctx context.Context, jobID string) (*job.Job, error)

func (w *waiter) waitWith(waiting context.Context, conn Connection, j *job.Job, wait waitFunc) *job.Job {
	if j.NeedsCaller() || waiting.Err() != nil {
		return j
	}
	if conn.OnProgress != nil {
		stop := w.reportProgress(waiting, j.ID, conn.OnProgress)
		defer stop()
	}
	ended, err := wait(waiting, j.ID)
	switch {
	case errors.Is(err, ErrNotFound):
		return asVanished(j)
	case err != nil:
		return j
	}
	return ended
}

// asVanished returns the outcome of a job whose record was deleted while a call waited for it.
func asVanished(j *job.Job) *job.Job {
	return &job.Job{
		ID:           j.ID,
		Conversation: j.Conversation,
		Request:      j.Request,
		State:        job.Failed,
		Result:       job.Result{Error: job.Errorf(job.Killed, "the job is gone: its context was reset, or the store has lost it")},
	}
}

// reportProgress calls report whenever the job's activity changes, and about every ten seconds otherwise.
// Once stop has returned, report is not called again.
func (w *waiter) reportProgress(ctx context.Context, jobID string, report func(message string)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var lastMessage string
	var lastSent time.Time
	following := Following{From: api.NoEvents, Interval: progressInterval}
	following.OnUpdate = func(j *job.Job, progress job.Progress) error {
		message := fmt.Sprintf("%s, job %s: %s", j.Conversation.Agent, j.ID, Activity(j, progress))
		if message != lastMessage || time.Since(lastSent) > progressRepeat {
			lastMessage = message
			lastSent = time.Now()
			report(message)
		}
		return nil
	}
	done := make(chan struct{})
	timer := time.AfterFunc(progressDelay, func() {
		defer close(done)
		// The call's own wait meets any failure too, and reports it.
		_, _ = w.events.follow(ctx, jobID, following)
	})
	return func() {
		cancel()
		if !timer.Stop() {
			<-done
		}
	}
}
