package scripted

import (
	"slices"
	"strings"
	"time"
)

// statusOverloaded is Anthropic's own HTTP status for an overload. The other vendors answer with 503 instead.
const statusOverloaded = 529

// Reply is the model's response to a request, in a form that is the same for every vendor.
// A vendor sends Thought first, then Text, then Calls.
type Reply struct {
	Thought string
	// ThoughtTokens are reported on top of OutputTokens.
	ThoughtTokens int
	// Parts are the blocks or messages of text, and Text is all of them joined. Both may be empty.
	Parts []string
	Text  string
	// Calls are the tool calls, which the CLI may run in parallel.
	Calls []Directive

	// Wait is how long the model stays silent before it responds.
	Wait time.Duration
	// Cut ends the reply at the limit on output tokens.
	Cut bool
	// Stall makes the stream hang after Text.
	Stall bool
	// Drop breaks the connection after Text.
	Drop bool
	// Blocked makes the reply that of a safety filter.
	Blocked bool

	// Status, if it is not zero, makes the reply an HTTP error.
	Status int
	// RetryAfter is the wait that the error asks for, in seconds.
	RetryAfter string
	// Poisoned marks the error as one for content that the API will never accept.
	Poisoned bool
	// Limit, if it is not zero, marks the error as one for a request whose Tokens exceed the context window.
	Limit  int
	Tokens int

	// directives are those of the step that the reply is for.
	directives []Directive
}

// option returns the arguments of the step's directive with that verb.
// Each vendor uses it to support directives of its own.
func (r Reply) option(verb string) (rest string, ok bool) {
	for _, d := range r.directives {
		if d.Verb == verb {
			return d.Rest, true
		}
	}
	return "", false
}

// hasOption reports whether the step has a directive with that verb.
func (r Reply) hasOption(verb string) bool {
	_, ok := r.option(verb)
	return ok
}

// splitParts returns one reply for each part of the text. Only the last one stalls or drops.
func (r Reply) splitParts() []Reply {
	parts := make([]Reply, len(r.Parts))
	for i, text := range r.Parts {
		isLast := i == len(parts)-1
		parts[i] = Reply{Text: text, Stall: r.Stall && isLast, Drop: r.Drop && isLast}
	}
	return parts
}

// setText sets Parts and Text together, leaving out empty parts.
func (r *Reply) setText(parts ...string) {
	r.Parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
	r.Text = strings.Join(r.Parts, "")
}
