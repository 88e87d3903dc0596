package worker

import (
	"cmp"
	"context"
	"fmt"

	"github.com/agentshim/agentshim/pkg/job"
)

// A prompt longer than this may be refused for its own length, and so casts no blame on earlier turns.
const maxBlamelessPrompt = 16 << 10

// attempt is one way to put a prompt to the model. An API's error seldom says what it refuses, so
// the worker finds out by leaving out more each time. Nothing is given up until an attempt is accepted.
type attempt struct {
	// from is the conversation that the CLI resumes.
	from job.SavedSession
	// lost, if set, is what the agent is told of work that the conversation lacks.
	lost *job.LostWork
	// hasSetAside says that the conversation has the turn that was set aside.
	hasSetAside bool
	// turnsBack is how many of its last turns the conversation lacks.
	turnsBack int
}

// attempts lists them in order. The first is for the CLI that the turn has ready.
func (t *turn) attempts(prompt string) []attempt {
	history := t.memory.History
	current := snapshotOf(t.memory)
	var all []attempt
	if t.resumedSetAside {
		all = append(all, attempt{from: *history.SetAside, hasSetAside: true})
	}
	all = append(all, attempt{from: current, lost: history.UnreportedWork})

	lost := cmp.Or(history.UnreportedWork, &job.LostWork{})
	// One refusal is put down to its own prompt, and so is any under another model.
	if history.Refused && history.Model == t.model() && len(prompt) <= maxBlamelessPrompt {
		for i, earlier := range history.Earlier {
			all = append(all, attempt{from: earlier, lost: lost, turnsBack: i + 1})
		}
	}
	return all
}

// mayTryAgain reports whether the prompt was refused before it could have any effect.
func (t *turn) mayTryAgain(e exchange) bool {
	// A safety filter may let the model begin its answer first.
	return e.refusedAtOnce() || e.Refused && e.hasSetAside && !t.calledTool.Load()
}

// resumeFrom replaces the CLI with one that knows that state of the conversation.
func (t *turn) resumeFrom(ctx context.Context, snapshot job.SavedSession) error {
	from := withSnapshot(t.memory, snapshot)
	from.History.Rewound = true
	return t.startCLI(ctx, from)
}

// withLostWork tells the agent of work that it will find done, and will not remember.
func withLostWork(prompt string, lost *job.LostWork) string {
	if lost == nil {
		return prompt
	}
	changed := "Files may have changed"
	if len(lost.Files) > 0 {
		changed = fmt.Sprintf("These files changed, and perhaps others: %q", lost.Files)
	}
	return fmt.Sprintf("%s\n\n(Some of your work before this message had to be dropped from the conversation, but what your tools did "+
		"stays done. %s. Look at the workspace before you rely on what you remember of it.)", prompt, changed)
}
