package run

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/pkg/telemetry"
	"github.com/agentshim/agentshim/services/worker/run/history"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

// savedTurn is what has been stored of a turn. None of it counts until the commit of the job's outcome publishes it.
type savedTurn struct {
	checkpoint job.Checkpoint
	changes    *job.Changes
	bytes      int64
	// failure is set if something could not be stored.
	failure *job.Error
}

// saveTurn stores the transcript and the files that a turn has left, and returns the conversation's next checkpoint.
// If either cannot be stored, that checkpoint is marked as unsaved, and the next turn on this worker tries again.
// ctx is the job's, and may have ended.
func saveTurn(ctx context.Context, e env, store *stepStore, last attemptResult) savedTurn {
	ctx, cancel := savingContext(ctx, e.job.Closing)
	defer cancel()
	ctx, span := telemetry.Start(ctx, "checkpoint", trace.SpanKindInternal)
	defer span.End()
	checkpoint := store.forLastSave()
	if last.responded {
		var notes []string
		checkpoint, notes = store.accept(checkpoint)
		addNotes(e, notes)
	}
	fate := history.FateOf(checkpoint, last.turn)

	var transcript savedTranscript
	var saving sync.WaitGroup
	if fate != history.Dropped {
		saving.Go(func() {
			transcript = saveTranscript(ctx, e.entry.Workspace, store.transcriptChain(checkpoint.Transcript))
		})
	}
	files, filesErr := saveWorkspace(ctx, e, checkpoint, last.ranTools, store.watch.Save)
	saving.Wait()

	saved := savedTurn{changes: store.wholeChanges(files), bytes: store.bytes + files.Bytes + transcript.Bytes}
	if fate == history.Kept {
		saved.checkpoint = keepTurn(e, files.Checkpoint, last, transcript, store.soFar)
		saved.failure = transcript.failure(last.turn)
	} else {
		saved.checkpoint = takeTurnOut(e, files, last.turn, fate, transcript)
	}
	saved.checkpoint.Notice = cmp.Or(last.notice, saved.checkpoint.Notice)
	if saved.failure == nil && filesErr != nil {
		saved.failure = job.Errorf(job.StoreError, "the turn ran, but %v", filesErr)
	}
	if saved.failure != nil && ctx.Err() != nil {
		e.note("The work stays on this worker's disk, and the next turn stores it.")
	}
	saved.checkpoint.Unsaved = saved.failure != nil
	saved.checkpoint.Revision = job.NewToken()
	e.entry.Revision = saved.checkpoint.Revision
	e.entry.Dir.Touch()

	// A damaged transcript matters more to the caller than unsaved files. A refused turn would have been dropped anyway.
	if last.damage != nil && !last.turn.Refused {
		if saved.failure != nil {
			e.note(saved.failure.Detail)
		}
		saved.failure = last.damage
	}
	span.SetAttributes(attribute.Int64("agentshim.checkpoint.bytes", saved.bytes))
	if saved.failure != nil {
		telemetry.Fail(span, string(saved.failure.Code))
	}
	return saved
}

// savedTranscript is the outcome of storing a transcript. Saved is zero if err is set.
type savedTranscript struct {
	snapshot.Saved
	err error
}

func saveTranscript(ctx context.Context, ws *workspace.Workspace, chain job.Chain) savedTranscript {
	saved, err := saveSafely(snapshot.Saved{}, func() (snapshot.Saved, error) { return ws.Transcript.Save(ctx, chain) })
	if err != nil {
		return savedTranscript{err: err}
	}
	return savedTranscript{Saved: saved}
}

// failure returns an error if the store lacks the transcript of a turn that the conversation keeps.
func (s savedTranscript) failure(turn history.Turn) *job.Error {
	switch {
	case s.err != nil:
		return job.Errorf(job.StoreError, "the turn ran, but its transcript could not be saved: %v", s.err)
	case s.Chain.Head == nil && turn.Completed:
		return job.Errorf(job.StoreError, "the turn ran, but the CLI left no transcript to save: is its version a tested one?")
	}
	return nil
}

// saveFunc is Watch.Save or Watch.SaveStep.
type saveFunc func(ctx context.Context, checkpoint job.Checkpoint, ranTools bool) (workspace.Saved, error)

// saveWorkspace stores the files, the attachments and the small things in HOME, side by side. Its result is valid also with an error.
func saveWorkspace(ctx context.Context, e env, checkpoint job.Checkpoint, ranTools bool, save saveFunc) (workspace.Saved, error) {
	ws := e.entry.Workspace
	home := workspace.Saved{Checkpoint: checkpoint}
	var homeErr error
	var saving sync.WaitGroup
	if ranTools || checkpoint.Unsaved {
		saving.Go(func() {
			home, homeErr = saveSafely(home, func() (workspace.Saved, error) { return ws.SaveHome(ctx, checkpoint) })
		})
	}
	attachments, attachmentsErr := ws.SaveAttachments(ctx, checkpoint.Attachments)
	unsaved := workspace.Saved{Checkpoint: checkpoint}
	unsaved.Checkpoint.Tree = "" // After a panic it is not known.
	files, err := saveSafely(unsaved, func() (workspace.Saved, error) { return save(ctx, checkpoint, ranTools) })
	saving.Wait()

	files.Checkpoint.Home = home.Checkpoint.Home
	files.Checkpoint.HomeLeftOut = home.Checkpoint.HomeLeftOut
	files.Checkpoint.Attachments = attachments.Chain
	files.Bytes += home.Bytes + attachments.Bytes
	switch {
	case err != nil:
		return files, fmt.Errorf("its workspace could not be saved: %w", err)
	case homeErr != nil:
		return files, fmt.Errorf("its home directory could not be saved: %w", homeErr)
	case attachmentsErr != nil:
		return files, fmt.Errorf("its attachments could not be saved: %w", attachmentsErr)
	}
	return files, nil
}

// keepTurn returns the checkpoint with the turn in its conversation. soFar is what its steps have stored of that, if anything.
func keepTurn(e env, checkpoint job.Checkpoint, last attemptResult, transcript savedTranscript, soFar *job.SavedSession) job.Checkpoint {
	if last.responded {
		// The agent has been told.
		e.entry.Workspace.ForgetNotices()
		checkpoint.Notice = ""
	}
	// A warm CLI is the same process as in the last turn, whichever version is installed now.
	if last.origin == cold || checkpoint.History.CLIVersion == "" {
		checkpoint.History.CLIVersion = e.key.Launcher.KnownVersion()
	}
	if soFar != nil {
		checkpoint = history.KeepSoFar(checkpoint, last.turn.Model, *soFar)
		transcript.Bytes = 0 // The session from before the turn is among the earlier ones by now.
	}
	if transcript.err != nil {
		return history.KeepUnsaved(checkpoint, last.turn)
	}
	return history.Keep(checkpoint, last.turn, transcript.Saved)
}

// takeTurnOut returns the checkpoint with the turn's files, but without the turn in its conversation.
func takeTurnOut(e env, files workspace.Saved, turn history.Turn, fate history.Fate, transcript savedTranscript) job.Checkpoint {
	e.entry.CloseCLI() // It remembers the turn.
	var changedFiles []string
	if files.Changes != nil {
		changedFiles = files.Changes.Files
	}
	if fate == history.KeptAside && transcript.err == nil {
		checkpoint, notes := history.KeepAside(files.Checkpoint, turn, transcript.Chain, changedFiles)
		addNotes(e, notes)
		return checkpoint
	}
	checkpoint, notes := history.Drop(files.Checkpoint, turn, changedFiles)
	addNotes(e, notes)
	return checkpoint
}

func addNotes(e env, notes []string) {
	for _, note := range notes {
		e.note(note)
	}
}
