// Package scripted is a model that does as the prompt says. It speaks Anthropic's, OpenAI's and
// Google's APIs, so the real CLIs can be run with no key and no network.
//
// A prompt holds directives in double square brackets. A turn is a row of steps: one for each
// tool call, in the order given, and then the answer.
//
// These call tools:
//
//	[[shell COMMAND]]          run a command
//	[[escalate COMMAND]]       the same, but ask to leave the CLI's sandbox
//	[[write PATH TEXT]]        create a file with the CLI's own tool
//	[[read PATH]]              read a file with the CLI's own tool
//	[[call SERVER TOOL JSON]]  call an MCP tool
//	[[tool NAME JSON]]         call any tool of the CLI by its name
//	[[and]]                    between two calls: make both in one response
//
// These make the answer, wherever they stand. By default it is "ok" and the tools' results.
//
//	[[say TEXT]]               answer with this
//	[[part TEXT]]              the same, in a block or message of its own
//	[[json TEXT]]              the same, through the CLI's tool for structured output if it has one
//	[[count N]]                answer with the numbers from 1 to N
//	[[recall]]                 answer with every note in the conversation
//	[[empty]]                  end with no text
//	[[stall]]                  send the answer's text, and never finish
//	[[block]]                  answer as a safety filter does
//
// These shape the step that follows them, as does any directive that a vendor's file adds:
//
//	[[think TEXT]]             think first, at the cost of ThoughtTokens
//	[[preface TEXT]]           say this before the call
//	[[wait DURATION]]          be silent this long first
//	[[fail STATUS SECONDS]]    always respond with this HTTP status, and this stated wait if given
//	[[flaky N STATUS SECONDS]] the same, for the first N requests only
//	[[drop TEXT]]              for one request, send this text and drop the connection
//	[[cut TEXT]]               for one request, send this text and stop at the limit on output tokens
//	[[cut]]                    always stop at that limit, after the answer's text
//
// These reach beyond their turn:
//
//	[[note TEXT]]              something for a later turn to recall
//	[[then TEXT]]              answer the next prompt with this, if that has no directive
//	[[poison]]                 refuse every request that holds this prompt; see also PoisonCommand
package scripted

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// PoisonCommand prints something for which the API refuses every request that holds the result.
const PoisonCommand = "echo poisoned-result | tr a-z A-Z"

const poisonedResult = "POISONED-RESULT"

// Request is one model request, in the terms that the three APIs share.
type Request struct {
	Vendor, Model, Effort, Key string
	// Prompts are the user's messages, without those that a CLI adds of its own.
	Prompts []string
	// Results are all the tool results, and Fresh those since the last prompt.
	Results, Fresh []string
	// Attempt counts the earlier requests for the same step: those with the same model, prompts
	// and number of results. Conversations that are alike in all of these share the count.
	Attempt int
	// At, URL, Header and Body are the request as it came.
	At     time.Time
	URL    string
	Header http.Header
	Body   string
	// whole says that the reply is not to be streamed.
	whole bool
}

// Prompt returns the last of the prompts.
func (r *Request) Prompt() string {
	if len(r.Prompts) == 0 {
		return ""
	}
	return r.Prompts[len(r.Prompts)-1]
}

// A vendor's file may leave out more of its CLI's messages before it calls addPrompt.
var addedByCLI = regexp.MustCompile(`^\s*(<system-reminder>|<environment_context>|<session_context>|<turn_aborted>|# AGENTS.md` +
	`|\[Request interrupted|\[System:|System: |Your response above was stopped|Output token limit hit)`)

func (r *Request) addPrompt(text string) {
	if !addedByCLI.MatchString(text) && text != "" {
		r.Prompts = append(r.Prompts, text)
		r.Fresh = nil
	}
}

func (r *Request) addResult(text string) {
	r.Results = append(r.Results, text)
	r.Fresh = append(r.Fresh, text)
}

func (r *Request) isPoisoned() bool {
	return slices.ContainsFunc(r.Prompts, func(prompt string) bool { return strings.Contains(prompt, "[[poison]]") }) ||
		slices.ContainsFunc(r.Results, func(result string) bool { return strings.Contains(result, poisonedResult) })
}

// Directive is one instruction in a prompt.
type Directive struct{ Verb, Rest string }

// split cuts the first word from the rest.
func (d Directive) split() (first, rest string) {
	first, rest, _ = strings.Cut(d.Rest, " ")
	return first, rest
}

func (d Directive) isCall() bool {
	return slices.Contains([]string{"shell", "escalate", "write", "read", "call", "tool"}, d.Verb)
}

var directivePattern = regexp.MustCompile(`(?s)\[\[(\w+) ?(.*?)\]\]`)

func directives(prompt string) (found []Directive) {
	for _, match := range directivePattern.FindAllStringSubmatch(prompt, -1) {
		found = append(found, Directive{Verb: match[1], Rest: match[2]})
	}
	return found
}

// Reply is what the model does with a request. A vendor sends Thought, then Text, then Calls.
type Reply struct {
	Thought string
	// ThoughtTokens are spent on top of OutputTokens.
	ThoughtTokens int
	// Text is all of Parts together. It may be empty.
	Text  string
	Parts []string
	// Calls are made side by side, and Tool is the first of them.
	Calls []Directive
	Tool  *Directive
	Wait  time.Duration
	// Cut says that the reply ends at the limit on output tokens.
	Cut bool
	// Stall and Drop say that the stream hangs, or breaks off, after Text.
	Stall, Drop bool
	Blocked     bool

	// Status, if set, makes the reply an HTTP error. RetryAfter is the wait that it states, in seconds.
	Status     int
	RetryAfter string
	// Poisoned says that the error is for something in the history that the API will never accept.
	Poisoned bool
	// Limit, if set, says that the error is for a request of Tokens, which is more than that.
	Tokens, Limit int

	// given are the step's own directives.
	given []Directive
}

// Option looks for a directive of the step. It is how a vendor's file adds directives of its own.
func (r Reply) Option(verb string) (rest string, ok bool) {
	for _, d := range r.given {
		if d.Verb == verb {
			return d.Rest, true
		}
	}
	return "", false
}

// Split returns a reply for each part of the text. Only the last of them stalls or drops.
func (r Reply) Split() []Reply {
	parts := make([]Reply, len(r.Parts))
	for i, text := range r.Parts {
		isLast := i == len(parts)-1
		parts[i] = Reply{Text: text, Stall: r.Stall && isLast, Drop: r.Drop && isLast}
	}
	return parts
}

func (r *Reply) setText(parts ...string) {
	r.Parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
	r.Text = strings.Join(r.Parts, "")
}

func (r *Reply) setCalls(calls []Directive) {
	r.Calls = calls
	r.Tool = &calls[0]
}

// Decide follows the directives in the request's last prompt.
func Decide(request *Request) Reply {
	var reply Reply
	if request.isPoisoned() {
		return Reply{Status: http.StatusBadRequest, Poisoned: true}
	}
	all := directives(request.Prompt())
	if text, ok := promised(request.Prompts); ok && len(all) == 0 {
		reply.setText(text)
		return reply
	}
	given, callsBefore := stepAfter(all, len(request.Fresh))
	reply.given = given
	calls := slices.DeleteFunc(slices.Clone(given), func(d Directive) bool { return !d.isCall() })
	structured := slices.IndexFunc(all, func(d Directive) bool { return d.Verb == "json" })
	switch {
	case len(calls) > 0:
		reply.setCalls(calls)
	case structured >= 0 && len(request.Fresh) == callsBefore && strings.Contains(request.Body, `"name":"StructuredOutput"`):
		reply.setCalls(all[structured : structured+1])
	default:
		reply.answer(all, request)
	}
	reply.shape()
	if mishaps := reply.mishaps(); request.Attempt < len(mishaps) {
		return mishaps[request.Attempt]
	}
	return reply
}

// promised returns the text of a [[then]] that ends the last prompt with directives.
func promised(prompts []string) (text string, ok bool) {
	for _, prompt := range slices.Backward(prompts) {
		if given := directives(prompt); len(given) > 0 {
			last := given[len(given)-1]
			return last.Rest, last.Verb == "then"
		}
	}
	return "", false
}

// stepAfter returns the directives of the step that follows that many tool results, and the
// number of calls in the steps before it.
func stepAfter(all []Directive, results int) (step []Directive, callsBefore int) {
	calls := 0
	for i, d := range all {
		step = append(step, d)
		if !d.isCall() {
			continue
		}
		calls++
		if i+1 < len(all) && all[i+1].Verb == "and" {
			continue
		}
		if calls > results {
			return step, callsBefore
		}
		step = nil
		callsBefore = calls
	}
	return step, callsBefore
}

// answer makes the turn's last reply.
func (r *Reply) answer(all []Directive, request *Request) {
	parts := []string{""}
	isEmpty := false
	for _, d := range all {
		last := &parts[len(parts)-1]
		switch d.Verb {
		case "say", "json":
			*last += d.Rest
		case "part":
			parts = append(parts, d.Rest, "")
		case "count":
			upTo, _ := strconv.Atoi(d.Rest)
			*last += Count(upTo)
		case "recall":
			*last += "You told me: " + cmp.Or(strings.Join(notes(request.Prompts), ", "), "nothing")
		case "empty":
			isEmpty = true
		case "stall":
			r.Stall = true
		case "block":
			r.Blocked = true
		}
	}
	r.setText(parts...)
	if r.Text == "" && !isEmpty {
		r.setText(strings.Join(append([]string{"ok"}, request.Fresh...), "\n"))
	}
}

// shape applies the step's directives that hold for each request.
func (r *Reply) shape() {
	for _, d := range r.given {
		switch d.Verb {
		case "think":
			r.Thought = d.Rest
			r.ThoughtTokens = ThoughtTokens
		case "preface":
			r.setText(append([]string{d.Rest}, r.Parts...)...)
		case "wait":
			r.Wait, _ = time.ParseDuration(d.Rest)
		case "cut":
			r.Cut = r.Cut || d.Rest == ""
		case "fail":
			status, seconds := d.split()
			r.Status, _ = strconv.Atoi(status)
			r.RetryAfter = seconds
		}
	}
}

// mishaps returns the replies that the step's first requests get in place of r.
func (r Reply) mishaps() (replies []Reply) {
	for _, d := range r.given {
		mishap := Reply{given: r.given}
		switch {
		case d.Verb == "flaky":
			count, rest := d.split()
			status, seconds, _ := strings.Cut(rest, " ")
			times, _ := strconv.Atoi(count)
			mishap.Status, _ = strconv.Atoi(status)
			mishap.RetryAfter = seconds
			replies = append(replies, slices.Repeat([]Reply{mishap}, max(times, 0))...)
		case d.Verb == "drop", d.Verb == "cut" && d.Rest != "":
			mishap.setText(d.Rest)
			mishap.Drop = d.Verb == "drop"
			mishap.Cut = d.Verb == "cut"
			replies = append(replies, mishap)
		}
	}
	return replies
}

func notes(prompts []string) (found []string) {
	for _, prompt := range prompts {
		for _, d := range directives(prompt) {
			if d.Verb == "note" {
				found = append(found, d.Rest)
			}
		}
	}
	return found
}

// Count returns a text of any length that no CLI takes for a model stuck in a loop.
func Count(last int) string {
	numbers := make([]string, last)
	for i := range numbers {
		numbers[i] = strconv.Itoa(i + 1)
	}
	return strings.Join(numbers, " ")
}
