package doctor

import (
	"context"
	"fmt"

	"github.com/agentshim/agentshim/internal/client"
	"github.com/agentshim/agentshim/pkg/api"
)

// checkGateway checks the user's credentials, the gateway's backends, and each agent that the user may call.
func checkGateway(ctx context.Context, gateway *client.Client) []Finding {
	who, err := gateway.WhoAmI(ctx)
	if err != nil {
		return []Finding{{Subject: "gateway", Problem: err.Error()}}
	}
	findings := []Finding{{Subject: "gateway", Found: "you are " + who.Caller}, checkRemoteBackend(ctx, gateway)}
	for _, agent := range who.Agents {
		findings = append(findings, checkRemoteAgent(ctx, gateway, agent))
	}
	return findings
}

func checkRemoteBackend(ctx context.Context, gateway *client.Client) Finding {
	if err := gateway.CheckReady(ctx); err != nil {
		return newFinding("backend", "", fmt.Errorf("the gateway cannot use NATS, its store or its bucket: see its log (%w)", err))
	}
	return Finding{Subject: "backend", Found: "NATS, the store and any bucket answer"}
}

func checkRemoteAgent(ctx context.Context, gateway *client.Client, agent string) Finding {
	var card api.Card
	if err := gateway.Call(ctx, "get_agent_card", api.GetAgentCard{Agent: agent}, &card); err != nil {
		return Finding{Subject: agent, Problem: err.Error()}
	}
	status := card.Status()
	if status.Problem != "" {
		return notReady(agent, status.Problem)
	}
	return Finding{Subject: agent, Found: "version " + status.CLIVersion, Warnings: status.Limits}
}
