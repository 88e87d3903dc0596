package a2a

import (
	"cmp"
	"context"
	"strings"
	"time"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/budget"
	"github.com/agentshim/agentshim/services/gateway/httpio"
	"github.com/agentshim/agentshim/services/gateway/service"
)

const (
	answerArtifact sdk.ArtifactID = "answer"
	diffArtifact   sdk.ArtifactID = "diff"
)

// taskRenderer presents a job as a task: the prompt and the later messages are its history, and the answer and the diff are its artifacts.
type taskRenderer struct {
	results *service.Results
	texts   *service.Texts
}

// taskParts choose the costly parts of a task.
type taskParts struct {
	// historyLength is nil for the whole history.
	historyLength *int
	artifacts     bool
}

func (p taskParts) hasHistory() bool { return p.historyLength == nil || *p.historyLength > 0 }

// render returns a task with the memory that it takes, which is held until the call ends unless it is released.
func (r taskRenderer) render(ctx context.Context, j *job.Job, parts taskParts) (*sdk.Task, *budget.Reservation, error) {
	var task *sdk.Task
	memory, err := budget.Run(ctx, func(memory *budget.Reservation) (err error) {
		httpio.DropSplices(ctx)
		task, err = r.renderWithin(ctx, memory, j, parts)
		return err
	})
	return task, memory, asProtocolError(err)
}

func (r taskRenderer) renderWithin(ctx context.Context, memory *budget.Reservation, j *job.Job, parts taskParts) (*sdk.Task, error) {
	if parts.historyLength != nil && *parts.historyLength < 0 {
		return nil, sdk.NewError(sdk.ErrInvalidParams, "historyLength must be 0 or more")
	}
	remarks := strings.TrimSpace(service.ErrorText(j) + " " + strings.Join(j.Result.Notes, " "))
	task := &sdk.Task{ID: sdk.TaskID(j.ID), ContextID: j.Conversation.ID, Status: statusOf(j, remarks)}
	if parts.hasHistory() {
		if err := r.addHistory(ctx, memory, task, j, parts.historyLength); err != nil {
			return nil, err
		}
	}
	if parts.artifacts && j.State.Final() {
		if err := r.addOutcome(ctx, memory, task, j); err != nil {
			return nil, err
		}
	}
	return task, nil
}

// addHistory gives a task its last messages, or all of them if length is nil.
func (r taskRenderer) addHistory(ctx context.Context, memory *budget.Reservation, task *sdk.Task, j *job.Job, length *int) error {
	type entry struct {
		id     string
		role   sdk.MessageRole
		prompt job.Prompt
	}
	entries := []entry{{messageIDOf(j.RequestID()), sdk.MessageRoleUser, j.Request.Prompt}}
	for _, message := range j.Inbox.Messages {
		if input := message.Input; input != nil {
			entries = append(entries, entry{input.ID, sdk.MessageRoleAgent, job.TextPrompt(input.Text)})
		}
		prompt := message.Prompt
		if len(prompt.Texts()) == 0 {
			prompt = job.TextPrompt(string(message.Verdict))
		}
		if message.Verdict != job.Expired {
			entries = append(entries, entry{messageIDOf(cmp.Or(message.RequestID, message.ID)), sdk.MessageRoleUser, prompt})
		}
	}
	if length != nil {
		entries = entries[max(len(entries)-*length, 0):]
	}
	for _, e := range entries {
		text, err := r.texts.Prompt(ctx, memory, e.prompt)
		if err != nil {
			return err
		}
		message := sdk.NewMessageForTask(e.role, task, partOf(ctx, text))
		message.ID = e.id
		task.History = append(task.History, message)
	}
	return nil
}

// addOutcome gives the task of a finished job its artifacts, and the rest of the turn's result as metadata.
func (r taskRenderer) addOutcome(ctx context.Context, memory *budget.Reservation, task *sdk.Task, j *job.Job) error {
	turn, err := r.results.Turn(ctx, memory, httpio.Connection(ctx), j)
	if err != nil {
		return err
	}
	switch {
	case turn.Structured != nil:
		task.Artifacts = append(task.Artifacts, newArtifact(answerArtifact, sdk.NewDataPart(turn.Structured)))
	case turn.Output != "":
		task.Artifacts = append(task.Artifacts, newArtifact(answerArtifact, partOf(ctx, service.Whole{Text: turn.Output})))
	}
	if len(turn.ChangedFiles) > 0 {
		diff, err := r.texts.Diff(ctx, memory, j) // it is sent whole, since part of a patch is of no use
		if err != nil {
			return err
		}
		patch := partOf(ctx, diff)
		patch.MediaType = "text/x-diff"
		patch.Filename = j.ID + ".patch"
		task.Artifacts = append(task.Artifacts, newArtifact(diffArtifact, patch))
	}
	turn.Output = ""
	turn.Structured = nil
	task.Metadata = map[string]any{"agentshim": &turn}
	return nil
}

// partOf returns a text part. A long text is only put in when the reply is written.
func partOf(ctx context.Context, text service.Whole) *sdk.Part {
	if text.Write != nil {
		return sdk.NewTextPart(httpio.SpliceStream(ctx, text.Write))
	}
	return sdk.NewTextPart(httpio.SpliceText(ctx, text.Text))
}

func newArtifact(id sdk.ArtifactID, part *sdk.Part) *sdk.Artifact {
	return &sdk.Artifact{ID: id, Name: string(id), Parts: sdk.ContentParts{part}}
}

// statusOf returns a job's status, with a message unless text is empty. The message of a job that waits is its input.
func statusOf(j *job.Job, text string) sdk.TaskStatus {
	status := sdk.TaskStatus{State: stateOf(j), Timestamp: new(changedAt(j))}
	info := sdk.TaskInfo{TaskID: sdk.TaskID(j.ID), ContextID: j.Conversation.ID}
	if input := service.InputOf(j); input != nil {
		status.Message = sdk.NewMessageForTask(sdk.MessageRoleAgent, info, sdk.NewTextPart(input.Describe(j.Conversation.Agent)))
		status.Message.ID = input.ID
		status.Message.Metadata = map[string]any{"input": input}
	} else if text != "" {
		status.Message = sdk.NewMessageForTask(sdk.MessageRoleAgent, info, sdk.NewTextPart(text))
	}
	return status
}

func stateOf(j *job.Job) sdk.TaskState {
	switch {
	case j.State == job.Completed:
		return sdk.TaskStateCompleted
	case j.State.Final() && j.Stop != nil:
		return sdk.TaskStateCanceled
	case j.State.Final():
		return sdk.TaskStateFailed
	case j.Awaits() != nil:
		return sdk.TaskStateInputRequired
	case j.State.Leased() || j.HasBegun():
		return sdk.TaskStateWorking
	default:
		return sdk.TaskStateSubmitted
	}
}

// changedAt returns when the job's state last changed. A job that the store has not confirmed has no time of its own.
func changedAt(j *job.Job) time.Time {
	return cmp.Or(j.ChangedAt(), time.Now().UTC())
}
