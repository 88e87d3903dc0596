package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/agentshim/agentshim/pkg/diff"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
)

// Push is a context's changes, as one commit for a branch.
type Push struct {
	// Source is the repository, at the commit that the changes start from.
	Source                  job.Source
	Changes                 diff.Set
	Branch, Message, Author string
	// Earlier are the commits that this context has pushed before.
	Earlier []string
}

// Push builds the commit from the stored changes alone, so nothing of the workspace's .git plays a
// part. It is never forced.
func (r Remotes) Push(ctx context.Context, push Push) (commit string, err error) {
	if grant, err := repo.Decide(push.Source.Repo, r.Settings.AllowedRepos, r.Access); err != nil || !grant.Credentials {
		return "", cmp.Or(err, errors.New("pushing needs the repository in SHIM_ALLOWED_REPOS, and in your `repos`"))
	}
	err = r.withMirror(ctx, push.Source, func(m mirror) error {
		scratch, err := os.MkdirTemp(string(r.Cache), "push")
		if err != nil {
			return err
		}
		defer os.RemoveAll(scratch)
		// The new objects stay out of the cache, from which other callers' clones are made.
		work := filepath.Join(scratch, "work")
		git := m.remote.in(work).with(map[string]string{
			"GIT_DIR": m.dir, "GIT_WORK_TREE": work, "GIT_INDEX_FILE": filepath.Join(scratch, "index"),
			"GIT_OBJECT_DIRECTORY": scratch, "GIT_ALTERNATE_OBJECT_DIRECTORIES": strconv.Quote(filepath.Join(m.dir, "objects")),
			"GIT_AUTHOR_NAME": push.Author,
		}, [2]string{"user.name", "agentshim"}, [2]string{"user.email", "agentshim@localhost"})
		if commit, err = push.commit(ctx, git, work); err == nil {
			_, err = git.run(ctx, "push", "--quiet", "--", push.Source.Repo, commit+":refs/heads/"+push.Branch)
		}
		return err
	})
	return commit, err
}

func (p Push) commit(ctx context.Context, git runner, work string) (string, error) {
	if err := os.Mkdir(work, 0o700); err != nil {
		return "", err
	}
	parent := p.Source.Ref
	if tip, err := git.run(ctx, "rev-parse", "--verify", "--quiet", "refs/heads/"+p.Branch); err == nil {
		if parent = tip; tip != p.Source.Ref && !slices.Contains(p.Earlier, tip) {
			return "", fmt.Errorf("the branch %s has commits from elsewhere: choose another", p.Branch)
		}
	}
	tree, err := p.writeTree(ctx, git, work)
	if err != nil {
		return "", err
	}
	if before, _ := git.run(ctx, "rev-parse", parent+"^{tree}"); before == tree {
		return parent, nil
	}
	commit, err := git.pipe(ctx, p.Message+"\n", "commit-tree", "-p", parent, tree)
	return strings.TrimSpace(string(commit)), err
}

// writeTree puts the files through git, which applies the repository's own rules for line ends.
func (p Push) writeTree(ctx context.Context, git runner, work string) (string, error) {
	root, err := os.OpenRoot(work)
	if err != nil {
		return "", err
	}
	defer root.Close()
	_, readErr := git.run(ctx, "read-tree", p.Source.Ref)
	staged, err := git.run(ctx, "ls-files", "-z", "--stage")
	submodules := slices.Collect(maps.Keys(gitlinks(staged)))
	errs := []error{readErr, err}
	var removed, written []string
	for _, c := range p.Changes.Changes {
		switch {
		case slices.ContainsFunc(submodules, func(dir string) bool { return strings.HasPrefix(c.Path, dir+"/") }):
			return "", fmt.Errorf("%s lies in a submodule, which cannot be pushed from here: have the agent undo that change", c.Path)
		case c.After == nil:
			removed = append(removed, c.Path)
			continue
		case c.After.Mode == diff.Symlink:
			errs = append(errs, root.MkdirAll(path.Dir(c.Path), 0o700), root.Symlink(string(c.After.Content), c.Path))
		default:
			errs = append(errs, root.MkdirAll(path.Dir(c.Path), 0o700), root.WriteFile(c.Path, c.After.Content, fs.FileMode(c.After.Mode).Perm()))
		}
		written = append(written, c.Path)
	}
	_, removeErr := git.pipe(ctx, strings.Join(removed, "\x00"), "update-index", "-z", "--force-remove", "--stdin")
	_, err = git.pipe(ctx, strings.Join(written, "\x00"), "update-index", "-z", "--add", "--replace", "--stdin")
	if err := cmp.Or(append(errs, removeErr, err)...); err != nil {
		return "", err
	}
	return git.run(ctx, "write-tree")
}
