package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
)

// With the verification, these are within what each forge takes.
const (
	maxTitleChars = 240
	maxBodyChars  = 40_000
)

// Push pushes a conversation's changes to a branch of its repository.
func (t *Turns) Push(ctx context.Context, conn Connection, args api.PushBranch) (Reply, error) {
	call, err := t.pushCall(ctx, conn, args)
	if err != nil {
		return Reply{}, err
	}
	return t.run(ctx, conn, call)
}

// OpenPullRequest pushes a conversation's changes, and opens or updates the branch's pull request.
func (t *Turns) OpenPullRequest(ctx context.Context, conn Connection, args api.OpenPullRequest) (Reply, error) {
	pull, err := pullRequestOf(conn, args)
	if err != nil {
		return Reply{}, err
	}
	push := api.PushBranch{ConversationRef: args.ConversationRef, Branch: args.Branch, Repo: args.Repo, Message: pull.Title}
	call, err := t.pushCall(ctx, conn, push)
	if err != nil {
		return Reply{}, err
	}
	call.request.Tool = "open_pull_request"
	call.request.Push.PullRequest = pull
	return t.run(ctx, conn, call)
}

func pullRequestOf(conn Connection, args api.OpenPullRequest) (*job.PullRequest, error) {
	pull := &job.PullRequest{
		Title:       strings.Join(strings.Fields(args.Title), " "),
		Body:        strings.TrimSpace(strings.TrimPrefix(args.Body, "\ufeff")),
		Base:        shortBranch(args.Base),
		Draft:       args.Draft,
		Follow:      args.Follow,
		CallerGroup: conn.Caller.Group,
	}
	follows := args.Follow != nil && *args.Follow
	switch {
	case pull.Title == "":
		return nil, errors.New("title is empty: say in one line what the change does")
	case follows && conn.Client.Profile != "":
		return nil, errors.New("follow needs a server, since the local engine ends when it is idle: use `agentshim serve`")
	case args.MaxCostUSD != nil && !follows:
		return nil, errors.New("max_cost_usd limits what following costs, so it needs follow")
	}
	var costErr error
	if args.MaxCostUSD != nil {
		pull.MaxCostUSD = *args.MaxCostUSD
		costErr = job.CheckDollars("max_cost_usd", pull.MaxCostUSD)
	}
	return pull, errors.Join(
		costErr,
		repo.CheckRef("base", pull.Base),
		checkLength("title", pull.Title, maxTitleChars, "for any pull request"),
		checkLength("body", pull.Body, maxBodyChars, "for any pull request"),
	)
}

func shortBranch(given string) string {
	return strings.TrimPrefix(strings.TrimSpace(given), "refs/heads/")
}

func (t *Turns) pushCall(ctx context.Context, conn Connection, args api.PushBranch) (turnCall, error) {
	if !conn.Caller.Push {
		return turnCall{}, job.Errorf(job.ForbiddenPermission, "you may not push: ask the operator for that right")
	}
	branch := shortBranch(args.Branch)
	message := cmp.Or(strings.TrimSpace(args.Message), defaultCommitMessage)
	err := errors.Join(
		repo.CheckRef("branch", cmp.Or(branch, " ")), // CheckRef takes an empty name for the default branch
		checkLength("message", message, maxCommitMessageChars, "for any commit"),
		checkLength("repo", args.Repo, maxPathBytes, "for any address"),
	)
	if err != nil {
		return turnCall{}, err
	}
	conversation, err := t.conversations.find(ctx, conn, args.ConversationRef, api.OtherCaller{})
	if err != nil {
		return turnCall{}, err
	}
	push := &job.Push{Branch: branch, KeepCommits: args.KeepCommits, Exact: conn.Caller.MayPushTo(branch)}
	push.Repo, err = repoToPush(args.Repo)
	return turnCall{
		agent:     conversation.Address.Agent,
		contextID: args.ContextID,
		limits:    conn.Defaults,
		request:   pushRequest(conn, "push_branch", message, push),
	}, err
}

func pushRequest(conn Connection, tool, message string, push *job.Push) job.Request {
	return job.Request{
		Kind:   job.KindPush,
		Tool:   tool,
		Client: conn.Client,
		Prompt: job.TextPrompt(message),
		Push:   push,
		// A push changes something outside, so a call from inside a read-only turn must be refused.
		Permission: job.Edit,
		Timeout:    conn.Settings.Timeout.Duration,
	}
}

// repoToPush checks an address at once, since one with a password must not be stored. The worker looks for the repository,
// as the conversation's first turn may still be waiting.
func repoToPush(given string) (string, error) {
	name := repo.WithoutUser(strings.TrimSpace(given))
	if isFolder := !strings.Contains(name, ":"); isFolder {
		return name, nil
	}
	if _, err := repo.Parse(name); err != nil {
		return "", fmt.Errorf("repo: %w", err)
	}
	return name, nil
}
