package run

import (
	"context"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

// taskRunner runs a prompt that has no conversation before or after it.
type taskRunner struct{ host *Host }

func (taskRunner) isWarm(*job.Job, *job.Conversation) bool { return false }

func (r taskRunner) run(ctx context.Context, j *Job, report *Report) error {
	return runOneShot(ctx, r.host, j, report, func(shot oneShot) error {
		watch, err := watchTask(ctx, shot)
		if err != nil {
			return err
		}
		return answerOneShot(ctx, shot, watch, report)
	})
}

// watchTask begins to watch the task's files. A new clone is not scanned if the task can only read it.
func watchTask(ctx context.Context, shot oneShot) (workspace.Watch, error) {
	j := shot.env.workspaceJob()
	isNewClone := j.NeedsCheckout(shot.env.job.before)
	if isNewClone && !j.MayWrite() {
		return shot.workspace.WatchReadOnly(ctx, j, shot.checkpoint), nil
	}
	return shot.workspace.Watch(ctx, j, shot.checkpoint)
}
