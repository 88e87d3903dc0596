package events

import (
	"context"

	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/telemetry"
)

// toolSpans traces the agent's tool calls.
type toolSpans struct {
	// parent carries the turn's span.
	parent context.Context
	// running goes by call ID.
	running map[string]trace.Span
}

func newToolSpans(parent context.Context) toolSpans {
	return toolSpans{parent: parent, running: map[string]trace.Span{}}
}

// start does nothing for a call that is running, since a CLI may announce one twice.
func (t toolSpans) start(tool, callID string) {
	if t.running[callID] == nil {
		_, span := telemetry.Start(t.parent, "execute_tool "+tool, trace.SpanKindInternal, telemetry.ToolCall(tool, callID)...)
		t.running[callID] = span
	}
}

func (t toolSpans) end(result job.Event) {
	span := t.running[result.CallID]
	if span == nil {
		return
	}
	if result.Failed {
		telemetry.Fail(span, "tool_error")
	}
	span.End()
	delete(t.running, result.CallID)
}

// endAll ends the calls that had no result. They count as failed if the turn did.
func (t toolSpans) endAll(turnErr error) {
	for callID := range t.running {
		t.end(job.Event{CallID: callID, Failed: turnErr != nil})
	}
}
