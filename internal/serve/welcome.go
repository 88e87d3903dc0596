package serve

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/agentshim/agentshim/internal/daemon"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/config"
)

const welcomeHeader = `
agentshim is listening.

  URL     %s
  Token   %s

`

const welcomeFooter = `
To add it to Claude Code:

  claude mcp add --transport http agentshim %s --header "Authorization: Bearer %s"

For another client, see ` + "`agentshim connect --help`. To watch the agents, run `agentshim console`.\n\n"

// Welcome tells the user how to connect, and which agents are ready.
type Welcome struct {
	Out io.Writer
	// PublicURL, if set, is shown instead of the address that is listened on.
	PublicURL string
	Token     Token
}

// Print shows the address at once, and each agent as soon as its CLI has been checked. It stops early if ctx ends.
func (w Welcome) Print(ctx context.Context, address string, workers map[string]daemon.Worker) {
	url := cmp.Or(w.PublicURL, "http://"+config.Reachable(address)) + "/mcp"
	fmt.Fprintf(w.Out, welcomeHeader, url, w.Token.Expression)
	for _, agent := range slices.Sorted(maps.Keys(workers)) {
		readiness := workers[agent].Readiness(ctx)
		if ctx.Err() != nil {
			return
		}
		fmt.Fprint(w.Out, describeReadiness(agent, readiness))
	}
	fmt.Fprintf(w.Out, welcomeFooter, url, w.Token.Expression)
}

func describeReadiness(agent string, readiness bus.Readiness) string {
	if !readiness.Ready {
		return fmt.Sprintf("  %-7s not ready: %s\n", agent, readiness.Problem)
	}
	text := fmt.Sprintf("  %-7s ready: version %s, using %s\n", agent, readiness.Version, readiness.Login)
	for _, limit := range readiness.Limits {
		text += "          " + limit + "\n"
	}
	return text
}
