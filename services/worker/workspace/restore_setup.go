package workspace

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/services/worker/setup"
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

// setUpAfterRestore runs the set-up commands whose output a restored conversation lacks, or has outdated. changed are the
// paths in which it differs from its bases, or nil if they are not known. It reports whether any command ran.
func (w *Workspace) setUpAfterRestore(ctx context.Context, j Job, checkpoint job.Checkpoint, changed []string) (ran bool, err error) {
	w.setup.used = true
	mounts := slices.DeleteFunc(j.mountsWithSetup(checkpoint), func(mount job.Mount) bool {
		_, isSetUp := w.setup.outputs[mount.Path]
		return isSetUp && changed != nil && !changesPackages(pathsIn(mount.Path, changed), j.settings().Repo(mount.Base.Repo))
	})
	if len(mounts) == 0 {
		return false, nil
	}
	ctx, end := j.startStep(ctx, "setup")
	defer func() { end(err) }()
	if err := w.dir.allowSetup(ctx); err != nil {
		return false, err
	}
	tracker, err := w.trackerFor(j, checkpoint)
	if err != nil {
		return false, err
	}
	agentsFiles, err := tracker.Shadow.Untracked(ctx)
	if err != nil {
		return false, unreadableAroundSetup(err)
	}
	var failures []error
	for _, mount := range mounts {
		recipe := j.setupRecipe(mount, w.reachableMounts(mount, checkpoint))
		_ = j.setups().Cache.Seed(ctx, recipe, w.dir.Home()) // Without the caches, the command downloads more.
		failures = append(failures, w.runSetup(ctx, j, mount))
	}
	// A command that has failed may have made files too.
	_, err = ignoreSetupOutput(ctx, j, tracker.Shadow, agentsFiles)
	return true, cmp.Or(append(failures, err)...)
}

// changesPackages reports whether a conversation's changes call for its set-up. Without setup_inputs, only those to a manifest
// do: the command did not run after the agent's other edits where they were made, so it need not do so elsewhere.
func changesPackages(changed []string, entry config.Repo) bool {
	if len(entry.SetupInputs) == 0 {
		return slices.ContainsFunc(changed, setup.IsManifest)
	}
	return slices.ContainsFunc(changed, entry.IsSetupInput)
}
