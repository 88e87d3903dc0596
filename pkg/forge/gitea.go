package forge

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
)

// gitea also serves Forgejo.
type gitea struct {
	place config.ForgePlace
	token string
	http  *http.Client
}

var giteaDraft = regexp.MustCompile(`^(?i:wip:|\[wip\])\s*`)

// in returns the library's client, which has its context built in.
func (g gitea) in(ctx context.Context) (api *sdk.Client, owner, repo string) {
	owner, repo, _ = strings.Cut(g.place.Project, "/")
	// Without a version to check, none of these options fails.
	api, _ = sdk.NewClient(g.place.URL, sdk.SetToken(g.token), sdk.SetHTTPClient(g.http), sdk.SetContext(ctx), sdk.SetGiteaVersion(""))
	return api, owner, repo
}

// giteaPages goes on until a page is empty, since the server chooses their size, and not every list names its next page.
func giteaPages[T any](list func(sdk.ListOptions) ([]T, *sdk.Response, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		count := 0
		for page := 1; ; page++ {
			items, response, err := list(sdk.ListOptions{Page: page, PageSize: pageSize})
			if err != nil {
				yield(*new(T), err)
				return
			}
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
			count += len(items)
			total, err := strconv.Atoi(response.Header.Get("X-Total-Count"))
			if len(items) == 0 || err == nil && count >= total {
				return
			}
		}
	}
}

func fromGitea(pull *sdk.PullRequest) PullRequest {
	head := cmp.Or(pull.Head, &sdk.PRBranchInfo{})
	return PullRequest{
		Number:      pull.Index,
		URL:         pull.HTMLURL,
		IsOpen:      pull.State == sdk.StateOpen,
		Branch:      head.Ref,
		Base:        cmp.Or(pull.Base, &sdk.PRBranchInfo{}).Ref,
		Head:        head.Sha,
		Title:       giteaDraft.ReplaceAllString(pull.Title, ""),
		Body:        pull.Body,
		Draft:       giteaDraft.MatchString(pull.Title),
		MayConflict: !pull.Mergeable,
	}
}

func (g gitea) Find(ctx context.Context, branch string) (*PullRequest, error) {
	api, owner, repo := g.in(ctx)
	open := giteaPages(func(page sdk.ListOptions) ([]*sdk.PullRequest, *sdk.Response, error) {
		return api.ListRepoPullRequests(owner, repo, sdk.ListPullRequestsOptions{ListOptions: page, State: sdk.StateOpen})
	})
	for pull, err := range open {
		if err != nil {
			return nil, err
		}
		if pull.Head != nil && pull.Base != nil && pull.Head.Ref == branch && pull.Head.RepoID == pull.Base.RepoID {
			return new(fromGitea(pull)), nil
		}
	}
	return nil, nil
}

func (g gitea) Get(ctx context.Context, number int64) (PullRequest, error) {
	api, owner, repo := g.in(ctx)
	pull, _, err := api.GetPullRequest(owner, repo, number)
	if err != nil {
		return PullRequest{}, err
	}
	return fromGitea(pull), nil
}

func (g gitea) Create(ctx context.Context, wanted PullRequest) (PullRequest, error) {
	api, owner, repo := g.in(ctx)
	pull, _, err := api.CreatePullRequest(owner, repo,
		sdk.CreatePullRequestOption{Head: wanted.Branch, Base: wanted.Base, Title: titled(wanted, "WIP: "), Body: wanted.Body})
	if err != nil {
		return PullRequest{}, err
	}
	return fromGitea(pull), nil
}

func (g gitea) Update(ctx context.Context, from, to PullRequest) error {
	api, owner, repo := g.in(ctx)
	change := sdk.EditPullRequestOption{Base: to.Base, Title: titled(to, "WIP: "), Body: &to.Body}
	_, _, err := api.EditPullRequest(owner, repo, from.Number, change)
	return err
}

func (g gitea) Comments(ctx context.Context, number int64) ([]Comment, error) {
	api, owner, repo := g.in(ctx)
	said, _, err := api.ListIssueComments(owner, repo, number, sdk.ListIssueCommentOptions{}) // The server gives these all at once.
	if err != nil {
		return nil, err
	}
	reviews, err := collect(giteaPages(func(page sdk.ListOptions) ([]*sdk.PullReview, *sdk.Response, error) {
		return api.ListPullReviews(owner, repo, number, sdk.ListPullReviewsOptions{ListOptions: page})
	}))
	if err != nil {
		return nil, err
	}
	var comments []Comment
	for _, c := range said {
		comments = append(comments, Comment{ID: fmt.Sprint("comment-", c.ID), Author: giteaAuthor(c.Poster), Body: c.Body})
	}
	for _, review := range reviews {
		isRemark := review.State == sdk.ReviewStateComment || review.State == sdk.ReviewStateRequestChanges
		if isRemark && review.Body != "" {
			comment := Comment{ID: fmt.Sprint("review-", review.ID), Author: giteaAuthor(review.Reviewer), Body: review.Body}
			comments = append(comments, comment)
		}
		if review.State == sdk.ReviewStatePending || review.CodeCommentsCount == 0 {
			continue
		}
		onLines, _, err := api.ListPullReviewComments(owner, repo, number, review.ID)
		if err != nil {
			return nil, err
		}
		for _, c := range onLines {
			comment := Comment{ID: fmt.Sprint("comment-", c.ID), Author: giteaAuthor(c.Reviewer), Body: c.Body, Path: c.Path}
			comment.Line = int64(cmp.Or(c.LineNum, c.OldLineNum))
			comments = append(comments, comment)
		}
	}
	return comments, nil
}

func giteaAuthor(user *sdk.User) Author {
	if user == nil {
		return Author{}
	}
	return Author{ID: user.ID, Name: user.UserName}
}

func (g gitea) Say(ctx context.Context, number int64, markdown string) error {
	api, owner, repo := g.in(ctx)
	_, _, err := api.CreateIssueComment(owner, repo, number, sdk.CreateIssueCommentOption{Body: markdown})
	return err
}

func (g gitea) MayWrite(ctx context.Context, author Author) (bool, error) {
	if author.ID <= 0 { // That is a deleted account, or Gitea's own.
		return false, nil
	}
	api, owner, repo := g.in(ctx)
	found, _, err := api.CollaboratorPermission(owner, repo, author.Name)
	if hasStatus(err, http.StatusNotFound) {
		return false, nil
	}
	writers := []sdk.AccessMode{sdk.AccessModeWrite, sdk.AccessModeAdmin, sdk.AccessModeOwner}
	return found != nil && slices.Contains(writers, found.Permission), err
}

func (g gitea) CheckCanFollow(ctx context.Context) error {
	api, owner, repo := g.in(ctx)
	found, _, err := api.GetRepo(owner, repo)
	if err != nil || found.Permissions != nil && found.Permissions.Admin {
		return err
	}
	return job.Errorf(job.AuthError, "Gitea tells only an admin of a repository who may write to it: make the token's account one, "+
		"or leave follow out")
}

func (g gitea) FailedChecks(ctx context.Context, pull PullRequest) ([]Check, error) {
	api, owner, repo := g.in(ctx)
	statuses, err := collect(giteaPages(func(page sdk.ListOptions) ([]*sdk.Status, *sdk.Response, error) {
		return api.ListStatuses(owner, repo, pull.Head, sdk.ListStatusesOption{ListOptions: page})
	}))
	// The IDs count up from 1 for each commit, so the highest of a name is the latest.
	slices.SortFunc(statuses, func(a, b *sdk.Status) int { return cmp.Compare(b.ID, a.ID) })
	var failed []Check
	isReplaced := map[string]bool{}
	for _, status := range statuses {
		if !isReplaced[status.Context] && (status.State == sdk.StatusFailure || status.State == sdk.StatusError) {
			check := Check{ID: fmt.Sprintf("status-%s-%d", pull.Head, status.ID), Name: status.Context, Summary: status.Description}
			if strings.Contains(status.TargetURL, "/actions/runs/") {
				check.Log = func(ctx context.Context) (string, error) { return g.logOf(ctx, pull.Head, status.TargetURL) }
			}
			failed = append(failed, check)
		}
		isReplaced[status.Context] = true
	}
	return failed, err
}

// logOf finds a job of Gitea Actions by the address of its page, which has other numbers than the API's.
// Gitea 1.25 lists runs only for an owner of the repository, and answers even an admin with a refusal.
func (g gitea) logOf(ctx context.Context, commit, page string) (string, error) {
	api, owner, repo := g.in(ctx)
	paging := sdk.ListOptions{PageSize: pageSize}
	runs, _, err := api.ListRepoActionRuns(owner, repo, sdk.ListRepoActionRunsOptions{ListOptions: paging, HeadSHA: commit})
	if err != nil {
		return "", err
	}
	for _, run := range runs.WorkflowRuns {
		jobs, _, err := api.ListRepoActionRunJobs(owner, repo, run.ID, sdk.ListRepoActionJobsOptions{ListOptions: paging})
		if err != nil {
			return "", err
		}
		for _, j := range jobs.Jobs {
			if strings.HasSuffix(j.HTMLURL, page) {
				end, _, err := api.GetRepoActionJobLogs(owner, repo, j.ID)
				return string(end), err
			}
		}
	}
	return "", nil
}
