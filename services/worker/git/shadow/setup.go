package shadow

import (
	"context"
	"errors"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"

	"github.com/agentshim/agentshim/pkg/snapshot/diff"
)

// A new folder with more files than this is ignored whole, since git tries each pattern on each file.
const maxPatternsInFolder = 100

// Untracked returns the files that git neither tracks nor ignores, in the submodules too.
func (s *Shadow) Untracked(ctx context.Context) (map[string]bool, error) {
	ctx, cancel := withSnapshotTimeout(ctx)
	defer cancel()
	untracked := map[string]bool{}
	err := s.eachRepository(ctx, func(dir string, git gitcmd.Runner) error {
		listed, err := git.Run(ctx, "ls-files", "-z", "--others", "--exclude-standard")
		for _, name := range gitcmd.SplitAtNUL(listed) {
			untracked[path.Join(dir, name)] = true
		}
		return err
	})
	return untracked, err
}

// eachRepository visits the folder's repositories and their submodules, each with a runner for its index.
func (s *Shadow) eachRepository(ctx context.Context, visit func(dir string, git gitcmd.Runner) error) error {
	for mount := range s.repositories() {
		visitFromTop := func(dir string, git gitcmd.Runner) error { return visit(path.Join(mount.Path, dir), git) }
		if err := s.In(mount).withSubmodules(ctx, ".", visitFromTop); err != nil {
			return err
		}
	}
	return nil
}

func (s *Shadow) withSubmodules(ctx context.Context, dir string, visit func(dir string, git gitcmd.Runner) error) error {
	top := filepath.Join(s.top, dir)
	if !isTop(top) {
		return nil
	}
	w, err := s.worktreeAt(top)
	if err != nil {
		return err
	}
	if err := w.prepare(ctx); err != nil {
		return err
	}
	git := w.git.WithIndex(w.seed())
	staged, err := git.Run(ctx, "ls-files", "-z", "--stage")
	if err := errors.Join(err, visit(dir, git)); err != nil {
		return err
	}
	for name, entry := range parseStaged(staged) {
		if entry.Mode == diff.Submodule {
			if err := s.withSubmodules(ctx, path.Join(dir, name), visit); err != nil {
				return err
			}
		}
	}
	return nil
}

// IgnoreUntracked adds each untracked file but those to keep to its repository's own list of files to ignore,
// and returns what it has added. It is for the output of a set-up command, which is nobody's work.
func (s *Shadow) IgnoreUntracked(ctx context.Context, keep map[string]bool) (ignored []string, err error) {
	ctx, cancel := withSnapshotTimeout(ctx)
	defer cancel()
	err = s.eachRepository(ctx, func(dir string, git gitcmd.Runner) error {
		files, filesErr := git.Run(ctx, "ls-files", "-z", "--others", "--exclude-standard")
		newFolders, err := git.Run(ctx, "ls-files", "-z", "--others", "--exclude-standard", "--directory")
		if err := errors.Join(filesErr, err); err != nil {
			return err
		}
		isKept := func(name string) bool { return keep[path.Join(dir, name)] }
		paths := summarize(gitcmd.SplitAtNUL(files), gitcmd.SplitAtNUL(newFolders), s.location.LeaveOut, isKept)
		for _, name := range paths {
			ignored = append(ignored, path.Join(dir, name))
		}
		return s.exclude(dir, paths)
	})
	return ignored, err
}

// summarize returns the files that are not kept. A folder that holds nothing to keep stands for its files if it can
// be rebuilt, or is new and large. Otherwise each file is named, so that the agent's own files beside it count.
func summarize(files, newFolders, leaveOut []string, isKept func(string) bool) []string {
	counts := map[string]int{}
	holdsKept := map[string]bool{}
	for _, name := range files {
		for dir := path.Dir(path.Clean(name)); dir != "."; dir = path.Dir(dir) {
			counts[dir]++
			holdsKept[dir] = holdsKept[dir] || isKept(name)
		}
	}
	paths := map[string]bool{}
	for _, name := range slices.DeleteFunc(files, isKept) {
		for dir := path.Dir(path.Clean(name)); dir != "." && !holdsKept[dir]; dir = path.Dir(dir) {
			_, isNew := slices.BinarySearch(newFolders, dir+"/")
			if slices.Contains(leaveOut, path.Base(dir)) || isNew && counts[dir] > maxPatternsInFolder {
				name = dir + "/"
			}
		}
		paths[name] = true
	}
	return slices.Sorted(maps.Keys(paths))
}

// exclude adds paths to the info/exclude of the repository in a folder.
func (s *Shadow) exclude(dir string, paths []string) error {
	if len(paths) == 0 {
		return nil
	}
	_, common := s.location.findGitDirs(filepath.Join(s.top, dir))
	rules := append(s.location.read(common, "info/exclude"), "\n# Made by the set-up command\n"...)
	for _, name := range paths {
		rules = append(rules, "/"+escapePattern(name)+"\n"...)
	}
	root, err := os.OpenRoot(s.top)
	if err != nil {
		return err
	}
	defer root.Close()
	info, _ := filepath.Rel(s.top, filepath.Join(common, "info")) // both are absolute, and the root refuses one outside it
	file := filepath.Join(info, "exclude")
	// The file is made anew, since the command may have left a pipe or a link there.
	return errors.Join(root.MkdirAll(info, 0o755), root.RemoveAll(file), root.WriteFile(file, rules, 0o644))
}
