package agent

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
)

// ErrNoSession means that the CLI found no conversation to resume.
var ErrNoSession = errors.New("the CLI cannot load the conversation")

// Session is one conversation in one process. Its methods must not be called concurrently. To stop
// a turn, end the context of Run, wait for Run to return, call Interrupt, and then kill the process.
type Session interface {
	// ID is the CLI's own name for the conversation, by which a later process resumes it.
	ID() string

	// Run sends the prompt, and returns when the turn ends, when ctx ends, or when the process is gone.
	// If the CLI reports that the turn failed, the error is a *job.Error, and the session can take
	// another turn. After any other error, or once ctx has ended, it cannot: the CLI may still be at work.
	Run(ctx context.Context, turn Turn) (Result, error)

	// Interrupt stops the turn that the last Run left unfinished, if there is one. It returns when the
	// CLI has written down how far it got, or when ctx ends. It may emit more of that turn's events.
	Interrupt(ctx context.Context)
}

// CommitReader is a Session whose CLI reads the workspace's branch and recent commits as it starts, to show them to its model.
type CommitReader interface {
	// ReadCommitsAgain is far quicker than a new start. It may be called only before the first turn, and may change the ID.
	// After an error, the session can take no turn.
	ReadCommitsAgain(ctx context.Context) error
}

// Turn is one prompt, and how to answer it.
type Turn struct {
	// Prompt has the content of its parts in memory. They are texts and images, and the texts say where the images lie.
	Prompt job.Prompt
	// An empty Model or Effort means the CLI's default, not that of the last turn.
	Model  string
	Effort string
	// Schema, if set, is a strict JSON schema that the CLI may hold the answer to.
	Schema json.RawMessage
	// WantsUsage asks for usage events as the turn goes, and WantsCost for their cost too. See the Description.
	WantsUsage bool
	WantsCost  bool
	// Emit is called with each event, in order, on the goroutine that called Run or Interrupt.
	// The CLI's output is not read while it runs.
	Emit func(job.Event)
	// Steers is set only for a CLI whose Description says that it Steers. Run returns once the model has answered all that it took.
	Steers Steers
	// Approve, if set, is asked about a call that the permission refuses. It is called as Emit is, and may block for long.
	// After an error, the call must get no decision, and Run must return.
	Approve func(Call) (Decision, error)
}

// Result is what a turn came to. It is filled in as far as possible when the turn fails, too.
type Result struct {
	// Answer is the agent's last message.
	Answer string
	// Cut says that the answer is not whole.
	Cut bool
	// Model is the model that answered.
	Model string
	// HiddenTools says that a tool may have run without an event to show for it.
	HiddenTools bool
	// Refused comes with an error. It says that the model API, or the CLI on its behalf, refused the
	// request for what the conversation holds, such as too long a prompt or a tool result that it
	// cannot take, and would refuse it again. The worker then takes that out of the conversation.
	Refused bool
	// Restart says that the process must take no more turns. The next process resumes from the transcript.
	Restart bool
	// Notes are whole sentences for the caller's hint.
	Notes []string
}

// Note adds a sentence to Notes, unless it is there already.
func (r *Result) Note(sentence string) {
	if !slices.Contains(r.Notes, sentence) {
		r.Notes = append(r.Notes, sentence)
	}
}

// Include adds what an earlier Run of the same job has done.
func (r *Result) Include(earlier Result) {
	r.HiddenTools = r.HiddenTools || earlier.HiddenTools
	r.Restart = r.Restart || earlier.Restart
	// The notes of a Run without an answer say that there is none, which may no longer be true.
	if earlier.Answer != "" {
		for _, note := range earlier.Notes {
			r.Note(note)
		}
	}
}

// WaitToRetry emits a retry that the adapter makes itself, and waits for its Delay. If that is too
// long, the worker ends ctx, and WaitToRetry returns the cause.
func WaitToRetry(ctx context.Context, retry job.Event, emit func(job.Event)) error {
	emit(retry)
	select {
	case <-time.After(retry.Delay):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
