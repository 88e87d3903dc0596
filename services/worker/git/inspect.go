package git

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/diff"
)

// unfinishedOperations names what git is in the middle of, by the file that it keeps meanwhile.
func unfinishedOperations() [][2]string {
	return [][2]string{
		{"rebase-merge", "rebase"}, {"rebase-apply", "rebase or `git am`"}, {"MERGE_HEAD", "merge"},
		{"CHERRY_PICK_HEAD", "cherry-pick"}, {"REVERT_HEAD", "revert"},
	}
}

// checkFinished refuses files that are halfway between two commits, or that are in no tree.
func (l *Look) checkFinished(ctx context.Context) error {
	if _, err := l.Tree(ctx); err != nil {
		return err
	}
	s := l.shadow
	w := s.worktrees[s.top]
	listed, err := w.git.withIndex(w.seed()).run(ctx, "ls-files", "-z", "--unmerged")
	if err != nil {
		return err
	}
	if conflicts := slices.Sorted(maps.Keys(parseStaged(listed))); len(conflicts) > 0 {
		return fmt.Errorf("a merge is unfinished, with conflicts in %s: have the agent resolve and commit it, or abort it", someOf(conflicts))
	}
	gitDir, _ := s.where.findGitDirs(s.top)
	for _, operation := range unfinishedOperations() {
		if _, err := os.Lstat(filepath.Join(gitDir, operation[0])); err == nil {
			return fmt.Errorf("a %s is unfinished: have the agent complete or abort it", operation[1])
		}
	}
	dirty, err := l.DirtySubmodules(ctx, nil)
	if len(dirty) > 0 {
		return fmt.Errorf("the submodules %s have changes of their own, which cannot be pushed from here: have the agent undo them", someOf(dirty))
	}
	return err
}

// ignored returns those of the paths that the rules now ignore, whether or not they are tracked. It follows Tree.
func (l *Look) ignored(ctx context.Context, paths []string) ([]string, error) {
	var asked []string
	for _, path := range paths {
		asked = append(asked, "./"+path) // this command takes no literal paths, and a colon could start one
	}
	w := l.shadow.worktrees[l.shadow.top]
	listed, err := w.git.withPatterns().feed(ctx, records(asked), "check-ignore", "-z", "--stdin", "--no-index")
	if err != nil && !saidNo(err) {
		return nil, err
	}
	ignored := fields(listed)
	for i := range ignored {
		ignored[i] = strings.TrimPrefix(ignored[i], "./")
	}
	return ignored, nil
}

// checkFilters refuses paths that git would have passed through a filter that we have not run.
// It reports whether any is for Git LFS. It follows Tree.
func (l *Look) checkFilters(ctx context.Context, paths []string) (usesLFS bool, err error) {
	w := l.shadow.worktrees[l.shadow.top]
	listed, err := w.git.feed(ctx, records(paths), "check-attr", "-z", "--stdin", "filter")
	if err != nil {
		return false, err
	}
	byFilter := map[string][]string{}
	for entry := range slices.Chunk(strings.Split(listed, "\x00"), 3) { // the path, the attribute and its value
		if len(entry) == 3 {
			byFilter[entry[2]] = append(byFilter[entry[2]], entry[0])
		}
	}
	for _, filter := range w.filters {
		if paths := byFilter[filter]; len(paths) > 0 {
			return false, fmt.Errorf("git would store %s through the filter %q, which is the agent's command and is not run here: "+
				"have the agent undo those changes, or remove the filter", someOf(paths), filter)
		}
	}
	usesLFS = len(byFilter[lfsFilter]) > 0
	if usesLFS && !l.shadow.hasLFS {
		return false, fmt.Errorf("%s belong in Git LFS: have git-lfs installed on the worker, then send another message and push again",
			someOf(byFilter[lfsFilter]))
	}
	return usesLFS, nil
}

// unpublishedSubmodules returns the submodules that now point at a commit which they did not get from a remote.
func (s *Shadow) unpublishedSubmodules(ctx context.Context, files []diff.File) (paths []string) {
	for _, file := range files {
		dir := filepath.Join(s.top, file.Path)
		if file.After.Mode != diff.Submodule || !isTop(dir) {
			continue
		}
		// If git cannot tell, there is nothing to say.
		own, _ := s.repositoryAt(dir).run(ctx, "rev-list", "--max-count=1", file.After.ID, "--not", "--remotes", "--tags")
		if own != "" {
			paths = append(paths, file.Path)
		}
	}
	return paths
}
