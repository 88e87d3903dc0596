package claude

import (
	"regexp"
	"slices"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

func classify(errorName string, status int) job.Code {
	switch errorName {
	case "authentication_failed":
		return job.AuthError
	case "rate_limit":
		return job.RateLimited
	}
	return agent.CodeForStatus(status)
}

// The API also answers 400 for the account's state. And whatever stops a compaction, the CLI reports
// a prompt that is too long, with the cause in words alone.
var notAboutContent = regexp.MustCompile(`(?i)credit balance|usage limit|organization has been disabled` +
	`|API Error: (40[1-4]|429|5\d\d)\b|failed to authenticate|/login`)

// isRefusedForGood reports whether a result's failure lies in what the conversation holds.
func isRefusedForGood(result *message, errorName string) bool {
	if !slices.Contains([]string{"invalid_request", "unknown", ""}, errorName) || notAboutContent.MatchString(result.Result) {
		return false
	}
	overLimit := []string{"prompt_too_long", "blocking_limit", "rapid_refill_breaker", "image_error"}
	return slices.Contains(overLimit, result.TerminalReason) || result.StopReason == "refusal" || agent.RefusesContent(result.Status)
}

// gatewayAdvice names the host in ANTHROPIC_BASE_URL, which misleads when that is the key proxy.
var gatewayAdvice = regexp.MustCompile(` If it persists, check your inference gateway \([^)]*\)\.`)
