package a2a

import (
	"context"
	"slices"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/arguments"
	"github.com/agentshim/agentshim/services/gateway/httpio"
)

// decision is what a message's metadata may say of the input that it answers.
type decision struct {
	InputID string `json:"input_id,omitempty"`
	Allow   *bool  `json:"allow,omitempty"`
}

var decisionArguments = arguments.Of[decision]()

// continueTask gives a message to the task that it names: as the answer if the task waits for one, and otherwise as a steer.
func (h requestHandler) continueTask(ctx context.Context, request *sdk.SendMessageRequest, waits bool) (*job.Job, error) {
	message := request.Message
	j, err := h.find(ctx, message.TaskID)
	if err != nil {
		return nil, err
	}
	if message.ContextID != "" && message.ContextID != j.Conversation.ID {
		return nil, sdk.NewError(sdk.ErrInvalidParams, "the contextId is not that of the task: leave it out, or give the task's")
	}
	text, attached, err := contentOf(message)
	if err != nil {
		return nil, err
	}
	metadata := metadataOf(request)
	decided, _, err := decisionArguments.Decode(reencode(metadata))
	if err != nil {
		return nil, sdk.NewError(sdk.ErrInvalidParams, err.Error())
	}
	content := api.SendMessage{Text: text}
	content.Attached = attached
	steer := api.SteerJob{JobRef: api.JobRef{JobID: j.ID}, Text: text, Attached: attached}
	steer.RequestID = requestIDOf(message.ID, content, metadata)
	dropContent(request)

	if err := h.post(ctx, j, steer, decided); err != nil {
		return nil, err
	}
	if j, err = h.find(ctx, message.TaskID); err != nil || !waits {
		return j, err
	}
	return j, asProtocolError(h.service.Waits.Begin(ctx, httpio.Connection(ctx), j))
}

func (h requestHandler) post(ctx context.Context, j *job.Job, steer api.SteerJob, decided decision) error {
	conn := httpio.Connection(ctx)
	open := j.Awaits()
	var err error
	switch {
	case isRetry(j, steer.RequestID):
		return nil // It must not answer what the task has asked since.
	case decided.InputID == "" && (decided.Allow != nil || open != nil && open.Kind == job.Approval):
		return sdk.NewError(sdk.ErrInvalidParams, "to decide on an approval, give its input_id, and allow, in the message's metadata")
	case decided.InputID == "" && open == nil:
		_, err = h.service.Messages.Steer(ctx, conn, steer)
	default:
		if decided.InputID == "" {
			decided.InputID = open.ID
		}
		_, err = h.service.Messages.PostAnswer(ctx, conn, api.AnswerJob{
			JobRef:      steer.JobRef,
			InputID:     decided.InputID,
			Allow:       decided.Allow,
			Answer:      steer.Text,
			Attachments: steer.Attachments,
			RequestID:   steer.RequestID,
		})
	}
	return asRefusal(err)
}

// isRetry reports whether a message is a retry of one that the task has, or can yet take.
func isRetry(j *job.Job, requestID string) bool {
	i := slices.IndexFunc(j.Inbox.Messages, func(message job.Message) bool { return message.RequestID == requestID })
	return i >= 0 && (i < j.Inbox.Taken || !j.State.Final())
}
