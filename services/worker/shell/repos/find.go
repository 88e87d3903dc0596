package repos

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
)

// maxFolders bounds a search, which goes level by level. The checkout's own submodules are found beyond it too.
const maxFolders = 20_000

// Repository is a git folder, and a working tree that uses it.
type Repository struct {
	GitDir string
	// Top is empty for a bare repository, and for one that was found by its git folder alone.
	Top string
}

// Exists is false for a .git that is empty or leads nowhere.
func (r Repository) Exists() bool { return exists(filepath.Join(r.GitDir, "HEAD")) }

// Finder finds the repositories that an agent could change.
type Finder struct {
	// Git must read the user's global settings.
	Git      gitcmd.Runner
	Checkout Checkout
	// Folders are those that the agent can write in.
	Folders []string
	// Skip names the folders that are not searched, such as node_modules.
	Skip []string
}

// Find returns the checkout with its other worktrees and its submodules, and the repositories inside the folders.
func (f Finder) Find(ctx context.Context) []Repository {
	s := search{skip: f.Skip}
	submodules := make(chan []string, 1)
	go func() { submodules <- f.submodules(ctx) }()
	if f.Checkout.Top != "" {
		s.addWorkTree(f.Checkout.Top)
	}
	queue := slices.Clone(f.Folders)
	for i := 0; i < min(len(queue), maxFolders) && ctx.Err() == nil; i++ {
		queue = append(queue, s.visit(queue[i])...)
	}
	for _, top := range <-submodules {
		s.addWorkTree(top)
	}
	return s.found
}

// submodules returns the folders that `git status` would enter, wherever they lie.
func (f Finder) submodules(ctx context.Context) []string {
	const mode = "160000 "
	if f.Checkout.GitDir == "" {
		return nil
	}
	index, _ := f.Git.In(f.Checkout.Top).Run(ctx, "ls-files", "--stage", "-z") // If it is broken, git enters none.
	var tops []string
	for entry := range strings.SplitSeq(index, "\x00") {
		if _, path, _ := strings.Cut(entry, "\t"); strings.HasPrefix(entry, mode) {
			tops = append(tops, filepath.Join(f.Checkout.Top, path))
		}
	}
	return tops
}

type search struct {
	skip  []string
	found []Repository
}

// visit returns the folders to visit next.
func (s *search) visit(dir string) (inner []string) {
	entries, _ := os.ReadDir(dir) // git cannot read it either.
	if hasEntry(entries, ".git") {
		s.addWorkTree(dir)
	}
	if isGitDir(entries) {
		s.add(Repository{GitDir: dir})
	}
	for _, entry := range entries {
		if entry.IsDir() && entry.Name() != ".git" && !slices.Contains(s.skip, entry.Name()) {
			inner = append(inner, filepath.Join(dir, entry.Name()))
		}
	}
	return inner
}

func isGitDir(entries []fs.DirEntry) bool {
	return hasEntry(entries, "HEAD") && (hasEntry(entries, "commondir") || hasEntry(entries, "objects") && hasEntry(entries, "refs"))
}

func (s *search) addWorkTree(top string) {
	if exists(filepath.Join(top, ".git")) {
		s.add(Repository{GitDir: gitDirOf(top), Top: top})
	}
}

// add also adds the git folders that belong with the repository's.
func (s *search) add(repository Repository) {
	gitDir := repository.GitDir
	if slices.Contains(s.found, repository) {
		return
	}
	isKnown := slices.ContainsFunc(s.found, func(other Repository) bool { return other.GitDir == gitDir })
	if isKnown && repository.Top == "" {
		return
	}
	s.found = append(s.found, repository)
	if !isKnown {
		s.add(Repository{GitDir: commonDirOf(gitDir)})
		s.addBelow(filepath.Join(gitDir, "worktrees"))
		s.addBelow(filepath.Join(gitDir, "modules"))
	}
}

// addBelow adds the git folders below one. A submodule's name may have slashes.
func (s *search) addBelow(dir string) {
	entries, _ := os.ReadDir(dir)
	if isGitDir(entries) {
		s.add(Repository{GitDir: dir})
		return
	}
	for _, entry := range entries {
		if entry.IsDir() {
			s.addBelow(filepath.Join(dir, entry.Name()))
		}
	}
}
