// Package repos finds what in a workspace makes git run a program: its settings and its hooks. The user's own git obeys those
// outside any sandbox, often unasked, as when a prompt or an editor runs `git status`.
package repos

import (
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
)

// Checkout is the repository that a folder lies in. All paths are real ones. It is zero for a folder outside git.
type Checkout struct {
	// Top is the top of the working tree.
	Top string
	// GitDir is the working tree's own git folder, and CommonDir has the objects and refs. They differ in a linked worktree.
	// Both are empty if .git points at a folder that does not point back, since an agent may have written that pointer.
	GitDir    string
	CommonDir string
}

// Enclosing returns the repository that a folder lies in. It does not look above limit, unless that is "".
func Enclosing(ctx context.Context, git gitcmd.Runner, dir, limit string) Checkout {
	for {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return checkoutAt(ctx, git, dir)
		}
		if dir == limit || dir == filepath.Dir(dir) {
			return Checkout{}
		}
		dir = filepath.Dir(dir)
	}
}

func checkoutAt(ctx context.Context, git gitcmd.Runner, top string) Checkout {
	dotGit := filepath.Join(top, ".git")
	gitDir := gitDirOf(top)
	common := commonDirOf(gitDir)
	switch {
	case gitDir == dotGit:
		return Checkout{Top: top, GitDir: gitDir, CommonDir: gitDir}
	case follow(gitDir, "gitdir") == dotGit && common == filepath.Dir(filepath.Dir(gitDir)):
		return Checkout{Top: top, GitDir: gitDir, CommonDir: common}
	}
	workTree, _ := git.Run(ctx, "config", "--file", filepath.Join(gitDir, "config"), "core.worktree") // Only a submodule has one.
	if workTree != "" && config.RealPath(resolve(gitDir, workTree)) == top {
		return Checkout{Top: top, GitDir: gitDir, CommonDir: gitDir}
	}
	return Checkout{Top: top}
}

// gitDirOf returns the real path of what a working tree's .git is or points at, as in gitrepository-layout(5).
func gitDirOf(top string) string {
	if target := follow(top, ".git"); target != "" {
		return target
	}
	return config.RealPath(filepath.Join(top, ".git"))
}

func commonDirOf(gitDir string) string {
	if target := follow(gitDir, "commondir"); target != "" {
		return target
	}
	return gitDir
}

// follow returns the real path that one of git's pointer files names, or "" if there is no such file.
func follow(dir, name string) string {
	target := strings.TrimRight(strings.TrimPrefix(readSmall(filepath.Join(dir, name)), "gitdir: "), "\r\n")
	if target == "" {
		return ""
	}
	return config.RealPath(resolve(dir, target))
}

// resolve does not clean the path, since ".." after a link does not undo it.
func resolve(base, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return base + string(filepath.Separator) + path
}

// readSmall returns the start of a regular file, or "". It does not wait on a pipe.
func readSmall(path string) string {
	const maxBytes = 1 << 20
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	content, _ := io.ReadAll(io.LimitReader(file, maxBytes))
	return string(content)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func hasEntry(entries []fs.DirEntry, name string) bool {
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == name })
}
