package codex

import (
	"cmp"
	"context"

	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/jsonrpc"
)

type session struct {
	id     string
	launch agent.Launch
	conn   jsonrpc.Conn
	// choice is what the thread has now. It sticks, so going back to a default is a change too.
	choice                     choice
	defaultModel, chosenEffort string
	models                     []model
	usage                      threadUsage
	transcript                 transcript
	// current is the last turn that was begun.
	current *turn
}

type choice struct{ model, effort string }

func (s *session) ID() string { return s.id }

// observe takes note of a message that belongs to no turn. A resumed thread repeats its last usage.
func (s *session) observe(m *jsonrpc.Message) {
	if m.Method == "thread/tokenUsage/updated" {
		var p params
		m.Decode(&p)
		s.usage.update(p.TokenUsage)
	}
}

// readDefaults does not trust the thread's own settings: a resumed one has its last turn's.
func (s *session) readDefaults(ctx context.Context, user user) error {
	var list struct {
		Data []model `json:"data"`
	}
	if err := s.conn.Call(ctx, "model/list", object{"includeHidden": true}, &list, s.observe); err != nil {
		return err
	}
	s.defaultModel, _ = user.settings["model"].(string)
	s.chosenEffort, _ = user.settings["model_reasoning_effort"].(string)
	s.models = list.Data
	for _, m := range list.Data {
		if m.IsDefault {
			s.defaultModel = cmp.Or(s.defaultModel, m.Name)
		}
	}
	return nil
}

func (s *session) choose(model, effort string) choice {
	model = cmp.Or(model, s.defaultModel)
	known := findModel(s.models, model)
	return choice{model, known.nearestEffort(cmp.Or(effort, s.chosenEffort, known.DefaultEffort, "medium"))}
}

// configure gives the thread the launch's folder and permission, and the default model.
func (s *session) configure(ctx context.Context) error {
	s.choice = s.choose("", "")
	params := object{"threadId": s.id, "cwd": s.launch.Dir, "model": s.choice.model, "effort": s.choice.effort}
	setPermission(params, s.launch)
	return s.conn.Call(ctx, "thread/settings/update", params, nil, s.observe)
}

func (s *session) Run(ctx context.Context, request agent.Turn) (agent.Result, error) {
	params := object{"threadId": s.id, "input": []object{{"type": "text", "text": request.Prompt.Text()}}}
	if request.Schema != nil {
		params["outputSchema"] = request.Schema
	}
	choice := s.choose(request.Model, request.Effort)
	if choice != s.choice { // any setting on a turn costs the CLI several milliseconds
		params["model"] = choice.model
		params["effort"] = choice.effort
	}
	s.current = &turn{
		session: s, request: request, result: agent.Result{Model: choice.model}, usage: turnUsage{emit: request.Emit},
		transcriptStart: s.transcript.size(), subjects: map[string]string{},
	}
	result, err := s.current.run(ctx, params)
	if s.current.hasPrompt || s.current.attempt.id != "" { // else the CLI refused the turn, settings and all
		s.choice = choice
	}
	return result, err
}

func (s *session) Interrupt(ctx context.Context) {
	if s.current == nil {
		return
	}
	s.current.stopping = true
	if s.current.interrupt(ctx) == nil {
		_ = s.current.follow(ctx) // the CLI is killed next, however this ends
	}
}
