package audit

import (
	"context"
	"log/slog"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
)

// Verb says what a caller did.
type Verb string

// The verbs. Answer is for a question, and Approval for a tool call that waits to be allowed or denied.
const (
	Kill     Verb = "kill"
	Reset    Verb = "reset"
	Rewind   Verb = "rewind"
	Steer    Verb = "steer"
	Answer   Verb = "answer"
	Approval Verb = "approval"
)

// Outcome says what came of an action.
type Outcome string

// The outcomes. Unchanged is that of a retry, and of a kill that came too late.
const (
	Done      Outcome = "done"
	Unchanged Outcome = "unchanged"
	Failed    Outcome = "failed"
)

// Action is what a caller did to a job or a conversation. It has no field for their words.
type Action struct {
	Verb Verb
	// CallerID and CallerName say who acted. An admin may act on what belongs to another.
	CallerID   string
	CallerName string
	// Profile is that of a local client, whose settings say where its lines go.
	Profile string

	Conversation job.Address
	// JobID is empty for an action on a whole conversation.
	JobID string
	// Turn is the one that a rewind goes back to.
	Turn int
	// InputID and Verdict are those of an answer or an approval, and Tool is the one that the approval is for.
	InputID string
	Verdict job.Verdict
	Tool    string

	Outcome Outcome
	// ErrorCode is set if the action failed. The error's message is left out, since it may quote the caller.
	ErrorCode string
}

type actionLine struct {
	Time      string      `json:"ts"`
	Type      string      `json:"type"`
	Verb      Verb        `json:"action"`
	Caller    string      `json:"caller"`
	CallerID  string      `json:"caller_id"`
	OwnerID   string      `json:"owner_id"`
	Provider  string      `json:"provider"`
	ContextID string      `json:"context_id"`
	JobID     string      `json:"job_id,omitempty"`
	Turn      int         `json:"turn,omitempty"`
	InputID   string      `json:"input_id,omitempty"`
	Verdict   job.Verdict `json:"verdict,omitempty"`
	Tool      string      `json:"approval_tool,omitempty"`
	Outcome   Outcome     `json:"outcome"`
	ErrorCode string      `json:"error_code,omitempty"`
}

// RecordAction writes the line for an action.
func (l *Log) RecordAction(ctx context.Context, action Action) {
	settings, _ := l.Profiles.Get(action.Profile)
	entry := actionLine{
		Time:      job.Timestamp(time.Now()),
		Type:      "action",
		Verb:      action.Verb,
		Caller:    cutName(action.CallerName),
		CallerID:  cutName(action.CallerID),
		OwnerID:   cutName(action.Conversation.Caller),
		Provider:  action.Conversation.Agent,
		ContextID: cutName(action.Conversation.ID),
		JobID:     action.JobID,
		Turn:      action.Turn,
		InputID:   action.InputID,
		Verdict:   action.Verdict,
		Tool:      cutName(action.Tool),
		Outcome:   action.Outcome,
		ErrorCode: action.ErrorCode,
	}
	if err := l.write(settings, entry); err != nil {
		slog.WarnContext(ctx, "the audit log is incomplete", "action", action.Verb, "job_id", action.JobID, "error", err)
	}
}
