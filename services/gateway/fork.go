package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/agentshim/agentshim/pkg/broker"
)

// forkArguments name a context to begin as a copy of.
type forkArguments struct {
	From      string `json:"fork_from"`
	FromAgent string `json:"fork_agent"`
}

// fork makes the turn one that begins a fork, if the arguments ask for that.
func (g *Gateway) fork(ctx context.Context, conn *connection, args forkArguments, turn *turnCall) error {
	switch {
	case args == forkArguments{}:
		return nil
	case args.From == "":
		return errors.New("fork_agent needs fork_from")
	case turn.request.Directory != "" || turn.request.Source.Repo != "":
		return errors.New("a fork has its workspace already: leave working_directory and repo out")
	}
	from, err := g.findContext(ctx, conn, contextArguments{ContextID: args.From, Agent: cmp.Or(args.FromAgent, turn.agent)})
	if errors.Is(err, broker.ErrNotFound) {
		return fmt.Errorf("fork_from: %w; if it is another agent's, name that in fork_agent", err)
	}
	if err != nil {
		return err
	}
	if from.Address.Agent == turn.agent && args.From == turn.contextID {
		return errors.New("a fork is a new context: give it another context_id than fork_from")
	}
	turn.forkFrom = &from.Address
	turn.request.Directory = from.Workspace.Directory // a folder of the user's is never copied
	return nil
}
