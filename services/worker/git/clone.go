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
)

const (
	maxSubmodules     = 200
	maxSubmoduleDepth = 8
)

// Clone is what a clone came to.
type Clone struct {
	Commit string
	// Skipped says which submodules are missing, and why.
	Skipped    []string
	submodules int
}

// Clone fills an empty folder with a repository and its submodules. The copy shares no file with the cache.
func (r Remotes) Clone(ctx context.Context, source job.Source, dir string) (clone Clone, err error) {
	if clone.Commit, err = r.checkOut(ctx, source, dir); err == nil {
		err = r.addSubmodules(ctx, source.Repo, dir, 1, &clone)
	}
	if _, typed := errors.AsType[*job.Error](err); err != nil && !typed {
		err = job.Errorf(job.WorkspaceError, "cannot clone %s: %v", source.Repo, err)
	}
	return clone, err
}

func (r Remotes) checkOut(ctx context.Context, source job.Source, dir string) (commit string, err error) {
	git := newRunner(r.Settings).in(dir)
	checkout := []string{"checkout", "--quiet", "--detach"}
	err = r.withMirror(ctx, source, func(m mirror) error {
		if commit = m.commit; m.branch != "" {
			checkout = []string{"checkout", "--quiet", "-B", m.branch, "--track", "refs/remotes/origin/" + m.branch}
		} else {
			checkout = append(checkout, commit)
		}
		_, err := git.run(ctx, "clone", "--quiet", "--no-hardlinks", "--no-checkout", "--", m.dir, ".")
		return err
	})
	for _, args := range [][]string{{"remote", "set-url", "--", "origin", source.Repo}, checkout} {
		if err == nil {
			_, err = git.run(ctx, args...)
		}
	}
	return commit, err
}

// addSubmodules does not leave this to git, since each address has to pass the same rules as the first.
func (r Remotes) addSubmodules(ctx context.Context, parent, dir string, depth int, clone *Clone) error {
	modules, err := r.listSubmodules(ctx, dir)
	if err != nil {
		return err
	}
	for _, module := range modules {
		if clone.submodules++; clone.submodules > maxSubmodules || depth > maxSubmoduleDepth {
			return fmt.Errorf("it has more than %d submodules, or they nest more than %d deep", maxSubmodules, maxSubmoduleDepth)
		}
		source, into := job.Source{Repo: resolveRelative(parent, module.url), Ref: module.commit}, filepath.Join(dir, module.path)
		if config.RealPath(into) != into {
			return fmt.Errorf("its submodule %q lies behind a link", module.path)
		}
		if _, err := r.checkOut(ctx, source, into); ctx.Err() != nil {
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
	values, names := map[string]string{}, map[string]string{}
	for _, pair := range fields(declared) {
		key, value, _ := strings.Cut(pair, "\n")
		if values[key] = value; strings.HasSuffix(key, ".path") {
			names[value] = strings.TrimSuffix(strings.TrimPrefix(key, "submodule."), ".path")
		}
	}
	for path, commit := range gitlinks(staged) {
		if name := names[path]; name != "" {
			modules = append(modules, submodule{name: name, path: path, url: values["submodule."+name+".url"], commit: commit})
		}
	}
	return modules, errors.Join(configErr, err)
}

// gitlinks returns each submodule's commit by its path, from what `ls-files --stage` prints.
func gitlinks(staged string) map[string]string {
	commits := map[string]string{}
	for _, entry := range fields(staged) {
		if about, path, _ := strings.Cut(entry, "\t"); strings.HasPrefix(about, "160000 ") {
			commits[path] = strings.Fields(about)[1]
		}
	}
	return commits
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
			address, base = rest, base[:strings.LastIndexAny(base[:len(base)-1], "/:")+1]
		} else {
			return base + address
		}
	}
}
