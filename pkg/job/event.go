package job

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
)

// EventKind is one of the few things that every CLI's output is reduced to.
// A newer release may add kinds, so code that reads events has to pass over those that it does not know.
type EventKind string

// The kinds of event.
const (
	EventText       EventKind = "text"
	EventThought    EventKind = "thought"
	EventToolCall   EventKind = "tool_call"
	EventToolResult EventKind = "tool_result"
	EventUsage      EventKind = "usage"
	EventRetry      EventKind = "retry"
	EventDenial     EventKind = "denial"
	// EventResumed says that the turn goes on in another process. Its text says why.
	EventResumed EventKind = "resumed"
	// EventInput has the start of a question, or with a Tool that of a call to be approved.
	EventInput EventKind = "input"
	// EventMessage has the start of a steer or an answer that the agent is given.
	EventMessage EventKind = "message"
	// EventCut says that the turn's later events were too many to keep.
	EventCut EventKind = "cut"
)

// Event is something that happened during a turn. Users read events in their JSON form.
type Event struct {
	Kind EventKind `json:"kind"`
	// AtMS is when it happened, in milliseconds since the prompt was sent. The time that the turn was interrupted counts too.
	AtMS int64 `json:"atMs"`
	// Text is a piece of the answer or of a thought, the subject of a tool call, or the cause of a retry.
	Text string `json:"text,omitempty"`
	// Tool is the name of the tool that was called or refused.
	Tool string `json:"tool,omitempty"`
	// CallID pairs a tool call with its result.
	CallID string `json:"callId,omitempty"`
	// Failed says that a tool's result is an error.
	Failed bool `json:"failed,omitempty"`
	// ExitCode and Output come with the result of a command, as far as the CLI tells them. Output is the end of what it printed.
	ExitCode *int   `json:"exitCode,omitempty"`
	Output   string `json:"output,omitempty"`
	Usage    Usage  `json:"usage,omitzero"`
	// Code says why a model request is retried.
	Code Code `json:"code,omitempty"`
	// Delay is how long the CLI waits before a retry, if that is known.
	Delay time.Duration `json:"-"`
	// DelayStated says that the model API asked for the delay. Otherwise the CLI chose it.
	DelayStated bool `json:"-"`
}

const maxActivityChars = 120

// Activity says in one line what the agent is doing after this event. It returns "" if the event does not change that.
func (e Event) Activity() string {
	switch e.Kind {
	case EventText:
		return "writing"
	case EventThought, EventToolResult, EventResumed, EventMessage:
		return "thinking"
	case EventToolCall:
		return OneLine(e.Tool+": "+e.Text, maxActivityChars)
	case EventDenial:
		return OneLine("refused "+e.Tool+": "+e.Text, maxActivityChars)
	case EventRetry:
		if e.DelayStated && e.Delay > 0 {
			return OneLine(fmt.Sprintf("retrying in %.0f s: %s", e.Delay.Seconds(), e.Text), maxActivityChars)
		}
		return OneLine("retrying: "+e.Text, maxActivityChars)
	}
	return ""
}

// Progress is a page of a job's events, and what the job is doing now.
type Progress struct {
	Events []Event `json:"events,omitempty"`
	// Next is the number of the first event after this page.
	Next int `json:"next"`
	// More says that the event numbered Next exists already.
	More bool `json:"more,omitempty"`
	// Activity is as Event.Activity gives it, and PID and Directory are as in a Result. They are set only while the job runs.
	Activity  string `json:"activity,omitempty"`
	PID       int    `json:"pid,omitempty"`
	Directory string `json:"directory,omitempty"`
}

// AgentText returns all that the agent says in the events. A blank line stands where a call, a retry or a message interrupted it.
func AgentText(events []Event) string {
	var text strings.Builder
	interrupted := false
	for _, event := range events {
		switch event.Kind {
		case EventToolCall, EventRetry, EventResumed, EventMessage:
			interrupted = true
		case EventText:
			if interrupted && text.Len() > 0 {
				text.WriteString("\n\n")
			}
			text.WriteString(event.Text)
			interrupted = false
		}
	}
	return text.String()
}

// EncodeEvents returns the stored form of events: one JSON object on each line.
// Stored events are never rewritten, so fields and kinds that a newer release adds are not lost.
func EncodeEvents(events []Event) string {
	var lines strings.Builder
	encoder := json.NewEncoder(&lines)
	encoder.SetEscapeHTML(false)
	for _, event := range events {
		_ = encoder.Encode(event) // plain data, written to memory
	}
	return lines.String()
}

// DecodeEvents reads stored events. It ignores unknown fields, but keeps events of unknown kinds, so that each event keeps its number.
func DecodeEvents(lines string) ([]Event, error) {
	var events []Event
	decoder := json.NewDecoder(strings.NewReader(lines))
	for {
		var event Event
		err := decoder.Decode(&event)
		if errors.Is(err, io.EOF) {
			return events, nil
		}
		if err != nil {
			return nil, fmt.Errorf("read a stored event: %w", err)
		}
		events = append(events, event)
	}
}
