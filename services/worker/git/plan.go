package git

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
)

// plan is the commit for a push, and the earlier push that it builds on, if any.
type plan struct{ next, buildsOn job.Pushed }

// plan makes the commit. Head is the one that the agent has checked out, if any.
func (p Push) plan(ctx context.Context, h history, head string) (plan, error) {
	parents, err := p.parents(ctx, h, head)
	if err != nil {
		return plan{}, err
	}
	message, err := h.git.feed(ctx, p.Message+"\n", "interpret-trailers", "--no-divider", "--trailer", "Requested-by: "+job.OneLine(p.Caller, 200))
	if err != nil {
		return plan{}, err
	}
	first, err := h.commit(ctx, p.Tree, message, parents...)
	if err != nil {
		return plan{}, err
	}
	tip, err := h.git.run(ctx, "rev-parse", "--verify", "--quiet", "refs/remotes/origin/heads/"+p.Branch)
	if err != nil && !saidNo(err) {
		return plan{}, err
	}
	if first == p.Base && len(p.Log.Earlier(p.Branch)) == 0 {
		return plan{}, errors.New("nothing has changed since the clone")
	}
	// The tip is this very commit if the worker died just after it had pushed it.
	if tip == "" || tip == first && !slices.Contains(parents, first) {
		return plan{next: job.Pushed{Branch: p.Branch, Commit: first}}, nil
	}
	last, err := p.lastPush(ctx, h, tip)
	if err != nil {
		return plan{}, err
	}
	next, err := p.addTo(ctx, h, tip, last, message, parents)
	return plan{next: next, buildsOn: last}, err
}

// parents returns those that the commit has on a new branch: the remote's commits that the agent's work
// builds on, or with KeepCommits the agent's own.
func (p Push) parents(ctx context.Context, h history, head string) (parents []string, err error) {
	if head == "" {
		return []string{p.Base}, nil
	}
	parents = []string{head}
	if !p.KeepCommits {
		if parents, err = h.upstreamOf(ctx, head); err != nil {
			return nil, err
		}
	}
	withBase, err := h.independent(ctx, append([]string{p.Base}, parents...)...)
	if err != nil {
		return nil, err
	}
	if len(withBase) == 1 {
		return withBase, nil
	}
	// The base is no parent if the agent has left it for another branch, since a merge would then undo its commits.
	for i, parent := range parents {
		fromBase, err := h.isAncestor(ctx, p.Base, parent)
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

// lastPush returns the last point at which the branch was this context's, and refuses any other branch.
func (p Push) lastPush(ctx context.Context, h history, tip string) (job.Pushed, error) {
	known := p.Log.Earlier(p.Branch)
	if tip == p.Base || p.Branch == strings.TrimPrefix(p.Source.Ref, "refs/heads/") {
		known = append(known, job.Pushed{Branch: p.Branch, Commit: p.Base})
	}
	for _, pushed := range known {
		if onBranch, err := h.isAncestor(ctx, pushed.Commit, tip); err != nil || onBranch {
			return pushed, err
		}
	}
	if slices.ContainsFunc(known, func(pushed job.Pushed) bool { return pushed.Branch != "" }) {
		return job.Pushed{}, fmt.Errorf("the branch %s has commits from elsewhere in place of this conversation's: "+
			"choose another, or begin a conversation with it as ref", p.Branch)
	}
	return job.Pushed{}, fmt.Errorf("the branch %s has commits from elsewhere, and this conversation neither made it nor began from it: "+
		"choose another, or begin a conversation with it as ref", p.Branch)
}

// addTo makes one commit on a branch's tip, with what the context has changed since its last push.
// Whatever others have added since stays, or else it names the conflicts.
func (p Push) addTo(ctx context.Context, h history, tip string, last job.Pushed, message string, parents []string) (job.Pushed, error) {
	if last.Own != "" {
		objects, err := p.Log.Objects(ctx, last)
		if err != nil {
			return job.Pushed{}, err
		}
		if err := h.git.readPack(ctx, bytes.NewReader(objects)); err != nil {
			return job.Pushed{}, err
		}
	}
	// Both sides get the context's files at its last push as a parent, which makes those the base of the merge.
	before := cmp.Or(last.Own, last.Commit)
	ours, err := h.commit(ctx, p.Tree, message, append([]string{before}, parents...)...)
	if err != nil {
		return job.Pushed{}, err
	}
	tipTree, err := h.treeOf(ctx, tip)
	if err != nil {
		return job.Pushed{}, err
	}
	theirs, err := h.commit(ctx, tipTree, message, tip, before)
	if err != nil {
		return job.Pushed{}, err
	}
	tree, conflicts, err := h.merge(ctx, theirs, ours)
	if err != nil {
		return job.Pushed{}, err
	}
	if len(conflicts) > 0 {
		return job.Pushed{}, fmt.Errorf("others have added commits to %s that conflict with this conversation's changes in %s: "+
			"push to another branch, or begin a conversation with that one as ref", p.Branch, someOf(conflicts))
	}
	next := job.Pushed{Branch: p.Branch}
	if tree != p.Tree {
		next.Own = ours
	}
	next.Commit, err = h.commit(ctx, tree, message, append([]string{tip}, parents...)...)
	return next, err
}
