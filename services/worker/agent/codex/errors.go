package codex

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// turnError is why a model request or a turn failed.
type turnError struct {
	Message string `json:"message"`
	Details string `json:"additionalDetails"`
	// Info is a name, or an object with one name that holds an HTTP status.
	Info json.RawMessage `json:"codexErrorInfo"`
}

// apiError is the body of a 400, which the CLI passes on as it came.
type apiError struct {
	Error struct {
		Message string `json:"message"`
		Code    any    `json:"code"`
		Param   string `json:"param"`
	} `json:"error"`
	// Detail is how ChatGPT's backend puts it.
	Detail string `json:"detail"`
}

func (e turnError) is(names ...string) bool {
	return slices.Contains(names, strings.Trim(string(e.Info), `"`))
}

// status is zero if the CLI names none.
func (e turnError) status() int {
	var named map[string]struct {
		Status int `json:"httpStatusCode"`
	}
	_ = json.Unmarshal(e.Info, &named) // a plain name has none
	for _, info := range named {
		return info.Status
	}
	return 0
}

// body returns the API's own error if the message ends in one, and the CLI's words before it.
func (e turnError) body() (prefix string, body apiError, ok bool) {
	start := strings.Index(e.Message, "{")
	if start < 0 || !e.is("other") || strings.Contains(e.Message[:start], "stream disconnected") {
		return "", body, false
	}
	err := json.Unmarshal([]byte(e.Message[start:]), &body)
	return e.Message[:start], body, err == nil
}

func (e turnError) text() string {
	if strings.HasPrefix(e.Message, "Reconnecting") && e.Details != "" {
		return e.Details
	}
	prefix, body, ok := e.body()
	if message := cmp.Or(body.Error.Message, body.Detail); ok && message != "" {
		return prefix + message
	}
	return strings.TrimSpace(e.Message + " " + e.Details)
}

func (e turnError) code() job.Code {
	switch {
	case e.is("unauthorized"):
		return job.AuthError
	case e.isRateLimit(), e.is("usageLimitExceeded"),
		e.is("apiKeySpendLimitExceeded", "projectSpendLimitExceeded", "organizationSpendLimitExceeded"):
		return job.RateLimited
	case e.is("sandboxError"):
		return job.CLIError
	}
	return agent.CodeForStatus(e.status())
}

// isRateLimit is true of a limit that passes by itself, unlike a quota.
func (e turnError) isRateLimit() bool {
	return e.is("rateLimitExceeded") || e.status() == http.StatusTooManyRequests || strings.HasPrefix(e.Details, "rate limit exceeded")
}

// passes reports whether the same request may well succeed a little later.
func (e turnError) passes() bool {
	return e.isRateLimit() || e.is("serverOverloaded", "flexUnavailable")
}

func (e turnError) isContextFull() bool { return e.is("contextWindowExceeded") }

// isIncomplete reports whether the API ended a response early, for that reason.
func (e turnError) isIncomplete(reason string) bool {
	return strings.HasSuffix(e.text(), "Incomplete response returned, reason: "+reason)
}

// refusesContent reports whether the API would refuse again any request with the same history.
func (e turnError) refusesContent() bool {
	if _, body, ok := e.body(); ok {
		return !body.blamesSettings()
	}
	return e.isContextFull() || agent.RefusesContent(e.status()) || strings.HasPrefix(e.Message, "Invalid prompt") ||
		e.is("badRequest", "cyberPolicy", "bioPolicy", "misalignmentPolicyViolation", "inferenceHookDenied")
}

// blamesSettings reports whether the error is about the account, or a choice that the next turn can make anew.
func (a apiError) blamesSettings() bool {
	code, _ := a.Error.Code.(string)
	setting, _, _ := strings.Cut(a.Error.Param, ".")
	return slices.Contains([]string{"model", "reasoning", "text", "service_tier"}, setting) ||
		code == "model_not_found" || strings.HasPrefix(code, "billing") || strings.Contains(a.Detail, "model is not supported")
}
