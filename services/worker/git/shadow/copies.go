package shadow

import (
	"context"
	"io/fs"
	"path/filepath"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
)

// This file is for making a copy of a user's folder, and for looking at one.

// IgnoredIn returns the topmost paths that a work tree ignores, relative to it. A folder's ends in a slash.
// dir is relative to the shadow's top, and is that or the top of a repository inside it.
func (s *Shadow) IgnoredIn(ctx context.Context, dir string) ([]string, error) {
	ctx, cancel := withSnapshotTimeout(ctx)
	defer cancel()
	w, err := s.worktreeAt(filepath.Join(s.top, dir))
	if err != nil {
		return nil, err
	}
	if err := w.loadIfChanged(ctx); err != nil {
		return nil, err
	}
	listed, err := w.git.WithIndex(w.seed()).Run(ctx, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
	return gitcmd.SplitAtNUL(listed), err
}

// borrowCopied finds the repositories that a copy began with. It lets our git read their history directly, which the agent
// cannot take away.
func (s *Shadow) borrowCopied() error {
	if !s.location.Copy {
		return nil
	}
	history := s.location.History
	return filepath.WalkDir(history, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() != ".git" {
			return err
		}
		dir, _ := filepath.Rel(history, filepath.Dir(name)) // both are absolute
		s.copied = append(s.copied, filepath.Join(s.top, dir))
		if err := s.borrow(name); err != nil {
			return err
		}
		return fs.SkipDir
	})
}

// KeepSubmodules makes the scan of a copy name each submodule's commit, so that its tree can be compared with a commit's.
func (scan *Scan) KeepSubmodules() { scan.keepsSubmodules = true }

// inlineCopied returns a work tree's tree with the files of each repository that the copy began with, in place of its commit.
func (scan *Scan) inlineCopied(ctx context.Context, top, tree string) (string, error) {
	s := scan.shadow
	var names []string
	for _, inner := range s.copied {
		if inner != top && config.Contains(top, inner) && isTop(inner) {
			name, _ := filepath.Rel(top, inner) // both are absolute
			names = append(names, filepath.ToSlash(name))
		}
	}
	if len(names) == 0 || scan.keepsSubmodules {
		return tree, nil
	}
	entries, err := s.listTree(ctx, tree, names...)
	if err != nil {
		return "", err
	}
	subtrees := map[string]string{}
	for _, name := range names {
		if entries[name].kind != "commit" {
			continue
		}
		subtrees[name], err = scan.treeAt(ctx, filepath.Join(top, name))
		if err != nil {
			return "", err
		}
	}
	return s.graft(ctx, tree, subtrees)
}
