package agenttest

import (
	"errors"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// emitted is the text of an "event" entry. Unlike job.Event's own JSON, it has a retry's delay.
type emitted struct {
	Kind    job.EventKind `json:"kind"`
	Text    string        `json:"text,omitempty"`
	Tool    string        `json:"tool,omitempty"`
	CallID  string        `json:"callId,omitempty"`
	Failed  bool          `json:"failed,omitempty"`
	Usage   job.Usage     `json:"usage,omitzero"`
	Code    job.Code      `json:"code,omitempty"`
	DelayMS int64         `json:"delayMs,omitempty"`
	Stated  bool          `json:"stated,omitempty"`
}

func describeEvent(event job.Event) emitted {
	return emitted{
		Kind:    event.Kind,
		Text:    event.Text,
		Tool:    event.Tool,
		CallID:  event.CallID,
		Failed:  event.Failed,
		Usage:   event.Usage,
		Code:    event.Code,
		DelayMS: event.Delay.Milliseconds(),
		Stated:  event.DelayStated,
	}
}

// returned is the text of a "return" entry.
type returned struct {
	SessionID   string   `json:"sessionId,omitempty"`
	Answer      string   `json:"answer,omitempty"`
	Model       string   `json:"model,omitempty"`
	Cut         bool     `json:"cut,omitempty"`
	HiddenTools bool     `json:"hiddenTools,omitempty"`
	Refused     bool     `json:"refused,omitempty"`
	Restart     bool     `json:"restart,omitempty"`
	Notes       []string `json:"notes,omitempty"`
	// Failure is an error after which the session can take another turn, and Error is any other.
	Failure *job.Error `json:"failure,omitempty"`
	Error   string     `json:"error,omitempty"`
}

func describeReturn(result agent.Result, err error) returned {
	described := returned{
		Answer:      result.Answer,
		Model:       result.Model,
		Cut:         result.Cut,
		HiddenTools: result.HiddenTools,
		Refused:     result.Refused,
		Restart:     result.Restart,
		Notes:       result.Notes,
	}
	if failure, ok := errors.AsType[*job.Error](err); ok {
		described.Failure = failure
	} else if err != nil {
		described.Error = err.Error()
	}
	return described
}
