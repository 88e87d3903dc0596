package worker

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/pack"
)

const (
	// maxEarlier is how many turns back a conversation can go. Trying each costs a start of the CLI.
	maxEarlier = 3
	// A prompt longer than this may be refused for its own length, and so casts no blame on earlier turns.
	maxBlamelessPrompt = 16 << 10
	maxLostFiles       = 50
)

// suspects returns the earlier states of the conversation to try, should the API refuse this prompt
// as it did the last. One refusal is put down to its own prompt, and so is any under another model.
func (t *turn) suspects(prompt string) []job.Snapshot {
	history := t.memory.History
	if !history.Refused || history.Model != t.model() || len(prompt) > maxBlamelessPrompt {
		return nil
	}
	return history.Earlier
}

// resumeFrom replaces the CLI with one that knows only an earlier state of the conversation.
func (t *turn) resumeFrom(ctx context.Context, earlier job.Snapshot) error {
	from := withSnapshot(t.memory, earlier)
	from.History.Rewound = true
	return t.startCLI(ctx, from)
}

func snapshotOf(m job.Memory) job.Snapshot {
	return job.Snapshot{SessionID: m.SessionID, Transcript: m.Transcript, Path: m.Path, Answered: m.Answered}
}

func withSnapshot(m job.Memory, s job.Snapshot) job.Memory {
	m.SessionID = s.SessionID
	m.Transcript = s.Transcript
	m.Path = s.Path
	m.Answered = s.Answered
	return m
}

// keepsTurn reports whether the conversation can go on with this turn in it.
func (e exchange) keepsTurn() bool {
	return !e.Refused && e.damage == nil && (e.wentBack == 0 || e.responded)
}

// dropEarlier gives up the turns without which the API has accepted the prompt.
func (t *turn) dropEarlier(count int) {
	earlier := t.memory.History.Earlier
	t.memory = withSnapshot(t.memory, earlier[count-1])
	t.memory.History.Earlier = earlier[count:]
	t.memory.History.Untold = cmp.Or(t.memory.History.Untold, &job.LostWork{})
	turns := "turn"
	if count > 1 {
		turns = fmt.Sprintf("%d turns", count)
	}
	t.notes = append(t.notes, fmt.Sprintf("The model API kept refusing this conversation, and accepted your message once the last %s "+
		"that it still held had been dropped. The agent no longer remembers what was said there; files stay as they are.", turns))
}

// keepTurn makes the saved transcript the conversation's.
func (t *turn) keepTurn(ctx context.Context, e exchange, saved pack.Saved) {
	memory, history := &t.memory, &t.memory.History
	switch {
	case saved.Replaces != nil:
		history.Earlier = nil // their packs are about to be deleted
	case saved.Bytes > 0:
		kept := history.Earlier[:min(len(history.Earlier), maxEarlier-1)]
		history.Earlier = slices.Concat([]job.Snapshot{snapshotOf(*memory)}, kept)
	}
	memory.Transcript = saved.Chain
	memory.Answered = memory.Answered || e.err == nil || t.calledTool.Load()
	memory.SessionID = t.outcome.Result.SessionID
	memory.Path = cmp.Or(t.key.Directory, t.resident.folder.Work())
	history.Rewound = false
	if t.beforeStart != nil || history.CLIVersion == "" { // else it is the same process, whatever is installed now
		history.CLIVersion = t.key.Launcher.KnownVersion(ctx)
	}
	if e.responded || !memory.Answered {
		history.Model = t.model()
	}
	if e.responded {
		history.Refused = false
		history.Untold = nil
		t.resident.missing = nil // the agent has been told of both
	}
}

// dropTurn leaves the conversation as it was stored before this turn. What the turn did to files stays.
func (t *turn) dropTurn(e exchange) {
	history := &t.memory.History
	t.resident.close()
	history.Rewound = true
	history.Refused = e.refusedAtOnce() || history.Refused && !e.responded
	switch {
	case e.refusedAtOnce() && e.wentBack > 0:
		t.notes = append(t.notes, "The model API refused this turn, also without the turns just before it, so only your message "+
			"was dropped. If it refuses any message, check the model and the account, or use another context_id.")
	case e.Refused:
		t.notes = append(t.notes, "The model API refused this turn, and would refuse any other that held it. So your message, "+
			"and all that the agent said and read for it, was dropped: the conversation goes on from before it. "+
			"Ask again in a way that avoids what the error names.")
	case e.damage == nil:
		t.notes = append(t.notes, "Your message was dropped: the conversation goes on from before it.")
	}
	if history.Behind {
		history.Behind = false
		history.Untold = cmp.Or(history.Untold, &job.LostWork{})
		t.notes = append(t.notes, "The turns before it whose transcript could not be saved were dropped too.")
	}
	var changed []string
	if changes := t.outcome.Result.Changes; changes != nil {
		changed = changes.Files
	}
	if len(changed) == 0 && !t.calledTool.Load() {
		return
	}
	files := slices.Concat(cmp.Or(history.Untold, &job.LostWork{}).Files, changed)
	files = slices.Compact(slices.Sorted(slices.Values(files)))
	history.Untold = &job.LostWork{Files: files[:min(len(files), maxLostFiles)]}
	t.notes = append(t.notes, "What its tools did stays done, and the agent will be told of the changed files.")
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
