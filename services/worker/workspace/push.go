package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/services/worker/git/shadow"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/services/worker/git"
)

// Work returns one repository of a private workspace as its last turn left it. That is what a push sends, and Work fails
// unless it is what the last turn's diff showed. Of several candidates, it takes the only one that has changes.
func (w *Workspace) Work(ctx context.Context, j Job, checkpoint job.Checkpoint, candidates []job.Source) (git.Work, error) {
	tracker, err := w.trackerFor(j, checkpoint)
	if err != nil {
		return git.Work{}, err
	}
	if err := ignoreEarlierSetupOutput(ctx, j, tracker, checkpoint); err != nil {
		return git.Work{}, err
	}
	view := tracker.Shadow
	gitScan := view.Scan()
	tree, err := tracker.Final(ctx, j.diffOptions(), gitScan, checkpoint.Tree)
	if err != nil {
		return git.Work{}, err
	}
	changed, err := changedSinceBase(ctx, view, tree)
	if err != nil {
		return git.Work{}, err
	}
	source, err := onlyChanged(candidates, changed)
	if err != nil {
		return git.Work{}, err
	}
	i := slices.IndexFunc(view.Mounts(), func(mount job.Mount) bool { return mount.Path == source.Path })
	if i < 0 {
		return git.Work{}, fmt.Errorf("%s was never cloned into this workspace", source.Repo)
	}
	mount := view.Mounts()[i]
	noteOutsideRepositories(j, changed)
	work := git.Work{Source: source, Base: mount.Base.Commit, Scan: gitScan.In(mount)}
	work.Tree, err = view.TreeIn(ctx, tree, mount)
	return work, err
}

// Candidates returns the repositories that a push may mean by a name, which is an address, a folder or nothing.
func Candidates(name string, sources []job.Source) ([]job.Source, error) {
	if name == "" {
		return sources, nil
	}
	named := repo.Named(name, sources)
	switch len(named) {
	case 0:
		return nil, fmt.Errorf("this conversation has no repository %q: give one of %s as repo", name, describe(sources))
	case 1:
		return named, nil
	}
	return nil, fmt.Errorf("this conversation has %s more than once: give one of %s as repo", name, describe(named))
}

func changedSinceBase(ctx context.Context, view *shadow.Shadow, tree string) ([]string, error) {
	base, err := view.Base(ctx)
	if err != nil {
		return nil, err
	}
	files, err := view.Compare(ctx, base, tree)
	return diff.Paths(files), err
}

func onlyChanged(candidates []job.Source, changed []string) (job.Source, error) {
	if len(candidates) == 1 {
		return candidates[0], nil
	}
	withChanges := slices.DeleteFunc(slices.Clone(candidates), func(source job.Source) bool {
		return !slices.ContainsFunc(changed, func(path string) bool { return holds(source, path) })
	})
	switch len(withChanges) {
	case 0:
		return job.Source{}, errors.New("nothing has changed in any of the repositories since the clone")
	case 1:
		return withChanges[0], nil
	}
	return job.Source{}, fmt.Errorf("%s all have changes: give repo, and push them one by one", describe(withChanges))
}

// noteOutsideRepositories tells the caller of changes that no push can take.
func noteOutsideRepositories(j Job, changed []string) {
	outside := slices.DeleteFunc(slices.Clone(changed), func(path string) bool {
		return slices.ContainsFunc(j.Sources, func(source job.Source) bool { return holds(source, path) })
	})
	if len(outside) > 0 {
		j.notef("%q lie in no repository, so no push takes them: they are in the diff.", firstN(outside, maxPathsInNote))
	}
}

func holds(source job.Source, path string) bool {
	return source.Path == "" || strings.HasPrefix(path, source.Path+"/")
}

// describe names repositories as a push's repo would.
func describe(sources []job.Source) string {
	var names []string
	for _, source := range sources {
		names = append(names, cmp.Or(source.Path, source.Repo))
	}
	return fmt.Sprintf("%q", names)
}
