package history

import (
	"cmp"

	"github.com/agentshim/agentshim/pkg/job"
)

// A prompt longer than this may be refused for its own length, so its refusal says nothing about earlier turns.
const maxBlamelessPrompt = 16 << 10

// Attempt is one way to put a prompt to the model. An API's error seldom says what it refuses, so the worker finds out by
// leaving out more of the conversation each time. Nothing is given up until an attempt is accepted.
type Attempt struct {
	// From is the session that the CLI resumes.
	From job.SavedSession
	// Lost, if set, is work that the session does not know of. The agent is told of it.
	Lost *job.LostWork
	// WithSetAside says that the session has the turn that was set aside.
	WithSetAside bool
	// TurnsBack is how many of the conversation's last turns the session lacks.
	TurnsBack int
}

// SetAsideAttempt returns the attempt that comes before all others if a turn is set aside.
func SetAsideAttempt(checkpoint job.Checkpoint) (Attempt, bool) {
	setAside := checkpoint.History.SetAside
	if setAside == nil {
		return Attempt{}, false
	}
	return Attempt{From: *setAside, WithSetAside: true}, true
}

// Attempts returns the other attempts, in order. The first is the conversation as it stands.
func Attempts(checkpoint job.Checkpoint, model string, prompt job.Prompt) []Attempt {
	history := checkpoint.History
	attempts := []Attempt{{From: Session(checkpoint), Lost: history.UnreportedWork}}
	// A single refusal is put down to its own prompt, and so is any refusal under another model.
	if !history.Refused || history.Model != model || prompt.Size() > maxBlamelessPrompt {
		return attempts
	}
	lost := cmp.Or(history.UnreportedWork, &job.LostWork{})
	for i, earlier := range history.Earlier {
		attempts = append(attempts, Attempt{From: earlier, Lost: lost, TurnsBack: i + 1})
	}
	return attempts
}

// Turn is what came of an attempt.
type Turn struct {
	Attempt Attempt
	// Model is the one that was asked for, or "" for the CLI's default.
	Model string
	// SessionID and WorkspacePath are those of the CLI that ran the turn.
	SessionID     string
	WorkspacePath string

	// Responded says that the model API accepted at least one request.
	Responded bool
	// Completed says that the turn ended without an error.
	Completed bool
	// Refused says that the API refused a request for what the conversation holds.
	Refused bool
	// CalledTool says that the job has called a tool, in this attempt or an earlier one.
	CalledTool bool
	// Damaged says that the transcript on disk must not be stored.
	Damaged bool
}

// refusedAtOnce reports whether the API refused the first request.
func (t Turn) refusedAtOnce() bool { return t.Refused && !t.Responded }

// MayTryAgain reports whether the prompt was refused before it could have any effect.
func (t Turn) MayTryAgain() bool {
	// A safety filter that objects to the turn that was set aside may let the model begin its answer first.
	return t.refusedAtOnce() || t.Refused && t.Attempt.WithSetAside && !t.CalledTool
}
