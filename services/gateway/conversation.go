package gateway

import (
	"cmp"
	"context"
	"errors"
	"regexp"

	"github.com/google/uuid"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
)

func (g *Gateway) conversationTools(agents []string) []*tool {
	local := new(false)
	return []*tool{{
		name: "send_message", run: g.sendMessage, required: []string{"agent", "text"},
		description: "Send a message to a coding agent and wait for its answer. Pass the contextId of the result to go on with the same conversation.",
		properties: turnProperties(g.conversationPermission()).with(properties{
			"agent": choice("", agents...), "text": text("The message."),
			"context_id": text("The conversation to go on with, or a name for a new one."),
			"create_new": boolean("First delete the conversation with this context_id."),
		}),
	}, {
		name: "list_sessions", run: g.listSessions, annotations: mcp.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: local},
		description: "List your conversations, newest first.",
		properties:  properties{"agent": choice("", agents...), "limit": number("Default 50."), "cursor": text("The last page's nextCursor.")},
	}, {
		name: "reset_session", run: g.resetSession, required: []string{"context_id"},
		annotations: mcp.ToolAnnotations{IdempotentHint: true, OpenWorldHint: local},
		description: "Stop a conversation's jobs and delete it, with its private workspace.",
		properties:  properties{"context_id": text(""), "agent": choice("Default: all.", agents...)},
	}, {
		name: "get_agent_card", run: g.getAgentCard, required: []string{"agent"},
		annotations: mcp.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: local},
		description: "Say whether an agent is ready, and what it cannot do here.",
		properties:  properties{"agent": choice("", agents...)},
	}}
}

func (g *Gateway) conversationPermission() job.Permission {
	return cmp.Or(g.settings.Permission, job.Edit)
}

func (g *Gateway) sendMessage(ctx context.Context, c *call) (*mcp.CallToolResult, error) {
	var args struct {
		turnArguments
		Agent     string `json:"agent"`
		Text      string `json:"text"`
		ContextID string `json:"context_id"`
		CreateNew bool   `json:"create_new"`
	}
	if err := c.decode(&args); err != nil {
		return nil, err
	}
	agent, agentErr := agentName(args.Agent)
	request, err := args.request(g.settings, job.Request{Tool: c.tool.name, Permission: g.conversationPermission(), Timeout: g.settings.Timeout.Duration})
	if err := errors.Join(agentErr, err, g.checkPrompt("text", args.Text), g.checkID("context_id", args.ContextID)); err != nil {
		return nil, err
	}
	address := job.Address{Caller: c.caller.ID, Agent: agent, ID: cmp.Or(args.ContextID, uuid.NewString())}
	reply := args.orElse(c.defaults)
	waiting, cancel := g.waiting(ctx, c, reply.WaitS)
	defer cancel()

	var j *job.Job
	err = authorize(c.caller, agent, request.Permission)
	if err == nil && args.CreateNew {
		_, err = g.reset(waiting, address)
	}
	if err == nil {
		j, err = g.submit(waiting, broker.Submission{Context: address, Request: request, Prompt: args.Text, Slots: c.caller.Slots})
	}
	if err != nil {
		j = refused(address, err)
	}
	return jsonResult(g.describeTurn(ctx, g.await(waiting, j), reply.MaxChars, c.ignoredHint()))
}

func (g *Gateway) reset(waiting context.Context, address job.Address) (bool, error) {
	ctx, cancel := beyond(waiting)
	defer cancel()
	removed, err := g.broker.Reset(ctx, address)
	if err != nil {
		return false, job.Errorf(job.StoreError, "the context could not be reset, so try again: %v", err)
	}
	return removed, nil
}

var cursorShape = regexp.MustCompile(`^([0-9a-f]{16}/[0-9a-f]{32})?$`)

func (g *Gateway) listSessions(ctx context.Context, c *call) (*mcp.CallToolResult, error) {
	var args struct {
		Agent  string   `json:"agent"`
		Limit  *float64 `json:"limit"`
		Cursor string   `json:"cursor"`
	}
	if err := c.decode(&args); err != nil {
		return nil, err
	}
	agents, agentErr := c.agentsFor(args.Agent)
	limit, err := listLimit(args.Limit)
	if err := errors.Join(agentErr, err); err != nil {
		return nil, err
	}
	if !cursorShape.MatchString(args.Cursor) {
		return nil, errors.New("cursor must be the nextCursor of an earlier page")
	}
	contexts, next, err := g.broker.Contexts(ctx, c.caller.ID, agents, args.Cursor, limit)
	if err != nil {
		return nil, job.AsError(err, job.StoreError)
	}
	type session struct {
		ContextID string  `json:"contextId"`
		Agent     string  `json:"agent"`
		SessionID *string `json:"sessionId"`
		Turns     int     `json:"turns"`
		UpdatedAt string  `json:"updatedAt"`
	}
	sessions := make([]session, len(contexts))
	for i, found := range contexts {
		sessions[i] = session{found.Address.ID, found.Address.Agent, orNull(found.Memory.SessionID), found.Turns, timestamp(found.UpdatedAt)}
	}
	return jsonResult(map[string]any{"sessions": sessions, "nextCursor": orNull(next)})
}

func (g *Gateway) resetSession(ctx context.Context, c *call) (*mcp.CallToolResult, error) {
	var args struct {
		ContextID string `json:"context_id"`
		Agent     string `json:"agent"`
	}
	if err := c.decode(&args); err != nil {
		return nil, err
	}
	agents, err := c.agentsFor(args.Agent)
	if err := errors.Join(err, g.checkID("context_id", args.ContextID)); err != nil {
		return nil, err
	}
	waiting, cancel := g.waiting(ctx, c, nil)
	defer cancel()
	removedAny := false
	for _, agent := range agents {
		removed, err := g.reset(waiting, job.Address{Caller: c.caller.ID, Agent: agent, ID: args.ContextID})
		if err != nil {
			return nil, err
		}
		removedAny = removedAny || removed
	}
	return jsonResult(map[string]any{"contextId": args.ContextID, "removed": removedAny})
}

func (g *Gateway) getAgentCard(ctx context.Context, c *call) (*mcp.CallToolResult, error) {
	var args struct {
		Agent string `json:"agent"`
	}
	if err := c.decode(&args); err != nil {
		return nil, err
	}
	agent, err := agentName(args.Agent)
	if err != nil {
		return nil, err
	}
	return jsonResult(g.card(ctx, agent, c.baseURL, c.caller.mayUse(agent)))
}
