package scripted

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// openAIError is a failure of the Responses API. An error with the status 200 is sent as an event in the stream.
type openAIError struct {
	status                     int
	kind, code, param, message string
}

const invalidRequest = "invalid_request_error"

var openAIErrors = map[string]openAIError{
	"per_minute": {429, "tokens", "rate_limit_exceeded", "",
		"Rate limit reached on tokens per min (TPM): Limit 500000, Used 490000, Requested 20000."},
	"over_per_minute": {429, "tokens", "rate_limit_exceeded", "",
		"Request too large on tokens per min (TPM): Limit 500000, Requested 600000. The input or output tokens must be reduced."},
	"insufficient_quota":  {429, "insufficient_quota", "insufficient_quota", "", "You exceeded your current quota."},
	"usage_limit_reached": {429, "usage_limit_reached", "", "", "The usage limit has been reached"},
	"overloaded":          {503, "service_unavailable_error", "server_is_overloaded", "", "Our servers are currently overloaded."},
	"invalid_api_key":     {401, invalidRequest, "invalid_api_key", "", "Incorrect API key provided."},
	"missing_scope":       {401, invalidRequest, "", "", "You have insufficient permissions. Missing scopes: api.model.read."},
	"model_not_found":     {404, invalidRequest, "model_not_found", "", "The model does not exist or you do not have access to it."},
	"too_long":            {200, invalidRequest, "context_length_exceeded", "input", "Your input exceeds the context window."},
	"invalid_prompt":      {200, invalidRequest, "invalid_prompt", "", "Invalid prompt: your prompt was flagged."},
	"cyber_policy":        {400, invalidRequest, "cyber_policy", "", "This request has been flagged for possible cybersecurity risk."},
	"invalid_content":     {400, invalidRequest, "invalid_value", "input", "Invalid 'input': the content cannot be processed."},
	"unpaired_call":       {400, invalidRequest, "", "input", "No tool output found for a tool call, or no call for an output."},
	"unsupported_effort":  {400, invalidRequest, "unsupported_value", "reasoning.effort", "Unsupported value for this model."},
}

// openAIErrorName returns the key in openAIErrors of the error that a request gets, or "" if none of them applies.
func openAIErrorName(request *Request, reply Reply) string {
	if rest, ok := reply.option("error"); ok {
		name, count, _ := strings.Cut(rest, " ")
		if times, err := strconv.Atoi(count); err != nil || request.Attempt < times {
			return name
		}
	}
	switch {
	case !supportsEffort(request.Model, request.Effort):
		return "unsupported_effort"
	case !decodeOpenAIRequest(request).callsMatchOutputs():
		return "unpaired_call"
	case reply.Limit > 0:
		return "too_long"
	case reply.Poisoned:
		return "invalid_content"
	case reply.Status == http.StatusTooManyRequests && reply.hasOption("plan"):
		return "usage_limit_reached"
	case reply.Status == http.StatusTooManyRequests:
		return "per_minute"
	case reply.Status == http.StatusServiceUnavailable, reply.Status == statusOverloaded:
		return "overloaded"
	case reply.Status == http.StatusUnauthorized:
		return "invalid_api_key"
	case reply.Blocked:
		return "invalid_prompt"
	}
	return ""
}

// supportsEffort reports whether a model accepts a reasoning effort, according to Codex's catalogue of models.
func supportsEffort(model, effort string) bool {
	supported := []string{"", "low", "medium", "high", "xhigh"}
	if !strings.HasPrefix(model, "gpt-5.5") {
		supported = append(supported, "max")
	}
	return !strings.HasPrefix(model, "gpt-") || slices.Contains(supported, effort)
}

// callsMatchOutputs reports whether each tool call has an output after it, and each output a call.
func (in openAIRequest) callsMatchOutputs() bool {
	awaitsOutput := map[string]bool{}
	for _, item := range in.Input {
		switch item.Type {
		case "function_call", "custom_tool_call":
			awaitsOutput[item.CallID] = true
		case "function_call_output", "custom_tool_call_output":
			if _, called := awaitsOutput[item.CallID]; !called {
				return false
			}
			awaitsOutput[item.CallID] = false
		}
	}
	for _, awaits := range awaitsOutput {
		if awaits {
			return false
		}
	}
	return true
}

func (openAI) errorBody(reply Reply) object {
	name, _ := reply.option(failedVerb)
	known := openAIErrors[name]
	failure := object{"message": cmp.Or(known.message, "scripted failure"), "type": known.kind, "code": nil, "param": nil}
	if known.code != "" {
		failure["code"] = known.code
	}
	if known.param != "" {
		failure["param"] = known.param
	}
	switch {
	case name == "per_minute" && reply.RetryAfter != "":
		failure["message"] = known.message + " Please try again in " + reply.RetryAfter + "s."
	case name == "usage_limit_reached":
		failure["plan_type"] = "plus"
		if seconds, err := strconv.Atoi(reply.RetryAfter); err == nil {
			failure["resets_at"] = time.Now().Unix() + int64(seconds)
			failure["resets_in_seconds"] = seconds
		}
	case name == "" && reply.Status < http.StatusInternalServerError:
		failure["type"] = invalidRequest
	case name == "":
		failure["type"] = "server_error"
	}
	return object{"error": failure}
}
