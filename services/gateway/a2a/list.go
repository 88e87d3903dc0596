package a2a

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/budget"
	"github.com/agentshim/agentshim/services/gateway/httpio"
	"github.com/agentshim/agentshim/services/gateway/service"
)

const (
	defaultPageSize = 50
	maxPageSize     = 100
)

// A page token is the position of the page's first job.
var pageTokenPattern = regexp.MustCompile(`^[0-9a-fA-F]{24}$`)

// ListTasks looks only at the newest jobs, since it has to count the matches, and filters by more than the store's indexes hold.
func (h requestHandler) ListTasks(ctx context.Context, request *sdk.ListTasksRequest) (*sdk.ListTasksResponse, error) {
	var response *sdk.ListTasksResponse
	_, err := budget.Run(ctx, func(memory *budget.Reservation) (err error) {
		httpio.DropSplices(ctx)
		response, err = h.listWithin(ctx, memory, request)
		return err
	})
	return response, asProtocolError(err)
}

func (h requestHandler) listWithin(
	ctx context.Context, memory *budget.Reservation, request *sdk.ListTasksRequest,
) (*sdk.ListTasksResponse, error) {
	jobs, _, err := h.service.Jobs.Search(ctx, memory, httpio.Connection(ctx), api.ListJobs{
		Status:     "all",
		ContextID:  request.ContextID,
		AllFolders: true,
		ListLimit:  api.ListLimit{Limit: new(float64(service.MaxListLimit))},
	})
	if err != nil {
		return nil, err
	}
	page, err := pageOf(jobs, request)
	if err != nil {
		return nil, err
	}
	response := &sdk.ListTasksResponse{Tasks: []*sdk.Task{}, TotalSize: page.total, PageSize: page.size, NextPageToken: page.nextToken}
	parts := taskParts{historyLength: cmp.Or(request.HistoryLength, new(0)), artifacts: request.IncludeArtifacts}
	for _, j := range page.jobs {
		if len(response.Tasks) > 0 && memory.Size() > service.MaxListBytes {
			response.NextPageToken = positionOf(j)
			break
		}
		task, err := h.renderListed(ctx, memory, j, parts)
		if errors.Is(err, sdk.ErrTaskNotFound) { // a reset has deleted it meanwhile
			continue
		}
		if err != nil {
			return nil, err
		}
		response.Tasks = append(response.Tasks, task)
	}
	return response, nil
}

// renderListed reads the job again if its texts are wanted, which a search leaves out.
func (h requestHandler) renderListed(ctx context.Context, memory *budget.Reservation, j *job.Job, parts taskParts) (*sdk.Task, error) {
	if parts.hasHistory() || parts.artifacts {
		var err error
		if j, err = h.find(ctx, sdk.TaskID(j.ID)); err != nil {
			return nil, err
		}
	}
	return h.tasks.renderWithin(ctx, memory, j, parts)
}

// taskPage is one page of a list of tasks.
type taskPage struct {
	jobs []*job.Job
	size int
	// total counts the matches on all pages.
	total     int
	nextToken string
}

// pageOf filters jobs as the request asks, and returns its page of them. The job that changed last comes first.
func pageOf(jobs []*job.Job, request *sdk.ListTasksRequest) (taskPage, error) {
	size := cmp.Or(request.PageSize, defaultPageSize)
	if size < 1 || size > maxPageSize {
		return taskPage{}, sdk.NewError(sdk.ErrInvalidParams, fmt.Sprintf("pageSize must be from 1 to %d", maxPageSize))
	}
	token := request.PageToken
	if token != "" && !pageTokenPattern.MatchString(token) {
		return taskPage{}, sdk.NewError(sdk.ErrInvalidParams, "pageToken must be the nextPageToken of an earlier page")
	}
	page := taskPage{size: size}
	for _, j := range jobs {
		if !matches(j, request) {
			continue
		}
		page.total++
		if token == "" || positionOf(j) <= token {
			page.jobs = append(page.jobs, j)
		}
	}
	slices.SortFunc(page.jobs, func(a, b *job.Job) int { return strings.Compare(positionOf(b), positionOf(a)) })
	if len(page.jobs) > size {
		page.nextToken = positionOf(page.jobs[size])
		page.jobs = page.jobs[:size]
	}
	return page, nil
}

func matches(j *job.Job, request *sdk.ListTasksRequest) bool {
	if request.Status != sdk.TaskStateUnspecified && stateOf(j) != request.Status {
		return false
	}
	return request.StatusTimestampAfter == nil || !changedAt(j).Before(*request.StatusTimestampAfter)
}

// positionOf orders jobs by the time of their last change, and then by ID.
func positionOf(j *job.Job) string { return fmt.Sprintf("%016x%s", changedAt(j).UnixMicro(), j.ID) }
