package codex

import (
	"cmp"
	"context"

	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/jsonrpc"
)

type session struct {
	id     string
	launch agent.Launch
	conn   jsonrpc.Conn
	// A model and an effort stick to the thread, so each turn must name them, defaults too.
	defaultModel, chosenEffort string
	models                     map[string]model
	// current is the last turn that was begun.
	current *turn
}

type model struct {
	Name          string `json:"model"`
	IsDefault     bool   `json:"isDefault"`
	DefaultEffort string `json:"defaultReasoningEffort"`
}

func (s *session) ID() string { return s.id }

// readDefaults does not trust the thread's own settings: a resumed one has its last turn's.
func (s *session) readDefaults(ctx context.Context, user user) error {
	var list struct {
		Data []model `json:"data"`
	}
	if err := s.conn.Call(ctx, "model/list", object{"includeHidden": true}, &list, nil); err != nil {
		return err
	}
	s.defaultModel, _ = user.settings["model"].(string)
	s.chosenEffort, _ = user.settings["model_reasoning_effort"].(string)
	s.models = map[string]model{}
	for _, m := range list.Data {
		s.models[m.Name] = m
		if m.IsDefault {
			s.defaultModel = cmp.Or(s.defaultModel, m.Name)
		}
	}
	return nil
}

func (s *session) Run(ctx context.Context, request agent.Turn) (agent.Result, error) {
	name := cmp.Or(request.Model, s.defaultModel)
	params := object{
		"threadId": s.id, "input": []object{{"type": "text", "text": request.Prompt}}, "cwd": s.launch.Dir,
		"model": name, "effort": cmp.Or(request.Effort, s.chosenEffort, s.models[name].DefaultEffort, "medium"),
	}
	setPermission(params, s.launch)
	s.current = &turn{session: s, emit: request.Emit, result: agent.Result{Model: name}, subjects: map[string]string{}}
	var err error
	if s.current.requestID, err = s.conn.Request(ctx, "turn/start", params); err != nil {
		return agent.Result{}, err
	}
	return s.current.follow(ctx)
}

func (s *session) Interrupt(ctx context.Context) {
	if s.current == nil {
		return
	}
	s.current.stopping = true
	if s.current.interrupt(ctx) == nil {
		_, _ = s.current.follow(ctx) // it ends in an error that says "interrupted"
	}
}
