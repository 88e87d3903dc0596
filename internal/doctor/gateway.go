package doctor

import (
	"context"
	"fmt"
	"slices"

	"github.com/agentshim/agentshim/internal/client"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/bus"
)

// checkGateway checks the user's credentials, the gateway's backends, and each agent that the user may call.
func checkGateway(ctx context.Context, gateway *client.Client) []Finding {
	who, err := gateway.WhoAmI(ctx)
	if err != nil {
		return []Finding{{Subject: "gateway", Problem: err.Error()}}
	}
	findings := []Finding{{Subject: "gateway", Found: "you are " + who.Caller}, checkRemoteBackend(ctx, gateway)}
	return append(findings, checkRemoteAgents(ctx, gateway, who.Agents)...)
}

func checkRemoteBackend(ctx context.Context, gateway *client.Client) Finding {
	if err := gateway.CheckReady(ctx); err != nil {
		return newFinding("backend", "", fmt.Errorf("the gateway cannot use NATS, its store or its bucket: see its log (%w)", err))
	}
	return Finding{Subject: "backend", Found: "NATS, the store and any bucket answer"}
}

// checkRemoteAgents fails only if no agent is ready, as on a machine. An agent without workers never fails, since it may be scaled to zero.
func checkRemoteAgents(ctx context.Context, gateway *client.Client, agents []string) []Finding {
	statuses := make([]api.AgentStatus, len(agents))
	errs := make([]error, len(agents))
	for i, agent := range agents {
		statuses[i], errs[i] = agentStatus(ctx, gateway, agent)
	}
	anyReady := slices.ContainsFunc(statuses, func(status api.AgentStatus) bool { return status.Ready })
	findings := make([]Finding, len(agents))
	for i, agent := range agents {
		status := statuses[i]
		switch {
		case errs[i] != nil:
			findings[i] = Finding{Subject: agent, Problem: errs[i].Error()}
		case status.Ready:
			findings[i] = Finding{Subject: agent, Found: "version " + status.CLIVersion + trialHint(agent), Warnings: status.Limits}
		case anyReady || !hasWorker(agent, status):
			findings[i] = notReady(agent, status.Problem)
		default:
			findings[i] = Finding{Subject: agent, Problem: "no worker is ready: " + status.Problem}
		}
	}
	return findings
}

func agentStatus(ctx context.Context, gateway *client.Client, agent string) (api.AgentStatus, error) {
	var card api.Card
	err := gateway.Call(ctx, "get_agent_card", api.GetAgentCard{Agent: agent}, &card)
	return card.Status(), err
}

func hasWorker(agent string, status api.AgentStatus) bool {
	return status.Problem != bus.NoWorkerProblem(agent)
}
