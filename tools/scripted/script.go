// Package scripted is a model that does as the prompt says. It speaks Anthropic's, OpenAI's and
// Google's APIs, so the real CLIs can be run with no key and no network.
//
// A prompt holds directives in double square brackets. The tool calls come first, one for each
// model request; the rest shape the answer, which is "ok" and the tools' results by default.
//
//	[[shell COMMAND]]        run a command
//	[[escalate COMMAND]]     the same, but ask to leave the CLI's sandbox
//	[[write PATH TEXT]]      create a file with the CLI's own tool
//	[[read PATH]]            read a file with the CLI's own tool
//	[[call SERVER TOOL JSON]] call an MCP tool
//	[[note TEXT]]            something for a later turn to recall
//	[[recall]]               answer with every note in the conversation
//	[[say TEXT]]             answer with this
//	[[json TEXT]]            the same, through the CLI's tool for structured output if it has one
//	[[then TEXT]]            answer the next prompt with this, if that has no directive
//	[[count N]]              answer with the numbers from 1 to N
//	[[wait DURATION]]        be silent this long before the answer
//	[[stall]]                send the answer's text, and never finish
//	[[fail STATUS SECONDS]]  answer with this HTTP status, and this Retry-After if given
//	[[block]]                answer as a safety filter does
package scripted

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Request is one model request, in the terms that the three APIs share.
type Request struct {
	Vendor, Model, Effort, Key string
	// Prompts are the user's messages, without those that a CLI adds of its own.
	Prompts []string
	// Results are all the tool results, and Fresh those since the last prompt.
	Results, Fresh []string
	// Body is the request as it came.
	Body string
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

var addedByCLI = regexp.MustCompile(`^\s*(<system-reminder>|<environment_context>|<session_context>|<turn_aborted>|# AGENTS.md|\[Request interrupted|\[System:|System: |Your response above was stopped)`)

func (r *Request) addPrompt(text string) {
	if !addedByCLI.MatchString(text) && text != "" {
		r.Prompts, r.Fresh = append(r.Prompts, text), nil
	}
}

func (r *Request) addResult(text string) {
	r.Results, r.Fresh = append(r.Results, text), append(r.Fresh, text)
}

// Directive is one instruction in a prompt.
type Directive struct{ Verb, Rest string }

// split cuts the first word from the rest.
func (d Directive) split() (first, rest string) {
	first, rest, _ = strings.Cut(d.Rest, " ")
	return first, rest
}

var directivePattern = regexp.MustCompile(`(?s)\[\[(\w+) ?(.*?)\]\]`)

func directives(prompt string) (found []Directive) {
	for _, match := range directivePattern.FindAllStringSubmatch(prompt, -1) {
		found = append(found, Directive{Verb: match[1], Rest: match[2]})
	}
	return found
}

// Reply is what the model does with a request.
type Reply struct {
	// Tool, if set, is the whole reply.
	Tool           *Directive
	Text           string
	Wait           time.Duration
	Stall, Blocked bool
	Status         int
	RetryAfter     string
}

// Decide follows the directives in the request's last prompt.
func Decide(request *Request) Reply {
	var reply Reply
	calls := 0
	given := directives(request.Prompt())
	for _, prompt := range slices.Backward(request.Prompts) {
		if earlier := directives(prompt); len(given) == 0 && len(earlier) > 0 {
			if last := earlier[len(earlier)-1]; last.Verb == "then" {
				return Reply{Text: last.Rest}
			}
			break
		}
	}
	for _, d := range given {
		first, rest := d.split()
		switch d.Verb {
		case "shell", "escalate", "write", "read", "call":
			if calls++; calls > len(request.Fresh) {
				return Reply{Tool: &d}
			}
		case "recall":
			reply.Text += "You told me: " + cmp.Or(strings.Join(notes(request.Prompts), ", "), "nothing")
		case "json":
			if strings.Contains(request.Body, `"name":"StructuredOutput"`) && len(request.Fresh) == calls {
				return Reply{Tool: &d}
			}
			reply.Text += d.Rest
		case "say":
			reply.Text += d.Rest
		case "count":
			last, _ := strconv.Atoi(first)
			reply.Text += Count(last)
		case "wait":
			reply.Wait, _ = time.ParseDuration(d.Rest)
		case "stall":
			reply.Stall = true
		case "block":
			reply.Blocked = true
		case "fail":
			reply.Status, _ = strconv.Atoi(first)
			reply.RetryAfter = rest
		}
	}
	reply.Text = cmp.Or(reply.Text, strings.Join(append([]string{"ok"}, request.Fresh...), "\n"))
	return reply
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
