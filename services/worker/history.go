package worker

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
)

const (
	// maxEarlier is how many turns back a conversation can go. Trying each costs a start of the CLI.
	maxEarlier = 3
	// maxLostFiles bounds what the context's record holds of dropped work.
	maxLostFiles = 50
)

func snapshotOf(m job.Checkpoint) job.SavedSession {
	return job.SavedSession{SessionID: m.SessionID, Transcript: m.Transcript, WorkspacePath: m.WorkspacePath, Answered: m.Answered}
}

func withSnapshot(m job.Checkpoint, s job.SavedSession) job.Checkpoint {
	m.SessionID = s.SessionID
	m.Transcript = s.Transcript
	m.WorkspacePath = s.WorkspacePath
	m.Answered = s.Answered
	return m
}

// snapshotAfter returns the conversation with this turn in it.
func (t *turn) snapshotAfter(e exchange, saved snapshot.Saved) job.SavedSession {
	return job.SavedSession{
		SessionID:     e.sessionID,
		Transcript:    saved.Chain,
		WorkspacePath: cmp.Or(t.key.Directory, t.resident.folder.Work()),
		Answered:      t.memory.Answered || e.err == nil || t.calledTool.Load(),
	}
}

// rememberCurrent lets a later turn go back to the conversation as it is now.
func (t *turn) rememberCurrent() {
	history := &t.memory.History
	kept := history.Earlier[:min(len(history.Earlier), maxEarlier-1)]
	history.Earlier = slices.Concat([]job.SavedSession{snapshotOf(t.memory)}, kept)
}

// adopt makes the conversation the one with which the API has accepted the prompt.
func (t *turn) adopt(accepted attempt) {
	history := &t.memory.History
	switch {
	case accepted.hasSetAside:
		t.rememberCurrent()
		history.UnreportedWork = nil
		t.notes = append(t.notes, "The model API no longer refuses the turn that was set aside, so that is back in the conversation.")
	case history.SetAside != nil:
		t.notes = append(t.notes, "The conversation could not go on with the turn that was set aside, so that is dropped for good.")
	}
	history.SetAside = nil
	if accepted.turnsBack > 0 {
		history.Earlier = history.Earlier[accepted.turnsBack:]
		history.UnreportedWork = cmp.Or(history.UnreportedWork, &job.LostWork{})
		turns := "turn"
		if accepted.turnsBack > 1 {
			turns = fmt.Sprintf("%d turns", accepted.turnsBack)
		}
		t.notes = append(t.notes, fmt.Sprintf("The model API kept refusing this conversation, and accepted your message once the last %s "+
			"that it still held had been dropped. The agent no longer remembers what was said there; files stay as they are.", turns))
	}
	t.memory = withSnapshot(t.memory, accepted.from)
}

// keepsTurn reports whether the conversation can go on with this turn in it.
func (t *turn) keepsTurn(e exchange) bool {
	// Without a response, nothing has shown which conversation the API accepts.
	undecided := !e.responded && (e.turnsBack > 0 || t.memory.History.SetAside != nil)
	return !e.Refused && e.damage == nil && !undecided
}

// keepTurn makes the saved transcript the conversation's.
func (t *turn) keepTurn(ctx context.Context, e exchange, saved snapshot.Saved) {
	history := &t.memory.History
	switch {
	case saved.Replaces != nil:
		history.Earlier = nil // their packs are about to be deleted
		t.replacing = append(t.replacing, saved.Replaces)
	case saved.Bytes > 0:
		t.rememberCurrent()
	}
	t.memory = withSnapshot(t.memory, t.snapshotAfter(e, saved))
	history.Rewound = false
	if t.beforeStart != nil || history.CLIVersion == "" { // else it is the same process, whatever is installed now
		history.CLIVersion = t.key.Launcher.KnownVersion(ctx)
	}
	if e.responded || !t.memory.Answered {
		history.Model = t.model()
	}
	if e.responded {
		history.Refused = false
		history.UnreportedWork = nil
		t.resident.missing = nil // the agent has been told of both
	}
}

// setAside is dropTurn for a refused turn that has done work, which is kept in case the refusal passes.
func (t *turn) setAside(e exchange, saved snapshot.Saved) {
	snapshot := t.snapshotAfter(e, saved)
	t.memory.History.SetAside = &snapshot
	t.notes = append(t.notes, "The model API refused this turn, so it is set aside. The next message is tried with it first. "+
		"If the API refuses that too, your message and all that the agent said and read for it are dropped, "+
		"and the conversation goes on from before it.")
	t.rewind(e)
}

// dropTurn gives up the turn's part of the conversation.
func (t *turn) dropTurn(e exchange) {
	switch {
	case e.refusedAtOnce() && (e.turnsBack > 0 || t.memory.History.SetAside != nil):
		t.notes = append(t.notes, "The model API refused this turn, with and without what came just before it, so only your message "+
			"was dropped. If it refuses any message, check the model and the account, or use another context_id.")
	case e.Refused:
		t.notes = append(t.notes, "The model API refused this turn. So your message, and all that the agent said and read for it, "+
			"was dropped: the conversation goes on from before it. Ask again in a way that avoids what the error names.")
	case e.damage == nil:
		t.notes = append(t.notes, "Your message was dropped: the conversation goes on from before it.")
	}
	t.rewind(e)
}

// rewind leaves the conversation as it was stored before this turn. What the turn did to files stays.
func (t *turn) rewind(e exchange) {
	history := &t.memory.History
	t.resident.close()
	t.outcome.Result.SessionID = t.memory.SessionID
	history.Rewound = true
	history.Refused = e.refusedAtOnce() || history.Refused && !e.responded
	if history.TranscriptBehind {
		history.TranscriptBehind = false
		history.UnreportedWork = cmp.Or(history.UnreportedWork, &job.LostWork{})
		t.notes = append(t.notes, "The turns before it whose transcript could not be saved were dropped too.")
	}
	var changed []string
	if changes := t.outcome.Result.Changes; changes != nil {
		changed = changes.Files
	}
	if len(changed) == 0 && !t.calledTool.Load() {
		return
	}
	files := slices.Concat(cmp.Or(history.UnreportedWork, &job.LostWork{}).Files, changed)
	files = slices.Compact(slices.Sorted(slices.Values(files)))
	history.UnreportedWork = &job.LostWork{Files: files[:min(len(files), maxLostFiles)]}
	t.notes = append(t.notes, "What its tools did stays done, and the agent will be told of the changed files.")
}
