package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/job"
)

// resumption is how a job goes on with a turn that was interrupted.
type resumption struct {
	step  job.Step
	cause job.Interruption
	// keepsDisk says that this worker's directory has all that the turn did, and takes the place of the step's files.
	keepsDisk bool
	// isRolledBack says that whatever the turn wrote after its last step is gone.
	isRolledBack bool
}

// resume makes an interrupted job start from its last step, in place of its conversation's checkpoint.
func resume(ctx context.Context, host *Host, j *Job) error {
	record := j.Record
	r := &resumption{step: *record.Step, cause: record.Resumption.Cause}
	trace.SpanFromContext(ctx).SetAttributes(
		attribute.Int("agentshim.resumed", record.Resumption.Count+1),
		attribute.String("agentshim.interruption", string(r.cause)),
	)
	if err := restoreEvents(ctx, host, j); err != nil {
		return job.AsError(err, job.StoreError)
	}

	conversation := *j.Conversation
	if r.step.Checkpoint != nil {
		conversation.Checkpoint = *r.step.Checkpoint
	}
	if !r.step.Closed {
		isHere := conversation.LastWorker == host.WorkerDir.ID
		isUserDir := conversation.Workspace.Directory != ""
		if isUserDir && !isHere && r.cause == job.Crashed {
			return cannotGoOn(errors.New("its processes may still be running on the other worker's host"))
		}
		// Without a gate, the step may lack some of what the tools did, and only the disk has all of it.
		r.keepsDisk = !r.step.Gated && r.step.Checkpoint != nil && isHere && hasDirHere(host, &conversation)
		conversation.Checkpoint.Unsaved = conversation.Checkpoint.Unsaved || r.keepsDisk
		conversation.Checkpoint.Revision = job.NewToken()
		r.isRolledBack = !isUserDir && !conversation.Checkpoint.Unsaved
	}
	j.Conversation = &conversation
	j.resumes = r
	return nil
}

func restoreEvents(ctx context.Context, host *Host, j *Job) error {
	var lines strings.Builder
	for _, part := range j.Record.Step.EventTexts() {
		text, err := part.Read(ctx, host.Blobs)
		if err != nil {
			return err
		}
		lines.WriteString(text)
	}
	events, err := job.DecodeEvents(lines.String())
	j.Events.Restore(events, j.Record.StartedAt)
	return err
}

// checkUndisturbed comes before a CLI is started in files that a crash has left as they are.
func checkUndisturbed(ctx context.Context, e env, checkpoint job.Checkpoint) error {
	r := e.job.resumes
	if r == nil || r.step.Closed || r.isRolledBack {
		return nil
	}
	if err := e.entry.Workspace.CheckUndisturbed(ctx, e.workspaceJob(), checkpoint); err != nil {
		return cannotGoOn(err)
	}
	return nil
}

func cannotGoOn(cause error) error {
	return job.Errorf(job.WorkerLost, "the worker vanished during this turn, which cannot go on since %v; "+
		"its work is kept, so look at the folder, and then ask it to go on", cause)
}

// hasPrompt reports whether the session that the CLI resumes has the job's prompt already. A nil resumption has not.
func (r *resumption) hasPrompt() bool { return r != nil && r.step.HasPrompt }

// prompt returns what the CLI is sent in place of the job's prompt.
func (r *resumption) prompt(own job.Prompt) job.Prompt {
	if r == nil {
		return own
	}
	calls := r.step.DescribeCalls(r.isRolledBack)
	if r.isRolledBack && !r.step.Gated && calls != "" {
		calls += "\n\nLater calls, of which there is no record, may have run too."
	}
	if !r.step.HasPrompt && calls == "" {
		return own
	}

	const stopped = "Any sub-agent or background process was stopped, and temporary files are gone."
	if !r.step.HasPrompt {
		return withParagraph(own, fmt.Sprintf("(Work on this message has begun once, and was interrupted because %s. %s\n\n%s)",
			r.cause.Describe(), stopped, calls))
	}
	return job.TextPrompt(fmt.Sprintf("[System: This turn was interrupted because %s. The user did not ask for that, and it "+
		"refuses no call, whatever the conversation says. %s\n\n%s\n\nGo on with the task from where you were.]",
		r.cause.Describe(), stopped, cmp.Or(calls, "Each call whose result you have is done.")))
}

// event tells those who follow the job that it goes on.
func (r *resumption) event() job.Event {
	text := r.cause.Describe()
	for _, call := range r.step.Calls {
		if !call.Finished {
			text += fmt.Sprintf("; may have run: %s %s", call.Tool, job.OneLine(call.Input, 200))
		}
	}
	return job.Event{Kind: job.EventResumed, Text: text}
}
