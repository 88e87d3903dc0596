package acp

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/jsonrpc"
)

const brokenOff = "the model's answer broke off"

type turn struct {
	session   *session
	requestID int
	emit      func(job.Event)
	stopping  bool
	// running holds the IDs of the calls that have begun and not ended.
	running map[string]bool
	// textBytes is how much text the agent has sent.
	textBytes int
	// spoke says that the agent has sent more than white space, and answered that it has since its last tool call.
	spoke, answered bool
	// cut says that a line with text was too long.
	cut bool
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

type updateParams struct {
	Update struct {
		Kind    string `json:"sessionUpdate"`
		Content struct {
			Text string `json:"text"`
		} `json:"content"`
		Meta struct {
			// Usage is Qwen Code's, for one model request.
			Usage usage
			// Reset is Gemini CLI's, on the first text of a reply that replaces a broken one.
			Reset bool
		} `json:"_meta"`
		toolCall
	} `json:"update"`
}

// prompt sends a prompt and follows it to its end.
func (t *turn) prompt(ctx context.Context, text string) (end ending, err error) {
	params := object{"sessionId": t.session.id, "prompt": []object{{"type": "text", "text": text}}}
	t.requestID, err = t.session.conn.Request(ctx, "session/prompt", params)
	if err != nil {
		return end, err
	}
	return t.follow(ctx)
}

// follow reads until the response to the prompt.
func (t *turn) follow(ctx context.Context) (ending, error) {
	conn := &t.session.conn
	for {
		m, err := conn.Next(ctx)
		switch {
		case err != nil:
		case m.Answers(t.requestID):
			return endingOf(m), nil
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
			return ending{}, err
		}
	}
}

func (t *turn) count(usage job.Usage) {
	if usage != (job.Usage{}) {
		t.emit(job.Event{Kind: job.EventUsage, Usage: usage})
	}
}

func (t *turn) onUpdate(m *jsonrpc.Message) {
	var p updateParams
	m.Decode(&p)
	update := p.Update
	text := update.Content.Text
	t.count(update.Meta.Usage.total())
	switch update.Kind {
	case "agent_message_chunk":
		if update.Meta.Reset && t.answered {
			t.emit(job.Event{Kind: job.EventRetry, Code: job.ModelError, Text: brokenOff})
		}
		t.textBytes += len(text)
		t.answered = t.answered || strings.TrimSpace(text) != ""
		t.spoke = t.spoke || t.answered
		t.cut = t.cut || m.Cut
		t.emit(job.Event{Kind: job.EventText, Text: text})
	case "agent_thought_chunk":
		if notice := t.session.quirks.retryNotice; notice == nil || !notice.MatchString(text) {
			t.emit(job.Event{Kind: job.EventThought, Text: text})
		}
	case "tool_call":
		t.beginCall(update.toolCall)
		// A call that is pending will come to us for permission.
		if t.session.quirks.shellRefuses && update.ToolKind == "execute" && update.Status != "pending" {
			t.deny(update.toolCall)
		}
		fallthrough
	case "tool_call_update":
		if update.Status == "completed" || update.Status == "failed" {
			t.endCall(update.ID, update.Status == "failed")
		}
	}
}

// beginCall reports a call once, though an agent may announce it and then ask for permission.
func (t *turn) beginCall(call toolCall) {
	t.answered = false
	if !t.running[call.ID] {
		t.running[call.ID] = true
		t.emit(job.Event{Kind: job.EventToolCall, Tool: call.ToolKind, CallID: call.ID, Text: call.Title})
	}
}

func (t *turn) endCall(id string, failed bool) {
	if t.running[id] {
		delete(t.running, id)
		t.emit(job.Event{Kind: job.EventToolResult, CallID: id, Failed: failed})
	}
}

func (t *turn) deny(call toolCall) {
	t.emit(job.Event{Kind: job.EventDenial, Tool: call.ToolKind, CallID: call.ID, Text: call.Title})
	t.endCall(call.ID, true)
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
	t.beginCall(p.ToolCall)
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
