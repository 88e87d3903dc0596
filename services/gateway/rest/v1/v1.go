package v1

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/services/gateway/httpio"
	"github.com/agentshim/agentshim/services/gateway/service"
)

// Front serves requests that have been authenticated, and have passed httpio.Meter.
type Front struct {
	Service *service.Service
	Version string
}

// AddRoutes adds the front's paths to a mux, but for that of ServeOpenAPI, which needs no token.
func (f Front) AddRoutes(mux *http.ServeMux) {
	for _, r := range f.routes() {
		mux.Handle(r.method+" "+r.path, r)
	}
	mux.HandleFunc("GET "+eventsPath, f.streamEvents)
}

func (f Front) routes() []route {
	s := f.Service
	const (
		jobPath      = "/v1/jobs/{job_id}"
		conversation = "/v1/conversations/{context_id}"
		internal     = "isolate_edits"
	)
	return []route{
		newRoute("send_message", "POST /v1/messages", "Send a message in a conversation, and wait for its turn.", f.sendMessage, internal),
		newRoute("ask", "POST /v1/tasks", "Give an agent one task, which leaves no conversation.", f.ask, internal, "background"),
		newRoute("best_of", "POST /v1/best-of", "Have several agents attempt one task.", f.bestOf,
			internal, "isolate", "interactive", "fallback"),
		newRoute("get_best_of", "GET /v1/best-of/{job_id}", "Wait for a best_of, and get its attempts.", f.awaitBestOf),
		newJobRoute[api.ReviewResult]("review", "POST /v1/reviews", "Have an agent review changes.", s.Turns.Review),

		newRoute("list_jobs", "GET /v1/jobs", "List jobs, newest first.", f.listJobs),
		newRoute("wait_for_jobs", "POST /v1/jobs/wait", "Wait for several jobs.", s.Waits.ForJobs),
		newRoute("check_job_status", "GET "+jobPath, "Get a job's status, without waiting.", s.Jobs.Status),
		newRoute("wait_for_job", "GET "+jobPath+"/result", "Wait for a job of any kind, and get its result.", s.Waits.ForTurn),
		newRoute("read_job", "GET "+jobPath+"/text", "Read a page of a job's answer, diff or events.", s.Texts.Read),
		newRoute("steer_job", "POST "+jobPath+"/steer", "Give a running job a message.", s.Messages.Steer),
		newRoute("answer_job", "POST "+jobPath+"/answer", "Answer what a job waits for, and wait for its result.", f.answer),
		newRoute("kill_job", "POST "+jobPath+"/kill", "Stop a job.", s.Jobs.Kill),
		newJobRoute[api.ApplyResult]("apply_changes", "POST "+jobPath+"/apply", "Apply an isolated job's changes to its folder.", f.apply),

		newRoute("list_sessions", "GET /v1/conversations", "List conversations, newest first.", s.Conversations.List),
		newRoute("reset_session", "DELETE "+conversation, "Stop a conversation's jobs, and delete it.", s.Conversations.Reset),
		newRoute("rewind_session", "POST "+conversation+"/rewind", "Go back to the end of an earlier turn.", s.Conversations.Rewind),
		newRoute("read_file", "GET "+conversation+"/file", "Read a file, or list a folder.", f.readFile),
		newJobRoute[api.PushResult]("push_branch", "POST "+conversation+"/push", "Push the changes to a branch.", s.Turns.Push),
		newJobRoute[api.PushResult]("open_pull_request", "POST "+conversation+"/pull-request",
			"Push the changes, and open or update their pull request.", s.Turns.OpenPullRequest),

		newRoute("get_agent_card", "GET /v1/agents/{agent}", "Check whether an agent is ready.", f.agentStatus),
	}
}

// sendMessage reports a refusal as the tool does: as a failed turn with no jobId.
func (f Front) sendMessage(ctx context.Context, conn service.Connection, args api.SendMessage) (*api.Turn, error) {
	reply, err := f.Service.Turns.Send(ctx, conn, args)
	if refusal, ok := errors.AsType[*service.Refusal](err); ok {
		return new(refusal.AsTurn()), nil
	}
	return reply.Turn, err
}

func (f Front) ask(ctx context.Context, conn service.Connection, args api.Ask) (api.Turn, error) {
	waiting := api.Waiting{WaitS: args.WaitS, AnswerLimit: args.AnswerLimit}
	reply, err := f.Service.Turns.Ask(ctx, conn, args)
	if err != nil {
		return api.Turn{}, err
	}
	return f.await(ctx, conn, reply.Handle.JobID, waiting, reply.Handle.Joined)
}

func (f Front) answer(ctx context.Context, conn service.Connection, args api.AnswerJob) (api.Turn, error) {
	if err := (service.Limits{WaitS: args.WaitS, MaxChars: args.MaxChars}).Check(); err != nil {
		return api.Turn{}, err
	}
	posted, err := f.Service.Messages.PostAnswer(ctx, conn, args)
	if err != nil {
		return api.Turn{}, err
	}
	return f.await(ctx, conn, posted.Job.ID, args.Waiting, posted.Joined)
}

func (f Front) await(ctx context.Context, conn service.Connection, jobID string, waiting api.Waiting, joined bool) (api.Turn, error) {
	turn, err := f.Service.Waits.ForTurn(ctx, conn, api.AwaitJob{JobRef: api.JobRef{JobID: jobID}, Waiting: waiting})
	turn.Joined = joined
	return turn, err
}

func (f Front) bestOf(ctx context.Context, conn service.Connection, args api.BestOf) (*api.BestOfResult, error) {
	reply, err := f.Service.Turns.BestOf(ctx, conn, args)
	return reply.BestOf, err
}

func (f Front) awaitBestOf(ctx context.Context, conn service.Connection, args api.AwaitJob) (*api.BestOfResult, error) {
	j, err := f.Service.Jobs.Find(ctx, conn, args.JobID)
	if err := cmp.Or(err, service.Limits{WaitS: args.WaitS, MaxChars: args.MaxChars}.Check()); err != nil {
		return nil, err
	}
	if j.Request.BestOf == nil {
		return nil, fmt.Errorf("job %s is no best_of: get /v1/jobs/%[1]s/result", j.ID)
	}
	reply, err := f.Service.Waits.ForReply(ctx, conn, j, args.Waiting)
	return reply.BestOf, err
}

func (f Front) apply(ctx context.Context, conn service.Connection, args api.ApplyChanges) (service.Reply, error) {
	source, err := f.Service.Jobs.Find(ctx, conn, args.JobID)
	if err != nil {
		return service.Reply{}, err
	}
	return f.Service.Turns.Apply(ctx, conn, source, args.Reverse)
}

// JobList is a page of jobs.
type JobList struct {
	Jobs       []api.JobStatus `json:"jobs"`
	NextCursor string          `json:"nextCursor,omitempty"`
}

func (f Front) listJobs(ctx context.Context, conn service.Connection, args api.ListJobs) (JobList, error) {
	list, err := f.Service.Jobs.List(ctx, conn, args)
	return JobList(list), err
}

// File is a page of a text file or of a folder's listing. A binary file has Data in its place.
type File struct {
	Text       string `json:"text"`
	NextOffset *int   `json:"nextOffset"`
	Data       []byte `json:"data,omitempty"`
}

func (f Front) readFile(ctx context.Context, conn service.Connection, args api.ReadFile) (File, error) {
	file, err := f.Service.Files.Read(ctx, conn, args)
	if file.Page == nil {
		return File{Data: httpio.SpliceBytes(ctx, file.Binary)}, err
	}
	return File{Text: httpio.SpliceText(ctx, file.Page.Text), NextOffset: file.Page.NextOffset}, err
}

func (f Front) agentStatus(ctx context.Context, conn service.Connection, args api.GetAgentCard) (api.AgentStatus, error) {
	info, err := f.Service.Agents.Describe(ctx, conn, args)
	return info.Status, err
}
