package run

import (
	"context"
	"errors"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/run/history"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

// turnRunner runs a message in a conversation. It leaves a checkpoint, and keeps the CLI warm for the next message.
type turnRunner struct{ host *Host }

func (r turnRunner) isWarm(j *job.Job, conversation *job.Conversation) bool {
	key, err := keyFor(r.host, j, conversation)
	return err == nil && r.host.Pool.IsWarm(conversation.Workspace.Folder, conversation.Checkpoint.Revision, key)
}

func (r turnRunner) run(ctx context.Context, j *Job, report *Report) error {
	prompt, err := loadPrompt(ctx, r.host, j)
	if err != nil {
		return err
	}
	e, err := acquire(ctx, r.host, j, report.note)
	if err != nil {
		return err
	}
	defer r.host.Pool.Release(e.entry)
	return guard(e.entry, func() error { return runTurn(ctx, e, prompt, report) })
}

func runTurn(ctx context.Context, e env, prompt job.Prompt, report *Report) error {
	ws, checkpoint, err := openConversation(ctx, e, report)
	if err != nil {
		return err
	}
	cli, attempts, err := resumeConversation(ctx, e, checkpoint, prompt)
	if err != nil {
		return err
	}
	if err := begin(ctx, e, cli); err != nil {
		return err
	}
	watch, err := ws.Watch(ctx, e.workspaceJob(), checkpoint)
	if err != nil {
		return err
	}
	defer watch.Close()
	if err := checkStillOurs(ctx, e.job); err != nil {
		return err
	}

	report.setPromptSent(cli)
	answer, last := converse(ctx, e, conversationTurn{prompt: prompt, checkpoint: checkpoint, cli: cli, attempts: attempts, files: watch})
	report.setAnswer(answer)

	e.job.Claim.PrepareFinish(e.job.Closing)
	report.setSavedTurn(saveTurn(ctx, e, checkpoint, watch, last))
	return explainTurnError(ctx, e.key.Launcher, last.err)
}

// openConversation opens the workspace, and returns it with the checkpoint that the turn starts from.
// The first turn with a repository clones that.
func openConversation(ctx context.Context, e env, report *Report) (*workspace.Workspace, job.Checkpoint, error) {
	checkpoint := e.job.Conversation.Checkpoint
	ws, err := openWorkspace(ctx, e, conversationOwners(e.job.Conversation))
	if errors.Is(err, errUnsavedTurnLost) {
		// This turn fails, and the next goes on from what was stored.
		report.Outcome.Checkpoint = new(history.ForgetUnsaved(checkpoint, e.key.Directory))
	}
	if err != nil {
		return nil, job.Checkpoint{}, err
	}
	checkpoint, err = checkOutIfNeeded(ctx, e, ws)
	return ws, checkpoint, err
}
