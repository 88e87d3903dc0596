package codex

import (
	"context"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

const (
	// longPromptBytes is a little less than a compaction keeps of the prompts, which is 20,000 tokens.
	longPromptBytes = 64 << 10
	// maxDoublings bounds the wait between attempts. The worker's limit on retries ends a turn long before.
	maxDoublings = 10
)

// turn takes one prompt through the CLI, in one or more attempts. Where the CLI gives up on a
// transient failure, another attempt starts without a prompt, and the model goes on from where it was.
type turn struct {
	thread   *thread
	request  agent.Turn
	progress *progress
	// attempt is the latest one. It is nil until the prompt has been sent.
	attempt *attempt
	// transcriptStart is the size of the transcript before the turn.
	transcriptStart int64
	// outgrewContext says that an attempt was made again because the model's context window was full.
	outgrewContext bool
}

func newTurn(thread *thread, request agent.Turn, model string) *turn {
	return &turn{
		thread:          thread,
		request:         request,
		progress:        newProgress(request.Emit, &thread.usage, model),
		transcriptStart: thread.transcript.size(),
	}
}

// run makes attempts until one ends in a way that another would not mend, and returns what the turn came to.
func (t *turn) run(ctx context.Context, params turnParams) (agent.Result, error) {
	var delays backoff
	for {
		attempt, err := startAttempt(ctx, t.thread, t.progress, t.request, params)
		if err != nil {
			return t.progress.result, err
		}
		t.attempt = attempt
		if err := t.readAttempt(ctx); err != nil {
			return t.progress.result, err
		}
		if attempt.status == statusCompleted && attempt.steered > 0 && t.progress.answered < t.progress.messages {
			params.Input = []inputItem{}
			continue // The CLI has only stored a steer that came in the attempt's last instant.
		}
		retry, hasReset := attempt.planLimits.retryAfter(attempt.failure)
		if attempt.status != statusFailed || !t.mayRetry(attempt.failure, hasReset) {
			return t.judge()
		}

		t.progress.answer.breakResponse()
		params.Input = []inputItem{}
		if attempt.failure.isContextFull() {
			t.outgrewContext = true
			continue // The CLI compacts the conversation before its next request.
		}
		if !hasReset {
			retry = job.Event{
				Kind:  job.EventRetry,
				Code:  attempt.failure.code(),
				Text:  attempt.failure.text(),
				Delay: delays.next(t.progress.responses),
			}
		}
		if err := agent.WaitToRetry(ctx, retry, t.progress.emit); err != nil {
			return t.progress.result, err
		}
	}
}

// interrupt stops a turn that run has left, and reads the rest of it. The CLI is killed next, so no error matters.
func (t *turn) interrupt(ctx context.Context) {
	if t.attempt != nil && t.attempt.interrupt(ctx) == nil {
		_ = t.readAttempt(ctx)
	}
}

// wasAccepted reports whether the CLI began the turn.
func (t *turn) wasAccepted() bool {
	return t.progress.promptStored || t.attempt != nil && t.attempt.id != ""
}

// readAttempt reads the latest attempt to its end. Then it takes from the transcript the usage that
// the CLI has not announced: that of a compaction, and of the last response before it was stopped.
func (t *turn) readAttempt(ctx context.Context) error {
	err := t.attempt.readToEnd(ctx)
	if err != nil || t.progress.compacted {
		t.progress.usage.raiseTo(t.thread.transcript.readAfter(t.transcriptStart).usage)
	}
	return err
}

// mayRetry reports whether another attempt may succeed after that failure. hasReset says that it is a limit whose end is known.
func (t *turn) mayRetry(failure turnError, hasReset bool) bool {
	switch {
	case !t.progress.promptStored, t.exceedsTokenRate(failure):
		return false
	case failure.isContextFull():
		// One compaction is worth a try, unless it would cut a long prompt short without saying so.
		return !t.outgrewContext && !t.hasLongPrompt()
	}
	return failure.isTransient() || hasReset
}

// exceedsTokenRate recognises a prompt with more tokens than the account may use in a minute. The
// CLI hides the API's reason, but such a 429 states no wait.
func (t *turn) exceedsTokenRate(failure turnError) bool {
	return failure.isRateLimit() && !t.progress.toldToWait && t.progress.responses == 0 && t.hasLongPrompt()
}

func (t *turn) hasLongPrompt() bool {
	return t.request.Prompt.Only(job.TextPart).Size() >= longPromptBytes
}

// judge works out what the turn came to, once its last attempt has ended.
func (t *turn) judge() (agent.Result, error) {
	status := t.attempt.status
	failure := t.attempt.failure
	result := t.progress.result
	if t.request.Schema != nil {
		result.Answer, result.Cut = t.progress.answer.lastMessage()
	} else {
		result.Answer, result.Cut = t.progress.answer.allMessages()
	}
	// A command that the sandbox stops at once has no item, but a second response follows it.
	result.HiddenTools = t.progress.responses != 1 || status != statusCompleted
	if result.HiddenTools {
		written := t.thread.transcript.readAfter(t.transcriptStart)
		t.reportRefusals(written.refusals)
		// A script that the model has left running would call its remaining tools during the next turn.
		result.Restart = written.runningScripts > 0
	}
	if len(t.thread.subagents.running) > 0 {
		result.Restart = true
		result.Note("The agent ended its turn while a sub-agent was still at work, so that was stopped.")
	}

	switch {
	case failure.isIncomplete("max_output_tokens") && result.Answer != "":
		result.Cut = true
	case status == statusFailed:
		result.Refused = failure.refusesContent() || t.exceedsTokenRate(failure)
		return result, failure.asJobError()
	case status != statusCompleted:
		return result, job.Errorf(job.CLIError, "the turn ended as %q", status)
	case result.Answer == "" && !t.progress.agentActed && t.progress.responses <= 1:
		// A refusal by the model looks like this too, since the CLI drops its text.
		return result, job.Errorf(job.ModelError, "the model gave no answer: send the message again, or reword it")
	case result.Answer == "":
		result.Note("The agent ended its turn without an answer: ask it what it did.")
	}
	if t.outgrewContext {
		result.Note("The conversation outgrew the model's context window and was summarized, so the agent may have lost early details.")
	}
	return result, nil
}

// reportRefusals emits the denials that only the transcript shows.
func (t *turn) reportRefusals(refusals []refusal) {
	launch := t.thread.launch
	if !asksOnlyAboutRisk(launch) {
		return
	}
	for _, r := range refusals {
		if len(r.paths) == 0 {
			t.progress.emit(job.Event{Kind: job.EventDenial, Tool: "shell", Text: r.command})
			continue
		}
		t.progress.emit(job.Event{Kind: job.EventDenial, Tool: "apply_patch", Text: strings.Join(r.paths, ", ")})
		for _, path := range r.paths {
			_ = launch.Shell.CheckWrite(path) // This gives the caller its advice.
		}
	}
}

// backoff gives the waits between a turn's attempts. They start at a second and double, until the model responds again.
type backoff struct {
	failures  int
	responses int
}

// next returns the wait after a failure, given how many responses the turn has had by now.
func (b *backoff) next(responses int) time.Duration {
	if responses > b.responses {
		*b = backoff{responses: responses}
	}
	delay := time.Second << min(b.failures, maxDoublings)
	b.failures++
	return delay
}
