package acp

import (
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/jsonrpc"
)

// codeAuthRequired is the protocol's error code for a missing login.
const codeAuthRequired = -32000

// Response is an agent's response to a prompt. It has either a Failure or a StopReason.
type Response struct {
	Failure    *jsonrpc.Error
	StopReason sdk.StopReason
	// Model and Usage are empty if the agent did not report them.
	Model string
	Usage job.Usage
}

// decodeResponse leaves empty whatever does not fit.
func decodeResponse(message *jsonrpc.Message) Response {
	var wire sdk.PromptResponse
	_ = json.Unmarshal(message.Result, &wire)
	// sdk.PromptResponse drops a usage that lacks one of its counts, so the usage is read by itself.
	var counted struct {
		Usage sdk.Usage `json:"usage"`
	}
	_ = json.Unmarshal(message.Result, &counted)
	quotaUsage, model := readQuota(wire.Meta)
	return Response{
		Failure:    message.Error,
		StopReason: wire.StopReason,
		Model:      model,
		Usage:      cmp.Or(totalUsage(counted.Usage), quotaUsage),
	}
}

// totalUsage counts cached tokens as input, and thoughts as output. Agents differ in whether they
// have done so already, which their own total shows.
func totalUsage(u sdk.Usage) job.Usage {
	total := job.Usage{InputTokens: u.InputTokens, CachedTokens: orZero(u.CachedReadTokens), OutputTokens: u.OutputTokens}
	if u.TotalTokens != u.InputTokens+u.OutputTokens {
		total.OutputTokens += orZero(u.ThoughtTokens)
	}
	if u.TotalTokens != total.InputTokens+total.OutputTokens {
		total.InputTokens += orZero(u.CachedReadTokens) + orZero(u.CachedWriteTokens)
	}
	return total
}

func orZero(count *int64) int64 {
	if count == nil {
		return 0
	}
	return *count
}

// Result judges the turn by its last response. The protocol has no final message, so the worker
// takes the answer from the text events. lastAPI is what the key proxy saw of the model API's last
// response, which some agents keep to themselves. It may be the zero value.
func (t *Turn) Result(response Response, lastAPI agent.ModelResponse) (agent.Result, error) {
	text := t.events.text
	result := agent.Result{Model: cmp.Or(response.Model, t.Model()), Cut: text.cut || lastAPI.Cut}
	if response.Failure != nil {
		code, refused := classify(response.Failure, lastAPI.Status)
		result.Refused = refused
		return result, job.Errorf(code, "%v", response.Failure)
	}
	switch response.StopReason {
	case sdk.StopReasonEndTurn:
		if !text.spoke {
			return result, job.Errorf(job.ModelError, "the model ended the turn with no answer")
		}
		if lastAPI.Status >= http.StatusBadRequest {
			result.Note("The agent reports no failure, but at its last request " + agent.DescribeStatus(lastAPI.Status) + ".")
		}
		return result, nil
	case sdk.StopReasonMaxTokens:
		if !text.answered {
			result.Refused = true
			return result, job.Errorf(job.ModelError,
				"the conversation is too long for the model: shorten the prompt, or begin a new context")
		}
		result.Cut = true
		return result, nil
	default:
		return result, job.Errorf(job.ModelError, "the agent stopped before its answer (%s)", response.StopReason)
	}
}

var (
	refusedKey = regexp.MustCompile(`API key not valid|API key expired|API_KEY_INVALID`)
	// Some APIs also answer 400 in a region where they are not offered, or when they are not paid for.
	refusedAccount = regexp.MustCompile(`FAILED_PRECONDITION|(?i:spend(ing)? cap|credit balance)`)
	// Qwen Code puts the status before the API's message.
	quotedStatus = regexp.MustCompile(`"details":"([45]\d\d) |\b(401)\b`)
)

// classify returns a failure's error code, and whether the API refused what the conversation holds.
// seenStatus is the HTTP status of the API's last response, or zero if that is not known.
func classify(failure *jsonrpc.Error, seenStatus int) (code job.Code, refused bool) {
	text := failure.Error()
	status := httpStatus(failure, seenStatus)
	switch {
	case failure.Code == codeAuthRequired, refusedKey.MatchString(text):
		return job.AuthError, false
	case strings.Contains(text, "ENOSPC"):
		return job.StoreError, false
	case status >= http.StatusBadRequest:
		return agent.CodeForStatus(status), agent.RefusesContent(status) && !refusedAccount.MatchString(text)
	}
	return job.CLIError, false
}

// httpStatus finds the model API's status behind a failure, from the most reliable source that has one.
func httpStatus(failure *jsonrpc.Error, seenStatus int) int {
	if failure.Code > 0 {
		return failure.Code // Gemini CLI sends the status as the error's code
	}
	match := quotedStatus.FindStringSubmatch(failure.Error())
	if match == nil || seenStatus >= http.StatusBadRequest {
		return seenStatus
	}
	status, _ := strconv.Atoi(match[1] + match[2]) // only one of the groups has matched
	return status
}
