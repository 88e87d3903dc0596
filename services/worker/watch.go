package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/diff"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/git"
)

// A model takes longer than this to call its first tool, and a turn that ends sooner pays nothing.
const snapshotDelay = 100 * time.Millisecond

// where says how git may look at the turn's folder.
func (t *turn) where() git.Where {
	settings, folder := t.key.Launcher.Settings, t.resident.folder
	where := git.Where{Dir: t.key.Directory, State: folder.Shadow(), Confine: settings.Isolation == config.IsolateContext}
	switch {
	case where.Dir == "":
		where.Dir, where.Within = folder.Work(), folder.Work()
	case where.Confine:
		where.Within = config.RealPath(cmp.Or(settings.Workdir, where.Dir))
	}
	return where
}

// watchFolder begins to watch a folder of the user's. End returns what has changed in it since,
// or nil if that cannot be known.
func (t *turn) watchFolder(ctx context.Context) (end func(ctx context.Context, ranTools bool) *diff.Set) {
	if t.key.Directory == "" {
		return func(context.Context, bool) *diff.Set { return nil }
	}
	_, err := t.where().FindTop()
	leave, stopLooking := func() bool { return false }, func() {}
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
		var changes diff.Set
		if err == nil && writes && ranTools {
			changes, err = t.lookAfter(ctx)
		}
		if err == nil {
			return &changes
		}
		if t.resident.shadow = nil; !errors.Is(err, git.ErrNoRepository) {
			t.notes = append(t.notes, fmt.Sprintf("The changed files are not known: %v.", err))
		}
		return nil
	}
}

// lookBefore takes the snapshot that the turn is measured against. After the first, that is done
// while the model thinks; if a tool is quicker, the last turn's stays, with the user's edits since counted in.
func (t *turn) lookBefore(ctx context.Context) (stop func(), err error) {
	r := t.resident
	if r.shadow == nil {
		if r.shadow, err = git.NewShadow(t.key.Launcher.Settings, t.where()); err == nil {
			r.snapshot, err = r.shadow.Snapshot(ctx)
		}
		if err == nil && t.memory.BaseCommit == "" {
			t.memory.BaseCommit, _ = r.shadow.Ask(ctx, "rev-parse", "--verify", "--quiet", "HEAD") // a new repository has none
		}
		return func() {}, err
	}
	done := make(chan struct{})
	later := time.AfterFunc(snapshotDelay, func() {
		defer close(done)
		if snapshot, err := r.shadow.Snapshot(context.WithoutCancel(ctx)); err == nil && !t.calledTool.Load() {
			r.snapshot = snapshot
		}
	})
	return func() {
		if !later.Stop() {
			<-done
		}
	}, nil
}

func (t *turn) lookAfter(ctx context.Context) (changes diff.Set, err error) {
	r, before := t.resident, t.resident.snapshot
	if r.snapshot, err = r.shadow.Snapshot(ctx); err != nil {
		return changes, err
	}
	return r.shadow.Changes(ctx, before, r.snapshot, t.diffLimit())
}
