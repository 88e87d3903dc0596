// Package acp drives agents that speak the Agent Client Protocol (ACP).
//
// Open starts a Session in a running agent, Session.Begin starts a Turn, and Turn.Prompt follows a
// prompt to its Response. Program builds an adapter for any ACP agent from these, and the gemini
// package builds one for Gemini CLI.
//
// The wire types are those of the ACP SDK, except where a comment says why not, and the connection is our own (see package jsonrpc).
// extensions.go has the fields that particular agents add to the protocol.
package acp

import (
	"cmp"
	"context"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/jsonrpc"
)

// Options adapt a session to one agent. The zero value suits an agent that needs only the protocol.
type Options struct {
	// MCPServers are the servers that the agent is to use.
	MCPServers []agent.MCPServer
	// AuthMethod is the ID of the way to sign in, for an agent that has to be told.
	AuthMethod string
	// BeforeLoad prepares the agent's files before session/load, and is given the agent's version.
	// If the agent may still replay the history after its response, BeforeLoad returns the text of
	// the user message that ends the history. Otherwise it returns "".
	BeforeLoad func(version string) (lastMessage string, err error)
	// IsAllowed, if set, recognises by its ID a call that any permission allows.
	IsAllowed func(callID string) bool
	// ShellDenied says that the agent's shell refuses every command, so that a command which the
	// agent starts without asking counts as denied.
	ShellDenied bool
	// ExitCode, if set, finds out that of a command which has just completed, since ACP does not tell it. It may return nil.
	ExitCode func(callID string) *int
	// ParseRetry recognises a retried model request in a line of stderr.
	ParseRetry func(line string) (job.Event, bool)
	// IsRetryNotice recognises a thought that only announces a retry, and so is no sign of progress.
	IsRetryNotice func(thought string) bool
}

// Session is one conversation in one agent process. It is not safe for concurrent use.
type Session struct {
	id          sdk.SessionId
	conn        *jsonrpc.Conn
	launch      agent.Launch
	options     Options
	version     string
	takesImages bool
	// model is the model that the agent uses now, and defaultModel the one that it began with.
	model        string
	defaultModel string
}

// ID returns the agent's own name for the conversation.
func (s *Session) ID() string { return string(s.id) }

// Version returns the agent's version, or "" if it gave none.
func (s *Session) Version() string { return s.version }

// Begin switches the agent to the request's model, and returns a turn that has sent no prompt yet.
func (s *Session) Begin(ctx context.Context, request agent.Turn) (*Turn, error) {
	model := cmp.Or(request.Model, s.defaultModel)
	if model != s.model {
		if err := s.conn.Call(ctx, methodSetModel, setModelRequest{SessionID: s.id, ModelID: model}, nil, nil); err != nil {
			return nil, err
		}
		s.model = model
	}
	return &Turn{session: s, request: request, events: newReporter(request.Emit, s.options)}, nil
}
