package a2a

import (
	"cmp"
	"context"
	"strings"
	"time"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/httpio"
	"github.com/agentshim/agentshim/services/gateway/service"
)

const (
	answerArtifact sdk.ArtifactID = "answer"
	diffArtifact   sdk.ArtifactID = "diff"
)

// taskRenderer presents a job as a task: the prompt is its history, and the answer and the diff are its artifacts.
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

func (r taskRenderer) render(ctx context.Context, j *job.Job, parts taskParts) (*sdk.Task, error) {
	if parts.historyLength != nil && *parts.historyLength < 0 {
		return nil, sdk.NewError(sdk.ErrInvalidParams, "historyLength must be 0 or more")
	}
	remarks := strings.TrimSpace(service.ErrorText(j) + " " + strings.Join(j.Result.Notes, " "))
	task := &sdk.Task{ID: sdk.TaskID(j.ID), ContextID: j.Conversation.ID, Status: statusOf(j, remarks)}
	if parts.historyLength == nil || *parts.historyLength > 0 {
		prompt, err := r.texts.Prompt(ctx, j)
		if err != nil {
			return nil, err
		}
		message := sdk.NewMessageForTask(sdk.MessageRoleUser, task, sdk.NewTextPart(prompt))
		message.ID = messageIDOf(j)
		task.History = []*sdk.Message{message}
	}
	if parts.artifacts && j.State.Final() {
		if err := r.addOutcome(ctx, task, j); err != nil {
			return nil, err
		}
	}
	return task, nil
}

// addOutcome gives the task of a finished job its artifacts, and the rest of the turn's result as metadata.
func (r taskRenderer) addOutcome(ctx context.Context, task *sdk.Task, j *job.Job) error {
	turn, err := r.results.Turn(ctx, httpio.Connection(ctx), j)
	if err != nil {
		return err
	}
	switch {
	case turn.Structured != nil:
		task.Artifacts = append(task.Artifacts, newArtifact(answerArtifact, sdk.NewDataPart(turn.Structured)))
	case turn.Output != "":
		task.Artifacts = append(task.Artifacts, newArtifact(answerArtifact, sdk.NewTextPart(turn.Output)))
	}
	if len(turn.ChangedFiles) > 0 {
		diff, err := r.texts.Diff(ctx, j) // it is sent whole, since part of a patch is of no use
		if err != nil {
			return err
		}
		patch := sdk.NewTextPart(diff)
		patch.MediaType = "text/x-diff"
		patch.Filename = j.ID + ".patch"
		task.Artifacts = append(task.Artifacts, newArtifact(diffArtifact, patch))
	}
	turn.Output = ""
	turn.Structured = nil
	task.Metadata = map[string]any{"agentshim": &turn}
	return nil
}

func newArtifact(id sdk.ArtifactID, part *sdk.Part) *sdk.Artifact {
	return &sdk.Artifact{ID: id, Name: string(id), Parts: sdk.ContentParts{part}}
}

// statusOf returns a job's status, with a message unless text is empty.
func statusOf(j *job.Job, text string) sdk.TaskStatus {
	status := sdk.TaskStatus{State: stateOf(j), Timestamp: new(changedAt(j))}
	if text != "" {
		info := sdk.TaskInfo{TaskID: sdk.TaskID(j.ID), ContextID: j.Conversation.ID}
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
	case j.State.Leased():
		return sdk.TaskStateWorking
	default:
		return sdk.TaskStateSubmitted
	}
}

// changedAt returns when the job's state last changed. A job that the store has not confirmed has no time of its own.
func changedAt(j *job.Job) time.Time {
	return cmp.Or(j.EndedAt, j.StartedAt, j.AcceptedAt, time.Now().UTC())
}
