package claude

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/google/uuid"

	"github.com/agentshim/agentshim/services/worker/agent"
)

type object = map[string]any

type session struct {
	id      string
	launch  agent.Launch
	process agent.Process
	// model and effort are as the process has them now.
	model, effort               string
	defaultModel, defaultEffort string
	// current is the last turn that was begun.
	current *turn
}

func (s *session) ID() string { return s.id }

func (s *session) Run(ctx context.Context, request agent.Turn) (agent.Result, error) {
	s.current = nil
	if err := s.configure(ctx, request); err != nil {
		return agent.Result{}, err
	}
	s.current = &turn{session: s, id: uuid.NewString(), emit: request.Emit, backoffs: map[string]backoff{}, denied: map[string]bool{}}
	err := s.process.Send(ctx, object{
		"type": "user", "uuid": s.current.id, "message": object{"role": "user", "content": request.Prompt.Text()},
		// Without this, a leading "/" runs a command and "@path" inlines any file, unasked.
		"client_composed": true,
	})
	if err != nil {
		return agent.Result{}, err
	}
	return s.current.follow(ctx)
}

func (s *session) Interrupt(ctx context.Context) {
	if s.current != nil && s.process.Send(ctx, controlRequest(uuid.NewString(), object{"subtype": "interrupt"})) == nil {
		_, _ = s.current.follow(ctx) // it ends in an error that says "interrupted"
	}
}

// configure changes the model through the settings, since set_model tries a name that the CLI does
// not know in a request whose usage it never reports.
func (s *session) configure(ctx context.Context, request agent.Turn) error {
	changes := object{}
	model := cmp.Or(request.Model, s.defaultModel)
	if model != s.model {
		changes["model"] = model
	}
	effort := request.Effort
	if effort == "minimal" {
		effort = "low" // Claude's least
	}
	if effort != s.effort {
		changes["effortLevel"] = nil // which goes back to the model's default
		if chosen := cmp.Or(effort, s.defaultEffort); chosen != "" {
			changes["effortLevel"] = chosen
		}
	}
	if len(changes) == 0 {
		return nil
	}
	if err := s.control(ctx, object{"subtype": "apply_flag_settings", "settings": changes}); err != nil {
		return err
	}
	s.model = model
	s.effort = effort
	return nil
}

func controlRequest(id string, request object) object {
	return object{"type": "control_request", "request_id": id, "request": request}
}

// control makes a request between turns, and waits for its response.
func (s *session) control(ctx context.Context, request object) error {
	id := uuid.NewString()
	if err := s.process.Send(ctx, controlRequest(id, request)); err != nil {
		return err
	}
	for {
		message, err := s.next(ctx)
		switch {
		case err != nil:
			return err
		case message.Response.RequestID != id:
		case message.Response.Subtype == "success":
			return nil
		default:
			return fmt.Errorf("%s failed: %s", request["subtype"], message.Response.Error)
		}
	}
}

// next passes over lines that are not messages. A field of an unexpected type is left empty.
func (s *session) next(ctx context.Context) (*message, error) {
	for {
		line, err := s.process.Next(ctx)
		if err != nil {
			return nil, err
		}
		m := message{cut: line.Cut}
		_ = json.Unmarshal(line.Data, &m)
		if m.Type != "" && !line.Stderr {
			return &m, nil
		}
	}
}
