package claude

import (
	"errors"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// planLimit is the state of a subscription's windows, which the CLI reports when that changes.
type planLimit struct {
	Status string `json:"status"`
	// ResetsAt is in seconds since 1970.
	ResetsAt int64 `json:"resetsAt"`
}

// retryAfter returns the retry to make if a turn has ended because a window is used up.
// The CLI itself waits only for a window that is back within six hours.
func (l planLimit) retryAfter(ending error) (job.Event, bool) {
	failure, ok := errors.AsType[*job.Error](ending)
	if !ok || failure.Code != job.RateLimited || l.Status != "rejected" {
		return job.Event{}, false
	}
	return agent.RetryAtReset(time.Unix(l.ResetsAt, 0), failure.Detail)
}
