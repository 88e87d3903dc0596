// Package shadow finds out what git makes of a folder's files, and compares such trees. It writes nothing to the folder's
// repositories to do so, and runs no command that an agent could have configured there.
package shadow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/services/worker/process"
	"github.com/agentshim/agentshim/services/worker/sandbox"
)

// Shadow looks at a folder through indexes and objects of our own, so that it writes nothing there.
// One Scan may be in progress at a time.
type Shadow struct {
	location Location
	// git knows our objects, and no work tree.
	git gitcmd.Runner
	// top is that of the work tree that holds the folder, or else the folder. Only scope, relative to it, is looked at.
	top, scope string
	limits     limits
	hasLFS     bool
	// worktrees has the top one and those nested in it, by their folders.
	worktrees map[string]*worktree
	// borrowed are the folders of objects that the work trees' repositories have.
	borrowed map[string]bool
	sha256   bool
	bases    foundBases
	// copied are the tops of the repositories that a copy began with.
	copied []string
}

// limits bound what git has not seen yet, since that is copied into our objects.
type limits struct {
	files int
	bytes int64
}

// New runs no git yet.
func New(settings *config.Settings, location Location) (*Shadow, error) {
	top, _ := location.FindTop()
	s := &Shadow{location: location, top: cmp.Or(top, location.Dir), worktrees: map[string]*worktree{}, borrowed: map[string]bool{}}
	s.scope, _ = filepath.Rel(s.top, location.Dir) // both are absolute
	s.hasLFS = gitcmd.HasLFS(settings)
	s.limits = limits{files: 50_000, bytes: 512 << 20}
	if location.Private { // all that a private workspace may hold
		s.limits = limits{files: 1_000_000, bytes: max(s.limits.bytes, int64(settings.MaxWorkspaceMB)<<20)}
	}
	s.git = gitcmd.New(settings).In(location.State).
		WithEnv(map[string]string{"GIT_DIR": location.State, "GIT_OBJECT_DIRECTORY": s.objects(), "TMPDIR": location.State}).
		Set("core.looseCompression", "0").
		Set("core.fsync", "none").
		Set("core.bigFileThreshold", "1g")
	switch {
	case location.Container != nil:
		s.git = s.git.ConfinedBy(&process.Spawner{Rules: &sandbox.Rules{}, Host: location.Container})
	case location.Confine:
		path := settings.Env["PATH"]
		rules := &sandbox.Rules{
			Version: sandbox.Version(settings),
			Public:  slices.Concat(process.Installation(path, "git"), process.Installation(path, "git-lfs")),
			Read:    []string{location.Within, location.History, location.HomeEnv["HOME"]},
			Write:   []string{location.State},
		}
		s.git = s.git.ConfinedBy(&process.Spawner{Rules: rules})
	}
	if err := errors.Join(s.clearState(), os.MkdirAll(filepath.Join(s.objects(), "info"), 0o700)); err != nil {
		return nil, err
	}
	return s, s.open()
}

// clearState deletes what an earlier shadow has left.
func (s *Shadow) clearState() error {
	if !s.location.KeepsObjects {
		return disk.RemoveAll(s.location.State)
	}
	entries, _ := os.ReadDir(s.location.State) // There may be none.
	var errs []error
	for _, entry := range entries {
		if entry.Name() != "objects" {
			errs = append(errs, disk.RemoveAll(filepath.Join(s.location.State, entry.Name())))
		}
	}
	return errors.Join(errs...)
}

// open makes our repository, with the kind of hash that the folder's have, and lets it read their objects.
func (s *Shadow) open() (err error) {
	s.sha256, err = s.location.basesUseSHA256()
	if err != nil {
		return err
	}
	if err := s.borrowCopied(); err != nil {
		return err
	}
	for mount := range s.repositories() {
		top := s.In(mount).top
		if !isTop(top) {
			continue
		}
		_, common := s.location.findGitDirs(top)
		s.sha256 = s.sha256 || usesSHA256.Match(s.location.read(common, "config"))
		if err := s.borrow(common); err != nil {
			return err
		}
	}
	return errors.Join(s.borrowBases(), s.makeGitDir(s.location.State))
}

func (s *Shadow) objects() string { return filepath.Join(s.location.State, "objects") }

// makeGitDir writes the least that git takes for a repository.
func (s *Shadow) makeGitDir(dir string) error {
	return errors.Join(
		os.MkdirAll(filepath.Join(dir, "refs"), 0o700),
		os.MkdirAll(filepath.Join(dir, "info"), 0o700),
		os.WriteFile(filepath.Join(dir, "HEAD"), []byte("ref: refs/heads/shadow\n"), 0o600),
		os.WriteFile(filepath.Join(dir, "config"), []byte(gitcmd.FormatConfig(s.sha256)), 0o600),
	)
}

// borrow lets our git read a repository's objects.
func (s *Shadow) borrow(commonDir string) error {
	objects := quotePath(filepath.Join(commonDir, "objects"))
	if s.borrowed[objects] {
		return nil
	}
	s.borrowed[objects] = true
	alternates := gitcmd.JoinLines(slices.Collect(maps.Keys(s.borrowed)))
	return os.WriteFile(filepath.Join(s.objects(), "info", "alternates"), []byte(alternates), 0o600)
}

// quotePath writes a path as git takes it on a line of its own.
func quotePath(path string) string { return gitcmd.Quote(filepath.ToSlash(path)) }

// maxWorktrees bounds the repositories in one folder, submodules too.
const maxWorktrees = 1000

// worktreeAt returns the work tree whose top is that folder.
func (s *Shadow) worktreeAt(top string) (*worktree, error) {
	if w := s.worktrees[top]; w != nil {
		if top == s.top {
			w.mounts = s.location.Mounts // they may have moved
		}
		return w, nil
	}
	if len(s.worktrees) >= maxWorktrees {
		return nil, fmt.Errorf("it holds more than %d repositories", maxWorktrees)
	}
	w := &worktree{shadow: s, top: top, scope: ".", state: filepath.Join(s.location.State, "tree-"+strconv.Itoa(len(s.worktrees)))}
	if top == s.top {
		w.scope = s.scope
		w.mounts = s.location.Mounts
	}
	s.worktrees[top] = w
	return w, nil
}

// Query runs a command that only reads refs and commits in the folder's own repository.
func (s *Shadow) Query(ctx context.Context, args ...string) (string, error) {
	if !isTop(s.top) {
		return "", ErrNoRepository
	}
	return s.RepositoryAt(s.top).Run(ctx, args...)
}

// Head returns the commit that the folder's repository has checked out, or "" if there is none.
func (s *Shadow) Head(ctx context.Context) string { return s.headAt(ctx, s.top) }

func (s *Shadow) headAt(ctx context.Context, top string) string {
	head, _ := s.RepositoryAt(top).Run(ctx, "rev-parse", "--verify", "--quiet", "HEAD^{commit}") // a new repository has none
	return head
}

// RepositoryAt reaches a work tree's own repository, with its own config. So it is only for commands that
// never start another: those that read refs, commits or settings.
func (s *Shadow) RepositoryAt(top string) gitcmd.Runner {
	gitDir, _ := s.location.findGitDirs(top)
	return s.git.In(top).WithEnv(map[string]string{"GIT_DIR": gitDir, "GIT_OBJECT_DIRECTORY": "", "GIT_ALLOW_PROTOCOL": "none"})
}

// TreeOf returns a commit's tree, or an error if git does not have that. No commit has the empty tree.
func (s *Shadow) TreeOf(ctx context.Context, commit string) (string, error) {
	return s.git.Run(ctx, "rev-parse", "--verify", s.orEmpty(commit)+"^{tree}")
}

// HasFilesOf reports whether git has the contents of all that is in a tree.
func (s *Shadow) HasFilesOf(ctx context.Context, tree string) bool {
	_, err := s.git.Run(ctx, "rev-list", "--quiet", "--objects", tree)
	return err == nil
}

// pruneAfterBytes is how much git may read between two prunings, all of which it may have copied.
const pruneAfterBytes = 64 << 20

// Prune deletes our copies of files that are in none of these trees, when there may be many.
func (s *Shadow) Prune(ctx context.Context, trees ...string) {
	var bytesRead int64
	for _, w := range s.worktrees {
		bytesRead += w.bytesRead
	}
	if bytesRead < pruneAfterBytes {
		return
	}
	for _, w := range s.worktrees {
		w.bytesRead = 0
		trees = append(trees, w.tree)
	}
	command := []string{"prune", "--expire=now", "--"}
	for _, tree := range trees {
		command = append(command, s.orEmpty(tree))
	}
	_, _ = s.git.Run(ctx, command...) // it deletes nothing if an object is missing, as in a partial clone
}

// lfsStorage is where git-lfs puts the files that it turns into pointers for the shadow.
func (s *Shadow) lfsStorage() string { return filepath.Join(s.location.State, "lfs") }

// GitDirAt returns the git folder of a work tree, or else the folder itself. dir is relative to the workspace's top.
func (s *Shadow) GitDirAt(dir string) string {
	top := filepath.Join(s.top, dir)
	if !isTop(top) {
		return top
	}
	_, common := s.location.findGitDirs(top)
	return common
}

// Top returns the top of the work tree that holds the folder, or else the folder.
func (s *Shadow) Top() string { return s.top }

// StateDir returns the shadow's own git folder, which its git may write to.
func (s *Shadow) StateDir() string { return s.location.State }

// Git returns a runner that knows the shadow's objects, and no work tree.
func (s *Shadow) Git() gitcmd.Runner { return s.git }

// ShallowCommits returns the commits whose parents the folder's repository does without. The agent may have written anything there.
func (s *Shadow) ShallowCommits() []string {
	_, common := s.location.findGitDirs(s.top)
	return strings.Fields(string(s.location.read(common, "shallow")))
}
