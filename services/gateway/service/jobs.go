package service

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/audit"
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
	broker  *broker.Broker
	events  *eventReader
	waiter  *waiter
	actions actionLog
}

// Find returns the job with that ID. A job that the caller may not see gives the same ErrNotFound as one that does not exist.
func (s *Jobs) Find(ctx context.Context, conn Connection, jobID string) (*job.Job, error) {
	if id := strings.ToLower(strings.TrimSpace(jobID)); jobIDPattern.MatchString(id) {
		j, err := s.broker.Job(ctx, id)
		if err == nil && conn.Caller.MaySee(j) {
			// The decoder gives this map room for far more than its two entries, and a call may keep the job for an hour.
			j.Trace = maps.Collect(maps.All(j.Trace))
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
	progress, _ := s.events.ask(ctx, j, api.NoEvents) // the rest of the status is true without it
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
	wasGoingOn := !j.State.Final() && j.Stop == nil
	stopped, err := s.broker.Kill(writing, j.ID, &job.Error{Code: job.Killed, Detail: killedByUser + signal, By: conn.Caller.Name})
	if err != nil {
		err = job.Errorf(job.StoreError, "the job could not be stopped, so try again: %v", err)
	}
	s.actions.record(ctx, conn, actionOn(j, audit.Kill), wasGoingOn, err)
	if err != nil {
		return nil, err
	}
	return s.waiter.wait(waiting, conn, stopped), nil
}
