package service

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/google/uuid"
	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/record"
	"github.com/agentshim/agentshim/pkg/store"
	"github.com/agentshim/agentshim/pkg/telemetry"
	"github.com/agentshim/agentshim/services/gateway/budget"
)

const unconfirmedNote = "The store has not confirmed this job, so it may or may not run: look it up before you send it again."

// turnCall is a call that asks for a job, with its arguments checked.
type turnCall struct {
	agent string
	// contextID is empty for a new conversation whose ID we choose.
	contextID string
	createNew bool
	forkFrom  *job.Address
	// forkTurn is 0 for the last turn of forkFrom.
	forkTurn int
	// forkHistory asks for a recap of forkFrom.
	forkHistory bool
	request     job.Request
	limits      Limits
	// attempts are those of a best_of.
	attempts []turnCall
	// receivers and wakes are as in job.Job.
	receivers []job.Receiver
	wakes     string
	// background says that the call returns the job's handle, even if the job has ended.
	background bool
	// waits says that the call needs a place among those that wait.
	waits bool
}

// acceptedJob is a job that the broker has taken.
type acceptedJob struct {
	job *job.Job
	// joined says that the call was a retry, and that the job is the first call's.
	joined bool
}

// submitter authorizes a call and hands it to the broker.
type submitter struct {
	broker    *broker.Broker
	onRefusal func(context.Context, *job.Job)
}

// submit returns the call's job or a *Refusal. Its write goes on for a while after waiting has ended.
func (s *submitter) submit(waiting context.Context, conn Connection, call turnCall) (acceptedJob, error) {
	ctx, cancel := withWriteGrace(waiting)
	defer cancel()
	defer budget.ReleaseRequest(ctx)
	// A client may give several agents the same list, and one that has reached its limit is no use to itself.
	call.request.Fallback = slices.DeleteFunc(call.request.Fallback, func(agent string) bool { return agent == call.agent })
	submission := s.submissionOf(conn, call)
	if err := authorize(conn, call); err != nil {
		return acceptedJob{}, s.refuse(ctx, submission, err)
	}
	if call.waits {
		if err := budget.BeginWait(ctx, conn.watchesPerJob()); err != nil {
			return acceptedJob{}, s.refuse(ctx, submission, err)
		}
	}
	j, joined, err := s.toBroker(ctx, conn, submission, call.attempts)
	switch {
	case errors.Is(err, broker.ErrRequestIDReused), errors.Is(err, broker.ErrForkExists), errors.Is(err, broker.ErrSessionID),
		isTurnNotKept(err):
		return acceptedJob{}, err // the arguments are at fault
	case errors.Is(err, store.ErrUncertain) && j != nil:
		j.Result.Notes = []string{unconfirmedNote}
	case err != nil:
		return acceptedJob{}, s.refuse(ctx, submission, err)
	}
	trace.SpanFromContext(ctx).SetAttributes(telemetry.JobID(j.ID))
	return acceptedJob{job: j, joined: joined}, nil
}

func (s *submitter) toBroker(ctx context.Context, conn Connection, whole broker.Submission, parts []turnCall) (*job.Job, bool, error) {
	if len(parts) == 0 {
		return s.broker.Submit(ctx, whole)
	}
	whole.Fork = nil // Only the fingerprint needs it.
	whole.Request.Prompt = whole.Request.Prompt.Only(job.TextPart)
	attempts := make([]broker.Submission, len(parts))
	for i, part := range parts {
		attempts[i] = s.submissionOf(conn, part)
		attempts[i].Idempotency = broker.Idempotency{}
	}
	return s.broker.SubmitBestOf(ctx, whole, attempts)
}

func (s *submitter) submissionOf(conn Connection, call turnCall) broker.Submission {
	caller := conn.Caller
	call.request.Access = caller.Repos
	call.request.NeedsIsolation = caller.Guest
	address := job.Address{Caller: caller.ID, Agent: call.agent, ID: cmp.Or(call.contextID, uuid.NewString())}
	// How the call waits is no part of its fingerprint, so a retry may wait differently.
	fingerprint := record.Fingerprint(record.Call{
		Agent:          call.agent,
		ConversationID: call.contextID,
		CreateNew:      call.createNew,
		ForkFrom:       call.forkFrom,
		ForkHistory:    call.forkHistory,
		ForkTurn:       call.forkTurn,
		Request:        requestAsHashed(conn, call),
	})
	submission := broker.Submission{
		Conversation: address,
		Request:      call.request,
		CreateNew:    call.createNew,
		CallerName:   caller.Name,
		Slots:        caller.Slots,
		DailyTokens:  caller.DailyTokens,
		Budget:       caller.Budget,
		Receivers:    call.receivers,
		Wakes:        call.wakes,
		NativeAgent:  conn.NativeAgent,
		Idempotency: broker.Idempotency{
			Fingerprint:       fingerprint,
			Requester:         conn.Requester,
			NamesConversation: call.contextID != "",
			Blocks:            !call.background && (call.limits.WaitS == nil || *call.limits.WaitS > 0),
		},
	}
	if slices.Contains(caller.SharedAgents, call.agent) {
		submission.ReservedSlots = int(conn.Settings.ReservedSlots)
	}
	for _, agent := range call.request.Fallback {
		if slices.Contains(caller.SharedAgents, agent) {
			reserve := job.Reserve{Agent: agent, Slots: int(conn.Settings.ReservedSlots)}
			submission.FallbackReserves = append(submission.FallbackReserves, reserve)
		}
	}
	if call.forkFrom != nil {
		submission.Fork = &broker.Fork{
			Source:       *call.forkFrom,
			Turn:         call.forkTurn,
			AllowedRepos: conn.Settings.AllowedRepos,
			History:      call.forkHistory,
		}
	}
	return submission
}

// releasedTimeout is the first release's default for SHIM_TIMEOUT_S.
const releasedTimeout = 10 * time.Minute

// requestAsHashed returns the request with the timeout that the first release would have given it.
// Otherwise a retry that reaches a gateway of the other release would count as a call with other arguments.
func requestAsHashed(conn Connection, call turnCall) job.Request {
	request := call.request
	usesTimeout := request.Kind == job.KindPush || (request.Kind == job.KindTurn && len(request.Repos()) == 0)
	if usesTimeout && call.limits.TimeoutS == nil && conn.Settings.Env["SHIM_TIMEOUT_S"] == "" {
		request.Timeout = releasedTimeout
	}
	return request
}

// authorize fails if the caller may not ask for the job.
func authorize(conn Connection, call turnCall) error {
	switch {
	case !conn.Caller.MayUse(call.agent):
		return &job.Error{Code: job.ForbiddenAgent}
	case call.request.Permission.Exceeds(conn.Caller.Ceiling):
		return job.Errorf(job.ForbiddenPermission, "you may ask for at most %s", conn.Caller.Ceiling)
	case conn.Client.Depth >= int(conn.Settings.MaxDepth):
		return job.Errorf(job.QuotaExceeded,
			"agents have called each other %d deep, which is the limit (SHIM_MAX_DEPTH): do this step yourself", conn.Client.Depth)
	}
	if best := call.request.BestOf; best != nil {
		for _, agent := range append(slices.Clone(best.Agents), cmp.Or(best.Judge, call.agent)) {
			if !conn.Caller.MayUse(agent) {
				return job.Errorf(job.ForbiddenAgent, "you may not use %s, or not at this address", agent)
			}
		}
	}
	for _, agent := range call.request.Fallback {
		if !conn.Caller.MayUse(agent) {
			return job.Errorf(job.ForbiddenAgent, "fallback names %s, which you may not use, or not at this address", agent)
		}
	}
	return nil
}

// refuse reports a submission that was not accepted to the log and to onRefusal, and returns the caller's error.
func (s *submitter) refuse(ctx context.Context, submission broker.Submission, cause error) *Refusal {
	slog.InfoContext(ctx, "turn refused", "caller", submission.Conversation.Caller, "error", cause)
	refused := submission.Draft(ctx)
	refused.ID = ""
	refused.IdempotencyKey = ""
	refused.State = job.Failed
	refused.Result.Error = job.AsError(cause, job.StoreError)
	s.onRefusal(ctx, refused)
	return &Refusal{Cause: refused.Result.Error, ContextID: submission.Conversation.ID, TraceID: traceIDOf(refused)}
}
