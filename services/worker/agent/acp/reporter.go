package acp

import (
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/agentshim/agentshim/pkg/job"
)

// AnswerBrokeOff describes a reply of the model that stopped in the middle.
const AnswerBrokeOff = "the model's answer broke off"

// reporter turns what an agent sends during one turn into job events.
type reporter struct {
	emit    func(job.Event)
	options Options
	// running holds the IDs of the calls that have begun and not ended.
	running map[string]sdk.ToolKind
	text    textSummary
}

// textSummary describes the text that the agent has sent in a turn.
type textSummary struct {
	bytes int
	// spoke reports that there was more than white space, and answered that there was since the last tool call.
	spoke    bool
	answered bool
	// cut reports that a line with text was too long, and was shortened.
	cut bool
}

func newReporter(emit func(job.Event), options Options) *reporter {
	return &reporter{emit: emit, options: options, running: map[string]sdk.ToolKind{}}
}

func (r *reporter) update(u update) {
	r.usage(requestUsage(u.Meta))
	switch u.Type {
	case updateAgentMessage:
		r.message(u)
	case updateAgentThought:
		r.thought(u.text())
	case updateToolCall:
		call := u.toolCall
		r.beginCall(call)
		// A pending call will come to us for permission, and is decided then.
		if r.options.ShellDenied && call.is(sdk.ToolKindExecute) && call.Status != sdk.ToolCallStatusPending {
			r.denyCall(call)
		}
		r.endCall(u)
	case updateToolProgress:
		r.endCall(u)
	}
}

func (r *reporter) message(u update) {
	if r.text.answered && restartsAnswer(u.Meta) {
		r.emit(job.Event{Kind: job.EventRetry, Code: job.ModelError, Text: AnswerBrokeOff})
	}
	text := u.text()
	r.text.bytes += len(text)
	if strings.TrimSpace(text) != "" {
		r.text.spoke = true
		r.text.answered = true
	}
	if u.cut {
		r.text.cut = true
	}
	r.emit(job.Event{Kind: job.EventText, Text: text})
}

func (r *reporter) thought(text string) {
	if r.options.IsRetryNotice != nil && r.options.IsRetryNotice(text) {
		return
	}
	r.emit(job.Event{Kind: job.EventThought, Text: text})
}

func (r *reporter) stderr(line string) {
	if r.options.ParseRetry == nil {
		return
	}
	if retry, ok := r.options.ParseRetry(line); ok {
		r.emit(retry)
	}
}

func (r *reporter) usage(usage job.Usage) {
	if usage != (job.Usage{}) {
		r.emit(job.Event{Kind: job.EventUsage, Usage: usage})
	}
}

// beginCall reports a call once, though an agent may announce it and then ask for permission.
func (r *reporter) beginCall(call toolCall) {
	r.text.answered = false
	if _, isRunning := r.running[call.ID]; isRunning {
		return
	}
	r.running[call.ID] = sdk.ToolKind(call.Kind)
	r.emit(job.Event{Kind: job.EventToolCall, Tool: call.Kind, CallID: call.ID, Text: call.Title})
}

// endCall reports the result of a running call, if the status is a final one.
func (r *reporter) endCall(u update) {
	isFinal := u.Status == sdk.ToolCallStatusCompleted || u.Status == sdk.ToolCallStatusFailed
	kind, isRunning := r.running[u.ID]
	if !isFinal || !isRunning {
		return
	}
	delete(r.running, u.ID)
	event := job.Event{Kind: job.EventToolResult, CallID: u.ID, Failed: u.Status == sdk.ToolCallStatusFailed}
	if kind == sdk.ToolKindExecute {
		event.Output = u.toolOutput()
	}
	if kind == sdk.ToolKindExecute && !event.Failed && r.options.ExitCode != nil {
		event.ExitCode = r.options.ExitCode(u.ID)
		event.Failed = event.ExitCode != nil && *event.ExitCode != 0
	}
	r.emit(event)
}

// denyCall also ends the call, since an agent need send no update for a call that was refused.
func (r *reporter) denyCall(call toolCall) {
	r.emit(job.Event{Kind: job.EventDenial, Tool: call.Kind, CallID: call.ID, Text: call.Title})
	r.endCall(update{toolCall: toolCall{ID: call.ID, Status: sdk.ToolCallStatusFailed}})
}
