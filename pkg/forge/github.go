package forge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/google/go-github/v88/github"

	"github.com/agentshim/agentshim/pkg/config"
)

type gitHub struct {
	api         *github.Client
	owner, repo string
	// anonymous fetches logs, whose addresses carry their own permission.
	anonymous *http.Client
}

// gitHubAPI returns the address of the REST API, with a slash at its end.
func gitHubAPI(place config.ForgePlace) string {
	scheme, host, _ := strings.Cut(place.URL, "://")
	if host == "github.com" || strings.HasSuffix(host, ".ghe.com") {
		return scheme + "://api." + host + "/"
	}
	return place.URL + "/api/v3/"
}

func newGitHubClient(place config.ForgePlace, transport http.RoundTripper) (*github.Client, error) {
	base := gitHubAPI(place)
	client := withoutRedirects(transport)
	return github.NewClient(github.WithHTTPClient(client), github.WithURLs(&base, nil), github.WithDisableRateLimitCheck())
}

func openGitHub(place config.ForgePlace, signedIn, anonymous http.RoundTripper) (Client, error) {
	api, err := newGitHubClient(place, signedIn)
	owner, repo, _ := strings.Cut(place.Project, "/")
	return gitHub{api: api, owner: owner, repo: repo, anonymous: withoutRedirects(anonymous)}, err
}

func fromGitHub(pull *github.PullRequest) PullRequest {
	return PullRequest{
		Number:      int64(pull.GetNumber()),
		URL:         pull.GetHTMLURL(),
		IsOpen:      pull.GetState() == "open",
		Branch:      pull.GetHead().GetRef(),
		Base:        pull.GetBase().GetRef(),
		Head:        pull.GetHead().GetSHA(),
		Title:       pull.GetTitle(),
		Body:        pull.GetBody(),
		Draft:       pull.GetDraft(),
		MayConflict: pull.Mergeable != nil && !*pull.Mergeable,
		handle:      pull.GetNodeID(),
	}
}

func (g gitHub) Find(ctx context.Context, branch string) (*PullRequest, error) {
	filter := &github.PullRequestListOptions{State: "open", Head: g.owner + ":" + branch}
	pulls, _, err := g.api.PullRequests.List(ctx, g.owner, g.repo, filter)
	for _, pull := range pulls {
		if pull.GetHead().GetRef() == branch && pull.GetHead().GetRepo().GetID() == pull.GetBase().GetRepo().GetID() {
			return new(fromGitHub(pull)), nil
		}
	}
	return nil, err
}

func (g gitHub) Get(ctx context.Context, number int64) (PullRequest, error) {
	pull, _, err := g.api.PullRequests.Get(ctx, g.owner, g.repo, int(number))
	if err != nil {
		return PullRequest{}, err
	}
	return fromGitHub(pull), nil
}

func (g gitHub) Create(ctx context.Context, wanted PullRequest) (PullRequest, error) {
	pull, _, err := g.api.PullRequests.Create(ctx, g.owner, g.repo, &github.NewPullRequest{
		Head:  &wanted.Branch,
		Base:  &wanted.Base,
		Title: &wanted.Title,
		Body:  &wanted.Body,
		Draft: &wanted.Draft,
	})
	if err != nil {
		return PullRequest{}, err
	}
	return fromGitHub(pull), nil
}

func (g gitHub) Update(ctx context.Context, from, to PullRequest) error {
	change := &github.PullRequest{Title: &to.Title, Body: &to.Body}
	if to.Base != from.Base {
		change.Base = &github.PullRequestBranch{Ref: &to.Base}
	}
	if _, _, err := g.api.PullRequests.Edit(ctx, g.owner, g.repo, int(from.Number), change); err != nil || from.Draft == to.Draft {
		return err
	}
	return g.setDraft(ctx, from, to.Draft)
}

// setDraft uses GraphQL, since the REST API cannot.
func (g gitHub) setDraft(ctx context.Context, pull PullRequest, draft bool) error {
	mutation := "markPullRequestReadyForReview"
	if draft {
		mutation = "convertPullRequestToDraft"
	}
	query := map[string]any{
		"query":     fmt.Sprintf("mutation($id: ID!) { %s(input: {pullRequestId: $id}) { clientMutationId } }", mutation),
		"variables": map[string]string{"id": pull.handle},
	}
	request, err := g.api.NewRequest(ctx, http.MethodPost, "graphql", query)
	if err != nil {
		return err
	}
	request.URL.Path = strings.Replace(request.URL.Path, "/api/v3/graphql", "/api/graphql", 1) // That is Enterprise Server's.
	var reply struct{ Errors []struct{ Message string } }
	response, err := g.api.Do(request, &reply)
	if err != nil || len(reply.Errors) == 0 {
		return err
	}
	refusal := &Error{Status: http.StatusUnprocessableEntity, Message: reply.Errors[0].Message}
	refusal.RetryAt = retryTime(refusal, response.Header, time.Now()) // Even a rate limit has the status 200 here.
	return refusal
}

func (g gitHub) Comments(ctx context.Context, number int64) ([]Comment, error) {
	paging := github.ListOptions{PerPage: pageSize}
	n := int(number)
	said, err := collect(g.api.Issues.ListCommentsIter(ctx, g.owner, g.repo, n, &github.IssueListCommentsOptions{ListOptions: paging}))
	if err != nil {
		return nil, err
	}
	// The lines come first, so that the review of each is among those that are listed next.
	onLines, err := collect(
		g.api.PullRequests.ListCommentsIter(ctx, g.owner, g.repo, n, &github.PullRequestListCommentsOptions{ListOptions: paging}))
	if err != nil {
		return nil, err
	}
	reviews, err := collect(g.api.PullRequests.ListReviewsIter(ctx, g.owner, g.repo, n, &paging))
	if err != nil {
		return nil, err
	}
	var comments []Comment
	for _, c := range said {
		comments = append(comments, Comment{ID: fmt.Sprint("comment-", c.GetID()), Author: gitHubAuthor(c.User), Body: c.GetBody()})
	}
	isPending := map[int64]bool{}
	for _, r := range reviews {
		isPending[r.GetID()] = r.GetState() == "PENDING"
		isRemark := r.GetState() == "COMMENTED" || r.GetState() == "CHANGES_REQUESTED"
		if isRemark && r.GetBody() != "" {
			comments = append(comments, Comment{ID: fmt.Sprint("review-", r.GetID()), Author: gitHubAuthor(r.User), Body: r.GetBody()})
		}
	}
	for _, c := range onLines {
		if !isPending[c.GetPullRequestReviewID()] {
			comment := Comment{ID: fmt.Sprint("line-", c.GetID()), Author: gitHubAuthor(c.User), Body: c.GetBody(), Path: c.GetPath()}
			comment.Line = int64(cmp.Or(c.GetLine(), c.GetOriginalLine()))
			comments = append(comments, comment)
		}
	}
	return comments, nil
}

func gitHubAuthor(user *github.User) Author { return Author{ID: user.GetID(), Name: user.GetLogin()} }

func (g gitHub) Say(ctx context.Context, number int64, markdown string) error {
	_, _, err := g.api.Issues.CreateComment(ctx, g.owner, g.repo, int(number), &github.IssueComment{Body: &markdown})
	return err
}

func (g gitHub) MayWrite(ctx context.Context, author Author) (bool, error) {
	level, _, err := g.api.Repositories.GetPermissionLevel(ctx, g.owner, g.repo, url.PathEscape(author.Name))
	if hasStatus(err, http.StatusNotFound) {
		return false, nil
	}
	return level.GetPermission() == "write" || level.GetPermission() == "admin", err
}

func (gitHub) CheckCanFollow(context.Context) error { return nil }

func (g gitHub) FailedChecks(ctx context.Context, pull PullRequest) ([]Check, error) {
	paging := github.ListOptions{PerPage: pageSize}
	options := &github.ListCheckRunsOptions{ListOptions: paging}
	runs, err := collect(g.api.Checks.ListCheckRunsForRefIter(ctx, g.owner, g.repo, pull.Head, options))
	if err != nil {
		return nil, err
	}
	statuses, err := collect(g.api.Repositories.ListCombinedStatusIter(ctx, g.owner, g.repo, pull.Head, &paging))
	if err != nil {
		return nil, err
	}
	var failed []Check
	for _, run := range runs {
		if run.GetConclusion() != "failure" && run.GetConclusion() != "timed_out" {
			continue
		}
		output := run.GetOutput()
		check := Check{ID: fmt.Sprint("run-", run.GetID()), Name: run.GetName()}
		check.Summary = strings.TrimSpace(output.GetTitle() + "\n" + output.GetSummary() + "\n" + output.GetText())
		if run.GetApp().GetSlug() == "github-actions" { // Such a run has the ID of its job.
			check.Log = func(ctx context.Context) (string, error) { return g.logOf(ctx, run.GetID()) }
		}
		failed = append(failed, check)
	}
	for _, status := range statuses {
		if status.GetState() == "failure" || status.GetState() == "error" {
			check := Check{ID: fmt.Sprint("status-", status.GetID()), Name: status.GetContext(), Summary: status.GetDescription()}
			failed = append(failed, check)
		}
	}
	return failed, nil
}

func (g gitHub) logOf(ctx context.Context, jobID int64) (string, error) {
	address, _, err := g.api.Actions.GetWorkflowJobLogs(ctx, g.owner, g.repo, jobID, 0)
	if err != nil {
		return "", err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return "", err
	}
	response, err := g.anonymous.Do(request)
	if err != nil {
		return "", errors.Unwrap(err) // The rest is the address, which is a secret.
	}
	defer response.Body.Close()
	end, err := io.ReadAll(response.Body)
	return string(end), err
}
