package workspace

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/pkg/telemetry"
)

// Restore makes the directory match a checkpoint: its transcript and, in a private workspace, its files. If that loses
// the folders that are never stored, it runs the set-up command to rebuild them.
func (w *Workspace) Restore(ctx context.Context, j Job, checkpoint job.Checkpoint) (err error) {
	ctx, span := telemetry.Start(ctx, "restore", trace.SpanKindInternal)
	defer func() { telemetry.End(span, err) }()
	wasCurrent := w.dir.TakeRevision() == checkpoint.Revision
	if err := w.dir.Create(); err != nil {
		return restoreError(err)
	}
	if err := w.Transcript.Restore(ctx, checkpoint.Transcript); err != nil {
		return err
	}
	if !w.isPrivate() {
		return nil
	}
	if err := w.files.Restore(ctx, snapshot.Layers{Bases: checkpoint.Bases, Chain: checkpoint.Files}, wasCurrent); err != nil {
		return restoreError(err)
	}
	if wasCurrent || checkpoint.Files.Head == nil {
		return nil
	}
	// The agent's own changes may be why the command fails, and only the agent can mend those. So the turn goes on.
	if _, err := w.setUpAfterRestore(ctx, j, checkpoint, nil); err != nil {
		j.Note(job.AsError(err, job.WorkspaceError).Detail)
	}
	w.missing = missingDirs(w.dir.Work(), checkpoint.LeftOut)
	return nil
}

// RestoreFiles restores only the files of a private workspace, and runs no set-up command.
func (w *Workspace) RestoreFiles(ctx context.Context, checkpoint job.Checkpoint) error {
	if err := w.dir.Create(); err != nil {
		return restoreError(err)
	}
	if err := w.files.Restore(ctx, snapshot.Layers{Bases: checkpoint.Bases, Chain: checkpoint.Files}, snapshot.DeleteLeftOut); err != nil {
		return restoreError(err)
	}
	return nil
}

// KeepUnsaved takes the place of Restore when the directory holds a turn that could not be stored. It changes no file,
// so the next save stores that turn too.
func (w *Workspace) KeepUnsaved(ctx context.Context, checkpoint job.Checkpoint) {
	w.dir.TakeRevision() // The directory is about to change.
	if w.isPrivate() {
		_ = w.files.Compare(ctx, snapshot.Layers{Bases: checkpoint.Bases, Chain: checkpoint.Files}) // If this fails, every file counts as new.
	}
}

func restoreError(err error) error {
	switch {
	case errors.Is(err, blob.ErrDamaged):
		return job.Errorf(job.SessionLost, "%v: see that this worker uses the NATS that the conversation was stored in, "+
			"restore that from a backup, or use another context_id", err)
	case errors.Is(err, blob.ErrUnreachable):
		return job.AsError(err, job.StoreError)
	}
	return job.AsError(err, job.WorkspaceError)
}

// missingDirs returns those of dirs that do not exist under root.
func missingDirs(root string, dirs []string) []string {
	var missing []string
	for _, dir := range dirs {
		if _, err := os.Stat(filepath.Join(root, dir)); err != nil {
			missing = append(missing, dir)
		}
	}
	return missing
}
