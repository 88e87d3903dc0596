// Package acp drives agents that speak the Agent Client Protocol. session.go, turn.go and ending.go are
// the protocol, and program.go is any such agent; the gemini files hold what is particular to Gemini CLI.
package acp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/jsonrpc"
)

type object = jsonrpc.Object

// quirks are where an agent needs more than the protocol says. Each may be left empty.
type quirks struct {
	// escape keeps a prompt from being taken for a command.
	escape func(prompt string) string
	// authMethod is for an agent that has to be told how to sign in.
	authMethod string
	// beforeLoad readies the agent's files for that version of it. If the agent may replay the history
	// after it has answered session/load, it returns the user message that ends the history.
	beforeLoad func(version string) (marker string, err error)
	// shellRefuses says that a command which the agent runs without asking is stopped by its shell.
	shellRefuses bool
	// retry recognises a retried model request in a line of stderr.
	retry func(line string) (job.Event, bool)
	// retryNotice matches the thoughts that are no sign of life, since they only tell of a retry.
	retryNotice *regexp.Regexp
}

type session struct {
	id     string
	launch agent.Launch
	conn   jsonrpc.Conn
	quirks quirks
	// version is the agent's, if it gives one.
	version string
	// model is as the session has it now.
	model, defaultModel string
	// current is the last turn that was begun.
	current *turn
}

// open makes a session in a started agent, or loads launch.SessionID.
func open(ctx context.Context, started agent.Process, launch agent.Launch, quirks quirks) (*session, error) {
	s := &session{id: launch.SessionID, launch: launch, conn: jsonrpc.Conn{Process: started}, quirks: quirks}
	var about struct {
		AgentCapabilities struct{ LoadSession bool }
		AgentInfo         struct{ Version string }
	}
	if err := s.conn.Call(ctx, "initialize", object{"protocolVersion": 1, "clientCapabilities": object{}}, &about, nil); err != nil {
		return nil, err
	}
	s.version = about.AgentInfo.Version
	if s.id != "" && !about.AgentCapabilities.LoadSession {
		return nil, fmt.Errorf("%w: it has no session/load", agent.ErrNoSession)
	}
	if quirks.authMethod != "" {
		if err := s.conn.Call(ctx, "authenticate", object{"methodId": quirks.authMethod}, nil, nil); err != nil {
			return nil, job.AsError(err, job.AuthError)
		}
	}
	var opened openedSession
	var err error
	params := object{"cwd": launch.Dir, "mcpServers": mcpServers(launch)}
	if s.id == "" {
		err = s.conn.Call(ctx, "session/new", params, &opened, nil)
	} else {
		err = s.load(ctx, params, &opened)
	}
	if err != nil {
		return nil, s.openError(err)
	}
	s.id = cmp.Or(s.id, opened.SessionID)
	s.model = opened.Models.Current
	s.defaultModel = s.model
	return s, nil
}

type openedSession struct {
	SessionID string `json:"sessionId"`
	Models    struct {
		Current string `json:"currentModelId"`
	} `json:"models"`
}

// load returns when the agent has replayed the whole history.
func (s *session) load(ctx context.Context, params object, opened *openedSession) (err error) {
	var marker string
	if s.quirks.beforeLoad != nil {
		marker, err = s.quirks.beforeLoad(s.version)
		if err != nil {
			return err
		}
	}
	replayed := false
	watchReplay := func(m *jsonrpc.Message) {
		var p updateParams
		m.Decode(&p)
		text := p.Update.Content.Text
		isPrompt := p.Update.Kind == "user_message_chunk" && !strings.HasPrefix(text, sessionContext)
		replayed = replayed || isPrompt && (marker == "" || text == marker)
	}
	params["sessionId"] = s.id
	if err := s.conn.Call(ctx, "session/load", params, opened, watchReplay); err != nil {
		return err
	}
	if !replayed && marker == "" { // some start afresh, and say nothing
		return fmt.Errorf("%w: it loaded an empty one", agent.ErrNoSession)
	}
	for !replayed {
		m, err := s.conn.Next(ctx)
		if err != nil {
			return err
		}
		watchReplay(m)
	}
	return nil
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
			program := server.Command[0]
			args := server.Command[1:]
			servers = append(servers, object{"name": name, "command": program, "args": args, "env": pairs(server.Env)})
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
	if err := s.begin(ctx, request); err != nil {
		return agent.Result{}, err
	}
	prompt := request.Prompt.Text()
	if s.quirks.escape != nil {
		prompt = s.quirks.escape(prompt)
	}
	end, err := s.current.prompt(ctx, prompt)
	if err != nil {
		return agent.Result{Model: s.model}, err
	}
	s.current.count(end.usage)
	if s.launch.LastResponse != nil {
		end.response = s.launch.LastResponse()
	}
	return s.current.result(end)
}

// begin sets the turn's model, and makes it the current turn.
func (s *session) begin(ctx context.Context, request agent.Turn) error {
	s.current = nil
	if model := cmp.Or(request.Model, s.defaultModel); model != s.model {
		if err := s.conn.Call(ctx, "session/set_model", object{"sessionId": s.id, "modelId": model}, nil, nil); err != nil {
			return err
		}
		s.model = model
	}
	s.current = &turn{session: s, emit: request.Emit, running: map[string]bool{}}
	return nil
}

func (s *session) Interrupt(ctx context.Context) {
	if s.current == nil || s.conn.Notify(ctx, "session/cancel", object{"sessionId": s.id}) != nil {
		return
	}
	s.current.stopping = true
	if end, err := s.current.follow(ctx); err == nil {
		s.current.count(end.usage)
	}
}
