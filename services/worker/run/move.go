package run

import (
	"context"
	"errors"
	"time"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/process"
	"github.com/agentshim/agentshim/services/worker/run/steps"
)

// ErrShuttingDown is the cause with which the jobs that outlast a drain are stopped.
var ErrShuttingDown = job.Errorf(job.WorkerLost,
	"the worker was shut down during this turn; what it had done is saved, so you can ask it to go on")

// moveFor returns how a turn that has ended with that error goes on in another process, or nil if it is over.
func moveFor(e env, err error) *steps.Move {
	if move, ok := errors.AsType[*steps.Move](err); ok {
		return move
	}
	mayBeCutOff := e.job.Record.Request.OutlivesWorker()
	switch {
	case mayBeCutOff && errors.Is(err, ErrShuttingDown):
		return &steps.Move{Cause: job.Drained}
	case mayBeCutOff && errors.Is(err, process.ErrExited) && e.job.isDraining():
		return &steps.Move{Cause: job.Drained} // Whatever stops the worker has stopped the CLI first.
	case hasCode(err, job.ModelError) && !e.job.Claim.HoldsLease():
		return &steps.Move{Cause: job.CutOff} // The CLI has given up on a request that the gate held back.
	case hasCode(err, job.RateLimited) && len(e.job.Record.Request.Fallback) > 0:
		return &steps.Move{Cause: job.FellBack}
	}
	return nil
}

// handOver saves a turn for another process to go on with, and reports whether it has. Otherwise the turn ends here.
// ctx is the job's, and may have ended.
func handOver(ctx context.Context, e env, turn turnResult, report *Report) bool {
	move := moveFor(e, turn.last.err)
	if move == nil {
		return false
	}
	ctx, cancel := savingContext(ctx, e.job.Closing)
	defer cancel()
	e.entry.CloseCLI()
	var notBefore time.Time
	if move.Wait > 0 {
		notBefore = time.Now().Add(move.Wait)
	}

	// The API would refuse a transcript with a refused request again, as when that is larger than a minute's tokens.
	step, err := turn.keeper.Close(ctx, turn.last.damage == nil && !turn.last.turn.Refused)
	fallsBack := move.Cause == job.FellBack
	if err != nil && (fallsBack || !turn.store.mayUseLastStep()) {
		return false
	}
	e.entry.Revision = ""
	if step.Closed {
		e.entry.Revision = step.Checkpoint.Revision
	}
	step.Elapsed += move.Wait
	step.Notes = report.notes
	report.Move = &broker.Move{Cause: move.Cause, NotBefore: notBefore, Step: step, Events: turn.answer.events}
	if fallsBack {
		limit := job.AsError(turn.last.err, job.RateLimited)
		report.Move.Limit = &job.Error{Code: limit.Code, Detail: e.key.Launcher.Secrets.String(limit.Detail)}
	}
	report.Measured.CheckpointBytes += turn.store.bytes
	return true
}

// explainFailedMove returns the error of a turn that was stopped to be moved, and could not be. It leaves any other error as it is.
func explainFailedMove(err error) error {
	move, ok := errors.AsType[*steps.Move](err)
	switch {
	case !ok:
		return err
	case move.Cause == job.Throttled:
		return job.Errorf(job.RateLimited, "the model API is limiting requests: try again in %.0f s", move.Wait.Seconds())
	}
	return job.Errorf(job.WorkerLost, "%v, and could not be saved for another worker to go on with", move)
}
