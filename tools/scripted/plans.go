package scripted

import (
	"fmt"
	"net/http"
	"strconv"
	"time"
)

// This file has what each vendor sends when a subscription's allowance is used up.

const (
	shortWindow = 5 * time.Hour
	longWindow  = 7 * 24 * time.Hour
)

// planWait returns how long it is until the allowance is back, if the reply is a 429 under [[plan]].
func (r Reply) planWait() (time.Duration, bool) {
	seconds, err := strconv.Atoi(r.RetryAfter)
	return time.Duration(seconds) * time.Second, err == nil && r.Status == http.StatusTooManyRequests && r.hasOption("plan")
}

// window is one of a subscription's two windows.
type window struct {
	isUsedUp bool
	percent  int
	resetsIn time.Duration
}

func (w window) resetsAt() string { return fmt.Sprint(time.Now().Add(w.resetsIn).Unix()) }

// windowsFor returns windows of which the shortest that can explain the wait is used up.
func windowsFor(wait time.Duration) (short, long window) {
	usedUp := window{isUsedUp: true, percent: 100, resetsIn: wait}
	if wait <= shortWindow {
		return usedUp, window{percent: 40, resetsIn: longWindow / 2}
	}
	return window{percent: 40, resetsIn: shortWindow / 2}, usedUp
}

func setClaudePlanHeaders(header http.Header, wait time.Duration) {
	const prefix = "Anthropic-Ratelimit-Unified-"
	header.Set("Request-Id", newID("req_"))
	header.Set("X-Should-Retry", "true")
	header.Set(prefix+"Status", "rejected")
	header.Set(prefix+"Overage-Status", "rejected")
	header.Set(prefix+"Overage-Disabled-Reason", "org_level_disabled")
	describe := func(name, claim string, w window) {
		header.Set(prefix+name+"-Status", "allowed")
		header.Set(prefix+name+"-Utilization", fmt.Sprint(float64(w.percent)/100))
		header.Set(prefix+name+"-Reset", w.resetsAt())
		if w.isUsedUp {
			header.Set(prefix+name+"-Status", "rejected")
			header.Set(prefix+"Representative-Claim", claim)
			header.Set(prefix+"Reset", w.resetsAt())
		}
	}
	short, long := windowsFor(wait)
	describe("5h", "five_hour", short)
	describe("7d", "seven_day", long)
}

func setCodexPlanHeaders(header http.Header, wait time.Duration) {
	header.Del("Retry-After")
	header.Set("X-Codex-Active-Limit", "codex")
	header.Set("X-Codex-Plan-Type", "plus")
	describe := func(prefix string, length time.Duration, w window) {
		header.Set(prefix+"Used-Percent", fmt.Sprint(w.percent))
		header.Set(prefix+"Window-Minutes", fmt.Sprint(length.Minutes()))
		header.Set(prefix+"Reset-After-Seconds", fmt.Sprint(int(w.resetsIn.Seconds())))
		header.Set(prefix+"Reset-At", w.resetsAt())
	}
	short, long := windowsFor(wait)
	describe("X-Codex-Primary-", shortWindow, short)
	describe("X-Codex-Secondary-", longWindow, long)
}

// addGooglePlanQuota turns an error into that of Code Assist, which serves those who log in with a Google account.
func addGooglePlanQuota(failure object, wait time.Duration) {
	failure["message"] = fmt.Sprintf("You have exhausted your capacity on this model. Your quota will reset after %v.", wait)
	failure["details"] = []object{
		{"@type": googleRPC + "ErrorInfo", "reason": "QUOTA_EXHAUSTED", "domain": "cloudcode-pa.googleapis.com"},
		{"@type": googleRPC + "RetryInfo", "retryDelay": fmt.Sprintf("%.0fs", wait.Seconds())},
	}
}
