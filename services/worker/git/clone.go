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

// Clone is what a clone came to.
type Clone struct {
	Commit string
	// Skipped says which submodules and LFS files are missing, and why.
	Skipped    []string
	submodules int
	// lfsBytes is how much has been fetched from LFS.
	lfsBytes int64
}

// Clone fills an empty folder with a repository and its submodules. The copy shares no file with the cache.
func (r Remotes) Clone(ctx context.Context, source job.Source, dir string) (clone Clone, err error) {
	source.Repo = repo.WithoutUser(source.Repo)
	if clone.Commit, err = r.checkOut(ctx, source, dir, &clone); err == nil {
		err = r.addSubmodules(ctx, source.Repo, dir, 1, &clone)
	}
	if _, typed := errors.AsType[*job.Error](err); err != nil && !typed {
		err = job.Errorf(job.WorkspaceError, "cannot clone %s: %v", source.Repo, err)
	}
	return clone, err
}

func (r Remotes) checkOut(ctx context.Context, source job.Source, dir string, clone *Clone) (commit string, err error) {
	git := newRunner(r.Settings).in(dir)
	var checkout []string
	err = r.withMirror(ctx, source.Repo, func(m *mirror) (err error) {
		var branch string
		if commit, branch, err = m.resolve(ctx, source.Ref); err != nil {
			return err
		}
		source.Repo = m.address
		checkout = []string{"checkout", "--quiet", "--detach", commit}
		if branch != "" {
			checkout = []string{"checkout", "--quiet", "-B", branch, "--track", "refs/remotes/origin/" + branch}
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
	for _, args := range [][]string{{"remote", "set-url", "--", "origin", source.Repo}, checkout} {
		if _, err := git.run(ctx, args...); err != nil {
			return "", err
		}
	}
	return commit, r.addLFSFiles(ctx, job.Source{Repo: source.Repo, Ref: commit}, dir, clone)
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
		if _, err := r.checkOut(ctx, source, into, clone); ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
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
	for _, pair := range fields(declared) {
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
