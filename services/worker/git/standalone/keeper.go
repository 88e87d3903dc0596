// Package standalone keeps a workspace's repositories whole when they are restored in another directory, even without the remote.
package standalone

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
	"github.com/agentshim/agentshim/services/worker/git/shadow"

	"golang.org/x/sync/errgroup"

	"github.com/agentshim/agentshim/pkg/job"
)

// These are paths in a repository's git folder.
const (
	packedRefsFile = "packed-refs"
	shallowFile    = "shallow"
	packsDir       = "objects/pack"
	// standaloneDir has the last three again, as they would be in a repository without shared history.
	standaloneDir = "standalone"
)

const (
	// maxRepositories bounds the moved and copied repositories of one workspace.
	maxRepositories = 1000
	// maxParallelRepositories bounds those that are worked on at once.
	maxParallelRepositories = 4
	// timeout is for a pipe in the place of one of git's files, which would hold git for ever.
	timeout = 5 * time.Minute
)

var errTimeout = fmt.Errorf("git did not get through the history in %v", timeout)

// Keeper keeps a workspace's repositories usable without the history that they share with other workspaces.
//
// That history comes from the remote, which may lose it. Only the base's commit and tree are stored. So each repository
// gets a folder with what else its own commits need, which is saved like any other. It is not safe for concurrent use.
type Keeper struct {
	view *shadow.Shadow
	// history is the workspace's folder of shared objects, which has the layout of the work tree.
	history string
	// isCopy says that the history comes from a folder of the user's, and that no base is stored. Each repository's folder then
	// also has the commit that is checked out. Any other branch is like a remote's, until the agent commits to it.
	isCopy bool
	// kept has the repositories as Keep last saw them, by their folders.
	kept map[string]keptState
	// found has the folders of the repositories that Find has seen.
	found map[string]bool
}

// keptState changes whenever a repository's standalone folder may have to.
type keptState struct {
	mountCommit string
	files       string
}

// NewKeeper runs no git yet.
func NewKeeper(view *shadow.Shadow, history string) *Keeper {
	return &Keeper{view: view, history: history, kept: map[string]keptState{}, found: map[string]bool{}}
}

// NewKeeperOfCopy is NewKeeper for a copy of a user's folder. Its methods need no mounts.
func NewKeeperOfCopy(view *shadow.Shadow, history string) *Keeper {
	k := NewKeeper(view, history)
	k.isCopy = true
	return k
}

// Find looks among a workspace's paths for repositories that the agent has moved or copied, which Keep then covers too.
// It reports whether there is one that Keep has not seen yet.
func (k *Keeper) Find(paths []string) (isAnyNew bool) {
	for _, name := range paths {
		gitDir, isAlternates := strings.CutSuffix(name, "/"+gitcmd.AlternatesFile)
		if !isAlternates || len(k.found) >= maxRepositories {
			continue
		}
		dir := gitDir
		if path.Base(gitDir) == ".git" {
			dir = path.Dir(gitDir)
		}
		_, isKept := k.kept[dir]
		isAnyNew = isAnyNew || !isKept && !k.found[dir]
		k.found[dir] = true
	}
	return isAnyNew
}

// repositories returns a folder for each repository that may borrow from the origins. A submodule whose git folder
// lies in its parent's is found in both places, and counts once.
func (k *Keeper) repositories(origins []*origin) []string {
	var dirs []string
	for _, o := range origins {
		dirs = append(dirs, o.dir)
	}
	dirs = append(dirs, slices.Sorted(maps.Keys(k.found))...)
	seen := map[string]bool{}
	return slices.DeleteFunc(dirs, func(dir string) bool {
		gitDir := k.view.GitDirAt(dir)
		isRepeated := seen[gitDir]
		seen[gitDir] = true
		return isRepeated
	})
}

// Keep brings each repository's standalone folder up to date. It runs git only for those whose refs or index have changed.
// A repository that git cannot read is left without the folder, since a stale one would put its branches back.
func (k *Keeper) Keep(ctx context.Context, mounts []job.Mount) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errTimeout)
	defer cancel()
	origins := k.origins(mounts)
	dirs := k.repositories(origins)
	states := make([]keptState, len(dirs))
	errs := inParallel(len(dirs), func(i int) (err error) {
		states[i], err = k.keep(ctx, dirs[i], origins)
		return err
	})
	for i, dir := range dirs {
		k.kept[dir] = states[i]
	}
	return errs
}

func (k *Keeper) keep(ctx context.Context, dir string, origins []*origin) (keptState, error) {
	b, err := openBorrower(k.view, dir, origins)
	if b == nil {
		return keptState{}, err
	}
	defer b.close()
	if b.isBare {
		return keptState{}, nil // The folder would show in the diff.
	}
	if b.origin == nil {
		return keptState{}, b.root.RemoveAll(standaloneDir)
	}
	state := func() keptState { return keptState{mountCommit: b.origin.mountCommit(), files: b.describe()} }
	if now := state(); now == k.kept[dir] {
		return now, nil
	}
	if err := b.writeStandalone(ctx); err != nil {
		err = fmt.Errorf("the commits in %q cannot be kept apart from the remote's history: %w", dir, err)
		return keptState{}, errors.Join(err, b.root.RemoveAll(standaloneDir))
	}
	return state(), nil
}

// Mend is called after a restore. It points each repository at this workspace's history, and makes up for what that lacks.
// Among the stored paths it finds the repositories that the agent has moved or copied. Before it gives anything up, it calls
// refresh, at most once, which may add to the history. The notes say what was lost.
func (k *Keeper) Mend(ctx context.Context, mounts []job.Mount, storedPaths []string, refresh func()) (notes []string, err error) {
	refresh = sync.OnceFunc(refresh)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errTimeout)
	defer cancel()
	origins := k.origins(mounts)
	k.Find(storedPaths)
	dirs := k.repositories(origins)
	notes = make([]string, len(dirs))
	err = inParallel(len(dirs), func(i int) error {
		b, err := openBorrower(k.view, dirs[i], origins)
		if b == nil {
			return err
		}
		defer b.close()
		notes[i], err = b.mend(ctx, origins, refresh)
		err = errors.Join(err, b.relinkWorktrees(k.view.Top()))
		return err
	})
	return slices.DeleteFunc(notes, func(note string) bool { return note == "" }), err
}

// inParallel calls work for each number below count, also after one call has failed.
func inParallel(count int, work func(i int) error) error {
	errs := make([]error, count)
	var group errgroup.Group
	group.SetLimit(maxParallelRepositories)
	for i := range count {
		group.Go(func() error {
			errs[i] = work(i)
			return nil
		})
	}
	return errors.Join(group.Wait(), errors.Join(errs...))
}

// origin is the shared history of one repository, which is a base or a submodule of one.
type origin struct {
	// dir is where the repository was checked out, relative to the workspace's top.
	dir string
	// objects is the folder with the shared objects, and git sees only those.
	objects string
	git     gitcmd.Runner
	// suffix is how the path of that folder ends in any conversation's directory.
	suffix string
	// A submodule has a parent, and a base has a commit unless it is empty.
	parent *origin
	commit string
	isCopy bool
}

// origins lists the repositories that have shared history, each before its submodules.
func (k *Keeper) origins(mounts []job.Mount) []*origin {
	if k.isCopy {
		return k.originsBelow(".", nil, "")
	}
	var found []*origin
	for _, mount := range mounts {
		found = append(found, k.originsBelow(path.Clean(mount.Path), nil, mount.Base.Commit)...)
	}
	return found
}

func (k *Keeper) originsBelow(dir string, parent *origin, commit string) []*origin {
	var found []*origin
	entries, _ := os.ReadDir(filepath.Join(k.history, dir)) // A repository with no commit may have no history.
	if slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == ".git" }) {
		objects := filepath.Join(k.history, dir, ".git", "objects")
		parent = &origin{
			dir:     dir,
			objects: objects,
			git:     k.view.Git().WithEnv(map[string]string{"GIT_OBJECT_DIRECTORY": objects}),
			suffix:  "/" + path.Join(filepath.Base(k.history), dir, ".git", "objects"),
			parent:  parent,
			commit:  commit,
			isCopy:  k.isCopy,
		}
		found = append(found, parent)
	}
	for _, entry := range entries {
		if entry.IsDir() && entry.Name() != ".git" {
			found = append(found, k.originsBelow(path.Join(dir, entry.Name()), parent, "")...)
		}
	}
	return found
}

// mountCommit returns the commit of the base that the repository belongs to.
func (o *origin) mountCommit() string {
	if o.parent != nil {
		return o.parent.mountCommit()
	}
	return o.commit
}

// baseCommit returns the commit that was checked out in the repository, or "" if it had none.
func (o *origin) baseCommit(ctx context.Context) (string, error) {
	if o.parent == nil || o.isCopy {
		return o.commit, nil
	}
	above, err := o.parent.baseCommit(ctx)
	if err != nil {
		return "", err
	}
	relative := strings.TrimPrefix(o.dir, o.parent.dir+"/")
	return o.parent.git.Run(ctx, "rev-parse", "--verify", above+":"+relative)
}
