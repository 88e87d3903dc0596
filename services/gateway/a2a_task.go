package gateway

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
)

const answerArtifact a2a.ArtifactID = "answer"

func stateOf(j *job.Job) a2a.TaskState {
	switch {
	case j.State == job.Completed:
		return a2a.TaskStateCompleted
	case j.State.Final() && j.Stop != nil:
		return a2a.TaskStateCanceled
	case j.State.Final():
		return a2a.TaskStateFailed
	case j.State.Leased():
		return a2a.TaskStateWorking
	}
	return a2a.TaskStateSubmitted
}

func taskStatus(j *job.Job, text string) a2a.TaskStatus {
	status := a2a.TaskStatus{State: stateOf(j), Timestamp: new(cmp.Or(j.EndedAt, j.StartedAt, j.AcceptedAt, time.Now().UTC()))}
	if text != "" {
		status.Message = a2a.NewMessageForTask(a2a.MessageRoleAgent, a2a.TaskInfo{TaskID: a2a.TaskID(j.ID), ContextID: j.Conversation.ID}, a2a.NewTextPart(text))
	}
	return status
}

// task has the prompt as its history, and the answer and the diff as its artifacts.
func (f a2aFront) task(ctx context.Context, conn *connection, j *job.Job, historyLength *int, withArtifacts bool) (*a2a.Task, error) {
	if historyLength != nil && *historyLength < 0 {
		return nil, a2a.NewError(a2a.ErrInvalidParams, "historyLength must be 0 or more")
	}
	status := conn.statusOf(j, job.Progress{})
	task := &a2a.Task{ID: a2a.TaskID(j.ID), ContextID: j.Conversation.ID, Status: taskStatus(j, strings.TrimSpace(status.Error+" "+strings.Join(j.Result.Notes, " ")))}
	if historyLength == nil || *historyLength > 0 {
		prompt, err := j.Request.Prompt.ReadText(ctx, f.blobs)
		if err != nil {
			return nil, job.AsError(err, job.StoreError)
		}
		message := a2a.NewMessageForTask(a2a.MessageRoleUser, task, a2a.NewTextPart(prompt))
		message.ID = beforeMessageID.ReplaceAllString(j.RequestID(), "")
		task.History = []*a2a.Message{message}
	}
	if !withArtifacts || !j.State.Final() {
		return task, nil
	}
	turn := f.describeTurn(ctx, conn, j, conn.defaults.MaxChars)
	if turn.unreadable {
		return nil, errors.New(*turn.RawError)
	}
	answer := a2a.NewTextPart(turn.Output)
	if turn.Structured != nil {
		answer = a2a.NewDataPart(turn.Structured)
	}
	if turn.Output != "" {
		task.Artifacts = []*a2a.Artifact{{ID: answerArtifact, Name: "answer", Parts: a2a.ContentParts{answer}}}
	}
	turn.Output = ""
	turn.Structured = nil
	task.Metadata = map[string]any{"agentshim": &turn}
	if len(turn.ChangedFiles) == 0 {
		return task, nil
	}
	whole, err := diff.ReadAll(ctx, f.blobs, j.Result.Changes, diff.Turn)
	if err != nil {
		return nil, job.AsError(err, job.StoreError)
	}
	patch := a2a.NewTextPart(whole) // whole, since a part of one is of no use
	patch.MediaType = "text/x-diff"
	patch.Filename = j.ID + ".patch"
	task.Artifacts = append(task.Artifacts, &a2a.Artifact{ID: "diff", Name: "diff", Parts: a2a.ContentParts{patch}})
	return task, nil
}

// ListTasks looks at the newest jobs only, since it has to count them, and filters by more than the indexes hold.
func (f a2aFront) ListTasks(ctx context.Context, request *a2a.ListTasksRequest) (*a2a.ListTasksResponse, error) {
	conn := connectionFrom(ctx)
	size := cmp.Or(request.PageSize, 50)
	if size < 1 || size > 100 {
		return nil, a2a.NewError(a2a.ErrInvalidParams, "pageSize must be from 1 to 100")
	}
	jobs, _, err := f.findJobs(ctx, conn, listArguments{Filter: "all", ContextID: request.ContextID, AllFolders: true, pageArguments: pageArguments{Limit: new(float64(maxListLimit))}})
	if err != nil {
		return nil, err
	}
	position := func(j *job.Job) string { return fmt.Sprintf("%016x%s", taskStatus(j, "").Timestamp.UnixMicro(), j.ID) }
	jobs = slices.DeleteFunc(jobs, func(j *job.Job) bool {
		status := taskStatus(j, "")
		return request.Status != a2a.TaskStateUnspecified && status.State != request.Status || request.StatusTimestampAfter != nil && status.Timestamp.Before(*request.StatusTimestampAfter)
	})
	response := &a2a.ListTasksResponse{Tasks: []*a2a.Task{}, TotalSize: len(jobs), PageSize: size}
	if token := request.PageToken; token != "" {
		if _, err := hex.DecodeString(token); err != nil || len(token) != 24 {
			return nil, a2a.NewError(a2a.ErrInvalidParams, "pageToken must be the nextPageToken of an earlier page")
		}
		jobs = slices.DeleteFunc(jobs, func(j *job.Job) bool { return position(j) > token })
	}
	slices.SortFunc(jobs, func(a, b *job.Job) int { return strings.Compare(position(b), position(a)) })
	if len(jobs) > size {
		jobs, response.NextPageToken = jobs[:size], position(jobs[size])
	}
	for _, j := range jobs {
		task, err := f.task(ctx, conn, j, cmp.Or(request.HistoryLength, new(0)), request.IncludeArtifacts)
		if err != nil {
			return nil, err
		}
		response.Tasks = append(response.Tasks, task)
	}
	return response, nil
}
