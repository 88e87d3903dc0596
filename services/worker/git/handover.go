package git

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
	"github.com/agentshim/agentshim/services/worker/git/shadow"
)

// baseRef makes the base count as the remote's, also if it is on no branch there, as a pull request's head is.
const baseRef = "refs/remotes/origin/base"

var errHistoryLost = errors.New("the remote no longer has the history that this conversation's work builds on: " +
	"take its diff with read_job, or have the agent fetch and rebase onto the new history")

// handover copies a conversation's work from its shadow to a scratch repository.
type handover struct {
	from *shadow.Shadow
	to   gitcmd.Runner
	// tree has the files. base is the commit that the conversation began from, and head the one that is checked out, if any.
	tree, base, head string
}

// copy returns the base that a push can build on. That is none if its history is lost, and the agent has moved to another.
func (h handover) copy(ctx context.Context) (base string, err error) {
	revisions, err := h.revisions(ctx)
	if err != nil {
		return "", err
	}
	if err := gitcmd.CopyObjects(ctx, h.from.Git(), h.to, revisions...); err != nil {
		return "", err
	}
	isHeadWhole := h.head != "" && h.hasHistoryOf(ctx, h.head)
	isBaseWhole := h.base == "" || h.hasHistoryOf(ctx, h.base)
	switch {
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case !isHeadWhole && (h.head != "" || !isBaseWhole):
		return "", errHistoryLost
	case h.base == "" || !isBaseWhole:
		return "", nil
	}
	_, err = h.to.Run(ctx, "update-ref", baseRef, h.base)
	return h.base, err
}

// revisions names the work without the commits that the scratch repository has. The workspace may be shallow or partial,
// and so lack their parents or their files.
func (h handover) revisions(ctx context.Context) ([]string, error) {
	tips := slices.DeleteFunc([]string{h.base, h.head}, func(commit string) bool { return commit == "" })
	known, err := present(ctx, h.to, tips)
	if err != nil {
		return nil, err
	}
	revisions := slices.Concat(h.cuts(ctx), tips, []string{h.tree})
	for _, commit := range known {
		revisions = append(revisions, "^"+commit, "^"+commit+"^{tree}")
	}
	if h.head == "" || slices.Contains(known, h.head) {
		return revisions, nil
	}
	sinceBase := []string{"rev-list", "--ignore-missing", h.head, "--not"}
	listed, err := h.from.Query(ctx, append(sinceBase, known...)...)
	if err != nil {
		return nil, err
	}
	upstream, err := present(ctx, h.to, strings.Fields(listed))
	return append(revisions, gitcmd.Excluding(upstream)...), err
}

// cuts tells pack-objects of the commits whose parents the workspace's repository does without.
func (h handover) cuts(ctx context.Context) (cuts []string) {
	listed := h.from.ShallowCommits()
	commits, _ := present(ctx, h.from.Git(), listed) // If this fails, the copy reports what is missing.
	for _, commit := range commits {
		cuts = append(cuts, "--shallow "+commit)
	}
	return cuts
}

// hasHistoryOf reports whether the scratch repository has all ancestors of a commit.
func (h handover) hasHistoryOf(ctx context.Context, commit string) bool {
	_, err := h.to.Run(ctx, "rev-list", "--quiet", commit, "--not", "--remotes")
	return err == nil
}

// present returns those of the commits that a repository has. A partial one does not fetch the others.
func present(ctx context.Context, git gitcmd.Runner, commits []string) ([]string, error) {
	if len(commits) == 0 {
		return nil, nil
	}
	command := []string{"rev-list", "--no-walk", "--ignore-missing", "--missing=allow-any", "--stdin"}
	listed, err := git.RunWithInput(ctx, gitcmd.JoinLines(commits), command...)
	return strings.Fields(listed), err
}
