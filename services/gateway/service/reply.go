package service

import (
	"encoding/json"
	"strings"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/job"
)

// Reply is what a call that starts a job returns. Exactly one field is set, and the job's kind and state decide which.
type Reply struct {
	// Turn is for a message in a conversation, in any state, and for any job that waits for an answer.
	Turn *api.Turn
	// Handle is for a task in the background, and for any job but a turn that has not ended.
	Handle *api.Handle
	// Answer is for a task that has ended, and for a review that has failed.
	Answer *Answer
	// Review is for a review that has completed.
	Review *api.ReviewResult
	// BestOf is for a best_of, in any state.
	BestOf *api.BestOfResult
	// Push is for a push that has completed. It is an api.PushResult, as the worker wrote it.
	Push json.RawMessage
	// Applied is for an apply that has completed. It is an api.ApplyResult, as the worker wrote it.
	Applied json.RawMessage
	// Deferred is an unfinished job that the client is to poll for. See Connection.DeferAfter.
	Deferred *job.Job
}

// Answer is the outcome of a job in its plainest form.
type Answer struct {
	// Text is the agent's answer. If there is more to know, it ends with a line that starts with "[agentshim]".
	Text string
	// Structured is set beside Text if the answer meets an output schema.
	Structured *api.StructuredAnswer
	// Failure is set in place of both if the job did not complete.
	Failure *api.JobStatus
	// Waiting is set in place of all these if the job waits for an answer.
	Waiting *api.Turn
	// BestOf is set in place of them for a job of that kind.
	BestOf *api.BestOfResult
	// Joined says that the call was a retry, and got the first call's job.
	Joined bool
}

// markJoined records that the call was a retry, in the replies that have a field for it.
func (r Reply) markJoined() {
	switch {
	case r.Turn != nil:
		r.Turn.Joined = true
	case r.BestOf != nil:
		r.BestOf.Joined = true
	case r.Handle != nil:
		r.Handle.Joined = true
	case r.Answer != nil:
		r.Answer.Joined = true
	}
}

func handleOf(j *job.Job, status string) *api.Handle {
	handle := &api.Handle{Agent: j.Conversation.Agent, JobID: j.ID, Status: status}
	if !j.State.Final() { // a finished job's notes go with its answer
		handle.Hint = strings.Join(j.Result.Notes, " ")
	}
	return handle
}
