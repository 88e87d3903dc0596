package codex

import (
	"testing"
	"time"
)

func TestAUsageLimitLastsUntilEachUsedUpWindowIsBack(t *testing.T) {
	window := func(percent float64, hours time.Duration) planWindow {
		return planWindow{UsedPercent: percent, ResetsAt: time.Now().Add(hours * time.Hour).Unix()}
	}
	for name, test := range map[string]struct {
		limits  planLimits
		failure string
		want    time.Duration
	}{
		"the short window":  {planLimits{window(100, 2), window(40, 70)}, `"usageLimitExceeded"`, 2 * time.Hour},
		"both windows":      {planLimits{window(100, 2), window(100, 70)}, `"usageLimitExceeded"`, 70 * time.Hour},
		"neither window":    {planLimits{window(90, 2), window(40, 70)}, `"usageLimitExceeded"`, 0},
		"a time that is up": {planLimits{Primary: window(100, -1)}, `"usageLimitExceeded"`, 0},
		"another failure":   {planLimits{Primary: window(100, 2)}, `"unauthorized"`, 0},
	} {
		retry, ok := test.limits.retryAfter(turnError{Info: []byte(test.failure)})
		if retry.Delay.Round(time.Minute) != test.want || ok != (test.want > 0) || ok != retry.DelayStated {
			t.Errorf("%s: the retry is %+v (%v), want a wait of %v", name, retry, ok, test.want)
		}
	}
}
