package broker

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
)

const (
	// undeliveredWindow is how long the same call is given an outcome that nobody has fetched.
	undeliveredWindow = 2 * time.Minute
	// Clients give up on a call later than earliestRetry. The same call sooner, naming no conversation, is meant to run in parallel.
	earliestRetry = 20 * time.Second
)

// ErrRequestIDReused means that a request ID names a job with other arguments.
var ErrRequestIDReused = errors.New("this request_id was used with other arguments: choose a new one for a new request")

// Idempotency says how to recognise a retry of a call, so that it joins the first call's job and starts no second one.
// A request ID always makes a retry. Without one, the same call is a retry if it names a conversation or blocks.
type Idempotency struct {
	// Fingerprint is a hash of the tool and its arguments.
	Fingerprint string
	// Requester identifies the program that calls.
	Requester string
	// NamesConversation says that the caller chose the conversation's ID.
	NamesConversation bool
	// Blocks says that the call waits for the outcome.
	Blocks bool
}

func requestKey(caller, folder, requestID string) string {
	return linkPrefix + callerScope(caller) + hash(fmt.Sprintf("id %q %s", folder, requestID))
}

// idempotencyKey returns "" for a call that is never taken for a retry.
func (s *Submission) idempotencyKey() string {
	caller := s.Conversation.Caller
	folder := s.Request.Client.Folder
	call := s.Idempotency
	switch {
	case s.Request.ID != "":
		return requestKey(caller, folder, s.Request.ID)
	case call.Fingerprint != "" && (call.NamesConversation || call.Blocks):
		return linkPrefix + callerScope(caller) + hash(fmt.Sprintf("call %q %s", folder, call.Fingerprint))
	}
	return ""
}

// retried returns the job that the submission is a retry of, or nil.
func (t *txn) retried(s *Submission) (*job.Job, error) {
	first := t.linked(s.idempotencyKey())
	if first == nil {
		return nil, nil
	}
	if s.Request.ID != "" {
		if first.Fingerprint != s.Idempotency.Fingerprint {
			return nil, ErrRequestIDReused
		}
		return first, nil
	}
	wasStopped := first.Stop != nil // whoever stopped it wants a new run
	isSettled := first.State.Final() && (first.Delivered || t.now.Sub(first.EndedAt) > undeliveredWindow)
	isParallel := !s.Idempotency.NamesConversation && t.now.Sub(first.AcceptedAt) < earliestRetry
	if wasStopped || isSettled || isParallel {
		return nil, nil
	}
	first.Requester = s.Idempotency.Requester // it is this call that now waits for the outcome
	return first, nil
}

// linked returns the job that an idempotency key leads to, or nil.
func (t *txn) linked(key string) *job.Job {
	if key == "" {
		return nil
	}
	found := load(t, t.links, key).after
	if found == nil {
		return nil
	}
	j := t.job(found.JobID)
	if j == nil || j.IdempotencyKey != key {
		return nil
	}
	return j
}

func (t *txn) link(j *job.Job) {
	if j.IdempotencyKey != "" {
		load(t, t.links, j.IdempotencyKey).after = &job.IdempotencyLink{JobID: j.ID}
	}
}

// unlink deletes a job's link, unless a later job has taken the key over.
func (t *txn) unlink(j *job.Job) {
	if t.linked(j.IdempotencyKey) == j {
		load(t, t.links, j.IdempotencyKey).after = nil
	}
}

// JobByRequestID returns a caller's job with that request ID. The folder is that of a local client, or else empty.
func (b *Broker) JobByRequestID(ctx context.Context, caller, folder, requestID string) (*job.Job, error) {
	var jobID string
	found, err := read[job.IdempotencyLink](ctx, b, requestKey(caller, folder, requestID))
	switch {
	case err == nil:
		jobID = found.JobID
	case errors.Is(err, ErrNotFound):
		jobID, _, _ = strings.Cut(requestID, "-") // a request ID that we made starts with the job's
	default:
		return nil, err
	}
	j, err := b.Job(ctx, jobID)
	if err == nil && (j.Conversation.Caller != caller || j.RequestID() != requestID) {
		return nil, ErrNotFound
	}
	return j, err
}

// tracksDelivery reports whether it matters that the job's outcome reaches its caller. It does if that decides what is a retry.
func tracksDelivery(j *job.Job) bool {
	return j.IdempotencyKey != "" && j.Request.ID == "" && !j.Delivered
}

// MarkDelivered must be called before a caller is given a job's outcome.
// It usually writes nothing, since the commit that ended the job knew that a caller was waiting.
func (b *Broker) MarkDelivered(ctx context.Context, ended *job.Job) error {
	if !ended.State.Final() || !tracksDelivery(ended) || time.Since(ended.EndedAt) > undeliveredWindow {
		return nil
	}
	return b.update(ctx, func(t *txn) error {
		if j := t.job(ended.ID); j != nil && j.UID == ended.UID {
			j.Delivered = true
		}
		return nil
	})
}
