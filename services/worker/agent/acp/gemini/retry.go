package gemini

import (
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/acp"
	"github.com/agentshim/agentshim/services/worker/agent/jsonrpc"
)

var (
	retryAttempt = regexp.MustCompile(`\[WARN\] Attempt (\d+) failed(?: with (?:status )?(\d{3}))?.*Retrying with backoff`)
	// A quota message may span lines, of which only the last gives the delay.
	retryDelay = regexp.MustCompile(`Retrying after (\d+)ms\.\.\.$`)
	// From version 0.72, the CLI also announces its retries in updates that look like the model's thoughts.
	retryNotice = regexp.MustCompile(`^(\[Retry \d+/\d+\] |_\[Stream interrupted)`)
)

// parseRetry recognises a retry that the CLI makes itself, in a line of its debug log. Every version logs these.
func parseRetry(line string) (job.Event, bool) {
	if match := retryDelay.FindStringSubmatch(line); match != nil {
		delay, _ := time.ParseDuration(match[1] + "ms")
		return rateLimitEvent(delay), true
	}
	match := retryAttempt.FindStringSubmatch(line)
	if match == nil {
		return job.Event{}, false
	}
	attempt, _ := strconv.Atoi(match[1])
	status, _ := strconv.Atoi(match[2]) // zero if no response came
	return job.Event{
		Kind:  job.EventRetry,
		Code:  agent.CodeForStatus(status),
		Text:  agent.DescribeStatus(status),
		Delay: backoff(attempt),
	}, true
}

// backoff returns how long the CLI waits after a failed attempt, before jitter.
func backoff(attempt int) time.Duration {
	doublings := min(max(attempt-1, 0), 3)
	return min(5*time.Second<<doublings, 30*time.Second)
}

// maxDrops is how many lost connections one turn survives.
const maxDrops = 3

// retrier decides on the retries that we make ourselves in one turn. The CLI gives up on two
// failures that pass with time: a rate limit with a known end, and a lost connection.
type retrier struct {
	drops int
}

// next returns the retry to make after a prompt's failure, which may be nil.
func (r *retrier) next(failure *jsonrpc.Error) (job.Event, bool) {
	if failure == nil {
		return job.Event{}, false
	}
	if delay, stated := statedWait(failure); stated {
		return rateLimitEvent(delay), true
	}
	if failure.Code == http.StatusTooManyRequests && strings.Contains(failure.Message, "exhausted your daily quota") {
		return agent.RetryAtReset(nextQuotaDay(time.Now()), failure.Message)
	}
	// This is Node's message for a connection that was lost in the middle of a response.
	if failure.Message != "terminated" || r.drops == maxDrops {
		return job.Event{}, false
	}
	r.drops++
	delay := time.Duration(r.drops) * time.Second
	return job.Event{Kind: job.EventRetry, Code: job.ModelError, Text: acp.AnswerBrokeOff, Delay: delay}, true
}

var (
	statedDelay = regexp.MustCompile(`(?:Suggested retry after|Please retry in|quota will reset after) ([\d.hm]+s)`)
	// A key with no quota at all for a model is also told to retry.
	noQuota = regexp.MustCompile(`limit: 0(?:[^\d.]|$)`)
)

// statedWait returns how long the API asked us to wait, if a rate limit is why the prompt failed.
func statedWait(failure *jsonrpc.Error) (time.Duration, bool) {
	if failure.Code != http.StatusTooManyRequests || noQuota.MatchString(failure.Message) {
		return 0, false
	}
	match := statedDelay.FindStringSubmatch(failure.Message)
	if match == nil {
		return 0, false
	}
	delay, err := time.ParseDuration(match[1])
	return max(delay, time.Second), err == nil
}

// nextQuotaDay returns when a daily quota is back. Google documents that as midnight Pacific time, whatever wait its error asks for.
func nextQuotaDay(now time.Time) time.Time {
	pacific, err := time.LoadLocation("America/Los_Angeles")
	if err != nil {
		pacific = time.FixedZone("PST", -8*60*60) // This machine has no time zones. In summer, the wait is then an hour too long.
	}
	year, month, day := now.In(pacific).Date()
	// The extra minute keeps a request that comes just too early from costing a whole day.
	return time.Date(year, month, day+1, 0, 1, 0, 0, pacific)
}

func rateLimitEvent(delay time.Duration) job.Event {
	text := agent.DescribeStatus(http.StatusTooManyRequests)
	return job.Event{Kind: job.EventRetry, Code: job.RateLimited, Text: text, Delay: delay, DelayStated: true}
}
