package workspace

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/services/worker/bases"
	"github.com/agentshim/agentshim/services/worker/git"
)

// maxCheckoutWait bounds a restore's wait for a checkout, since the store has the same files.
const maxCheckoutWait = 5 * time.Minute

var errRemoteSlow = errors.New("the remote took too long")

// restorer brings a private workspace's files to a checkpoint. The quickest way is to lay the conversation's own changes over
// a checkout of its bases. The way that always works is to take everything from the store.
type restorer struct {
	*Workspace
	job        Job
	checkpoint job.Checkpoint
	// setsUp says that a new checkout gets its set-up.
	setsUp bool
}

// restoredFiles says how the files were restored.
type restoredFiles struct {
	// ontoCheckout says that the stored changes were laid over a checkout. Only then is changed known: the paths of those changes.
	ontoCheckout bool
	changed      []string
	// refreshable are the bases whose history may be incomplete only because nobody has asked their remotes.
	refreshable []job.Mount
}

func (r restorer) restore(ctx context.Context, wasCurrent bool) (restoredFiles, error) {
	if hasUnstoredBase(r.checkpoint) {
		return restoredFiles{ontoCheckout: true}, r.beginAgain(ctx)
	}
	restored := restoredFiles{ontoCheckout: r.getCheckout(ctx), refreshable: r.checkpoint.Bases}
	r.unused = false
	var err error
	if restored.ontoCheckout {
		restored.changed, err = r.applyChanges(ctx)
	} else {
		restored.refreshable, err = r.restoreFromStore(ctx, wasCurrent)
	}
	if errors.Is(err, blob.ErrDamaged) {
		r.withdrawDamaged(ctx, r.job, r.checkpoint.Bases)
	}
	if err != nil {
		return restoredFiles{}, err
	}
	return restored, r.mendHistory(ctx, restored)
}

// beginAgain checks the bases out for a conversation whose files were lost before any of them could be stored.
func (r restorer) beginAgain(ctx context.Context) error {
	heads := r.baseHeads()
	// The remote knows the branch, which is still right if it has not moved.
	if current, err := r.job.Resolve(ctx); err == nil {
		for i, head := range current {
			if head.Commit == heads[i].Commit {
				heads[i] = head
			}
		}
	}
	checking, cancel := r.job.withTimeout(ctx)
	defer cancel()
	if err := r.checkOut(checking, r.job, heads); err != nil {
		return err
	}
	for i, c := range r.checkouts {
		if base := r.checkpoint.Bases[i].Base; c.Head.Commit != base.Commit {
			return job.Errorf(job.SessionLost, "this conversation's files were never stored, and %s no longer has the commit %s "+
				"that they began with: use another context_id", base.Repo, base.Commit)
		}
	}
	if err := r.finishCheckout(ctx); err != nil {
		return err
	}
	r.unused = false
	if r.job.canChangeFiles() {
		r.notices = append(r.notices,
			"Your earlier changes to the workspace were lost before they could be stored. It is a fresh checkout again.")
	}
	r.restartTracker(r.checkpoint)
	return nil
}

func (r restorer) baseHeads() []git.Head {
	var heads []git.Head
	for _, mount := range r.checkpoint.Bases {
		heads = append(heads, bases.HeadOf(mount.Base))
	}
	return heads
}

// getCheckout reports whether it could make the workspace a pristine checkout of the bases.
// It does not try in a directory that an earlier turn has left, since most files there are right already.
func (r restorer) getCheckout(ctx context.Context) bool {
	if len(r.checkpoint.Bases) == 0 || !r.unused && !isEmptyDir(r.dir.Work()) {
		return false
	}
	if r.CanRestore(r.checkpoint) && r.movePrepared(ctx) == nil && r.isCheckoutOf(r.checkpoint.Bases) {
		return true
	}
	if err := r.checkOutBases(ctx); err != nil {
		slog.InfoContext(ctx, "a workspace is restored from the store alone", "cause", job.AsError(err, job.WorkspaceError).Code)
		return false
	}
	return true
}

// movePrepared moves those repositories of a prepared workspace that are not at their bases.
func (r restorer) movePrepared(ctx context.Context) error {
	heads := r.Heads()
	for i, mount := range r.checkpoint.Bases {
		if r.checkouts[i].Key != mount.Base.Key {
			heads[i] = bases.HeadOf(mount.Base)
		}
	}
	_, err := r.CatchUp(ctx, r.job, heads)
	return err
}

func (r restorer) checkOutBases(ctx context.Context) error {
	checking, cancel := context.WithTimeoutCause(ctx, maxCheckoutWait, errRemoteSlow)
	defer cancel()
	if err := r.checkOut(checking, r.job, r.baseHeads()); err != nil {
		return errors.Join(err, emptyDir(r.dir.History())) // What is there may be half written.
	}
	if !r.isCheckoutOf(r.checkpoint.Bases) {
		return errors.New("the remote no longer gives the same files")
	}
	return r.finishCheckout(ctx)
}

func (r restorer) finishCheckout(ctx context.Context) error {
	if r.setsUp {
		return r.setUpPristine(ctx, r.job)
	}
	return r.files.MarkPristine(ctx)
}

// applyChanges lays the conversation's changes over a pristine checkout, and returns their paths.
func (r restorer) applyChanges(ctx context.Context) ([]string, error) {
	changed, err := r.files.Apply(ctx, layersOf(r.checkpoint))
	r.restartTracker(r.checkpoint)
	return append([]string{}, changed...), err // nil would say that they are not known.
}

// restoreFromStore rewrites the files that differ. It gives each repository what history the worker has or can fetch, and at
// least the objects of its base. It returns the bases that did not need those.
func (r restorer) restoreFromStore(ctx context.Context, wasCurrent bool) (linked []job.Mount, err error) {
	r.forgetCheckouts()
	if err := r.files.Restore(ctx, layersOf(r.checkpoint), wasCurrent); err != nil || wasCurrent {
		return nil, err
	}
	for _, mount := range r.checkpoint.Bases {
		place := r.dir.place(mount.Path)
		if hasCommit, err := r.job.Remotes.LinkHistory(ctx, mount.Base, place); hasCommit && err == nil {
			linked = append(linked, mount)
			continue
		}
		if err := bases.RestoreObjects(ctx, r.blobs, mount.Base, place.History); err != nil {
			return nil, err
		}
	}
	return linked, nil
}

// mendHistory makes the repositories whole with the history that is here, and tells both the caller and the agent what is not.
func (r restorer) mendHistory(ctx context.Context, restored restoredFiles) error {
	if len(r.checkpoint.Bases) == 0 && r.copy == nil {
		return nil
	}
	keeper, err := r.standaloneFor(r.job, r.checkpoint)
	if err != nil {
		return err
	}
	changed := restored.changed
	if changed == nil {
		if changed, err = r.pathsInGitFolders(ctx); err != nil {
			return err
		}
	}
	notes, err := keeper.Mend(ctx, r.checkpoint.Bases, changed, func() {
		// What this worker has of a repository may be older than the conversation.
		for _, mount := range restored.refreshable {
			_ = r.job.Remotes.RefreshHistory(ctx, mount.Base, r.dir.place(mount.Path)) // Mend does without what is still missing.
		}
	})
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err != nil {
		// The agent may have broken the repository, and the files are all there.
		notes = append(notes, "git's history could not be restored in full: "+err.Error()+".")
	}
	for _, note := range notes {
		r.tellBoth(r.job, note)
	}
	return nil
}

// pathsInGitFolders lists the stored paths by which Keeper.Mend finds the repositories that the agent has moved or copied.
func (r restorer) pathsInGitFolders(ctx context.Context) ([]string, error) {
	var paths []string
	err := snapshot.Walk(ctx, r.blobs, layersOf(r.checkpoint), func(file *snapshot.File) error {
		if strings.Contains(file.Path, "/objects/info/") {
			paths = append(paths, file.Path)
		}
		return nil
	})
	return paths, err
}
