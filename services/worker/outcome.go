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

// errShuttingDown ends the jobs that outlast a drain.
var errShuttingDown = job.Errorf(job.WorkerLost,
	"the worker was shut down during this turn; what it had done is saved, so you can ask it to go on")

// settle commits a job's outcome, or gives the job back if another worker can still run it.
// It returns the error to record in the job's span.
func settle(ctx context.Context, claim *broker.Claim, report *run.Report, secrets redact.Secrets) error {
	j := &claim.Job
	log := slog.With("job_id", j.ID, "agent", j.Conversation.Agent, "caller", j.Conversation.Caller)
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
	return !report.PromptSent && (errors.Is(report.Err, errShuttingDown) || errors.Is(report.Err, errLeaseLapsed))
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
