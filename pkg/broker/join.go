package broker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
)

const (
	// An outcome that nobody has fetched is given to the same call for this long.
	joinUndelivered = 2 * time.Minute
	// Clients give up on a call later than this, so the same call sooner is a parallel one on purpose.
	joinAnonymousAfter = 20 * time.Second
)

// ErrRequestIDReused means that a request ID names a job with other arguments.
var ErrRequestIDReused = errors.New("this request_id was used with other arguments: choose a new one for a new request")

// Idempotency says how a retry of a call is known, so that it joins the first call's job.
type Idempotency struct {
	// Fingerprint stands for the tool and the arguments. Without one, nothing joins.
	Fingerprint string
	// Requester stands for the program that calls.
	Requester string
	// NamesConversation and Blocks describe the call. With neither, only its request ID makes a retry.
	NamesConversation, Blocks bool
}

// join leads from a call to the last job that it made.
type join struct {
	JobID string `json:"jobId"`
}

func requestKey(caller, folder, requestID string) string {
	return joinPrefix + callerScope(caller) + hash(fmt.Sprintf("id %q %s", folder, requestID))
}

func (s *Submission) joinKey() string {
	switch caller, folder := s.Conversation.Caller, s.Request.Client.Folder; {
	case s.Request.ID != "":
		return requestKey(caller, folder, s.Request.ID)
	case s.Idempotency.Fingerprint != "" && (s.Idempotency.NamesConversation || s.Idempotency.Blocks):
		return joinPrefix + callerScope(caller) + hash(fmt.Sprintf("call %q %s", folder, s.Idempotency.Fingerprint))
	}
	return ""
}

// joined returns the job that the submission is a retry of, or nil.
func (b *Broker) joined(ctx context.Context, submission *Submission) (first *job.Job, err error) {
	err = b.update(ctx, func(t *txn) (err error) {
		first, err = t.retried(submission)
		return err
	})
	return first, err
}

func (t *txn) retried(s *Submission) (*job.Job, error) {
	first := t.joined(s.joinKey())
	switch {
	case first == nil:
		return nil, nil
	case s.Request.ID != "" && first.Fingerprint != s.Idempotency.Fingerprint:
		return nil, ErrRequestIDReused
	case s.Request.ID != "":
		return first, nil
	case first.Stop != nil, // whoever stopped it wants a new run
		first.State.Final() && (first.Delivered || t.now.Sub(first.EndedAt) > joinUndelivered),
		!s.Idempotency.NamesConversation && t.now.Sub(first.AcceptedAt) < joinAnonymousAfter:
		return nil, nil
	}
	first.Requester = s.Idempotency.Requester // it is this call that now waits for the outcome
	return first, nil
}

// joined returns the job that a key leads to, if any.
func (t *txn) joined(key string) *job.Job {
	if key == "" {
		return nil
	}
	if link := load(t, t.joins, key).new; link != nil {
		if j := t.job(link.JobID); j != nil && j.IdempotencyKey == key {
			return j
		}
	}
	return nil
}

func (t *txn) link(j *job.Job) {
	if j.IdempotencyKey != "" {
		load(t, t.joins, j.IdempotencyKey).new = &join{JobID: j.ID}
	}
}

func (t *txn) unlink(j *job.Job) {
	if t.joined(j.IdempotencyKey) == j {
		load(t, t.joins, j.IdempotencyKey).new = nil
	}
}

// tracksDelivery reports whether it matters that the job's outcome has been delivered.
func tracksDelivery(j *job.Job) bool {
	return j.IdempotencyKey != "" && j.Request.ID == "" && !j.Delivered
}

// MarkDelivered must be called before a caller is given a job's outcome. It writes nothing if
// the finishing write knew of a waiter, as it usually does.
func (b *Broker) MarkDelivered(ctx context.Context, ended *job.Job) error {
	if !ended.State.Final() || !tracksDelivery(ended) || time.Since(ended.EndedAt) > joinUndelivered {
		return nil
	}
	return b.update(ctx, func(t *txn) error {
		if j := t.job(ended.ID); j != nil && j.UID == ended.UID {
			j.Delivered = true
		}
		return nil
	})
}
