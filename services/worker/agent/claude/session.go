package claude

import (
	"cmp"
	"context"
	"errors"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// session is the agent.Session of one Claude Code process.
type session struct {
	id     string
	launch agent.Launch
	conn   conn
	// defaults are the user's, for a turn that names no model or no effort.
	defaults modelChoice
	// choice is what the process has now. An empty effort is the default one.
	choice modelChoice
	nested *nestedInstructions
	// lastTurn is the turn that Interrupt stops. It is nil while the CLI is idle.
	lastTurn *turn
}

// modelChoice is a model, and how hard it is to think.
type modelChoice struct {
	model  string
	effort string
}

func (s *session) ID() string { return s.id }

// ReadCommitsAgain implements agent.CommitReader. The command begins a new conversation in the same process, for which the
// CLI looks at the workspace anew. The model is shown that the command was run.
func (s *session) ReadCommitsAgain(ctx context.Context) error {
	result, err := s.conn.runCommand(ctx, "/clear")
	if err != nil {
		return err
	}
	if result.IsError || result.SessionID == "" || result.SessionID == s.id {
		return errors.New("/clear began no new conversation")
	}
	s.id = result.SessionID
	return nil
}

func (s *session) Run(ctx context.Context, request agent.Turn) (agent.Result, error) {
	s.lastTurn = nil
	if err := s.switchModel(ctx, s.choose(request)); err != nil {
		return agent.Result{}, err
	}
	prompt := request.Prompt
	for {
		s.lastTurn = newTurn(s.conn, s.launch, s.nested, request)
		result, err := s.lastTurn.run(ctx, prompt)
		retry, ok := s.lastTurn.planLimit.retryAfter(err)
		if s.lastTurn.hasEnded {
			s.lastTurn = nil
		}
		if !ok || ctx.Err() != nil {
			return result, err
		}
		if err := agent.WaitToRetry(ctx, retry, request.Emit); err != nil {
			return result, err
		}
		prompt = job.TextPrompt(agent.ContinuePrompt)
	}
}

func (s *session) Interrupt(ctx context.Context) {
	if s.lastTurn != nil {
		s.lastTurn.interrupt(ctx)
	}
}

// choose returns the model and the effort for a turn.
func (s *session) choose(request agent.Turn) modelChoice {
	choice := modelChoice{model: cmp.Or(request.Model, s.defaults.model), effort: request.Effort}
	if choice.effort == "minimal" {
		choice.effort = "low" // Claude has no lower one.
	}
	return choice
}

// switchModel tells the CLI what has changed, if anything has. It goes through the settings, since
// "set_model" tries a name that the CLI does not know in a request whose usage it never reports.
func (s *session) switchModel(ctx context.Context, wanted modelChoice) error {
	if wanted == s.choice {
		return nil
	}
	changes := map[string]any{}
	if wanted.model != s.choice.model {
		changes["model"] = wanted.model
	}
	if wanted.effort != s.choice.effort {
		changes["effortLevel"] = nil // Null goes back to the model's own default.
		if effort := cmp.Or(wanted.effort, s.defaults.effort); effort != "" {
			changes["effortLevel"] = effort
		}
	}
	if err := s.conn.call(ctx, controlRequest{Subtype: "apply_flag_settings", Settings: changes}); err != nil {
		return err
	}
	s.choice = wanted
	return nil
}
