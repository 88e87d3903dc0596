package worker

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/redact"
	"github.com/agentshim/agentshim/services/worker/run"
)

// settle commits a job's outcome, or gives the job back if another worker can still run it.
// It returns the error to record in the job's span.
func settle(ctx context.Context, claim *broker.Claim, report *run.Report, secrets redact.Secrets) error {
	j := &claim.Job
	log := slog.With("job_id", j.ID, "agent", j.Conversation.Agent, "caller", j.Conversation.Caller)
	if move := report.Move; move != nil {
		if err := claim.HandOver(ctx, *move); err != nil {
			log.WarnContext(ctx, "cannot hand a turn over; it will go on from its last step", "error", err)
			return err
		}
		log.InfoContext(ctx, "turn handed over", "cause", move.Cause)
		return nil
	}
	if mustWaitForStorage(j, report) {
		log.WarnContext(ctx, "cannot go on with a turn yet", "error", report.Err)
		return errors.Join(report.Err, claim.Postpone(ctx))
	}
	if mayRunElsewhere(report) {
		if err := claim.Release(ctx); err != nil {
			log.WarnContext(ctx, "cannot give a job back; its lease will run out", "error", err)
		}
		return report.Err
	}
	outcome := finalOutcome(report, secrets)
	if err := claim.Finish(ctx, outcome); err != nil {
		log.WarnContext(ctx, "the turn's outcome was not committed", "error", err)
		return err
	}
	log = log.With("state", outcome.State, "duration", time.Since(j.AcceptedAt).Round(time.Millisecond))
	if failure := outcome.Result.Error; failure != nil {
		log.InfoContext(ctx, "turn ended", "error", failure.Code) // The detail may quote the prompt.
		return failure
	}
	log.InfoContext(ctx, "turn ended")
	return nil
}

// mayRunElsewhere reports whether the job was stopped for this worker's own reasons, before it had any effect.
func mayRunElsewhere(report *run.Report) bool {
	return !report.PromptSent && (errors.Is(report.Err, run.ErrShuttingDown) || errors.Is(report.Err, errLeaseLapsed))
}

// mustWaitForStorage reports whether an interrupted turn could not be restored for a reason that may pass, or that is this worker's.
func mustWaitForStorage(j *job.Job, report *run.Report) bool {
	return j.IsInterrupted() && !report.PromptSent && report.Err != nil && job.AsError(report.Err, "").Code == job.StoreError
}

// finalOutcome gives a report's outcome its state and its error.
func finalOutcome(report *run.Report, secrets redact.Secrets) broker.Outcome {
	outcome := report.Outcome
	if report.Err == nil {
		outcome.State = job.Completed
		return outcome
	}
	// A result has room for one error, so a failure to save becomes a note.
	if unsaved := outcome.Result.Error; unsaved != nil {
		outcome.Result.Notes = append(outcome.Result.Notes, unsaved.Detail)
	}
	failure := job.AsError(report.Err, job.CLIError)
	outcome.Result.Error = &job.Error{Code: failure.Code, Detail: secrets.String(failure.Detail)}
	outcome.State = job.Failed
	if failure.Code == job.Timeout {
		outcome.State = job.TimedOut
	}
	return outcome
}
