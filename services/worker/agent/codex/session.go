package codex

import (
	"context"

	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/jsonrpc"
)

// session is the agent.Session of one Codex process.
type session struct {
	thread *thread
	models modelChooser
	// choice is what the thread has now. A turn's choice stays, so going back to a default is a change too.
	choice modelChoice
	// lastTurn is the turn that Interrupt stops.
	lastTurn *turn
}

// openSession opens the launch's thread in an initialized CLI.
func openSession(ctx context.Context, conn *jsonrpc.Conn, launch agent.Launch, user userConfig) (agent.Session, error) {
	thread, err := openThread(ctx, conn, launch, user)
	if err != nil {
		return nil, err
	}
	catalogue, err := thread.listModels(ctx)
	if err != nil {
		return nil, err
	}
	models := newModelChooser(catalogue, user.settings)
	choice := models.choose(modelChoice{})
	if err := thread.configure(ctx, choice); err != nil {
		return nil, err
	}
	return &session{thread: thread, models: models, choice: choice}, nil
}

func (s *session) ID() string { return s.thread.id }

func (s *session) Run(ctx context.Context, request agent.Turn) (agent.Result, error) {
	choice := s.models.choose(modelChoice{Model: request.Model, Effort: request.Effort})
	params := turnParams{ThreadID: s.thread.id, Input: promptInput(request.Prompt), Schema: request.Schema}
	if choice != s.choice { // Any setting on a turn costs the CLI several milliseconds.
		params.modelChoice = &choice
	}
	s.lastTurn = newTurn(s.thread, request, choice.Model)
	result, err := s.lastTurn.run(ctx, params)
	if s.lastTurn.wasAccepted() { // Otherwise the CLI has refused the settings along with the turn.
		s.choice = choice
	}
	return result, err
}

func (s *session) Interrupt(ctx context.Context) {
	if s.lastTurn != nil {
		s.lastTurn.interrupt(ctx)
	}
}
