package workspace

import (
	"context"
	"errors"
	"path"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/services/worker/bases"
	"github.com/agentshim/agentshim/services/worker/git"
)

// checkout is a repository in its place in the workspace.
type checkout struct {
	git.Checkout
	// Path is the repository's folder, with slashes. It is empty for the top.
	Path string
}

// NeedsCheckout reports whether the job has repositories that no earlier turn has checked out.
func (j Job) NeedsCheckout(checkpoint job.Checkpoint) bool {
	// A workspace that the first release cloned has a commit, and no base.
	return len(j.Sources) > 0 && len(checkpoint.Mounts()) == 0 && checkpoint.BaseCommit == ""
}

// Resolve checks the caller's right to each of the job's repositories, and asks them all at once for their heads.
func (j Job) Resolve(ctx context.Context) ([]git.Head, error) {
	ctx, cancel := j.withTimeout(ctx)
	defer cancel()
	heads := make([]git.Head, len(j.Sources))
	asking, ctx := errgroup.WithContext(ctx)
	for i, source := range j.Sources {
		asking.Go(func() (err error) {
			heads[i], err = j.Remotes.Resolve(ctx, source)
			return err
		})
	}
	return heads, asking.Wait()
}

// Prepare fills a private workspace with the job's repositories at those heads, and sets them up.
// It stores nothing and needs no conversation. What it has to tell a caller is kept for Adopt.
func (w *Workspace) Prepare(ctx context.Context, j Job, heads []git.Head) (err error) {
	ctx, end := j.startStep(ctx, "clone")
	defer func() { end(err) }()
	if err := w.checkOut(ctx, j, heads); err != nil {
		return err
	}
	return w.setUpPristine(ctx, j)
}

// checkOut fills the workspace with a head for each of the job's repositories.
func (w *Workspace) checkOut(ctx context.Context, j Job, heads []git.Head) error {
	w.forgetCheckouts()
	if err := w.dir.createEmpty(); err != nil {
		return job.AsError(err, job.WorkspaceError)
	}
	for i, source := range j.Sources {
		checkedOut, err := j.Remotes.CheckOut(ctx, heads[i], w.dir.place(source.Path))
		if err != nil {
			return err
		}
		w.checkouts = append(w.checkouts, checkout{Checkout: checkedOut, Path: source.Path})
	}
	return nil
}

// forgetCheckouts is called when the files are about to be replaced.
func (w *Workspace) forgetCheckouts() {
	w.checkouts = nil
	w.unused = false
	w.setup = setupState{used: w.setup.used}
	w.forgetTracker()
}

// setUpPristine makes a prepared workspace of one that holds only its checkouts.
func (w *Workspace) setUpPristine(ctx context.Context, j Job) error {
	w.forgetTracker()
	if err := w.beginAtCheckouts(j); err != nil {
		return err
	}
	// This only spares the first save the work. That one reports a failure.
	_ = w.keepStandalone(ctx, j, w.firstCheckpoint(job.Checkpoint{}))
	if err := w.files.MarkPristine(ctx); err != nil {
		return job.AsError(err, job.WorkspaceError)
	}
	return w.finishPreparing(ctx, j, w.setUp)
}

// beginAtCheckouts has the first turn's changes measured from the checkouts.
func (w *Workspace) beginAtCheckouts(j Job) error {
	tracker, err := w.trackerFor(j, w.firstCheckpoint(job.Checkpoint{}))
	if err != nil {
		return err
	}
	tracker.BeginAtBase()
	return nil
}

// finishPreparing ends the preparation with a set-up, if a repository has one, and keeps its notes for Adopt.
func (w *Workspace) finishPreparing(ctx context.Context, j Job, setUp func(context.Context, Job, job.Checkpoint) error) error {
	w.setupNotes = nil
	if j.hasSetup() {
		checkpoint := w.firstCheckpoint(job.Checkpoint{})
		j.Note = func(sentence string) { w.setupNotes = append(w.setupNotes, sentence) }
		if err := setUp(ctx, j, checkpoint); err != nil {
			return err
		}
		if err := w.markSetupOutput(ctx, checkpoint); err != nil {
			return job.AsError(err, job.WorkspaceError)
		}
	}
	w.unused = true
	return nil
}

// markSetupOutput keeps what a set-up has just made, in the workspace and in HOME, from being stored while it is untouched.
func (w *Workspace) markSetupOutput(ctx context.Context, checkpoint job.Checkpoint) error {
	if err := w.files.MarkRebuildable(ctx, nil); err != nil {
		return err
	}
	return w.home.restore(ctx, checkpoint.Home, snapshot.KeepLeftOut)
}

// Warm has git read a prepared workspace ahead, so that the end of its first turn costs little.
// It may wait a second for git's clock, so it is only for a workspace that no job is waiting for.
func (w *Workspace) Warm(ctx context.Context, j Job) error {
	// If this were left to the CLI's start, git would find new rules at the end of the turn, and read everything again.
	if err := j.Key.Launcher.SeedGitConfig(w.dir.Home()); err != nil {
		return err
	}
	return w.tracker.Shadow.Warm(ctx)
}

// Heads returns the heads of a prepared workspace's repositories. It returns nil once a job has used the workspace.
func (w *Workspace) Heads() []git.Head {
	if !w.unused {
		return nil
	}
	var heads []git.Head
	for _, c := range w.checkouts {
		heads = append(heads, c.Head)
	}
	return heads
}

// CheckWhole fails if a submodule or LFS files could not be fetched. Such a workspace is right only for the job that made it,
// since the next may have more rights, or find the remote back.
func (w *Workspace) CheckWhole() error {
	for _, c := range w.checkouts {
		if len(c.Skipped) > 0 {
			return errors.New(c.Skipped[0])
		}
	}
	return nil
}

// MayUse fails unless the workspace can be handed to the job: it has to be whole, and the caller needs a right to all the
// repositories and submodules that are checked out here. It does no I/O.
func (w *Workspace) MayUse(j Job) error {
	for _, c := range w.checkouts {
		if err := j.Remotes.MayUse(c.Checkout); err != nil {
			return err
		}
	}
	return w.CheckWhole()
}

// CatchUp moves a prepared workspace to other heads, and sets it up again if that has become necessary.
// It returns the paths that the move changed. After an error, the workspace is of no use.
func (w *Workspace) CatchUp(ctx context.Context, j Job, heads []git.Head) (changed []string, err error) {
	if slices.Equal(heads, w.Heads()) {
		return nil, nil
	}
	ctx, end := j.startStep(ctx, "catch up")
	defer func() { end(err) }()
	w.unused = false
	for i := range w.checkouts {
		c := &w.checkouts[i]
		if c.Head == heads[i] {
			continue
		}
		moved, paths, err := j.Remotes.Move(ctx, c.Checkout, heads[i], w.dir.place(c.Path))
		if err != nil {
			return nil, err
		}
		c.Checkout = moved
		for _, name := range paths {
			changed = append(changed, path.Join(c.Path, name))
		}
	}
	if w.needsSetupAgain(j, changed) {
		if err := w.undoSetup(j, changed); err != nil {
			return nil, err
		}
		return changed, w.setUpPristine(ctx, j)
	}
	if err := w.files.Restamp(ctx, changed); err != nil {
		return nil, err
	}
	checkpoint := w.firstCheckpoint(job.Checkpoint{})
	w.restartTracker(checkpoint)
	if !w.setup.edited { // Otherwise git has to read the files, which Watch sees to.
		w.tracker.BeginAtBase()
	}
	w.unused = true
	return changed, nil
}

// Adopt gives a prepared workspace to a job that has no files yet, and returns the checkpoint that the job starts from.
// Its bases have not been stored. The job gets the notes of the preparation.
func (w *Workspace) Adopt(j Job, checkpoint job.Checkpoint) job.Checkpoint {
	w.unused = false
	for _, c := range w.checkouts {
		for _, skipped := range firstN(c.Skipped, maxPathsInNote) {
			j.Note(skipped)
		}
	}
	for _, note := range w.setupNotes {
		j.Note(note)
	}
	return w.firstCheckpoint(checkpoint)
}

// firstCheckpoint returns the checkpoint with the workspace's checkouts as its bases.
func (w *Workspace) firstCheckpoint(checkpoint job.Checkpoint) job.Checkpoint {
	checkpoint.Bases = nil
	for _, c := range w.checkouts {
		checkpoint.Bases = append(checkpoint.Bases, job.Mount{Path: c.Path, Base: bases.Describe(c.Checkout)})
		if c.Path == "" {
			checkpoint.BaseCommit = c.Head.Commit
		}
	}
	checkpoint.SetUpIgnored = true
	return checkpoint
}

// CanRestore reports whether the workspace is prepared with the repositories of a checkpoint, at whichever commits.
func (w *Workspace) CanRestore(checkpoint job.Checkpoint) bool {
	return w.unused && slices.EqualFunc(w.checkouts, checkpoint.Bases, func(c checkout, mount job.Mount) bool {
		return c.Path == mount.Path && repo.Same(c.Head.Address, mount.Base.Repo)
	})
}
