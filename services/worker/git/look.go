package git

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"time"

	"github.com/agentshim/agentshim/pkg/snapshot/diff"
)

// A pipe in the place of an ignore file would hold git for ever.
const snapshotTimeout = 5 * time.Minute

var errSnapshotTimeout = fmt.Errorf("git did not get through the files in %v", snapshotTimeout)

// Look is one look at a folder that is not changing. It runs git only for what is asked, and only once.
type Look struct {
	shadow *Shadow
	// trees has each work tree's snapshot, and folders the folders in that, by its top.
	trees   map[string]snapshot
	folders map[string]map[string]bool
}

type snapshot struct {
	tree string
	err  error
}

// Look begins a look at the folder as it is now.
func (s *Shadow) Look() *Look {
	return &Look{shadow: s, trees: map[string]snapshot{}, folders: map[string]map[string]bool{}}
}

// Again forgets what the look has found, and what its shadow knew.
func (l *Look) Again() {
	clear(l.shadow.worktrees)
	clear(l.trees)
	clear(l.folders)
}

// Tree returns the tree that `git add -A` would give. Where that would fail, it looks inside a nested
// repository in place of naming its commit: if the folder itself is no repository, or that one has no commit.
func (l *Look) Tree(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, snapshotTimeout, errSnapshotTimeout)
	defer cancel()
	return l.treeAt(ctx, l.shadow.top)
}

func (l *Look) treeAt(ctx context.Context, top string) (string, error) {
	known, ok := l.trees[top]
	if !ok {
		known.tree, known.err = l.takeSnapshot(ctx, top)
		l.trees[top] = known
	}
	return known.tree, known.err
}

func (l *Look) takeSnapshot(ctx context.Context, top string) (string, error) {
	s := l.shadow
	w, err := s.worktreeAt(top)
	if err != nil {
		return "", err
	}
	tree, nested, err := w.snapshot(ctx)
	if err != nil {
		return "", err
	}
	if len(nested) > maxWorktrees {
		return "", fmt.Errorf("it holds more than %d repositories", maxWorktrees)
	}
	entries := map[string]diff.Version{}
	for _, name := range nested {
		dir := filepath.Join(top, name)
		if isTop(top) {
			if head := s.headAt(ctx, dir); head != "" {
				entries[name] = diff.Version{Mode: diff.Submodule, ID: head}
				continue
			}
		}
		files, err := l.filesAt(ctx, dir)
		if err != nil {
			return "", err
		}
		for _, file := range files {
			entries[path.Join(name, file.Path)] = file.After
		}
	}
	return s.Overlay(ctx, tree, entries)
}

// filesAt lists all that git would track in a nested work tree.
func (l *Look) filesAt(ctx context.Context, top string) ([]diff.File, error) {
	tree, err := l.treeAt(ctx, top)
	if err != nil {
		return nil, err
	}
	return l.shadow.compare(ctx, "", tree, ".")
}

// Tracks reports whether the nearest repository above a folder would track anything in it.
// In doubt it says yes, since that keeps the files.
func (l *Look) Tracks(ctx context.Context, name string) bool {
	ctx, cancel := context.WithTimeoutCause(ctx, snapshotTimeout, errSnapshotTimeout)
	defer cancel()
	s := l.shadow
	dir := filepath.Join(s.top, name)
	top, err := Where{Dir: filepath.Dir(dir), Within: s.top}.FindTop()
	if errors.Is(err, ErrNoRepository) && s.where.Base == "" {
		return false
	}
	if err != nil {
		top = s.top
	}
	if l.folders[top] == nil {
		tree, err := l.treeAt(ctx, top)
		if err != nil {
			return true
		}
		listed, err := s.git.run(ctx, "ls-tree", "-r", "-d", "-z", "--name-only", tree)
		if err != nil {
			return true
		}
		l.folders[top] = map[string]bool{}
		for _, folder := range splitAtNUL(listed) {
			l.folders[top][filepath.Join(top, folder)] = true
		}
	}
	return l.folders[top][dir]
}
