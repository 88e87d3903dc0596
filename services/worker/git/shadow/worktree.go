package shadow

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
)

// worktree works out the tree that `git add -A` would give in one work tree. It cannot run that very
// command, which runs git inside each submodule, with that one's config. It has two indexes: the seed is
// a copy of the work tree's own, and the result is the seed with the work tree's files added.
type worktree struct {
	shadow *Shadow
	// state is our git folder for it.
	top, scope, state string
	git               gitcmd.Runner
	// mounts are set for the top of a private workspace, and for that of each of its repositories.
	mounts []job.Mount
	// filters are the names of those that git would run there, and we do not.
	filters []string
	// hasOutsideRules says that the config names a file of ignore rules or attributes, whose changes we would not notice.
	hasOutsideRules bool

	// inputs describes the files that the seed and the rules were read from, and attributes the
	// .gitattributes files that the result was made under.
	inputs, attributes string
	// refreshAt is when the seed is next worth refreshing, or zero if it has been.
	refreshAt time.Time
	// added has each path in which the result differs from the seed, with the seed's version.
	added map[string]diff.Version
	// tree is the result's, or empty if there is no result yet.
	tree string
	// nested are the untracked repositories in the work tree, which the result lacks.
	nested []string
	// isListed says that added and nested were complete at the last snapshot, under rules that inputs describes.
	isListed bool
	// folders are those in the seed, or nil if git has not been asked for them yet.
	folders pathSet
	// bytesRead is the size of the files that git was given since the last pruning.
	bytesRead int64
}

// isRepository is false for the top of a workspace whose repositories lie side by side, even if the agent has made it one.
func (w *worktree) isRepository() bool {
	return isTop(w.top) && !Location{Mounts: w.mounts}.SideBySide()
}

func (w *worktree) seed() string   { return filepath.Join(w.state, "seed") }
func (w *worktree) result() string { return filepath.Join(w.state, "index") }

// snapshot returns the tree without the untracked repositories in it. Unless changed is nil, it has each path that may have
// changed since the last snapshot.
func (w *worktree) snapshot(ctx context.Context, changed []string) (tree string, err error) {
	defer func() {
		w.isListed = err == nil && !w.hasOutsideRules
		if err != nil {
			w.inputs = "" // the indexes may be in any state
		}
	}()
	if err := w.prepare(ctx); err != nil {
		return "", err
	}
	if w.isListed && changed != nil && len(changed) == 0 {
		return w.tree, nil
	}
	list, err := w.listChanges(ctx, w.pathsToList(changed))
	if err != nil {
		return "", err
	}
	attributes := w.describeAttributes(list)
	if w.tree != "" && attributes != w.attributes {
		// Files that are known by their times alone may now be stored in another form.
		w.inputs = ""
		return w.snapshot(ctx, nil)
	}
	w.attributes = attributes
	if err := w.checkLimits(list); err != nil {
		return "", err
	}
	w.nested = list.nested
	err = w.update(ctx, list)
	return w.tree, err
}

// prepare brings the seed and the rules up to date.
func (w *worktree) prepare(ctx context.Context) error {
	if err := w.loadIfChanged(ctx); err != nil {
		return err
	}
	// git reads each file whose times the index lacks, as after a restore, or that is as new as the index, as
	// after a clone. A refresh ends that, once the clock has moved on by the second that git counts in.
	if w.refreshAt.IsZero() || time.Now().Before(w.refreshAt) {
		return nil
	}
	w.refreshAt = time.Time{}
	return w.refresh(ctx)
}

func (w *worktree) loadIfChanged(ctx context.Context) error {
	inputs := w.describeInputs()
	if inputs == w.inputs {
		return nil
	}
	if err := w.load(ctx); err != nil {
		return err
	}
	w.inputs = inputs
	return nil
}

// refresh gives the seed the times of the files that have not changed.
func (w *worktree) refresh(ctx context.Context) error {
	// git-lfs keeps a copy of each file that it reads, and the repository has these already.
	copies := filepath.Join(w.state, "lfs")
	_, err := w.git.WithIndex(w.seed()).Set("lfs.storage", copies).Run(ctx,
		"update-index", "-q", "--unmerged", "--ignore-missing", "--ignore-submodules", "--refresh", "--force-write-index")
	return errors.Join(err, os.RemoveAll(copies))
}

// listChanges is list, without the files that seem changed only because the seed has not been refreshed yet.
// They would all be read in any case, and would count against the limits.
func (w *worktree) listChanges(ctx context.Context, paths []string) (listing, error) {
	const few = 10
	list, err := w.list(ctx, paths)
	if err != nil || w.refreshAt.IsZero() || len(list.add) <= few {
		return list, err
	}
	if err := w.refresh(ctx); err != nil {
		return listing{}, err
	}
	return w.list(ctx, paths)
}

// refreshWhenDue waits until the seed is worth refreshing, and then refreshes it.
func (w *worktree) refreshWhenDue(ctx context.Context) error {
	// An index whose time lies in the future is not waited for.
	select {
	case <-time.After(min(time.Until(w.refreshAt), time.Second)):
		return w.prepare(ctx)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// describeAttributes describes the .gitattributes files that bear on the listed paths, ignored ones too.
func (w *worktree) describeAttributes(list listing) string {
	dirs := map[string]bool{".": true}
	for name := range list.indexed {
		for dir := path.Dir(name); !dirs[dir]; dir = path.Dir(dir) {
			dirs[dir] = true
		}
	}
	var files []string
	for _, dir := range slices.Sorted(maps.Keys(dirs)) {
		files = append(files, filepath.Join(w.top, dir, ".gitattributes"))
	}
	return gitcmd.DescribeFiles(files)
}

func (w *worktree) checkLimits(list listing) error {
	var files int
	var size int64
	for _, name := range list.add {
		if info, err := os.Lstat(filepath.Join(w.top, name)); err == nil {
			files++
			size += info.Size()
		}
	}
	if most := w.shadow.limits; files > most.files || size > most.bytes {
		return fmt.Errorf("more than %d files or %d MiB are neither committed nor ignored", most.files, most.bytes>>20)
	}
	w.bytesRead += size
	return nil
}

// update makes the result hold the listed files. It starts from the last result, so that git need not
// read an untracked file again that has not changed.
func (w *worktree) update(ctx context.Context, list listing) error {
	if w.tree != "" && len(w.added) == 0 && len(list.indexed) == 0 {
		return nil
	}
	if w.tree == "" {
		if err := w.startResult(ctx); err != nil {
			return err
		}
	}
	entries := map[string]diff.Version{}
	for name, indexed := range w.added {
		// A tracked file goes back too, since its line ends are stored as they are in the index.
		if _, listed := list.indexed[name]; !listed || indexed.Mode != 0 {
			entries[name] = indexed
		}
	}
	for _, name := range list.remove {
		entries[name] = diff.Version{}
	}
	if err := w.shadow.putEntries(ctx, w.git, entries); err != nil {
		return err
	}
	if len(list.add) > 0 {
		paths := gitcmd.JoinWithNUL(list.add)
		if _, err := w.git.RunWithInput(ctx, paths, "update-index", "-z", "--add", "--remove", "--replace", "--stdin"); err != nil {
			return err
		}
	}
	tree, err := w.git.Run(ctx, "write-tree", "--missing-ok")
	w.tree = tree
	w.added = list.indexed
	return err
}

func (w *worktree) startResult(ctx context.Context) error {
	w.added = nil
	info, err := os.Stat(w.seed())
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	seed, err := os.ReadFile(w.seed())
	if err != nil {
		return err
	}
	if err := gitcmd.WriteIndex(w.result(), seed, info.ModTime()); err != nil || w.scope == "." {
		return err
	}
	// A conflict outside the scope is never listed, and would keep git from writing a tree.
	conflicts, err := w.git.Run(ctx, "ls-files", "-z", "--unmerged")
	if err != nil {
		return err
	}
	entries := map[string]diff.Version{}
	for name := range parseStaged(conflicts) {
		entries[name] = diff.Version{}
	}
	return w.shadow.putEntries(ctx, w.git, entries)
}
