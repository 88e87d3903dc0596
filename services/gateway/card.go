package gateway

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"
	"github.com/a2aproject/a2a-go/v2/a2asrv"

	"github.com/agentshim/agentshim/pkg/bus"
)

// statusExtension names the part of a card that says how the agent is.
const statusExtension = "urn:agentshim:status"

// oldCardFolder holds an agent's card for clients of A2A 0.3.
const oldCardFolder = "/v0.3/"

// card describes an agent. Why it is not ready may name the worker's paths, so only callers are told.
func (g *Gateway) card(ctx context.Context, agent string, conn *connection) *a2a.AgentCard {
	readiness := g.readiness(ctx, agent, conn.client.Profile)
	forCaller := conn.caller != nil && conn.caller.MayUse(agent)
	status := map[string]any{"ready": readiness.Ready, "mcpUrl": conn.baseURL + "/mcp"}
	if readiness.Version != "" {
		status["cliVersion"] = readiness.Version
		status["cliTested"] = readiness.Version == readiness.Tested
	}
	if forCaller && readiness.Problem != "" {
		status["problem"] = readiness.Problem
	}
	if forCaller && len(readiness.Limits) > 0 {
		status["limits"] = readiness.Limits
	}
	url := conn.baseURL + "/agents/" + agent + "/"
	const bearer = "bearer"
	return &a2a.AgentCard{
		Name: agent, Version: g.version,
		Description: fmt.Sprintf("The %s coding agent, served by agentshim, in conversations that resume.", agent),
		SupportedInterfaces: []*a2a.AgentInterface{
			{URL: url, ProtocolBinding: a2a.TransportProtocolJSONRPC, ProtocolVersion: a2a.Version},
			{URL: url[:len(url)-1], ProtocolBinding: a2a.TransportProtocolHTTPJSON, ProtocolVersion: a2a.Version},
			{URL: url, ProtocolBinding: a2a.TransportProtocolJSONRPC, ProtocolVersion: a2av0.Version},
		},
		Capabilities: a2a.AgentCapabilities{Streaming: true, Extensions: []a2a.AgentExtension{{
			URI: statusExtension, Description: "Whether a worker is ready, and its CLI's version.", Params: status,
		}}},
		SecuritySchemes:      a2a.NamedSecuritySchemes{bearer: a2a.HTTPAuthSecurityScheme{Scheme: "Bearer"}},
		SecurityRequirements: a2a.SecurityRequirementsOptions{{bearer: {}}},
		DefaultInputModes:    []string{"text/plain", "application/json"}, DefaultOutputModes: []string{"text/plain", "text/x-diff", "application/json"},
		Skills: []a2a.AgentSkill{{
			ID: "send_message", Name: "Coding conversation", Tags: []string{"code", agent},
			Description: "Reads, writes and runs code in a workspace, and remembers the conversation.",
		}},
	}
}

func (g *Gateway) serveCard(w http.ResponseWriter, r *http.Request) {
	agent := strings.ToLower(cmp.Or(r.PathValue("agent"), r.URL.Query().Get("agent"), g.settings.Agents()[0]))
	if !slices.Contains(g.settings.Agents(), agent) {
		writeError(w, http.StatusNotFound, "no such agent: use one of "+strings.Join(g.settings.Agents(), ", "))
		return
	}
	card := g.card(r.Context(), agent, &connection{baseURL: g.baseURL(r)})
	encoded, err := json.Marshal(card)
	// Clients of either version ask without naming it, and the strict ones of 1.0 refuse the older fields.
	if a2aVersion(r) != "" && isOldA2A(r) || strings.Contains(r.Pattern, oldCardFolder) {
		encoded, err = a2av0.NewStaticAgentCardProducer(card).(a2asrv.AgentCardJSONProducer).CardJSON(r.Context())
	}
	if err != nil {
		writeFailure(w, err)
		return
	}
	digest := sha256.Sum256(encoded)
	maps.Copy(w.Header(), http.Header{
		"Content-Type": {"application/json"}, "Cache-Control": {"public, max-age=30"}, "Vary": {a2a.SvcParamVersion}, "Etag": {fmt.Sprintf(`"%x"`, digest[:12])},
		"Last-Modified": {time.Now().UTC().Format(http.TimeFormat)},
	})
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(encoded))
}

// readiness asks a worker of the agent how it is.
func (g *Gateway) readiness(ctx context.Context, agent, profile string) bus.Readiness {
	readiness, err := g.bus.Readiness(ctx, agent, profile)
	if err != nil {
		return bus.Readiness{Problem: bus.NoWorkerProblem(agent)}
	}
	return readiness
}
