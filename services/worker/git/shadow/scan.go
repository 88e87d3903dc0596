package shadow

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"time"

	"github.com/agentshim/agentshim/pkg/snapshot/diff"
)

// A pipe in the place of an ignore file would hold git for ever.
const snapshotTimeout = 5 * time.Minute

var errSnapshotTimeout = fmt.Errorf("git did not get through the files in %v", snapshotTimeout)

func withSnapshotTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, snapshotTimeout, errSnapshotTimeout)
}

// Scan is git's view of a folder while that does not change. It runs git only for what is asked, and only once.
type Scan struct {
	shadow *Shadow
	// trees has each work tree's snapshot, by its top.
	trees   map[string]snapshot
	tracked map[trackedKey]pathSet
	// questions counts the folders that git has been asked about one by one, by their work tree's top.
	questions map[string]int
	// changed is nil unless Expect has been called.
	changed []string
	// keepsSubmodules is set by KeepSubmodules.
	keepsSubmodules bool
}

type snapshot struct {
	tree string
	err  error
}

// Scan begins a scan of the folder as it is now.
func (s *Shadow) Scan() *Scan {
	return &Scan{shadow: s, trees: map[string]snapshot{}, tracked: map[trackedKey]pathSet{}, questions: map[string]int{}}
}

// Shadow returns the shadow that the scan is of.
func (scan *Scan) Shadow() *Shadow { return scan.shadow }

// Expect says that no other paths have changed since the shadow last gave a tree, so that git need not look at all files.
func (scan *Scan) Expect(changed []string) { scan.changed = append([]string{}, changed...) }

// Reset forgets what the scan has found, and what its shadow knew.
func (scan *Scan) Reset() {
	clear(scan.shadow.worktrees)
	clear(scan.trees)
	clear(scan.tracked)
}

// Tree returns the tree that `git add -A` would give. Where that would fail, it looks inside a nested
// repository in place of naming its commit: if the folder itself is no repository, or that one has no commit.
func (scan *Scan) Tree(ctx context.Context) (string, error) {
	ctx, cancel := withSnapshotTimeout(ctx)
	defer cancel()
	return scan.treeAt(ctx, scan.shadow.top)
}

func (scan *Scan) treeAt(ctx context.Context, top string) (string, error) {
	known, ok := scan.trees[top]
	if !ok {
		known.tree, known.err = scan.takeSnapshot(ctx, top)
		scan.trees[top] = known
	}
	return known.tree, known.err
}

func (scan *Scan) takeSnapshot(ctx context.Context, top string) (string, error) {
	s := scan.shadow
	w, err := s.worktreeAt(top)
	if err != nil {
		return "", err
	}
	var changed []string
	if top == s.top { // A nested repository is not part of every scan, so more may have changed there.
		changed = withoutOwnGitFiles(s.location.outsideMounts(scan.changed))
	}
	tree, err := w.snapshot(ctx, changed)
	if err != nil {
		return "", err
	}
	if len(w.nested) > maxWorktrees {
		return "", fmt.Errorf("it holds more than %d repositories", maxWorktrees)
	}
	entries := map[string]diff.Version{}
	for _, name := range w.nested {
		dir := filepath.Join(top, name)
		if w.isRepository() {
			if head := s.headAt(ctx, dir); head != "" {
				entries[name] = diff.Version{Mode: diff.Submodule, ID: head}
				continue
			}
		}
		files, err := scan.filesAt(ctx, dir)
		if err != nil {
			return "", err
		}
		for _, file := range files {
			entries[path.Join(name, file.Path)] = file.After
		}
	}
	tree, err = s.Overlay(ctx, tree, entries)
	if err == nil {
		tree, err = scan.inlineCopied(ctx, top, tree)
	}
	if err != nil || top != s.top || !s.location.SideBySide() {
		return tree, err
	}
	return scan.addMounts(ctx, tree)
}

// addMounts adds each repository's tree to that of the files which lie in none.
func (scan *Scan) addMounts(ctx context.Context, tree string) (string, error) {
	subtrees := map[string]string{}
	for _, mount := range scan.shadow.location.Mounts {
		if inner := scan.shadow.In(mount); !inner.exists() {
			inner.forgetListing() // If the folder comes back, nobody can say which files it has lost meanwhile.
			continue
		}
		subtree, err := scan.In(mount).Tree(ctx)
		if err != nil {
			return "", fmt.Errorf("in %s: %w", mount.Path, err)
		}
		subtrees[mount.Path] = subtree
	}
	return scan.shadow.graft(ctx, tree, subtrees)
}

// forgetListing has the next scan look at all files of the shadow's work tree.
func (s *Shadow) forgetListing() {
	if w := s.worktrees[s.top]; w != nil {
		w.isListed = false
	}
}

// filesAt lists all that git would track in a nested work tree.
func (scan *Scan) filesAt(ctx context.Context, top string) ([]diff.File, error) {
	tree, err := scan.treeAt(ctx, top)
	if err != nil {
		return nil, err
	}
	return scan.shadow.compare(ctx, "", tree, ".")
}

// Warm does ahead of time what the first scan after a turn would have to do. It may take a second, since git trusts
// the times of a file only once its clock has moved on.
func (s *Shadow) Warm(ctx context.Context) error {
	if _, err := s.Scan().Tree(ctx); err != nil {
		return err
	}
	for _, w := range s.worktrees {
		if err := w.refreshWhenDue(ctx); err != nil {
			return err
		}
		if _, err := w.indexedPaths(ctx, false); err != nil {
			return err
		}
	}
	s.LostBases(ctx)
	_, err := s.Base(ctx)
	return err
}
