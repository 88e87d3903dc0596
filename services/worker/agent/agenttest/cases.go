package agenttest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/process"
)

// What the scripted model reports for each response, and adds to one in which it thinks.
const (
	inputTokens   = 100
	cachedTokens  = 40
	outputTokens  = 7
	thoughtTokens = 5000
)

// sharedCases returns the cases that every adapter must pass. What they want is written here and not
// recorded, so that recording a faulty adapter does not make its test pass.
func sharedCases() []Case {
	return []Case{
		newCase("answer",
			start(Start{}),
			say("[[say hello]]", want{answer: "hello", usage: tokens(1, 0)}),
		),
		newCase("follow-up",
			start(Start{}),
			say("[[note blue]] [[say noted]]", want{answer: "noted", usage: tokens(1, 0)}),
			say("[[recall]]", want{answer: "You told me: blue", usage: tokens(1, 0)}),
		),
		newCase("prompt-in-parts",
			start(Start{}),
			run(Run{Prompt: []string{"[[say one ", "word]]"}}, want{answer: "one word"}),
		),
		newCase("thinking-and-a-tool-call",
			start(Start{}),
			say("[[think Let me look.]] [[shell echo hi]] [[say done]]", want{
				answer: "done",
				events: []job.EventKind{job.EventThought, job.EventToolCall, job.EventToolResult, job.EventText},
				usage:  tokens(2, 1),
			}),
		),
		newCase("denial",
			start(Start{Permission: job.Read}),
			say("[[write new.txt x]] [[say I could not.]]", want{answer: "I could not.", events: []job.EventKind{job.EventDenial}}),
		),
		newCase("retry",
			start(Start{}),
			say("[[flaky 1 429 2]] [[say at last]]", want{
				answer: "at last",
				events: []job.EventKind{job.EventRetry, job.EventText},
				usage:  tokens(1, 0),
			}),
		),
		newCase("api-error",
			start(Start{}),
			say("[[poison]]", want{code: job.ModelError, refused: true}),
		),
		newCase("turn-after-an-error",
			start(Start{}),
			say("[[fail 400]]", want{code: job.ModelError, refused: true}),
			say("[[say still here]]", want{answer: "still here", usage: tokens(1, 0)}),
		),
		newCase("interrupt",
			start(Start{}),
			run(Run{Prompt: []string{"[[note blue]] [[shell sleep 60]]"}, CancelAt: job.EventToolCall}, want{err: context.Canceled}),
			step{entry: Entry{Kind: KindInterrupt}},
			start(Start{Resume: true}),
			say("[[recall]]", want{answer: "You told me: blue"}),
		),
		newCase("resume",
			start(Start{}),
			say("[[note blue]] [[say noted]]", want{answer: "noted"}),
			start(Start{Resume: true}),
			say("[[recall]]", want{answer: "You told me: blue", usage: tokens(1, 0)}),
		),
		newCase("resume-of-a-lost-conversation",
			step{
				entry: Entry{Kind: KindStart, Text: Encode(Start{SessionID: placeholderUUID(0)})},
				want:  want{err: agent.ErrNoSession},
			},
		),
		newCase("cli-dies",
			start(Start{}),
			run(Run{Prompt: []string{"[[say half an ans]] [[stall]]"}, KillAt: job.EventText}, want{err: process.ErrExited}),
		),
	}
}

// step is a step of a shared case, with what it must come to.
type step struct {
	entry Entry
	want  want
}

func newCase(name string, steps ...step) Case {
	c := Case{Name: name}
	for _, s := range steps {
		c.Steps = append(c.Steps, s.entry)
		c.wants = append(c.wants, s.want)
	}
	return c
}

func start(options Start) step { return step{entry: Entry{Kind: KindStart, Text: Encode(options)}} }

func run(options Run, outcome want) step {
	return step{entry: Entry{Kind: KindRun, Text: Encode(options)}, want: outcome}
}

func say(prompt string, outcome want) step { return run(Run{Prompt: []string{prompt}}, outcome) }

// tokens returns the usage of that many responses, of which that many had a thought.
func tokens(responses, thoughts int64) *job.Usage {
	return &job.Usage{
		InputTokens:  responses * inputTokens,
		CachedTokens: responses * cachedTokens,
		OutputTokens: responses*outputTokens + thoughts*thoughtTokens,
	}
}

// want is what a step must come to with every adapter. The zero want is a step that succeeds with no answer.
type want struct {
	// answer is the result's, and must also end the text that was emitted.
	answer string
	// events must have been emitted in this order, with any others between them.
	events []job.EventKind
	// usage, if set, is the sum of the usage events, apart from their cost.
	usage   *job.Usage
	refused bool
	// code is that of the *job.Error that the step ends in, and err any other error.
	code job.Code
	err  error
}

// check returns a sentence for each way in which the outcome is not the wanted one.
func (w want) check(got Outcome) []string {
	var problems []string
	report := func(format string, args ...any) { problems = append(problems, fmt.Sprintf(format, args...)) }

	if failure, ok := errors.AsType[*job.Error](got.Err); ok {
		if failure.Code != w.code {
			report("the failure is %q, want the code %q", failure, w.code)
		}
	} else if w.code != "" || !errors.Is(got.Err, w.err) {
		report("the error is %v, want the code %q or the error %v", got.Err, w.code, w.err)
	}
	if got.Result.Answer != w.answer || got.Result.Refused != w.refused {
		report("the result is %+v, want the answer %q and Refused %v", got.Result, w.answer, w.refused)
	}
	if text := got.text(); !strings.HasSuffix(text, w.answer) {
		report("the emitted text is %q, want it to end in %q", text, w.answer)
	}
	if !got.hasInOrder(w.events) {
		report("the events are %+v, want %q among them in that order", got.Events, w.events)
	}
	if usage := got.tokens(); w.usage != nil && usage != *w.usage {
		report("the usage is %+v, want %+v", usage, *w.usage)
	}
	return problems
}

func (o Outcome) text() string {
	var text strings.Builder
	for _, event := range o.Events {
		if event.Kind == job.EventText {
			text.WriteString(event.Text)
		}
	}
	return text.String()
}

func (o Outcome) tokens() job.Usage {
	var usage job.Usage
	for _, event := range o.Events {
		usage.Add(event.Usage)
	}
	usage.CostUSD = 0
	return usage
}

func (o Outcome) hasInOrder(kinds []job.EventKind) bool {
	rest := o.Events
	for _, kind := range kinds {
		at := slices.IndexFunc(rest, func(event job.Event) bool { return event.Kind == kind })
		if at < 0 {
			return false
		}
		rest = rest[at+1:]
	}
	return true
}
