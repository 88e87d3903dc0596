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
	// Detail is where ChatGPT's backend puts its message.
	Detail string `json:"detail"`
	// prefix is what the CLI has written before the body.
	prefix string
}

// is reports whether the CLI has given the error one of those names.
func (e turnError) is(names ...string) bool {
	return slices.Contains(names, strings.Trim(string(e.Info), `"`))
}

// status returns the HTTP status of the failed request, or zero if the CLI names none.
func (e turnError) status() int {
	var named map[string]struct {
		Status int `json:"httpStatusCode"`
	}
	_ = json.Unmarshal(e.Info, &named) // A plain name has no status.
	for _, info := range named {
		return info.Status
	}
	return 0
}

// apiBody returns the API's own error if the message ends in one, or else nil.
func (e turnError) apiBody() *apiError {
	prefix, rest, found := strings.Cut(e.Message, "{")
	if !found || !e.is("other") || strings.Contains(prefix, "stream disconnected") {
		return nil
	}
	body := apiError{prefix: prefix}
	if err := json.Unmarshal([]byte("{"+rest), &body); err != nil {
		return nil
	}
	return &body
}

// text puts the error in words, without JSON where that can be done.
func (e turnError) text() string {
	if strings.HasPrefix(e.Message, "Reconnecting") && e.Details != "" {
		return e.Details
	}
	if body := e.apiBody(); body != nil && body.message() != "" {
		return body.prefix + body.message()
	}
	return strings.TrimSpace(e.Message + " " + e.Details)
}

// asJobError returns the error of a turn that ends in this failure.
func (e turnError) asJobError() *job.Error {
	if e.isContextFull() { // The CLI's own words advise a new conversation, which is not needed.
		return job.Errorf(job.ModelError, "the request is too long for the model's context window")
	}
	return job.Errorf(e.code(), "%s", e.text())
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

// isRateLimit reports whether the error is a limit that soon ends by itself, unlike a quota.
func (e turnError) isRateLimit() bool {
	return e.is("rateLimitExceeded") || e.status() == http.StatusTooManyRequests || strings.HasPrefix(e.Details, "rate limit exceeded")
}

// isTransient reports whether the same request may well succeed a little later.
func (e turnError) isTransient() bool {
	return e.isRateLimit() || e.is("serverOverloaded", "flexUnavailable")
}

func (e turnError) isContextFull() bool { return e.is("contextWindowExceeded") }

// isIncomplete reports whether the API ended a response early, for that reason.
func (e turnError) isIncomplete(reason string) bool {
	return strings.HasSuffix(e.text(), "Incomplete response returned, reason: "+reason)
}

// refusesContent reports whether the API would refuse again any request with the same history.
func (e turnError) refusesContent() bool {
	if body := e.apiBody(); body != nil {
		return !body.blamesSettings()
	}
	return e.isContextFull() || agent.RefusesContent(e.status()) || strings.HasPrefix(e.Message, "Invalid prompt") ||
		e.is("badRequest", "cyberPolicy", "bioPolicy", "misalignmentPolicyViolation", "inferenceHookDenied")
}

func (a apiError) message() string { return cmp.Or(a.Error.Message, a.Detail) }

// blamesSettings reports whether the error is about the account, or a choice that the next turn can make anew.
func (a apiError) blamesSettings() bool {
	code, _ := a.Error.Code.(string)
	setting, _, _ := strings.Cut(a.Error.Param, ".")
	return slices.Contains([]string{"model", "reasoning", "text", "service_tier"}, setting) ||
		code == "model_not_found" || strings.HasPrefix(code, "billing") || strings.Contains(a.Detail, "model is not supported")
}
