package acp

import (
	"encoding/json"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/agentshim/agentshim/pkg/job"
)

// This file has what particular agents add to the protocol. It is read from every agent, because a
// Program may be one of them or a fork of one. A missing or malformed extension reads as empty.

// SessionContextTag starts the message with which Gemini CLI opens every history. That message has
// the user's role, but it is no prompt.
const SessionContextTag = "<session_context>"

// methodSetModel chooses a session's model. Agents implement it, though the SDK's schema does not have it.
const methodSetModel = "session/set_model"

type setModelRequest struct {
	SessionID sdk.SessionId `json:"sessionId"`
	ModelID   string        `json:"modelId"`
}

// currentModel reads the model from the result of session/new or session/load. It goes with methodSetModel.
func currentModel(result json.RawMessage) string {
	var session struct {
		Models struct {
			Current string `json:"currentModelId"`
		} `json:"models"`
	}
	_ = json.Unmarshal(result, &session)
	return session.Models.Current
}

// requestUsage reads the usage of one model request, which Qwen Code adds to an update.
func requestUsage(meta sdk.Meta) job.Usage {
	var usage sdk.Usage
	_ = meta.Get("usage", &usage)
	return totalUsage(usage)
}

// restartsAnswer reads the mark that Gemini CLI puts on the first text of a reply that replaces a broken one.
func restartsAnswer(meta sdk.Meta) bool {
	var reset bool
	_ = meta.Get("reset", &reset)
	return reset
}

// readQuota reads the usage and the model that Gemini CLI adds to a prompt's response.
func readQuota(meta sdk.Meta) (usage job.Usage, model string) {
	var quota struct {
		Tokens struct {
			Input  int64 `json:"input_tokens"`
			Output int64 `json:"output_tokens"`
		} `json:"token_count"`
		Models []struct {
			Name string `json:"model"`
		} `json:"model_usage"`
	}
	_ = meta.Get("quota", &quota)
	if len(quota.Models) > 0 {
		model = quota.Models[0].Name
	}
	return job.Usage{InputTokens: quota.Tokens.Input, OutputTokens: quota.Tokens.Output}, model
}

// callsMCPServer reports whether a call is to a tool of that server. Gemini CLI starts a call's ID with the tool's name.
func callsMCPServer(call toolCall, server string) bool {
	return call.is(sdk.ToolKindOther) && strings.HasPrefix(call.ID, "mcp_"+server+"_")
}
