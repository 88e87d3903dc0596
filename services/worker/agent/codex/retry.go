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

// The CLI announces why it retries a request, but only its log says how long it waits first.
const logFilter = "error,codex_otel.trace_safe[{retry.delay_ms}]=trace"

var (
	colourCodes = regexp.MustCompile("\x1b\\[[0-9;]*m")
	retryLog    = regexp.MustCompile(`retry\.attempt=(\d{1,3}) retry\.delay_ms=(\d{1,12}) retry\.layer="(\w+)"`)
)

// retryEvent is for a retry that the CLI has announced. It retries a 429 only if that states a wait.
func retryEvent(cause turnError) job.Event {
	stated := cause.status() == http.StatusTooManyRequests || cause.isRateLimit() && strings.Contains(cause.Details, "again in")
	return job.Event{Kind: job.EventRetry, Code: cause.code(), Text: cause.text(), Stated: stated}
}

// parseStatedWait finds a wait in a line of the log that is longer than the CLI would choose itself.
func parseStatedWait(logLine string) (job.Event, bool) {
	match := retryLog.FindStringSubmatch(colourCodes.ReplaceAllString(logLine, ""))
	if match == nil {
		return job.Event{}, false
	}
	attempt, _ := strconv.Atoi(match[1]) // the pattern allows only digits
	milliseconds, _ := strconv.ParseInt(match[2], 10, 64)
	// Its own backoff starts at 200 ms and doubles, with a tenth of jitter.
	if float64(milliseconds) <= 220*math.Pow(2, float64(attempt-1)) {
		return job.Event{}, false
	}
	event := job.Event{
		Kind: job.EventRetry, Code: job.RateLimited, Text: "the model API is limiting requests",
		Delay: time.Duration(milliseconds) * time.Millisecond, Stated: true,
	}
	if match[3] == "http" { // this layer retries only the server's own errors
		event.Code = job.ModelError
		event.Text = "the model API is unavailable"
	}
	return event, true
}
