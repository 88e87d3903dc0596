package gemini

import (
	"testing"
	"time"

	"github.com/agentshim/agentshim/services/worker/agent/jsonrpc"
)

func TestOnlyAWaitThatCanHelpIsTaken(t *testing.T) {
	for message, want := range map[string]time.Duration{
		"limit: 25\nPlease retry in 49.5s.\nSuggested retry after 49s.": 49500 * time.Millisecond,
		"Your quota will reset after 1h2m3s.":                           time.Hour + 2*time.Minute + 3*time.Second,
		"Please retry in 5ms.":                                          time.Second,
		"limit: 0\nPlease retry in 49.5s.":                              0,
	} {
		retry, ok := new(retrier).next(&jsonrpc.Error{Code: 429, Message: message})
		if retry.Delay != want || ok != (want > 0) {
			t.Errorf("for %q the wait is %v (%v), want %v", message, retry.Delay, ok, want)
		}
	}
}

func TestADailyQuotaIsBackAtMidnightPacificTime(t *testing.T) {
	for now, want := range map[string]string{
		"2027-01-04T07:59:00Z": "2027-01-04T08:01:00Z",
		"2027-01-04T17:00:00Z": "2027-01-05T08:01:00Z",
		"2027-01-31T23:00:00Z": "2027-02-01T08:01:00Z",
	} {
		at, _ := time.Parse(time.RFC3339, now)
		if got := nextQuotaDay(at).UTC().Format(time.RFC3339); got != want {
			t.Errorf("at %s the quota is back at %s, want %s", now, got, want)
		}
	}
}

func TestALostConnectionIsRetriedThreeTimes(t *testing.T) {
	var retries retrier
	for i, want := range []time.Duration{time.Second, 2 * time.Second, 3 * time.Second, 0} {
		retry, ok := retries.next(&jsonrpc.Error{Code: 500, Message: "terminated"})
		if retry.Delay != want || ok != (want > 0) {
			t.Errorf("after loss %d the wait is %v (%v), want %v", i+1, retry.Delay, ok, want)
		}
	}
}
