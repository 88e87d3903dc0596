package run

import (
	"context"
	"errors"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/panics"
)

// killGrace is how long a job that has been killed may go on saving. Whoever killed it is waiting, and what is not stored
// by then stays on this worker's disk, for the conversation's next turn to store.
const killGrace = 5 * time.Second

var (
	errSaveKilled   = errors.New("the job was killed, and saving took too long")
	errSaveShutDown = errors.New("the worker was shut down, and saving took too long")
)

// savingContext returns the context in which a job stores its work. It ends with closing, or killGrace after a kill.
// For a job that has been killed already, that time begins now.
func savingContext(jobCtx, closing context.Context) (context.Context, context.CancelFunc) {
	saving, cancel := context.WithCancelCause(context.WithoutCancel(closing))
	disarmClosing := context.AfterFunc(closing, func() { cancel(errSaveShutDown) })
	disarmKill := context.AfterFunc(jobCtx, func() {
		if !hasCode(context.Cause(jobCtx), job.Killed) {
			return
		}
		select {
		case <-time.After(killGrace):
			cancel(errSaveKilled)
		case <-saving.Done():
		}
	})
	return saving, func() {
		disarmClosing()
		disarmKill()
		cancel(nil)
	}
}

// saveSafely turns a panic into a failure to save, so that the job's answer is not lost. It then returns afterPanic.
func saveSafely[T any](afterPanic T, save func() (T, error)) (T, error) {
	saved := afterPanic
	err := panics.Catch(func() (err error) {
		saved, err = save()
		return err
	})
	return saved, err
}
