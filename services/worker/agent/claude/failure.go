package claude

import (
	"regexp"
	"slices"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// codeFor classifies a failure of the API by the CLI's name for it, or else by its HTTP status.
func codeFor(errorName string, status int) job.Code {
	switch errorName {
	case "authentication_failed":
		return job.AuthError
	case "rate_limit":
		return job.RateLimited
	}
	return agent.CodeForStatus(status)
}

// notAboutContent matches the failures that only look like refusals of the conversation's content.
// The API also answers 400 for the state of the account. And whatever stops a compaction, the CLI
// reports a prompt that is too long, and gives the real cause only in its text.
var notAboutContent = regexp.MustCompile(`(?i)credit balance|usage limit|organization has been disabled` +
	`|API Error: (40[1-4]|429|5\d\d)\b|failed to authenticate|/login`)

// isRefusedForGood reports whether a result's failure lies in what the conversation holds, so that it would happen again.
func isRefusedForGood(result *message, errorName string) bool {
	mayBeAboutContent := errorName == "invalid_request" || errorName == "unknown" || errorName == ""
	if !mayBeAboutContent || notAboutContent.MatchString(result.Result) {
		return false
	}
	overLimit := []string{"prompt_too_long", "blocking_limit", "rapid_refill_breaker", "image_error"}
	return slices.Contains(overLimit, result.TerminalReason) || result.StopReason == "refusal" || agent.RefusesContent(result.Status)
}

var gatewayAdvice = regexp.MustCompile(` If it persists, check your inference gateway \([^)]*\)\.`)

// withoutGatewayAdvice removes the CLI's advice to check the host in ANTHROPIC_BASE_URL, which misleads when that is the key proxy.
func withoutGatewayAdvice(failure string) string { return gatewayAdvice.ReplaceAllString(failure, "") }
