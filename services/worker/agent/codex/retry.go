package codex

import (
	"math"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
)

// logFilter turns on the log lines that say how long the CLI waits before a retry. Its notifications only say why.
const logFilter = "error,codex_otel.trace_safe[{retry.delay_ms}]=trace"

var (
	colourCodes = regexp.MustCompile("\x1b\\[[0-9;]*m")
	retryLog    = regexp.MustCompile(`retry\.attempt=(\d{1,3}) retry\.delay_ms=(\d{1,12}) retry\.layer="(\w+)"`)
)

// retryEvent returns the event for a retry that the CLI has announced. The CLI retries a 429 only if that states a wait.
func retryEvent(cause turnError) job.Event {
	stated := cause.status() == http.StatusTooManyRequests || cause.isRateLimit() && strings.Contains(cause.Details, "again in")
	return job.Event{Kind: job.EventRetry, Code: cause.code(), Text: cause.text(), DelayStated: stated}
}

// parseStatedWait returns a retry event if a line of the log tells of a longer wait than the CLI would choose itself.
// Such a wait can only be the API's.
func parseStatedWait(logLine string) (job.Event, bool) {
	match := retryLog.FindStringSubmatch(colourCodes.ReplaceAllString(logLine, ""))
	if match == nil {
		return job.Event{}, false
	}
	attempt, _ := strconv.Atoi(match[1]) // The pattern allows only digits.
	milliseconds, _ := strconv.ParseInt(match[2], 10, 64)
	layer := match[3]
	// The CLI's own backoff starts at 200 ms and doubles, with a tenth of jitter.
	longestOwnWait := 220 * math.Pow(2, float64(attempt-1))
	if float64(milliseconds) <= longestOwnWait {
		return job.Event{}, false
	}
	event := job.Event{
		Kind:        job.EventRetry,
		Code:        job.RateLimited,
		Text:        "the model API is limiting requests",
		Delay:       time.Duration(milliseconds) * time.Millisecond,
		DelayStated: true,
	}
	if layer == "http" { // This layer retries only the server's own errors.
		event.Code = job.ModelError
		event.Text = "the model API is unavailable"
	}
	return event, true
}
