package claude

import (
	"net/http"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// longestFirstBackoff is the CLI's first wait with the most jitter. Each later one is twice as long.
const longestFirstBackoff = 625 * time.Millisecond

// retry is the CLI's word that it will send a request again. During a long wait it comes every 30 s.
type retry struct {
	Attempt     int     `json:"attempt"`
	RetryStatus int     `json:"error_status"`
	DelayMS     float64 `json:"retry_delay_ms"`
}

// backoff follows the retries of one request. The CLI does not say whether the API stated a wait,
// but one that is longer than the CLI would have chosen can have no other source.
type backoff struct {
	retries int
	// statedFor is the status that came with a stated wait, and counts until another comes.
	statedFor int
}

func (b *backoff) event(r retry, errorName string) job.Event {
	// The CLI counts each kind of failure by itself, and backs off by their sum.
	b.retries = max(b.retries+1, r.Attempt)
	delay := time.Duration(r.DelayMS * float64(time.Millisecond))
	mayState := r.RetryStatus == http.StatusTooManyRequests || r.RetryStatus >= http.StatusInternalServerError
	const mostDoublings = 10 // its own waits stop growing at five minutes
	if mayState && delay > longestFirstBackoff<<min(b.retries-1, mostDoublings) {
		b.statedFor = r.RetryStatus
	} else if r.RetryStatus != b.statedFor {
		b.statedFor = 0
	}
	text := agent.DescribeStatus(r.RetryStatus)
	if errorName == "overloaded" {
		text = "the model API is overloaded"
	}
	return job.Event{Kind: job.EventRetry, Code: classify(errorName, r.RetryStatus), Text: text, Delay: delay, Stated: b.statedFor != 0}
}
