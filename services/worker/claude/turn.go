package claude

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

type turn struct {
	session *session
	id      string
	emit    func(job.Event)
	result  agent.Result
	// errorName is the CLI's code for the API failure that is ending the turn.
	errorName string
	denied    map[string]bool
}

// follow reads until the turn's result.
func (t *turn) follow(ctx context.Context) (agent.Result, error) {
	for {
		m, err := t.session.next(ctx)
		if err != nil {
			return t.result, err
		}
		switch m.Type {
		case "system":
			t.onSystem(m)
		case "stream_event":
			t.onDelta(m)
		case "assistant", "user":
			t.onMessage(m)
		case "control_request":
			if err := t.answer(ctx, m); err != nil {
				return t.result, err
			}
		case "result":
			if m.PromptID == t.id || m.PromptID == "" && m.IsError { // the CLI also starts turns of its own
				err := t.onResult(m)
				return t.result, err
			}
		}
	}
}

func (t *turn) onSystem(m *message) {
	switch m.Subtype {
	case "init":
		t.result.Model = m.Model
	case "api_retry":
		t.emit(job.Event{
			Kind: job.EventRetry, Code: classify(m.Error, m.RetryStatus), Text: agent.DescribeStatus(m.RetryStatus),
			Delay: time.Duration(m.RetryDelayMS * float64(time.Millisecond)),
		})
	}
}

func (t *turn) onDelta(m *message) {
	switch delta := m.Event.Delta; {
	case delta.Text != "" && m.Subagent == "":
		t.emit(job.Event{Kind: job.EventText, Text: delta.Text})
	case delta.Thinking != "", m.Event.Type == "message_start":
		t.emit(job.Event{Kind: job.EventThought, Text: delta.Thinking})
	}
}

func (t *turn) onMessage(m *message) {
	if m.Type == "assistant" {
		t.errorName = m.Error
	}
	for _, b := range m.Message.Content {
		switch b.Type {
		case "tool_use":
			t.emit(job.Event{Kind: job.EventToolCall, Tool: b.Name, CallID: b.ID, Text: b.Input.subject()})
		case "tool_result":
			t.emit(job.Event{Kind: job.EventToolResult, CallID: b.UseID, Failed: b.IsError})
		}
	}
}

// answer replies at once to the CLI's request, as nobody else can.
func (t *turn) answer(ctx context.Context, m *message) error {
	response := object{"subtype": "success", "request_id": m.RequestID}
	switch launch := t.session.launch; {
	case m.Request.Subtype != "can_use_tool":
		response["subtype"], response["error"] = "error", "not supported"
	case allows(launch, m.Request.Tool):
		response["response"] = object{"behavior": "allow"}
	default:
		response["response"] = object{"behavior": "deny", "message": "This turn's permission (" + string(launch.Permission) + ") does not allow that."}
		t.deny(m.Request.toolUse)
	}
	return t.session.process.Send(ctx, object{"type": "control_response", "response": response})
}

func (t *turn) deny(use toolUse) {
	if !t.denied[use.ID] {
		t.denied[use.ID] = true
		t.emit(job.Event{Kind: job.EventDenial, Tool: use.Tool, CallID: use.ID, Text: cmp.Or(use.Input.subject(), use.DeniedInput.subject())})
	}
}

func (t *turn) onResult(m *message) error {
	for _, use := range m.Denials {
		t.deny(use) // those that a rule refused without asking
	}
	t.emit(job.Event{Kind: job.EventUsage, Usage: m.usage()})
	switch {
	case m.IsError && m.Subtype == "success": // how the CLI reports a failure of the API
		return job.Errorf(classify(t.errorName, m.Status), "%s", m.Result)
	case m.Subtype == "error_max_structured_output_retries": // the worker's own check reports this
	case m.IsError:
		return job.Errorf(job.CLIError, "%s: %s", m.Subtype, strings.Join(m.Errors, "; "))
	case m.StopReason == "refusal":
		return job.Errorf(job.ModelError, "the model refused to answer")
	}
	t.result.Answer, t.result.Cut = cmp.Or(string(m.Structured), m.Result), m.cut || m.StopReason == "max_tokens"
	return nil
}

func classify(errorName string, status int) job.Code {
	switch errorName {
	case "authentication_failed":
		return job.AuthError
	case "rate_limit":
		return job.RateLimited
	}
	return agent.CodeForStatus(status)
}
