package claude

import (
	"net/http"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

const (
	// longestFirstBackoff is the CLI's first wait with the most jitter. Each later wait is twice as long.
	longestFirstBackoff = 625 * time.Millisecond
	// maxDoublings covers the CLI's own waits, which stop growing at five minutes.
	maxDoublings = 10
)

// retry is the CLI's notice that it will send a request again. During a long wait it is repeated every 30 s.
type retry struct {
	Attempt     int     `json:"attempt"`
	RetryStatus int     `json:"error_status"`
	DelayMS     float64 `json:"retry_delay_ms"`
}

// backoff follows the retries of one request, to tell whether the API has stated how long to wait.
// The CLI does not say so, but a wait that is longer than it would have chosen can have no other source.
type backoff struct {
	retries int
	// statedFor is the HTTP status that came with a stated wait, or zero. The wait counts as stated until another status comes.
	statedFor int
}

// next takes the request's next retry, and returns the event for it.
func (b *backoff) next(r retry, errorName string) job.Event {
	// The CLI counts each kind of failure by itself, and backs off by their sum.
	b.retries = max(b.retries+1, r.Attempt)
	longestOwnWait := longestFirstBackoff << min(b.retries-1, maxDoublings)
	delay := time.Duration(r.DelayMS * float64(time.Millisecond))
	mayStateWait := r.RetryStatus == http.StatusTooManyRequests || r.RetryStatus >= http.StatusInternalServerError
	if mayStateWait && delay > longestOwnWait {
		b.statedFor = r.RetryStatus
	} else if r.RetryStatus != b.statedFor {
		b.statedFor = 0
	}

	cause := agent.DescribeStatus(r.RetryStatus)
	if errorName == "overloaded" {
		cause = "the model API is overloaded"
	}
	code := codeFor(errorName, r.RetryStatus)
	return job.Event{Kind: job.EventRetry, Code: code, Text: cause, Delay: delay, DelayStated: b.statedFor != 0}
}
