package claude

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/google/uuid"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/process"
)

type object = map[string]any

type session struct {
	id      string
	launch  agent.Launch
	process *process.Process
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
	s.current = &turn{session: s, id: uuid.NewString(), emit: request.Emit, denied: map[string]bool{}}
	err := s.process.Send(ctx, object{
		"type": "user", "uuid": s.current.id, "message": object{"role": "user", "content": request.Prompt},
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

func (s *session) configure(ctx context.Context, request agent.Turn) error {
	if model := cmp.Or(request.Model, s.defaultModel); model != s.model {
		if err := s.control(ctx, object{"subtype": "set_model", "model": model}); err != nil {
			return err
		}
		s.model = model
	}
	effort := request.Effort
	if effort == "minimal" {
		effort = "low" // Claude's least
	}
	if effort != s.effort {
		var level any // null goes back to the model's default
		if chosen := cmp.Or(effort, s.defaultEffort); chosen != "" {
			level = chosen
		}
		if err := s.control(ctx, object{"subtype": "apply_flag_settings", "settings": object{"effortLevel": level}}); err != nil {
			return err
		}
		s.effort = effort
	}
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
		case request["subtype"] == "set_model":
			return job.Errorf(job.ModelError, "%s", message.Response.Error)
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
		if _ = json.Unmarshal(line.Data, &m); m.Type != "" && !line.Stderr {
			return &m, nil
		}
	}
}
