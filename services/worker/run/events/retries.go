package events

import (
	"math"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
)

// minAnswerTime is how much of a turn's time must be left after a wait, for the wait to be of use.
const minAnswerTime = 2 * time.Second

// minWaitElsewhere is the shortest wait for which it pays to stop a CLI and start another.
const minWaitElsewhere = 10 * time.Second

func isLongWait(retry job.Event) bool {
	return retry.Code == job.RateLimited && retry.DelayStated && retry.Delay >= minWaitElsewhere
}

// retryLimit decides when to end a turn whose model requests keep failing. Left alone, the CLIs retry for minutes,
// even with a wrong key.
type retryLimit struct {
	limit time.Duration
	clock Clock
	// since is the clock's time when the present run of failures began, if isFailing says that there is one.
	since     time.Duration
	isFailing bool
}

// reset is called at each sign that a request has succeeded.
func (r *retryLimit) reset() { r.isFailing = false }

// check takes an EventRetry, and returns an error if the turn is to end with it.
func (r *retryLimit) check(retry job.Event) error {
	if retry.Code == job.SchemaMismatch {
		return nil // This retry is the worker's own, and no request has failed.
	}
	if retry.DelayStated && retry.Code != job.AuthError {
		// The CLI may wait for as long as the API has asked, if the turn has the time.
		r.reset()
		if retry.Delay > 0 && retry.Delay+minAnswerTime > r.clock.Left() {
			return tryAgainLater(retry)
		}
		return nil
	}
	repeated := r.isFailing
	if !repeated {
		r.isFailing = true
		r.since = r.clock.Elapsed()
	}
	outOfTime := r.clock.Elapsed()-r.since+retry.Delay > r.limit
	switch {
	// The first refusal of a key is let pass, since it makes the CLIs refresh their login.
	case retry.Code == job.AuthError && (repeated || outOfTime):
		return job.Errorf(retry.Code, "%s: check the agent's key or login", retry.Text)
	case retry.Code == job.RateLimited && outOfTime && retry.Delay > 0:
		return tryAgainLater(retry)
	case outOfTime:
		return job.Errorf(retry.Code, "%s, and retrying did not help", retry.Text)
	}
	return nil
}

func tryAgainLater(retry job.Event) error {
	return job.Errorf(retry.Code, "%s: try again in %.0f s", retry.Text, math.Ceil(retry.Delay.Seconds()))
}
