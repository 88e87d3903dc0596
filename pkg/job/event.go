package job

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// EventKind is one of the few things that every CLI's output is reduced to.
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
	// EventCut says that the turn's later events were too many to keep.
	EventCut EventKind = "cut"
)

// Event is something that happened during a turn.
type Event struct {
	Kind EventKind `json:"kind"`
	// AtMS is when it happened, in milliseconds since the prompt was sent.
	AtMS int64 `json:"atMs"`
	// Text is a piece of the answer or of a thought, a tool call's subject, or a retry's cause.
	Text   string `json:"text,omitempty"`
	Tool   string `json:"tool,omitempty"`
	CallID string `json:"callId,omitempty"`
	Failed bool   `json:"failed,omitempty"`
	Usage  Usage  `json:"usage,omitzero"`
	// Code and Delay say why a model request is retried, and after how long if that is known.
	Code  Code          `json:"code,omitempty"`
	Delay time.Duration `json:"-"`
	// Stated says that the model API asked for the delay, which is then no guess of the CLI's.
	Stated bool `json:"-"`
}

// Activity says in one line what the agent is doing after this event, or "" if that is unchanged.
func (e Event) Activity() string {
	switch e.Kind {
	case EventText:
		return "writing"
	case EventThought, EventToolResult:
		return "thinking"
	case EventToolCall:
		return OneLine(e.Tool+": "+e.Text, 120)
	case EventDenial:
		return OneLine("refused "+e.Tool+": "+e.Text, 120)
	case EventRetry:
		if e.Stated && e.Delay > 0 {
			return OneLine(fmt.Sprintf("retrying in %.0f s: %s", e.Delay.Seconds(), e.Text), 120)
		}
		return OneLine("retrying: "+e.Text, 120)
	}
	return ""
}

// Progress is a stretch of a job's events.
type Progress struct {
	Events []Event `json:"events,omitempty"`
	// Next is the number of the first event after these, and More says that it exists already.
	Next int  `json:"next"`
	More bool `json:"more,omitempty"`
	// Activity, PID and Directory are as they are now, while the job runs.
	Activity  string `json:"activity,omitempty"`
	PID       int    `json:"pid,omitempty"`
	Directory string `json:"directory,omitempty"`
}

// AgentText returns all that the agent says in the events, with a blank line where it called a tool.
func AgentText(events []Event) string {
	var said strings.Builder
	afterTool := false
	for _, event := range events {
		afterTool = afterTool || event.Kind == EventToolCall || event.Kind == EventRetry
		if event.Kind == EventText {
			if afterTool && said.Len() > 0 {
				said.WriteString("\n\n")
			}
			said.WriteString(event.Text)
			afterTool = false
		}
	}
	return said.String()
}

// EncodeEvents puts one event on each line.
func EncodeEvents(events []Event) string {
	var lines strings.Builder
	encoder := json.NewEncoder(&lines)
	encoder.SetEscapeHTML(false)
	for _, event := range events {
		_ = encoder.Encode(event) // plain data, written to memory
	}
	return lines.String()
}

// DecodeEvents undoes EncodeEvents.
func DecodeEvents(lines string) (events []Event, err error) {
	for decoder := json.NewDecoder(strings.NewReader(lines)); decoder.More(); {
		var event Event
		if err := decoder.Decode(&event); err != nil {
			return nil, err
		}
		events = append(events, event)
	}
	return events, nil
}
