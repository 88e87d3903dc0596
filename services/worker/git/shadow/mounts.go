package shadow

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
)

// A private workspace has one repository at its top, or several side by side in folders, or none. With several, its tree
// has each repository's tree under that one's folder, beside the files that lie in none of them.

var errMixedHashes = errors.New("one workspace cannot hold both a SHA-1 and a SHA-256 repository")

// SideBySide reports whether the repositories lie in folders of the workspace.
func (l Location) SideBySide() bool { return len(l.Mounts) > 0 && l.Mounts[0].Path != "" }

// topCommit returns the base of the repository at the top, or "".
func (l Location) topCommit() string {
	if len(l.Mounts) == 0 || l.SideBySide() {
		return ""
	}
	return l.Mounts[0].Base.Commit
}

// basesUseSHA256 reports which hash the bases have. git cannot put both kinds in one tree.
func (l Location) basesUseSHA256() (bool, error) {
	digits := map[int]bool{}
	for _, mount := range l.Mounts {
		if mount.Base.Commit != "" {
			digits[len(mount.Base.Commit)] = true
		}
	}
	if len(digits) > 1 {
		return false, errMixedHashes
	}
	return digits[gitcmd.SHA256Digits], nil
}

// Mounts returns the repositories that the workspace began with.
func (s *Shadow) Mounts() []job.Mount { return s.location.Mounts }

// SetMounts is for a workspace whose checkouts have moved to other commits before any agent worked there. It runs no git.
func (s *Shadow) SetMounts(mounts []job.Mount) {
	s.location.Mounts = mounts
	s.bases = foundBases{}
	for _, w := range s.worktrees {
		w.isListed = false
	}
}

// In returns the shadow of one mount, as if that were the whole workspace. The two share their objects and indexes.
func (s *Shadow) In(mount job.Mount) *Shadow {
	if mount.Path == "" {
		return s
	}
	inner := *s
	inner.top = filepath.Join(s.top, mount.Path)
	inner.location.Dir = inner.top
	inner.location.Mounts = []job.Mount{{Base: mount.Base}}
	inner.bases = foundBases{}
	return &inner
}

// In returns the scan of one mount, which shares what it finds with the whole scan.
func (scan *Scan) In(mount job.Mount) *Scan {
	inner := *scan
	inner.shadow = scan.shadow.In(mount)
	inner.changed = inside(mount, scan.changed)
	return &inner
}

// repositories yields each mount whose folder is still there. Unless they lie side by side, that is just the top.
func (s *Shadow) repositories() iter.Seq[job.Mount] {
	if !s.location.SideBySide() {
		return slices.Values([]job.Mount{{}})
	}
	isGone := func(mount job.Mount) bool { return !s.In(mount).exists() }
	return slices.Values(slices.DeleteFunc(slices.Clone(s.location.Mounts), isGone))
}

// exists reports whether the top is a folder that no link leads to.
func (s *Shadow) exists() bool {
	info, err := os.Lstat(s.top)
	return err == nil && info.IsDir() && config.RealPath(s.top) == s.top
}

// inside returns those of the workspace's paths that lie in a mount, relative to it. Only nil gives nil.
func inside(mount job.Mount, paths []string) []string {
	if mount.Path == "" || paths == nil {
		return paths
	}
	relative := []string{}
	for _, name := range paths {
		if rest, found := strings.CutPrefix(name, mount.Path+"/"); found {
			relative = append(relative, rest)
		}
	}
	return relative
}

// outsideMounts returns those of the workspace's paths that lie in no mount's folder. Only nil gives nil.
func (l Location) outsideMounts(paths []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(name string) bool {
		return slices.ContainsFunc(l.Mounts, func(mount job.Mount) bool { return strings.HasPrefix(name, mount.Path+"/") })
	})
}

// fromTop is the reverse of inside.
func fromTop(mount job.Mount, paths []string) []string {
	var joined []string
	for _, name := range paths {
		joined = append(joined, path.Join(mount.Path, name))
	}
	return joined
}

// Combine returns the workspace's tree with each of these commits in its folder. An empty commit has no files.
func (s *Shadow) Combine(ctx context.Context, commitsByPath map[string]string) (string, error) {
	if commit, isAtTop := commitsByPath[""]; isAtTop {
		return commit, nil
	}
	trees := map[string]string{}
	for folder, commit := range commitsByPath {
		tree, err := s.TreeOf(ctx, commit)
		if err != nil {
			return "", err
		}
		trees[folder] = tree
	}
	return s.graft(ctx, "", trees)
}

// TreeIn returns a mount's part of the workspace's tree.
func (s *Shadow) TreeIn(ctx context.Context, tree string, mount job.Mount) (string, error) {
	if mount.Path == "" {
		return tree, nil
	}
	entries, err := s.listTree(ctx, tree, mount.Path)
	if entry := entries[mount.Path]; entry.kind == "tree" {
		return entry.id, err
	}
	return s.orEmpty(""), err
}

// treeEntry is a line of `git ls-tree`.
type treeEntry struct{ mode, kind, id string }

// listTree returns the entries at the top of a tree, or else those with the given paths.
func (s *Shadow) listTree(ctx context.Context, tree string, paths ...string) (map[string]treeEntry, error) {
	entries := map[string]treeEntry{}
	if s.IsEmpty(tree) {
		return entries, nil
	}
	listed, err := s.git.Run(ctx, append([]string{"ls-tree", "-z", tree, "--"}, paths...)...)
	for _, line := range gitcmd.SplitAtNUL(listed) {
		about, name, _ := strings.Cut(line, "\t")
		if fields := strings.Fields(about); len(fields) == 3 {
			entries[name] = treeEntry{mode: fields[0], kind: fields[1], id: fields[2]}
		}
	}
	return entries, err
}

// graft returns a tree like the given one, with other trees at these paths. Unlike Overlay, it reads only the folders above them.
func (s *Shadow) graft(ctx context.Context, tree string, subtrees map[string]string) (string, error) {
	maps.DeleteFunc(subtrees, func(_, subtree string) bool { return s.IsEmpty(subtree) })
	if len(subtrees) == 0 {
		return tree, nil
	}
	entries, err := s.listTree(ctx, tree)
	if err != nil {
		return "", err
	}
	deeper := map[string]map[string]string{}
	for name, subtree := range subtrees {
		folder, rest, isDeeper := strings.Cut(name, "/")
		switch {
		case !isDeeper:
			entries[name] = folderEntry(subtree)
		case deeper[folder] == nil:
			deeper[folder] = map[string]string{rest: subtree}
		default:
			deeper[folder][rest] = subtree
		}
	}
	for folder, below := range deeper {
		if entries[folder].kind != "tree" {
			delete(entries, folder)
		}
		subtree, err := s.graft(ctx, entries[folder].id, below)
		if err != nil {
			return "", err
		}
		entries[folder] = folderEntry(subtree)
	}
	var lines []string
	for name, entry := range entries {
		lines = append(lines, fmt.Sprintf("%s %s %s\t%s", entry.mode, entry.kind, entry.id, name))
	}
	return s.git.RunWithInput(ctx, gitcmd.JoinWithNUL(lines), "mktree", "-z", "--missing")
}

func folderEntry(tree string) treeEntry { return treeEntry{mode: "040000", kind: "tree", id: tree} }
