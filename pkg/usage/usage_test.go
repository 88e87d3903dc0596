package usage_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
	"github.com/agentshim/agentshim/pkg/usage"
)

func TestJobsAddUpByCallerAgentAndDay(t *testing.T) {
	s, err := store.OpenBolt(filepath.Join(t.TempDir(), "db"))
	testenv.Must(t, err)
	defer s.Close()
	yesterday := time.Now().UTC().AddDate(0, 0, -1)
	count := func(caller string, endedAt time.Time, state job.State) {
		write := store.Txn{ID: store.NewVersion(), Put: map[string][]byte{}}
		usage.Count(&write, &job.Job{
			Conversation: job.Address{Caller: caller, Agent: "claude"},
			CallerName:   "Name",
			State:        state,
			EndedAt:      endedAt,
			Result:       job.Result{Usage: job.Usage{InputTokens: 10, CachedTokens: 4, OutputTokens: 1, CostUSD: 0.25}},
		})
		testenv.Must(t, s.Commit(t.Context(), write))
	}
	count("oidc:a/b", yesterday, job.Completed)
	count("oidc:a/b", yesterday, job.TimedOut)
	count("oidc:a/b", yesterday.AddDate(0, 0, -10), job.Completed)
	count("oidc:a", yesterday, job.Completed)

	got, err := usage.Read(t.Context(), s, "oidc:a/b", 5)
	testenv.Must(t, err)
	want := []usage.Row{{
		Day:      yesterday.Format(time.DateOnly),
		Caller:   "Name",
		CallerID: "oidc:a/b",
		Agent:    "claude",
		Turns:    2,
		Failed:   1,
		Usage:    job.Usage{InputTokens: 20, CachedTokens: 8, OutputTokens: 2, CostUSD: 0.5},
	}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("Read (-want +got):\n%s", diff)
	}
	if everyone, err := usage.Read(t.Context(), s, "", 30); err != nil || len(everyone) != 3 {
		t.Errorf("all callers have %d rows (%v), want 3", len(everyone), err)
	}
	if tokens, err := usage.TokensOn(t.Context(), s, "oidc:a/b", yesterday); err != nil || tokens != 22 {
		t.Errorf("TokensOn = %d, %v; want 22", tokens, err)
	}
}
