package run

import (
	"context"
	"fmt"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

// maxReviewBytes of patch fit the smallest of the models, and leave it room to read on.
const maxReviewBytes = 400 << 10

const nothingToReview = `{"summary":"There are no changes to review. To review commits, give base.","findings":[]}`

// reviewRunner runs a task with the workspace's changes added to its prompt, so that the agent needs no command to see them.
type reviewRunner struct{ host *Host }

func (reviewRunner) isWarm(*job.Job, *job.Conversation) bool { return false }

func (r reviewRunner) run(ctx context.Context, j *Job, report *Report) error {
	return runOneShot(ctx, r.host, j, report, func(shot oneShot) error {
		workspaceJob := shot.env.workspaceJob()
		if j.resumes.hasPrompt() {
			return answerOneShot(ctx, shot, shot.workspace.WatchReadOnly(ctx, workspaceJob, shot.checkpoint), report)
		}
		patch, err := shot.workspace.Patch(ctx, workspaceJob, shot.checkpoint, workspace.PatchRequest{
			Base:     j.Record.Request.Review.Base,
			IsFork:   j.Conversation.Workspace.Private,
			MaxBytes: maxReviewBytes,
		})
		if err != nil {
			return job.Errorf(job.WorkspaceError, "the changes to review cannot be had: %v", err)
		}
		if patch.Text == "" && len(patch.LeftOut) == 0 {
			report.Outcome.Output = nothingToReview
			return context.Cause(ctx)
		}
		if len(patch.LeftOut) > 0 {
			report.note(fmt.Sprintf("The diff of %d paths could not be handed over, or was too large, "+
				"so the agent was only told their names.", len(patch.LeftOut)))
		}
		shot.prompt = withPatch(shot.prompt, patch)
		return answerOneShot(ctx, shot, shot.workspace.WatchReadOnly(ctx, workspaceJob, shot.checkpoint), report)
	})
}

func withPatch(prompt job.Prompt, patch workspace.Patch) job.Prompt {
	if len(patch.LeftOut) > 0 {
		listed := patch.LeftOut[:min(len(patch.LeftOut), workspace.MaxListedPaths)]
		prompt = withParagraph(prompt, fmt.Sprintf("These changed too, and cannot be shown here, so read them: %q", listed))
	}
	return withParagraph(prompt, "The changes:\n\n"+patch.Text)
}
