package foldercopy

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/gitindex"
	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
)

// Each repository in a copy has a plain .git folder, also one that is a linked work tree or a submodule in the original.
// So nothing in the copy leads git to the user's own. gitrepository-layout(5) says which files are whose.

// commonFiles are what all work trees of a repository share, and ownFiles what each has for itself. Both are patterns.
var (
	commonFiles = []string{"config", "refs", "packed-refs", "reftable", "shallow", "info", "hooks", "logs", "rr-cache"}
	ownFiles    = []string{
		"HEAD", "*_HEAD", "MERGE_*", "SQUASH_MSG", "AUTO_MERGE", "BISECT_*", "rebase-merge", "rebase-apply", "sequencer",
		"config.worktree", "sharedindex.*",
	}
	// replacedFiles lie in common folders, but belong to one work tree.
	replacedFiles = []string{"logs/HEAD", "info/sparse-checkout", "refs/bisect", "refs/rewritten", "refs/worktree"}
)

const (
	// maxPointerBytes bounds a file that holds paths.
	maxPointerBytes = 64 << 10
	// maxGitBytes bounds a git folder without its objects.
	maxGitBytes = 1 << 30
)

// ownWorkTree overrides what a submodule's or a bare repository's config says of its work tree.
var ownWorkTree = "\n" + gitcmd.ConfigSection("core", "", "bare", "false", "worktree", "..")

// gitDirs are the two git folders of a work tree, by their real paths. They are the same unless it is a linked one.
type gitDirs struct{ own, common string }

// ignoredHistory takes the place of .git in the history of an ignored repository. Those that look for .git there are concerned
// only with the repositories that are stored.
const ignoredHistory = "ignored.git"

// copyRepositories gives each work tree that was copied its git folder.
func (c *copier) copyRepositories(ctx context.Context, work *os.Root, repositories []repository) error {
	for _, r := range repositories {
		gitDir := path.Join(r.dir, gitName)
		info, err := work.Lstat(r.dir)
		if wasLeftOut := err != nil || !info.IsDir(); wasLeftOut || c.isRefill && !r.isIgnored {
			continue
		}
		// A refill finds a git folder if the agent has used it, since it was then stored.
		_, err = work.Lstat(gitDir)
		isStored := !isGone(err)
		if isStored && !r.borrows(work, c.target.History) {
			continue
		}
		err = c.copyRepository(ctx, work, r, isStored)
		if err != nil && r.isIgnored && ctx.Err() == nil {
			c.unreadable = append(c.unreadable, gitDir)
			err = nil
			if !isStored {
				err = work.RemoveAll(gitDir)
			}
		}
		if err != nil {
			return fmt.Errorf("the repository in %q: %w", r.dir, err)
		}
	}
	return nil
}

// history returns the folder in the history that has a repository's objects.
func (r repository) history() string {
	if r.isIgnored {
		return path.Join(r.dir, ignoredHistory, "objects")
	}
	return path.Join(r.dir, gitName, "objects")
}

func (c *copier) copyRepository(ctx context.Context, work *os.Root, r repository, hasGitDir bool) error {
	dirs, err := c.findGitDirs(filepath.Join(c.source.Top, r.dir))
	if isGone(err) {
		return nil // Git would not take it for a repository either, as with a work tree that has been pruned.
	}
	if err != nil {
		return err
	}
	// The refs come first, so that a commit which is made meanwhile is not among them without its objects.
	if !hasGitDir {
		if err := c.copyGitDir(ctx, dirs, work, r.dir); err != nil {
			return err
		}
	}
	objects := filepath.Join(c.target.History, r.history())
	if err := gitcmd.ReplaceFile(work, path.Join(r.dir, gitName, gitcmd.AlternatesFile), gitcmd.AlternatesLine(objects)); err != nil {
		return err
	}
	return c.shareObjects(ctx, filepath.Join(dirs.common, "objects"), objects, maxAlternatesDepth)
}

func (c *copier) findGitDirs(top string) (gitDirs, error) {
	own := config.RealPath(filepath.Join(top, gitName))
	if info, err := os.Stat(own); err != nil || !info.IsDir() {
		pointer, err := c.readIn(top, gitName)
		if err != nil {
			return gitDirs{}, err
		}
		target, isPointer := strings.CutPrefix(pointer, "gitdir:")
		if !isPointer {
			return gitDirs{}, fs.ErrNotExist
		}
		own = follow(top, target)
	}
	if _, err := c.readIn(own, "HEAD"); err != nil {
		return gitDirs{}, err
	}
	pointer, err := c.readIn(own, "commondir")
	if err != nil && !isGone(err) {
		return gitDirs{}, err
	}
	dirs := gitDirs{own: own, common: follow(own, pointer)}
	// An agent may have named any folder, and one such as ~/.ssh has a file called config too.
	for _, needed := range []string{"objects", "refs"} {
		if _, err := os.Stat(filepath.Join(dirs.common, needed)); err != nil {
			return gitDirs{}, err
		}
	}
	return dirs, nil
}

// follow returns the real path that a line in one of git's files leads to from a folder.
func follow(from, line string) string {
	to := filepath.FromSlash(strings.TrimSpace(line))
	if !filepath.IsAbs(to) {
		to = filepath.Join(from, to)
	}
	return config.RealPath(filepath.Clean(to))
}

// readIn reads a small file in a folder that the job may use.
func (c *copier) readIn(dir, name string) (string, error) {
	root, err := c.source.Open(dir)
	if err != nil {
		return "", err
	}
	defer root.Close()
	content, _, err := c.read(root, name, maxPointerBytes)
	return string(content), err
}

func (c *copier) copyGitDir(ctx context.Context, dirs gitDirs, work *os.Root, dir string) error {
	gitDir := path.Join(dir, gitName)
	for _, folder := range []string{"objects/pack", "refs/heads", "refs/tags"} {
		if err := work.MkdirAll(path.Join(gitDir, folder), 0o755); err != nil {
			return err
		}
	}
	to, err := work.OpenRoot(gitDir)
	if err != nil {
		return err
	}
	defer to.Close()
	common, err := c.source.Open(dirs.common)
	if err != nil {
		return err
	}
	defer common.Close()
	own, err := c.source.Open(dirs.own)
	if err != nil {
		return err
	}
	defer own.Close()
	if _, err := own.Lstat("reftable"); err == nil && dirs.own != dirs.common {
		return errors.New("it is a linked work tree with the reftable format, which cannot be copied: use the main work tree")
	}

	size := &budget{maxBytes: maxGitBytes, maxFiles: maxFiles}
	isCommon := func(name string) bool { return matchesTop(commonFiles, name) && !isReplaced(name) }
	isOwn := func(name string) bool { return matchesTop(ownFiles, name) || isReplaced(name) || leadsToReplaced(name) }
	return errors.Join(
		c.copyGitFiles(ctx, common, to, ".", isCommon, size),
		c.copyGitFiles(ctx, own, to, ".", isOwn, size),
		c.copyIndex(own, to, dir),
		overrideWorkTree(to, "config", os.O_CREATE),
		overrideWorkTree(to, "config.worktree", 0),
	)
}

func matchesTop(patterns []string, name string) bool {
	top, _, _ := strings.Cut(name, "/")
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matches, _ := path.Match(pattern, top) // The patterns are valid.
		return matches
	})
}

func isReplaced(name string) bool {
	return slices.ContainsFunc(replacedFiles, func(replaced string) bool { return strings.HasPrefix(name+"/", replaced+"/") })
}

func leadsToReplaced(name string) bool {
	return slices.ContainsFunc(replacedFiles, func(replaced string) bool { return path.Dir(replaced) == name })
}

// copyGitFiles copies the wanted files of a folder in a git folder. It passes over links, which may lead back to the original.
func (c *copier) copyGitFiles(ctx context.Context, from, to *os.Root, dir string, isWanted func(string) bool, size *budget) error {
	names, err := disk.ReadNames(from)
	if err != nil {
		return err
	}
	for _, base := range names {
		name := path.Join(dir, base)
		if !isWanted(name) || strings.HasSuffix(base, ".lock") || dir == "hooks" && strings.HasSuffix(base, ".sample") {
			continue
		}
		info, err := from.Lstat(base)
		switch {
		case err != nil:
		case size.take(info.Size(), 1) != nil:
			return fmt.Errorf("its refs, logs and hooks hold more than %d MiB or %d files", maxGitBytes>>20, maxFiles)
		case !c.source.Rights.MayRead(info):
			err = fmt.Errorf("%s: %w", name, fs.ErrPermission)
		case info.IsDir():
			err = inFolders(from, to, base, func(from, to *os.Root) error { return c.copyGitFiles(ctx, from, to, name, isWanted, size) })
		case info.Mode().IsRegular():
			_, err = c.copyFile(ctx, from, to, base)
		}
		if err != nil && !isGone(err) {
			return err
		}
	}
	return nil
}

// inFolders calls use with the folder of that name on either side. It creates the second if need be.
func inFolders(from, to *os.Root, name string, use func(from, to *os.Root) error) error {
	fromInner, err := from.OpenRoot(name)
	if err != nil {
		return err
	}
	defer fromInner.Close()
	if err := to.MkdirAll(name, 0o755); err != nil {
		return err
	}
	toInner, err := to.OpenRoot(name)
	if err != nil {
		return err
	}
	defer toInner.Close()
	return use(fromInner, toInner)
}

// copyIndex gives the index the stat data of the copied files, so that git need not read them all again.
func (c *copier) copyIndex(from, to *os.Root, dir string) error {
	index, info, err := c.read(from, "index", maxGitBytes)
	if isGone(err) {
		return nil // Nothing has been added yet.
	}
	if err != nil {
		return err
	}
	// Git does not trust the entry of a file that is as new as the index, to the second.
	trustedBefore := info.ModTime().Truncate(time.Second).UnixNano()
	moved, err := gitindex.Restat(index, func(name string) (from, to gitindex.Stat, ok bool) {
		stat, found := c.stats[path.Join(dir, name)]
		return stat.from, stat.to, found && stat.from.ModTime < trustedBefore
	})
	if err != nil { // It is right as it is, and only slower.
		return errors.Join(to.WriteFile("index", index, 0o644), to.Chtimes("index", time.Time{}, info.ModTime()))
	}
	return to.WriteFile("index", moved, 0o644)
}

func overrideWorkTree(gitDir *os.Root, name string, flag int) error {
	_ = gitDir.Chmod(name, 0o644) // If that fails, so does the next step.
	file, err := gitDir.OpenFile(name, os.O_WRONLY|os.O_APPEND|flag, 0o644)
	if isGone(err) {
		return nil
	}
	if err != nil {
		return err
	}
	_, err = file.WriteString(ownWorkTree)
	return errors.Join(err, file.Close())
}
