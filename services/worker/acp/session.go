// Package acp drives agents that speak the Agent Client Protocol. session.go and turn.go are the
// protocol, and program.go is any such agent; the gemini files hold what is particular to Gemini CLI.
package acp

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/jsonrpc"
	"github.com/agentshim/agentshim/services/worker/process"
)

type object = jsonrpc.Object

// quirks are where an agent needs more than the protocol says. Each may be left empty.
type quirks struct {
	// escape keeps a prompt from being taken for a command.
	escape func(prompt string) string
	// authMethod is for an agent that has to be told how to sign in.
	authMethod string
	// replayEnd is the user message that ends the history, which an agent may replay after it has
	// answered session/load.
	replayEnd string
	// shellRefuses says that a command which the agent runs without asking is stopped by its shell.
	shellRefuses bool
	// retry recognises a retried model request in a line of stderr.
	retry func(line string) (job.Event, bool)
}

type session struct {
	id     string
	launch agent.Launch
	conn   jsonrpc.Conn
	quirks quirks
	// model is as the session has it now.
	model, defaultModel string
	// current is the last turn that was begun.
	current *turn
}

// open makes a session in a started agent, or loads launch.SessionID.
func open(ctx context.Context, started *process.Process, launch agent.Launch, quirks quirks) (agent.Session, error) {
	s := &session{id: launch.SessionID, launch: launch, conn: jsonrpc.Conn{Process: started}, quirks: quirks}
	var about struct{ AgentCapabilities struct{ LoadSession bool } }
	if err := s.conn.Call(ctx, "initialize", object{"protocolVersion": 1, "clientCapabilities": object{}}, &about, nil); err != nil {
		return nil, err
	}
	if s.id != "" && !about.AgentCapabilities.LoadSession {
		return nil, fmt.Errorf("%w: it has no session/load", agent.ErrNoSession)
	}
	if quirks.authMethod != "" {
		if err := s.conn.Call(ctx, "authenticate", object{"methodId": quirks.authMethod}, nil, nil); err != nil {
			return nil, job.AsError(err, job.AuthError)
		}
	}
	var opened struct {
		SessionID string `json:"sessionId"`
		Models    struct {
			Current string `json:"currentModelId"`
		} `json:"models"`
	}
	method, params := "session/new", object{"cwd": launch.Dir, "mcpServers": mcpServers(launch)}
	if s.id != "" {
		method, params["sessionId"] = "session/load", s.id
	}
	replayed := s.id == ""
	watchReplay := func(m *jsonrpc.Message) {
		var p updateParams
		m.Decode(&p)
		replayed = replayed || p.Update.Kind == "user_message_chunk" && (quirks.replayEnd == "" || p.Update.Content.Text == quirks.replayEnd)
	}
	if err := s.conn.Call(ctx, method, params, &opened, watchReplay); err != nil {
		return nil, s.openError(err)
	}
	if !replayed && quirks.replayEnd == "" { // some start afresh, and say nothing
		return nil, fmt.Errorf("%w: it loaded an empty one", agent.ErrNoSession)
	}
	for !replayed {
		m, err := s.conn.Next(ctx)
		if err != nil {
			return nil, err
		}
		watchReplay(m)
	}
	s.id, s.model, s.defaultModel = cmp.Or(s.id, opened.SessionID), opened.Models.Current, opened.Models.Current
	return s, nil
}

func mcpServers(launch agent.Launch) []object {
	pairs := func(values map[string]string) []object {
		list := []object{}
		for name, value := range values {
			list = append(list, object{"name": name, "value": value})
		}
		return list
	}
	servers := []object{}
	for name, server := range launch.MCPServers {
		if server.URL != "" {
			servers = append(servers, object{"type": "http", "name": name, "url": server.URL, "headers": pairs(server.Headers)})
		} else {
			servers = append(servers, object{"name": name, "command": server.Command[0], "args": server.Command[1:], "env": pairs(server.Env)})
		}
	}
	return servers
}

func (s *session) openError(err error) error {
	switch refusal, refused := errors.AsType[*jsonrpc.Error](err); {
	case refused && refusal.Code == authRequired:
		return job.Errorf(job.AuthError, "%v", refusal)
	case refused && s.id != "":
		return fmt.Errorf("%w: %w", agent.ErrNoSession, err)
	}
	return err
}

func (s *session) ID() string { return s.id }

func (s *session) Run(ctx context.Context, request agent.Turn) (agent.Result, error) {
	s.current = nil
	if model := cmp.Or(request.Model, s.defaultModel); model != s.model {
		if err := s.conn.Call(ctx, "session/set_model", object{"sessionId": s.id, "modelId": model}, nil, nil); err != nil {
			return agent.Result{}, err
		}
		s.model = model
	}
	prompt := request.Prompt
	if s.quirks.escape != nil {
		prompt = s.quirks.escape(prompt)
	}
	s.current = &turn{session: s, emit: request.Emit}
	var err error
	s.current.requestID, err = s.conn.Request(ctx, "session/prompt", object{"sessionId": s.id, "prompt": []object{{"type": "text", "text": prompt}}})
	if err != nil {
		return agent.Result{}, err
	}
	return s.current.follow(ctx)
}

func (s *session) Interrupt(ctx context.Context) {
	if s.current != nil && s.conn.Notify(ctx, "session/cancel", object{"sessionId": s.id}) == nil {
		s.current.stopping = true
		_, _ = s.current.follow(ctx) // it ends in an error that says "cancelled"
	}
}
