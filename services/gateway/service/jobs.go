package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
)

// killTimeout is how long a call waits for a job that it has asked to stop.
const killTimeout = 45 * time.Second

// defaultSignal is the signal that a stopped job's error names, unless the call gives another.
const defaultSignal = "SIGTERM"

var jobIDPattern = regexp.MustCompile(`^[0-9a-f]{8}$`)

// Jobs finds, lists and stops jobs.
type Jobs struct {
	broker *broker.Broker
	events *eventReader
	waiter *waiter
}

// Find returns the job with that ID. A job that the caller may not see gives the same ErrNotFound as one that does not exist.
func (s *Jobs) Find(ctx context.Context, conn Connection, jobID string) (*job.Job, error) {
	if id := strings.ToLower(strings.TrimSpace(jobID)); jobIDPattern.MatchString(id) {
		j, err := s.broker.Job(ctx, id)
		if err == nil && conn.Caller.MaySee(j) {
			return j, nil
		}
		if err != nil && !errors.Is(err, ErrNotFound) {
			return nil, job.AsError(err, job.StoreError)
		}
	}
	return nil, fmt.Errorf("job %w: %s", ErrNotFound, job.CutChars(jobID, 64))
}

// Status says how a job is doing, without waiting.
func (s *Jobs) Status(ctx context.Context, conn Connection, args api.JobRef) (api.JobStatus, error) {
	j, err := s.Find(ctx, conn, args.JobID)
	if err != nil {
		return api.JobStatus{}, err
	}
	return s.Describe(ctx, conn, j), nil
}

// Describe returns the status of a job that Find has returned. It asks the worker what a running job is doing.
func (s *Jobs) Describe(ctx context.Context, conn Connection, j *job.Job) api.JobStatus {
	progress, _ := s.events.read(ctx, j, api.NoEvents) // the rest of the status is true without it
	return statusOf(conn, j, progress)
}

// Kill stops a job, and returns its status once its processes are gone or the call may wait no longer.
func (s *Jobs) Kill(ctx context.Context, conn Connection, args api.KillJob) (api.JobStatus, error) {
	j, err := s.Find(ctx, conn, args.JobID)
	if err != nil {
		return api.JobStatus{}, err
	}
	signal, err := parseChoice("signal", args.Signal, defaultSignal, "SIGINT")
	if err != nil {
		return api.JobStatus{}, err
	}
	if j, err = s.kill(ctx, conn, j, signal); err != nil {
		return api.JobStatus{}, err
	}
	return statusOf(conn, j, job.Progress{Activity: "stopping"}), nil
}

// Cancel is Kill for a job that Find has returned.
func (s *Jobs) Cancel(ctx context.Context, conn Connection, j *job.Job) (*job.Job, error) {
	return s.kill(ctx, conn, j, defaultSignal)
}

func (s *Jobs) kill(ctx context.Context, conn Connection, j *job.Job, signal string) (*job.Job, error) {
	waiting, stopWaiting := s.waiter.limit(ctx, killTimeout)
	defer stopWaiting()
	writing, stopWriting := withWriteGrace(waiting)
	defer stopWriting()
	j, err := s.broker.Kill(writing, j.ID, job.Errorf(job.Killed, killedByUser+"%s", signal))
	if err != nil {
		return nil, job.Errorf(job.StoreError, "the job could not be stopped, so try again: %v", err)
	}
	return s.waiter.wait(waiting, conn, j), nil
}

// JobList is one page of statuses, newest first.
type JobList struct {
	Jobs []api.JobStatus
	// NextCursor is empty on the last page.
	NextCursor string
}

// List returns the statuses of the jobs that Search finds.
func (s *Jobs) List(ctx context.Context, conn Connection, args api.ListJobs) (JobList, error) {
	jobs, next, err := s.Search(ctx, conn, args)
	if err != nil {
		return JobList{}, err
	}
	statuses := make([]api.JobStatus, len(jobs))
	var asking sync.WaitGroup
	for i, j := range jobs {
		if j.State.Leased() {
			asking.Go(func() { statuses[i] = s.Describe(ctx, conn, j) })
		} else {
			statuses[i] = statusOf(conn, j, job.Progress{})
		}
	}
	asking.Wait()
	return JobList{Jobs: statuses, NextCursor: next}, nil
}

// Search returns one page of the jobs that match, newest first, and the cursor of the next page if there is one.
func (s *Jobs) Search(ctx context.Context, conn Connection, args api.ListJobs) (jobs []*job.Job, next string, err error) {
	classes, classErr := parseClasses(args)
	agents, agentErr := conn.selectAgents(args.Agent)
	caller, callerErr := conn.selectCaller(args.Caller)
	if args.AllCallers && !conn.Caller.Admin {
		callerErr = errNotAdmin
	}
	page, pageErr := parseListPage(args.ListLimit, args.Cursor)
	if err := errors.Join(classErr, agentErr, callerErr, pageErr); err != nil {
		return nil, "", err
	}
	switch {
	case args.RequestID != "":
		jobs, err = s.withRequestID(ctx, caller, conn.Client.Folder, args.RequestID)
	case args.ContextID != "":
		jobs, next, err = s.broker.Turns(ctx, caller, agents, args.ContextID, classes, page)
	default:
		jobs, next, err = s.broker.Jobs(ctx, scopeOf(conn, caller, args), agents, classes, page)
	}
	if err != nil && !errors.Is(err, ErrNotFound) {
		return nil, "", job.AsError(err, job.StoreError)
	}
	// A search by request ID has applied no filter, and a job may have changed its class since the index was read.
	jobs = slices.DeleteFunc(jobs, func(j *job.Job) bool {
		inConversation := args.ContextID == "" || j.Conversation.ID == args.ContextID
		return !inConversation || !slices.Contains(classes, broker.ClassOf(j)) || !slices.Contains(agents, j.Conversation.Agent)
	})
	return jobs, next, nil
}

func (s *Jobs) withRequestID(ctx context.Context, caller, folder, requestID string) ([]*job.Job, error) {
	j, err := s.broker.JobByRequestID(ctx, caller, folder, requestID)
	if err != nil {
		return nil, err
	}
	return []*job.Job{j}, nil
}

func parseClasses(args api.ListJobs) ([]broker.Class, error) {
	given := args.Status
	if args.ContextID != "" || args.RequestID != "" {
		given = cmp.Or(given, "all") // whoever looks for a lost job wants it in any state
	}
	filter, err := parseChoice("status_filter", given, "active", "completed", "failed", "all")
	if filter == "all" {
		return []broker.Class{broker.Active, broker.Completed, broker.Failed}, nil
	}
	return []broker.Class{broker.Class(filter)}, err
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
