package codex

import (
	"cmp"
	"context"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/jsonrpc"
)

type turn struct {
	session   *session
	requestID int
	// id is known once the CLI has said that the turn started.
	id       string
	emit     func(job.Event)
	result   agent.Result
	stopping bool
	// modelRequests counts the model's responses.
	modelRequests int
	// subjects says what each tool call is about, since a request for approval may not.
	subjects map[string]string
}

// params holds the fields that we read from any of the CLI's messages.
type params struct {
	TurnID  string `json:"turnId"`
	ItemID  string `json:"itemId"`
	Delta   string `json:"delta"`
	Command string `json:"command"`
	Reason  string `json:"reason"`
	Item    item   `json:"item"`
	Turn    struct {
		ID     string    `json:"id"`
		Status string    `json:"status"`
		Error  turnError `json:"error"`
	} `json:"turn"`
	TokenUsage struct {
		Last struct {
			Input  int64 `json:"inputTokens"`
			Cached int64 `json:"cachedInputTokens"`
			Output int64 `json:"outputTokens"`
		} `json:"last"`
	} `json:"tokenUsage"`
	Error     turnError `json:"error"`
	WillRetry bool      `json:"willRetry"`
}

type item struct {
	ID      string `json:"id"`
	Type    string `json:"type"`
	Status  string `json:"status"`
	Text    string `json:"text"`
	Command string `json:"command"`
	Tool    string `json:"tool"`
	Query   string `json:"query"`
	Path    string `json:"path"`
	Changes []struct {
		Path string `json:"path"`
	} `json:"changes"`
}

// toolName is empty for an item that is no tool call.
func (i item) toolName() string {
	return map[string]string{
		"commandExecution": "shell", "fileChange": "apply_patch", "webSearch": "web_search",
		"imageView": "view_image", "mcpToolCall": i.Tool, "dynamicToolCall": i.Tool,
	}[i.Type]
}

func (i item) subject() string {
	paths := make([]string, len(i.Changes))
	for n, change := range i.Changes {
		paths[n] = change.Path
	}
	return cmp.Or(i.Command, i.Query, i.Path, strings.Join(paths, ", "))
}

// follow reads until the turn's end.
func (t *turn) follow(ctx context.Context) (agent.Result, error) {
	for {
		m, err := t.session.conn.Next(ctx)
		if err != nil {
			return t.result, err
		}
		var p params
		m.Decode(&p)
		switch {
		case m.Answers(t.requestID) && m.Error != nil:
			return t.result, job.Errorf(job.CLIError, "%v", m.Error)
		case m.Stderr != "":
			if event, ok := parseRateLimit(m.Stderr); ok {
				t.emit(event)
			}
		case m.IsRequest():
			err = t.decline(ctx, m, &p)
		case m.Method == "turn/started" && t.id == "":
			t.id = p.Turn.ID
			err = t.interrupt(ctx)
		case m.Method == "turn/completed" && (p.Turn.ID == t.id || t.id == ""):
			// A command that the sandbox stops at once has no item, but a second request follows it.
			t.result.HiddenTools = t.modelRequests != 1
			return t.result, outcome(p.Turn.Status, p.Turn.Error)
		case p.TurnID == t.id && t.id != "": // a resumed thread repeats its last usage
			t.onNotification(m, &p)
		}
		if err != nil {
			return t.result, err
		}
	}
}

// interrupt does nothing until the turn has started, since the CLI would refuse it until then.
func (t *turn) interrupt(ctx context.Context) (err error) {
	if t.stopping && t.id != "" {
		_, err = t.session.conn.Request(ctx, "turn/interrupt", object{"threadId": t.session.id, "turnId": t.id})
	}
	return err
}

func (t *turn) onNotification(m *jsonrpc.Message, p *params) {
	switch tool := p.Item.toolName(); {
	case m.Method == "item/agentMessage/delta":
		t.emit(job.Event{Kind: job.EventText, Text: p.Delta})
	case m.Method == "item/reasoning/summaryTextDelta", m.Method == "item/started" && p.Item.Type == "reasoning":
		t.emit(job.Event{Kind: job.EventThought, Text: p.Delta})
	case m.Method == "item/started" && tool != "":
		t.subjects[p.Item.ID] = p.Item.subject()
		t.emit(job.Event{Kind: job.EventToolCall, Tool: tool, CallID: p.Item.ID, Text: p.Item.subject()})
	case m.Method == "item/completed" && tool != "":
		delete(t.subjects, p.Item.ID)
		t.emit(job.Event{Kind: job.EventToolResult, CallID: p.Item.ID, Failed: p.Item.Status == "failed" || p.Item.Status == "declined"})
	case m.Method == "item/completed" && p.Item.Type == "agentMessage":
		t.result.Answer, t.result.Cut = p.Item.Text, m.Cut
	case m.Method == "thread/tokenUsage/updated":
		t.modelRequests++
		last := p.TokenUsage.Last
		t.emit(job.Event{Kind: job.EventUsage, Usage: job.Usage{InputTokens: last.Input, CachedTokens: last.Cached, OutputTokens: last.Output}})
	case m.Method == "error" && p.WillRetry:
		t.emit(job.Event{Kind: job.EventRetry, Code: p.Error.code(), Text: p.Error.text()})
	}
}

// decline refuses whatever the CLI asks for: it asks only for what lies beyond the turn's permission.
func (t *turn) decline(ctx context.Context, request *jsonrpc.Message, p *params) error {
	conn := &t.session.conn
	deny := func(tool string, reply object) error {
		t.emit(job.Event{Kind: job.EventDenial, Tool: tool, CallID: p.ItemID, Text: cmp.Or(p.Command, t.subjects[p.ItemID], p.Reason)})
		return conn.Reply(ctx, request, reply)
	}
	switch request.Method {
	case "item/commandExecution/requestApproval":
		return deny("shell", object{"decision": "decline"})
	case "item/fileChange/requestApproval":
		return deny("apply_patch", object{"decision": "decline"})
	case "item/permissions/requestApproval":
		return deny("request_permissions", object{"permissions": object{}})
	case "item/tool/requestUserInput":
		return conn.Reply(ctx, request, object{"answers": object{}})
	case "mcpServer/elicitation/request":
		return conn.Reply(ctx, request, object{"action": "decline"})
	}
	return conn.Refuse(ctx, request)
}
