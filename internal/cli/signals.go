package cli

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/agentshim/agentshim/pkg/api"
)

func catchSignals(ctx context.Context) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
}

// untilInterrupted returns a context that the first signal ends, so that a command can clean up. A second ends the process.
func untilInterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stopCatching := catchSignals(ctx)
	context.AfterFunc(ctx, stopCatching)
	return ctx, stopCatching
}

// interruptibly lets Ctrl-C end a call through its context, so that the call deletes what it has half made.
func interruptibly[Options, Result any](
	ctx context.Context, call func(context.Context, Options) (Result, error), options Options,
) (Result, error) {
	ctx, stopCatching := catchSignals(ctx)
	defer stopCatching()
	result, err := call(ctx, options)
	if err != nil && ctx.Err() != nil {
		return result, exitKilled
	}
	return result, err
}

// stopOnInterrupt catches signals from now until release is called. Call it before the first job exists, so that Ctrl-C
// leaves no job behind. Once arm has been given the jobs, a signal stops them, even one that came earlier.
func stopOnInterrupt(ctx context.Context, s *session) (arm func(ids ...string), release func()) {
	interrupted, stopCatching := catchSignals(ctx)
	disarm := func() bool { return false }
	arm = func(ids ...string) {
		disarm = context.AfterFunc(interrupted, func() {
			stopCatching() // A second Ctrl-C ends this process at once.
			s.err.notef("stopping")
			interruptJobs(ctx, s, ids)
		})
	}
	release = func() {
		disarm()
		stopCatching()
	}
	return arm, release
}

// interruptJobs stops jobs in parallel, and warns of each that it could not stop.
func interruptJobs(ctx context.Context, s *session, ids []string) {
	var calls sync.WaitGroup
	for _, id := range ids {
		calls.Go(func() {
			args := api.KillJob{JobRef: api.JobRef{JobID: id}, Signal: "SIGINT"}
			if err := s.client.Call(ctx, "kill_job", args, new(api.JobStatus)); err != nil {
				s.err.warnf("job %s may still run: %v", id, err)
			}
		})
	}
	calls.Wait()
}
