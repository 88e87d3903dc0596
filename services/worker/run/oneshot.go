package run

import (
	"context"

	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/telemetry"
	"github.com/agentshim/agentshim/services/worker/run/history"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

// oneShot is a task or a review that has begun. Such a job leaves no conversation, so only its changes outlast it.
type oneShot struct {
	env        env
	workspace  *workspace.Workspace
	checkpoint job.Checkpoint
	cli        readyCLI
	prompt     job.Prompt
}

// runOneShot prepares and begins a job in a directory of its own, and then calls steps.
// The directory is reset for another job or deleted, and the reply waits for neither.
func runOneShot(ctx context.Context, host *Host, j *Job, report *Report, steps func(oneShot) error) error {
	prompt, err := loadPrompt(ctx, host, j)
	if err != nil {
		return err
	}
	e, err := acquire(ctx, host, j, report)
	if err != nil {
		return err
	}
	if workspaceJob := e.workspaceJob(); isBlank(j.Conversation) && len(workspaceJob.Sources) > 0 {
		// This comes before the reply, so that a job which follows it at once finds the workspace.
		defer host.Prepared.Finish(e.entry, workspaceJob, j.Conversation.Address.Caller)
	} else {
		report.onClose = func(context.Context) { host.Pool.Evict(e.entry) }
	}
	if host.Settings.OneConversation {
		defer e.entry.CloseCLI() // It must be gone before another conversation starts.
	}
	return guard(e.entry, func() error {
		shot, err := beginOneShot(ctx, e, prompt)
		if err != nil {
			return err
		}
		return steps(shot)
	})
}

func beginOneShot(ctx context.Context, e env, prompt job.Prompt) (oneShot, error) {
	owners := conversationOwners(e.job.Conversation)
	owners.Changes = e.job.Record.UID // The changes last as long as the job.
	ws, err := openWorkspace(ctx, e, owners)
	if err != nil {
		return oneShot{}, err
	}
	checkpoint, err := fillIfNeeded(ctx, e, ws)
	if err != nil {
		return oneShot{}, err
	}
	if err := checkUndisturbed(ctx, e, checkpoint); err != nil {
		return oneShot{}, err
	}
	if err := e.host.Pool.SetPermission(ctx, e.key.Permission); err != nil {
		return oneShot{}, err
	}
	cli, err := ensureCLI(ctx, e, checkpoint)
	if err != nil {
		return oneShot{}, err
	}
	if err := checkLimitsEnforceable(e, cli.CLI); err != nil {
		return oneShot{}, err
	}
	if err := begin(ctx, e, cli); err != nil {
		return oneShot{}, err
	}
	prompt, err = ws.Attach(e.job.Record.ID, prompt)
	return oneShot{env: e, workspace: ws, checkpoint: checkpoint, cli: cli, prompt: prompt}, err
}

// answerOneShot sends the prompt once, stores the changes that the watch finds, and closes the watch.
func answerOneShot(ctx context.Context, shot oneShot, watch workspace.Watch, report *Report) error {
	defer watch.Close()
	e := shot.env
	if err := checkStillOurs(ctx, e.job); err != nil {
		return err
	}

	report.setPromptSent(shot.cli)
	attempts := []history.Attempt{{From: history.Session(shot.checkpoint)}}
	turn := converse(ctx, e, readyTurn{prompt: shot.prompt, checkpoint: shot.checkpoint, cli: shot.cli, attempts: attempts, files: watch})
	report.setAnswer(turn.answer)
	if handOver(ctx, e, turn, report) {
		return nil
	}
	e.job.Claim.PrepareFinish(e.job.Closing)

	saving, cancel := savingContext(ctx, e.job.Closing)
	defer cancel()
	saved, err := saveChanges(saving, watch, turn.store.forLastSave(), turn.last.ranTools)
	report.Outcome.Result.Changes = turn.store.wholeChanges(saved)
	report.Outcome.Result.Error = job.AsError(err, job.StoreError)
	report.Measured.CheckpointBytes += turn.store.bytes + saved.Bytes
	completeVerification(e, report)
	return explainTurnError(ctx, e.key.Launcher, turn.last.err)
}

// saveChanges is Watch.SaveChanges in a span of its own.
func saveChanges(ctx context.Context, watch workspace.Watch, checkpoint job.Checkpoint, ranTools bool) (workspace.Saved, error) {
	ctx, span := telemetry.Start(ctx, "checkpoint", trace.SpanKindInternal)
	defer span.End()
	return saveSafely(workspace.Saved{}, func() (workspace.Saved, error) { return watch.SaveChanges(ctx, checkpoint, ranTools) })
}
