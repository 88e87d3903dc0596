package forge

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"

	gitlab "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/agentshim/agentshim/pkg/config"
)

type gitLab struct {
	api     *gitlab.Client
	project string
}

var (
	gitLabDraft = regexp.MustCompile(`^(?i:draft:|\[draft\]|\(draft\))\s*`)
	// quickAction is a line that GitLab would obey, such as /merge. It drops carriage returns before it looks.
	quickAction = regexp.MustCompile(`(?m)^\r*/`)
	// mergedResult is the ref of a pipeline that tests the merge with the base.
	mergedResult = regexp.MustCompile(`^refs/merge-requests/\d+/(merge|train)$`)
)

func withoutQuickActions(markdown string) *string {
	return new(quickAction.ReplaceAllString(markdown, ` /`))
}

func openGitLab(place config.ForgePlace, token string, transport http.RoundTripper) (Client, error) {
	api, err := gitlab.NewClient(token,
		gitlab.WithBaseURL(place.URL), gitlab.WithHTTPClient(withoutRedirects(transport)), gitlab.WithoutRetries())
	return gitLab{api: api, project: place.Project}, err
}

func fromGitLab(request *gitlab.BasicMergeRequest) PullRequest {
	return PullRequest{
		Number:      request.IID,
		URL:         request.WebURL,
		IsOpen:      request.State == "opened" || request.State == "locked",
		Branch:      request.SourceBranch,
		Base:        request.TargetBranch,
		Head:        request.SHA,
		Title:       gitLabDraft.ReplaceAllString(request.Title, ""),
		Body:        request.Description,
		Draft:       request.Draft,
		MayConflict: request.HasConflicts,
	}
}

// titled returns the title with the prefix by which GitLab and Gitea know a draft.
func titled(pull PullRequest, draftPrefix string) string {
	if pull.Draft {
		return draftPrefix + pull.Title
	}
	return pull.Title
}

func (g gitLab) Find(ctx context.Context, branch string) (*PullRequest, error) {
	filter := &gitlab.ListProjectMergeRequestsOptions{State: new("opened"), SourceBranch: &branch}
	requests, err := collect(gitlab.Scan2(func(page gitlab.PaginationOptionFunc) ([]*gitlab.BasicMergeRequest, *gitlab.Response, error) {
		return g.api.MergeRequests.ListProjectMergeRequests(g.project, filter, page, gitlab.WithContext(ctx))
	}))
	for _, request := range requests {
		if request.SourceProjectID == request.TargetProjectID {
			return new(fromGitLab(request)), nil
		}
	}
	return nil, err
}

func (g gitLab) Get(ctx context.Context, number int64) (PullRequest, error) {
	request, _, err := g.api.MergeRequests.GetMergeRequest(g.project, number, nil, gitlab.WithContext(ctx))
	if err != nil {
		return PullRequest{}, err
	}
	pull := fromGitLab(&request.BasicMergeRequest)
	if isOfHead(request.HeadPipeline, request.SHA) {
		pull.pipeline = request.HeadPipeline.ID
	}
	return pull, nil
}

// isOfHead is needed since GitLab names the earlier head's pipeline until a new one has begun.
// A pipeline for the merged result runs on a commit of its own, so that one has to be taken on trust.
func isOfHead(pipeline *gitlab.Pipeline, head string) bool {
	return pipeline != nil && (pipeline.SHA == head || mergedResult.MatchString(pipeline.Ref))
}

// checkBranches is needed since GitLab takes a branch that does not exist, and then reports a conflict.
func (g gitLab) checkBranches(ctx context.Context, names ...string) error {
	for _, name := range names {
		_, _, err := g.api.Branches.GetBranch(g.project, name, gitlab.WithContext(ctx))
		if hasStatus(err, http.StatusNotFound) {
			return &Error{Status: http.StatusNotFound, Message: fmt.Sprintf("the branch %q was not found in %s", name, g.project)}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (g gitLab) Create(ctx context.Context, wanted PullRequest) (PullRequest, error) {
	if err := g.checkBranches(ctx, wanted.Branch, wanted.Base); err != nil {
		return PullRequest{}, err
	}
	request, _, err := g.api.MergeRequests.CreateMergeRequest(g.project, &gitlab.CreateMergeRequestOptions{
		SourceBranch: &wanted.Branch,
		TargetBranch: &wanted.Base,
		Title:        new(titled(wanted, "Draft: ")),
		Description:  withoutQuickActions(wanted.Body),
	}, gitlab.WithContext(ctx))
	if err != nil {
		return PullRequest{}, err
	}
	return fromGitLab(&request.BasicMergeRequest), nil
}

func (g gitLab) Update(ctx context.Context, from, to PullRequest) error {
	if to.Base != from.Base {
		if err := g.checkBranches(ctx, to.Base); err != nil {
			return err
		}
	}
	_, _, err := g.api.MergeRequests.UpdateMergeRequest(g.project, from.Number, &gitlab.UpdateMergeRequestOptions{
		TargetBranch: &to.Base,
		Title:        new(titled(to, "Draft: ")),
		Description:  withoutQuickActions(to.Body),
	}, gitlab.WithContext(ctx))
	return err
}

// Comments leaves out internal notes, since the answer to them would be public.
func (g gitLab) Comments(ctx context.Context, number int64) ([]Comment, error) {
	order := &gitlab.ListMergeRequestNotesOptions{ListOptions: gitlab.ListOptions{PerPage: pageSize}, Sort: new("asc")}
	notes, err := collect(gitlab.Scan2(func(page gitlab.PaginationOptionFunc) ([]*gitlab.Note, *gitlab.Response, error) {
		return g.api.Notes.ListMergeRequestNotes(g.project, number, order, page, gitlab.WithContext(ctx))
	}))
	var comments []Comment
	for _, note := range notes {
		author := Author{ID: note.Author.ID, Name: note.Author.Username}
		comment := Comment{ID: fmt.Sprint("note-", note.ID), Author: author, Body: note.Body}
		if note.Position != nil {
			comment.Path = note.Position.NewPath
			comment.Line = note.Position.NewLine
		}
		if !note.System && !note.Internal {
			comments = append(comments, comment)
		}
	}
	return comments, err
}

func (g gitLab) Say(ctx context.Context, number int64, markdown string) error {
	note := &gitlab.CreateMergeRequestNoteOptions{Body: withoutQuickActions(markdown)}
	_, _, err := g.api.Notes.CreateMergeRequestNote(g.project, number, note, gitlab.WithContext(ctx))
	return err
}

func (g gitLab) MayWrite(ctx context.Context, author Author) (bool, error) {
	member, _, err := g.api.ProjectMembers.GetInheritedProjectMember(g.project, author.ID, gitlab.WithContext(ctx))
	if hasStatus(err, http.StatusNotFound) {
		return false, nil
	}
	return err == nil && member.AccessLevel >= gitlab.DeveloperPermissions, err
}

func (gitLab) CheckCanFollow(context.Context) error { return nil }

// FailedChecks takes the jobs of the head's pipeline, and what services outside GitLab have reported.
func (g gitLab) FailedChecks(ctx context.Context, pull PullRequest) ([]Check, error) {
	paging := gitlab.ListOptions{PerPage: pageSize}
	statuses, err := collect(gitlab.Scan2(func(page gitlab.PaginationOptionFunc) ([]*gitlab.CommitStatus, *gitlab.Response, error) {
		return g.api.Commits.GetCommitStatuses(g.project, pull.Head, &gitlab.GetCommitStatusesOptions{ListOptions: paging},
			page, gitlab.WithContext(ctx))
	}))
	if err != nil {
		return nil, err
	}
	failed, err := g.failedJobs(ctx, pull.pipeline)
	for _, status := range statuses {
		check := Check{ID: fmt.Sprint("job-", status.ID), Name: status.Name, Summary: status.Description}
		// It may be a job of a pipeline that has begun since the merge request was read. If it is none, it has no log.
		check.Log = func(ctx context.Context) (string, error) { return g.logOf(ctx, status.ID) }
		isJob := slices.ContainsFunc(failed, func(other Check) bool { return other.ID == check.ID })
		if status.Status == "failed" && !status.AllowFailure && !isJob {
			failed = append(failed, check)
		}
	}
	return failed, err
}

func (g gitLab) failedJobs(ctx context.Context, pipeline int64) ([]Check, error) {
	if pipeline == 0 {
		return nil, nil
	}
	filter := &gitlab.ListJobsOptions{ListOptions: gitlab.ListOptions{PerPage: pageSize}, Scope: &[]gitlab.BuildStateValue{gitlab.Failed}}
	jobs, err := collect(gitlab.Scan2(func(page gitlab.PaginationOptionFunc) ([]*gitlab.Job, *gitlab.Response, error) {
		return g.api.Jobs.ListPipelineJobs(g.project, pipeline, filter, page, gitlab.WithContext(ctx))
	}))
	var failed []Check
	for _, j := range jobs {
		if !j.AllowFailure {
			log := func(ctx context.Context) (string, error) { return g.logOf(ctx, j.ID) }
			failed = append(failed, Check{ID: fmt.Sprint("job-", j.ID), Name: j.Name, Summary: j.FailureReason, Log: log})
		}
	}
	return failed, err
}

func (g gitLab) logOf(ctx context.Context, jobID int64) (string, error) {
	trace, _, err := g.api.Jobs.GetTraceFile(g.project, jobID, gitlab.WithContext(ctx))
	if err != nil {
		return "", err
	}
	end, err := io.ReadAll(trace)
	return string(end), err
}
