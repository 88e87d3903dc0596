package dialog

import (
	"regexp"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
)

// Not every CLI has a tool for questions, and none has one that outlasts its process. So an agent asks by ending its reply
// with one of two tags, which the invitation describes.
const (
	tagStart = "<ask_"

	maxRequestBytes = 16 << 10
	maxOptions      = 10
	maxOptionChars  = 200
)

var (
	// A model may put the request in a block of code.
	requestPattern = regexp.MustCompile(`(?s)^<ask_(user|to_run)(?: permission="(\w+)")?>(.*)</ask_(?:user|to_run)>[\s` + "`" + `]*$`)
	optionPattern  = regexp.MustCompile(`(?s)<option>(.*?)</option>`)
)

// parseRequest reads the request with which a text ends, and says where it starts. A command gets the permission that it asks
// for if that is among those offered, and otherwise the highest of them.
func parseRequest(text string, offered []job.Permission) (input job.Input, start int, found bool) {
	start = strings.LastIndex(text, tagStart)
	if start < 0 || len(text)-start > maxRequestBytes {
		return job.Input{}, 0, false
	}
	match := requestPattern.FindStringSubmatch(text[start:])
	switch {
	case match == nil:
		return job.Input{}, 0, false
	case match[1] == "user":
		input = parseQuestion(match[3])
	case len(offered) > 0:
		input = job.Input{Kind: job.Approval, Tool: job.CommandTool, Text: strings.TrimSpace(match[3]), Needs: offered[len(offered)-1]}
		if asked := job.Permission(match[2]); slices.Contains(offered, asked) {
			input.Needs = asked
		}
	}
	return input, start, input.Text != ""
}

func parseQuestion(body string) job.Input {
	input := job.Input{Kind: job.Question, Text: strings.TrimSpace(optionPattern.ReplaceAllString(body, ""))}
	for _, match := range optionPattern.FindAllStringSubmatch(body, maxOptions) {
		if option := job.OneLine(match[1], maxOptionChars); option != "" {
			input.Options = append(input.Options, option)
		}
	}
	return input
}

// requestFilter passes a CLI's events on, but holds back text that may turn out to be a request.
type requestFilter struct {
	emit func(job.Event)
	held string
}

func (f *requestFilter) add(event job.Event) {
	switch event.Kind {
	case job.EventText:
		f.held += event.Text
		f.release(f.safeLength())
	case job.EventUsage, job.EventThought: // These come in the middle of a message too.
		f.emit(event)
	default:
		f.flush()
		f.emit(event)
	}
}

// safeLength returns how much of the held text can be no part of a request.
func (f *requestFilter) safeLength() int {
	if start := strings.LastIndex(f.held, tagStart); start >= 0 && len(f.held)-start <= maxRequestBytes {
		return start
	}
	if start := strings.LastIndexByte(f.held, '<'); start >= 0 && strings.HasPrefix(tagStart, f.held[start:]) {
		return start
	}
	return len(f.held)
}

func (f *requestFilter) release(length int) {
	if length > 0 {
		f.emit(job.Event{Kind: job.EventText, Text: f.held[:length]})
		f.held = f.held[length:]
	}
}

func (f *requestFilter) flush() { f.release(len(f.held)) }

// cut passes on the held text up to start, and returns the rest in place of holding it.
func (f *requestFilter) cut(start int) string {
	f.release(start)
	rest := f.held
	f.held = ""
	return rest
}
