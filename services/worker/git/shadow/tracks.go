package shadow

import (
	"context"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
)

// pathSet holds paths, and every folder above them.
type pathSet map[string]bool

func (set pathSet) add(name string) {
	for ; name != "." && !set[name]; name = path.Dir(name) {
		set[name] = true
	}
}

// Tracks reports whether the nearest repository above a path would track it, or anything in it. Where there is none, the ignore
// files count as if there were. In doubt it says yes, since that keeps the files.
func (scan *Scan) Tracks(ctx context.Context, name string) bool {
	s := scan.shadow
	if slices.Contains(strings.Split(name, "/"), ".git") {
		return true
	}
	for _, mount := range s.location.Mounts {
		if strings.HasPrefix(mount.Path+"/", name+"/") {
			return true
		}
		if rest, found := strings.CutPrefix(name, mount.Path+"/"); found {
			return scan.In(mount).Tracks(ctx, rest)
		}
	}
	file := filepath.Join(s.top, name)
	info, err := os.Lstat(file)
	if err != nil {
		return true
	}
	top, err := Location{Dir: filepath.Dir(file), Within: s.top}.FindTop()
	if err != nil {
		if info.IsDir() && s.location.topCommit() == "" && s.location.canBeRebuilt(path.Base(name)) {
			return false // It counts as ignored, which takes no git to know.
		}
		top = s.top
	}
	relative, _ := filepath.Rel(top, file) // both are absolute
	relative = filepath.ToSlash(relative)
	ctx, cancel := withSnapshotTimeout(ctx)
	defer cancel()
	if info.IsDir() && scan.questions[top] < maxSingleQuestions {
		scan.questions[top]++
		isTracked, err := s.tracksFolder(ctx, top, relative)
		return err != nil || isTracked
	}
	tracked, err := scan.trackedPaths(ctx, trackedKey{top: top, withFiles: !info.IsDir()})
	return err != nil || tracked[relative]
}

// maxSingleQuestions about a folder each cost less than one look at the whole work tree, which answers all further ones.
const maxSingleQuestions = 3

func (s *Shadow) tracksFolder(ctx context.Context, top, folder string) (bool, error) {
	w, err := s.worktreeAt(top)
	if err != nil {
		return false, err
	}
	if err := w.prepare(ctx); err != nil {
		return false, err
	}
	indexed, err := w.indexedPaths(ctx, false)
	if err != nil || indexed[folder] {
		return indexed[folder], err
	}
	others, err := w.listOthers(ctx, []string{folder})
	return len(others) > 0, err
}

// trackedKey names a list of what one work tree tracks. Most questions are about folders, which are far fewer than files.
type trackedKey struct {
	top       string
	withFiles bool
}

func (scan *Scan) trackedPaths(ctx context.Context, key trackedKey) (pathSet, error) {
	if known := scan.tracked[key]; known != nil {
		return known, nil
	}
	if _, err := scan.treeAt(ctx, key.top); err != nil {
		return nil, err
	}
	w := scan.shadow.worktrees[key.top]
	indexed, err := w.indexedPaths(ctx, key.withFiles)
	if err != nil {
		return nil, err
	}
	tracked := maps.Clone(indexed)
	for _, name := range slices.AppendSeq(slices.Clone(w.nested), maps.Keys(w.added)) {
		tracked.add(name)
	}
	scan.tracked[key] = tracked
	return tracked, nil
}

// indexedPaths returns the folders and the submodules in the seed, and its files if asked. It remembers the former.
func (w *worktree) indexedPaths(ctx context.Context, withFiles bool) (pathSet, error) {
	if w.folders != nil && !withFiles {
		return w.folders, nil
	}
	staged, err := w.git.WithIndex(w.seed()).Run(ctx, "ls-files", "-z", "--stage")
	if err != nil {
		return nil, err
	}
	paths := pathSet{}
	for _, entry := range gitcmd.SplitAtNUL(staged) {
		about, name, _ := strings.Cut(entry, "\t")
		if isSubmodule := strings.HasPrefix(about, "160000 "); !isSubmodule && !withFiles {
			name = path.Dir(name)
		}
		paths.add(strings.Clone(name)) // A part of the listing would keep all of it in memory.
	}
	if !withFiles {
		w.folders = paths
	}
	return paths, nil
}
