package git

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
)

const (
	maxSubmodules     = 200
	maxSubmoduleDepth = 8
)

// Clone is the result of cloning a repository.
type Clone struct {
	Commit string
	// Skipped says which submodules and LFS files are missing, and why.
	Skipped    []string
	submodules int
	// lfsBytes is how much has been fetched from LFS.
	lfsBytes int64
}

// Clone fills an empty folder with a repository and its submodules. The copy shares no file with the cache.
func (r Remotes) Clone(ctx context.Context, source job.Source, dir string) (Clone, error) {
	source.Repo = repo.WithoutUser(source.Repo)
	var clone Clone
	var err error
	clone.Commit, err = r.checkOut(ctx, source, dir, &clone)
	if err == nil {
		err = r.addSubmodules(ctx, source.Repo, dir, 1, &clone)
	}
	if _, hasCode := errors.AsType[*job.Error](err); err != nil && !hasCode {
		return clone, job.Errorf(job.WorkspaceError, "cannot clone %s: %v", source.Repo, err)
	}
	return clone, err
}

// checkOut clones one repository without its submodules, and returns the commit that it has checked out.
func (r Remotes) checkOut(ctx context.Context, source job.Source, dir string, clone *Clone) (string, error) {
	git := newRunner(r.Settings).in(dir)
	var address, commit, branch string
	err := r.withMirror(ctx, source.Repo, func(m *mirror) (err error) {
		address = m.address
		commit, branch, err = m.resolve(ctx, source.Ref)
		if err != nil {
			return err
		}
		command := []string{"clone", "--quiet", "--no-hardlinks", "--no-checkout"}
		for _, setting := range r.identity(ctx, m).settings() { // for the agent's own commits
			command = append(command, "--config="+setting)
		}
		_, err = git.run(ctx, append(command, "--", m.dir, ".")...)
		return err
	})
	if err != nil {
		return "", err
	}
	if _, err := git.run(ctx, "remote", "set-url", "--", "origin", address); err != nil {
		return "", err
	}
	checkout := []string{"checkout", "--quiet", "--detach", commit}
	if branch != "" {
		checkout = []string{"checkout", "--quiet", "-B", branch, "--track", "refs/remotes/origin/" + branch}
	}
	if _, err := git.run(ctx, checkout...); err != nil {
		return "", err
	}
	return commit, r.addLFSFiles(ctx, job.Source{Repo: address, Ref: commit}, dir, clone)
}

// FetchBase gives a shadow the files of a commit, for when the workspace's own repository has lost them.
func (r Remotes) FetchBase(ctx context.Context, source job.Source, into *Shadow) error {
	return r.withMirror(ctx, source.Repo, func(m *mirror) error {
		commit, _, err := m.resolve(ctx, source.Ref)
		if err != nil {
			return err
		}
		return copyObjects(ctx, m.local, into.git, "--shallow "+commit, commit)
	})
}

// addSubmodules does not leave this to git, since each address has to pass the same rules as the first.
func (r Remotes) addSubmodules(ctx context.Context, parent, dir string, depth int, clone *Clone) error {
	modules, err := r.listSubmodules(ctx, dir)
	if err != nil {
		return err
	}
	for _, module := range modules {
		clone.submodules++
		if clone.submodules > maxSubmodules || depth > maxSubmoduleDepth {
			return fmt.Errorf("it has more than %d submodules, or they nest more than %d deep", maxSubmodules, maxSubmoduleDepth)
		}
		source := job.Source{Repo: repo.WithoutUser(resolveRelative(parent, module.url)), Ref: module.commit}
		into := filepath.Join(dir, module.path)
		if config.RealPath(into) != into {
			return fmt.Errorf("its submodule %q lies behind a link", module.path)
		}
		_, err := r.checkOut(ctx, source, into, clone)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			clone.Skipped = append(clone.Skipped, fmt.Sprintf("The submodule %s is missing: %v.", module.path, err))
			continue
		}
		if _, err := newRunner(r.Settings).in(dir).run(ctx, "config", "submodule."+module.name+".url", source.Repo); err != nil {
			return err
		}
		if err := r.addSubmodules(ctx, source.Repo, into, depth+1, clone); err != nil {
			return err
		}
	}
	return nil
}

type submodule struct{ name, path, url, commit string }

func (r Remotes) listSubmodules(ctx context.Context, dir string) (modules []submodule, err error) {
	if info, err := os.Lstat(filepath.Join(dir, ".gitmodules")); err != nil || !info.Mode().IsRegular() {
		return nil, nil
	}
	git := newRunner(r.Settings).in(dir)
	declared, configErr := git.run(ctx, "config", "--null", "--no-includes", "--file", ".gitmodules", "--list")
	staged, err := git.run(ctx, "ls-files", "-z", "--stage")
	values := map[string]string{}
	names := map[string]string{}
	for _, pair := range splitAtNUL(declared) {
		key, value, _ := strings.Cut(pair, "\n")
		values[key] = value
		if strings.HasSuffix(key, ".path") {
			names[value] = strings.TrimSuffix(strings.TrimPrefix(key, "submodule."), ".path")
		}
	}
	for path, entry := range parseStaged(staged) {
		if name := names[path]; name != "" && entry.Mode == diff.Submodule {
			modules = append(modules, submodule{name: name, path: path, url: values["submodule."+name+".url"], commit: entry.ID})
		}
	}
	return modules, errors.Join(configErr, err)
}

// resolveRelative reads "../lib.git" as git does: against the parent's own address.
func resolveRelative(parent, address string) string {
	if !strings.HasPrefix(address, "./") && !strings.HasPrefix(address, "../") {
		return address
	}
	base := strings.TrimRight(parent, "/") + "/"
	for {
		if rest, ok := strings.CutPrefix(address, "./"); ok {
			address = rest
		} else if rest, ok := strings.CutPrefix(address, "../"); ok && base != "" {
			address = rest
			base = base[:strings.LastIndexAny(base[:len(base)-1], "/:")+1]
		} else {
			return base + address
		}
	}
}
