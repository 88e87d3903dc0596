package git

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"

	"github.com/agentshim/agentshim/pkg/job"
)

// planner makes the commit for a push.
type planner struct {
	Push
	history
	// head is the commit that the agent has checked out, if any.
	head string
	// source is the ref that the context began from, and defaultBranch the remote's.
	source, defaultBranch string
}

// plan is the commit for a push, and the earlier push that it builds on, if any.
type plan struct {
	next, buildsOn job.PushRecord
	// notes are for the caller.
	notes []string
}

func (p planner) plan(ctx context.Context) (result plan, err error) {
	parents, err := p.parents(ctx)
	if err != nil {
		return result, err
	}
	trailer := "Requested-by: " + job.OneLine(p.Caller, 200)
	message, err := p.git.RunWithInput(ctx, p.Message+"\n", "interpret-trailers", "--no-divider", "--trailer", trailer)
	if err != nil {
		return result, err
	}
	first, err := p.commit(ctx, p.Tree, message, parents...)
	if err != nil {
		return result, err
	}
	isUnchanged := first == p.Base || len(parents) == 0 && p.Scan.Shadow().IsEmpty(p.Tree)
	if isUnchanged && len(p.Log.Earlier(p.Branch)) == 0 {
		return result, errors.New("nothing has changed since the clone")
	}
	tip, err := p.tip(ctx, p.Branch)
	if err != nil {
		return result, err
	}
	result.next = job.PushRecord{Branch: p.Branch, Commit: first}
	// The tip is this very commit if the worker died just after it had pushed it.
	if tip != "" && (tip != first || slices.Contains(parents, first)) {
		if result.buildsOn, err = p.lastPush(ctx, tip); err != nil {
			return result, err
		}
		if err := p.checkNothingLeft(ctx, result.buildsOn, parents); err != nil {
			return result, err
		}
		if result.next, err = p.addTo(ctx, tip, result.buildsOn, message, parents); err != nil {
			return result, err
		}
	}
	result.next.Parents = parents
	result.notes, err = p.notes(ctx, result.next)
	return result, err
}

// parents returns those that the commit has on a new branch: the remote's commits that the agent's work
// builds on, or with KeepCommits the agent's own.
func (p planner) parents(ctx context.Context) (parents []string, err error) {
	if p.head == "" {
		return p.baseIfAny(), nil
	}
	parents = []string{p.head}
	if !p.KeepCommits {
		if parents, err = p.upstreamOf(ctx, p.head); err != nil {
			return nil, err
		}
	}
	if p.Base == "" {
		return p.independent(ctx, parents...)
	}
	withBase, err := p.independent(ctx, append([]string{p.Base}, parents...)...)
	if err != nil {
		return nil, err
	}
	// An agent that steps back from the base means to change that, unless it went to an older branch or a tag.
	if len(withBase) == 1 && (withBase[0] != p.Base || !p.areNamed(ctx, parents)) {
		return withBase, nil
	}
	// The base is no parent if the agent has left it for another branch, since a merge would then undo its commits.
	for i, parent := range parents {
		fromBase, err := p.isAncestor(ctx, p.Base, parent)
		if err != nil {
			return nil, err
		}
		if fromBase { // this one goes first, as in the agent's own merge
			parents[0], parents[i] = parents[i], parents[0]
			break
		}
	}
	return parents, nil
}

// baseIfAny returns the parents of a commit that builds on the base. A repository's first commit has none.
func (p planner) baseIfAny() []string {
	if p.Base == "" {
		return nil
	}
	return []string{p.Base}
}

// areNamed reports whether the workspace knows one of the commits as a branch of the remote, or as a tag.
func (p planner) areNamed(ctx context.Context, commits []string) bool {
	return slices.ContainsFunc(commits, func(commit string) bool {
		names, _ := p.Scan.Shadow().Query(ctx, "for-each-ref", "--count=1", "--points-at="+commit, "refs/remotes", "refs/tags")
		return names != ""
	})
}

// lastPush returns the last point at which the branch was this context's, and refuses any other branch.
func (p planner) lastPush(ctx context.Context, tip string) (job.PushRecord, error) {
	const remedy = "choose another, or begin a conversation with it as ref"
	known := p.Log.Earlier(p.Branch)
	for _, pushed := range known {
		if ours, err := p.continues(ctx, pushed, tip); err != nil || ours {
			return pushed, err
		}
	}
	beganFromIt := p.Base != "" && (tip == p.Base || p.Branch == p.source)
	if beganFromIt {
		if onBranch, err := p.isAncestor(ctx, p.Base, tip); err != nil || onBranch {
			return job.PushRecord{Branch: p.Branch, Commit: p.Base}, err
		}
	}
	if beganFromIt || slices.ContainsFunc(known, func(pushed job.PushRecord) bool { return pushed.Branch != "" }) {
		return job.PushRecord{}, fmt.Errorf("the branch %s has commits from elsewhere in place of this conversation's: %s",
			p.Branch, remedy)
	}
	return job.PushRecord{}, fmt.Errorf(
		"the branch %s has commits from elsewhere, and this conversation neither made it nor began from it: %s",
		p.Branch, remedy)
}

// continues reports whether a tip is that of the branch that a push went to. Once the push has been merged,
// every new branch has its commit, so only that very commit counts.
func (p planner) continues(ctx context.Context, pushed job.PushRecord, tip string) (bool, error) {
	if pushed.Commit == tip {
		return true, nil
	}
	for _, branch := range []string{p.defaultBranch, p.source} {
		target, err := p.tip(ctx, branch)
		if err != nil {
			return false, err
		}
		if target == "" || branch == p.Branch {
			continue
		}
		if merged, err := p.isAncestor(ctx, pushed.Commit, target); err != nil || merged {
			return false, err
		}
	}
	return p.isAncestor(ctx, pushed.Commit, tip)
}

// checkNothingLeft refuses to go on from a push that had commits of other branches which the agent has since left.
// The branch would keep them as ancestors and lose their files, so merging it would undo them.
func (p planner) checkNothingLeft(ctx context.Context, last job.PushRecord, parents []string) error {
	earlier := last.Parents
	if earlier == nil {
		earlier = p.baseIfAny()
	}
	for _, parent := range earlier {
		upstream, err := p.upstreamOf(ctx, parent, remoteBranches+p.Branch, baseRef)
		if err != nil {
			return err
		}
		for _, commit := range upstream {
			kept, err := p.isAncestorOfAny(ctx, commit, parents...)
			if err != nil {
				return err
			}
			if !kept {
				return fmt.Errorf("the branch %s builds on the commit %.12s, which the agent has since left, so a push there would undo "+
					"other people's work: choose another branch", p.Branch, commit)
			}
		}
	}
	return nil
}

// addTo makes one commit on a branch's tip, with what the context has changed since its last push.
func (p planner) addTo(
	ctx context.Context, tip string, last job.PushRecord, message string, parents []string,
) (next job.PushRecord, err error) {
	next.Branch = p.Branch
	tree := p.Tree
	agentHasTip, err := p.isAncestorOfAny(ctx, tip, parents...)
	if err != nil {
		return next, err
	}
	if !agentHasTip {
		if tree, next.Own, err = p.mergeWith(ctx, tip, last, parents); err != nil {
			return next, err
		}
	}
	next.Commit, err = p.commit(ctx, tree, message, append([]string{tip}, parents...)...)
	return next, err
}

// mergeWith returns the context's files with whatever others have added to the branch, or else names the conflicts.
// If that is more than the context's files, own is a commit with those alone.
func (p planner) mergeWith(ctx context.Context, tip string, last job.PushRecord, parents []string) (tree, own string, err error) {
	if last.Own != "" {
		objects, err := p.Log.Objects(ctx, last)
		if err != nil {
			return "", "", err
		}
		if err := p.git.ReadPack(ctx, bytes.NewReader(objects)); err != nil {
			return "", "", err
		}
	}
	// Both sides get the context's files at its last push as a parent, which makes those the base of the merge.
	before := cmp.Or(last.Own, last.Commit)
	ours, err := p.commit(ctx, p.Tree, "The conversation's files", append([]string{before}, parents...)...)
	if err != nil {
		return "", "", err
	}
	tipTree, err := p.treeOf(ctx, tip)
	if err != nil {
		return "", "", err
	}
	theirs, err := p.commit(ctx, tipTree, "The branch's files", tip, before)
	if err != nil {
		return "", "", err
	}
	tree, conflicts, err := p.merge(ctx, theirs, ours)
	if len(conflicts) > 0 {
		return "", "", fmt.Errorf("others have added commits to %s that conflict with this conversation's changes in %s: "+
			"push to another branch, or begin a conversation with that one as ref", p.Branch, gitcmd.SomeOf(conflicts))
	}
	if err != nil || tree == p.Tree {
		return tree, "", err
	}
	return tree, ours, nil
}

// notes says what the caller would not expect of the commit.
func (p planner) notes(ctx context.Context, next job.PushRecord) (notes []string, err error) {
	if next.Own != "" {
		notes = append(notes, "The branch also has other people's changes, which the conversation's workspace lacks.")
	}
	if p.Base == "" {
		unrelated, err := p.noteUnrelated(ctx, next.Commit)
		return append(notes, unrelated...), err
	}
	onBase, err := p.isAncestor(ctx, p.Base, next.Commit)
	askedForByName := strings.HasPrefix(p.source, "refs/") || strings.HasPrefix(p.Base, p.source)
	if err != nil || !onBase || askedForByName {
		return notes, err
	}
	upstream, err := p.upstreamOf(ctx, p.Base, baseRef)
	if !slices.Contains(upstream, p.Base) {
		notes = append(notes, fmt.Sprintf("The conversation began from the commit %.12s, which no branch of the remote had any more. "+
			"This branch brings it back, so delete the branch if that commit was removed on purpose.", p.Base))
	}
	return notes, err
}

// noteUnrelated warns if others have given an empty repository its first commit meanwhile, and the agent has not built on that.
func (p planner) noteUnrelated(ctx context.Context, commit string) ([]string, error) {
	tip, err := p.tip(ctx, p.defaultBranch)
	if err != nil || tip == "" {
		return nil, err
	}
	if related, err := p.git.Succeeds(ctx, "merge-base", tip, commit); err != nil || related {
		return nil, err
	}
	return []string{fmt.Sprintf("The branch shares no history with %s. To merge it there, have the agent fetch that and build on it, "+
		"and push to another branch.", p.defaultBranch)}, nil
}
