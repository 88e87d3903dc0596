package service

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
	"github.com/agentshim/agentshim/services/gateway/budget"
)

// JobList is one page of statuses, newest first.
type JobList struct {
	Jobs []api.JobStatus
	// NextCursor is empty on the last page.
	NextCursor string
}

// List returns the statuses of the jobs that Search finds.
func (s *Jobs) List(ctx context.Context, conn Connection, args api.ListJobs) (JobList, error) {
	var jobs []*job.Job
	var next string
	_, err := budget.Run(ctx, func(memory *budget.Reservation) (err error) {
		jobs, next, err = s.Search(ctx, memory, conn, args)
		return err
	})
	if err != nil {
		return JobList{}, err
	}
	statuses := make([]api.JobStatus, len(jobs))
	var asking sync.WaitGroup
	for i, j := range jobs {
		if isLive(j) {
			asking.Go(func() { statuses[i] = s.Describe(ctx, conn, j) })
		} else {
			statuses[i] = statusOf(conn, j, job.Progress{})
		}
	}
	asking.Wait()
	return JobList{Jobs: statuses, NextCursor: next}, nil
}

// Search returns one page of the jobs that match, newest first, and the cursor of the next page if there is one.
// The jobs lack their prompts, schemas, answers and events. Find has those.
func (s *Jobs) Search(
	ctx context.Context, memory *budget.Reservation, conn Connection, args api.ListJobs,
) (jobs []*job.Job, next string, err error) {
	classes, stopped, classErr := parseStatusFilter(args)
	filter, searchErr := parseSearch(args.Search)
	agents, agentErr := conn.selectAgents(args.Agent)
	caller, callerErr := conn.selectCaller(args.Caller)
	if args.AllCallers && !conn.Caller.Admin {
		callerErr = errNotAdmin
	}
	page, pageErr := parseListPage(args.ListLimit, args.Cursor)
	if err := errors.Join(classErr, searchErr, agentErr, callerErr, pageErr); err != nil {
		return nil, "", err
	}
	page.Filter = filter
	page.Filter.Stopped = stopped
	if args.AllCallers { // No index has a conversation's ID without its caller.
		page.Filter.ConversationID = args.ContextID
	}
	readBatch := func(batch broker.Page) ([]*job.Job, string, error) {
		switch {
		case args.RequestID != "":
			found, err := s.withRequestID(ctx, caller, conn.Client.Folder, args.RequestID, batch.Filter)
			return found, "", err
		case args.ContextID != "" && !args.AllCallers:
			return s.broker.Turns(ctx, caller, agents, args.ContextID, classes, batch)
		}
		return s.broker.Jobs(ctx, scopeOf(conn, caller, args), agents, classes, batch)
	}
	jobs, next, err = readList(memory, page, readBatch, withoutTexts)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return nil, "", job.AsError(err, job.StoreError)
	}
	// A search by request ID has used no index, and a job may have changed its class since the index was read.
	jobs = slices.DeleteFunc(jobs, func(j *job.Job) bool {
		inConversation := args.ContextID == "" || j.Conversation.ID == args.ContextID
		return !inConversation || !slices.Contains(classes, broker.ClassOf(j)) || !slices.Contains(agents, j.Conversation.Agent)
	})
	return jobs, next, nil
}

// withoutTexts returns what a list needs of a job, and the memory that it takes there.
func withoutTexts(j *job.Job) (*job.Job, int64) {
	j.Request.Prompt = j.Request.Prompt.Only(job.ImagePart, job.FilePart) // These have only their names here.
	j.Inbox = job.Inbox{Open: j.Inbox.Open, ChangedAt: j.Inbox.ChangedAt}
	j.Request.Schema = ""
	j.Result.Output = job.Text{}
	j.Result.Events = job.Text{}
	j.Result.EventParts = nil
	if j.Step != nil {
		j.Step = &job.Step{Changes: j.Step.Changes, Usage: j.Step.Usage}
	}
	size := listEntryBytes + replyBytes(ErrorText(j), j.Request.Directory) + replyBytes(changedFiles(j)...)
	size += replyBytes(repo.OfJob(j)...) + replyBytes(j.Request.Prompt.AttachmentNames()...)
	if input := j.Awaits(); input != nil {
		size += replyBytes(input.Text, input.Preface)
	}
	for _, denial := range j.Result.Denied {
		size += replyBytes(denial.Tool, denial.Detail)
	}
	return j, size
}

func (s *Jobs) withRequestID(ctx context.Context, caller, folder, requestID string, filter broker.Filter) ([]*job.Job, error) {
	j, err := s.broker.JobByRequestID(ctx, caller, folder, requestID)
	if err != nil || !filter.KeepsJob(j) {
		return nil, err
	}
	return []*job.Job{j}, nil
}

// parseStatusFilter returns the classes to list, and what broker.Filter has to say of stopped jobs.
func parseStatusFilter(args api.ListJobs) (classes []broker.Class, stopped *bool, err error) {
	given := args.Status
	if args.ContextID != "" || args.RequestID != "" || args.Query != "" {
		given = cmp.Or(given, "all") // whoever looks for a lost job wants it in any state
	}
	status, err := parseChoice("status_filter", given, "active", "completed", "failed", "all", "stopped", "error")
	switch status {
	case "all":
		return []broker.Class{broker.Active, broker.Completed, broker.Failed}, nil, nil
	case "stopped", "error":
		return []broker.Class{broker.Failed}, new(status == "stopped"), nil
	}
	return []broker.Class{broker.Class(status)}, nil, err
}

// scopeOf shows a local client only the jobs that were started from its folder, unless it asks for more.
func scopeOf(conn Connection, caller string, args api.ListJobs) broker.Scope {
	switch {
	case args.AllCallers:
		return broker.Everyone
	case conn.Client.Folder != "" && !args.AllFolders:
		return broker.InFolder(caller, conn.Client.Folder)
	default:
		return broker.OfCaller(caller)
	}
}
