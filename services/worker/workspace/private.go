package workspace

import (
	"context"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/services/worker/changes"
	"github.com/agentshim/agentshim/services/worker/git"
	"github.com/agentshim/agentshim/services/worker/panics"
)

// maxLeftOut bounds the folders that a checkpoint names as not stored.
const maxLeftOut = 20

// privateWatch is the Watch of a private workspace. Only the agent writes there, so each turn is measured from where
// the last one ended.
type privateWatch struct {
	job     Job
	files   *snapshot.Tree
	tracker *changes.Tracker
}

func watchPrivate(ctx context.Context, w *Workspace, j Job, checkpoint job.Checkpoint) (Watch, error) {
	tracker, err := w.trackerFor(j, checkpoint)
	if err != nil {
		return nil, err
	}
	watch := privateWatch{job: j, files: w.files, tracker: tracker}
	if tracker.Begun() {
		return watch, nil
	}
	if err := ignoreEarlierSetupOutput(ctx, j, tracker, checkpoint); err != nil {
		return nil, err
	}
	isEmpty := checkpoint.BaseCommit == "" && checkpoint.Files.Head == nil && !checkpoint.Unsaved
	isFreshClone := checkpoint.Tree != "" && checkpoint.Tree == checkpoint.BaseCommit
	if isEmpty || isFreshClone {
		tracker.BeginAt(checkpoint.BaseCommit)
		return watch, nil
	}
	// If git cannot read the files now, the agent may mend that. The end of the turn reports it if it has not.
	_ = tracker.Begin(ctx, j.diffOptions(checkpoint), checkpoint.Tree)
	return watch, nil
}

func (privateWatch) Observe(job.Event) {}

func (privateWatch) Close() {}

// Save stores the files and the changes side by side, and each of them even if the other fails.
func (p privateWatch) Save(ctx context.Context, checkpoint job.Checkpoint, ranTools bool) (Saved, error) {
	saved := Saved{Checkpoint: checkpoint}
	if !ranTools && p.isStored(checkpoint) {
		return withChanges(saved, p.job, p.tracker, &diff.Set{}), nil
	}
	saved.Checkpoint.Tree = "" // It is known again once both are stored.
	gitScan := p.tracker.Shadow.Scan()
	scan, err := scanFiles(ctx, p.files, gitScan)
	if err != nil {
		return saved, err
	}
	defer scan.Close()
	changed := scan.Changed()

	var filesErr error
	var saving sync.WaitGroup
	saving.Go(func() {
		filesErr = panics.Catch(func() (err error) {
			saved, err = saveFiles(ctx, scan, saved.Checkpoint)
			return err
		})
	})
	set, changesErr := p.recordChanges(ctx, checkpoint, gitScan, changed)
	saving.Wait()

	saved = withChanges(saved, p.job, p.tracker, set)
	switch {
	case changesErr != nil:
		noteUnknownChanges(p.job, changesErr)
	case filesErr == nil:
		saved.Checkpoint.Tree = p.tracker.Tree()
		saved.Checkpoint.SetUpIgnored = true
	}
	return saved, filesErr
}

// SaveChanges fails if the changes cannot be stored, since they are all that such a job leaves.
func (p privateWatch) SaveChanges(ctx context.Context, checkpoint job.Checkpoint, ranTools bool) (Saved, error) {
	saved := Saved{Checkpoint: checkpoint}
	if !ranTools && p.isStored(checkpoint) {
		return withChanges(saved, p.job, p.tracker, &diff.Set{}), nil
	}
	gitScan := p.tracker.Shadow.Scan()
	scan, err := scanFiles(ctx, p.files, gitScan)
	if err != nil {
		return saved, err
	}
	defer scan.Close()
	set, err := p.recordChanges(ctx, checkpoint, gitScan, scan.Changed())
	return withChanges(saved, p.job, p.tracker, set), err
}

// isStored reports whether the files and the changes were all stored when the turn began.
func (p privateWatch) isStored(checkpoint job.Checkpoint) bool {
	isNewCheckout := len(checkpoint.Bases) > 0 && checkpoint.Files.Head == nil
	return !checkpoint.Unsaved && !isNewCheckout && p.tracker.UpToDate()
}

// recordChanges stores the turn's change set. It runs git only if a scan has found changed paths, or the tracker is behind.
func (p privateWatch) recordChanges(
	ctx context.Context, checkpoint job.Checkpoint, gitScan *git.Scan, changed []string,
) (*diff.Set, error) {
	if len(changed) == 0 && p.tracker.UpToDate() {
		return &diff.Set{}, nil
	}
	var set *diff.Set
	err := panics.Catch(func() error {
		recorded, err := p.tracker.Record(ctx, p.job.diffOptions(checkpoint), gitScan)
		if err != nil {
			return err
		}
		noteFiltered(ctx, p.job, gitScan, recorded.Turn)
		if p.tracker.Shadow.InNestedRepository(changed) {
			noteDirtySubmodules(ctx, p.job, gitScan, changed)
		}
		set = recorded
		return nil
	})
	return set, err
}

// scanFiles walks a private workspace. It leaves out no folder that holds something which git would track.
func scanFiles(ctx context.Context, files *snapshot.Tree, gitScan *git.Scan) (*snapshot.Scan, error) {
	return files.Scan(ctx, func(dir string) bool { return gitScan.Tracks(ctx, dir) })
}

// saveFiles stores what a scan has found. With an error, it returns the checkpoint unchanged.
func saveFiles(ctx context.Context, scan *snapshot.Scan, checkpoint job.Checkpoint) (Saved, error) {
	stored, err := scan.Save(ctx, snapshot.Layers{Bases: checkpoint.Bases, Chain: checkpoint.Files})
	if err != nil {
		return Saved{Checkpoint: checkpoint}, err
	}
	// Nobody needs to be told of a cache, which comes back by itself.
	leftOut := slices.DeleteFunc(scan.LeftOut, func(dir string) bool { return strings.Contains(path.Base(dir), "cache") })
	checkpoint.Files = stored.Chain
	checkpoint.LeftOut = firstN(leftOut, maxLeftOut)
	return Saved{Checkpoint: checkpoint, Bytes: stored.Bytes}, nil
}
