package shadow

import (
	"context"
	"errors"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
)

// This file turns single files into git's form and back, each under the rules of the nearest repository above it.
// Paths are relative to the shadow's top, and no link may lie on the way to them.

// part is some paths of one work tree.
type part struct {
	*worktree
	// dir is the work tree's folder, and names are relative to it.
	dir   string
	names []string
}

// eachPart visits the work trees that hold the paths.
func (s *Shadow) eachPart(ctx context.Context, paths []string, visit func(part) error) error {
	byTop := map[string][]string{}
	for _, name := range paths {
		file := filepath.Join(s.top, name)
		top, err := Location{Dir: filepath.Dir(file), Within: s.top}.FindTop()
		if err != nil || config.RealPath(top) != top {
			top = s.top
		}
		relative, _ := filepath.Rel(top, file) // both are absolute
		byTop[top] = append(byTop[top], filepath.ToSlash(relative))
	}
	for top, names := range byTop {
		w, err := s.worktreeAt(top)
		if err != nil {
			return err
		}
		if err := w.loadIfChanged(ctx); err != nil {
			return err
		}
		dir, _ := filepath.Rel(s.top, top) // both are absolute
		if err := visit(part{worktree: w, dir: filepath.ToSlash(dir), names: names}); err != nil {
			return err
		}
	}
	return nil
}

// withIndex calls use with a runner whose index has only the part's paths, at the versions that versionOf gives.
func (p part) withIndex(ctx context.Context, versionOf func(name string) diff.Version, use func(gitcmd.Runner) error) error {
	index := p.shadow.scratchPath("index")
	defer os.Remove(index)
	entries := map[string]diff.Version{}
	for _, name := range p.names {
		entries[name] = versionOf(name)
	}
	git := p.git.WithIndex(index)
	if err := p.shadow.putEntries(ctx, git, entries); err != nil {
		return err
	}
	return use(git)
}

// Versions returns what `git add --force` would make of files that exist. It reads each of them, even one that the index
// says to take as unchanged.
func (s *Shadow) Versions(ctx context.Context, paths []string) (map[string]diff.Version, error) {
	versions := map[string]diff.Version{}
	err := s.eachPart(ctx, paths, func(p part) error {
		// Line ends and modes also depend on what the index has.
		listed, err := p.git.WithIndex(p.seed()).Run(ctx, "ls-files", "-z", "--stage")
		if err != nil {
			return err
		}
		indexed := parseStaged(listed)
		return p.withIndex(ctx, func(name string) diff.Version { return indexed[name] }, func(git gitcmd.Runner) error {
			if _, err := git.RunWithInput(ctx, gitcmd.JoinWithNUL(p.names), "update-index", "-z", "--add", "--stdin"); err != nil {
				return err
			}
			listed, err := git.Run(ctx, "ls-files", "-z", "--stage")
			for name, version := range parseStaged(listed) {
				versions[path.Join(p.dir, name)] = version
			}
			return err
		})
	})
	return versions, err
}

// CheckOut writes files as git would, but into a folder of the shadow's, which it returns. Git LFS files stay pointers.
func (s *Shadow) CheckOut(ctx context.Context, files map[string]diff.Version) (string, error) {
	out := s.scratchPath("checkout")
	if err := os.Mkdir(out, 0o700); err != nil {
		return "", err
	}
	return out, s.eachPart(ctx, slices.Collect(maps.Keys(files)), func(p part) error {
		return p.withIndex(ctx, func(name string) diff.Version { return files[path.Join(p.dir, name)] }, func(git gitcmd.Runner) error {
			prefix := filepath.ToSlash(filepath.Join(out, p.dir)) + "/"
			git = git.Set("filter.lfs.process", "").Set("filter.lfs.required", "false")
			_, err := git.Run(ctx, "checkout-index", "--all", "--prefix="+prefix)
			return err
		})
	})
}

// Filters sorts out the paths that git passes through Git LFS, and through another filter that is not run here.
func (s *Shadow) Filters(ctx context.Context, paths []string) (lfs, others []string, err error) {
	err = s.eachPart(ctx, paths, func(p part) error {
		if !s.hasLFS && len(p.filters) == 0 {
			return nil
		}
		groups, err := p.byFilter(ctx, p.names)
		for filter, names := range groups {
			for _, name := range names {
				if filter == gitcmd.LFSFilter && s.hasLFS {
					lfs = append(lfs, path.Join(p.dir, name))
				} else if slices.Contains(p.filters, filter) {
					others = append(others, path.Join(p.dir, name))
				}
			}
		}
		return err
	})
	return lfs, others, err
}

// ImportRaw adds a file's bytes as they are on disk, and returns their ID.
func (s *Shadow) ImportRaw(ctx context.Context, name string) (string, error) {
	return s.git.Run(ctx, "hash-object", "-w", "--no-filters", "--", filepath.Join(s.top, name))
}

// ReadLFSObject returns what the repository of a path keeps under a Git LFS object ID, or nothing.
func (s *Shadow) ReadLFSObject(name, oid string) []byte {
	top, err := Location{Dir: filepath.Dir(filepath.Join(s.top, name)), Within: s.top}.FindTop()
	if err != nil {
		return nil
	}
	_, common := s.location.findGitDirs(top)
	return s.location.read(filepath.Join(common, "lfs", "objects", oid[:2], oid[2:4]), oid)
}

// WouldIgnore returns those of the paths that the rules would ignore if some files had other versions.
func (s *Shadow) WouldIgnore(ctx context.Context, paths []string, changed map[string]diff.Version) (ignored []string, err error) {
	err = s.eachPart(ctx, paths, func(p part) error {
		rules := s.scratchPath("rules")
		defer os.RemoveAll(rules)
		if err := p.writeRules(ctx, rules, changed); err != nil {
			return err
		}
		anyFile := func(string) diff.Version { return diff.Version{Mode: 0o100644, ID: s.orEmpty("")} }
		return p.withIndex(ctx, anyFile, func(git gitcmd.Runner) error {
			git = git.In(rules).WithEnv(map[string]string{"GIT_WORK_TREE": rules})
			listed, err := git.Run(ctx, "ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
			for _, name := range gitcmd.SplitAtNUL(listed) {
				ignored = append(ignored, path.Join(p.dir, name))
			}
			return err
		})
	})
	return ignored, err
}

// writeRules makes a work tree that has only the ignore files above the part's paths.
func (p part) writeRules(ctx context.Context, top string, changed map[string]diff.Version) (err error) {
	folders := pathSet{".": true}
	for _, name := range p.names {
		folders.add(path.Dir(name))
	}
	for folder := range folders {
		name := path.Join(folder, ".gitignore")
		rules := p.shadow.location.read(p.top, name)
		if version, isChanged := changed[path.Join(p.dir, name)]; isChanged && version.Mode == 0 {
			rules = nil
		} else if isChanged {
			rules, err = p.shadow.Read(ctx, version.ID)
		}
		err = errors.Join(err, os.MkdirAll(filepath.Join(top, folder), 0o700), os.WriteFile(filepath.Join(top, name), rules, 0o600))
		if err != nil {
			return err
		}
	}
	return nil
}

// SizeOf returns the size of the file or the link at a path, and whether there is one that no link leads to.
func (s *Shadow) SizeOf(name string) (size int64, exists bool) {
	file := filepath.Join(s.top, name)
	info, err := os.Lstat(file)
	if err != nil || info.IsDir() || config.RealPath(filepath.Dir(file)) != filepath.Dir(file) {
		return 0, false
	}
	return info.Size(), true
}

// GitDirs returns the git folders of the work tree at the top, wherever they lie.
func (s *Shadow) GitDirs() []string {
	own, common := s.location.findGitDirs(s.top)
	return []string{own, common}
}
