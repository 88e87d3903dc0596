package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
	"github.com/agentshim/agentshim/services/worker/git/shadow"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
)

// Work is what a conversation has made of one repository.
type Work struct {
	// Source is what the conversation began from, and Base the commit that this was then, or "" if it had none.
	Source job.Source
	Base   string
	// Scan is of the repository's folder, whose files Tree has.
	Scan *shadow.Scan
	Tree string
}

// Push is a conversation's work, for a branch.
type Push struct {
	Work

	Branch, Message, Caller string
	KeepCommits             bool
	// Unattended refuses changes to CI workflows, which would run with the repository's secrets before anyone has seen them.
	Unattended bool
	// At is the commit's date. With the same date, a push that is run again makes the same commit.
	At  time.Time
	Log PushLog
}

// PushLog remembers a context's pushes.
type PushLog interface {
	// Earlier returns those that may have gone to a branch, newest first.
	Earlier(branch string) []job.PushRecord
	// Objects returns the git pack that Add was given.
	Objects(ctx context.Context, pushed job.PushRecord) ([]byte, error)
	// Add is called before a commit is sent. Of the branch's earlier pushes, only the one that it builds on still matters.
	Add(ctx context.Context, next job.PushRecord, objects []byte, buildsOn job.PushRecord) error
}

// PushResult is what a push came to.
type PushResult struct {
	Commit string
	// HasOthersWork says that the commit has more than the conversation's files.
	HasOthersWork bool
	// Target is the branch that the conversation began from if that is another, or else the default branch.
	Target string
	// Notes are for the caller.
	Notes []string
}

// overtaken is how git and the servers say that the branch has moved since it was fetched.
var overtaken = regexp.MustCompile(`\((fetch first|non-fast-forward|failed to update ref)\)|cannot lock ref`)

const pushAttempts = 3

// Push builds the commit in a repository of our own, and takes only objects from the workspace. It is never forced.
func (r Remotes) Push(ctx context.Context, push Push) (result PushResult, err error) {
	if err := r.MayPush(push.Source.Repo); err != nil {
		return result, err
	}
	if err := push.Scan.CheckFinished(ctx); err != nil {
		return result, err
	}
	for range pushAttempts {
		err = r.withMirror(ctx, push.Source.Repo, func(m *mirror) error {
			if push.Base != "" {
				// This fetches a base that is on no branch. One that the remote has lost is in the workspace.
				_ = m.ensureCommit(ctx, push.Base)
			}
			return m.withScratch(ctx, func(s scratch) (err error) {
				date := fmt.Sprintf("@%d +0000", push.At.Unix())
				git := s.local.
					WithEnv(r.identity(ctx, m).variables(push.Caller)).
					WithEnv(map[string]string{"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date})
				result, err = push.send(ctx, m, s, history{git: git, dir: s.dir})
				return err
			})
		})
		if err == nil || !overtaken.MatchString(err.Error()) {
			break
		}
	}
	return result, err
}

// MayPush says why the caller may not push to a repository, if so.
func (r Remotes) MayPush(address string) error {
	grant, err := repo.Decide(address, r.Settings.AllowedRepos, r.Access)
	if err == nil && !grant.Credentials {
		return errors.New("pushing needs the repository in SHIM_ALLOWED_REPOS, and in your `repos`")
	}
	return err
}

func (p Push) send(ctx context.Context, m *mirror, s scratch, h history) (result PushResult, err error) {
	view := p.Scan.Shadow()
	head := view.Head(ctx)
	changed, err := view.Compare(ctx, p.Base, p.Tree)
	if err != nil {
		return result, err
	}
	if err := view.CheckSubmodulesUpdated(ctx, head, p.Tree, changed); err != nil {
		return result, err
	}
	planner := planner{Push: p, history: h, head: head, source: m.shortRef(p.Source.Ref), defaultBranch: m.defaultBranch}
	planner.Base, err = handover{from: view, to: s.local, tree: p.Tree, base: p.Base, head: head}.copy(ctx)
	if err != nil {
		return result, err
	}
	plan, err := planner.plan(ctx)
	if err != nil {
		return result, err
	}
	if err := p.checkWorkflows(ctx, h, plan.next.Commit); err != nil {
		return result, err
	}
	result.Target = planner.defaultBranch
	if tip, _ := h.tip(ctx, planner.source); tip != "" && planner.source != p.Branch { // Otherwise it is a tag or a commit.
		result.Target = planner.source
	}
	usesLFS, err := p.checkFiles(ctx, h, plan.next.Commit)
	if err != nil {
		return result, err
	}
	if usesLFS {
		if err := s.pushLFS(ctx, plan.next.Commit, view); err != nil {
			return result, err
		}
	}
	var objects bytes.Buffer
	if plan.next.Own != "" {
		if err := s.local.WritePack(ctx, &objects, plan.next.Own, "^"+plan.next.Commit); err != nil {
			return result, err
		}
	}
	if err := p.Log.Add(ctx, plan.next, objects.Bytes(), plan.buildsOn); err != nil {
		return result, err
	}
	git := s.remote.Set("advice.pushUpdateRejected", "false")
	if _, err := git.Run(ctx, "push", "--quiet", "origin", plan.next.Commit+":refs/heads/"+p.Branch); err != nil {
		return result, err
	}
	result.Commit = plan.next.Commit
	result.HasOthersWork = plan.next.Own != ""
	result.Notes = slices.Concat(plan.notes, p.submoduleNotes(ctx, changed))
	return result, nil
}

func (p Push) checkWorkflows(ctx context.Context, h history, commit string) error {
	if !p.Unattended {
		return nil
	}
	paths, err := h.changedByNewCommits(ctx, commit)
	workflows := slices.DeleteFunc(paths, func(path string) bool { return !repo.IsWorkflow(path) })
	if err == nil && len(workflows) > 0 {
		return job.Errorf(job.ForbiddenPermission, "an unattended push may not change CI workflows, as this would in %s: "+
			"look at the change, and push it yourself with push_branch", gitcmd.SomeOf(workflows))
	}
	return err
}

// checkFiles looks at each file that the commit and its ancestors would bring to the remote.
func (p Push) checkFiles(ctx context.Context, h history, commit string) (usesLFS bool, err error) {
	paths, err := h.newFiles(ctx, commit)
	if err != nil || len(paths) == 0 {
		return false, err
	}
	if p.KeepCommits {
		gone, err := h.absent(ctx, p.Tree, paths)
		if err != nil {
			return false, err
		}
		ignored, err := p.Scan.Ignored(ctx, gone)
		if err != nil {
			return false, err
		}
		if len(ignored) > 0 {
			return false, fmt.Errorf("the agent's commits hold %s, which git now ignores: push without keep_commits, "+
				"or have the agent rewrite those commits", gitcmd.SomeOf(ignored))
		}
	}
	return p.Scan.CheckFilters(ctx, paths)
}

func (p Push) submoduleNotes(ctx context.Context, changed []diff.File) (notes []string) {
	if paths := p.Scan.Shadow().UnpublishedSubmodules(ctx, changed); len(paths) > 0 {
		notes = append(notes, fmt.Sprintf("The submodules %s point at commits that the agent made, and those are not pushed: "+
			"take them from `agentshim sessions export`.", gitcmd.SomeOf(paths)))
	}
	return notes
}
