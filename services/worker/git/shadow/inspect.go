package shadow

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"

	"github.com/agentshim/agentshim/pkg/snapshot/diff"
)

// unfinishedOperations names what git is in the middle of, by the file that it keeps meanwhile.
var unfinishedOperations = []struct{ file, name string }{
	{"rebase-merge", "rebase"},
	{"rebase-apply", "rebase or `git am`"},
	{"MERGE_HEAD", "merge"},
	{"CHERRY_PICK_HEAD", "cherry-pick"},
	{"REVERT_HEAD", "revert"},
	{"BISECT_START", "bisect"},
}

// CheckFinished refuses files that are halfway between two commits, or that are in no tree.
func (scan *Scan) CheckFinished(ctx context.Context) error {
	s := scan.shadow
	if !s.exists() {
		return errors.New("the agent has deleted or moved the repository's folder: have it put that back")
	}
	if _, err := scan.Tree(ctx); err != nil {
		return err
	}
	w := s.worktrees[s.top]
	listed, err := w.git.WithIndex(w.seed()).Run(ctx, "ls-files", "-z", "--unmerged")
	if err != nil {
		return err
	}
	if conflicts := slices.Sorted(maps.Keys(parseStaged(listed))); len(conflicts) > 0 {
		return fmt.Errorf("a merge is unfinished, with conflicts in %s: have the agent resolve and commit it, or abort it",
			gitcmd.SomeOf(conflicts))
	}
	gitDir, _ := s.location.findGitDirs(s.top)
	for _, operation := range unfinishedOperations {
		if _, err := os.Lstat(filepath.Join(gitDir, operation.file)); err == nil {
			return fmt.Errorf("a %s is unfinished: have the agent complete or abort it", operation.name)
		}
	}
	dirty, err := scan.DirtySubmodules(ctx, nil)
	if len(dirty) > 0 {
		return fmt.Errorf("the submodules %s have changes of their own, which cannot be pushed from here: have the agent undo them",
			gitcmd.SomeOf(dirty))
	}
	return err
}

// Ignored returns those of the paths that the rules now ignore, whether or not they are tracked.
// Tree must have been called.
func (scan *Scan) Ignored(ctx context.Context, paths []string) (ignored []string, err error) {
	// They are put in an index, as check-ignore fails on a path that now leads through a link.
	// One for each depth, since a path may have been a file in one commit and a folder in another.
	s := scan.shadow
	byDepth := map[int]map[string]diff.Version{}
	for _, path := range paths {
		depth := strings.Count(path, "/")
		if byDepth[depth] == nil {
			byDepth[depth] = map[string]diff.Version{}
		}
		byDepth[depth][path] = diff.Version{Mode: 0o100644, ID: s.orEmpty("")}
	}
	for _, entries := range byDepth {
		index := s.scratchPath("ignored")
		git := s.worktrees[s.top].git.WithIndex(index)
		putErr := s.putEntries(ctx, git, entries)
		listed, err := git.Run(ctx, "ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
		if err := errors.Join(putErr, err, os.Remove(index)); err != nil {
			return nil, err
		}
		ignored = append(ignored, gitcmd.SplitAtNUL(listed)...)
	}
	slices.Sort(ignored)
	return ignored, nil
}

// byFilter groups paths by the filter that their attributes name.
// Tree must have been called.
func (w *worktree) byFilter(ctx context.Context, paths []string) (map[string][]string, error) {
	listed, err := w.git.RunWithInput(ctx, gitcmd.JoinWithNUL(paths), "check-attr", "-z", "--stdin", "filter")
	groups := map[string][]string{}
	for entry := range slices.Chunk(strings.Split(listed, "\x00"), 3) { // the path, the attribute and its value
		if len(entry) == 3 {
			groups[entry[2]] = append(groups[entry[2]], entry[0])
		}
	}
	return groups, err
}

// Filtered returns those of the paths that git would have passed through a filter that we have not run.
// Tree must have been called.
func (scan *Scan) Filtered(ctx context.Context, paths []string) (filtered []string) {
	for mount := range scan.shadow.repositories() {
		w := scan.shadow.worktrees[scan.shadow.In(mount).top]
		filtered = append(filtered, fromTop(mount, w.filtered(ctx, inside(mount, paths)))...)
	}
	return filtered
}

func (w *worktree) filtered(ctx context.Context, paths []string) (filtered []string) {
	if len(w.filters) == 0 || len(paths) == 0 {
		return nil
	}
	groups, _ := w.byFilter(ctx, paths) // a push asks again, and says if that fails
	for _, filter := range w.filters {
		filtered = append(filtered, groups[filter]...)
		delete(groups, filter) // the config may name it twice
	}
	return filtered
}

// CheckFilters refuses such paths, and reports whether any is for Git LFS.
// Tree must have been called.
func (scan *Scan) CheckFilters(ctx context.Context, paths []string) (usesLFS bool, err error) {
	w := scan.shadow.worktrees[scan.shadow.top]
	byFilter, err := w.byFilter(ctx, paths)
	if err != nil {
		return false, err
	}
	for _, filter := range w.filters {
		if paths := byFilter[filter]; len(paths) > 0 {
			return false, fmt.Errorf("git would store %s through the filter %q, which is the agent's command and is not run here: "+
				"have the agent undo those changes, or remove the filter", gitcmd.SomeOf(paths), filter)
		}
	}
	usesLFS = len(byFilter[gitcmd.LFSFilter]) > 0
	if usesLFS && !scan.shadow.hasLFS {
		return false, fmt.Errorf("%s belong in Git LFS: have git-lfs installed on the worker, then send another message and push again",
			gitcmd.SomeOf(byFilter[gitcmd.LFSFilter]))
	}
	return usesLFS, nil
}
