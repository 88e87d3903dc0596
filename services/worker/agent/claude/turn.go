package claude

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// mainAgent is the Subagent of the main agent's messages.
const mainAgent = ""

// toolsThatAskTheModel make model requests of their own, which the CLI does not show.
var toolsThatAskTheModel = []string{"Agent", "Skill", "WebFetch", "WebSearch"}

// turn reads the CLI's messages for one prompt. It emits events, answers the CLI's requests, and
// gathers the evidence from which the turn is judged at its end.
type turn struct {
	conn    conn
	launch  agent.Launch
	nested  *nestedInstructions
	request agent.Turn
	// unanswered has the IDs of the prompt and of the steers that no result has named yet.
	unanswered []string
	hasEnded   bool

	evidence evidence
	meter    meter
	// costRequests are the IDs of our requests for the cost that have no response yet, and costAtStart is from the first.
	costRequests []string
	costAtStart  *float64
	// latest is the main agent's latest response.
	latest responseState
	// backoffs has an entry for each agent whose last request failed.
	backoffs map[string]backoff
	// planLimit is the latest that the CLI has reported.
	planLimit planLimit
	// denied holds the IDs of the tool calls whose denial has been emitted.
	denied map[string]bool
	// commands says of each running tool call whether it is a command.
	commands map[string]bool
}

// responseState is how far a response of the model has come.
type responseState struct {
	id string
	// streamed is false for a response that came whole.
	streamed bool
	// hasOpenText says that some of its text has been emitted, and it has not ended.
	hasOpenText bool
}

func newTurn(conn conn, launch agent.Launch, nested *nestedInstructions, request agent.Turn) *turn {
	return &turn{
		conn:     conn,
		launch:   launch,
		nested:   nested,
		request:  request,
		backoffs: map[string]backoff{},
		denied:   map[string]bool{},
		commands: map[string]bool{},
	}
}

// run sends the prompt, and returns what the turn came to.
func (t *turn) run(ctx context.Context, prompt job.Prompt) (agent.Result, error) {
	if err := errors.Join(t.askForCost(ctx), t.send(ctx, prompt)); err != nil {
		return agent.Result{}, err
	}
	end, err := t.readToEnd(ctx)
	if err != nil {
		return t.evidence.result, err
	}
	t.hasEnded = true
	if t.launch.ModelURL != "" && end.IsError {
		end.Result = withoutGatewayAdvice(end.Result)
	}
	return t.evidence.judge(end)
}

func (t *turn) emit(event job.Event) { t.request.Emit(event) }

func (t *turn) send(ctx context.Context, prompt job.Prompt) error {
	if len(t.unanswered) > 1 {
		// The CLI would put a steer with an image ahead of an earlier one that still waits. The text names the image's file.
		prompt = prompt.Only(job.TextPart)
	}
	id := uuid.NewString()
	t.unanswered = append(t.unanswered, id)
	return t.conn.sendPrompt(ctx, id, prompt)
}

// interrupt stops a turn that run has left, and reads the rest of it. The CLI is killed next, so no error matters.
func (t *turn) interrupt(ctx context.Context) {
	hasSteers := len(t.unanswered) > 1
	t.request.Steers = nil
	t.request.WantsCost = false
	t.unanswered = t.unanswered[:min(len(t.unanswered), 1)]
	if _, err := t.conn.request(ctx, controlRequest{Subtype: "interrupt", CancelQueued: hasSteers}); err == nil {
		_, _ = t.readToEnd(ctx)
	}
}

// readToEnd handles messages up to the turn's "result", which it returns. However it ends, it emits the usage so far.
func (t *turn) readToEnd(ctx context.Context) (*message, error) {
	defer t.emitUsage()
	for {
		m, err := agent.NextWithSteers(ctx, t.request.Steers, t.conn.next, t.send)
		if err != nil {
			return nil, err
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
		case "rate_limit_event":
			t.planLimit = m.PlanLimit
		case "control_request":
			if err := t.onRequest(ctx, m); err != nil {
				return nil, err
			}
		case "result":
			t.meter.addSum(m.Usage)
			t.emitDenials(m.Denials...) // They include the calls that a rule refused without asking us.
			if t.endsWith(m) {
				return m, nil
			}
		}
		if err := t.followSpending(ctx, m); err != nil {
			return nil, err
		}
	}
}

// endsWith reports whether a result is this turn's last. The CLI also starts turns of its own, and one for a steer that
// came after the last step. An error may name no prompt.
func (t *turn) endsWith(result *message) bool {
	if result.PromptID == "" && result.IsError {
		t.evidence.result.Restart = t.evidence.result.Restart || len(t.unanswered) > 1 // It may yet start on a steer.
		return true
	}
	isAnswered := func(id string) bool { return id == result.PromptID || slices.Contains(result.PromptIDs, id) }
	t.unanswered = slices.DeleteFunc(t.unanswered, isAnswered)
	return len(t.unanswered) == 0
}

func (t *turn) emitUsage() {
	if usage := t.meter.take(); usage != (job.Usage{}) {
		t.emit(job.Event{Kind: job.EventUsage, Usage: usage})
	}
}

func (t *turn) onSystem(m *message) {
	switch {
	case m.Subtype == "init":
		t.evidence.result.Model = m.Model
	case m.Subtype == "api_retry":
		if m.RetryStatus != 0 {
			t.meter.failStream()
		}
		t.latest.hasOpenText = false
		t.emitRetry(mainAgent, m.retry, m.Error)
	case m.CompactResult != "":
		t.meter.expectHiddenRequests()
		delete(t.backoffs, mainAgent)
	case m.Subtype == "compact_boundary":
		t.nested.forget()
		t.emit(job.Event{Kind: job.EventThought, Text: "(The conversation so far has been replaced by a summary.)\n"})
	case m.FallbackModel != "", m.Restriction != nil:
		t.onModelSwitch(m)
	case m.Halts:
		t.evidence.haltedByHook = true
	}
}

// onModelSwitch takes note that the CLI has turned to another model by itself.
func (t *turn) onModelSwitch(m *message) {
	result := &t.evidence.result
	notice := cmp.Or(m.Notice, "The agent switched to "+m.FallbackModel)
	result.Note(strings.TrimSuffix(notice, ".") + ".")
	if m.Scope != "local" {
		result.Model = cmp.Or(m.FallbackModel, result.Model)
	}
	// Some switches last as long as the process, and the next turn would hear nothing of them.
	result.Restart = true
}

func (t *turn) onToolProgress(m *message) {
	if m.SubagentRetry != nil {
		t.emitRetry(m.Subagent, *m.SubagentRetry, "")
	} else if m.SubagentType != "" {
		delete(t.backoffs, m.Subagent)
	}
}

func (t *turn) emitRetry(subagent string, r retry, errorName string) {
	b := t.backoffs[subagent]
	t.emit(b.next(r, errorName))
	t.backoffs[subagent] = b
}

func (t *turn) onStreamEvent(m *message) {
	if m.Subagent != mainAgent {
		return
	}
	event := m.Event
	switch {
	case event.Type == "message_start":
		t.beginResponse(event.Message)
		t.latest.streamed = true
	case event.Type == "message_delta":
		t.meter.updateStream(event.Usage)
		t.endResponse(event.Delta.StopReason)
	case event.Delta.Text != "":
		t.latest.hasOpenText = true
		t.emit(job.Event{Kind: job.EventText, Text: event.Delta.Text})
	case event.Delta.Thinking != "":
		t.emit(job.Event{Kind: job.EventThought, Text: event.Delta.Thinking})
	}
}

func (t *turn) beginResponse(r response) {
	if t.latest.hasOpenText { // The CLI retries a broken stream without saying so.
		t.emit(job.Event{Kind: job.EventRetry, Code: job.ModelError, Text: "the model's response broke off"})
	}
	t.emit(job.Event{Kind: job.EventThought}) // An empty thought shows that the model has begun to respond.
	t.latest = responseState{id: r.ID}
	t.meter.startStream(r.Usage)
	t.evidence.modelResponded = true
	t.evidence.answer.stopReason = ""
}

func (t *turn) endResponse(stopReason string) {
	if stopReason == "" {
		return // The stream broke off, and the CLI has made this ending up.
	}
	t.meter.endStream()
	delete(t.backoffs, mainAgent)
	t.latest.hasOpenText = false
	t.evidence.answer.stopReason = stopReason
	if stopReason == "refusal" {
		t.evidence.result.Note("The model's safety check stopped a response, and the rest of it was withheld.")
	}
}

func (t *turn) onAssistant(m *message) {
	switch {
	case m.Subagent != mainAgent:
		t.meter.addSubagent(m.Message.ID, m.Message.Usage)
	case m.Message.Model == syntheticModel:
		t.evidence.errorName = m.Error
	default:
		t.onResponseBlocks(m)
	}
	for _, b := range m.Message.Content {
		if b.Type == "tool_use" {
			t.onToolCall(b)
		}
	}
}

// onResponseBlocks takes finished blocks of one of the main agent's responses.
func (t *turn) onResponseBlocks(m *message) {
	if m.Message.ID != t.latest.id {
		// The CLI asks for a whole response only when it retries a stream that failed.
		t.meter.failStream()
		t.beginResponse(m.Message)
		t.endResponse(m.Message.StopReason)
	}
	t.evidence.answer.add(m)
	if t.latest.streamed {
		return // Its text has been emitted.
	}
	for _, b := range m.Message.Content {
		if b.Type == "text" {
			t.emit(job.Event{Kind: job.EventText, Text: b.Text})
		}
	}
}

func (t *turn) onToolCall(call block) {
	t.evidence.calledTool = true
	t.commands[call.ID] = call.Name == "Bash"
	if slices.Contains(toolsThatAskTheModel, call.Name) {
		t.meter.expectHiddenRequests()
	}
	t.emit(job.Event{Kind: job.EventToolCall, Tool: call.Name, CallID: call.ID, Text: call.Input.subject()})
}

func (t *turn) onUser(m *message) {
	if report := m.ToolReport; report.Subagent != "" {
		t.meter.addSubagent(report.Subagent, report.Usage)
	}
	if m.Synthetic && m.Subagent == mainAgent {
		t.evidence.answer.onSyntheticPrompt()
		t.meter.endStream() // The CLI has kept, and counted, as much of the response as came.
	}
	for _, b := range m.Message.Content {
		if b.Type == "tool_result" {
			event := job.Event{Kind: job.EventToolResult, CallID: b.UseID, Failed: b.IsError}
			if t.commands[b.UseID] {
				event.ExitCode, event.Output = commandOutcome(t.launch, b, m.ToolReport.commandReport)
			}
			delete(t.commands, b.UseID)
			t.emit(event)
		}
	}
}

// onRequest answers the CLI by the turn's permission, or as the caller decides.
func (t *turn) onRequest(ctx context.Context, m *message) error {
	if m.Request.Subtype == "hook_callback" {
		return t.conn.addContext(ctx, m.RequestID, t.nested.forFile(m.Request.Input.Hooked.FilePath))
	}
	if m.Request.Subtype != "can_use_tool" {
		return t.conn.refuse(ctx, m.RequestID)
	}
	refusal := check(t.launch, m.Request.toolUse)
	if refusal == nil {
		return t.conn.decide(ctx, m.RequestID, decision{Behavior: "allow"})
	}
	asked, err := askAbout(t.request, m)
	if err != nil {
		return err
	}
	if asked.Allowed {
		return t.conn.decide(ctx, m.RequestID, decision{Behavior: "allow"})
	}
	t.emitDenials(m.Request.toolUse)
	return t.conn.decide(ctx, m.RequestID, decision{Behavior: "deny", Message: cmp.Or(asked.Why, refusal.Error())})
}

// emitDenials emits each refused call once, though the turn's result lists them all again.
func (t *turn) emitDenials(calls ...toolUse) {
	for _, call := range calls {
		if t.denied[call.ID] {
			continue
		}
		t.denied[call.ID] = true
		subject := cmp.Or(call.Input.subject(), call.DeniedInput.subject())
		t.emit(job.Event{Kind: job.EventDenial, Tool: call.Tool, CallID: call.ID, Text: subject})
	}
}
