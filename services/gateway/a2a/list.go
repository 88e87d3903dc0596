package a2a

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentshim/agentshim/pkg/job"
)

const (
	defaultPageSize = 50
	maxPageSize     = 100
)

// A page token is the position of the page's first job.
var pageTokenPattern = regexp.MustCompile(`^[0-9a-fA-F]{24}$`)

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
