package codex

import (
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// planLimits is the state of a subscription's windows. The CLI reports it after each response, and before it gives up on a usage limit.
type planLimits struct {
	Primary   planWindow `json:"primary"`
	Secondary planWindow `json:"secondary"`
}

type planWindow struct {
	UsedPercent float64 `json:"usedPercent"`
	// ResetsAt is in seconds since 1970.
	ResetsAt int64 `json:"resetsAt"`
}

// retryAfter returns the retry to make if an attempt has failed because a window is used up. If both are, the later one counts.
func (l planLimits) retryAfter(failure turnError) (job.Event, bool) {
	if !failure.is("usageLimitExceeded") {
		return job.Event{}, false
	}
	var reset int64
	for _, window := range []planWindow{l.Primary, l.Secondary} {
		if window.UsedPercent >= 100 {
			reset = max(reset, window.ResetsAt)
		}
	}
	return agent.RetryAtReset(time.Unix(reset, 0), failure.text())
}
