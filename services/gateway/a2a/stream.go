package a2a

import (
	"context"
	"errors"
	"time"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/httpio"
	"github.com/agentshim/agentshim/services/gateway/service"
)

const streamInterval = 50 * time.Millisecond

var errStreamOver = errors.New("the client has left, or has to answer")

// taskStream sends one job's events to one client.
type taskStream struct {
	waits *service.Waits
	tasks taskRenderer
	// isOver reports whether the stream ends at a job in that state.
	isOver func(*job.Job) bool
	yield  func(sdk.Event, error) bool
}

// run sends the task, then all that the agent says and does from its start on, and then the final artifacts and status.
// The final answer replaces the text that was streamed.
func (s taskStream) run(ctx context.Context, j *job.Job) error {
	task, memory, err := s.tasks.render(ctx, j, taskParts{artifacts: true})
	if err != nil {
		return err
	}
	if err := s.send(task); err != nil {
		return err
	}
	if s.isOver(j) {
		return nil
	}
	for _, message := range task.History {
		httpio.AwaitSplice(ctx, message.Parts[0].Text())
	}
	memory.Release()
	ended, err := s.waits.Follow(ctx, j, service.Following{Interval: streamInterval, OnUpdate: s.progressSender(ctx, task)})
	if err != nil {
		return err
	}
	return s.sendOutcome(ctx, ended)
}

// progressSender returns a function that sends each change of activity as a status, and the agent's text as pieces of the answer.
func (s taskStream) progressSender(ctx context.Context, task *sdk.Task) func(*job.Job, job.Progress) error {
	var lastActivity string
	var lastChange time.Time
	var answerBegun bool
	return func(j *job.Job, progress job.Progress) error {
		activity := service.Activity(j, progress)
		if activity != "" && (activity != lastActivity || !j.Inbox.ChangedAt.Equal(lastChange)) {
			lastActivity = activity
			lastChange = j.Inbox.ChangedAt
			update := &sdk.TaskStatusUpdateEvent{TaskID: task.ID, ContextID: task.ContextID, Status: statusOf(j, activity)}
			if err := s.send(update); err != nil {
				return err
			}
		}
		if !j.State.Final() && s.isOver(j) {
			return errStreamOver
		}
		text := job.AgentText(progress.Events)
		if text == "" || j.State.Final() {
			return nil
		}
		part := partOf(ctx, service.Whole{Text: text})
		piece := sdk.NewArtifactUpdateEvent(task, answerArtifact, part)
		piece.Append = answerBegun
		answerBegun = true
		if err := s.send(piece); err != nil {
			return err
		}
		// The library writes on another goroutine, and the text's memory is reserved only until this returns.
		httpio.AwaitSplice(ctx, part.Text())
		return nil
	}
}

func (s taskStream) sendOutcome(ctx context.Context, ended *job.Job) error {
	task, _, err := s.tasks.render(ctx, ended, taskParts{historyLength: new(0), artifacts: true})
	if err != nil {
		return err
	}
	for _, artifact := range task.Artifacts {
		update := &sdk.TaskArtifactUpdateEvent{TaskID: task.ID, ContextID: task.ContextID, Artifact: artifact, LastChunk: true}
		if err := s.send(update); err != nil {
			return err
		}
	}
	return s.send(&sdk.TaskStatusUpdateEvent{TaskID: task.ID, ContextID: task.ContextID, Status: task.Status, Metadata: task.Metadata})
}

func (s taskStream) send(event sdk.Event) error {
	if !s.yield(event, nil) {
		return errStreamOver
	}
	return nil
}
