// Package scripted is a fake model that follows directives in the prompt. It serves Anthropic's, OpenAI's
// and Google's APIs, so that tests can run the real CLIs with no key and no network.
//
// Directives stand in double square brackets. A turn is a sequence of steps, each of which is one response:
// a step for each tool call, in the order given, and then a step for the answer. For example,
//
//	[[think hmm]] [[shell ls]] [[say Done.]]
//
// thinks and runs ls in its first step, and answers "Done." in its second.
//
// These directives call tools:
//
//	[[shell COMMAND]]          run a command
//	[[escalate COMMAND]]       run a command, and ask to leave the CLI's sandbox for it
//	[[write PATH TEXT]]        create a file with the CLI's own tool
//	[[read PATH]]              read a file with the CLI's own tool
//	[[call SERVER TOOL JSON]]  call an MCP tool
//	[[tool NAME JSON]]         call any tool of the CLI by its name, which for Codex may be NAMESPACE.NAME
//	[[and]]                    between two calls: make both in one response
//
// These build the answer, wherever they stand in the prompt. The default answer is "ok" and the tools' results.
//
//	[[say TEXT]]               answer with the text
//	[[part TEXT]]              answer with the text, in a block or message of its own
//	[[json TEXT]]              answer with the text, through the CLI's tool for structured output if it has one
//	[[count N]]                answer with the numbers from 1 to N
//	[[recall]]                 answer with every note in the conversation
//	[[empty]]                  end with no text
//	[[stall]]                  send the answer's text, and never finish
//	[[block]]                  answer as a safety filter does
//
// These modify the step that follows them. Each vendor's type documents more directives of this kind.
//
//	[[think TEXT]]             think first, at the cost of ThoughtTokens
//	[[preface TEXT]]           say the text before the call
//	[[wait DURATION]]          stay silent for this long first
//	[[fail STATUS SECONDS]]    always respond with this HTTP status, and ask for this wait if one is given
//	[[flaky N STATUS SECONDS]] fail in the same way, but only for the first N requests
//	[[drop TEXT]]              for one request, send this text and drop the connection
//	[[cut TEXT]]               for one request, send this text and stop at the limit on output tokens
//	[[cut]]                    always stop at that limit, after the answer's text
//
// These affect later turns:
//
//	[[note TEXT]]              store the text for a later [[recall]]
//	[[then TEXT]]              answer the next prompt with the text, if that prompt has no directive
//	[[poison]]                 refuse every request that contains this prompt; see also PoisonCommand
package scripted

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Decide returns the reply that the directives in the request's last prompt ask for.
func Decide(request *Request) Reply {
	if request.isPoisoned() {
		return Reply{Status: http.StatusBadRequest, Poisoned: true}
	}
	all := parseDirectives(request.Prompt())
	if text, ok := pendingThen(request.Prompts); ok && len(all) == 0 {
		var reply Reply
		reply.setText(text)
		return reply
	}

	current := currentStep(all, len(request.Fresh))
	if failures := initialFailures(current.directives); request.Attempt < len(failures) {
		return failures[request.Attempt]
	}
	reply := Reply{Calls: current.calls}
	if len(reply.Calls) == 0 {
		reply = finalReply(all, current, request)
	}
	return withModifiers(reply, current.directives)
}

// finalReply returns the reply for the turn's last step. This is the answer, unless the answer has to be
// handed to Claude Code's tool for structured output first.
func finalReply(all []Directive, last step, request *Request) Reply {
	structured := slices.IndexFunc(all, func(d Directive) bool { return d.Verb == "json" })
	alreadyCalled := len(request.Fresh) != last.callsBefore
	if structured >= 0 && !alreadyCalled && strings.Contains(request.Body, `"name":"StructuredOutput"`) {
		return Reply{Calls: []Directive{all[structured]}}
	}
	return answer(all, request)
}

// answer builds the turn's answer from all of the prompt's directives.
func answer(all []Directive, request *Request) Reply {
	var reply Reply
	parts := []string{""}
	wantsEmpty := false
	for _, d := range all {
		last := len(parts) - 1
		switch d.Verb {
		case "say", "json":
			parts[last] += d.Rest
		case "part":
			parts = append(parts, d.Rest, "")
		case "count":
			upTo, _ := strconv.Atoi(d.Rest)
			parts[last] += Count(upTo)
		case "recall":
			parts[last] += "You told me: " + cmp.Or(strings.Join(notesIn(request.Prompts), ", "), "nothing")
		case "empty":
			wantsEmpty = true
		case "stall":
			reply.Stall = true
		case "block":
			reply.Blocked = true
		}
	}
	reply.setText(parts...)
	if reply.Text == "" && !wantsEmpty {
		reply.setText(strings.Join(append([]string{"ok"}, request.Fresh...), "\n"))
	}
	return reply
}

// withModifiers applies those of a step's directives that affect every request for the step.
func withModifiers(reply Reply, directives []Directive) Reply {
	reply.directives = directives
	for _, d := range directives {
		switch d.Verb {
		case "think":
			reply.Thought = d.Rest
			reply.ThoughtTokens = ThoughtTokens
		case "preface":
			reply.setText(append([]string{d.Rest}, reply.Parts...)...)
		case "wait":
			reply.Wait, _ = time.ParseDuration(d.Rest)
		case "cut":
			if d.Rest == "" { // With a text, it is one of the initial failures.
				reply.Cut = true
			}
		case "fail":
			status, seconds := d.cutFirstWord()
			reply.Status, _ = strconv.Atoi(status)
			reply.RetryAfter = seconds
		}
	}
	return reply
}

// initialFailures returns the replies that a step's first requests get, in order, before the step succeeds.
func initialFailures(directives []Directive) []Reply {
	var failures []Reply
	for _, d := range directives {
		failure := Reply{directives: directives}
		switch {
		case d.Verb == "flaky":
			count, rest := d.cutFirstWord()
			status, seconds, _ := strings.Cut(rest, " ")
			times, _ := strconv.Atoi(count)
			failure.Status, _ = strconv.Atoi(status)
			failure.RetryAfter = seconds
			failures = append(failures, slices.Repeat([]Reply{failure}, max(times, 0))...)
		case d.Verb == "drop":
			failure.setText(d.Rest)
			failure.Drop = true
			failures = append(failures, failure)
		case d.Verb == "cut" && d.Rest != "":
			failure.setText(d.Rest)
			failure.Cut = true
			failures = append(failures, failure)
		}
	}
	return failures
}

// Count returns the numbers from 1 to last, separated by spaces. Tests use it for long answers,
// because a CLI takes repeated text for a model that is stuck in a loop.
func Count(last int) string {
	numbers := make([]string, last)
	for i := range numbers {
		numbers[i] = strconv.Itoa(i + 1)
	}
	return strings.Join(numbers, " ")
}
