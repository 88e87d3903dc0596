package gateway

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentshim/agentshim/pkg/job"
)

func (f a2aFront) SendStreamingMessage(ctx context.Context, request *a2a.SendMessageRequest) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		c, j, err := f.begin(ctx, request)
		f.stream(ctx, c, j, err, yield)
	}
}

func (f a2aFront) SubscribeToTask(ctx context.Context, request *a2a.SubscribeToTaskRequest) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		c, j, err := f.find(ctx, request.ID)
		if err == nil && j.State.Final() {
			err = a2a.NewError(a2a.ErrUnsupportedOperation, "the task has ended: get it")
		}
		f.stream(ctx, c, j, err, yield)
	}
}

var errLeft = errors.New("the client has left")

// stream sends the task, then what the agent says and does from its start on, then the final
// artifacts, of which the answer replaces what was streamed. Given an error, it sends only that.
func (f a2aFront) stream(ctx context.Context, c *call, j *job.Job, err error, yield func(a2a.Event, error) bool) {
	send := func(event a2a.Event) error {
		if !yield(event, nil) {
			return errLeft
		}
		return nil
	}
	var task *a2a.Task
	if err == nil {
		task, err = f.task(ctx, c.connection, j, nil, true)
	}
	if err == nil {
		err = send(task)
	}
	if err == nil && !j.State.Final() {
		waiting, cancel := f.waiting(ctx, c.connection, nil)
		defer cancel()
		if j, err = f.followTask(waiting, task, send); err == nil {
			err = f.sendEnd(ctx, c.connection, j, send)
		} else if waiting.Err() != nil {
			err = errLeft // or the gateway is stopping, and the client subscribes again through another
		}
	}
	if err != nil && !errors.Is(err, errLeft) {
		yield(nil, err)
	}
}

func (f a2aFront) followTask(ctx context.Context, task *a2a.Task, send func(a2a.Event) error) (*job.Job, error) {
	var activity string
	var said bool
	return f.follow(ctx, string(task.ID), 0, 50*time.Millisecond, func(j *job.Job, progress job.Progress) error {
		if now := activityOf(j, progress); now != activity && now != "" {
			activity = now
			if err := send(&a2a.TaskStatusUpdateEvent{TaskID: task.ID, ContextID: task.ContextID, Status: taskStatus(j, now)}); err != nil {
				return err
			}
		}
		text := job.AgentText(progress.Events)
		if text == "" || j.State.Final() {
			return nil
		}
		update := a2a.NewArtifactUpdateEvent(task, answerArtifact, a2a.NewTextPart(text))
		update.Append = said
		said = true
		return send(update)
	})
}

func (f a2aFront) sendEnd(ctx context.Context, conn *connection, j *job.Job, send func(a2a.Event) error) error {
	task, err := f.task(ctx, conn, j, new(0), true)
	if err != nil {
		return err
	}
	for _, artifact := range task.Artifacts {
		if err := send(&a2a.TaskArtifactUpdateEvent{TaskID: task.ID, ContextID: task.ContextID, Artifact: artifact, LastChunk: true}); err != nil {
			return err
		}
	}
	return send(&a2a.TaskStatusUpdateEvent{TaskID: task.ID, ContextID: task.ContextID, Status: task.Status, Metadata: task.Metadata})
}
