package workspace

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentshim/agentshim/services/worker/git/shadow"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/services/worker/changes"
	"github.com/agentshim/agentshim/services/worker/panics"
)

// baselineDelay is how long a turn runs before the user's directory is read again. A model takes longer than this to
// call its first tool, and a turn that ends sooner pays nothing.
const baselineDelay = 100 * time.Millisecond

// userDirWatch is the Watch of a user's directory. Its files are never stored. Others change them between turns, so each
// turn is measured from a baseline of its own.
type userDirWatch struct {
	workspace *Workspace
	job       Job
	// err, if set, is why the changes cannot be known.
	err error
	// headCommit is set if this watch has begun the tracking, and is the commit that was checked out then.
	headCommit string
	calledTool atomic.Bool
	// endBaseline cancels or waits for the baseline that is taken in the background.
	endBaseline func()
	// leave takes the turn off the list of Writers, and reports whether another could write here meanwhile.
	leave func() (overlapped bool)
}

func watchUserDir(ctx context.Context, w *Workspace, j Job, checkpoint job.Checkpoint) Watch {
	watch := &userDirWatch{
		workspace:   w,
		job:         j,
		endBaseline: func() {},
		leave:       func() bool { return false },
	}
	_, watch.err = w.gitView(j.settings()).FindTop()
	if j.MayWrite() {
		watch.leave = j.Writers.enter(w.userDir)
	}
	if j.MayWrite() && watch.err == nil {
		watch.err = watch.takeBaseline(ctx, checkpoint)
	}
	if watch.err != nil {
		w.tracker = nil // The next turn begins afresh.
	}
	return watch
}

// takeBaseline reads the files that the turn is measured from. Only a new tracker makes the turn wait for that.
func (u *userDirWatch) takeBaseline(ctx context.Context, checkpoint job.Checkpoint) error {
	tracker, err := u.workspace.trackerFor(u.job, checkpoint)
	if err != nil {
		return err
	}
	if step := u.job.Resumes; step != nil && (step.Start != "" || step.Changes != nil) {
		return resumeTracking(ctx, u.job, tracker)
	}
	if tracker.Begun() {
		u.endBaseline = refreshBaseline(context.WithoutCancel(ctx), tracker, u.calledTool.Load)
		return nil
	}
	tree, err := tracker.Shadow.Scan().Tree(ctx)
	tracker.BeginAt(tree)
	if checkpoint.BaseCommit == "" {
		u.headCommit = tracker.Shadow.Head(ctx)
	}
	return err
}

// refreshBaseline reads the files again while the model thinks. If that fails or a tool is quicker, the last turn's end
// stays the baseline, and the user's edits since then count as this turn's. The tracker may be used once end has returned.
func refreshBaseline(ctx context.Context, tracker *changes.Tracker, calledTool func() bool) (end func()) {
	done := make(chan struct{})
	timer := time.AfterFunc(baselineDelay, func() {
		defer close(done)
		_ = panics.Catch(func() error {
			tree, err := tracker.Shadow.Scan().Tree(ctx)
			if err == nil && !calledTool() {
				tracker.BeginAt(tree)
			}
			return err
		})
	})
	return sync.OnceFunc(func() {
		if !timer.Stop() {
			<-done
		}
	})
}

func (u *userDirWatch) Observe(event job.Event) {
	if event.Kind == job.EventToolCall {
		u.calledTool.Store(true)
	}
}

func (u *userDirWatch) Close() {
	u.endBaseline()
	u.leave()
}

func (u *userDirWatch) Save(ctx context.Context, checkpoint job.Checkpoint, ranTools bool) (Saved, error) {
	return u.SaveChanges(ctx, checkpoint, ranTools)
}

func (u *userDirWatch) Locate(ctx context.Context) (start, head string) {
	u.endBaseline()
	tracker := u.workspace.tracker
	if tracker == nil || !u.job.MayWrite() {
		return "", ""
	}
	return tracker.TurnStart(), tracker.Shadow.Head(ctx)
}

// SaveStep never fails either. If git cannot read the files now, it may at the next step.
func (u *userDirWatch) SaveStep(ctx context.Context, checkpoint job.Checkpoint, ranTools bool) (Saved, error) {
	u.endBaseline()
	j := u.job.forStep()
	checkpoint.BaseCommit = cmp.Or(checkpoint.BaseCommit, u.headCommit)
	set, _ := u.recordChanges(ctx, j, ranTools)
	return withChanges(Saved{Checkpoint: checkpoint}, j, u.workspace.tracker, set), nil
}

// SaveChanges never fails, since the user's directory itself keeps the work.
func (u *userDirWatch) SaveChanges(ctx context.Context, checkpoint job.Checkpoint, ranTools bool) (Saved, error) {
	u.endBaseline()
	if overlapped := u.leave(); overlapped {
		u.job.Note("Another agent could write in this folder during the turn, so some changes may be its.")
	}
	checkpoint.BaseCommit = cmp.Or(checkpoint.BaseCommit, u.headCommit)
	set, err := u.recordChanges(ctx, u.job, ranTools)
	if err != nil {
		u.workspace.tracker = nil // The next turn begins afresh.
		if !errors.Is(err, shadow.ErrNoRepository) {
			noteUnknownChanges(u.job, err)
		}
	}
	return withChanges(Saved{Checkpoint: checkpoint}, u.job, u.workspace.tracker, set), nil
}

func (u *userDirWatch) recordChanges(ctx context.Context, j Job, ranTools bool) (*diff.Set, error) {
	if u.err != nil {
		return nil, u.err
	}
	if !ranTools || !u.job.MayWrite() {
		return &diff.Set{}, nil
	}
	tracker := u.workspace.tracker
	gitScan := tracker.Shadow.Scan()
	set, err := tracker.Record(ctx, j.diffOptions(), gitScan)
	if err != nil || j.isStep {
		return set, err
	}
	noteFiltered(ctx, u.job, gitScan, set.Turn)
	if tracker.Shadow.HasSubmodules() {
		noteDirtySubmodules(ctx, u.job, gitScan, nil)
	}
	return set, nil
}
