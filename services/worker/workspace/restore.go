package workspace

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/pkg/telemetry"
)

// Restore makes the directory match a checkpoint: its transcript, the small things in HOME and, in a private workspace, its
// files. The directory may be empty, prepared (see CanRestore), or what an earlier turn left. No CLI may be using it.
// If the folders that are never stored are lost, the set-up command rebuilds them.
func (w *Workspace) Restore(ctx context.Context, j Job, checkpoint job.Checkpoint) (err error) {
	ctx, span := telemetry.Start(ctx, "restore", trace.SpanKindInternal)
	defer func() { telemetry.End(span, err) }()
	wasCurrent := w.dir.TakeRevision() == checkpoint.Revision && checkpoint.Revision != ""
	if err := w.dir.Create(); err != nil {
		return restoreError(err)
	}
	var restored restoredFiles
	switch {
	case w.copy != nil:
		err = w.restoreCopy(ctx, j, checkpoint, wasCurrent)
	case w.isPrivate():
		restored, err = restorer{Workspace: w, job: j, checkpoint: checkpoint, setsUp: true}.restore(ctx, wasCurrent)
	}
	if err != nil {
		return restoreError(err)
	}
	// These come after the files, since setting up a checkout fills HOME.
	if err := w.Transcript.Restore(ctx, checkpoint.Transcript); err != nil {
		return err
	}
	if err := w.home.restore(ctx, checkpoint.Home, wasCurrent || restored.ontoCheckout); err != nil {
		return restoreError(err)
	}
	if err := w.attachments.restore(ctx, checkpoint.Attachments); err != nil {
		return restoreError(err)
	}
	if wasCurrent {
		w.unmarkLeftOut(checkpoint)
		return nil
	}
	if w.isPrivate() && checkpoint.Files.Head != nil {
		if err := w.setUpRestored(ctx, j, checkpoint, restored); err != nil {
			return restoreError(err)
		}
	}
	w.noticeMissing(checkpoint)
	return nil
}

// unmarkLeftOut keeps what a save has left out for its size from passing for a set-up's output, which nobody would be told of.
func (w *Workspace) unmarkLeftOut(checkpoint job.Checkpoint) {
	if w.isPrivate() {
		w.files.Unmark(checkpoint.LeftOut)
	}
	if w.home != nil {
		w.home.tree.Unmark(checkpoint.HomeLeftOut)
	}
}

// RestoreFiles restores only the files of a private workspace into an empty directory, and runs no set-up command.
func (w *Workspace) RestoreFiles(ctx context.Context, j Job, checkpoint job.Checkpoint) error {
	if err := w.dir.Create(); err != nil {
		return restoreError(err)
	}
	if _, err := (restorer{Workspace: w, job: j, checkpoint: checkpoint}).restore(ctx, false); err != nil {
		return restoreError(err)
	}
	return nil
}

// KeepUnsaved takes the place of Restore when the directory holds a turn that could not be stored. It changes no file,
// so the next save stores that turn too.
func (w *Workspace) KeepUnsaved(ctx context.Context, checkpoint job.Checkpoint) {
	w.dir.TakeRevision() // The directory is about to change.
	w.attachments.keepUnsaved()
	if w.copy != nil {
		w.copy.isMade = true
	}
	// If a comparison fails, every file counts as new. Bases that are not stored yet are compared with once they are.
	if w.isPrivate() && !hasUnstoredBase(checkpoint) {
		_ = w.files.Compare(ctx, layersOf(checkpoint))
	}
	if w.home != nil {
		_ = w.home.tree.Compare(ctx, snapshot.Layers{Chain: checkpoint.Home})
	}
}

// layersOf returns the stored form of a checkpoint's private workspace.
func layersOf(checkpoint job.Checkpoint) snapshot.Layers {
	return snapshot.Layers{Bases: checkpoint.Bases, Chain: checkpoint.Files}
}

func restoreError(err error) error {
	switch {
	case errors.Is(err, blob.ErrDamaged):
		return job.Errorf(job.SessionLost, "%v: see that this worker uses the NATS or the bucket that the conversation was "+
			"stored in, restore that from a backup, or use another context_id", err)
	case errors.Is(err, blob.ErrUnreachable):
		return job.AsError(err, job.StoreError)
	}
	return job.AsError(err, job.WorkspaceError)
}
