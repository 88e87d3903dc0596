package service

import (
	"context"
	"errors"

	"github.com/agentshim/agentshim/pkg/audit"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
)

// actionLog reports what callers do to jobs and conversations. Its zero value reports nothing.
type actionLog struct {
	onAction func(context.Context, audit.Action)
}

func actionOn(j *job.Job, verb audit.Verb) audit.Action {
	return audit.Action{Verb: verb, Conversation: j.Conversation, JobID: j.ID}
}

// answerAction describes an answer to one of a job's inputs, and leaves its words out.
func answerAction(j *job.Job, input *job.Input, verdict job.Verdict) audit.Action {
	action := actionOn(j, audit.Answer)
	action.Verdict = verdict
	if input == nil {
		return action
	}
	action.InputID = input.ID
	if input.Kind == job.Approval {
		action.Verb = audit.Approval
		action.Tool = input.Tool
	}
	return action
}

// record adds who has acted and what came of it. changed matters only if err is nil.
func (l actionLog) record(ctx context.Context, conn Connection, action audit.Action, changed bool, err error) {
	if l.onAction == nil {
		return
	}
	action.CallerID = conn.Caller.ID
	action.CallerName = conn.Caller.Name
	action.Profile = conn.Client.Profile
	switch {
	case err != nil:
		action.Outcome = audit.Failed
		action.ErrorCode = errorCodeOf(err)
	case changed:
		action.Outcome = audit.Done
	default:
		action.Outcome = audit.Unchanged
	}
	l.onAction(ctx, action)
}

func errorCodeOf(err error) string {
	failure, hasCode := errors.AsType[*job.Error](err)
	_, isClosed := errors.AsType[*broker.ClosedInputError](err)
	switch {
	case hasCode:
		return string(failure.Code)
	case isClosed, errors.Is(err, ErrTooLate), errors.Is(err, ErrNotFound):
		return "not_open"
	}
	return "invalid_arguments"
}
