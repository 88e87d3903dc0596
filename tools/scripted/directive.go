package scripted

import (
	"regexp"
	"slices"
	"strings"
)

// Directive is one instruction in a prompt. In [[shell ls -l]], Verb is "shell" and Rest is "ls -l".
type Directive struct {
	Verb string
	Rest string
}

// cutFirstWord splits Rest at its first space.
func (d Directive) cutFirstWord() (first, rest string) {
	first, rest, _ = strings.Cut(d.Rest, " ")
	return first, rest
}

// isCall reports whether the directive makes the model call a tool.
func (d Directive) isCall() bool {
	return slices.Contains([]string{"shell", "escalate", "write", "read", "call", "tool"}, d.Verb)
}

var directivePattern = regexp.MustCompile(`(?s)\[\[(\w+) ?(.*?)\]\]`)

func parseDirectives(prompt string) []Directive {
	var found []Directive
	for _, match := range directivePattern.FindAllStringSubmatch(prompt, -1) {
		found = append(found, Directive{Verb: match[1], Rest: match[2]})
	}
	return found
}

// step is the part of a prompt's directives that one response acts on.
type step struct {
	directives []Directive
	// calls are the directives that call tools. The last step of a turn has none, and gives the answer.
	calls []Directive
	// callsBefore counts the tool calls in the turn's earlier steps.
	callsBefore int
}

// currentStep returns the first step that has a call without a result, given how many tool results
// the turn has so far. If every call has a result, it returns the last step.
func currentStep(all []Directive, results int) step {
	var current step
	for i, d := range all {
		current.directives = append(current.directives, d)
		if !d.isCall() {
			continue
		}
		current.calls = append(current.calls, d)
		joinsNextCall := i+1 < len(all) && all[i+1].Verb == "and"
		if joinsNextCall {
			continue
		}
		callsSoFar := current.callsBefore + len(current.calls)
		if callsSoFar > results {
			return current
		}
		current = step{callsBefore: callsSoFar}
	}
	return current
}

// notesIn returns the text of every [[note]] in the prompts.
func notesIn(prompts []string) []string {
	var notes []string
	for _, prompt := range prompts {
		for _, d := range parseDirectives(prompt) {
			if d.Verb == "note" {
				notes = append(notes, d.Rest)
			}
		}
	}
	return notes
}

// pendingThen finds the last prompt that has directives. If that prompt ends in a [[then]], it returns its text.
func pendingThen(prompts []string) (text string, ok bool) {
	for _, prompt := range slices.Backward(prompts) {
		directives := parseDirectives(prompt)
		if len(directives) > 0 {
			last := directives[len(directives)-1]
			return last.Rest, last.Verb == "then"
		}
	}
	return "", false
}
