// Package history decides which turns a conversation keeps, so that it can go on after the model API has refused one.
//
// A turn is kept, set aside or dropped. Each function here takes a checkpoint and returns the next one, with any notes for
// the caller. None reads or stores anything.
package history

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
)

const (
	// maxEarlier is how many turns back a conversation can go. Trying each costs a start of the CLI.
	maxEarlier = 3
	// maxLostFiles bounds the paths that a checkpoint holds of dropped work.
	maxLostFiles = 50
)

// Session returns the part of a checkpoint that a CLI resumes from.
func Session(checkpoint job.Checkpoint) job.SavedSession {
	return job.SavedSession{
		SessionID:     checkpoint.SessionID,
		Transcript:    checkpoint.Transcript,
		WorkspacePath: checkpoint.WorkspacePath,
		Answered:      checkpoint.Answered,
	}
}

func withSession(checkpoint job.Checkpoint, session job.SavedSession) job.Checkpoint {
	checkpoint.SessionID = session.SessionID
	checkpoint.Transcript = session.Transcript
	checkpoint.WorkspacePath = session.WorkspacePath
	checkpoint.Answered = session.Answered
	return checkpoint
}

// RewindTo returns the checkpoint that a CLI starts from to resume another session than the one on disk.
func RewindTo(checkpoint job.Checkpoint, session job.SavedSession) job.Checkpoint {
	checkpoint.History.Rewound = true
	return withSession(checkpoint, session)
}

// sessionAfter returns the checkpoint's session with the turn in it.
func sessionAfter(checkpoint job.Checkpoint, turn Turn, transcript job.Chain) job.SavedSession {
	return job.SavedSession{
		SessionID:     turn.SessionID,
		Transcript:    transcript,
		WorkspacePath: turn.WorkspacePath,
		Answered:      checkpoint.Answered || turn.Completed || turn.CalledTool,
	}
}

// earlierWithCurrent returns the sessions that a later turn may go back to, with the checkpoint's own as the newest.
func earlierWithCurrent(checkpoint job.Checkpoint) []job.SavedSession {
	earlier := slices.Concat([]job.SavedSession{Session(checkpoint)}, checkpoint.History.Earlier)
	return earlier[:min(len(earlier), maxEarlier)]
}

// Accept makes the attempt's session the conversation's. It is called first, if the API has responded to the attempt.
func Accept(checkpoint job.Checkpoint, accepted Attempt) (job.Checkpoint, []string) {
	var notes []string
	history := &checkpoint.History
	switch {
	case accepted.WithSetAside:
		history.Earlier = earlierWithCurrent(checkpoint)
		history.UnreportedWork = nil
		notes = append(notes, "The model API no longer refuses the turn that was set aside, so that is back in the conversation.")
	case history.SetAside != nil:
		notes = append(notes, "The conversation could not go on with the turn that was set aside, so that is dropped for good.")
	}
	history.SetAside = nil
	if accepted.TurnsBack > 0 {
		history.Earlier = history.Earlier[accepted.TurnsBack:]
		history.UnreportedWork = cmp.Or(history.UnreportedWork, &job.LostWork{})
		notes = append(notes, droppedTurnsNote(accepted.TurnsBack))
	}
	return withSession(checkpoint, accepted.From), notes
}

func droppedTurnsNote(count int) string {
	turns := "turn"
	if count > 1 {
		turns = fmt.Sprintf("%d turns", count)
	}
	return fmt.Sprintf("The model API kept refusing this conversation, and accepted your message once the last %s "+
		"that it still held had been dropped. The agent no longer remembers what was said there; files stay as they are.", turns)
}

// Fate is what becomes of a turn's part of the conversation.
type Fate int

// The fates of a turn. Each has a function that brings it about.
const (
	Kept Fate = iota
	// KeptAside is for a refused turn that has done work. Its transcript is stored in case the refusal passes.
	KeptAside
	Dropped
)

// FateOf decides whether the conversation can go on with the turn in it.
func FateOf(checkpoint job.Checkpoint, turn Turn) Fate {
	switch {
	case turn.Damaged:
		return Dropped
	case turn.Refused && turn.CalledTool:
		return KeptAside
	case turn.Refused:
		return Dropped
	case !turn.Responded && hadChoice(checkpoint, turn):
		return Dropped // Nothing has shown which of the sessions the API accepts.
	}
	return Kept
}

// hadChoice reports whether the turn could have continued more than one session.
func hadChoice(checkpoint job.Checkpoint, turn Turn) bool {
	return turn.Attempt.TurnsBack > 0 || checkpoint.History.SetAside != nil
}

// Keep adds the turn, whose transcript has been saved, to the conversation.
func Keep(checkpoint job.Checkpoint, turn Turn, transcript snapshot.Saved) job.Checkpoint {
	if transcript.Bytes > 0 {
		checkpoint.History.Earlier = earlierWithCurrent(checkpoint)
	}
	checkpoint = withSession(checkpoint, sessionAfter(checkpoint, turn, transcript.Chain))
	history := &checkpoint.History
	history.Rewound = false
	history.TranscriptBehind = false
	if turn.Responded || !checkpoint.Answered {
		history.Model = turn.Model
	}
	if turn.Responded {
		history.Refused = false
		history.UnreportedWork = nil // The agent has been told.
	}
	return checkpoint
}

// KeepSoFar is Keep for a turn that goes on, and whose transcript has been saved up to a step.
func KeepSoFar(checkpoint job.Checkpoint, model string, soFar job.SavedSession) job.Checkpoint {
	turn := Turn{Model: model, SessionID: soFar.SessionID, WorkspacePath: soFar.WorkspacePath, Responded: true, CalledTool: true}
	earlier := earlierWithCurrent(checkpoint)
	checkpoint = Keep(checkpoint, turn, snapshot.Saved{Chain: soFar.Transcript})
	checkpoint.History.Earlier = earlier
	return checkpoint
}

// Reopen takes the turn out of a checkpoint that KeepSoFar has returned, so that its fate is decided anew when it ends.
func Reopen(checkpoint job.Checkpoint) job.Checkpoint {
	earlier := checkpoint.History.Earlier
	checkpoint.History.Earlier = earlier[1:]
	return withSession(checkpoint, earlier[0])
}

// KeepUnsaved is Keep for a turn whose transcript could not be saved, and so is only on this worker's disk.
func KeepUnsaved(checkpoint job.Checkpoint, turn Turn) job.Checkpoint {
	checkpoint = Keep(checkpoint, turn, snapshot.Saved{Chain: checkpoint.Transcript})
	checkpoint.History.TranscriptBehind = true
	return checkpoint
}

// KeepAside takes the turn out of the conversation, and records its transcript for the next message to try first.
// changedFiles are the files that the turn changed.
func KeepAside(checkpoint job.Checkpoint, turn Turn, transcript job.Chain, changedFiles []string) (job.Checkpoint, []string) {
	checkpoint.History.SetAside = new(sessionAfter(checkpoint, turn, transcript))
	checkpoint, notes := takeOut(checkpoint, turn, changedFiles)
	const note = "The model API refused this turn, so it is set aside. The next message is tried with it first. " +
		"If the API refuses that too, your message and all that the agent said and read for it are dropped, " +
		"and the conversation goes on from before it."
	return checkpoint, slices.Insert(notes, 0, note)
}

// Drop takes the turn out of the conversation for good. changedFiles are the files that the turn changed.
func Drop(checkpoint job.Checkpoint, turn Turn, changedFiles []string) (job.Checkpoint, []string) {
	var why []string
	switch {
	case turn.refusedAtOnce() && hadChoice(checkpoint, turn):
		why = append(why, "The model API refused this turn, with and without what came just before it, so only your message "+
			"was dropped. If it refuses any message, check the model and the account, or use another context_id.")
	case turn.Refused:
		why = append(why, "The model API refused this turn. So your message, and all that the agent said and read for it, "+
			"was dropped: the conversation goes on from before it. Ask again in a way that avoids what the error names.")
	case !turn.Damaged: // A damaged transcript has an error of its own, which says this.
		why = append(why, "Your message was dropped: the conversation goes on from before it.")
	}
	checkpoint, notes := takeOut(checkpoint, turn, changedFiles)
	return checkpoint, append(why, notes...)
}

// takeOut leaves the conversation as it was stored before the turn. What the turn did to files stays.
func takeOut(checkpoint job.Checkpoint, turn Turn, changedFiles []string) (job.Checkpoint, []string) {
	var notes []string
	history := &checkpoint.History
	history.Rewound = true
	history.Refused = !turn.Responded && (turn.Refused || history.Refused)
	if history.TranscriptBehind {
		history.TranscriptBehind = false
		history.UnreportedWork = cmp.Or(history.UnreportedWork, &job.LostWork{})
		notes = append(notes, "The turns before it whose transcript could not be saved were dropped too.")
	}
	if len(changedFiles) > 0 || turn.CalledTool {
		history.UnreportedWork = addLostFiles(history.UnreportedWork, changedFiles)
		notes = append(notes, "What its tools did stays done, and the agent will be told of the changed files.")
	}
	return checkpoint, notes
}

func addLostFiles(earlier *job.LostWork, changedFiles []string) *job.LostWork {
	files := slices.Clone(changedFiles)
	if earlier != nil {
		files = append(files, earlier.Files...)
	}
	slices.Sort(files)
	files = slices.Compact(files)
	return &job.LostWork{Files: files[:min(len(files), maxLostFiles)]}
}

// ForgetUnsaved gives up the turns that could not be saved, because the disk that held them is out of reach.
// userDir is the user's directory that they ran in, or "" for a private workspace.
func ForgetUnsaved(checkpoint job.Checkpoint, userDir string) job.Checkpoint {
	checkpoint.Unsaved = false
	checkpoint.Revision = job.NewToken()
	checkpoint.History.TranscriptBehind = false
	if userDir != "" {
		checkpoint.History.UnreportedWork = &job.LostWork{} // That directory keeps what the lost turns did.
	}
	if checkpoint.Transcript.Head == nil {
		return withSession(checkpoint, job.SavedSession{}) // There is nothing to resume.
	}
	return checkpoint
}
