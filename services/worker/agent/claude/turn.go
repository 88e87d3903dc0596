package claude

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// mainAgent is in place of a subagent's name.
const mainAgent = ""

// toolsThatAskTheModel make requests of their own.
var toolsThatAskTheModel = []string{"Agent", "WebFetch", "WebSearch"}

type turn struct {
	session *session
	id      string
	emit    func(job.Event)
	result  agent.Result
	answer  answer
	meter   meter
	// backoffs are by agent, for those whose last request failed.
	backoffs map[string]backoff
	// responseID is that of the main agent's latest response, and streamed says how that came.
	responseID string
	streamed   bool
	// halfSaid says that text has been passed on from a response that has not ended.
	halfSaid   bool
	calledTool bool
	// halted says that a hook has ended the turn.
	halted bool
	// errorName is the CLI's code for the API failure that is ending the turn.
	errorName string
	denied    map[string]bool
}

// follow reads until the turn's result. However it ends, it reports the usage so far.
func (t *turn) follow(ctx context.Context) (agent.Result, error) {
	defer t.reportUsage()
	for {
		m, err := t.session.next(ctx)
		if err != nil {
			return t.result, err
		}
		switch m.Type {
		case "system":
			t.onSystem(m)
		case "stream_event":
			t.onStreamEvent(m)
		case "assistant":
			t.onAssistant(m)
		case "user":
			t.onUser(m)
		case "tool_progress":
			t.onToolProgress(m)
		case "control_request":
			if err := t.respond(ctx, m); err != nil {
				return t.result, err
			}
		case "result":
			t.meter.addSum(m.Usage)
			if m.PromptID == t.id || m.PromptID == "" && m.IsError { // the CLI also starts turns of its own
				err := t.onResult(m)
				return t.result, err
			}
		}
	}
}

func (t *turn) reportUsage() {
	if usage := t.meter.take(); usage != (job.Usage{}) {
		t.emit(job.Event{Kind: job.EventUsage, Usage: usage})
	}
}

func (t *turn) onSystem(m *message) {
	switch {
	case m.Subtype == "init":
		t.result.Model = m.Model
	case m.Subtype == "api_retry":
		if m.RetryStatus != 0 {
			t.meter.failStream()
		}
		t.halfSaid = false
		t.onRetry(mainAgent, m.retry, m.Error)
	case m.CompactResult != "":
		t.meter.hasHidden = true
		delete(t.backoffs, mainAgent)
	case m.Subtype == "compact_boundary":
		t.emit(job.Event{Kind: job.EventThought, Text: "(The conversation so far has been replaced by a summary.)\n"})
	case m.FallbackModel != "", m.Restriction != nil:
		t.onOtherModel(m)
	case m.Halts:
		t.halted = true
	}
}

func (t *turn) onOtherModel(m *message) {
	t.result.Note(strings.TrimSuffix(cmp.Or(m.Notice, "The agent switched to "+m.FallbackModel), ".") + ".")
	if m.Scope != "local" {
		t.result.Model = cmp.Or(m.FallbackModel, t.result.Model)
	}
	// Some switches last as long as the process, and the next turn would hear nothing of them.
	t.result.Restart = true
}

func (t *turn) onRetry(who string, r retry, errorName string) {
	b := t.backoffs[who]
	t.emit(b.event(r, errorName))
	t.backoffs[who] = b
}

func (t *turn) onToolProgress(m *message) {
	if m.SubagentRetry != nil {
		t.onRetry(m.Subagent, *m.SubagentRetry, "")
	} else if m.SubagentType != "" {
		delete(t.backoffs, m.Subagent)
	}
}

func (t *turn) onStreamEvent(m *message) {
	switch event := m.Event; {
	case m.Subagent != mainAgent:
	case event.Type == "message_start":
		t.beginResponse(event.Message, true)
	case event.Type == "message_delta":
		t.meter.updateStream(event.Usage)
		t.endResponse(event.Delta.StopReason)
	case event.Delta.Text != "":
		t.halfSaid = true
		t.emit(job.Event{Kind: job.EventText, Text: event.Delta.Text})
	case event.Delta.Thinking != "":
		t.emit(job.Event{Kind: job.EventThought, Text: event.Delta.Thinking})
	}
}

func (t *turn) beginResponse(r response, streamed bool) {
	if t.halfSaid { // the CLI retries a broken stream without a word
		t.halfSaid = false
		t.emit(job.Event{Kind: job.EventRetry, Code: job.ModelError, Text: "the model's response broke off"})
	}
	t.emit(job.Event{Kind: job.EventThought})
	if !streamed {
		t.meter.failStream()
	}
	t.meter.startStream(r.Usage)
	t.responseID = r.ID
	t.streamed = streamed
	t.answer.stopReason = ""
}

func (t *turn) endResponse(stopReason string) {
	if stopReason == "" {
		return // the CLI has made this ending up
	}
	t.meter.endStream()
	delete(t.backoffs, mainAgent)
	t.halfSaid = false
	t.answer.stopReason = stopReason
	if stopReason == "refusal" {
		t.result.Note("The model's safety check stopped a response, and the rest of it was withheld.")
	}
}

func (t *turn) onAssistant(m *message) {
	switch {
	case m.Subagent != mainAgent:
		t.meter.addSubagent(m.Message.ID, m.Message.Usage)
	case m.Message.Model == syntheticModel:
		t.errorName = m.Error
	default:
		t.onBlocks(m)
	}
	for _, b := range m.Message.Content {
		if b.Type == "tool_use" {
			t.calledTool = true
			t.meter.hasHidden = t.meter.hasHidden || slices.Contains(toolsThatAskTheModel, b.Name)
			t.emit(job.Event{Kind: job.EventToolCall, Tool: b.Name, CallID: b.ID, Text: b.Input.subject()})
		}
	}
}

// onBlocks takes part of a response. One that has not been streamed is how the CLI retries a stream that failed.
func (t *turn) onBlocks(m *message) {
	if m.Message.ID != t.responseID {
		t.beginResponse(m.Message, false)
		t.endResponse(m.Message.StopReason)
	}
	t.answer.add(m.Message, m.cut)
	for _, b := range m.Message.Content {
		if b.Type == "text" && !t.streamed {
			t.emit(job.Event{Kind: job.EventText, Text: b.Text})
		}
	}
}

func (t *turn) onUser(m *message) {
	if report := m.ToolReport; report.Subagent != "" {
		t.meter.addSubagent(report.Subagent, report.Usage)
	}
	if m.Synthetic && m.Subagent == mainAgent {
		t.answer.prompted()
		t.meter.endStream() // the CLI has kept, and counted, what there was of it
	}
	for _, b := range m.Message.Content {
		if b.Type == "tool_result" {
			t.emit(job.Event{Kind: job.EventToolResult, CallID: b.UseID, Failed: b.IsError})
		}
	}
}

// respond replies at once to the CLI's request, as nobody else can.
func (t *turn) respond(ctx context.Context, m *message) error {
	response := object{"subtype": "success", "request_id": m.RequestID}
	switch launch := t.session.launch; {
	case m.Request.Subtype != "can_use_tool":
		response["subtype"] = "error"
		response["error"] = "not supported"
	case allows(launch, m.Request.Tool):
		response["response"] = object{"behavior": "allow"}
	default:
		refusal := "This turn's permission (" + string(launch.Permission) + ") does not allow that."
		response["response"] = object{"behavior": "deny", "message": refusal}
		t.deny(m.Request.toolUse)
	}
	return t.session.process.Send(ctx, object{"type": "control_response", "response": response})
}

func (t *turn) deny(use toolUse) {
	if !t.denied[use.ID] {
		t.denied[use.ID] = true
		subject := cmp.Or(use.Input.subject(), use.DeniedInput.subject())
		t.emit(job.Event{Kind: job.EventDenial, Tool: use.Tool, CallID: use.ID, Text: subject})
	}
}

func (t *turn) onResult(m *message) error {
	for _, use := range m.Denials {
		t.deny(use) // those that a rule refused without asking
	}
	switch {
	case m.IsError && t.errorName == "max_output_tokens" && t.answer.final() != "": // it has stopped asking for the rest
		t.result.Answer = t.answer.final()
		t.result.Cut = true
		return nil
	case m.IsError && m.Subtype == "success": // how the CLI reports a failure of the API
		return t.apiFailure(m)
	case m.Subtype == "error_max_structured_output_retries": // the worker's own check reports this
		return nil
	case m.IsError:
		return job.Errorf(job.CLIError, "%s: %s", m.Subtype, strings.Join(m.Errors, "; "))
	case m.StopReason == "refusal":
		t.result.Refused = true
		return job.Errorf(job.ModelError, "the model refused to answer")
	case t.halted && t.responseID == "":
		return job.Errorf(job.CLIError, "a hook kept the message from the model: %s", m.Result)
	case t.halted, m.TerminalReason == "hook_stopped":
		t.result.Note("A hook ended the turn, perhaps before the agent had finished.")
	}
	return t.takeAnswer(m)
}

func (t *turn) apiFailure(m *message) error {
	t.result.Refused = isRefusedForGood(m, t.errorName)
	detail := m.Result
	if t.session.launch.ModelURL != "" {
		detail = gatewayAdvice.ReplaceAllString(detail, "")
	}
	return job.Errorf(classify(t.errorName, m.Status), "%s", detail)
}

func (t *turn) takeAnswer(m *message) error {
	switch text := t.answer.final(); {
	case len(m.Structured) > 0:
		t.result.Answer = string(m.Structured)
		t.result.Cut = m.cut
	case strings.TrimSpace(text) != "":
		t.result.Answer = text
		t.result.Cut = t.answer.cut || t.answer.isUnfinished()
	case strings.TrimSpace(m.Result) != "":
		t.result.Answer = m.Result
		t.result.Cut = m.cut
	case t.calledTool:
		t.result.Note("The agent ended its turn without a final message, so any output is what it said before its last tool call.")
	case m.Result != "": // a blank answer may be what was asked for
		t.result.Answer = m.Result
	default:
		return job.Errorf(job.ModelError, "the model ended its turn without an answer: send the message again")
	}
	return nil
}
