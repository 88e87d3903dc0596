package gateway

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"
)

// statusExtension names the part of a card that says how the agent is.
const statusExtension = "urn:agentshim:status"

// card describes an agent. Why it is not ready may name the worker's paths, so only callers are told.
func (g *Gateway) card(ctx context.Context, agent string, conn *connection) *a2a.AgentCard {
	readiness := g.broker.Readiness(ctx, agent, conn.client.Profile)
	forCaller := conn.caller != nil && conn.caller.mayUse(agent)
	status := map[string]any{"ready": readiness.Ready}
	if readiness.Version != "" {
		status["cliVersion"], status["cliTested"] = readiness.Version, readiness.Version == readiness.Tested
	}
	if forCaller && readiness.Problem != "" {
		status["problem"] = readiness.Problem
	}
	if forCaller && len(readiness.Limits) > 0 {
		status["limits"] = readiness.Limits
	}
	const bearer = "bearer"
	return &a2a.AgentCard{
		Name: agent, Version: g.version,
		Description:         fmt.Sprintf("The %s coding agent, served by agentshim, in conversations that resume.", agent),
		SupportedInterfaces: []*a2a.AgentInterface{{URL: conn.baseURL + "/mcp", ProtocolBinding: "MCP", ProtocolVersion: "2026-07-28"}},
		Capabilities: a2a.AgentCapabilities{Extensions: []a2a.AgentExtension{{
			URI: statusExtension, Description: "Whether a worker is ready, and its CLI's version.", Params: status,
		}}},
		SecuritySchemes:      a2a.NamedSecuritySchemes{bearer: a2a.HTTPAuthSecurityScheme{Scheme: "Bearer"}},
		SecurityRequirements: a2a.SecurityRequirementsOptions{{bearer: {}}},
		DefaultInputModes:    []string{"text/plain"}, DefaultOutputModes: []string{"text/plain"},
		Skills: []a2a.AgentSkill{{
			ID: "send_message", Name: "Coding conversation", Tags: []string{"code", agent},
			Description: "Reads, writes and runs code in a workspace, and remembers the conversation.",
		}},
	}
}

func (g *Gateway) serveCard(w http.ResponseWriter, r *http.Request) {
	agent := strings.ToLower(r.URL.Query().Get("agent"))
	if !r.URL.Query().Has("agent") {
		agent = g.settings.Agents()[0]
	}
	if !slices.Contains(g.settings.Agents(), agent) {
		writeError(w, http.StatusNotFound, "no such agent: use one of "+strings.Join(g.settings.Agents(), ", "))
		return
	}
	writeJSON(w, http.StatusOK, g.card(r.Context(), agent, &connection{baseURL: g.baseURL(r)}))
}
