package events

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/redact"
	"github.com/agentshim/agentshim/services/worker/agent"
)

const (
	maxDenials     = 100
	maxDenialChars = 200
)

// Config is what a Recorder is made from.
type Config struct {
	Log     *Log
	Secrets redact.Secrets
	// Price is nil to leave the cost to the CLI.
	Price *config.Price
	// MaxAnswerBytes is where the answer is cut.
	MaxAnswerBytes int
	// RetryTime is how long a CLI may go on retrying a model request that keeps failing.
	RetryTime time.Duration
	Clock     Clock
	// WaitElsewhere is offered each long wait for a rate limit, which the CLI would otherwise spend in the job's slot.
	WaitElsewhere func(time.Duration)
	// Stop ends the turn, when the retries are of no use.
	Stop func(cause error)
}

// Clock is the turn's own, which stands still while that is paused.
type Clock interface {
	Elapsed() time.Duration
	Left() time.Duration
}

// Recorder turns the events of one job into its answer, its usage and its tools' spans. The job may give its prompt to
// several CLIs in a row, each between a Begin and an End. It is not safe for concurrent use.
type Recorder struct {
	config  Config
	masker  masker
	answer  answerText
	tools   toolSpans
	retries retryLimit

	usage      job.Usage
	denied     []job.Denial
	calledTool bool
	responded  bool
	// While proxied is set, the usage that the CLI reports is held in claimed.
	proxied bool
	claimed job.Usage
}

// NewRecorder returns a recorder for the turn whose span ctx carries. It takes in the events that the log has already.
func NewRecorder(ctx context.Context, config Config) *Recorder {
	r := &Recorder{
		config:  config,
		masker:  masker{secrets: config.Secrets},
		answer:  answerText{maxBytes: config.MaxAnswerBytes},
		tools:   newToolSpans(ctx),
		retries: retryLimit{limit: config.RetryTime, clock: config.Clock},
	}
	for _, event := range config.Log.All() {
		r.sumUp(event)
	}
	return r
}

// Source is the CLI that the next events come from.
type Source struct {
	PID       int
	Directory string
	// Proxied says that the key proxy counts the CLI's tokens.
	Proxied bool
}

// Begin is called before a CLI gets the prompt.
func (r *Recorder) Begin(source Source) {
	r.config.Log.Begin(source.PID, source.Directory)
	r.proxied = source.Proxied
	r.responded = false
	r.answer.endMessage()
	r.retries.reset()
}

// End is called once that CLI has nothing more to say, with what the key proxy has counted, if it has. That count
// replaces the CLI's own, which lacks cut streams and what commands spend. Only the CLI knows the cost.
func (r *Recorder) End(atProxy job.Usage, counted bool) {
	usage := r.claimed
	if counted {
		usage = atProxy
		usage.CostUSD = r.claimed.CostUSD
	}
	r.proxied = false
	r.claimed = job.Usage{}
	if usage != (job.Usage{}) {
		r.Add(job.Event{Kind: job.EventUsage, Usage: usage})
	}
}

// Add records an event.
func (r *Recorder) Add(event job.Event) {
	if event.Kind == job.EventUsage && r.proxied {
		r.claimed.Add(event.Usage)
		return
	}
	r.masker.mask(event, r.record)
}

// record takes an event whose secrets are masked.
func (r *Recorder) record(event job.Event) {
	if event.Kind == job.EventUsage && r.config.Price != nil {
		event.Usage.CostUSD = r.config.Price.Of(event.Usage)
	}
	r.config.Log.Add(event)
	if event.Kind == job.EventToolCall || event.Kind == job.EventInput || isStreamed(event) && event.Text != "" {
		r.responded = true
		r.retries.reset()
	}
	r.sumUp(event)
	switch event.Kind {
	case job.EventToolCall:
		r.tools.start(event.Tool, event.CallID)
	case job.EventToolResult:
		r.retries.reset() // A subagent's retries may have ended with nothing else to show for it.
		r.tools.end(event)
	case job.EventRetry:
		if err := r.retries.check(event); err != nil {
			r.config.Stop(err)
		} else if isLongWait(event) {
			r.config.WaitElsewhere(event.Delay)
		}
	}
}

// sumUp adds an event to what Finish returns.
func (r *Recorder) sumUp(event job.Event) {
	switch event.Kind {
	case job.EventText:
		r.answer.add(event.Text)
	case job.EventToolCall:
		r.calledTool = true
		r.answer.endMessage()
	case job.EventRetry, job.EventResumed:
		r.answer.endMessage() // The model starts its message again.
	case job.EventMessage:
		r.answer.endMessage()
	case job.EventUsage:
		r.usage.Add(event.Usage)
	case job.EventDenial:
		if len(r.denied) < maxDenials {
			r.denied = append(r.denied, job.Denial{Tool: event.Tool, Detail: job.CutChars(event.Text, maxDenialChars)})
		}
	}
}

// Usage returns the sum of the usage events so far.
func (r *Recorder) Usage() job.Usage { return r.usage }

// CalledTool reports whether any of the job's CLIs has called a tool.
func (r *Recorder) CalledTool() bool { return r.calledTool }

// Responded reports whether the model has said or done anything since Begin.
func (r *Recorder) Responded() bool { return r.responded }

// LastMessage returns the agent's last message, which must have ended.
func (r *Recorder) LastMessage() string {
	r.masker.flush(r.record)
	return r.answer.lastMessage()
}

// Summary is what a job's events add up to.
type Summary struct {
	// Output is the agent's last message if the turn completed, and otherwise everything that it had said.
	Output string
	Usage  job.Usage
	Denied []job.Denial
	Notes  []string
}

// Finish ends the recording, with what the last CLI's Run returned.
func (r *Recorder) Finish(result agent.Result, runErr error) Summary {
	r.masker.flush(r.record)
	r.tools.endAll(runErr)
	completed := runErr == nil
	output := r.answer.all()
	overflowed := r.answer.overflowed
	if completed {
		output = cmp.Or(r.config.Secrets.String(result.Answer), r.answer.lastMessage())
		overflowed = overflowed && result.Answer == ""
	}

	var notes []string
	for _, note := range result.Notes {
		notes = append(notes, r.config.Secrets.String(note))
	}
	limit := r.config.MaxAnswerBytes
	lacksClosingMessage := result.Answer == "" && (r.answer.messageEnded || output == "")
	switch {
	case overflowed || len(output) > limit:
		notes = append(notes,
			fmt.Sprintf("The answer was cut at %d bytes (SHIM_MAX_ANSWER_BYTES): ask for it in parts, or in a file.", limit))
	case result.Cut:
		notes = append(notes, "The answer was cut short: ask the agent to go on.")
	case completed && lacksClosingMessage && len(notes) == 0:
		notes = append(notes, "The agent ended without a closing message, so any output is what it said along the way: "+
			"ask it for its answer.")
	}
	return Summary{Output: job.CutBytes(output, limit), Usage: r.usage, Denied: r.denied, Notes: notes}
}
