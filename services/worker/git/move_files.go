package git

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"

	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/services/worker/agent"
)

func (mv *mover) moveFiles(ctx context.Context) error {
	m := mv.mirror
	old := mv.from.head.Commit
	listed, err := m.local.Run(ctx, "diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", old, mv.to.Commit)
	if err != nil || listed == "" {
		return err
	}
	var edited []string
	hadFolder := map[string]bool{}
	for _, change := range gitcmd.ParseRaw(listed) {
		if err := mv.checkChange(change.File, hadFolder); err != nil {
			return err
		}
		mv.changed = append(mv.changed, change.Path)
		if change.Before.Mode != 0 {
			edited = append(edited, change.Path)
		}
	}
	git, err := m.withWorkTree(mv.place.Work, mv.from)
	if err := errors.Join(err, mv.copyIndex()); err != nil {
		return err
	}
	git = git.Set("filter.lfs.smudge", "exit 1").Set("filter.lfs.required", "true") // An LFS file needs a fresh checkout.
	if err := mv.checkAttributes(ctx, git, slices.Collect(maps.Keys(hadFolder))); err != nil {
		return err
	}
	// A file that was only touched becomes up to date, and one that was edited now differs from both commits, which fails.
	if _, err := git.RunWithInput(ctx, gitcmd.JoinWithNUL(edited), "update-index", "-z", "--stdin"); err != nil {
		return err
	}
	if _, err := git.Run(ctx, "read-tree", "-u", "-m", old, mv.to.Commit); err != nil {
		return err
	}
	for folder, existed := range hadFolder {
		if _, err := mv.root.Lstat(folder); existed != (err == nil) {
			mv.changed = append(mv.changed, folder)
		}
	}
	content, err := os.ReadFile(filepath.Join(m.dir, "index"))
	if err != nil {
		return err
	}
	return mv.write(indexFile, string(content))
}

// checkChange refuses a change that is not plain. It records the folders above the path, and whether each exists.
func (mv *mover) checkChange(change diff.File, hadFolder map[string]bool) error {
	name := path.Base(change.Path)
	isSubmodule := change.Before.Mode == diff.Submodule || change.After.Mode == diff.Submodule
	if isSubmodule || strings.EqualFold(name, gitmodulesFile) || strings.EqualFold(name, attributesFile) {
		return fmt.Errorf("%q has changed, which needs a fresh checkout", change.Path)
	}
	if !filepath.IsLocal(change.Path) {
		return fmt.Errorf("%q is not a path in a work tree", change.Path)
	}
	for folder := path.Dir(change.Path); ; folder = path.Dir(folder) {
		if _, isKnown := hadFolder[folder]; isKnown {
			break
		}
		info, err := mv.root.Lstat(folder)
		if !errors.Is(err, fs.ErrNotExist) && (err != nil || !info.IsDir()) {
			return fmt.Errorf("%q is not a folder", folder)
		}
		hadFolder[folder] = err == nil
	}
	// Git would replace a file that it ignores.
	if _, err := mv.root.Lstat(change.Path); change.Before.Mode == 0 && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%q is in the way", change.Path)
	}
	return nil
}

// checkAttributes refuses attributes that the set-up has added, since they would change what is written. Those that git
// tracks it reads from the index.
func (mv *mover) checkAttributes(ctx context.Context, git gitcmd.Runner, folders []string) error {
	var files []string
	for _, folder := range folders {
		file := path.Join(folder, attributesFile)
		info, err := mv.root.Lstat(file)
		if err == nil && !info.Mode().IsRegular() {
			return fmt.Errorf("%q is not a regular file", file)
		}
		if err == nil {
			files = append(files, file)
		}
	}
	if len(files) == 0 {
		return nil
	}
	_, err := git.Run(ctx, append([]string{"ls-files", "--error-unmatch", "--"}, files...)...)
	return err
}

// maxGitFileBytes bounds a file that is read from a checkout's .git.
const maxGitFileBytes = 1 << 30

// copyIndex gives the mirror the checkout's index. Its time of change tells git which entries it can trust.
func (mv *mover) copyIndex() error {
	content, err := agent.ReadRegular(mv.root, indexFile, maxGitFileBytes)
	if err != nil {
		return err
	}
	info, err := mv.root.Stat(indexFile)
	if err != nil {
		return err
	}
	return gitcmd.WriteIndex(filepath.Join(mv.mirror.dir, "index"), content, info.ModTime())
}
