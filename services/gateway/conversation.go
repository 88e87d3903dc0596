package gateway

import (
	"cmp"
	"context"
	"errors"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentshim/agentshim/pkg/job"
)

func (g *Gateway) conversationTools(conn *connection) []*tool {
	agents := conn.caller.Agents
	return []*tool{{
		name: "send_message", run: g.sendMessage, required: []string{"agent", "text"},
		description: "Send a message to a coding agent and wait for its answer. Pass the contextId of the result to go on with the same conversation.",
		properties: turnProperties(cmp.Or(conn.settings.Permission, job.Edit)).with(properties{
			"agent": choice("", agents...), "text": text("The message."),
			"context_id": text("The conversation to go on with, or a name for a new one."),
			"fork_from":  text("Begin as a copy of this conversation, with its files."), "fork_agent": text("Its agent, if another: then only the files."),
			"create_new": boolean("Replace the conversation with this context_id by a new one."),
		}),
	}, {
		name: "list_sessions", run: g.listSessions, annotations: readOnly(),
		description: "List your conversations, newest first.",
		properties:  properties{"agent": choice("", agents...), "limit": number("Default 50."), "cursor": text("The last page's nextCursor."), "caller": unlisted(text(""))},
	}, {
		name: "reset_session", run: g.resetSession, required: []string{"context_id"},
		annotations: mcp.ToolAnnotations{IdempotentHint: true, OpenWorldHint: new(false)},
		description: "Stop a conversation's jobs and delete it, with its private workspace.",
		properties:  properties{"context_id": text(""), "agent": choice("Default: all.", agents...), "caller": unlisted(text(""))},
	}, {
		name: "get_agent_card", run: g.getAgentCard, required: []string{"agent"},
		annotations: readOnly(),
		description: "Say whether an agent is ready, and what it cannot do here.",
		properties:  properties{"agent": choice("", agents...)},
	}}
}

func (g *Gateway) sendMessage(ctx context.Context, c *call) (*mcp.CallToolResult, error) {
	turn, err := g.readMessage(ctx, c)
	if err != nil {
		return nil, err
	}
	return g.runTurn(ctx, c, turn)
}

func (g *Gateway) readMessage(ctx context.Context, c *call) (turn turnCall, err error) {
	var args struct {
		turnArguments
		forkArguments
		Agent     string `json:"agent"`
		Text      string `json:"text"`
		ContextID string `json:"context_id"`
		CreateNew bool   `json:"create_new"`
	}
	if err := c.decode(&args); err != nil {
		return turn, err
	}
	agent, agentErr := c.agentName(args.Agent)
	request, err := args.request(c, job.Request{Kind: job.KindTurn, Permission: cmp.Or(c.settings.Permission, job.Edit), Timeout: c.settings.Timeout.Duration})
	if err := errors.Join(agentErr, err, c.checkPrompt("text", args.Text), c.checkID("context_id", args.ContextID)); err != nil {
		return turn, err
	}
	turn = turnCall{agent: agent, contextID: args.ContextID, createNew: args.CreateNew, request: request, prompt: args.Text, reply: args.orElse(c.defaults)}
	err = g.fork(ctx, c.connection, args.forkArguments, &turn)
	return turn, err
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

func (g *Gateway) listSessions(ctx context.Context, c *call) (*mcp.CallToolResult, error) {
	var args struct {
		pageArguments
		contextArguments
	}
	if err := c.decode(&args); err != nil {
		return nil, err
	}
	agents, agentErr := c.agentsFor(args.Agent)
	caller, callerErr := c.callerFor(args.Caller, false)
	page, err := args.page()
	if err := errors.Join(agentErr, callerErr, err); err != nil {
		return nil, err
	}
	contexts, next, err := g.broker.Conversations(ctx, caller, agents, page)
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
		sessions[i] = session{found.Address.ID, found.Address.Agent, orNull(found.Checkpoint.SessionID), found.Turns, job.Timestamp(found.UpdatedAt)}
	}
	return jsonResult(map[string]any{"sessions": sessions, "nextCursor": orNull(next)})
}

func (g *Gateway) resetSession(ctx context.Context, c *call) (*mcp.CallToolResult, error) {
	var args contextArguments
	if err := c.decode(&args); err != nil {
		return nil, err
	}
	agents, err := c.agentsFor(args.Agent)
	caller, callerErr := c.callerFor(args.Caller, false)
	if err := errors.Join(err, callerErr, c.checkID("context_id", args.ContextID)); err != nil {
		return nil, err
	}
	waiting, cancel := g.waiting(ctx, c.connection, nil)
	defer cancel()
	removedAny := false
	for _, agent := range agents {
		removed, err := g.reset(waiting, job.Address{Caller: caller, Agent: agent, ID: args.ContextID})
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
	agent, err := c.agentName(args.Agent)
	if err != nil {
		return nil, err
	}
	return jsonResult(g.card(ctx, agent, c.connection))
}
