package worker

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/redact"
	"github.com/agentshim/agentshim/pkg/telemetry"
	"github.com/agentshim/agentshim/services/worker/agent"
)

const (
	maxDenials      = 100
	maxSubjectChars = 200
	// answerTime is the least that must be left of a turn after a wait, for that to be of use.
	answerTime = 2 * time.Second
)

// recorder turns one turn's events into its result and its tool spans.
type recorder struct {
	ctx      context.Context
	settings *config.Settings
	secrets  redact.Secrets
	turn     *turn
	// held is the end of a text, kept back until it is clear that no secret starts there.
	held job.Event

	result job.Result
	tools  map[string]trace.Span
	// text is all that the agent has said, and lastMessage is where its last message starts.
	text         strings.Builder
	lastMessage  int
	messageEnded bool
	overflowed   bool
	// retryingSince is zero unless the last sign of life was a failed model request.
	retryingSince time.Time
	// responded says that the model has said or done something.
	responded bool
	// While proxied, what the CLI says that it has spent is only kept in claimed.
	proxied bool
	claimed job.Usage
}

func newRecorder(ctx context.Context, t *turn) *recorder {
	return &recorder{ctx: ctx, settings: t.key.Launcher.Settings, secrets: t.key.Launcher.Secrets, turn: t, tools: map[string]trace.Span{}}
}

// begin is called before each CLI is given the prompt.
func (r *recorder) begin(proxied bool) {
	r.proxied = proxied
	r.responded = false
	r.messageEnded = true // what this one says is a new message
	r.retryingSince = time.Time{}
}

// settleUsage is called once the CLI has been heard out. The key proxy's count, where there is one,
// replaces the CLI's, which lacks cut streams and what commands spend. Only the CLI knows the cost.
func (r *recorder) settleUsage(atProxy job.Usage, counted bool) {
	usage := r.claimed
	if counted {
		usage = atProxy
		usage.CostUSD = r.claimed.CostUSD
	}
	r.proxied = false
	r.claimed = job.Usage{}
	if usage != (job.Usage{}) {
		r.add(job.Event{Kind: job.EventUsage, Usage: usage})
	}
}

// add masks the secrets in an event, also one that comes in pieces.
func (r *recorder) add(event job.Event) {
	if event.Kind == job.EventUsage && r.proxied {
		r.claimed.Add(event.Usage)
		return
	}
	// Usage may be reported in the middle of a text, and so of a secret.
	if event.Kind != r.held.Kind && event.Kind != job.EventUsage {
		r.release()
	}
	if event.Kind == job.EventText || event.Kind == job.EventThought {
		r.held.Kind = event.Kind
		event.Text, r.held.Text = r.secrets.Split(r.held.Text + event.Text)
	} else {
		event.Text = r.secrets.String(event.Text)
	}
	r.record(event)
}

func (r *recorder) release() {
	if r.held.Text != "" {
		r.record(r.held)
	}
	r.held = job.Event{}
}

func (r *recorder) record(event job.Event) {
	r.turn.journal.add(event)
	if event.Kind == job.EventToolCall || event.Text != "" && (event.Kind == job.EventText || event.Kind == job.EventThought) {
		r.responded = true
		r.retryingSince = time.Time{}
	}
	switch event.Kind {
	case job.EventRetry:
		r.messageEnded = true // the model starts its message again
		if event.Code != job.SchemaMismatch {
			r.onRetry(event)
		}
	case job.EventText:
		r.onText(event.Text)
	case job.EventToolCall:
		r.turn.calledTool.Store(true)
		r.messageEnded = true
		if r.tools[event.CallID] == nil {
			attributes := telemetry.ToolCall(event.Tool, event.CallID)
			_, r.tools[event.CallID] = telemetry.Start(r.ctx, "execute_tool "+event.Tool, trace.SpanKindInternal, attributes...)
		}
	case job.EventToolResult:
		r.retryingSince = time.Time{} // a subagent's retries may have ended with nothing else to show
		r.endTool(event.CallID, event.Failed)
	case job.EventUsage:
		r.result.Usage.Add(event.Usage)
	case job.EventDenial:
		if len(r.result.Denied) < maxDenials {
			r.result.Denied = append(r.result.Denied, job.Denial{Tool: event.Tool, Detail: job.CutChars(event.Text, maxSubjectChars)})
		}
	}
}

func (r *recorder) onText(text string) {
	if r.overflowed || text == "" {
		return
	}
	if r.messageEnded && r.text.Len() > 0 {
		r.text.WriteString("\n\n")
		r.lastMessage = r.text.Len()
	}
	kept := job.CutBytes(text, max(int(r.settings.MaxAnswerBytes)-r.text.Len(), 0))
	r.text.WriteString(kept)
	r.messageEnded = false
	r.overflowed = len(kept) < len(text)
}

func (r *recorder) endTool(callID string, failed bool) {
	if span := r.tools[callID]; span != nil {
		if failed {
			telemetry.Fail(span, "tool_error")
		}
		span.End()
		delete(r.tools, callID)
	}
}

// onRetry ends a turn whose model requests keep failing. Left alone, the CLIs retry for minutes,
// even with a wrong key. A first refusal of the key is let pass, as it makes them refresh a login.
func (r *recorder) onRetry(event job.Event) {
	if event.Stated && event.Code != job.AuthError {
		r.onStatedWait(event)
		return
	}
	repeated := !r.retryingSince.IsZero()
	if !repeated {
		r.retryingSince = time.Now()
	}
	outOfTime := time.Since(r.retryingSince)+event.Delay > r.settings.RetryTime.Duration
	switch {
	case event.Code == job.AuthError && (repeated || outOfTime):
		r.turn.stop(job.Errorf(event.Code, "%s: check the agent's key or login", event.Text))
	case event.Code == job.RateLimited && outOfTime && event.Delay > 0:
		r.giveUpWaiting(event)
	case outOfTime:
		r.turn.stop(job.Errorf(event.Code, "%s, and retrying did not help", event.Text))
	}
}

// onStatedWait lets the CLI wait for as long as the API has asked, if the turn has the time.
func (r *recorder) onStatedWait(event job.Event) {
	r.retryingSince = time.Time{}
	deadline, _ := r.ctx.Deadline() // every turn has one
	if event.Delay > 0 && event.Delay+answerTime > time.Until(deadline) {
		r.giveUpWaiting(event)
	}
}

func (r *recorder) giveUpWaiting(event job.Event) {
	r.turn.stop(job.Errorf(event.Code, "%s: try again in %.0f s", event.Text, math.Ceil(event.Delay.Seconds())))
}

// endMessage returns the agent's last message, which has ended.
func (r *recorder) endMessage() string {
	r.release()
	return r.text.String()[r.lastMessage:]
}

// finish returns the agent's last message if the turn completed, or else all that it had said.
func (r *recorder) finish(result agent.Result, completed bool) (string, job.Result) {
	r.release()
	for callID := range r.tools {
		r.endTool(callID, !completed)
	}
	output := r.text.String()
	overflowed := r.overflowed
	if completed {
		output = cmp.Or(r.secrets.String(result.Answer), output[r.lastMessage:])
		overflowed = overflowed && result.Answer == ""
	}
	for _, note := range result.Notes {
		r.result.Notes = append(r.result.Notes, r.secrets.String(note))
	}
	limit := int(r.settings.MaxAnswerBytes)
	switch {
	case overflowed || len(output) > limit:
		note := fmt.Sprintf("The answer was cut at %d bytes (SHIM_MAX_ANSWER_BYTES): ask for it in parts, or in a file.", limit)
		r.result.Notes = append(r.result.Notes, note)
	case result.Cut:
		r.result.Notes = append(r.result.Notes, "The answer was cut short: ask the agent to go on.")
	case completed && result.Answer == "" && len(result.Notes) == 0 && (r.messageEnded || output == ""):
		r.result.Notes = append(r.result.Notes, "The agent ended without a closing message, so any output is what it said "+
			"along the way: ask it for its answer.")
	}
	return job.CutBytes(output, limit), r.result
}
