package workspace

import (
	"context"

	"github.com/agentshim/agentshim/services/worker/git/shadow"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/services/worker/changes"
)

// Watch finds out what one turn does to the files. It begins before the prompt is sent. After the turn, the caller calls
// either Save or SaveChanges, and in any case Close. Only Observe may be called while another of its methods runs.
type Watch interface {
	// Observe is given each of the turn's events.
	Observe(job.Event)
	// Save stores the turn's changes and the files of a private workspace. Its result is valid also with an error,
	// which means that the files could not be stored.
	Save(ctx context.Context, checkpoint job.Checkpoint, ranTools bool) (Saved, error)
	// SaveStep is Save for a turn that goes on. The next save takes the checkpoint that it returns.
	SaveStep(ctx context.Context, checkpoint job.Checkpoint, ranTools bool) (Saved, error)
	// Locate returns the Start and the Head of a job.Step.
	Locate(context.Context) (start, head string)
	// SaveChanges stores only the changes, for a job whose workspace is not kept.
	SaveChanges(ctx context.Context, checkpoint job.Checkpoint, ranTools bool) (Saved, error)
	// Close ends the watch. It may be called again.
	Close()
}

// Saved is what a workspace has stored.
type Saved struct {
	// Checkpoint is the one that was passed in, brought up to date.
	Checkpoint job.Checkpoint
	// Changes is nil if they are not known.
	Changes *job.Changes
	// Bytes is how much was written.
	Bytes int64
}

// Watch begins to watch the files that the agent works on.
func (w *Workspace) Watch(ctx context.Context, j Job, checkpoint job.Checkpoint) (Watch, error) {
	if w.tracker != nil && j.Resumes == nil {
		w.tracker.EndTurn() // The last turn may have ended while it was between workers.
	}
	if !w.isPrivate() {
		return watchUserDir(ctx, w, j, checkpoint), nil
	}
	if w.copy != nil {
		return watchCopy(ctx, w, j, checkpoint)
	}
	return watchPrivate(ctx, w, j, checkpoint)
}

// WatchReadOnly is Watch for a job that cannot write, and whose workspace is not kept. It never reads a private workspace.
func (w *Workspace) WatchReadOnly(ctx context.Context, j Job, checkpoint job.Checkpoint) Watch {
	if !w.isPrivate() {
		return watchUserDir(ctx, w, j, checkpoint)
	}
	return readOnlyWatch{job: j}
}

// readOnlyWatch reports that nothing has changed.
type readOnlyWatch struct{ job Job }

func (readOnlyWatch) Observe(job.Event) {}

func (readOnlyWatch) Close() {}

func (r readOnlyWatch) Save(ctx context.Context, checkpoint job.Checkpoint, ranTools bool) (Saved, error) {
	return r.SaveChanges(ctx, checkpoint, ranTools)
}

func (r readOnlyWatch) SaveStep(ctx context.Context, checkpoint job.Checkpoint, ranTools bool) (Saved, error) {
	return r.SaveChanges(ctx, checkpoint, ranTools)
}

func (readOnlyWatch) Locate(context.Context) (start, head string) { return "", "" }

func (r readOnlyWatch) SaveChanges(_ context.Context, checkpoint job.Checkpoint, _ bool) (Saved, error) {
	saved := withChanges(Saved{Checkpoint: checkpoint}, r.job, nil, &diff.Set{})
	saved.Changes.Head = nil // Those of a copy are its source's, and no part of this job's result.
	return saved, nil
}

// withChanges adds a turn's change set to saved, with what the tracker has stored of it.
// The set is nil if the changes are not known, and the tracker is nil if it has stored nothing.
func withChanges(saved Saved, j Job, tracker *changes.Tracker, set *diff.Set) Saved {
	var stored int64
	if tracker != nil {
		stored = tracker.Chain.Stored - saved.Checkpoint.Changes.Stored
		saved.Checkpoint.Changes = tracker.Chain
	}
	saved.Bytes += stored
	if set == nil {
		return saved
	}
	paths := diff.Paths(set.Turn)
	if len(paths) > MaxListedPaths {
		j.notef("%d files changed, of which changedFiles has the first %d.", len(paths), MaxListedPaths)
	}
	saved.Changes = &job.Changes{
		Files:      firstN(paths, MaxListedPaths),
		Head:       saved.Checkpoint.Changes.Head,
		BaseCommit: saved.Checkpoint.BaseCommit,
		Bases:      job.BaseCommits(saved.Checkpoint.Mounts()),
		Stored:     stored,
	}
	return saved
}

func noteUnknownChanges(j Job, cause error) {
	j.notef("The changed files are not known: %v.", cause)
}

// noteDirtySubmodules tells the caller of changes inside nested repositories, which are in no diff, and returns those
// repositories. Unless near is nil, it looks only at the repositories that hold one of those paths.
func noteDirtySubmodules(ctx context.Context, j Job, gitScan *shadow.Scan, near []string) []string {
	dirty, _ := gitScan.DirtySubmodules(ctx, near) // A push looks again, and reports a failure.
	if len(dirty) > 0 {
		j.notef("The repositories %q, inside this one, have uncommitted changes. As in git, those are in no diff.",
			firstN(dirty, maxPathsInNote))
	}
	return dirty
}

// noteFiltered tells the caller of files whose patches differ from git's own, since the worker runs no repository's filters.
func noteFiltered(ctx context.Context, j Job, gitScan *shadow.Scan, files []diff.File) {
	if filtered := gitScan.Filtered(ctx, diff.Paths(files)); len(filtered) > 0 {
		j.notef("git passes %q through a filter that is not run here, so the diff shows them as they are on disk.",
			firstN(filtered, maxPathsInNote))
	}
}
