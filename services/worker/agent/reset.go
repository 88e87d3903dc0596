package agent

import (
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
)

// ContinuePrompt follows a failed model request, if the CLI has kept the turn's work so far.
const ContinuePrompt = "[System: A failure of the model API held up this turn, and has now passed. Go on with the task.]"

// resetMargin covers a reset that is given in whole seconds, and a clock that is slightly ahead of the API's.
const resetMargin = 2 * time.Second

// RetryAtReset returns the retry for a rate limit that ends at that time. There is none if the time has passed,
// since an API that keeps naming such a time would be asked without end.
func RetryAtReset(reset time.Time, cause string) (job.Event, bool) {
	delay := time.Until(reset.Add(resetMargin))
	if delay <= 0 {
		return job.Event{}, false
	}
	text := strings.TrimSuffix(cause, ".")
	return job.Event{Kind: job.EventRetry, Code: job.RateLimited, Text: text, Delay: delay, DelayStated: true}, true
}
