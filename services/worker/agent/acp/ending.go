package acp

import (
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/jsonrpc"
)

// The protocol's error code for a missing login.
const authRequired = -32000

// ending is an agent's response to a prompt. It has either a failure or a stopReason.
type ending struct {
	failure    *jsonrpc.Error
	stopReason string
	model      string
	usage      job.Usage
	// response is the model API's last, where the key proxy has seen it and the agent does not tell of it.
	response agent.ModelResponse
}

// usage is the protocol's.
type usage struct {
	InputTokens, CachedReadTokens, CachedWriteTokens int64
	OutputTokens, ThoughtTokens, TotalTokens         int64
}

// total counts cached tokens as input, and thoughts as output. Agents differ in whether they have
// done so already, which their own total shows.
func (u usage) total() job.Usage {
	total := job.Usage{InputTokens: u.InputTokens, CachedTokens: u.CachedReadTokens, OutputTokens: u.OutputTokens}
	if u.TotalTokens != u.InputTokens+u.OutputTokens {
		total.OutputTokens += u.ThoughtTokens
	}
	if u.TotalTokens != total.InputTokens+total.OutputTokens {
		total.InputTokens += u.CachedReadTokens + u.CachedWriteTokens
	}
	return total
}

func endingOf(m *jsonrpc.Message) ending {
	var response struct {
		StopReason string `json:"stopReason"`
		Usage      usage
		// Meta is Gemini CLI's.
		Meta struct {
			Quota struct {
				Tokens struct {
					Input  int64 `json:"input_tokens"`
					Output int64 `json:"output_tokens"`
				} `json:"token_count"`
				Models []struct {
					Name string `json:"model"`
				} `json:"model_usage"`
			} `json:"quota"`
		} `json:"_meta"`
	}
	_ = json.Unmarshal(m.Result, &response) // what does not fit is left empty
	quota := response.Meta.Quota
	end := ending{failure: m.Error, stopReason: response.StopReason}
	end.usage = cmp.Or(response.Usage.total(), job.Usage{InputTokens: quota.Tokens.Input, OutputTokens: quota.Tokens.Output})
	if len(quota.Models) > 0 {
		end.model = quota.Models[0].Name
	}
	return end
}

// result says what the turn came to. The protocol has no final message, so the answer is left to
// be taken from the text events.
func (t *turn) result(end ending) (agent.Result, error) {
	result := agent.Result{Model: cmp.Or(end.model, t.session.model), Cut: t.cut || end.response.Cut}
	switch reason := end.stopReason; {
	case end.failure != nil:
		var code job.Code
		code, result.Refused = classify(end.failure, end.response.Status)
		return result, job.Errorf(code, "%v", end.failure)
	case reason == "end_turn" && t.spoke:
		if status := end.response.Status; status >= http.StatusBadRequest {
			result.Notes = []string{"The agent reports no failure, but at its last request " + agent.DescribeStatus(status) + "."}
		}
		return result, nil
	case reason == "end_turn":
		return result, job.Errorf(job.ModelError, "the model ended the turn with no answer")
	case reason == "max_tokens" && t.answered:
		result.Cut = true
		return result, nil
	case reason == "max_tokens":
		result.Refused = true
		return result, job.Errorf(job.ModelError, "the conversation is too long for the model: shorten the prompt, or begin a new context")
	default:
		return result, job.Errorf(job.ModelError, "the agent stopped before its answer (%s)", reason)
	}
}

var (
	refusedKey = regexp.MustCompile(`API key not valid|API key expired|API_KEY_INVALID`)
	// Some APIs also answer 400 where they are not offered, or not paid for.
	refusedAccount = regexp.MustCompile(`FAILED_PRECONDITION|(?i:spend(ing)? cap|credit balance)`)
	// Qwen Code puts the status before the API's message.
	quotedStatus = regexp.MustCompile(`"details":"([45]\d\d) |\b(401)\b`)
)

// classify names a failure, and reports whether the API refused what the conversation holds.
// The status is that of the API's last response, or zero if that is not known.
func classify(failure *jsonrpc.Error, status int) (code job.Code, refused bool) {
	text := failure.Error()
	if failure.Code > 0 { // which is how Gemini CLI sends it
		status = failure.Code
	} else if match := quotedStatus.FindStringSubmatch(text); match != nil && status < http.StatusBadRequest {
		status, _ = strconv.Atoi(match[1] + match[2])
	}
	switch {
	case failure.Code == authRequired, refusedKey.MatchString(text):
		return job.AuthError, false
	case strings.Contains(text, "ENOSPC"):
		return job.StoreError, false
	case status >= http.StatusBadRequest:
		return agent.CodeForStatus(status), agent.RefusesContent(status) && !refusedAccount.MatchString(text)
	}
	return job.CLIError, false
}
