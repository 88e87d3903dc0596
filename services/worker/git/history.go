package git

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
)

// history inspects and makes commits in a scratch repository.
type history struct {
	// git has the identity and the date for new commits.
	git gitcmd.Runner
	dir string
}

func (h history) isAncestor(ctx context.Context, older, newer string) (bool, error) {
	if known, err := h.git.Succeeds(ctx, "rev-parse", "--verify", "--quiet", older+"^{commit}"); !known {
		return false, err
	}
	return h.git.Succeeds(ctx, "merge-base", "--is-ancestor", older, newer)
}

func (h history) treeOf(ctx context.Context, commit string) (string, error) {
	return h.git.Run(ctx, "rev-parse", "--verify", commit+"^{tree}")
}

// isAncestorOfAny reports whether one of the commits has that one among its ancestors.
func (h history) isAncestorOfAny(ctx context.Context, older string, commits ...string) (bool, error) {
	for _, newer := range commits {
		if is, err := h.isAncestor(ctx, older, newer); err != nil || is {
			return is, err
		}
	}
	return false, nil
}

// tip returns the commit of one of the remote's branches, or "" if there is no such branch.
func (h history) tip(ctx context.Context, branch string) (string, error) {
	tip, err := h.git.Run(ctx, "rev-parse", "--verify", "--quiet", remoteBranches+branch)
	if gitcmd.ExitedWithOne(err) {
		return "", nil
	}
	return tip, err
}

// upstreamOf returns the commits of the remote that a commit builds on: itself, if the remote has it.
// The refs to leave out do not count as the remote's.
func (h history) upstreamOf(ctx context.Context, commit string, leaveOut ...string) (upstream []string, err error) {
	command := []string{"rev-list", "--boundary", commit, "--not"}
	for _, ref := range leaveOut {
		command = append(command, "--exclude="+ref)
	}
	listed, err := h.git.Run(ctx, append(command, "--glob=refs/remotes/*")...)
	if listed == "" {
		return []string{commit}, err
	}
	for _, line := range strings.Fields(listed) {
		if boundary, isBoundary := strings.CutPrefix(line, "-"); isBoundary {
			upstream = append(upstream, boundary)
		}
	}
	return upstream, err
}

// independent leaves out each commit that another one has among its ancestors, and keeps the order of the rest.
func (h history) independent(ctx context.Context, commits ...string) (kept []string, err error) {
	if len(commits) < 2 {
		return commits, nil
	}
	listed, err := h.git.Run(ctx, append([]string{"merge-base", "--independent"}, commits...)...)
	for _, commit := range commits {
		if strings.Contains(listed, commit) && !slices.Contains(kept, commit) {
			kept = append(kept, commit)
		}
	}
	return kept, err
}

// commit makes a commit, unless its one parent has that tree already. Then it returns that one.
func (h history) commit(ctx context.Context, tree, message string, parents ...string) (string, error) {
	parents, err := h.independent(ctx, parents...)
	if err != nil {
		return "", err
	}
	if len(parents) == 1 {
		if before, err := h.treeOf(ctx, parents[0]); err != nil || before == tree {
			return parents[0], err
		}
	}
	command := []string{"commit-tree", tree}
	for _, parent := range parents {
		command = append(command, "-p", parent)
	}
	return h.git.RunWithInput(ctx, message+"\n", command...)
}

// merge returns the tree that merging two commits gives, or else the paths that conflict.
func (h history) merge(ctx context.Context, theirs, ours string) (tree string, conflicts []string, err error) {
	if ahead, err := h.isAncestor(ctx, theirs, ours); err != nil || ahead {
		tree, err = h.treeOf(ctx, ours)
		return tree, nil, err
	}
	git, err := h.withAttributesOf(ctx, theirs)
	if err != nil {
		return "", nil, err
	}
	listed, err := git.Run(ctx, "merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", theirs, ours)
	found := gitcmd.SplitAtNUL(listed)
	switch {
	case err == nil && len(found) == 1:
		return found[0], nil, nil
	case gitcmd.ExitedWithOne(err) && len(found) > 1:
		return "", found[1:], nil
	}
	return "", nil, fmt.Errorf("cannot merge with the commits that others have added, which needs git %s or later: %w",
		leastVersionToMerge, err)
}

// withAttributesOf returns a runner with a work tree that holds only a commit's .gitattributes files, since a
// merge looks there for how to treat each file. They can name no command, as the config defines none.
func (h history) withAttributesOf(ctx context.Context, commit string) (gitcmd.Runner, error) {
	work := filepath.Join(h.dir, "work")
	git := h.git.In(work).WithEnv(map[string]string{"GIT_DIR": h.dir, "GIT_WORK_TREE": work})
	if err := os.Mkdir(work, 0o700); err != nil {
		return git, err
	}
	if _, err := git.Run(ctx, "read-tree", commit); err != nil {
		return git, err
	}
	files, err := git.WithPatterns().Run(ctx, "ls-files", "-z", "--", ":(glob)**/.gitattributes")
	if err == nil {
		_, err = git.RunWithInput(ctx, files, "checkout-index", "-z", "--stdin")
	}
	return git, err
}

// newFiles returns the path of each file that a commit and its ancestors would bring to the remote.
func (h history) newFiles(ctx context.Context, commit string) (paths []string, err error) {
	return h.changedByNewCommits(ctx, commit, "--diff-filter=d")
}

// changedByNewCommits returns each path that a commit or one of its ancestors changes, unless the remote has that commit.
func (h history) changedByNewCommits(ctx context.Context, commit string, options ...string) (paths []string, err error) {
	commits, err := h.git.Run(ctx, "rev-list", commit, "--not", "--remotes")
	if err != nil || commits == "" {
		return nil, err
	}
	// With -c, a merge gives only what differs from all of its parents.
	command := []string{"diff-tree", "--stdin", "-r", "-z", "-c", "--root", "--no-commit-id", "--no-renames", "--name-only"}
	listed, err := h.git.RunWithInput(ctx, commits+"\n", append(command, options...)...)
	paths = gitcmd.SplitAtNUL(listed)
	slices.Sort(paths)
	return slices.Compact(paths), err
}

// absent returns those of the paths that a tree does not have.
func (h history) absent(ctx context.Context, tree string, paths []string) ([]string, error) {
	listed, err := h.git.Run(ctx, "ls-tree", "-r", "-z", "--name-only", tree)
	present := gitcmd.SplitAtNUL(listed)
	slices.Sort(present)
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		_, found := slices.BinarySearch(present, path)
		return found
	}), err
}
