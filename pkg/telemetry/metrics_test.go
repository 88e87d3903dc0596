package telemetry_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/telemetry"
)

func TestAnEndedJobCountsByOutcomeAndTokens(t *testing.T) {
	metrics := telemetry.NewMetrics([]string{"claude"})
	metrics.Ended(&job.Job{
		Conversation: job.Address{Agent: "claude"},
		State:        job.Failed,
		Result:       job.Result{Error: &job.Error{Code: job.ModelError}, Usage: job.Usage{InputTokens: 12, OutputTokens: -1}},
	})

	scrape := httptest.NewRecorder()
	metrics.Handler().ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for _, want := range []string{
		`agentshim_jobs_total{agent="claude",error="model_error",outcome="failed"} 1`,
		`agentshim_jobs_total{agent="claude",error="worker_lost",outcome="failed"} 0`,
		`agentshim_tokens_total{agent="claude",kind="input"} 12`,
		`agentshim_tokens_total{agent="claude",kind="output"} 0`,
	} {
		if !strings.Contains(scrape.Body.String(), want+"\n") {
			t.Errorf("the metrics lack %s", want)
		}
	}
}
