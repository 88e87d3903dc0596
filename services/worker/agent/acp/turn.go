package acp

import (
	"context"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/jsonrpc"
)

// Turn is one turn of a session. It takes more than one prompt if its adapter retries.
type Turn struct {
	session *Session
	request agent.Turn
	events  *reporter
	// promptID is the ID of the last session/prompt request.
	promptID int
	// cancelled is set once session/cancel has been sent.
	cancelled bool
}

// Model returns the model that the turn asked for.
func (t *Turn) Model() string { return t.session.model }

// TextBytes returns how much text the agent has sent in the turn.
func (t *Turn) TextBytes() int { return t.events.text.bytes }

// ReportUsage emits a usage event, unless the usage is zero.
func (t *Turn) ReportUsage(usage job.Usage) { t.events.usage(usage) }

// Prompt sends a prompt and emits the agent's events until its response comes. A failure that the
// agent reports is in the Response. An error means that ctx has ended or that the agent is gone.
// The caller reports the Response's usage, since it may have a better count.
func (t *Turn) Prompt(ctx context.Context, prompt job.Prompt) (Response, error) {
	if !t.session.takesImages {
		prompt = prompt.Only(job.TextPart)
	}
	request := sdk.PromptRequest{SessionId: t.session.id, Prompt: contentBlocks(prompt)}
	id, err := t.session.conn.Request(ctx, sdk.AgentMethodSessionPrompt, request)
	t.promptID = id
	if err != nil {
		return Response{}, err
	}
	return t.awaitResponse(ctx)
}

// Cancel stops the prompt that Prompt has left running, and waits for the agent's response to it.
func (t *Turn) Cancel(ctx context.Context) (Response, error) {
	if err := t.session.conn.Notify(ctx, sdk.AgentMethodSessionCancel, sdk.CancelNotification{SessionId: t.session.id}); err != nil {
		return Response{}, err
	}
	t.cancelled = true
	return t.awaitResponse(ctx)
}

func (t *Turn) awaitResponse(ctx context.Context) (Response, error) {
	for {
		message, err := t.session.conn.Next(ctx)
		if err != nil {
			return Response{}, err
		}
		if message.Answers(t.promptID) {
			return decodeResponse(message), nil
		}
		if err := t.handle(ctx, message); err != nil {
			return Response{}, err
		}
	}
}

func (t *Turn) handle(ctx context.Context, message *jsonrpc.Message) error {
	switch {
	case message.Method == sdk.ClientMethodSessionUpdate:
		t.events.update(decodeUpdate(message))
	case message.Method == sdk.ClientMethodSessionRequestPermission:
		outcome, err := t.decide(decodePermissionRequest(message))
		if err != nil {
			return err
		}
		return t.session.conn.Reply(ctx, message, sdk.RequestPermissionResponse{Outcome: outcome})
	case message.IsRequest():
		return t.session.conn.Refuse(ctx, message)
	case message.Stderr != "":
		t.events.stderr(message.Stderr)
	}
	return nil
}

// decide answers a request for permission, which may be the first that we hear of its call.
func (t *Turn) decide(request permissionRequest) (sdk.RequestPermissionOutcome, error) {
	if t.cancelled {
		return sdk.NewRequestPermissionOutcomeCancelled(), nil
	}
	t.events.beginCall(request.call)
	isAllowed := t.session.options.IsAllowed
	if allows(t.session.launch, request.call) || isAllowed != nil && isAllowed(request.call.ID) {
		return request.choose(sdk.PermissionOptionKindAllowOnce), nil
	}
	if request.shown.Text != "" {
		decision, err := t.request.Ask(request.shown)
		if err != nil {
			return sdk.RequestPermissionOutcome{}, err
		}
		if decision.Allowed {
			return request.choose(sdk.PermissionOptionKindAllowOnce), nil
		}
	}
	t.events.denyCall(request.call)
	return request.choose(sdk.PermissionOptionKindRejectOnce), nil
}
