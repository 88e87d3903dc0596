package job_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agentshim/agentshim/pkg/job"
)

func wantEqual(t *testing.T, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestRequestIDIsTheCallersOrBeginsWithTheJobs(t *testing.T) {
	wantEqual(t, (&job.Job{ID: "id", UID: "uid", Request: job.Request{ID: "theirs"}}).RequestID(), "theirs")
	wantEqual(t, (&job.Job{ID: "id", UID: "uid"}).RequestID(), "id-uid")
	wantEqual(t, (&job.Job{UID: "uid"}).RequestID(), "uid")
}

func TestAsErrorKeepsTheCodeOfAWrappedError(t *testing.T) {
	wantEqual(t, job.AsError(fmt.Errorf("submit: %w", job.Errorf(job.Busy, "%d jobs", 3)), job.StoreError).Error(), "busy: 3 jobs")
	wantEqual(t, job.AsError(errors.New("disk full"), job.StoreError).Error(), "store_error: disk full")
	wantEqual(t, job.AsError(&job.Error{Code: job.Timeout}, job.StoreError).Error(), "timeout")
	wantEqual(t, job.AsError(nil, job.StoreError), (*job.Error)(nil))
}

func TestAnErrorsDetailIsBounded(t *testing.T) {
	wantEqual(t, len(job.Errorf(job.CLIError, "%s", strings.Repeat("x", 1<<20)).Detail), 4096)
}

func TestUsageAddsUpAndHasNoNegativeExcess(t *testing.T) {
	usage := job.Usage{InputTokens: 10, CachedTokens: 2, OutputTokens: 3, CostUSD: 0.5}
	usage.Add(job.Usage{InputTokens: 1, CachedTokens: 2, OutputTokens: 4, CostUSD: 0.25})
	wantEqual(t, usage, job.Usage{InputTokens: 11, CachedTokens: 4, OutputTokens: 7, CostUSD: 0.75})
	other := job.Usage{InputTokens: 1, CachedTokens: 9, OutputTokens: 2, CostUSD: 1}
	wantEqual(t, usage.Excess(other), job.Usage{InputTokens: 10, OutputTokens: 5})
}

func TestAHistoryWithoutSessionsRefersToNoBlob(t *testing.T) {
	lost := &job.LostWork{Files: []string{"a"}}
	history := job.History{
		Earlier:        []job.SavedSession{{}},
		SetAside:       &job.SavedSession{},
		Rewound:        true,
		UnreportedWork: lost,
		CLIVersion:     "1",
	}
	wantEqual(t, history.WithoutSessions(), job.History{UnreportedWork: lost, CLIVersion: "1"})
}
