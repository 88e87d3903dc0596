package run

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/apply"
	"github.com/agentshim/agentshim/services/worker/launcher"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

// applyRunner writes another job's changes to a user's directory. It needs no CLI and no workspace, only the stored change set.
// It never begins, so it runs again if its worker is lost, and then finishes what is left.
type applyRunner struct{ host *Host }

func (applyRunner) isWarm(*job.Job, *job.Conversation) bool { return false }

func (r applyRunner) run(ctx context.Context, j *Job, report *Report) error {
	request := j.Record.Request
	l, err := launcherFor(r.host, request)
	if err != nil {
		return err
	}
	if uid := request.Apply.ConversationUID; uid != "" && uid != j.Conversation.UID {
		return job.Errorf(job.WorkspaceError, "the conversation of job %s has just been reset or replaced", request.Apply.JobID)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, request.Timeout, &job.Error{Code: job.Timeout})
	defer cancel()
	e := env{host: r.host, job: j, key: launcher.Key{Launcher: l}, note: report.note, entry: r.host.Pool.AcquireNew()}
	report.onClose = func(context.Context) { r.host.Pool.Evict(e.entry) }

	top, applied, err := workspace.Apply(ctx, e.workspaceJob(), e.entry.Dir, r.host.Blobs, j.Conversation.Workspace, apply.Request{
		Changes:     request.Apply.Changes,
		Reverse:     request.Apply.Reverse,
		Earlier:     j.Conversation.Checkpoint.Applied,
		BeforeWrite: func() error { return checkStillOurs(ctx, j) },
	})
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err != nil {
		return job.AsError(err, job.WorkspaceError)
	}
	if !j.Conversation.OneShot {
		report.Outcome.Checkpoint = new(afterApply(j.Conversation, request.Apply, applied.Changed))
	}
	output, err := json.Marshal(applyResult(top, applied))
	report.Outcome.Output = string(output)
	return err
}

// afterApply returns the conversation's checkpoint with what the next apply, or its agent, has to know.
func afterApply(conversation *job.Conversation, order *job.Apply, changed []string) job.Checkpoint {
	checkpoint := conversation.Checkpoint
	switch {
	case order.Reverse && len(changed) == 0:
	case conversation.Workspace.Origin != "":
		checkpoint.Applied = &job.Applied{Changes: order.Changes, Undone: order.Reverse}
	default:
		const maxPaths, maxNoticeBytes = 20, 8 << 10
		undone := fmt.Sprintf("The user has undone one of your earlier turns, which changed %q.", changed[:min(len(changed), maxPaths)])
		checkpoint.Notice = job.CutBytes(strings.TrimSpace(undone+" "+checkpoint.Notice), maxNoticeBytes)
	}
	return checkpoint
}

func applyResult(top string, applied apply.Result) api.ApplyResult {
	notes := applied.Notes
	listed := applied.Changed[:min(len(applied.Changed), workspace.MaxListedPaths)]
	switch count := len(applied.Changed); {
	case count == 0:
		notes = append(notes, "The folder needed no change.")
	case count > len(listed):
		notes = append(notes, fmt.Sprintf("%d files changed, of which changedFiles has the first %d.", count, len(listed)))
	}
	return api.ApplyResult{Directory: top, ChangedFiles: append([]string{}, listed...), Hint: strings.Join(notes, " ")}
}
