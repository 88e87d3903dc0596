package service

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/audit"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
	"github.com/agentshim/agentshim/services/gateway/budget"
)

// takeTimeout is how long a steer waits for a running turn to take it. A worker that is in touch needs milliseconds.
const takeTimeout = 20 * time.Second

const (
	queuedHint     = "The turn has no process now, and gets the message when it has. If it ends first, its result says so."
	stillWaitsHint = "The turn still waits for an answer, and gets this message with it: call answer_job."
)

// Messages gives a running turn steers and answers.
type Messages struct {
	broker  *broker.Broker
	jobs    *Jobs
	waits   *Waits
	waiter  *waiter
	actions actionLog
}

// Steer gives a job a message. It fails if the turn ends before it has taken that.
func (m *Messages) Steer(ctx context.Context, conn Connection, args api.SteerJob) (api.SteerResult, error) {
	j, err := m.jobs.Find(ctx, conn, args.JobID)
	if err != nil {
		return api.SteerResult{}, err
	}
	posted, err := m.postSteer(ctx, conn, j, args)
	m.actions.record(ctx, conn, actionOn(j, audit.Steer), !posted.Joined, err)
	if err != nil {
		return api.SteerResult{}, err
	}

	j = m.awaitTaking(ctx, posted)
	result := api.SteerResult{JobID: j.ID, Status: api.SteerTaken, Message: posted.Number, Joined: posted.Joined}
	switch {
	case posted.IsTakenBy(j):
	case j.State.Final():
		return api.SteerResult{}, explainRefusal(j.ID, broker.ErrTooLate)
	default:
		result.Status = api.SteerQueued
		result.Hint = queuedHint
	}
	if j.Awaits() != nil {
		result.Hint = stillWaitsHint
	}
	return result, nil
}

func (m *Messages) postSteer(ctx context.Context, conn Connection, j *job.Job, args api.SteerJob) (broker.Posted, error) {
	if err := checkMaySpeakTo(conn, j); err != nil {
		return broker.Posted{}, err
	}
	prompt, attachmentsErr := promptOf(conn, args.Text, args.Attached)
	err := errors.Join(checkPrompt(conn.Settings, "text", args.Text), checkID(conn.Settings, "request_id", args.RequestID), attachmentsErr)
	if err != nil {
		return broker.Posted{}, err
	}
	return m.post(ctx, broker.Posting{JobID: j.ID, RequestID: args.RequestID, Prompt: prompt})
}

// awaitTaking returns the job once its running turn has taken the message or has ended.
func (m *Messages) awaitTaking(ctx context.Context, posted broker.Posted) *job.Job {
	isSettled := func(j *job.Job) bool { return posted.IsTakenBy(j) || j.State != job.Running }
	if isSettled(posted.Job) {
		return posted.Job
	}
	waiting, cancel := m.waiter.limit(ctx, takeTimeout)
	defer cancel()
	j, err := m.broker.WaitUntil(waiting, posted.Job.ID, isSettled)
	if err != nil {
		return posted.Job
	}
	return j
}

// Answer answers a job's input, and then waits as the call that started the job did.
func (m *Messages) Answer(ctx context.Context, conn Connection, args api.AnswerJob) (Reply, error) {
	if err := (Limits{WaitS: args.WaitS, MaxChars: args.MaxChars}).Check(); err != nil {
		return Reply{}, err
	}
	waiting := args.Waiting
	posted, err := m.PostAnswer(ctx, conn, args)
	if err != nil {
		return Reply{}, err
	}
	reply, err := m.waits.ForReply(ctx, conn, posted.Job, waiting)
	if posted.Joined {
		reply.markJoined()
	}
	return reply, err
}

// PostAnswer is Answer that does not wait. Of several answers to one input, only the first counts.
func (m *Messages) PostAnswer(ctx context.Context, conn Connection, args api.AnswerJob) (broker.Posted, error) {
	j, err := m.jobs.Find(ctx, conn, args.JobID)
	if err != nil {
		return broker.Posted{}, err
	}
	input := j.Inbox.Input(strings.ToLower(strings.TrimSpace(args.InputID)))
	var posted broker.Posted
	posting, err := answerPosting(conn, j, input, args)
	if err == nil {
		posted, err = m.post(ctx, posting)
	}
	m.actions.record(ctx, conn, answerAction(j, input, posting.Verdict), !posted.Joined, err)
	return posted, err
}

// answerPosting checks an answer. Even with an error, the posting has the verdict that the caller wanted, if that is known.
func answerPosting(conn Connection, j *job.Job, input *job.Input, args api.AnswerJob) (broker.Posting, error) {
	if err := checkMaySpeakTo(conn, j); err != nil {
		return broker.Posting{}, err
	}
	switch {
	case input == nil && j.State.Final():
		return broker.Posting{}, explainRefusal(j.ID, broker.ErrTooLate)
	case input == nil:
		return broker.Posting{}, explainRefusal(j.ID, &broker.ClosedInputError{})
	}
	verdict, verdictErr := verdictOf(input, args)
	prompt, attachmentsErr := promptOf(conn, args.Answer, api.Attached{Attachments: args.Attachments})
	posting := broker.Posting{JobID: j.ID, RequestID: args.RequestID, Prompt: prompt, InputID: input.ID, Verdict: verdict}
	lengthErr := checkLength("answer", args.Answer, conn.Settings.MaxPromptChars, "SHIM_MAX_PROMPT_CHARS")
	if err := errors.Join(verdictErr, attachmentsErr, lengthErr, checkID(conn.Settings, "request_id", args.RequestID)); err != nil {
		return posting, err
	}
	if verdict == job.Allowed {
		return posting, checkMayAllow(conn, j, input)
	}
	return posting, nil
}

func verdictOf(input *job.Input, args api.AnswerJob) (job.Verdict, error) {
	hasWords := strings.TrimSpace(args.Answer) != "" || len(args.Attachments) > 0
	switch {
	case input.Kind == job.Question && hasWords:
		return job.Answered, nil
	case args.Allow != nil && !*args.Allow:
		return job.Refused, nil
	case input.Kind == job.Question:
		return "", errors.New("this input is a question: give answer, or set allow to false to leave it to the agent")
	case args.Allow == nil:
		return "", errors.New("this input is an approval: set allow to true or false")
	}
	return job.Allowed, nil
}

// needsPerson reports whether the call would leave the sandbox.
func needsPerson(input *job.Input) bool { return input.Needs == job.Full }

func checkMayAllow(conn Connection, j *job.Job, input *job.Input) error {
	switch {
	case input.Needs.Exceeds(conn.Caller.Ceiling):
		return job.Errorf(job.ForbiddenPermission, "this call takes the permission %s, and you may allow at most %s",
			input.Needs, conn.Caller.Ceiling)
	case needsPerson(input) && (!conn.InPerson || conn.Client.Depth > 0):
		return job.Errorf(job.ForbiddenPermission, "this call would leave the sandbox. "+inPersonHint, j.ID)
	}
	return nil
}

// checkMaySpeakTo fails unless the job is the caller's own. An admin may stop another's job, but puts no words in their mouth.
func checkMaySpeakTo(conn Connection, j *job.Job) error {
	switch {
	case j.Conversation.Caller != conn.Caller.ID:
		return job.Errorf(job.ForbiddenPermission, "only %s, who started job %s, may steer or answer it", j.CallerName, j.ID)
	case !j.Request.Kind.UsesModel():
		return fmt.Errorf("job %s is a %s, and has no agent to take a message", j.ID, j.Request.Kind)
	case j.Request.Permission.Exceeds(conn.Caller.Ceiling):
		return job.Errorf(job.ForbiddenPermission, "job %s has the permission %s, and you may direct at most %s",
			j.ID, j.Request.Permission, conn.Caller.Ceiling)
	}
	return nil
}

func (m *Messages) post(ctx context.Context, posting broker.Posting) (broker.Posted, error) {
	waiting, stopWaiting := m.waiter.limit(ctx, 0)
	defer stopWaiting()
	writing, stopWriting := withWriteGrace(waiting)
	defer stopWriting()
	defer budget.ReleaseRequest(ctx)
	posted, err := m.broker.Post(writing, posting)
	if err != nil {
		return broker.Posted{}, explainRefusal(posting.JobID, err)
	}
	return posted, nil
}

// ErrTooLate is wrapped by the error for a message that came after its turn.
var ErrTooLate = broker.ErrTooLate

func explainRefusal(jobID string, err error) error {
	_, isClosed := errors.AsType[*broker.ClosedInputError](err)
	switch {
	case errors.Is(err, ErrTooLate):
		return fmt.Errorf("job %s: %w: send it as the conversation's next message", jobID, err)
	case isClosed, errors.Is(err, broker.ErrRequestIDReused), errors.Is(err, ErrNotFound):
		return fmt.Errorf("job %s: %w", jobID, err)
	case errors.Is(err, store.ErrUncertain):
		return job.Errorf(job.StoreError, "job %s may or may not have the message: send an answer again as it is, "+
			"and a steer only with the same request_id", jobID)
	}
	return job.AsError(err, job.StoreError)
}
