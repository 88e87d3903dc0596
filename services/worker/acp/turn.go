package acp

import (
	"context"
	"encoding/json"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/jsonrpc"
)

// The protocol's error code for a missing login.
const authRequired = -32000

type turn struct {
	session   *session
	requestID int
	emit      func(job.Event)
	stopping  bool
	// answered says that the agent has said something since its last tool call.
	answered bool
	cut      bool
}

type toolCall struct {
	ID        string `json:"toolCallId"`
	Title     string `json:"title"`
	ToolKind  string `json:"kind"`
	Status    string `json:"status"`
	Locations []struct {
		Path string `json:"path"`
	} `json:"locations"`
}

// usage comes with the response or, from Qwen Code, with an update.
type usage struct{ InputTokens, OutputTokens, CachedReadTokens int64 }

type updateParams struct {
	Update struct {
		Kind    string `json:"sessionUpdate"`
		Content struct {
			Text string `json:"text"`
		} `json:"content"`
		Meta struct{ Usage usage } `json:"_meta"`
		toolCall
	} `json:"update"`
}

// follow reads until the response to the prompt. The protocol has no final message, so the
// result leaves the answer to be taken from the text events.
func (t *turn) follow(ctx context.Context) (agent.Result, error) {
	conn := &t.session.conn
	for {
		m, err := conn.Next(ctx)
		switch {
		case err != nil:
		case m.Answers(t.requestID):
			return t.onResponse(m)
		case m.Method == "session/update":
			t.onUpdate(m)
		case m.Method == "session/request_permission":
			err = conn.Reply(ctx, m, object{"outcome": t.decide(m)})
		case m.IsRequest():
			err = conn.Refuse(ctx, m)
		case m.Stderr != "" && t.session.quirks.retry != nil:
			if event, ok := t.session.quirks.retry(m.Stderr); ok {
				t.emit(event)
			}
		}
		if err != nil {
			return agent.Result{Model: t.session.model}, err
		}
	}
}

func (t *turn) onUpdate(m *jsonrpc.Message) {
	var p updateParams
	m.Decode(&p)
	if u := p.Update.Meta.Usage; u != (usage{}) {
		t.emit(job.Event{Kind: job.EventUsage, Usage: job.Usage{InputTokens: u.InputTokens, CachedTokens: u.CachedReadTokens, OutputTokens: u.OutputTokens}})
	}
	switch update := p.Update; update.Kind {
	case "agent_message_chunk":
		t.answered, t.cut = t.answered || update.Content.Text != "", t.cut || m.Cut
		t.emit(job.Event{Kind: job.EventText, Text: update.Content.Text})
	case "agent_thought_chunk":
		t.emit(job.Event{Kind: job.EventThought, Text: update.Content.Text})
	case "tool_call":
		t.onToolCall(update.toolCall)
		if t.session.quirks.shellRefuses && update.ToolKind == "execute" {
			t.deny(update.toolCall)
		}
	case "tool_call_update":
		if update.Status == "completed" || update.Status == "failed" {
			t.emit(job.Event{Kind: job.EventToolResult, CallID: update.ID, Failed: update.Status == "failed"})
		}
	}
}

func (t *turn) onToolCall(call toolCall) {
	t.answered = false
	t.emit(job.Event{Kind: job.EventToolCall, Tool: call.ToolKind, CallID: call.ID, Text: call.Title})
}

func (t *turn) deny(call toolCall) {
	t.emit(job.Event{Kind: job.EventDenial, Tool: call.ToolKind, CallID: call.ID, Text: call.Title})
	t.emit(job.Event{Kind: job.EventToolResult, CallID: call.ID, Failed: true})
}

// decide answers a request for permission. Such a call need have no update before it, nor,
// when it is refused, after it.
func (t *turn) decide(m *jsonrpc.Message) object {
	var p struct {
		ToolCall toolCall `json:"toolCall"`
		Options  []struct {
			ID   string `json:"optionId"`
			Kind string `json:"kind"`
		} `json:"options"`
	}
	m.Decode(&p)
	if t.stopping {
		return object{"outcome": "cancelled"}
	}
	t.onToolCall(p.ToolCall)
	wanted := "allow_once"
	if !allows(t.session.launch, p.ToolCall) {
		wanted = "reject_once"
		t.deny(p.ToolCall)
	}
	for _, option := range p.Options {
		if option.Kind == wanted {
			return object{"outcome": "selected", "optionId": option.ID}
		}
	}
	return object{"outcome": "cancelled"}
}

// allows never lets a command run that nothing confines, short of the full permission.
func allows(launch agent.Launch, call toolCall) bool {
	edits := slices.Contains([]string{"edit", "delete", "move"}, call.ToolKind)
	if edits && launch.Permission == job.Read {
		return false
	}
	isOperators := slices.ContainsFunc(slices.Collect(maps.Keys(launch.MCPServers)), func(server string) bool {
		return call.ToolKind == "other" && strings.HasPrefix(call.ID, "mcp_"+server+"_") // Gemini CLI's IDs start with the tool's name
	})
	if launch.Unrestricted() || call.ToolKind == "think" || isOperators {
		return true
	}
	for _, location := range call.Locations {
		if !inWorkspace(launch.Dir, location.Path) {
			return false
		}
	}
	return len(call.Locations) > 0 && (edits || call.ToolKind == "read" || call.ToolKind == "search")
}

// inWorkspace leaves out .git, whose hooks and settings the user's next git command would run.
func inWorkspace(dir, path string) bool {
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	path = config.RealPath(path)
	return config.Contains(dir, path) && !slices.Contains(strings.Split(strings.ToLower(filepath.ToSlash(path[len(dir):])), "/"), ".git")
}

func (t *turn) onResponse(m *jsonrpc.Message) (agent.Result, error) {
	result := agent.Result{Model: t.session.model, Cut: t.cut}
	if m.Error != nil {
		return result, job.Errorf(classify(m.Error), "%v", m.Error)
	}
	var response struct {
		StopReason string `json:"stopReason"`
		Usage      usage
		Meta       struct {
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
	t.emit(job.Event{Kind: job.EventUsage, Usage: job.Usage{
		InputTokens: quota.Tokens.Input + response.Usage.InputTokens + response.Usage.CachedReadTokens, CachedTokens: response.Usage.CachedReadTokens,
		OutputTokens: quota.Tokens.Output + response.Usage.OutputTokens,
	}})
	if len(quota.Models) > 0 {
		result.Model = quota.Models[0].Name
	}
	switch reason := response.StopReason; {
	case reason == "end_turn" && t.answered:
		return result, nil
	case reason == "end_turn":
		return result, job.Errorf(job.ModelError, "the model ended the turn with no answer, as it does when a safety filter blocks one")
	case reason == "max_tokens" && t.answered:
		result.Cut = true
		return result, nil
	case reason == "max_tokens":
		return result, job.Errorf(job.ModelError, "the conversation is too long for the model: shorten the prompt, or begin a new context")
	default:
		return result, job.Errorf(job.ModelError, "the agent stopped before its answer (%s)", reason)
	}
}

var refusedKey = regexp.MustCompile(`API key not valid|\b401\b`)

// classify reads a positive code as the model API's HTTP status, which is how Gemini CLI sends it.
func classify(failure *jsonrpc.Error) job.Code {
	switch {
	case failure.Code == authRequired, refusedKey.MatchString(failure.Error()):
		return job.AuthError
	case failure.Code > 0:
		return agent.CodeForStatus(failure.Code)
	}
	return job.CLIError
}
