package service

import (
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
)

// ErrNotFound is wrapped by the error for a job or a conversation that does not exist, or that the caller may not see.
var ErrNotFound = broker.ErrNotFound

// Refusal is the error for a turn whose arguments were valid, but which was not accepted:
// the caller lacks a right, a limit has been reached, or the store has failed. No job exists for it.
type Refusal struct {
	Cause *job.Error
	// ContextID names the conversation that the turn was for.
	ContextID string
	TraceID   string
}

func (r *Refusal) Error() string { return r.Cause.Error() }

func (r *Refusal) Unwrap() error { return r.Cause }

// AsTurn returns the refusal as send_message reports it: a failed turn with no jobId.
func (r *Refusal) AsTurn() api.Turn {
	return api.Turn{State: string(job.Failed), ContextID: r.ContextID, RawError: new(r.Error()), TraceID: r.TraceID}
}
