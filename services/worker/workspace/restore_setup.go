package workspace

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
)

// setUpRestored keeps a set-up's output apart from the restored files, and runs the command again if they call for it.
func (w *Workspace) setUpRestored(ctx context.Context, j Job, checkpoint job.Checkpoint, restored restoredFiles) error {
	// The agent's own changes may be why either step fails, and only the agent can mend those. So the turn goes on.
	noteFailure := func(err error) {
		if err != nil {
			j.Note(job.AsError(err, job.WorkspaceError).Detail)
		}
	}
	if restored.ontoCheckout && j.hasSetup() && (w.setup.excluded || slices.ContainsFunc(restored.changed, isIgnoreFile)) {
		err := w.ignoreUnstored(ctx, j, checkpoint)
		if errors.Is(err, blob.ErrUnreachable) || errors.Is(err, blob.ErrDamaged) {
			return err
		}
		noteFailure(err)
	}
	ran, err := w.setUpAfterRestore(ctx, j, checkpoint, restored.changed)
	noteFailure(err)
	if !ran {
		return nil
	}
	if err := w.files.Reapply(ctx); err != nil {
		return err
	}
	return w.markSetupOutput(ctx, checkpoint)
}

func isIgnoreFile(name string) bool {
	return path.Base(name) == ".gitignore" || strings.HasSuffix(name, "/info/exclude")
}

// ignoreUnstored has git ignore the untracked files that the checkpoint lacks. The checkout's set-up has made them, and the
// conversation's own rules, which have replaced the checkout's, know only what the set-up made the first time.
func (w *Workspace) ignoreUnstored(ctx context.Context, j Job, checkpoint job.Checkpoint) error {
	tracker, err := w.trackerFor(j, checkpoint)
	if err != nil {
		return err
	}
	untracked, err := tracker.Shadow.Untracked(ctx)
	if err != nil {
		return unreadableAroundSetup(err)
	}
	agentsFiles := map[string]bool{}
	for name := range untracked {
		_, err := snapshot.Find(ctx, w.blobs, layersOf(checkpoint), name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		agentsFiles[name] = err == nil
	}
	_, err = ignoreSetupOutput(ctx, j, tracker.Shadow, agentsFiles)
	return err
}
