package job

import "time"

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
)

// Event is something that happened during a turn.
type Event struct {
	Kind EventKind `json:"kind"`
	// Text is a piece of the answer or of a thought, a tool call's subject, or a retry's cause.
	Text   string `json:"text,omitempty"`
	Tool   string `json:"tool,omitempty"`
	CallID string `json:"callId,omitempty"`
	Failed bool   `json:"failed,omitempty"`
	Usage  Usage  `json:"usage,omitzero"`
	// Code and Delay say why a model request is retried, and after how long if that is known.
	Code  Code          `json:"code,omitempty"`
	Delay time.Duration `json:"delay,omitempty"`
}
