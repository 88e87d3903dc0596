package gateway

import (
	"cmp"
	"context"
	"strings"
	"sync"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/telemetry"
)

// status is how the job tools describe a job.
type status struct {
	Provider     string `json:"provider"`
	JobID        string `json:"jobId"`
	RequestID    string `json:"requestId"`
	Status       string `json:"status"`
	Model        string `json:"model"`
	SpawnedAt    string `json:"spawnedAt"`
	PID          int    `json:"pid,omitempty"`
	CompletedAt  string `json:"completedAt,omitempty"`
	Error        string `json:"error,omitempty"`
	KilledByUser bool   `json:"killedByUser,omitempty"`

	Caller        string       `json:"caller,omitempty"`
	CallerID      string       `json:"callerId,omitempty"`
	ContextID     string       `json:"contextId,omitempty"`
	PromptPreview string       `json:"promptPreview,omitempty"`
	Directory     string       `json:"cwd,omitempty"`
	Usage         job.Usage    `json:"usage,omitzero"`
	ChangedFiles  []string     `json:"changedFiles,omitzero"`
	Denied        []job.Denial `json:"denied,omitempty"`
	TraceID       string       `json:"traceId,omitempty"`
	Activity      string       `json:"activity,omitempty"`
}

const killedByUser = "killed by user with "

func (conn *connection) statusOf(j *job.Job, progress job.Progress) status {
	s := status{
		Provider: j.Conversation.Agent, JobID: j.ID, RequestID: j.RequestID(), Status: string(j.State), Model: conn.settings.ModelOf(j),
		SpawnedAt: job.Timestamp(j.AcceptedAt), CompletedAt: job.Timestamp(j.EndedAt), PID: cmp.Or(j.Result.PID, progress.PID),
		PromptPreview: j.Request.Preview, Directory: cmp.Or(j.Result.Directory, progress.Directory, j.Request.Directory),
		Usage: j.Result.Usage, Denied: j.Result.Denied, ChangedFiles: changedFiles(j), Activity: activityOf(j, progress),
		TraceID: telemetry.TraceID(telemetry.Extract(context.Background(), j.Trace)),
	}
	if !j.State.Final() && j.State != job.Running {
		s.Status = "spawned"
	}
	if !j.Request.Kind.IsOneShot() {
		s.ContextID = j.Conversation.ID
	}
	if j.Conversation.Caller != conn.caller.ID {
		s.Caller = j.CallerName
		s.CallerID = j.Conversation.Caller
	}
	if failure := j.Result.Error; failure != nil {
		s.Error = failure.Error()
		s.KilledByUser = failure.Code == job.Killed
		if s.KilledByUser && strings.HasPrefix(failure.Detail, killedByUser) {
			s.Error = failure.Detail
		}
	}
	return s
}

func activityOf(j *job.Job, progress job.Progress) string {
	switch j.State {
	case job.Queued:
		return "waiting for the conversation's earlier turns"
	case job.Parked:
		return "waiting for your other jobs"
	case job.Dispatched:
		return "waiting for a worker"
	case job.Claimed, job.Running:
		return cmp.Or(progress.Activity, "starting")
	}
	return ""
}

// statuses asks the workers, all at once, what the running jobs are doing.
func (g *Gateway) statuses(ctx context.Context, conn *connection, jobs ...*job.Job) []status {
	all := make([]status, len(jobs))
	var asking sync.WaitGroup
	for i, j := range jobs {
		all[i] = conn.statusOf(j, job.Progress{})
		if j.State.Leased() {
			asking.Go(func() {
				progress, _ := g.progress(ctx, j, noEvents) // the rest is true without it
				all[i] = conn.statusOf(j, progress)
			})
		}
	}
	asking.Wait()
	return all
}
