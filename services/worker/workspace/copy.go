package workspace

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/foldercopy"
	"github.com/agentshim/agentshim/services/worker/git/shadow"
)

// A copy of a user's directory is stored like a workspace that began empty, but for two things that a restore takes from the
// original again: git's history, and the ignored files that nobody has touched, which count as a set-up's output.

// folderCopy is what a workspace knows of itself as such a copy.
type folderCopy struct {
	// isMade says that the directory holds the copy.
	isMade bool
	// isPartial says that some turn's changes have been lost to the tracker for good.
	isPartial bool
}

// CopyIfNeeded copies the job's origin, unless the workspace has that copy already. It returns the checkpoint to start from.
func (w *Workspace) CopyIfNeeded(ctx context.Context, j Job, checkpoint job.Checkpoint) (job.Checkpoint, error) {
	if w.copy.isMade {
		return checkpoint, nil
	}
	if err := w.makeCopy(ctx, j); err != nil {
		return job.Checkpoint{}, job.Errorf(job.WorkspaceError, "%s cannot be copied: %v", j.Key.Origin, err)
	}
	if checkpoint.Copied && j.canChangeFiles() {
		w.notices = append(w.notices, "Your earlier changes were lost before they could be stored, so the copy is a fresh one.")
	}
	checkpoint.Copied = true
	checkpoint.Changes = job.Chain{}
	checkpoint.ChangesBehind = false
	checkpoint.Applied = nil
	checkpoint.BaseCommit = ""
	return checkpoint, nil
}

func (w *Workspace) makeCopy(ctx context.Context, j Job) (err error) {
	ctx, end := j.startStep(ctx, "copy")
	defer func() { end(err) }()
	if err := w.dir.createEmpty(); err != nil {
		return err
	}
	source, err := w.copySource(j)
	if err != nil {
		return err
	}
	copied, err := foldercopy.Copy(ctx, source, w.copyTarget(), j.copyLimits())
	if err != nil {
		return err
	}
	w.noticePlace(j)
	w.noticeUncopied(j, copied)
	isStoredIfUnmarked := func(name string) bool { return !slices.Contains(j.settings().LeaveOut, path.Base(name)) }
	if slices.ContainsFunc(copied.Ignored, isStoredIfUnmarked) {
		err = w.files.MarkRebuildable(ctx, func(name string) bool {
			_, isIgnored := slices.BinarySearch(copied.Ignored, name)
			return isIgnored
		})
	}
	w.copy.isMade = err == nil
	return err
}

// copySource uses the directory's shadow to look at the origin, so the workspace's own is made anew afterwards.
func (w *Workspace) copySource(j Job) (foldercopy.Source, error) {
	settings := j.settings()
	w.forgetTracker()
	rights, err := j.rightsIn(j.Key.Origin)
	if err != nil {
		return foldercopy.Source{}, err
	}
	view, err := shadow.New(settings, w.dir.originView(settings, j.Key.Origin))
	if err != nil {
		return foldercopy.Source{}, err
	}
	var ownData []string
	for _, own := range append(settings.SecretPaths(), settings.DataDir, settings.WorkersDir()) {
		ownData = append(ownData, config.RealPath(own))
	}
	return foldercopy.Source{
		Top:       j.Key.Origin,
		Subfolder: j.Key.Subfolder,
		Open:      j.Policy.open,
		Ignored:   view.IgnoredIn,
		Rights:    rights,
		Skip:      ownData,
	}, nil
}

// rightsIn returns those that the job's agent would have in a user's directory. A confined one has the owner's at most.
func (j Job) rightsIn(dir string) (disk.Rights, error) {
	root, err := j.Policy.open(dir)
	if err != nil {
		return disk.Rights{}, err
	}
	defer root.Close()
	info, err := root.Stat(".")
	if err != nil || j.settings().Isolation != config.IsolateContext {
		return disk.Rights{}, err
	}
	return disk.RightsOfOwner(info), nil
}

func (w *Workspace) copyTarget() foldercopy.Target {
	return foldercopy.Target{Work: w.dir.Work(), History: w.dir.History()}
}

func (j Job) copyLimits() foldercopy.Limits {
	return foldercopy.Limits{Bytes: int64(j.settings().MaxWorkspaceMB) << 20, Packages: j.settings().LeaveOut}
}

// noticePlace tells the agent where it is, since a prompt may well name files by their paths in the original.
func (w *Workspace) noticePlace(j Job) {
	w.notices = append(w.notices, fmt.Sprintf("You are working in %s, which is your private copy of %s. Make all changes in the copy, "+
		"also where a message names a path in the original.", w.dir.Work(), j.Key.Origin))
}

// noticeUncopied tells both the caller and the agent what the copy lacks.
func (w *Workspace) noticeUncopied(j Job, copied foldercopy.Result) {
	tell := func(paths []string, format string) {
		if len(paths) > 0 {
			w.tellBoth(j, fmt.Sprintf(format, firstN(paths, maxLeftOut)))
		}
	}
	tell(copied.TooLarge, "The copy lacks these ignored paths, which are too large (SHIM_MAX_WORKSPACE_MB): %q.")
	tell(copied.Builds, "The copy lacks these build folders, which would compile the original's files: %q.")
	tell(copied.Unreadable, "The copy lacks these paths, which cannot be read: %q.")
}

// restoreCopy leaves the directory to CopyIfNeeded if no file has been stored yet.
func (w *Workspace) restoreCopy(ctx context.Context, j Job, checkpoint job.Checkpoint, wasCurrent bool) error {
	if checkpoint.Files.Head == nil && !wasCurrent {
		return nil
	}
	if err := w.files.Restore(ctx, layersOf(checkpoint), wasCurrent); err != nil {
		return err
	}
	w.copy.isMade = true
	if wasCurrent {
		return nil
	}
	earlier := ""
	if checkpoint.WorkspacePath != "" {
		earlier = filepath.Clean(strings.TrimSuffix(checkpoint.WorkspacePath, filepath.FromSlash(w.subfolder)))
	}
	repositories, err := foldercopy.Settle(ctx, w.copyTarget(), earlier)
	if err != nil {
		return err
	}
	if !j.OneShot || j.Resumes != nil {
		w.noticePlace(j)
	}
	if err := w.refill(ctx, j, repositories); err != nil {
		return err
	}
	return restorer{Workspace: w, job: j, checkpoint: checkpoint}.mendHistory(ctx, restoredFiles{})
}

// refill takes from the original what is not stored. The conversation can go on without that.
func (w *Workspace) refill(ctx context.Context, j Job, repositories []string) error {
	source, err := w.copySource(j)
	if err == nil {
		_ = foldercopy.LinkHistory(ctx, source, w.copyTarget(), repositories) // mendHistory finds out what is missing, and says so.
	}
	if j.OneShot && j.Resumes == nil { // A review reads no ignored file.
		return context.Cause(ctx)
	}
	var refilled foldercopy.Result
	if err == nil {
		refilled, err = foldercopy.Refill(ctx, source, w.copyTarget(), j.copyLimits())
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		w.tellBoth(j, fmt.Sprintf("The copy was restored without the original's ignored files, such as installed packages: %v.", err))
	case len(refilled.Ignored) > 0:
		w.notices = append(w.notices, "The copy was restored from storage, with the installed packages and the other ignored files "+
			"that the original has now. If you had installed more, do so again.")
	}
	w.noticeUncopied(j, refilled)
	return w.files.MarkRebuildable(ctx, nil)
}
