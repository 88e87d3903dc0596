package codex

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/jsonrpc"
)

// longPromptBytes is a little less than a compaction keeps of the prompts, which is 20,000 tokens.
const longPromptBytes = 64 << 10

// turn is one prompt on its way through the CLI. Where the CLI gives up on a failure that passes,
// it is started again without a prompt, and goes on from where it was.
type turn struct {
	session *session
	request agent.Turn
	attempt attempt
	// stopping says that Interrupt has been called.
	stopping bool

	result agent.Result
	answer answer
	usage  turnUsage
	// transcriptStart is the transcript's size before the turn.
	transcriptStart int64
	// responses counts those of the model, and failures the attempts that failed since the last one.
	responses, failures int
	// subjects says what each tool call is about, since a request for approval may not.
	subjects map[string]string
	// speaking is the id of the message whose text is the last thing emitted.
	speaking string

	hasPrompt, hasActed, hasCompacted, wasFull, wasToldToWait bool
}

// attempt is what the CLI calls a turn.
type attempt struct {
	requestID int
	// id is known once the CLI has said that it started.
	id      string
	running bool
	status  string
	failure turnError
}

// run starts the turn with those parameters, and returns at its end.
func (t *turn) run(ctx context.Context, start object) (agent.Result, error) {
	for {
		requestID, err := t.session.conn.Request(ctx, "turn/start", start)
		if err != nil {
			return t.result, err
		}
		t.attempt = attempt{requestID: requestID, running: true}
		if err := t.follow(ctx); err != nil {
			return t.result, err
		}
		if t.attempt.status != "failed" || !t.canGoOn() {
			return t.end()
		}
		if err := t.prepareToGoOn(ctx); err != nil {
			return t.result, err
		}
		start["input"] = []object{}
	}
}

// canGoOn reports whether another attempt may succeed where the last one failed.
func (t *turn) canGoOn() bool {
	failure := t.attempt.failure
	switch {
	case !t.hasPrompt, t.promptIsTooLarge():
		return false
	case failure.isContextFull():
		// The CLI compacts before its next request. That would cut a long prompt short, in silence.
		return !t.wasFull && t.request.Prompt.Size() < longPromptBytes
	}
	return failure.passes()
}

// promptIsTooLarge recognises a request with more tokens than the account may use in a minute. The
// CLI hides the API's reason, but such a 429 states no wait.
func (t *turn) promptIsTooLarge() bool {
	return t.attempt.failure.isRateLimit() && !t.wasToldToWait && t.responses == 0 && t.request.Prompt.Size() >= longPromptBytes
}

// prepareToGoOn waits twice as long after each failure, until the worker's limit on retries stops the turn.
func (t *turn) prepareToGoOn(ctx context.Context) error {
	failure := t.attempt.failure
	t.answer.breakResponse()
	if failure.isContextFull() {
		t.wasFull = true
		return nil
	}
	delay := time.Second << min(t.failures, 10)
	t.failures++
	return agent.WaitToRetry(ctx, job.Event{Kind: job.EventRetry, Code: failure.code(), Text: failure.text(), Delay: delay}, t.emit)
}

// end works out what the turn came to.
func (t *turn) end() (agent.Result, error) {
	failure := t.attempt.failure
	t.result.Answer, t.result.Cut = t.answer.text(t.request.Schema != nil)
	// A command that the sandbox stops at once has no item, but a second request follows it.
	t.result.HiddenTools = t.responses != 1 || t.attempt.status != "completed"
	// A script that the model has left running would call its remaining tools during the next turn.
	t.result.Restart = t.result.HiddenTools && t.session.transcript.readAfter(t.transcriptStart).runningScripts > 0
	switch {
	case failure.isIncomplete("max_output_tokens") && t.result.Answer != "":
		t.result.Cut = true
	case t.attempt.status == "failed":
		t.result.Refused = failure.refusesContent() || t.promptIsTooLarge()
		if failure.isContextFull() { // the CLI's own words advise a new conversation
			return t.result, job.Errorf(job.ModelError, "the request is too long for the model's context window")
		}
		return t.result, job.Errorf(failure.code(), "%s", failure.text())
	case t.attempt.status != "completed":
		return t.result, job.Errorf(job.CLIError, "the turn ended as %q", t.attempt.status)
	case t.result.Answer == "" && !t.hasActed && t.responses <= 1:
		// So it looks also when the model refuses, since the CLI drops a refusal's text.
		return t.result, job.Errorf(job.ModelError, "the model gave no answer: send the message again, or reword it")
	case t.result.Answer == "":
		t.result.Note("The agent ended its turn without an answer: ask it what it did.")
	}
	if t.wasFull {
		t.result.Note("The conversation outgrew the model's context window and was summarized, so the agent may have lost early details.")
	}
	return t.result, nil
}

// follow reads until the attempt's end.
func (t *turn) follow(ctx context.Context) (err error) {
	for t.attempt.running && err == nil {
		var m *jsonrpc.Message
		m, err = t.session.conn.Next(ctx)
		if err == nil {
			err = t.onMessage(ctx, m)
		}
	}
	if t.hasCompacted || err != nil {
		t.usage.raiseTo(t.session.transcript.readAfter(t.transcriptStart).usage)
	}
	return err
}

func (t *turn) onMessage(ctx context.Context, m *jsonrpc.Message) error {
	var p params
	m.Decode(&p)
	switch id := t.attempt.id; {
	case m.Answers(t.attempt.requestID) && m.Error != nil:
		t.attempt.running = false
		return job.Errorf(job.CLIError, "%v", m.Error)
	case m.Stderr != "":
		if event, ok := parseStatedWait(m.Stderr); ok {
			t.emit(event)
		}
	case m.IsRequest():
		return t.decline(ctx, m, &p)
	case m.Method == "turn/started" && id == "":
		t.attempt.id = p.Turn.ID
		return t.interrupt(ctx)
	case m.Method == "turn/completed" && (p.Turn.ID == id || id == ""):
		t.attempt.running = false
		t.attempt.status = p.Turn.Status
		t.attempt.failure = p.Turn.Error
	case p.TurnID == id && id != "":
		t.onNotification(m, &p)
	default:
		t.session.observe(m)
	}
	return nil
}

// interrupt does nothing until the attempt has started, since the CLI would refuse it until then.
func (t *turn) interrupt(ctx context.Context) (err error) {
	if t.stopping && t.attempt.running && t.attempt.id != "" {
		_, err = t.session.conn.Request(ctx, "turn/interrupt", object{"threadId": t.session.id, "turnId": t.attempt.id})
	}
	return err
}

func (t *turn) onNotification(m *jsonrpc.Message, p *params) {
	switch m.Method {
	case "item/agentMessage/delta":
		t.say(p.ItemID, p.Delta)
	case "item/reasoning/summaryTextDelta":
		t.emit(job.Event{Kind: job.EventThought, Text: p.Delta})
	case "item/started":
		t.onItemStarted(p.Item)
	case "item/completed":
		t.onItemCompleted(p.Item, m.Cut)
	case "thread/tokenUsage/updated":
		t.onUsage(p.TokenUsage)
	case "model/rerouted":
		t.result.Model = p.ToModel
		t.result.Note(fmt.Sprintf("The API answered with %s in place of %s.", p.ToModel, p.FromModel))
	case "error":
		if p.WillRetry {
			t.onRetry(p.Error)
		}
	}
}

func (t *turn) onItemStarted(i item) {
	switch tool := i.toolName(); {
	case tool != "":
		t.hasActed = true
		t.answer.callTool()
		t.subjects[i.ID] = i.subject()
		t.emit(job.Event{Kind: job.EventToolCall, Tool: tool, CallID: i.ID, Text: i.subject()})
	case i.Type == "contextCompaction":
		t.hasCompacted = true
		t.emit(job.Event{Kind: job.EventThought})
	case i.Type == "reasoning":
		t.emit(job.Event{Kind: job.EventThought})
	}
}

func (t *turn) onItemCompleted(i item, cut bool) {
	switch {
	case i.toolName() != "":
		delete(t.subjects, i.ID)
		t.emit(job.Event{Kind: job.EventToolResult, CallID: i.ID, Failed: i.Status == "failed" || i.Status == "declined"})
	case i.Type == "userMessage":
		t.hasPrompt = true
	case i.Type == "agentMessage":
		isAside := i.Delivery == "async"
		if isAside { // it comes whole
			t.say(i.ID, i.Text)
		}
		t.hasActed = t.hasActed || i.Text != ""
		t.answer.add(message{text: i.Text, phase: i.Phase, isAside: isAside, cut: cut})
	}
}

func (t *turn) onUsage(now tokenUsage) {
	spent := t.session.usage.update(now)
	if spent == (job.Usage{}) {
		return
	}
	t.responses++
	t.failures = 0
	t.answer.endResponse()
	t.usage.announce(spent)
}

func (t *turn) onRetry(cause turnError) {
	t.answer.breakResponse()
	if cause.isIncomplete("content_filter") {
		t.result.Note("The API's content filter stopped a response, and the model was asked again.")
	}
	// The CLI gives up on a refusal within seconds, and must not be stopped before it has.
	if !cause.refusesContent() {
		event := retryEvent(cause)
		t.wasToldToWait = t.wasToldToWait || event.Stated
		t.emit(event)
	}
}

// say puts a blank line between messages. The worker does that itself around tool calls and retries.
func (t *turn) say(messageID, text string) {
	if t.speaking != "" && t.speaking != messageID {
		text = "\n\n" + text
	}
	t.speaking = messageID
	t.emit(job.Event{Kind: job.EventText, Text: text})
}

func (t *turn) emit(event job.Event) {
	if event.Kind == job.EventToolCall || event.Kind == job.EventRetry {
		t.speaking = ""
	}
	t.request.Emit(event)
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
