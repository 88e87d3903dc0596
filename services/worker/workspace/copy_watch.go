package workspace

import (
	"cmp"
	"context"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
)

// copyWatch is the Watch of a copy. Its first turn is measured from the files as they were copied, so what the user had not
// committed is in no diff.
type copyWatch struct {
	*privateWatch
	// headCommit is set if this watch has begun the tracking, and is the commit that was checked out then.
	headCommit string
}

func watchCopy(ctx context.Context, w *Workspace, j Job, checkpoint job.Checkpoint) (Watch, error) {
	tracker, err := w.trackerFor(j, checkpoint)
	if err != nil {
		return nil, err
	}
	watch := copyWatch{privateWatch: &privateWatch{workspace: w, job: j, tracker: tracker}}
	if tracker.Begun() {
		return watch, nil
	}
	// Only the tracker that has missed those changes could still have found them.
	w.copy.isPartial = w.copy.isPartial || checkpoint.ChangesBehind
	if j.Resumes != nil && checkpoint.Files.Head != nil {
		watch.unreadable = resumeTracking(ctx, j, tracker)
		return watch, nil
	}
	isNew := checkpoint.Files.Head == nil && !checkpoint.Unsaved
	tree, err := tracker.Shadow.Scan().Tree(ctx)
	switch {
	case err != nil && isNew:
		return nil, job.Errorf(job.WorkspaceError, "git cannot read the copy of %s, so no change could be applied: %v", j.Key.Origin, err)
	case err != nil:
		watch.unreadable = err // The agent may mend that.
	default:
		tracker.BeginAt(tree)
	}
	if isNew {
		watch.headCommit = tracker.Shadow.Head(ctx)
	}
	return watch, nil
}

func (c copyWatch) Save(ctx context.Context, checkpoint job.Checkpoint, ranTools bool) (Saved, error) {
	checkpoint.BaseCommit = cmp.Or(checkpoint.BaseCommit, c.headCommit)
	saved, err := c.privateWatch.Save(ctx, checkpoint, ranTools)
	isPartial := c.workspace.copy.isPartial
	saved.Checkpoint.ChangesBehind = isPartial || saved.Changes == nil
	if isPartial && saved.Changes != nil {
		saved.Changes.Partial = true
		c.job.Note("The changes of an earlier turn are in no diff, so the copy cannot be applied: export it instead.")
	}
	return saved, err
}

func (c copyWatch) SaveStep(ctx context.Context, checkpoint job.Checkpoint, ranTools bool) (Saved, error) {
	defer c.asStep()()
	return c.Save(ctx, checkpoint, ranTools)
}

// SaveChanges leaves the files to git alone, since none of them is to be stored.
func (c copyWatch) SaveChanges(ctx context.Context, checkpoint job.Checkpoint, ranTools bool) (Saved, error) {
	checkpoint.BaseCommit = cmp.Or(c.headCommit, checkpoint.BaseCommit)
	set := &diff.Set{}
	var err error
	if ranTools {
		gitScan := c.tracker.Shadow.Scan()
		set, err = c.tracker.Record(ctx, c.job.diffOptions(), gitScan)
		if err == nil {
			c.noteUnseen(ctx, gitScan, set, diff.Paths(set.Turn))
		}
	}
	return withChanges(Saved{Checkpoint: checkpoint}, c.job, c.tracker, set), err
}
