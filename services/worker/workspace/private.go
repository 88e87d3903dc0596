package workspace

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/agentshim/agentshim/services/worker/git/shadow"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/services/worker/bases"
	"github.com/agentshim/agentshim/services/worker/changes"
	"github.com/agentshim/agentshim/services/worker/panics"
)

// privateWatch is the Watch of a private workspace. Only the agent writes there, so each turn is measured from where
// the last one ended.
type privateWatch struct {
	workspace *Workspace
	job       Job
	tracker   *changes.Tracker
	// bases is nil unless the workspace's bases are being stored.
	bases *bases.Pending
	// unreadable, if set, is why git could not read a copy before the turn. It has no base to measure from instead.
	unreadable error
	// changedInSteps are the paths that the turn's steps have stored.
	changedInSteps []string
}

func watchPrivate(ctx context.Context, w *Workspace, j Job, checkpoint job.Checkpoint) (Watch, error) {
	tracker, err := w.trackerFor(j, checkpoint)
	if err != nil {
		return nil, err
	}
	if !tracker.Begun() {
		if err := beginTracking(ctx, j, tracker, checkpoint); err != nil {
			return nil, err
		}
	}
	watch := &privateWatch{workspace: w, job: j, tracker: tracker}
	if !j.OneShot {
		watch.bases = w.startStoringBases(ctx, j, checkpoint)
	}
	return watch, nil
}

// beginTracking has the tracker measure the next turn from the files as they are.
func beginTracking(ctx context.Context, j Job, tracker *changes.Tracker, checkpoint job.Checkpoint) error {
	if err := ignoreEarlierSetupOutput(ctx, j, tracker, checkpoint); err != nil {
		return err
	}
	// If git cannot read the files now, the agent may mend that. The end of the turn reports it if it has not.
	if j.Resumes != nil {
		_ = resumeTracking(ctx, j, tracker)
		return nil
	}
	isEmpty := len(j.Mounts(checkpoint)) == 0 && checkpoint.Files.Head == nil && !checkpoint.Unsaved
	isUnchanged := checkpoint.Tree != "" && checkpoint.Tree == checkpoint.BaseCommit
	if isEmpty || isUnchanged {
		tracker.BeginAtBase()
		return nil
	}
	_ = tracker.Begin(ctx, j.diffOptions(), checkpoint.Tree)
	return nil
}

func (*privateWatch) Observe(job.Event) {}

func (p *privateWatch) Close() {
	if p.bases != nil {
		p.bases.Close()
	}
}

func (p *privateWatch) Locate(context.Context) (start, head string) { return p.tracker.TurnStart(), "" }

func (p *privateWatch) SaveStep(ctx context.Context, checkpoint job.Checkpoint, ranTools bool) (Saved, error) {
	defer p.asStep()()
	return p.Save(ctx, checkpoint, ranTools)
}

// asStep makes the saves those of a step, until undo is called.
func (p *privateWatch) asStep() (undo func()) {
	own := p.job
	p.job = own.forStep()
	return func() { p.job = own }
}

// Save stores the files and the changes side by side, and each of them even if the other fails.
func (p *privateWatch) Save(ctx context.Context, checkpoint job.Checkpoint, ranTools bool) (Saved, error) {
	saved := Saved{Checkpoint: checkpoint}
	if !ranTools && p.isStored(checkpoint) && p.bases == nil {
		return withChanges(saved, p.job, p.tracker, &diff.Set{}), nil
	}
	saved.Checkpoint.Tree = "" // It is known again once both are stored.
	unsaved := saved.Checkpoint
	gitScan := p.tracker.Shadow.Scan()
	scan, err := p.scanStandalone(ctx, checkpoint, gitScan)
	if err != nil {
		return saved, err
	}
	defer scan.Close()
	changed := scan.Changed()

	var filesErr error
	var saving sync.WaitGroup
	saving.Go(func() {
		filesErr = panics.Catch(func() (err error) {
			saved, err = p.saveOnBases(ctx, scan, saved.Checkpoint)
			return err
		})
	})
	set, changesErr := p.recordChanges(ctx, checkpoint, gitScan, changed)
	saving.Wait()
	if errors.Is(filesErr, errOtherBases) {
		saved, filesErr = p.saveByContent(ctx, gitScan, saved.Checkpoint)
	}
	if filesErr != nil {
		// Bases count only together with the files on top of them, which include git's own.
		saved = Saved{Checkpoint: unsaved}
	}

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

// errOtherBases means that the stamps of a fresh checkout cannot be trusted to describe the bases that were stored.
var errOtherBases = errors.New("the files may differ from their bases")

// saveOnBases waits for the bases, if this turn has to store them, and then stores what the scan has found.
// With errOtherBases, the result has the stored bases.
func (p *privateWatch) saveOnBases(ctx context.Context, scan *snapshot.Scan, checkpoint job.Checkpoint) (Saved, error) {
	if !hasUnstoredBase(checkpoint) {
		return p.saveFiles(ctx, scan, checkpoint)
	}
	pending := p.bases
	p.bases = nil
	if pending == nil {
		pending = p.workspace.startStoringBases(ctx, p.job, checkpoint)
	}
	defer pending.Close()
	checkpoint, err := awaitBases(ctx, p.job, pending, checkpoint)
	if err != nil {
		return Saved{}, err
	}
	if !p.workspace.isCheckoutOf(checkpoint.Bases) {
		return Saved{Checkpoint: checkpoint}, errOtherBases
	}
	return p.saveFiles(ctx, scan, checkpoint)
}

// saveByContent reads every file to find those that differ from the bases, and stores them.
func (p *privateWatch) saveByContent(ctx context.Context, gitScan *shadow.Scan, checkpoint job.Checkpoint) (Saved, error) {
	if err := p.workspace.files.Compare(ctx, layersOf(checkpoint)); err != nil {
		return Saved{}, err
	}
	scan, err := scanFiles(ctx, p.workspace.files, gitScan)
	if err != nil {
		return Saved{}, err
	}
	defer scan.Close()
	return p.saveFiles(ctx, scan, checkpoint)
}

// SaveChanges fails if the changes cannot be stored, since they are all that such a job leaves.
func (p *privateWatch) SaveChanges(ctx context.Context, checkpoint job.Checkpoint, ranTools bool) (Saved, error) {
	saved := Saved{Checkpoint: checkpoint}
	if !ranTools && p.isStored(checkpoint) {
		return withChanges(saved, p.job, p.tracker, &diff.Set{}), nil
	}
	gitScan := p.tracker.Shadow.Scan()
	scan, err := scanFiles(ctx, p.workspace.files, gitScan)
	if err != nil {
		return saved, err
	}
	defer scan.Close()
	set, err := p.recordChanges(ctx, checkpoint, gitScan, scan.Changed())
	return withChanges(saved, p.job, p.tracker, set), err
}

// isStored reports whether the files and the changes were all stored when the turn began.
func (p *privateWatch) isStored(checkpoint job.Checkpoint) bool {
	isNewCopy := p.workspace.copy != nil && checkpoint.Files.Head == nil
	return !checkpoint.Unsaved && !isNewCopy && p.tracker.UpToDate()
}

// recordChanges stores the turn's change set. changed has the paths that differ from the stored files, which are all
// that git has to look at if the turn began with those.
func (p *privateWatch) recordChanges(ctx context.Context, began job.Checkpoint, gitScan *shadow.Scan, changed []string) (*diff.Set, error) {
	if p.unreadable != nil {
		return nil, p.unreadable
	}
	if p.job.isStep {
		p.changedInSteps = slices.Compact(slices.Sorted(slices.Values(slices.Concat(p.changedInSteps, changed))))
	}
	if p.isStored(began) {
		if len(changed) == 0 && (p.job.isStep || len(p.changedInSteps) == 0) {
			return p.tracker.Unchanged(p.job.diffOptions()), nil
		}
		gitScan.Expect(changed)
	}
	var set *diff.Set
	err := panics.Catch(func() error {
		recorded, err := p.tracker.Record(ctx, p.job.diffOptions(), gitScan)
		if err != nil {
			return err
		}
		if !p.job.isStep {
			p.noteUnseen(ctx, gitScan, recorded, slices.Concat(changed, p.changedInSteps))
		}
		set = recorded
		return nil
	})
	return set, err
}

// noteUnseen tells the caller of what the diff does not show as git would. changed are the paths that may have been touched.
func (p *privateWatch) noteUnseen(ctx context.Context, gitScan *shadow.Scan, set *diff.Set, changed []string) {
	noteFiltered(ctx, p.job, gitScan, set.Turn)
	if p.tracker.Shadow.InNestedRepository(changed) {
		noteDirtySubmodules(ctx, p.job, gitScan, changed)
	}
}

// scanFiles walks a private workspace. It leaves out nothing that git would track.
func scanFiles(ctx context.Context, files *snapshot.Tree, gitScan *shadow.Scan) (*snapshot.Scan, error) {
	return files.Scan(ctx, func(name string) bool { return gitScan.Tracks(ctx, name) })
}

// saveFiles stores what a scan has found.
func (p *privateWatch) saveFiles(ctx context.Context, scan *snapshot.Scan, checkpoint job.Checkpoint) (Saved, error) {
	stored, err := scan.Save(ctx, layersOf(checkpoint))
	if errors.Is(err, blob.ErrDamaged) {
		p.workspace.withdrawDamaged(ctx, p.job, checkpoint.Bases)
	}
	if err != nil {
		return Saved{}, err
	}
	noteDropped(p.job, scan.Dropped, checkpoint.LeftOut)
	checkpoint.Files = stored.Chain
	checkpoint.LeftOut = firstN(missedPaths(scan), maxLeftOut)
	return Saved{Checkpoint: checkpoint, Bytes: stored.Bytes}, nil
}
