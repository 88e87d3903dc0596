package codex

import (
	"cmp"
	"fmt"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/jsonrpc"
)

// progress turns a turn's notifications into events, and records what they show, over all its attempts.
type progress struct {
	output      func(job.Event)
	threadUsage *threadUsage
	// subjects says what each running tool call is about, since a request for approval may not.
	subjects map[string]string
	// patches has the files of each running call that changes some, if the CLI's message was whole.
	patches map[string][]fileChange
	// speaking is the ID of the message whose text was emitted last, or "" after a tool call or a retry.
	speaking string

	// result has what is known before the end: the model and the notes.
	result agent.Result
	answer answer
	usage  turnUsage
	// responses counts the model's finished responses.
	responses int
	// promptStored says that the CLI has added the prompt to the conversation.
	promptStored bool
	// messages counts the user's messages that the CLI has added, and answered those that a response has followed.
	messages int
	answered int
	// agentActed says that the agent has called a tool or said something.
	agentActed bool
	// compacted says that the CLI has begun to summarize the conversation.
	compacted bool
	// toldToWait says that the API has stated a wait.
	toldToWait bool
}

func newProgress(output func(job.Event), threadUsage *threadUsage, model string) *progress {
	return &progress{
		output:      output,
		threadUsage: threadUsage,
		subjects:    map[string]string{},
		patches:     map[string][]fileChange{},
		result:      agent.Result{Model: model},
		usage:       turnUsage{emit: output},
	}
}

func (p *progress) onNotification(m *jsonrpc.Message, params *messageParams) {
	switch m.Method {
	case "item/agentMessage/delta":
		p.emitText(params.ItemID, params.Delta)
	case "item/reasoning/summaryTextDelta":
		p.emit(job.Event{Kind: job.EventThought, Text: params.Delta})
	case "item/started":
		p.onItemStarted(params.Item)
		if len(params.Item.Changes) > 0 && !m.Cut {
			p.patches[params.Item.ID] = params.Item.Changes
		}
	case "item/completed":
		p.onItemCompleted(params.Item, m)
	case "thread/tokenUsage/updated":
		p.onUsage(params.TokenUsage)
	case "model/rerouted":
		p.result.Model = params.ToModel
		p.result.Note(fmt.Sprintf("The API answered with %s in place of %s.", params.ToModel, params.FromModel))
	case "error":
		if params.WillRetry { // Otherwise the attempt ends with the same error.
			p.onRetry(params.Error)
		}
	}
}

func (p *progress) onItemStarted(i item) {
	switch {
	case i.toolName() != "":
		p.agentActed = true
		p.answer.onToolCall()
		p.subjects[i.ID] = i.subject()
		p.emit(job.Event{Kind: job.EventToolCall, Tool: i.toolName(), CallID: i.ID, Text: i.subject()})
	case i.Type == "contextCompaction":
		p.compacted = true
		p.emit(job.Event{Kind: job.EventThought})
	case i.Type == "reasoning":
		p.emit(job.Event{Kind: job.EventThought})
	}
}

func (p *progress) onItemCompleted(i item, carrier *jsonrpc.Message) {
	switch {
	case i.toolName() != "":
		delete(p.subjects, i.ID)
		delete(p.patches, i.ID)
		failed := i.Status == "failed" || i.Status == "declined"
		p.emit(job.Event{Kind: job.EventToolResult, CallID: i.ID, Failed: failed, ExitCode: i.ExitCode, Output: i.Output})
	case i.Type == "userMessage":
		p.promptStored = true
		p.messages++
	case i.Type == "agentMessage":
		isAside := i.Delivery == "async"
		if isAside { // An aside comes whole, with no deltas before it.
			p.emitText(i.ID, i.Text)
		}
		p.agentActed = p.agentActed || i.Text != ""
		p.answer.add(message{text: i.Text, phase: i.Phase, isAside: isAside, cut: carrier.Cut})
	}
}

// onUsage takes the thread's usage. An increase is the only sign that a response has ended.
func (p *progress) onUsage(now tokenUsage) {
	spent := p.threadUsage.update(now)
	if spent == (job.Usage{}) {
		return
	}
	p.responses++
	p.answered = p.messages
	p.answer.endResponse()
	p.usage.announce(spent)
}

// onRetry takes a failure after which the CLI itself sends the request again.
func (p *progress) onRetry(cause turnError) {
	p.answer.breakResponse()
	if cause.isIncomplete("content_filter") {
		p.result.Note("The API's content filter stopped a response, and the model was asked again.")
	}
	if cause.refusesContent() {
		return // The CLI gives up on a refusal within seconds. A retry event could make the worker stop it before it has.
	}
	event := retryEvent(cause)
	p.toldToWait = p.toldToWait || event.DelayStated
	p.emit(event)
}

// onDenial takes a request for approval that is being declined.
func (p *progress) onDenial(tool string, request *messageParams) {
	subject := cmp.Or(request.Command, p.subjects[request.ItemID], request.Reason)
	p.emit(job.Event{Kind: job.EventDenial, Tool: tool, CallID: request.ItemID, Text: subject})
}

// emitText puts a blank line between two messages. The worker does that itself around tool calls and retries.
func (p *progress) emitText(messageID, text string) {
	if p.speaking != "" && p.speaking != messageID {
		text = "\n\n" + text
	}
	p.speaking = messageID
	p.emit(job.Event{Kind: job.EventText, Text: text})
}

func (p *progress) emit(event job.Event) {
	if event.Kind == job.EventToolCall || event.Kind == job.EventRetry {
		p.speaking = ""
	}
	p.output(event)
}
