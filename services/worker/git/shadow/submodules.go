package shadow

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"

	"github.com/agentshim/agentshim/pkg/snapshot/diff"
)

// DirtySubmodules returns the submodules, and other nested repositories, that hold changes which are in no
// commit, and so in no tree. If near is not nil, it looks only at those that hold one of these paths.
func (scan *Scan) DirtySubmodules(ctx context.Context, near []string) ([]string, error) {
	ctx, cancel := withSnapshotTimeout(ctx)
	defer cancel()
	var dirty []string
	for mount := range scan.shadow.repositories() {
		found, err := scan.In(mount).dirtyBelow(ctx, ".", inside(mount, near))
		if err != nil {
			return nil, err
		}
		dirty = append(dirty, fromTop(mount, found)...)
	}
	return dirty, nil
}

func (scan *Scan) dirtyBelow(ctx context.Context, parent string, near []string) (dirty []string, err error) {
	files, err := scan.filesAt(ctx, filepath.Join(scan.shadow.top, parent))
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		name := path.Join(parent, file.Path)
		holds := func(changed string) bool { return strings.HasPrefix(changed, name+"/") }
		if file.After.Mode != diff.Submodule || near != nil && !slices.ContainsFunc(near, holds) {
			continue
		}
		changed, err := scan.differsFromCommit(ctx, name, file.After.ID)
		if err != nil {
			return nil, err
		}
		if changed {
			dirty = append(dirty, name)
		} else if isTop(filepath.Join(scan.shadow.top, name)) {
			below, err := scan.dirtyBelow(ctx, name, near)
			if err != nil {
				return nil, err
			}
			dirty = append(dirty, below...)
		}
	}
	return dirty, nil
}

func (scan *Scan) differsFromCommit(ctx context.Context, name, commit string) (bool, error) {
	dir := filepath.Join(scan.shadow.top, name)
	if !isTop(dir) { // it was never cloned, so git passes over whatever lies there
		entries, _ := os.ReadDir(dir)
		return len(entries) > 0, nil
	}
	tree, err := scan.treeAt(ctx, dir)
	if err != nil {
		return false, err
	}
	changes, err := scan.shadow.compare(ctx, commit, tree, ".")
	if err != nil {
		return false, err
	}
	var edited []diff.File
	for _, change := range changes {
		isNew := change.Before.Mode == 0
		switch {
		case isNew && slices.ContainsFunc(strings.Split(path.Dir(change.Path), "/"), scan.shadow.location.canBeRebuilt):
		case change.Before.Mode != change.After.Mode, change.After.Mode == diff.Symlink, change.After.Mode == diff.Submodule:
			return true, nil
		default:
			edited = append(edited, change)
		}
	}
	return scan.shadow.bytesDiffer(ctx, dir, edited)
}

// bytesDiffer tells edited files from those that git calls changed as soon as they are checked out,
// because they were committed with other line ends than their attributes ask for.
func (s *Shadow) bytesDiffer(ctx context.Context, dir string, files []diff.File) (bool, error) {
	if len(files) == 0 {
		return false, nil
	}
	var paths, committed []string
	for _, file := range files {
		paths = append(paths, quotePath(filepath.Join(dir, file.Path)))
		committed = append(committed, file.Before.ID)
	}
	onDisk, err := s.git.RunWithInput(ctx, gitcmd.JoinLines(paths), "hash-object", "--no-filters", "--stdin-paths")
	return !slices.Equal(strings.Fields(onDisk), committed), err
}

// InNestedRepository reports whether one of the paths lies in a repository below the top one, or below a mount. It runs no git.
func (s *Shadow) InNestedRepository(paths []string) bool {
	seen := map[string]bool{".": true}
	for _, mount := range s.location.Mounts {
		seen[mount.Path] = true
	}
	for _, name := range paths {
		for dir := path.Dir(name); !seen[dir]; dir = path.Dir(dir) {
			seen[dir] = true
			if isTop(filepath.Join(s.top, dir)) {
				return true
			}
		}
	}
	return false
}

// UnpublishedSubmodules returns the submodules that now point at a commit which they did not get from a remote.
func (s *Shadow) UnpublishedSubmodules(ctx context.Context, files []diff.File) (paths []string) {
	for _, file := range files {
		dir := filepath.Join(s.top, file.Path)
		if file.After.Mode != diff.Submodule || !isTop(dir) {
			continue
		}
		// If git cannot tell, there is nothing to say.
		own, _ := s.RepositoryAt(dir).Run(ctx, "rev-list", "--max-count=1", file.After.ID, "--not", "--remotes", "--tags")
		if own != "" {
			paths = append(paths, file.Path)
		}
	}
	return paths
}

// CheckSubmodulesUpdated refuses a submodule that was left behind when a merge or a checkout moved its pointer.
// `git add -A` would put the old pointer back, and so undo somebody's commit. Changed is what differs from the base.
func (s *Shadow) CheckSubmodulesUpdated(ctx context.Context, head, tree string, changed []diff.File) error {
	if head == "" {
		return nil
	}
	uncommitted, err := s.Compare(ctx, head, tree)
	if err != nil {
		return err
	}
	moved := diff.Paths(changed)
	var behind []string
	for _, file := range uncommitted {
		if file.Before.Mode == diff.Submodule && file.After.Mode == diff.Submodule && !slices.Contains(moved, file.Path) {
			behind = append(behind, file.Path)
		}
	}
	if len(behind) > 0 {
		return fmt.Errorf("the submodules %s are not at the commits that HEAD names: have the agent run `git submodule update`, "+
			"or commit the pointers that it wants", gitcmd.SomeOf(behind))
	}
	return nil
}

// HasSubmodules reports whether a repository of the folder declares any. It runs no git.
func (s *Shadow) HasSubmodules() bool {
	for mount := range s.repositories() {
		if _, err := os.Lstat(filepath.Join(s.top, mount.Path, ".gitmodules")); err == nil {
			return true
		}
	}
	return false
}
