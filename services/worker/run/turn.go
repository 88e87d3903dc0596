package run

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/panics"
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
	e, err := acquire(ctx, r.host, j, report)
	if err != nil {
		return err
	}
	defer release(e)
	return guard(e.entry, func() error { return runTurn(ctx, e, prompt, report) })
}

// release gives a turn's entry back. A directory that the turn took and never began in is nobody's, and is deleted.
func release(e env) {
	if e.entry.Revision == "" && e.entry.Dir.Name != e.job.Conversation.Workspace.Folder {
		if _, hasBegun := e.entry.Dir.Label(); !hasBegun {
			e.entry.CloseCLI() // It must be gone before another conversation starts.
			e.host.Prepared.Discard(e.entry)
			return
		}
	}
	e.host.Pool.Release(e.entry)
}

func runTurn(ctx context.Context, e env, prompt job.Prompt, report *Report) error {
	ws, checkpoint, err := openConversation(ctx, e, report)
	if err != nil {
		return err
	}
	turn, err := beginTurn(ctx, e, ws, checkpoint, prompt)
	if err != nil {
		return err
	}
	defer turn.files.Close()
	if turn.prompt, err = ws.Attach(e.job.Record.ID, prompt); err != nil {
		return err
	}
	if err := checkStillOurs(ctx, e.job); err != nil {
		return err
	}

	report.setPromptSent(turn.cli)
	done := converse(ctx, e, turn)
	report.setAnswer(done.answer)
	if handOver(ctx, e, done, report) {
		return nil
	}

	e.job.Claim.PrepareFinish(e.job.Closing)
	report.setSavedTurn(saveTurn(ctx, e, done.store, done.last))
	completeVerification(e, report)
	return explainTurnError(ctx, e.key.Launcher, done.last.err)
}

// beginTurn readies the CLI, begins the job and watches its files. The caller closes the watch.
func beginTurn(
	ctx context.Context, e env, ws *workspace.Workspace, checkpoint job.Checkpoint, prompt job.Prompt,
) (turn readyTurn, err error) {
	turn = readyTurn{prompt: prompt, checkpoint: checkpoint}
	if err := e.host.Pool.SetPermission(ctx, e.key.Permission); err != nil {
		return turn, err
	}
	var watchErr error
	watch := func() {
		watchErr = panics.Catch(func() (err error) {
			turn.files, err = ws.Watch(ctx, e.workspaceJob(), checkpoint)
			return err
		})
	}
	// After a restore, git has to read the files. That takes about as long as a CLI's start, and so runs beside it.
	// A user's directory is watched as late as can be, since others may change it.
	isBeside := e.key.Directory == "" && !e.entry.Serves(e.key)
	var watching sync.WaitGroup
	defer watching.Wait()
	if isBeside {
		watching.Go(watch)
	}
	turn.cli, turn.attempts, err = resumeConversation(ctx, e, checkpoint, prompt)
	if err == nil {
		err = checkLimitsEnforceable(e, turn.cli.CLI)
	}
	if err == nil {
		err = begin(ctx, e, turn.cli)
	}
	if err == nil && !isBeside {
		watch()
	}
	watching.Wait()
	if err != nil && turn.files != nil {
		turn.files.Close()
	}
	return turn, cmp.Or(err, watchErr)
}

// openConversation opens the workspace, and returns it with the checkpoint that the turn starts from.
// The first turn with a repository clones that.
func openConversation(ctx context.Context, e env, report *Report) (*workspace.Workspace, job.Checkpoint, error) {
	checkpoint := e.job.Conversation.Checkpoint
	ws, err := openWorkspace(ctx, e, conversationOwners(e.job.Conversation))
	isOwnStep := e.job.resumes != nil && e.job.resumes.step.Checkpoint != nil
	if errors.Is(err, errUnsavedTurnLost) && !isOwnStep {
		// This turn fails, and the next goes on from what was stored.
		report.Outcome.Checkpoint = new(history.ForgetUnsaved(checkpoint, e.key.Directory))
	}
	if err != nil {
		return nil, job.Checkpoint{}, err
	}
	checkpoint, err = fillIfNeeded(ctx, e, ws)
	if err != nil {
		return nil, job.Checkpoint{}, err
	}
	return ws, checkpoint, checkUndisturbed(ctx, e, checkpoint)
}
