// Package gitrepo makes the fresh repositories with which a conversation's files move to the user's machine, and back.
// Neither way takes a repository's config, its hooks or its index file along.
package gitrepo

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
)

// Repository is a work tree with its .git folder.
type Repository struct {
	// Git runs in this repository, and never in one above it.
	Git    gitcmd.Runner
	GitDir string
}

// Init makes a repository in a folder that has none. The options are those of `git init`.
func Init(ctx context.Context, git gitcmd.Runner, dir string, options ...string) (Repository, error) {
	gitDir := filepath.Join(dir, ".git")
	git = git.In(dir).WithEnv(map[string]string{"GIT_DIR": gitDir, "GIT_WORK_TREE": ""})
	_, err := git.Run(ctx, append([]string{"init", "--quiet"}, options...)...)
	return Repository{Git: git, GitDir: gitDir}, err
}

// Append adds text to a file in the .git folder, such as "config".
func (r Repository) Append(name, text string) error {
	path := filepath.Join(r.GitDir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	before, _ := os.ReadFile(path) // It may not exist yet.
	return os.WriteFile(path, append(before, text...), 0o644)
}

// SubmoduleConfig makes `git submodule` take each submodule's address from .gitmodules.
const SubmoduleConfig = "[submodule]\n\tactive = .\n"

// The modes of the entries that are not regular files.
const (
	ModeLink      = "120000"
	ModeSubmodule = "160000"
)

// Entry is a path in an index or a tree.
type Entry struct {
	Path, Mode, ID string
	// Stage is "0", except for the sides of a conflict.
	Stage string
	// Hidden says that git does not look at the file on disk, as with skip-worktree and assume-unchanged.
	Hidden bool
}

// ReadIndex lists a repository's index.
func ReadIndex(ctx context.Context, git gitcmd.Runner) ([]Entry, error) {
	listed, err := git.Run(ctx, "ls-files", "-z", "-v", "--stage")
	return parse(listed, 4, func(path string, fields []string) Entry {
		tag := fields[0]
		return Entry{Path: path, Mode: fields[1], ID: fields[2], Stage: fields[3], Hidden: tag == "S" || tag == strings.ToLower(tag)}
	}), err
}

// ReadTree lists all that a tree has, at any depth.
func ReadTree(ctx context.Context, git gitcmd.Runner, tree string) ([]Entry, error) {
	listed, err := git.Run(ctx, "ls-tree", "-z", "-r", "--full-tree", tree)
	return parse(listed, 3, func(path string, fields []string) Entry {
		return Entry{Path: path, Mode: fields[0], ID: fields[2], Stage: "0"}
	}), err
}

// parse reads lines that have a number of fields, a tab and a path.
func parse(listed string, fieldCount int, entryOf func(path string, fields []string) Entry) []Entry {
	var entries []Entry
	for _, line := range gitcmd.SplitAtNUL(listed) {
		about, path, _ := strings.Cut(line, "\t")
		if fields := strings.Fields(about); len(fields) == fieldCount {
			entries = append(entries, entryOf(path, fields))
		}
	}
	return entries
}

// WriteIndex adds entries to an index, with none of them hidden. git leaves out a path that leads outside the work tree or into .git.
func WriteIndex(ctx context.Context, git gitcmd.Runner, entries []Entry) error {
	var input strings.Builder
	for _, entry := range entries {
		fmt.Fprintf(&input, "%s %s %s\t%s\x00", entry.Mode, entry.ID, entry.Stage, entry.Path)
	}
	_, err := git.RunWithInput(ctx, input.String(), "update-index", "-z", "--index-info")
	return err
}
