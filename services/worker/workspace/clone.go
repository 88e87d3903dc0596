package workspace

import (
	"context"

	"github.com/agentshim/agentshim/pkg/job"
)

// NeedsClone reports whether the job has a repository that no earlier turn has cloned.
func (j Job) NeedsClone(checkpoint job.Checkpoint) bool {
	return j.Source.Repo != "" && checkpoint.BaseCommit == ""
}

// Clone fills the private workspace from the job's repository, and runs the set-up command. It stores nothing.
func (w *Workspace) Clone(ctx context.Context, j Job, checkpoint job.Checkpoint) (_ job.Checkpoint, err error) {
	ctx, end := j.startStep(ctx, "clone")
	defer func() { end(err) }()
	return w.clone(ctx, j, checkpoint)
}

// CloneAndSave is Clone for a conversation. It also stores the files, so that no later turn needs the repository.
func (w *Workspace) CloneAndSave(ctx context.Context, j Job, checkpoint job.Checkpoint) (_ Saved, err error) {
	ctx, end := j.startStep(ctx, "clone")
	defer func() { end(err) }()
	checkpoint, err = w.clone(ctx, j, checkpoint)
	if err != nil {
		return Saved{}, err
	}
	scan, err := scanFiles(ctx, w.files, w.tracker.Shadow.Scan())
	if err != nil {
		return Saved{}, cloneNotStored(err)
	}
	defer scan.Close()
	saved, err := saveFiles(ctx, scan, checkpoint)
	if err != nil {
		return Saved{}, cloneNotStored(err)
	}
	return saved, nil
}

func cloneNotStored(cause error) error {
	return job.Errorf(job.StoreError, "the clone could not be stored: %v", cause)
}

func (w *Workspace) clone(ctx context.Context, j Job, checkpoint job.Checkpoint) (job.Checkpoint, error) {
	if err := w.dir.Create(); err != nil {
		return job.Checkpoint{}, job.AsError(err, job.WorkspaceError)
	}
	clone, err := j.Remotes.Clone(ctx, j.Source, w.dir.Work())
	if err != nil {
		return job.Checkpoint{}, err
	}
	for _, skipped := range firstN(clone.Skipped, maxPathsInNote) {
		j.Note(skipped)
	}
	checkpoint.BaseCommit = clone.Commit
	checkpoint.Tree = clone.Commit
	checkpoint.SetUpIgnored = true
	tracker, err := w.trackerFor(j, checkpoint)
	if err != nil {
		return job.Checkpoint{}, err
	}
	if j.setupCommand() == "" {
		return checkpoint, nil
	}
	checkpoint.Tree = "" // The command may change files that git tracks.
	if err := w.setUp(ctx, j, checkpoint); err != nil {
		return job.Checkpoint{}, err
	}
	return checkpoint, beginAfterSetup(ctx, j, tracker, checkpoint)
}
