package service

import (
	"cmp"
	"context"
	"strings"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
	"github.com/agentshim/agentshim/pkg/telemetry"
)

// killedByUser starts the detail of the error of a job that its caller has stopped. The signal's name follows.
const killedByUser = "killed by user with "

// maxAskedChars is how much of an input a job's activity quotes.
const maxAskedChars = 100

// statusOf describes a job. Progress is what its worker has said of it, or zero.
func statusOf(conn Connection, j *job.Job, progress job.Progress) api.JobStatus {
	status := api.JobStatus{
		Agent:         j.Conversation.Agent,
		JobID:         j.ID,
		RequestID:     j.RequestID(),
		Status:        statusName(j),
		Model:         conn.Settings.ModelOf(j),
		SpawnedAt:     job.Timestamp(j.AcceptedAt),
		PID:           cmp.Or(j.Result.PID, progress.PID),
		CompletedAt:   job.Timestamp(j.EndedAt),
		Error:         ErrorText(j),
		KilledByUser:  j.WasStopped(),
		Permission:    j.Request.Permission,
		Archived:      j.Archived,
		ContextID:     contextIDOf(j),
		Turn:          j.Turn,
		PromptPreview: j.Request.Preview,
		Attachments:   j.Request.Prompt.AttachmentNames(),
		Directory:     cmp.Or(j.Result.Directory, progress.Directory, j.Request.Directory),
		CopyOf:        j.Result.Origin,
		Usage:         usageOf(j),
		ChangedFiles:  changedFiles(j),
		Denied:        j.Result.Denied,
		TraceID:       traceIDOf(j),
		Activity:      Activity(j, progress),
		Resumed:       j.Resumption.Count,
		Verification:  j.Result.Verification,
		Attempts:      j.Attempts,
		Input:         InputOf(j),
	}
	if j.Stop != nil && (j.WasStopped() || !j.State.Final()) {
		status.StoppedBy = j.Stop.By
	}
	if kind := j.Request.Kind; kind != job.KindTurn && kind != job.KindTask {
		status.Kind = kind
	}
	if j.Conversation.Caller != conn.Caller.ID {
		status.Caller = j.CallerName
		status.CallerID = j.Conversation.Caller
	}
	// A local engine has one user and one machine, so there these would only take room in a model's context.
	if conn.Caller.Admin && conn.Client.Folder == "" {
		status.Caller = j.CallerName
		status.Worker = cmp.Or(j.WorkerName, job.WorkerName("", j.Worker))
		status.Repos = repo.OfJob(j)
	}
	return status
}

// InputOf returns what a job waits for an answer to, or nil.
func InputOf(j *job.Job) *api.Input {
	input := j.Awaits()
	if input == nil {
		return nil
	}
	return &api.Input{
		ID:         input.ID,
		Kind:       input.Kind,
		Text:       input.Text,
		Preface:    input.Preface,
		Options:    input.Options,
		Tool:       input.Tool,
		Permission: input.Needs,
		ExpiresAt:  job.Timestamp(input.ExpiresAt),
	}
}

// statusName folds the states of an unfinished job into two. A turn that has begun is running, even between two workers.
func statusName(j *job.Job) string {
	switch {
	case j.State.Final():
		return string(j.State)
	case j.State == job.Running || j.HasBegun():
		return api.StatusRunning
	}
	return api.StatusSpawned
}

// ErrorText returns a job's error as its status gives it, or "" if there is none.
func ErrorText(j *job.Job) string {
	failure := j.Result.Error
	switch {
	case failure == nil:
		return ""
	case failure.Code == job.Killed && strings.HasPrefix(failure.Detail, killedByUser):
		return failure.Detail
	}
	return failure.Error()
}

// Activity says in a few words what a job is doing or waiting for. It is empty once the job has ended.
func Activity(j *job.Job, progress job.Progress) string {
	if input := j.Awaits(); input != nil {
		return "waiting for your answer: " + job.OneLine(input.Text, maxAskedChars)
	}
	if j.IsInterrupted() {
		return activityBetweenWorkers(j)
	}
	switch j.State {
	case job.Queued:
		return "waiting for the conversation's earlier turns"
	case job.Parked:
		return "waiting for your other jobs"
	case job.Supervising:
		return "waiting for its attempts, and for any judge"
	case job.Dispatched:
		return "waiting for a worker"
	case job.Claimed, job.Running:
		return cmp.Or(progress.Activity, "starting")
	}
	return ""
}

func activityBetweenWorkers(j *job.Job) string {
	switch {
	case j.State == job.Deferred && j.Resumption.Cause == job.Throttled:
		return "waiting for a rate limit until " + job.Timestamp(j.Due)
	case j.State == job.Parked:
		return "waiting for your other jobs, to go on"
	case j.State == job.Claimed:
		return "resuming"
	}
	return "waiting for a worker, to go on"
}

// contextIDOf is empty for a one-shot job, whose conversation no caller can use.
func contextIDOf(j *job.Job) string {
	appliesTask := j.Request.Apply != nil && j.Request.Apply.Task != nil
	if j.Request.Kind.IsOneShot() || appliesTask {
		return ""
	}
	return j.Conversation.ID
}

// changedFiles is nil if the changes are not known, and an empty list if there are none.
func changedFiles(j *job.Job) []string {
	changes := changesOf(j)
	if changes == nil {
		return nil
	}
	return append([]string{}, changes.Files...)
}

// changesOf returns what a job has done to its files, up to its last step if it has not ended. It is nil if that is not known.
func changesOf(j *job.Job) *job.Changes {
	if j.Step != nil {
		return j.Step.Changes
	}
	return j.Result.Changes
}

// usageOf returns what a job has used, up to its last step if it has not ended.
func usageOf(j *job.Job) job.Usage {
	if j.Step != nil {
		return j.Step.Usage
	}
	return j.Result.Usage
}

func traceIDOf(j *job.Job) string {
	return telemetry.TraceID(telemetry.Extract(context.Background(), j.Trace))
}
