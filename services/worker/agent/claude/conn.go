package claude

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/google/uuid"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// conn sends and receives the CLI's messages. Beside prompts and their results, either side can make
// a control request, which the other answers with a control response.
type conn struct{ cli agent.Process }

// next waits for the next message. It passes over stderr, and over lines that are not messages.
func (c conn) next(ctx context.Context) (*message, error) {
	for {
		line, err := c.cli.Next(ctx)
		if err != nil {
			return nil, err
		}
		if line.Stderr {
			continue
		}
		m := message{line: line.Data, cut: line.Cut}
		_ = json.Unmarshal(line.Data, &m) // A field of an unexpected type is left empty.
		if m.Type != "" {
			return &m, nil
		}
	}
}

// sendPrompt starts a turn, or joins the running one at its next step. A result will name the prompt by that ID.
func (c conn) sendPrompt(ctx context.Context, id string, prompt job.Prompt) error {
	return c.cli.Send(ctx, map[string]any{
		"type":    "user",
		"uuid":    id,
		"message": map[string]any{"role": "user", "content": promptContent(prompt)},
		// Without this, a leading "/" runs a command and "@path" inlines any file, unasked.
		"client_composed": true,
	})
}

// runCommand runs one of the CLI's own commands, which makes no model request, and returns its result.
func (c conn) runCommand(ctx context.Context, command string) (*message, error) {
	err := c.cli.Send(ctx, map[string]any{"type": "user", "message": map[string]any{"role": "user", "content": command}})
	if err != nil {
		return nil, err
	}
	for {
		m, err := c.next(ctx)
		if err != nil || m.Type == "result" {
			return m, err
		}
	}
}

// promptContent turns a prompt into the content of a user message, which is a string or a list of blocks.
func promptContent(prompt job.Prompt) any {
	var blocks []any
	for _, image := range prompt.Only(job.ImagePart) {
		source := map[string]string{"type": "base64", "media_type": image.MediaType, "data": image.Base64()}
		blocks = append(blocks, map[string]any{"type": "image", "source": source})
	}
	if len(blocks) == 0 {
		return prompt.Text()
	}
	return append(blocks, map[string]any{"type": "text", "text": prompt.Text()})
}

// controlRequest is one of our requests to the CLI.
type controlRequest struct {
	Subtype string `json:"subtype"`
	// SystemPrompt, Schema and Hooks are for "initialize".
	SystemPrompt *string         `json:"appendSystemPrompt,omitempty"`
	Schema       json.RawMessage `json:"jsonSchema,omitempty"`
	Hooks        map[string]any  `json:"hooks,omitempty"`
	// CancelQueued is for "interrupt". Without it, a message that waits would start another turn.
	CancelQueued bool `json:"cancel_queued,omitempty"`
	// SkipBehaviors keeps "get_usage" from reading the user's other sessions.
	SkipBehaviors bool `json:"skip_behaviors,omitempty"`
	// Settings are for "apply_flag_settings".
	Settings map[string]any `json:"settings,omitempty"`
}

// request sends a control request, and returns its ID without waiting for the response.
func (c conn) request(ctx context.Context, request controlRequest) (string, error) {
	id := uuid.NewString()
	return id, c.cli.Send(ctx, map[string]any{"type": "control_request", "request_id": id, "request": request})
}

// call makes a control request and waits for its response. It drops all other messages, so it is not for use during a turn.
func (c conn) call(ctx context.Context, request controlRequest) error {
	id, err := c.request(ctx, request)
	if err != nil {
		return err
	}
	for {
		m, err := c.next(ctx)
		if err != nil {
			return err
		}
		if m.Response.RequestID != id {
			continue
		}
		if m.Response.Subtype != "success" {
			return fmt.Errorf("%s failed: %s", request.Subtype, m.Response.Error)
		}
		return nil
	}
}

// controlResponse is our response to one of the CLI's requests.
type controlResponse struct {
	Subtype   string `json:"subtype"`
	RequestID string `json:"request_id"`
	Answer    any    `json:"response,omitzero"`
	Error     string `json:"error,omitempty"`
}

// decision says whether a tool may run. The model gets the Message of a refusal.
type decision struct {
	Behavior string `json:"behavior"`
	Message  string `json:"message,omitempty"`
}

// decide answers a "can_use_tool" request.
func (c conn) decide(ctx context.Context, requestID string, decision decision) error {
	return c.respond(ctx, controlResponse{Subtype: "success", RequestID: requestID, Answer: decision})
}

// afterEachRead has the CLI make a "hook_callback" request when it has read a file.
func afterEachRead() map[string]any {
	return map[string]any{"PostToolUse": []any{map[string]any{"matcher": "Read", "hookCallbackIds": []string{"read"}}}}
}

// addContext answers that request with a text for the model, which may be empty.
func (c conn) addContext(ctx context.Context, requestID, text string) error {
	answer := map[string]any{}
	if text != "" {
		answer["hookSpecificOutput"] = map[string]string{"hookEventName": "PostToolUse", "additionalContext": text}
	}
	return c.respond(ctx, controlResponse{Subtype: "success", RequestID: requestID, Answer: answer})
}

// refuse answers a request that we do not know, so that the CLI does not wait for ever.
func (c conn) refuse(ctx context.Context, requestID string) error {
	return c.respond(ctx, controlResponse{Subtype: "error", RequestID: requestID, Error: "not supported"})
}

func (c conn) respond(ctx context.Context, response controlResponse) error {
	return c.cli.Send(ctx, map[string]any{"type": "control_response", "response": response})
}
