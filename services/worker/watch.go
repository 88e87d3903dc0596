package worker

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/services/worker/changes"
	"github.com/agentshim/agentshim/services/worker/git"
)

// A model takes longer than this to call its first tool, and a turn that ends sooner pays nothing.
const snapshotDelay = 100 * time.Millisecond

// where says how git may look at the turn's folder.
func (t *turn) where() git.Where {
	settings := t.key.Launcher.Settings
	folder := t.resident.folder
	where := git.Where{Dir: t.key.Directory, State: folder.Shadow(), Confine: settings.Isolation == config.IsolateContext}
	where.LeaveOut = settings.LeaveOut
	where.HomeEnv = map[string]string{"HOME": settings.Home(), "XDG_CONFIG_HOME": settings.Env["XDG_CONFIG_HOME"]}
	if where.Confine {
		where.HomeEnv = map[string]string{"HOME": folder.Home()}
	}
	switch {
	case where.Dir == "":
		where.Dir = folder.Work()
		where.Within = folder.Work()
		where.Private = true
		where.Base = t.memory.BaseCommit
	case where.Confine:
		where.Within = config.RealPath(cmp.Or(settings.Workdir, where.Dir))
	}
	return where
}

// follow gives the resident a tracker for its files, if it has none.
func (t *turn) follow() error {
	r := t.resident
	if r.tracker != nil {
		return nil
	}
	where := t.where()
	shadow, err := git.NewShadow(t.key.Launcher.Settings, where)
	if err != nil {
		return job.AsError(err, job.WorkspaceError)
	}
	owner := broker.ChangesOwner(t.claim.Conversation.UID)
	if t.claim.Conversation.OneShot {
		owner = t.claim.Job.UID // the changes go with the job
	}
	r.tracker = &changes.Tracker{
		Shadow:  shadow,
		Blobs:   t.worker.Blobs,
		Owner:   owner,
		Private: where.Private,
		Base:    where.Base,
		Chain:   t.memory.Changes,
	}
	return nil
}

func (t *turn) changeSource() changes.Source {
	return changes.Source{
		Limit: int64(t.key.Launcher.Settings.MaxDiffMB) << 20,
		FetchBase: func(ctx context.Context, into *git.Shadow) error {
			return t.remotes().FetchBase(ctx, job.Source{Repo: t.source().Repo, Ref: t.memory.BaseCommit}, into)
		},
	}
}

// watchWorkspace has the tracker learn what a private workspace holds before the turn, if it does not know.
func (t *turn) watchWorkspace(ctx context.Context) error {
	if t.claim.Job.Request.Kind == job.KindReview {
		t.resident.workspace = nil // nothing can change, and nothing is kept
	}
	if t.resident.workspace == nil {
		return nil
	}
	if err := t.follow(); err != nil {
		return err
	}
	if t.resident.tracker.Begun() {
		return nil
	}
	if err := t.ignoreEarlierSetUpOutput(ctx); err != nil {
		return err
	}
	// If git cannot read the files now, the agent may mend that, and the end of the turn says if it has not.
	_ = t.beginTracking(ctx)
	return nil
}

func (t *turn) beginTracking(ctx context.Context) error {
	tracker := t.resident.tracker
	memory := t.memory
	isEmpty := memory.BaseCommit == "" && memory.Files.Head == nil && !memory.Unsaved
	isFreshClone := memory.Tree != "" && memory.Tree == memory.BaseCommit
	if isEmpty || isFreshClone {
		tracker.BeginAt(memory.BaseCommit)
		return nil
	}
	return tracker.Begin(ctx, t.changeSource(), memory.Tree)
}

// watchFolder begins to watch a folder of the user's. End returns what has changed in it since,
// or nil if that cannot be known.
func (t *turn) watchFolder(ctx context.Context) (end func(ctx context.Context, ranTools bool) *diff.Set) {
	if t.key.Directory == "" {
		if err := t.watchWorkspace(ctx); err != nil {
			t.stop(err)
		}
		return func(context.Context, bool) *diff.Set { return nil }
	}
	_, err := t.where().FindTop()
	leave := func() bool { return false }
	stopLooking := func() {}
	writes := t.key.Permission != job.Read
	if writes {
		leave = t.worker.Writers.Enter(t.key.Directory)
	}
	if writes && err == nil {
		stopLooking, err = t.lookBefore(ctx)
	}
	return func(ctx context.Context, ranTools bool) *diff.Set {
		stopLooking()
		if leave() {
			t.notes = append(t.notes, "Another agent could write in this folder during the turn, so some changes may be its.")
		}
		set := &diff.Set{}
		if err == nil && writes && ranTools {
			set, err = t.lookAfter(ctx)
		}
		if err == nil {
			return set
		}
		t.resident.tracker = nil
		if !errors.Is(err, git.ErrNoRepository) {
			t.noteUnknownChanges(err)
		}
		return nil
	}
}

// lookBefore takes the snapshot that the turn is measured against. After the first, that is done
// while the model thinks; if a tool is quicker, the last turn's stays, with the user's edits since counted in.
func (t *turn) lookBefore(ctx context.Context) (stop func(), err error) {
	if err := t.follow(); err != nil {
		return func() {}, err
	}
	tracker := t.resident.tracker
	if !tracker.Begun() {
		tree, err := tracker.Shadow.Look().Tree(ctx)
		tracker.BeginAt(tree)
		if t.memory.BaseCommit == "" {
			t.memory.BaseCommit = tracker.Shadow.Head(ctx)
		}
		return func() {}, err
	}
	done := make(chan struct{})
	later := time.AfterFunc(snapshotDelay, func() {
		defer close(done)
		_ = recovered(func() error { // if it fails, the last turn's stays too
			tree, err := tracker.Shadow.Look().Tree(context.WithoutCancel(ctx))
			if err == nil && !t.calledTool.Load() {
				tracker.BeginAt(tree)
			}
			return err
		})
	})
	return func() {
		if !later.Stop() {
			<-done
		}
	}, nil
}

func (t *turn) lookAfter(ctx context.Context) (*diff.Set, error) {
	tracker := t.resident.tracker
	look := tracker.Shadow.Look()
	set, err := tracker.Record(ctx, t.changeSource(), look)
	if err != nil {
		return nil, err
	}
	t.noteFiltered(ctx, look, set.Turn)
	if tracker.Shadow.HasSubmodules() {
		t.noteDirtySubmodules(ctx, look, nil)
	}
	return set, nil
}
