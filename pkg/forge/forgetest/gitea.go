package forgetest

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/forge"
)

// gitea implements Forge through Gitea's API.
type gitea struct {
	repository
	t   testing.TB
	url string
	// token is the product's.
	token  string
	people map[Person]*sdk.Client
}

func (g *gitea) Settings() map[string]string {
	return map[string]string{"SHIM_FORGES": "gitea=" + g.url, "SHIM_GIT_TOKEN": g.token}
}

func (g *gitea) RepoURL() string { return g.url + "/" + project + ".git" }

func (g *gitea) PullRequests() []forge.PullRequest {
	g.t.Helper()
	var all []forge.PullRequest
	for page := 1; ; page++ {
		filter := sdk.ListPullRequestsOptions{ListOptions: sdk.ListOptions{Page: page, PageSize: pageLimit}, State: sdk.StateAll}
		pulls, _, err := g.people[Maintainer].ListRepoPullRequests("team", "app", filter)
		testenv.Must(g.t, err)
		for _, pull := range pulls {
			all = append(all, describeGiteaPull(pull))
		}
		if len(pulls) < pageLimit {
			break
		}
	}
	slices.SortFunc(all, func(a, b forge.PullRequest) int { return cmp.Compare(a.Number, b.Number) })
	return all
}

func describeGiteaPull(pull *sdk.PullRequest) forge.PullRequest {
	title, isDraft := strings.CutPrefix(pull.Title, "WIP: ")
	return forge.PullRequest{
		Number:      pull.Index,
		URL:         pull.HTMLURL,
		IsOpen:      pull.State == sdk.StateOpen,
		Branch:      pull.Head.Ref,
		Base:        pull.Base.Ref,
		Head:        pull.Head.Sha,
		Title:       title,
		Body:        pull.Body,
		Draft:       isDraft,
		MayConflict: !pull.Mergeable,
	}
}

func (g *gitea) Comment(number int64, as Person, body string) {
	g.t.Helper()
	_, _, err := g.people[as].CreateIssueComment("team", "app", number, sdk.CreateIssueCommentOption{Body: body})
	testenv.Must(g.t, err)
}

func (g *gitea) Review(number int64, path string, line int64, body string) {
	g.t.Helper()
	review := sdk.CreatePullReviewOptions{
		State:    sdk.ReviewStateComment,
		Comments: []sdk.CreatePullReviewComment{{Path: path, NewLineNum: line, Body: body}},
	}
	_, _, err := g.people[Maintainer].CreatePullReview("team", "app", number, review)
	testenv.Must(g.t, err)
}

func (g *gitea) Replies(number int64) []string {
	g.t.Helper()
	comments, _, err := g.people[Maintainer].ListIssueComments("team", "app", number, sdk.ListIssueCommentOptions{})
	testenv.Must(g.t, err)
	var replies []string
	for _, comment := range comments {
		if comment.Poster.UserName == string(product) {
			replies = append(replies, comment.Body)
		}
	}
	return replies
}

func (g *gitea) FailCheck(number int64, name, log string) {
	g.t.Helper()
	api := g.people[Maintainer]
	pull, _, err := api.GetPullRequest("team", "app", number)
	testenv.Must(g.t, err)
	status := sdk.CreateStatusOption{State: sdk.StatusFailure, Context: name, Description: log}
	_, _, err = api.CreateStatus("team", "app", pull.Head.Sha, status)
	testenv.Must(g.t, err)
}

func (g *gitea) Close(number int64) {
	g.t.Helper()
	_, _, err := g.people[Maintainer].EditPullRequest("team", "app", number, sdk.EditPullRequestOption{State: new(sdk.StateClosed)})
	testenv.Must(g.t, err)
}
