package shadow

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"

	"golang.org/x/sync/errgroup"

	"github.com/agentshim/agentshim/pkg/snapshot/diff"
)

// listing is how a work tree differs from its index.
type listing struct {
	// indexed has each such path's version in the index, which is zero for a new one.
	indexed map[string]diff.Version
	// remove are taken out of the index first, and then add are read from the disk.
	remove, add []string
	// nested are the untracked repositories in it.
	nested []string
}

// maxPathspecBytes keeps a list of paths within the command line of any system.
const maxPathspecBytes = 16 << 10

func fitsCommandLine(paths []string) bool { return len(gitcmd.JoinLines(paths)) <= maxPathspecBytes }

// pathsToList returns where the work tree can differ from its index. If only the changed paths have been touched since it was
// last listed, that is there and where it differed then, which spares git two walks. changed is nil if it is not known.
func (w *worktree) pathsToList(changed []string) []string {
	paths := slices.AppendSeq(slices.Clone(changed), maps.Keys(w.added))
	if len(changed) == 0 || !w.isListed || len(w.nested) > 0 || slices.ContainsFunc(changed, bearsOnOthers) || !fitsCommandLine(paths) {
		return []string{w.scope}
	}
	return paths
}

// bearsOnOthers reports whether a change of this path can change what git makes of another: it holds rules, or is a submodule's.
func bearsOnOthers(name string) bool {
	return strings.HasPrefix(strings.ToLower(path.Base(name)), ".git") || strings.Contains("/"+name, "/.git/")
}

// withoutOwnGitFiles drops the files of a work tree's own repository, since describeInputs covers those that matter.
// It keeps those of submodules and linked work trees, whose commits the index may name.
func withoutOwnGitFiles(paths []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(name string) bool {
		isAnothers := strings.HasPrefix(name, ".git/modules/") || strings.HasPrefix(name, ".git/worktrees/")
		return strings.HasPrefix(name+"/", ".git/") && !isAnothers
	})
}

// list asks git which tracked files at or below the paths have changed, and which others it does not ignore.
func (w *worktree) list(ctx context.Context, paths []string) (listing, error) {
	var tracked string
	var others []string
	var asking errgroup.Group
	asking.Go(func() (err error) {
		command := []string{"diff-files", "-z", "--raw", "-0", "--no-abbrev", "--ignore-submodules=dirty", "--"}
		tracked, err = w.git.WithIndex(w.seed()).Run(ctx, append(command, paths...)...)
		return err
	})
	asking.Go(func() (err error) {
		others, err = w.listOthers(ctx, paths)
		return err
	})
	if err := asking.Wait(); err != nil {
		return listing{}, err
	}
	list := listing{indexed: map[string]diff.Version{}}
	for _, change := range gitcmd.ParseRaw(tracked) {
		list.indexed[change.Path] = change.Before
		if change.Status != 'M' {
			list.remove = append(list.remove, change.Path)
		}
		if change.After.Mode != 0 {
			list.add = append(list.add, change.Path)
		}
	}
	for _, name := range others {
		if dir, isRepository := strings.CutSuffix(name, "/"); isRepository {
			list.nested = append(list.nested, dir)
		} else {
			list.indexed[name] = diff.Version{}
			list.add = append(list.add, name)
		}
	}
	return list, nil
}

// listOthers returns the files at or below the paths that are neither tracked nor ignored, but for those in a mount's folder.
func (w *worktree) listOthers(ctx context.Context, paths []string) ([]string, error) {
	command := []string{"ls-files", "-z", "--others", "--exclude-standard"}
	for _, mount := range w.mounts {
		if mount.Path != "" {
			command = append(command, "--exclude=/"+escapePattern(mount.Path)+"/") // No ignore file can override this.
		}
	}
	listed, err := w.git.WithIndex(w.seed()).Run(ctx, slices.Concat(command, []string{"--"}, paths)...)
	return gitcmd.SplitAtNUL(listed), err
}
